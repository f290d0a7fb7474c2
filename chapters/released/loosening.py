"""Figures of the chapter on loosening the architecture."""

import math
from functools import cache

import numpy as np
from torch import Tensor

from iccl.figures import style
from iccl.figures.style import Panel, log_axes, panel, theory

from ..claims._deep import CLASSES, DIM
from ..claims.loosening import dense_descent, sparse_part
from .three_layers import Data, ranking, runs

STEPS, STEP_SIZE = 130, 0.5


@cache
def _path() -> tuple[Tensor, Tensor, Tensor]:
    return dense_descent(scale=0.001, steps=STEPS, step_size=STEP_SIZE, seed=0)


def _matrix(weights: Tensor, title: str) -> Panel:
    """A matrix of weights, coloured by its own largest entry."""
    reach = float(weights.abs().max())
    ax = panel(f"largest entry {reach:.2g}", title=title, size="small", grid=False)
    ax.imshow(weights, cmap=style.DIVERGING, vmin=-reach, vmax=reach)
    for line in (ax.axhline, ax.axvline):
        line(DIM - 0.5, color=style.GREY, linewidth=0.6)
    for set_ticks in (ax.set_xticks, ax.set_yticks):
        set_ticks([(DIM - 1) / 2, DIM + (CLASSES - 1) / 2], ["$x$", "$y$"])
    return ax


def dense(step: int) -> list[Panel]:
    """Both matrices after `step` steps of descent, and the loss."""
    values, key_queries, loss = _path()
    ax = panel("step $t$", "training loss", size="short", ylim=(0.3, 1.2))
    ax.plot(loss, color=style.BLUE, linewidth=1)
    ax.plot(step, loss[step], "o", color=style.INK)
    return [_matrix(values[step], "$W^V$"), _matrix(key_queries[step], "$W^{KQ}$"), ax]


def escape() -> Panel:
    """The sparse component's growth, against the rate at the saddle."""
    s, t = sparse_part(*_path()[:2]).abs().numpy(), np.arange(81)
    ax = panel("step $t$", "sparse component $|s|$", ylim=(s[0] / 2, 3 * s.max()))
    log_axes(ax, "y")
    ax.plot(t[::2], s[t[::2]], "o", color=style.BLUE, markersize=3, label="descent")
    factor = 1 + STEP_SIZE * math.sqrt(DIM * (CLASSES - 1)) / CLASSES**2
    theory(ax, t, s[30] * factor ** (t - 30.0), label=r"$\propto (1 + \eta\kappa)^t$")
    ax.legend(loc="lower right")
    return ax


def decoders(data: Data) -> list[Panel]:
    """Error against the test length, for each training length."""
    panels = []
    for N, found in data.items():
        ax = panel("test length $M$", "inference error", title=f"$N = {N}$", ylim=(0.015, 0.6))
        log_axes(ax)
        ax.axvline(int(N), color=style.GREY, linewidth=0.8, linestyle=":")
        for name, spreads in found["errors"].items():
            own = {"color": style.RED, "marker": "D"} if name.startswith("interleaved") else {}
            runs(ax, found["M"], spreads, name, **own)
        ax.legend(loc="lower left" if N == "10" else "upper right")
        panels.append(ax)
    return panels


def mixture(data: Data) -> list[Panel]:
    """Each model's error on each kind of task."""
    panels = [ranking(found, kind) for kind, found in data.items()]
    for ax, label in zip(panels, ["squared error", "inference error"], strict=True):
        log_axes(ax, "x")
        ax.set(xlabel=label, xlim=(0.02, 1))
    return panels
