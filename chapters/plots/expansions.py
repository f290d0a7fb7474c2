"""Figures of the first-order term of G, and of the leading term of the inference error."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from iccl.figures import log_axes, panel, points, style, theory
from iccl.figures.style import Panel

from ..claims.expansions import Series
from .finds_lda import CLASSES, TRAINING


def approach(series: Mapping[str, tuple[Series, float]]) -> Panel:
    """N·G as a share of its limit, for named pairs of an entry of G by length and that of G₁."""
    ax = panel(TRAINING, "$N G$ over its limit $G_1$")
    log_axes(ax, "x")
    for k, (label, (G, first)) in enumerate(series.items()):
        N = np.array(list(G))
        points(ax, N, G.values(), N / first, name=k, label=label, joined=True)
    lengths = sorted({N for G, _ in series.values() for N in G})
    theory(ax, [lengths[0], lengths[-1]], [1, 1], label="first order")
    ax.set_xticks(lengths[:: len(lengths) // 7 + 1])
    ax.legend(loc="lower right")
    return ax


def sampling_error(stderrs: Mapping[str, Series], first: float) -> Panel:
    """The sampling error of each way to measure G, beside G itself, which is about `first`/N."""
    ax = panel(TRAINING, "standard error of $G$")
    log_axes(ax)
    for k, (way, found) in enumerate(stderrs.items()):
        points(ax, list(found), found.values(), name=k, label=way, joined=True)
    N = np.array(list(found))
    theory(ax, N, abs(first) / N, label=r"signal $\|G_1\|_{\max}/N$")
    ax.legend(below=True)
    return ax


def per_class(formulas: Series, trained: Series, limit: float) -> Panel:
    """N·|G|/c against c, from the formula and from training, with its limit."""
    every, few = np.array(list(formulas)), np.array(list(trained))
    ax = panel(CLASSES, r"shrinkage per class $-\gamma_1 / c$")
    log_axes(ax, "x")
    hollow: dict[str, Any] = {"markerfacecolor": "white", "ms": 7, "ls": "--", "zorder": 2}
    points(ax, every, formulas.values(), -1 / every, color=style.INK, label="first order", **hollow)
    points(ax, few, trained.values(), -1 / few, name="transformer", label="trained")
    ax.axhline(-limit, color=style.RED, linestyle=":", label=r"limit as $c \to \infty$")
    ax.set_xticks(np.sort(every)[:: len(every) // 9 + 1])
    ax.set_ylim(0, 1.1 * max(-limit, ax.get_ylim()[1]))
    ax.legend(loc="lower right")
    return ax


def _term(ax: Panel, term: Series, ours: float, names: tuple[str, str]) -> Panel:
    """One term, with the slope `ours` and the reported one, which is larger by 1."""
    c, found = np.array(list(term), dtype=float), list(term.values())
    log_axes(ax)
    points(ax, c, found, name="transformer", label="measured")
    theory(ax, c, found[-1].mean * (c / c[-1]) ** ours, label=f"slope of ${names[0]}$")
    top = 3 * found[-1].mean
    ends = np.array([c[0], min(c[-1], c[1] * (top / found[1].mean) ** (1 / (ours + 1)))])
    steep = found[1].mean * (ends / c[1]) ** (ours + 1)
    theory(ax, ends, steep, color=style.RED, linestyle=":", label=f"slope of ${names[1]}$")
    ax.set_xticks(np.sort(c)[:: len(c) // 9 + 1])
    ax.legend(loc="lower right")
    return ax


def error_terms(terms: Mapping[str, Series]) -> list[Panel]:
    """Each term's constant against c, between the reported exponent and ours."""
    bias = panel(CLASSES, "$N$ × error", title=r"bias, $M = \infty$")
    noise = panel(CLASSES, r"$\sqrt{M}$ × error", title=r"noise, $N = \infty$")
    return [
        _term(bias, terms["1/N"], 1, ("c", "c^2")),
        _term(noise, terms["1/√M"], 0.5, (r"\sqrt{c}", "c^{3/2}")),
    ]
