"""Figures of the chapter on three layers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from iccl.evaluation import total_variation
from iccl.figures import plane, style
from iccl.figures.style import Panel, log_axes, measured, panel, theory
from iccl.predictors import predict
from iccl.tasks import FixedTask

from ..claims import _deep as deep

Data = dict[str, Any]
LOOKS: dict[str, Any] = {"specialist": "3-layer", "mixed": 3, "other specialist": 8, "ridge": 2}


def runs(ax: Panel, x: ArrayLike, spreads: Sequence[Data], name: str, **options: Any) -> None:
    """Mean errors with their bars, and a short dash for each training seed."""
    means, stderrs = zip(*((one["all"].mean, one["all"].stderr) for one in spreads), strict=True)
    drawn = measured(ax, x, means, stderrs, name=name, **{"joined": True} | options)
    seeds = np.array([one["seeds"] for one in spreads])
    if seeds.shape[1] > 1:
        ax.plot(x, seeds, "_", color=drawn.lines[0].get_color(), markersize=12, markeredgewidth=0.7)


def regions(norm: float) -> list[Panel]:
    """Three models on one prompt, in the plane of the means, when class 0's has this norm."""
    flat = plane.on_ellipse(torch.eye(2, dtype=torch.float64), [200, 320, 80], 2)
    flat[0] *= norm / 2
    means, grid = (torch.nn.functional.pad(t, (0, 3)) for t in (flat, plane.GRID))
    batch = FixedTask(means).sample(prompts=1, prompt_length=100, queries=1000)
    models = {
        "one layer": deep.one_layer(0, deep.PAPER, 100, 3)[0],
        "three layers": deep.encoders()[0],
        "three, any norms": deep.encoders(tasks=deep.NORMS)[0],
    }
    panels = []
    for title, model in models.items():
        error = total_variation(predict(model, batch), batch.posterior).mean()
        with torch.no_grad():
            everywhere = model(batch.examples, batch.labels, grid)
        ax = plane.plane(title, size="small", xticks=[], yticks=[])
        ax.set(xlabel=f"error {error:.3f}", ylabel="")
        plane.shade(ax, everywhere)
        plane.mark_means(ax, flat)
        ax.plot(0, 0, "+", color=style.INK, markersize=6, zorder=4)
        plane.boundary(ax, everywhere, "one-layer" if title == "one layer" else "3-layer")
        plane.boundary(ax, plane.bayes(flat, torch.eye(2).double()), "Bayes rule")
        panels.append(ax)
    return panels


def lengths(data: Data, N: int) -> Panel:
    """Error against the test length, for models trained at `N`."""
    ax = panel("test length $M$", "inference error", xlim=(7.5, 520), ylim=(0.015, 0.45))
    log_axes(ax)
    ax.axvline(N, color=style.GREY, linewidth=0.8, linestyle=":")
    for name, found in data["methods"].items():
        runs(ax, data["M"], found["lengths"][str(N)], name)
    anchor = data["methods"]["LDA given Λ"]["lengths"]["100"][data["M"].index(100)]["all"].mean
    theory(
        ax, data["M"], anchor * (100 / np.array(data["M"])) ** 0.5, label=r"$\propto 1/\sqrt{M}$"
    )
    ax.legend(loc="lower left")
    return ax


def trends(data: Data) -> list[Panel]:
    """Error at M = 100 against the training length, and against the number of classes."""
    left = panel("training length $N$", "inference error", title="$c = 3$", ylim=(0, 0.3))
    right = panel("classes $c$", "inference error", title="$N = 100$", ylim=(0, 0.3))
    log_axes(left, "x")
    for name, found in data["methods"].items():
        at = [row[data["M"].index(100)] for row in found["lengths"].values()]
        runs(left, [int(N) for N in found["lengths"]], at, name)
        runs(right, data["c"], found["classes"], name)
    right.set_xticks(data["c"])
    left.legend()
    return [left, right]


def ranking(found: Data, title: str = "") -> Panel:
    """One row for each method. A name's words after a comma do not change its look."""
    ax = panel("inference error", title=title, xlim=(0, 0.23), ylim=(len(found) - 0.5, -0.5))
    for row, (name, one) in enumerate(found.items()):
        look = style.look(LOOKS.get(name, name.partition(",")[0]))
        bar = {"xerr": 2 * one["all"].stderr, "markersize": 5, "elinewidth": 1}
        ax.errorbar(one["all"].mean, row, color=look.colour, marker=look.marker, **bar)
        if len(one["seeds"]) > 1:
            dash: Data = {"color": look.colour, "markersize": 13, "markeredgewidth": 0.7}
            ax.plot(one["seeds"], [row] * len(one["seeds"]), "|", **dash)
    ax.set_yticks(range(len(found)), list(found))
    return ax


def depths(data: Data) -> list[Panel]:
    """Error against depth, on each training law."""
    panels = []
    for title, found in data.items():
        ax = panel("layers", "inference error", title=title, ylim=(0, 0.2), xlim=(0.6, 3.4))
        runs(ax, [1, 2, 3], found["depths"], "encoder")
        theory(ax, [0.6, 3.4], [found["error"]] * 2, name=found["rival"], label=found["rival"])
        ax.set_xticks([1, 2, 3])
        ax.legend(loc="upper right")
        panels.append(ax)
    return panels


def log_odds(data: Data) -> list[Panel]:
    """The encoder's log-odds against those of the LDA that is nearest to it."""
    panels = []
    for title, found in data.items():
        (_, own), (name, other) = found["odds"].items()
        limits: dict[str, Any] = {"xlim": (-16, 16), "ylim": (-16, 16)}
        ax = panel(f"log-odds of {name}", "encoder's log-odds", title=title, **limits)
        ax.scatter(other, own, 7, style.look("3-layer").colour, linewidths=0, alpha=0.6)
        theory(ax, [-16, 16], [-16, 16])
        panels.append(ax)
    return panels


def plateaus(data: Data) -> list[Panel]:
    """Each run's training loss, for each number of classes."""
    panels = []
    for c, found in data.items():
        ax = panel("step $t$", "training loss", title=f"$c = {c}$")
        for name, losses in found.items():
            own = name == "3-layer"
            pen: Data = {"linewidth": 0.8} if own else {"linewidth": 2.5, "alpha": 0.3}
            lines = ax.plot(np.transpose(losses), color=style.look(name).colour, **pen)
            lines[0].set_label(name)
        theory(ax, [0, len(losses[0])], [math.log(int(c))] * 2, label=r"$\log c$")
        ax.legend(loc="lower left")
        panels.append(ax)
    return panels
