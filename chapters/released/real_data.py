"""Figures of the chapter on real data."""

from typing import Any

import numpy as np
from scipy.stats import chi2

from iccl.figures import points, style
from iccl.figures.style import Panel, log_axes, measured, panel, theory

from ..claims._episodes import SETS, SHOTS, data_set, learned_covariance
from ..claims._reuse import FINDINGS, three_kinds_of_luck

__all__ = ["SETS", "SHOTS", "by_shots", "by_shrinkage", "digits", "distances", "luck"]

_LOOKS: dict[str, dict[str, Any]] = {
    "paper's rule": {"name": "transformer"},
    "one-layer repair": {"name": "one-layer repair"},
    "two-step repair": {"name": "two-step repair"},
    "nearest centroid": {"color": style.GREY, "marker": "x"},
    "shrinkage LDA": {"name": "LDA estimated"},
    "logistic regression": {"name": "logistic regression"},
}


def digits() -> list[Panel]:
    """Five images of each digit: those for pre-training, and those for testing."""
    panels = []
    for name, title in [("training digits", "pre-training"), ("digits", "testing")]:
        law = data_set(name)
        images = np.array([law.X[law.y == k][:5] for k in range(5)]).reshape(5, 5, 8, 8)
        images = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)])
        ax = panel(title=title, size="small", grid=False)
        ax.imshow(images.transpose(1, 2, 0, 3).reshape(50, 50), cmap=style.SEQUENTIAL)
        ax.set_axis_off()
        panels.append(ax)
    return panels


def by_shots(data: dict[str, Any], name: str) -> list[Panel]:
    """Every method's accuracy and calibration error on one data set."""
    panels = []
    for score, limits in [("accuracy", (0.55, 1)), ("calibration error", (0, 0.45))]:
        ax = panel("examples a class", score, ylim=limits, xlim=(0.7, 28))
        log_axes(ax, "x")
        ax.set_xticks(SHOTS)
        for place, (method, look) in enumerate(_LOOKS.items()):
            beside = np.array(SHOTS) * 1.09 ** (place - 2.5)  # so that the bars do not overlap
            points(ax, beside, data[name][method][score], label=method, **look)
        panels.append(ax)
    panels[1].legend(loc="upper right")
    return panels


def by_shrinkage(data: dict[str, Any], shrinkage: float) -> list[Panel]:
    """The rules' accuracy on old and on new digits, and their weights at one shrinkage."""
    panels, place = [], data["shrinkages"].index(shrinkage)
    for name, title in [("held-out half", "digits 0 to 4"), ("digits", "digits 5 to 9")]:
        now = data[name]["two-step repair"][place]
        title = f"{title}: two steps score {now.mean:.3f}"
        ax = panel(r"shrinkage $\gamma$", "accuracy", title=title, ylim=(0.65, 1), size="short")
        log_axes(ax, "x")
        ax.axvline(shrinkage, color=style.GREY, linewidth=6, alpha=0.25)
        for rule, curve in data[name].items():
            points(ax, data["shrinkages"], curve, joined=True, label=rule, **_LOOKS[rule])
        ax.set_xlim(0.008, 1.25)
        panels.append(ax)
    panels[0].legend(loc="lower left")
    means = data_set("digits").class_means()
    covariance = learned_covariance(shrinkage, data_set("seen half"))
    weights = np.linalg.solve(covariance, means[4] - means[2]).reshape(8, 8)
    ax = panel(title="weights, 7 against 9", size="small", grid=False, xticks=[], yticks=[])
    ax.imshow(weights / abs(weights).max(), cmap=style.DIVERGING, vmin=-1, vmax=1)
    ax.spines[:].set_visible(True)
    return [*panels, ax]


def luck() -> list[list[str]]:
    """The rows of the table that sets the error over episodes beside what it leaves out."""
    found = zip(FINDINGS, *three_kinds_of_luck(seed=0).values(), strict=True)
    return [
        [name, *(f"{value:z.3f}".replace("-", "−") for value in values), f"{positive:.0%}"]
        for name, *values, positive in found
    ]


def distances(data: dict[str, Any], name: str) -> Panel:
    """Quantiles of each class's squared distances from its mean, against the model's χ²."""
    found = data[name]
    count = len(found["distances"][0])
    expected = chi2.ppf(np.arange(1, count + 1) / (count + 1), found["rank"])
    ax = panel(r"quantile of $\chi^2$", "squared distance", title=name)
    labels = {"digits": "56789", "wine": "123", "breast cancer": ["malignant", "benign"]}[name]
    for k, (label, quantiles) in enumerate(zip(labels, found["distances"], strict=True)):
        measured(ax, expected, quantiles, name=k, label=label, markersize=3)
    theory(ax, expected, expected, label="model")
    ax.legend(loc="upper left", ncols=2)
    return ax
