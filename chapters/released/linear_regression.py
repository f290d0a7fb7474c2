"""Figures of the chapter on linear attention and linear regression."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from torch import nn

from iccl.figures.style import GREY, log_axes, measured, panel, theory
from iccl.papers.linear_block import RegressionTasks, optimal_step, risk, sampled_risk

ATTENTION = "squared-loss attention"


def _exact(tasks: RegressionTasks, N: int, test: RegressionTasks, lengths: list[int]) -> np.ndarray:
    """The risk on `test` of the closed form for `tasks` and training length N."""
    best = optimal_step(tasks, prompt_length=N)
    return np.array([risk(best, test, prompt_length=M).item() for M in lengths])


@torch.no_grad()
def rescaled(model: nn.Module, tasks: RegressionTasks, N: int, scale: float) -> tuple[Axes, Axes]:
    """A layer trained at length N, tested on inputs with `scale` times the covariance."""
    test = replace(tasks, covariance=scale * tasks.covariance)
    power = float(test.covariance.trace())
    batch = test.sample(prompts=150, prompt_length=400)
    left = panel("true label $y$", r"prediction $\hat y$", xlim=(-3, 3), ylim=(-6, 6))
    left.set_title("400 examples; labels scaled to variance 1", fontsize=9.5)
    left.plot([-3, 3], [-3, 3], color=GREY, linewidth=1, label=r"$\hat y = y$")
    truth, answers = (t[:, 0] / power**0.5 for t in (batch.targets, model(*batch.inputs)))
    measured(left, truth, answers, name=ATTENTION, label="trained layer", markersize=3)
    left.legend(loc="upper left")

    lengths, dense = [4, 16, 64, 256, 1024], [int(M) for M in np.geomspace(3, 3000, 25)]
    found = [sampled_risk(model, test, prompt_length=M, prompts=400) for M in lengths]
    right = panel("test length $M$", "risk / variance of $y$", xlim=(3, 3000), ylim=(2e-3, 60))
    log_axes(right)
    theory(right, dense, _exact(tasks, N, test, dense) / power, label="closed form")
    plain = _exact(tasks, N, tasks, dense) / float(tasks.covariance.trace())
    right.plot(dense, plain, color=GREY, linewidth=1, label="with no shift")
    means, errors = np.array([(one.mean, one.stderr) for one in found]).T / power
    measured(right, lengths, means, errors, name=ATTENTION, label=None)
    right.legend(loc="lower left")
    return left, right


def descent(data: dict[str, Any]) -> tuple[Axes, Axes]:
    """W's diagonal, and its distance from the closed form, along gradient descent."""
    diagonal, steps = np.array(data["diagonal"]), np.arange(0, 401, 16)
    left = panel("step $t$", "diagonal of $W$", xlim=(0, 400), ylim=(-0.05, 1.4))
    for k, (variance, limit) in enumerate(zip(data["variances"], data["limit"], strict=True)):
        measured(left, steps, diagonal[steps, k], name=k, label=rf"$\lambda = {variance:g}$")
        theory(left, [0, 400], [limit, limit], name=k)
    left.legend(loc="lower right")
    right = panel("step $t$", r"distance $\|W - W^*\|$")
    log_axes(right, "y")
    steps = np.arange(0, len(diagonal), 40)
    measured(right, steps, np.array(data["distance"])[steps], name=ATTENTION, joined=True)
    return left, right


def by_length(data: dict[str, Any], tasks: RegressionTasks) -> Axes:
    """Risk against test length, for each training length."""
    ax = panel("test length $M$", "risk")
    log_axes(ax)
    dense = [int(M) for M in np.geomspace(5, 10_000, 30)]
    for k, (N, found) in enumerate(data["risk"].items()):
        means, errors = zip(*((one.mean, one.stderr) for one in found), strict=True)
        measured(ax, data["lengths"], means, errors, name=k, label=f"trained at $N = {N}$")
        theory(ax, dense, _exact(tasks, int(N), tasks, dense), name=k)
    ax.legend(loc="lower left")
    return ax
