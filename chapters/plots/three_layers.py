"""Figures of the stored encoders against their baselines."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from iccl import Prompts
from iccl.figures import limits, log_axes, panel, plane, points, style, theory
from iccl.figures.style import Panel

from ..claims._deep import Depths, Grid, Tables, pooled

LOOKS: dict[str, Any] = {"specialist": "3-layer", "mixed": 3, "other specialist": 8, "ridge": 2}
NOT_STORED = "No encoder is stored for these settings."


def _spread(table: Tensor) -> dict[str, Any]:
    """What a figure shows of a table: its mean, and each training seed's. Empty with the table."""
    return {"all": pooled(table), "seeds": table.mean(1)} if len(table) else {}


def spreads(*results: Mapping[Any, Tensor]) -> list[dict[str, Any]]:
    """Every mean and training seed in these results, for `limits`."""
    return [_spread(errors) for found in results for errors in found.values()]


def _remark(ax: Panel, text: str) -> None:
    ax.set_xlabel(f"{ax.get_xlabel()}\n{text}")


def runs(ax: Panel, curve: Mapping[Any, Tensor], name: str, **options: Any) -> None:
    """Mean errors by x, with their bars, and a short dash for each training seed."""
    found = {x: _spread(curve[x]) for x in sorted(curve) if len(curve[x])}
    if not found:
        _remark(ax, NOT_STORED)
        return
    if missing := [str(x) for x in sorted(curve) if x not in found]:
        _remark(ax, f"No encoder is stored at {', '.join(missing)}.")
    means = [one["all"] for one in found.values()]
    points(ax, list(found), means, name=name, **{"joined": True} | options)
    colour = ax.containers[-1][0].get_color()
    for x, one in found.items():
        if (count := len(one["seeds"])) > 1:
            ax.plot([x] * count, one["seeds"], "_", c=colour, markersize=12, markeredgewidth=0.7)


def regions(
    models: Mapping[str, nn.Module], scenes: Mapping[float, tuple[Prompts, Tensor]], norm: float
) -> list[Panel]:
    """Each model's answers in the plane of the means, when class 0's has this norm."""
    batch, errors = scenes[norm]
    assert batch.means is not None
    zoom = max(1, max(map(abs, scenes)) / 3.5)  # the axes have no ticks, so we may rescale them
    means = batch.means[0, :, :2] / zoom
    grid = nn.functional.pad(zoom * plane.GRID, (0, batch.dim - 2))
    panels = []
    for (title, model), error in zip(models.items(), errors, strict=True):
        with torch.no_grad():
            everywhere = model(batch.examples, batch.labels, grid)
        ax = plane.plane(title, size="small", xticks=[], yticks=[])
        ax.set(xlabel=f"error {error:.3f}", ylabel="")
        plane.shade(ax, everywhere)
        plane.mark_means(ax, means)
        ax.plot(0, 0, "+", color=style.INK, markersize=6, zorder=4)
        plane.boundary(ax, everywhere, "one-layer" if title == "one layer" else "3-layer")
        plane.boundary(ax, plane.bayes(means, torch.eye(2).double() / zoom**2), "Bayes rule")
        panels.append(ax)
    return panels


def _methods(ax: Panel, along: Mapping[int, Tables]) -> None:
    # LDA often coincides with the encoder, so it is hollow and lies behind.
    hollow = {"markerfacecolor": "none", "markersize": 8, "zorder": 1.9}
    for name in next(iter(along.values())):
        options = hollow if name.startswith("LDA") else {}
        runs(ax, {x: found[name] for x, found in along.items()}, name, **options)


def lengths(by_length: Grid, N: int) -> Panel:
    """Error against the test length, for models trained at `N`."""
    along = {M: found for (_, trained, M), found in by_length.items() if trained == N}
    xlim = limits([key[1:] for key in by_length], log=True)
    ylim = limits(spreads(*by_length.values()), log=True)
    ax = panel("test length $M$", "inference error", xlim=xlim, ylim=ylim)
    log_axes(ax)
    ax.axvline(N, color=style.GREY, linewidth=0.8, linestyle=":")
    _methods(ax, along)
    M = np.array(sorted(along))
    middle = M[len(M) // 2]
    if "LDA given Λ" in along[middle]:
        level = pooled(along[middle]["LDA given Λ"]).mean
        theory(ax, M, level * (middle / M) ** 0.5, label=r"$\propto 1/\sqrt{M}$")
    ax.set_xticks(M)
    ax.legend(below=True)
    return ax


def trends(by_length: Grid, by_classes: Grid) -> list[Panel]:
    """Error against the training length, and against the number of classes, at one test length."""
    (c, _, _), (_, N, M) = min(by_length), min(by_classes)
    nearest = min((key[2] for key in by_length), key=lambda tested: abs(tested - M))
    training = {key[1]: found for key, found in by_length.items() if key[2] == nearest}
    classes = {key[0]: found for key, found in by_classes.items()}
    ylim = 0, limits(spreads(*training.values(), *classes.values()), margin=0.15)[1]
    title = f"$c = {c}$, $M = {nearest}$"
    left = panel("training length $N$", "inference error", title=title, ylim=ylim)
    right = panel("classes $c$", "inference error", title=f"$N = {N}$, $M = {M}$", ylim=ylim)
    log_axes(left, "x")
    _methods(left, training)
    _methods(right, classes)
    left.set_xticks(list(training))
    right.set_xticks(list(classes))
    for ax in (left, right):
        ax.legend(below=True)
    return [left, right]


def ranking(found: Tables, title: str = "", **settings: Any) -> Panel:
    """One row for each method. A name's words after a comma do not change its look."""
    own: dict[str, Any] = {
        "xlim": (0, limits(spreads(found), 0)[1]),
        "ylim": (len(found) - 0.5, -0.5),
    }
    ax = panel("inference error", title=title, **own | settings)
    for row, (name, one) in enumerate(zip(found, spreads(found), strict=True)):
        if not one:
            place = ax.get_yaxis_transform()
            ax.text(0.03, row, "not stored", transform=place, va="center", color=style.INK)
            continue
        look = style.look(LOOKS.get(name, name.partition(",")[0]))
        bar: dict[str, Any] = {"xerr": 2 * one["all"].stderr, "markersize": 5, "elinewidth": 1}
        ax.errorbar(one["all"].mean, row, c=look.colour, marker=look.marker, **bar)
        if len(one["seeds"]) > 1:
            dash: dict[str, Any] = {"c": look.colour, "markersize": 13, "markeredgewidth": 0.7}
            ax.plot(one["seeds"], [row] * len(one["seeds"]), "|", **dash)
    ax.set_yticks(range(len(found)), list(found))
    return ax


def rankings(by_title: Mapping[str, Tables]) -> list[Panel]:
    """Several rankings on one scale."""
    xlim = 0, limits(spreads(*by_title.values()), 0)[1]
    return [ranking(found, title, xlim=xlim) for title, found in by_title.items()]


def depths(by_depth: Mapping[str, Depths]) -> list[Panel]:
    """Error against depth, on each training distribution."""
    everything = [
        (spreads(found), [errors.mean() for errors in rivals.values()])
        for found, rivals in by_depth.values()
    ]
    ylim, panels = (0, limits(everything, 0, margin=0.12)[1]), []
    for title, (found, rivals) in by_depth.items():
        xlim = min(found) - 0.4, max(found) + 0.4
        ax = panel("layers", "inference error", title=title, xlim=xlim, ylim=ylim)
        runs(ax, found, "encoder")
        for name, errors in rivals.items():
            theory(ax, xlim, [float(errors.mean())] * 2, name=name, label=name)
        ax.set_xticks(list(found))
        ax.legend(below=True)
        panels.append(ax)
    return panels


def plateaus(curves: Mapping[int, Mapping[str, Sequence[Any]]]) -> list[Panel]:
    """The training loss of each model's runs, for each number of classes."""
    panels = []
    for c, found in curves.items():
        ax = panel("step $t$", "training loss", title=f"$c = {c}$")
        for name, losses in found.items():
            pen: dict[str, Any] = {"lw": 0.8} if name == "3-layer" else {"lw": 1.4, "ls": ":"}
            for k, loss in enumerate(losses):
                ax.plot(loss, color=style.look(name).colour, label=None if k else name, **pen)
            if not losses:
                _remark(ax, NOT_STORED)
        steps = max(len(loss) for losses in found.values() for loss in losses)
        theory(ax, [0, steps], [math.log(c)] * 2, label=r"$\log c$")
        ax.legend(below=True, ncols=3)
        panels.append(ax)
    return panels
