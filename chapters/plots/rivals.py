"""Figures of the transformer against least squares and other baselines."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from iccl.figures import limits, log_axes, panel, points, style
from iccl.figures.style import Panel

from ..claims._leads import Curves, Rounds, lead
from .lda import by_length, series


def noise_name(scale: float) -> str:
    """A test covariance in words: Λ, 4Λ."""
    return "Λ" if scale == 1 else f"{scale:g}Λ"


def _names(rounds: Rounds) -> list[str]:
    curves = next(iter(rounds.values()))
    return list(next(iter(curves.values())).error)


def newcomers(fitted: Rounds, *earlier: Rounds) -> list[str]:
    """The methods that play in `fitted` alone."""
    return [name for name in _names(fitted) if all(name not in _names(r) for r in earlier)]


def family(rounds: Rounds, method: str, scale: float) -> list[Panel]:
    """The transformer beside the three forms of a method, by error and by accuracy.

    Errors share their limits across the scales. Accuracies, which differ too much, do not.
    """
    looks: dict[str, dict[str, Any]] = {
        "transformer": {"zorder": 4},
        f"{method} given Λ": {"label": "given Λ"},
        # Hollow, since at the training covariance it lies on the form that is given Λ.
        f"{method} learned": {"label": "learned", "markerfacecolor": "none", "markersize": 7},
        f"{method} estimated": {"label": "estimated"},
    }
    errors = [series(curves, name) for curves in rounds.values() for name in looks]
    accuracies = [series(rounds[scale], name, "accuracy") for name in looks]
    left = by_length(rounds[scale], looks, title=method, ylim=limits(errors, log=True))
    right = by_length(rounds[scale], looks, "accuracy", title=method, ylim=limits(accuracies))
    right.legend(loc="lower right")
    return [left, right]


def two_losses(curves: Curves) -> list[Panel]:
    """One layer under cross-entropy and under squared loss, by error and by accuracy."""
    ring = {"label": "squared loss", "markerfacecolor": "none", "markersize": 8}
    looks: dict[str, Any] = {
        "transformer": {"label": "cross-entropy"},
        "squared-loss attention": ring,
    }
    panels = [by_length(curves, looks, score) for score in ("error", "accuracy")]
    for ax in panels:
        ax.legend()
    return panels


def leads(fitted: Rounds, rivals: Sequence[str], scale: float) -> list[Panel]:
    """How far the transformer is ahead of these rivals, on the same prompts."""
    lengths = np.array(list(fitted[scale]))
    nudges = 1.04 ** (np.arange(len(rivals)) - (len(rivals) - 1) / 2)  # to part the bars
    panels = []
    for score in ("error", "accuracy"):
        found = {
            s: [[lead(scores, name, score) for scores in curves.values()] for name in rivals]
            for s, curves in fitted.items()
        }
        ax = panel("test prompt length $M$", f"transformer's lead in {score}")
        log_axes(ax, "x")
        ax.set(xlim=limits(lengths, log=True, margin=0.07), ylim=limits(found, 0))
        ax.set_xticks(lengths, [str(M) for M in lengths])
        ax.axhline(0, color=style.look("transformer").colour, linewidth=1)
        for name, nudge, gaps in zip(rivals, nudges, found[scale], strict=True):
            points(ax, nudge * lengths, gaps, name=name, joined=True)
        ax.legend(below=True, ncols=3)
        panels.append(ax)
    return panels
