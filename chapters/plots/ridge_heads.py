"""Figures of many heads on their way to ridge regression."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iccl.figures import limits, log_axes, measured, notice, panel, style, theory
from iccl.figures.style import Panel

from ..claims.ridge_heads import fewest_heads


def _gap_panel() -> Panel:
    ax = panel("step $t$", "gap $L - L^*$")
    log_axes(ax, "y")
    return ax


def snapshot(
    answers: Mapping[int, Any], wanted: ArrayLike, N: int, gap: Any, step: int
) -> tuple[Panel, Panel]:
    """One prompt's predictions at a step against ridge regression's, and the gap by step."""
    ridge, found = np.asarray(wanted), np.asarray(answers[step])
    span = np.abs(limits(ridge, answers, margin=0.08)).max() * np.array([-1, 1])
    ax = panel("given label, or ridge prediction", r"model's $\hat y_k$", xlim=span, ylim=span)
    theory(ax, span, span, linewidth=0.9)
    measured(ax, ridge[N:], found[N:], name=0, label="outside the prompt")
    measured(ax, ridge[:N], found[:N], name=1, label="in the prompt", markersize=6)
    ax.legend(loc="upper left")
    path = _gap_panel()
    path.plot(gap, color=style.BLUE)
    path.plot(step, gap[step], color=style.BLUE, marker="o")
    path.margins(x=0.02)
    return ax, path


def convergence(gap: Any, few: Any, share: float, heads: tuple[int, int]) -> Panel:
    """The gap by step for two numbers of `heads`, and the first's bound, with η_w α = `share`."""
    ax, t, every = _gap_panel(), np.arange(len(gap)), max(1, len(gap) // 16)
    for k, (H, one) in enumerate(zip(heads, (gap, few), strict=True)):
        measured(ax, range(0, len(one), every), one[::every], name=k, label=f"{H} heads")
    bound = float(gap[0]) * (1 - share / 2) ** t
    theory(ax, t, bound, name=0, label=f"bound for {heads[0]} heads", zorder=4)
    ax.legend(loc="best")
    return ax


def conditioning(conditions: Mapping[Any, Mapping[int, float]]) -> Panel:
    """The condition number of the read-out's problem, by the start's deviation and by heads."""
    if not any(conditions.values()):
        return notice("The condition number is drawn for more than N heads. Add some to the list.")
    ax = panel("heads", "median condition number")
    log_axes(ax)
    for scale, medians in conditions.items():
        measured(ax, list(medians), list(medians.values()), name=f"deviation {scale}", joined=True)
    ax.set_xticks(sorted(set().union(*conditions.values())))
    ax.legend(loc="best")
    return ax


def heads_needed(gains: Mapping[int, Mapping[int, float]], enough: float) -> Panel:
    """The smallest number of heads that gains `enough` decades, by N."""
    found = fewest_heads(gains, enough)
    missed = ", ".join(str(N) for N in gains if N not in found)
    title = f"none works at $N$ = {missed}" if missed else ""
    ax = panel("prompt length $N$", "fewest heads that work", title=title)
    log_axes(ax)
    measured(ax, list(found), list(found.values()), label="$Q$ and $w$ trained")
    theory(ax, sorted(gains), sorted(gains), label="$N$ heads")
    ax.set(xticks=sorted(gains), yticks=sorted(gains))
    ax.legend()
    return ax
