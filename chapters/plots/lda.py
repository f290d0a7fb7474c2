"""Figures of the transformer against LDA."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from iccl import Estimate
from iccl.figures import limits, panel, plane, points, style, theory
from iccl.figures.comparison import plot_by_length
from iccl.figures.style import Panel

from ..claims._leads import Curves

_Number = TypeVar("_Number", int, float)
#: The forms of the layer, which the book's list of methods does not tell apart.
LOOKS: dict[str, dict[str, Any]] = {
    "paper's layer": {"color": style.look("transformer").colour, "marker": "o"},
    "limit weight": {"label": r"$W = c\Lambda^{-1}$", "color": style.INDIGO, "marker": "v"},
    "divided by counts": {"color": style.PURPLE, "marker": "D"},
}


def nearest(values: Iterable[_Number], wanted: float) -> _Number:
    """The setting to show, whether or not `wanted` was run."""
    return min(values, key=lambda value: abs(value - wanted))


def series(curves: Curves, name: str, score: str = "error") -> list[Estimate]:
    """One method's score at each length."""
    return [getattr(scores, score)[name] for scores in curves.values()]


def uneven_counts(
    means: Tensor,
    rules: Mapping[str, Callable[[Tensor, Tensor, Tensor], Tensor]],
    counts: Tensor,
    errors: Mapping[str, float],
) -> list[Panel]:
    """The counts, and each rule's decisions when the class averages are the true means."""
    classes, length = range(len(counts)), float(counts.sum())
    bars = panel("class $k$", "count $n_k$", size="small", xticks=classes, ylim=(0, 0.8 * length))
    bars.bar(classes, counts, color=[style.look(k).colour for k in classes])
    panels, truth = [bars], plane.bayes(means, torch.eye(2).double())
    for name, logits in rules.items():
        everywhere = logits(counts, counts[:, None] * means, plane.GRID).softmax(-1)
        ax = plane.small_plane(f"{name}\nerror {errors[name]:.3f}")
        plane.shade(ax, everywhere)
        plane.boundary(ax, everywhere, name)
        plane.boundary(ax, truth, "Bayes rule")
        plane.mark_means(ax, means)
        panels.append(ax)
    return panels


def ladder(curves: Curves, constants: Mapping[str, Estimate], trained: str = "trained") -> Panel:
    """From the layer labelled `trained` to LDA, one change at a time, with the predicted B/√M."""
    lengths, looks = list(curves), LOOKS | {"transformer": {"label": trained}}
    ax = plot_by_length(lengths, {}, legend=False, size="tall")
    for name in curves[lengths[0]].error:
        look = looks.get(name, {})
        points(ax, lengths, series(curves, name), name=name, joined=name not in constants, **look)
        if name in constants:
            colour = look.get("color", style.look(name).colour)
            theory(ax, lengths, constants[name].mean / np.sqrt(lengths), color=colour)
    ax.legend()
    return ax


def by_length(
    curves: Curves, looks: Mapping[str, dict[str, Any]], score: str = "error", **settings: Any
) -> Panel:
    """The score of each method in `looks`, against the lengths that were run."""
    lengths = list(curves)
    xlim = limits(lengths, log=True, margin=0.04)
    ax = plot_by_length(lengths, {}, score=score, legend=False, xlim=xlim, **settings)
    ax.set_xticks(lengths, [str(M) for M in lengths])
    for name, look in looks.items():
        points(ax, lengths, series(curves, name, score), name=name, joined=True, **look)
    return ax


def contest(curves: Curves, **settings: Any) -> Panel:
    """Every method's error against the length of the prompt."""
    names = next(iter(curves.values())).error
    ax = by_length(curves, {name: LOOKS.get(name, {}) for name in names}, **settings)
    ax.legend(below=True)
    return ax


def contests(titled: Mapping[str, Curves]) -> list[Panel]:
    """The same, in a panel for each title, on one scale."""
    ylim = limits([[s.error for s in curves.values()] for curves in titled.values()], log=True)
    return [contest(curves, title=title, ylim=ylim) for title, curves in titled.items()]


def shapes(wide: Mapping[str, Curves]) -> list[Panel]:
    """The same, in a panel for each shape of the covariance."""
    return contests({f"Λ {shape}": curves for shape, curves in wide.items()})
