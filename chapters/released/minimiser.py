"""Figures of the chapter "Where descent ends". `data` is that of the chapter's claims."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes

from iccl.asymptotics import two_class_expansion
from iccl.attention import OneLayerTransformer
from iccl.figures import points, style
from iccl.figures.style import log_axes, panel, theory
from iccl.predictors import predict
from iccl.tasks import GaussianMixtures
from iccl.training.objective import Objective

Data = dict[str, Any]
LENGTH = "training length $N$"


def loss_explorer() -> Callable[[int], list[Axes]]:
    """A drawing, for any N, of the loss along W = 2βI and of what 2I predicts."""
    tasks, betas = GaussianMixtures(5, 2), np.linspace(0.12, 1.4, 33)
    limit = 2 * tasks.covariance
    model = OneLayerTransformer(dim=5, classes=2, weight=limit)

    def curve(objective: Objective) -> list[float]:
        return [objective.loss(beta * limit) for beta in betas]

    def objective(length: int) -> Objective:  # one seed: every N has the same tasks and queries
        sample = tasks.sample_summary(prompts=30_000, prompt_length=length)
        return Objective(sample, symmetry=tasks.covariance)

    endless = curve(objective(10**15))

    def draw(length: int) -> list[Axes]:
        finite = objective(length)
        best = finite.solve()
        left = panel(r"scale $\beta$ of $W = 2\beta\Lambda^{-1}$", "loss $L$", ylim=(0.2, 0.45))
        left.plot(betas, curve(finite), color=style.BLUE, label=f"$N$ = {length:,}")
        theory(left, betas, endless, label=r"$N = \infty$")
        left.plot(float(best.weight[0, 0]) / 2, best.loss, "o", color=style.BLUE)
        left.plot(1, endless[int(np.abs(betas - 1).argmin())], "*", color=style.INK, markersize=8)
        left.legend(loc="lower left")
        few = tasks.sample_summary(prompts=900, prompt_length=length)
        truth, said = few.posterior[:, 0, 1], predict(model, few)[:, 0, 1]
        right = panel("true log-odds $a$", r"prediction $\hat y$ of $2\Lambda^{-1}$", xlim=(-8, 8))
        right.plot(truth.logit(), said, ".", color=style.BLUE, markersize=3, alpha=0.6)
        a = torch.linspace(-8, 8, 100)
        theory(right, a, a.sigmoid(), label=r"truth $\sigma(a)$")
        right.set_ylim(-0.03, 1.03)
        right.legend(loc="upper left")
        return [left, right]

    return draw


def approach(late: Data, early: Data) -> list[Axes]:
    """|G| against N, and N·G as a share of its limit."""
    lengths = np.array(early["5"]["lengths"] + late["lengths"])
    found, line = early["5"]["shrinkage"] + late["shrinkage"], np.geomspace(20, 32_000, 50)
    first = {d: two_class_expansion(dim=d)[0] for d in (2, 5)}
    left = panel(LENGTH, r"correction $\|G\|_{\max}$")
    log_axes(left)
    points(left, lengths, found, -1, name=0, label="trained, $d$ = 5")
    theory(left, line, -first[5] / line, label=r"$|\gamma_1| / N$")
    left.legend()
    right = panel(LENGTH, r"$N G$ over its limit $\gamma_1$", ylim=(0.3, 1.1))
    log_axes(right, "x")
    points(right, lengths, found, lengths / first[5], name=0, label="$d$ = 5", joined=True)
    flat = np.array(early["2"]["lengths"])
    points(
        right, flat, early["2"]["shrinkage"], flat / first[2], name=1, label="$d$ = 2", joined=True
    )
    theory(right, line, np.ones(50), label="first order")
    right.legend(loc="lower right")
    return [left, right]


def dependence(data: Data) -> list[Axes]:
    """The constant −γ₁ against the dimension and against the noise."""
    dims, noises = [2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32], np.geomspace(0.2, 25, 20)
    left = panel("dimension $d$", r"shrinkage $-\gamma_1$", title=r"$\Lambda = I$", ylim=(0, 35))
    theory(left, dims, [-two_class_expansion(dim=d)[0] for d in dims], label="quadrature")
    points(left, data["dims"], data["by_dim"], -1, name="transformer", label="trained")
    left.legend(loc="lower right")
    right = panel("noise $s$", r"shrinkage $-\gamma_1$", title=r"$\Lambda = sI$, $d$ = 5")
    theory(right, noises, [-two_class_expansion(dim=5, noise=s)[0] for s in noises])
    points(right, data["noises"], data["by_noise"], -1, name="transformer")
    right.set_ylim(0, 100)
    for ax in (left, right):
        log_axes(ax, "x")
    return [left, right]


def sampling_error(data: Data) -> Axes:
    """The sampling error of three ways to measure G, beside G itself."""
    lengths = np.array(data["lengths"])
    ax = panel(LENGTH, "standard error of $G$")
    log_axes(ax)
    for k, (way, found) in enumerate(data["noise"].items()):
        points(ax, lengths, found, name=k, label=way, joined=True)
    theory(
        ax, lengths, -two_class_expansion(dim=5)[0] / lengths, label=r"the signal, $|\gamma_1|/N$"
    )
    ax.legend(below=True)
    return ax
