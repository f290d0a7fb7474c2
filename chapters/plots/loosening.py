"""Figures of the dense layer's descent, the decoders, and two kinds of task."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from iccl import GaussianMixtures
from iccl.figures import limits, log_axes, notice, panel, style, theory
from iccl.figures.style import Panel

from ..claims._deep import Curves, Tables
from ..claims._laws import is_white
from .three_layers import ranking, runs, spreads


def _first(reached: Tensor) -> int:
    """The first step at which this holds, or else the last step."""
    return int(reached.int().argmax()) if reached.any() else len(reached) - 1


def telling_steps(loss: Tensor) -> tuple[list[int], int]:
    """Steps for a slider, crowded before the one at which the loss starts to fall, and that one."""
    turn, last = _first(loss < loss[0] - 0.04), len(loss) - 1
    shares = (0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 1, 1.2, 1.6)
    return sorted({min(round(share * turn), last) for share in shares} | {last}), turn


def _matrix(weights: Tensor, dim: int, title: str) -> Panel:
    """A matrix of weights, coloured by its own largest entry."""
    reach = float(weights.abs().max())
    ax = panel(f"largest entry {reach:.2g}", title=title, size="small", grid=False)
    ax.imshow(weights, cmap=style.DIVERGING, vmin=-reach, vmax=reach)
    for line in (ax.axhline, ax.axvline):
        line(dim - 0.5, color=style.GREY, linewidth=0.6)
    for set_ticks in (ax.set_xticks, ax.set_yticks):
        set_ticks([(dim - 1) / 2, (dim + len(weights) - 1) / 2], ["$x$", "$y$"])
    return ax


def dense(run: Mapping[str, Any], dim: int, step: int) -> list[Panel]:
    """Both matrices after `step` steps of descent, and the loss."""
    loss = run["loss"]
    ax = panel("step $t$", "training loss", size="short", ylim=limits(loss, margin=0.15))
    ax.plot(loss, color=style.BLUE, linewidth=1)
    ax.plot(step, loss[step], "o", color=style.INK)
    return [_matrix(run["V"][step], dim, "$W^V$"), _matrix(run["KQ"][step], dim, "$W^{KQ}$"), ax]


def escape(tasks: GaussianMixtures, kappa: float, component: Tensor, step_size: float) -> Panel:
    """The sparse component's growth until well after it is of order one, and the predicted rate."""
    if not component.any():
        return notice("The sparse component stays at zero: a run from the saddle never leaves it.")
    knee = _first(component.abs() > 1)
    s = component.abs().numpy()[: max(3 * knee // 2 + 2, 11)]
    t, anchor = np.arange(len(s)), min(30, 2 * knee // 3)
    ax = panel("step $t$", "sparse component $|s|$", ylim=limits(s, log=True, margin=0.08))
    log_axes(ax, "y")
    every = max(1, round(len(s) / 40))
    ax.plot(t[::every], s[::every], "o", color=style.BLUE, markersize=3, label="descent")
    label = r"$\propto (1 + \eta\lambda_0)^t$" + ("" if is_white(tasks) else ", if Λ were I")
    slope = s[anchor] * (1 + step_size * kappa) ** (t - float(anchor))
    style.guide(theory(ax, t, slope, label=label))
    ax.legend(loc="best")
    return ax


def decoders(by_length: Mapping[int, Curves]) -> list[Panel]:
    """Error against the test length, for each training length."""
    everything = spreads(*(curve for curves in by_length.values() for curve in curves.values()))
    panels = []
    for N, curves in by_length.items():
        if not curves:
            panels.append(notice(f"No decoder or encoder is stored for these tasks at N = {N}."))
            continue
        title = f"$N = {N}$" + ("" if "decoder" in curves else " (no decoder is stored)")
        ylim = limits(everything, log=True, margin=0.1)
        ax = panel("test length $M$", "inference error", title=title, ylim=ylim)
        log_axes(ax)
        ax.axvline(N, color=style.GREY, linewidth=0.8, linestyle=":")
        for name, curve in curves.items():
            own = {"color": style.RED, "marker": "D"} if name.startswith("interleaved") else {}
            runs(ax, curve, name, **own)
        ax.set_xticks(sorted({M for curve in curves.values() for M in curve}))
        ax.legend(below=True)
        panels.append(ax)
    return panels


def mixture(by_kind: Mapping[str, Tables]) -> list[Panel]:
    """Each model's error on each kind of task."""
    xlim, panels = limits(spreads(*by_kind.values()), log=True, margin=0.12), []
    for kind, found in by_kind.items():
        ax = ranking(found, kind, xlim=xlim)
        log_axes(ax, "x")
        ax.set_xlabel("squared error" if kind == "regression" else "inference error")
        panels.append(ax)
    return panels
