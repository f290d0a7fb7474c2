"""Figures of softmax attention's training: errors, attention, scores and phases."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from iccl.figures import style
from iccl.figures.style import Panel, log_axes, measured, panel, theory
from iccl.papers.softmax_phases import balanced_time

NUMERALS = ("I", "II", "III", "IV")


def snapshot(data: Mapping[str, Any], law: str, step: int) -> tuple[Panel, Panel]:
    """The features' losses with one step marked, and the expected attention at that step."""
    run = data["runs"][law]
    curves = panel("step $t$", "loss $L_k$", xlim=(-40, 2540), ylim=(-0.02, 0.65))
    names = ["feature 0", "each other feature"]
    for k, (name, loss) in enumerate(zip(names, run["losses"], strict=True)):
        look = style.look(k)
        curves.plot(loss, color=look.colour, linewidth=2.6 - 1.4 * k)
        curves.plot(
            step,
            loss[step],
            color=look.colour,
            marker=look.marker,
            label=name,
            markersize=8 - 2 * k,
        )
    curves.legend(loc="upper right")
    ticks = [0, 5, 10, 15]
    heat = panel(
        "attended feature $n$", "query's feature $k$", grid=False, xticks=ticks, yticks=ticks
    )
    image = heat.imshow(
        run["attention"][data["steps"].index(step)], cmap=style.SEQUENTIAL, vmin=0, vmax=1
    )
    bar = heat.figure.colorbar(image)
    bar.set_label("attention $a_n$", fontsize=9.5)
    bar.ax.tick_params(labelsize=9)
    return curves, heat


def phases(story: Mapping[str, Any], *, dominant: bool, steps: int) -> tuple[Panel, Panel]:
    """One feature's scores and its loss, over its numbered phases."""
    scores, loss = (panel("step $t$", name, xlim=(0, steps)) for name in ("score", "loss $L_k$"))
    scores.plot(story["own"][: steps + 1], color=style.BLUE, label="$A_k$")
    if dominant:
        scores.plot(story["first"][: steps + 1], color=style.RED, linestyle="-.", label="$B_{k0}$")
    other = "other $B_{kn}$" if dominant else "$B_{kn}$"
    scores.plot(story["other"][: steps + 1], color=style.GREY, linestyle=":", label=other)
    scores.legend(loc="center right")
    loss.plot(story["loss"][: steps + 1], color=style.BLUE)
    loss.set_ylim(0, 0.65)
    edges = [*story["phases"].values(), steps]
    for ax in (scores, loss):
        for i, (start, end) in enumerate(zip(edges, edges[1:], strict=False)):
            if i % 2 == 0:
                ax.axvspan(start, end, color=style.SKY, alpha=0.16, linewidth=0)
            place = {"transform": ax.get_xaxis_transform(), "ha": "center", "fontsize": 9.5}
            ax.text((start + end) / 2, 1.02, NUMERALS[i], **place)  # type: ignore[arg-type]
    return scores, loss


def clock(curves: Mapping[str, Any], times: Mapping[str, Any]) -> tuple[Panel, Panel]:
    """Balanced runs at η = 2 under the closed form, and their times to a loss of 0.05."""
    ax = panel("step $t$", "loss $L_k$", xlim=(0.9, 1500), ylim=(0, 0.52))
    log_axes(ax, "x")
    for K, loss in curves.items():
        levels = np.linspace(loss[1], loss[-1], 300)
        far = balanced_time(levels, features=int(K), step_size=2)
        steps = np.unique(np.geomspace(1, len(loss) - 1, 26).round().astype(int))
        measured(ax, steps, np.array(loss)[steps], name=f"$K$ = {K}")
        theory(ax, far, levels, linewidth=0.9)
    ax.legend(loc="lower left")
    growth = panel("features $K$", "steps to a loss of 0.05")
    log_axes(growth)
    sizes = np.arange(3, 41)
    measured(growth, times["features"], times["steps"], label="descent")
    theory(
        growth,
        sizes,
        [float(balanced_time(0.05, features=int(K), step_size=2)) for K in sizes],
        label="closed form",
    )
    theory(growth, sizes, sizes**2 / 2, color=style.GREY, linestyle=":", label=r"$K^2/\eta$")
    growth.legend()
    return ax, growth


def floors(data: Mapping[str, Any]) -> Panel:
    """Where each kind of attention ends on 8 balanced features, by prompt length."""
    ax = panel("prompt length $N$", "loss after training", ylim=(4e-4, 0.7))
    log_axes(ax, "y")
    N = np.arange(2, 51)
    absent = (7 / 8) ** N / 2
    predicted = {"softmax": absent * (8 / 7 + 6 / (7 * N)), "linear": 3.5 / (N + 7)}
    for series, (name, floor) in enumerate(predicted.items()):
        measured(ax, data["lengths"], data[name], name=series, label=name)
        theory(ax, N, floor, name=series)
    theory(ax, N, absent, linestyle=":", label="any predictor")
    ax.legend(loc="lower left")
    return ax


def variants(data: Mapping[str, Any]) -> Panel:
    """The loss by step for the paper's layer, on correlated features, and with no softmax."""
    ax = panel("step $t$", "loss $L_k$", xlim=(0, 400), ylim=(0, 0.52))
    ax.plot(data["softmax"], label="softmax")
    ax.plot(data["linear"], linestyle="-.", label="linear")
    ax.plot(data["correlated"], linestyle=":", label=r"softmax, $\gamma$ = ½")
    ax.legend()
    return ax
