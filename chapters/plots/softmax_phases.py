"""Figures of softmax attention's training: errors, attention, scores and phases."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iccl.figures import limits, log_axes, measured, panel, style, theory
from iccl.figures.style import Panel
from iccl.papers.softmax_phases import Trajectory, balanced_time

from ..claims.softmax_phases import predicted_floors

NUMERALS = ("I", "II", "III", "IV")


def snapshot(
    losses: ArrayLike, attention: ArrayLike, step: int, **settings: Any
) -> tuple[Panel, Panel]:
    """The losses of features 0 and 1 with one step marked, and the attention at that step."""
    curves = panel("step $t$", "loss $L_k$", **settings)
    curves.margins(x=0.03)
    names = ["feature 0", "each other feature"]
    for k, (name, loss) in enumerate(zip(names, np.asarray(losses), strict=True)):
        colour, marker = style.look(k).colour, style.look(k).marker
        curves.plot(loss, color=colour, linewidth=2.6 - 1.4 * k)
        curves.plot(step, loss[step], color=colour, marker=marker, label=name, markersize=8 - 2 * k)
    curves.legend(loc="best")
    heat = panel("attended feature $n$", "query's feature $k$", grid=False)
    image = heat.imshow(np.asarray(attention), cmap=style.SEQUENTIAL, vmin=0, vmax=1)
    heat.locator_params(integer=True)
    bar = heat.figure.colorbar(image)
    bar.set_label("attention $a_n$", fontsize=9.5)
    bar.ax.tick_params(labelsize=9)
    return curves, heat


def phases(run: Trajectory) -> tuple[Panel, Panel]:
    """A rare feature's scores and loss, until well into its last phase."""
    row, starts = run.scores[:, 1], run.phases(feature=1)
    steps = len(row) - 1
    if turn := starts.get("convergence"):
        steps = min(steps, 100 * math.ceil(1.5 * turn / 100))
    loss = run.losses[:, 1]
    scores, losses = (panel("step $t$", name, xlim=(0, steps)) for name in ("score", "loss $L_k$"))
    scores.plot(row[: steps + 1, 1], color=style.BLUE, label="$A_k$")
    scores.plot(row[: steps + 1, 0], color=style.RED, linestyle="-.", label="$B_{k0}$")
    if row.shape[1] > 2:
        scores.plot(row[: steps + 1, -1], color=style.GREY, linestyle=":", label="other $B_{kn}$")
    scores.legend(loc="upper left")
    losses.plot(loss[: steps + 1], color=style.BLUE)
    losses.set_ylim(0, limits(0, loss)[1])
    for ax in (scores, losses):
        for i, (start, end) in enumerate(pairwise([*starts.values(), steps])):
            if i % 2 == 0:
                ax.axvspan(start, end, color=style.SKY, alpha=0.16, linewidth=0)
            top = ax.get_xaxis_transform()
            ax.text((start + end) / 2, 1.02, NUMERALS[i], transform=top, ha="center", fontsize=9.5)
    return scores, losses


def clock(
    losses: Mapping[int, Any], times: Mapping[int, int | None], level: float, eta: float
) -> tuple[Panel, Panel]:
    """Balanced runs by K under the closed form, and the steps that they took to reach `level`."""
    longest = max(map(len, losses.values()))
    ax = panel("step $t$", "loss $L_k$", xlim=(0.9, 1.5 * longest), ylim=(0, limits(0, losses)[1]))
    log_axes(ax, "x")
    for K, loss in losses.items():
        levels = np.linspace((K - 1) / (2 * K), float(loss[-1]), 300)
        steps = np.unique(np.geomspace(1, len(loss) - 1, 26).round().astype(int))
        measured(ax, steps, np.asarray(loss)[steps], name=f"$K$ = {K}")
        flow = np.asarray(balanced_time(levels, features=K, step_size=eta))
        t = np.geomspace(1, np.clip(flow[-1], 1, len(loss) - 1), 300)
        theory(ax, t, np.interp(t, flow, levels), linewidth=0.9)
    ax.legend(loc="best")
    reached = {K: steps for K, steps in times.items() if steps}
    missed = ", ".join(str(K) for K, steps in times.items() if steps is None)
    title = f"not reached at $K$ = {missed}" if missed else ""
    growth = panel("features $K$", f"steps to a loss of {level:g}", title=title)
    log_axes(growth)
    sizes = np.arange(max(2, 3 * min(times) // 4), 5 * max(times) // 4 + 1)
    closed = [float(balanced_time(level, features=int(K), step_size=eta)) for K in sizes]
    measured(growth, list(reached), list(reached.values()), label="descent")
    theory(growth, sizes, closed, label="closed form")
    theory(growth, sizes, sizes**2 / eta, color=style.GREY, linestyle=":", label=r"$K^2/\eta$")
    growth.set_xticks(list(times))
    growth.legend()
    return ax, growth


def floors(final: Mapping[str, Mapping[int, Any]], K: int) -> Panel:
    """Where each kind of attention ends on K balanced features, by prompt length."""
    ax = panel("prompt length $N$", "loss after training")
    log_axes(ax, "y")
    lengths = [N for losses in final.values() for N in losses]
    N = np.arange(max(1, min(lengths) - 2), max(lengths) + 3)
    predicted = predicted_floors(K, N)
    for series, (name, losses) in enumerate(final.items()):
        measured(ax, list(losses), list(losses.values()), name=series, label=name)
        theory(ax, N, predicted[name], name=series)
    theory(ax, N, predicted["any predictor"], linestyle=":", label="any predictor")
    ax.set_xticks(sorted(set(lengths)))
    ax.legend(loc="best")
    return ax
