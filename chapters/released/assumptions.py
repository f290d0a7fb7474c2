"""Figures of the chapter on broken assumptions."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from iccl.evaluation import total_variation
from iccl.figures import plane, points, style
from iccl.figures.comparison import plot_by_length
from iccl.figures.style import Panel, log_axes, panel, theory
from iccl.mixtures import Mixtures

#: The broken laws, as buttons, and in full.
LAWS = {
    "norms": "unequal norms",
    "4Λ": "test covariance 4Λ",
    "by task": "covariance varies by task",
    "by class": "covariance varies by class",
    "priors": "unequal priors",
    "flips": "flipped labels",
}
KINDS = ("norms", "scale", "shape", "by class", "priors", "flips")
_ANGLES = [150, 25, 270]


def _stretched(degrees: float, amount: float) -> Tensor:
    """A covariance with variance 4^amount along one direction and 4^−amount across it."""
    axes = plane.on_ellipse(torch.eye(2, dtype=torch.float64), [degrees, degrees + 90], 1)
    return axes.T @ (axes * axes.new_tensor([[4**amount], [4**-amount]]))


def _task(kind: str, amount: float) -> tuple[Tensor, Tensor, Tensor, float, str]:
    """Means, covariances, priors and flip rate of a task with one assumption broken; its name."""
    covariances = torch.eye(2, dtype=torch.float64).repeat(3, 1, 1)
    means, priors, rate = plane.on_ellipse(covariances[0], _ANGLES, 1.7), torch.ones(3), 0.0
    if kind == "norms":
        means = means * means.new_tensor([[2**amount], [1], [2**-amount]])
        name = f"norm ratio {4**amount:.2g}"
    elif kind == "scale":
        covariances, name = covariances * 6**amount, f"noise × {6**amount:.2g}"
    elif kind == "shape":
        covariances[:] = _stretched(20, amount)
        means = plane.on_ellipse(covariances[0], _ANGLES, 1.7)
        name = f"axis ratio {4**amount:.2g}"
    elif kind == "by class":
        covariances = torch.stack([_stretched(angle, amount) for angle in (0, 100, 45)])
        name = f"axis ratio {4**amount:.2g}"
    elif kind == "priors":
        priors, name = 4 ** (-amount * torch.arange(3)), f"prior ratio {16**amount:.2g}"
    else:
        rate, name = 0.8 * amount, f"flip rate {0.8 * amount:.1f}"
    return means, covariances, priors.double() / priors.sum(), rate, name


def limit(kind: str, amount: float) -> list[Panel]:
    """The Bayes rule of one broken task, and the layer at W = 3I on an endless prompt from it."""
    means, covariances, priors, rate, name = _task(kind, amount)
    task = Mixtures(means[None], torch.linalg.cholesky(covariances)[None], priors)
    relabel = torch.full((3, 3), rate / 2, dtype=torch.float64).fill_diagonal_(1 - rate)
    S = relabel @ (priors[:, None] * means)
    queries, _ = task.points(np.random.default_rng(0), 4000)
    error = total_variation((3 * queries @ S.T).softmax(-1), task.posterior(queries)).mean()
    truth, layer = task.posterior(plane.GRID), (3 * plane.GRID @ S.T).softmax(-1)
    small: dict[str, Any] = {"size": "small", "xticks": [], "yticks": []}
    left = plane.plane(f"Bayes rule\n{name}", **small)
    right = plane.plane(f"one layer\nerror {error:.3f}", **small)
    plane.shade(left, truth)
    plane.shade(right, layer)
    plane.boundary(right, layer, "transformer")
    for k in range(3):
        plane.ellipse(left, covariances[k], means[k], color=style.look(k).colour)
    plane.mark_means(left, means)
    for ax in (left, right):
        plane.boundary(ax, truth, "Bayes rule")
        ax.plot(0, 0, "+", color=style.INK, markersize=6)
        ax.set(xlabel="", ylabel="")
        ax.spines[:].set_visible(True)
    return [left, right]


def floor(data: dict[str, Any], law: str) -> Panel:
    """Error against length on one broken law, with the error of the predicted limit."""
    found, edges = data[law], (18, 36_000)
    lengths, errors = found["lengths"], found["error"]
    ax = plot_by_length(lengths, {}, legend=False, title=LAWS[law], xlim=edges, ylim=(0.0012, 0.5))
    label = r"one layer, $W = c\Lambda^{-1}$"
    points(ax, lengths, errors["transformer"], name="transformer", label=label)
    retrained: dict[str, Any] = {"label": "retrained", "color": style.INDIGO, "marker": "v"}
    retrained |= {"markerfacecolor": "none", "markersize": 7}
    points(ax, lengths, errors["retrained"], joined=True, **retrained)
    points(ax, lengths, errors["LDA estimated"], name="LDA estimated", joined=True)
    theory(ax, edges, [found["floor"].mean] * 2, name="transformer", label="predicted floor")
    ax.legend(loc="lower left")
    return ax


def dial(data: dict[str, Any], xlabel: str, *, log: bool = False) -> Panel:
    """Error and accuracy along one family of laws, over those of the tempered posterior."""
    ax, values = panel(xlabel, "error, accuracy", ylim=(-0.03, 1.03)), data["values"]
    for score, colour, marker in [("accuracy", style.GREEN, "s"), ("error", style.BLUE, "o")]:
        points(ax, values, data[f"measured {score}"], label=score, color=colour, marker=marker)
        theory(ax, values, [one.mean for one in data[f"predicted {score}"]], color=colour)
    if log:
        log_axes(ax, "x")
    ax.legend(loc="upper right" if log else "center left")
    return ax
