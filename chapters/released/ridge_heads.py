"""Figures of many heads on their way to ridge regression."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from iccl.figures import style
from iccl.figures.style import Panel, log_axes, measured, panel, theory


def _gap_panel(**settings: Any) -> Panel:
    ax = panel("step $t$", "gap $L - L^*$", **settings)
    log_axes(ax, "y")
    return ax


def snapshot(data: Mapping[str, Any], step: int) -> tuple[Panel, Panel]:
    """One prompt's predictions at a step against ridge regression's, and the gap so far."""
    ridge, found = np.array(data["ridge"]), data["predictions"][data["steps"].index(step)]
    span = 1.15 * abs(ridge).max() * np.array([-1, 1])
    ax = panel("given label, or ridge prediction", r"model's $\hat y_k$", xlim=span, ylim=span)
    theory(ax, span, span, linewidth=0.9)
    measured(ax, ridge[8:], found[8:], name=0, label="outside the prompt")
    measured(ax, ridge[:8], found[:8], name=1, label="in the prompt", markersize=6)
    ax.legend(loc="upper left")
    gap = _gap_panel(xlim=(-8, 408))
    gap.plot(data["gap"], color=style.BLUE)
    gap.plot(step, data["gap"][step], color=style.BLUE, marker="o")
    return ax, gap


def convergence(data: Mapping[str, Any]) -> Panel:
    """The gap by step with many heads and with few, under the theorem's bound."""
    ax, t = _gap_panel(), np.arange(len(data["gap"]))
    measured(ax, t[::16], data["gap"][::16], name=0, label="$H$ = 64")
    measured(ax, t[::16], data["few"][::16], name=1, label="$H$ = 4")
    theory(ax, t, data["gap"][0] * (1 - data["share"] / 2) ** t, name=0, label="bound for $H$ = 64")
    ax.legend(loc="lower left")
    return ax


def conditioning(data: Mapping[str, Any]) -> Panel:
    """The condition number of the read-out's problem, by heads and the start's deviation."""
    ax = panel("heads $H$", "median condition number")
    log_axes(ax)
    for scale, values in data["conditions"].items():
        measured(ax, data["heads"], values, name=f"deviation {scale}", joined=True)
    ax.legend(loc="upper right")
    return ax


def other_ridge(data: Mapping[str, Any]) -> Panel:
    """The difference from the ridge estimator with the penalty Nτ."""
    ax = panel("examples per feature $N/m$", "mean squared difference")
    measured(ax, *data["measured"], label="trained model")
    theory(ax, *data["limit"], label=r"ridge with $m\tau$")
    ax.legend(below=True)
    return ax


def heads_needed(data: Mapping[str, Any]) -> tuple[Panel, Panel]:
    """The decades gained by number of heads, and the least number that gains four."""
    ax = panel("heads $H$", "decades gained", ylim=(0, 8))
    for N, gains in data["decades"].items():
        measured(
            ax, data["heads"][: len(gains)], np.minimum(gains, 7.8), name=f"$N$ = {N}", joined=True
        )
    ax.axhline(4, color=style.GREY, linewidth=0.8)
    log_axes(ax, "x")
    ax.legend(loc="upper left")
    least, lengths = (
        panel("prompt length $N$", "least $H$ that works"),
        [*map(int, data["decades"])],
    )
    log_axes(least)
    found = [data["heads"][len(gains) - 1] for gains in data["decades"].values()]
    measured(least, lengths, found, label="$Q$ and $w$ trained")
    theory(least, lengths, lengths, label="$H = N$")
    least.legend()
    return ax, least


def large_runs(gaps: Mapping[str, Any]) -> Panel:
    """The gap as a share of L* by step, for each number of heads."""
    ax = panel("step $t$", "gap over $L^*$")
    log_axes(ax, "y")
    for H, dashes in zip(sorted(gaps, key=int), (":", "-", "-."), strict=False):
        ax.plot(gaps[H], linestyle=dashes, linewidth=1.3, label=f"$H$ = {H}")
    ax.legend(loc="upper right")
    return ax
