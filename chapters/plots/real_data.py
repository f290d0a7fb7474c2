"""Figures of the chapter on real data."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import chi2

from iccl import Estimate
from iccl.figures import limits, notice, points, style
from iccl.figures.style import Panel, log_axes, measured, panel, theory

from ..episodes import Episodes

_LOOKS: dict[str, dict[str, Any]] = {
    "paper's rule": {"name": "transformer"},
    "nearest centroid": {"color": style.GREY, "marker": "x"},
    "shrinkage LDA": {"name": "LDA, shrunk", "marker": "^"},
}


def _look(method: str) -> dict[str, Any]:
    return {"label": method} | _LOOKS.get(method, {"name": method})


def _side(law: Episodes) -> int:
    """The width of the law's square images, or 0 if its rows are not such."""
    side = math.isqrt(law.dim)
    return side if side**2 == law.dim else 0


def averaged(results: Any) -> Any:
    """The same dictionaries, with each array over episodes replaced by its mean and error."""
    if isinstance(results, Mapping):
        return {key: averaged(value) for key, value in results.items()}
    return Estimate.of(results)


def images(law: Episodes, title: str) -> Panel:
    """The first five images of each class."""
    if not (side := _side(law)):
        return notice(f"Rows of {law.dim} numbers are not square images.")
    grid = np.array([law.X[law.y == k][:5] for k in range(law.classes)])
    grid = np.pad(grid.reshape(law.classes, -1, side, side), [(0, 0), (0, 0), (1, 1), (1, 1)])
    ax = panel(title=title, size="small", grid=False)
    ax.imshow(np.hstack([np.vstack(column) for column in grid]), cmap=style.SEQUENTIAL)
    ax.set_axis_off()
    return ax


def by_shrinkage(
    curves: Mapping[str, Mapping[float, Mapping[str, Estimate]]],
    tests: Mapping[str, Episodes],
    shrinkage: float,
) -> list[Panel]:
    """The rules' accuracy on each of the tests, with one shrinkage marked."""
    low, high = limits(curves, margin=0.1)
    first, _ = limits(next(iter(curves.values())))
    low = min(low, high - (high - first) / 0.55)  # room for the legend under the first curves
    panels = []
    for name, curve in curves.items():
        title, shrinkages = f"digits {tests[name].title}", sorted(curve)
        if now := curve[shrinkage].get("two-step repair"):
            title += (": " if len(title) < 16 else ":\n") + f"two steps score {now.mean:.3f}"
        ax = panel(r"shrinkage $\gamma$", "accuracy", title=title, ylim=(low, high), size="short")
        log_axes(ax, "x")
        for rule in curve[shrinkage]:
            points(ax, shrinkages, [curve[s][rule] for s in shrinkages], joined=True, **_look(rule))
        if now:
            ax.plot(
                shrinkage, now.mean, "o", color=style.INK, markerfacecolor="none", markersize=10
            )
        ax.set_xticks([0.01, 0.03, 0.1, 0.5, 1], ["0.01", "0.03", "0.1", "0.5", "1"])
        ax.set_xlim(limits(shrinkages, log=True, margin=0.05))
        panels.append(ax)
    panels[0].legend(loc="lower left")
    return panels


def pair(law: Episodes) -> tuple[int, int]:
    """The two classes that :func:`weights` tells apart: the middle one and the last."""
    return (law.classes - 1) // 2, law.classes - 1


def weights(law: Episodes, covariance: np.ndarray) -> Panel:
    """The weight on each pixel with which this covariance tells two of the classes apart."""
    if not (side := _side(law)):
        return notice(f"Rows of {law.dim} numbers are not square images.")
    (j, k), means = pair(law), law.class_means()
    found = np.linalg.solve(covariance, means[k] - means[j]).reshape(side, side)
    title = f"weights, {law.names[j]} against {law.names[k]}"
    ax = panel(title=title, size="small", grid=False, xticks=[], yticks=[])
    ax.imshow(found / abs(found).max(), cmap=style.DIVERGING, vmin=-1, vmax=1)
    ax.spines[:].set_visible(True)
    return ax


def by_shots(scores: Mapping[str, Mapping[int, Mapping[str, Any]]], name: str) -> list[Panel]:
    """Every method's accuracy and calibration error on one data set, on axes that hold them all."""
    shots = sorted(scores[name])
    methods, span = list(scores[name][shots[0]]), max(shots[-1] / shots[0], 2)
    step = span ** (0.17 / len(methods))  # between methods, so that the bars do not overlap

    def every(score: str) -> list[Estimate]:
        rounds = [found for own in scores.values() for found in own.values()]
        return [one[score] for found in rounds for one in found.values()]

    _, top = limits(0, every("calibration error"))
    panels = []
    for score, ylim in [("accuracy", limits(every("accuracy"))), ("calibration error", (0, top))]:
        xlim = (shots[0] / span**0.12, shots[-1] * span**0.12)
        ax = panel("examples a class", score, xlim=xlim, ylim=ylim)
        log_axes(ax, "x")
        ax.set_xticks(shots)
        for place, method in enumerate(methods):
            beside = np.array(shots) * step ** (place - (len(methods) - 1) / 2)
            points(ax, beside, [scores[name][n][method][score] for n in shots], **_look(method))
        panels.append(ax)
    panels[0].legend(below=True)
    return panels


def luck_rows(luck: Mapping[str, Sequence[Any]]) -> list[list[str]]:
    """The rows of a table whose columns are names, then differences, then one share."""
    return [
        [name, *(f"{value:z.3f}".replace("-", "−") for value in values), f"{positive:.0%}"]
        for name, *values, positive in zip(*luck.values(), strict=True)
    ]


def distances(quantiles: Sequence[Any], rank: int, law: Episodes, title: str) -> Panel:
    """Evenly spaced quantiles of each class's squared distances, against the model's χ²."""
    count = len(quantiles[0])
    expected = chi2.ppf(np.arange(1, count + 1) / (count + 1), rank)
    ax = panel(r"quantile of $\chi^2$", "squared distance", title=title)
    for k, (label, own) in enumerate(zip(law.names, quantiles, strict=True)):
        measured(ax, expected, own, name=k, label=label, markersize=3)
    theory(ax, expected, expected, label="model")
    ax.legend(below=True, ncols=3)
    return ax
