"""Figures of the chapter on the linear transformer block."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes

from iccl.evaluation import Estimate
from iccl.figures.style import GREY, INK, RED, SKY, log_axes, measured, panel, theory
from iccl.papers.linear_block import (
    GradientStep,
    LinearTransformerBlock,
    RegressionTasks,
    best_attention,
    gradient_flow,
    optimal_step,
    risk,
    running_example,
)
from iccl.sweeps import find_all

M = 20
ATTENTION = "squared-loss attention"
BLOCK = 5  # the look of the block, and of the GD-β that it equals


def _points(ax: Axes, x: Sequence[float], found: Sequence[Estimate], **options: Any) -> None:
    measured(ax, x, [one.mean for one in found], [one.stderr for one in found], **options)


@torch.no_grad()
def errors(strength: float) -> list[Axes]:
    """Where the best LSA and the best block put the task w, less the truth, on 300 prompts."""
    tasks = running_example(strength)
    batch = tasks.sample(prompts=300, prompt_length=M)
    axes = torch.eye(tasks.dim).expand(300, -1, -1)  # the answer to a unit vector is a coefficient
    block = LinearTransformerBlock.from_step(optimal_step(tasks, prompt_length=M))
    models = {"best LSA": best_attention(tasks, prompt_length=M), "best block": block}
    panels: list[Axes] = []
    for (title, model), colour in zip(models.items(), (SKY, RED), strict=True):
        miss = model(batch.examples, batch.labels, axes) - batch.coefficients
        title = f"{title}: risk {risk(model, tasks, prompt_length=M):.2f}"
        ax = panel("error in $w_1$", "error in $w_2$", title=title, size="short")
        ax.set(xlim=(-8, 8), ylim=(-4, 4), aspect="equal")
        ax.scatter(miss[:, 0], miss[:, 1], s=6, color=colour, linewidths=0, alpha=0.8)
        panels.append(ax)
    return panels


def gap(data: dict[str, Any]) -> tuple[Axes, Axes]:
    """The best LSA's excess risk against the squared length of the tasks' mean."""
    size = np.array(data["strengths"]) ** 2
    label = r"squared size of the mean $\|\beta^*\|_H^2$"
    left = panel(label, "excess risk", ylim=(2e-3, 20))
    right = panel(label, r"excess risk / $\|\beta^*\|_H^2$", ylim=(0, 0.22))
    log_axes(left)
    log_axes(right, "x")
    for ax, unit in ((left, np.ones_like(size)), (right, size)):
        ax.plot(size, data["zero"] / unit, color=GREY, lw=1, label=r"best step from $\beta = 0$")
        measured(ax, size, data["attention"] / unit, name=ATTENTION, label="best LSA found")
        theory(ax, size, size / (M + 1) / unit, label="lower bound")
    left.legend(loc="upper left")
    return left, right


def preconditioner(data: dict[str, Any]) -> Axes:
    """Each entry of Γ from least squares, against the formula."""
    ax = panel(r"entry of $\Gamma^*$, by the formula", "entry fitted to prompts")
    theory(ax, [-0.15, 0.65], [-0.15, 0.65])
    for k, (name, one) in enumerate(data.items()):
        measured(ax, np.ravel(one["formula"]), np.ravel(one["found"]), name=k, label=name)
    ax.legend(loc="upper left")
    return ax


def newton(data: dict[str, Any]) -> Axes:
    """The trained preconditioner's distance from H⁻¹."""
    ax = panel("prompt length $M$", r"distance of $\Gamma$ from $H^{-1}$", ylim=(3e-3, 2))
    log_axes(ax)
    lengths, kappa = np.geomspace(5, 2560, 40), data["kappa"]
    theory(ax, lengths, kappa / (lengths + kappa), label=r"$\kappa / (M + \kappa)$")
    measured(ax, data["lengths"], data["invertible"], name=BLOCK, label=r"invertible $\Psi$")
    measured(ax, data["lengths"], data["singular"], name=9, label=r"singular $\Psi$")
    ax.legend(loc="lower left")
    return ax


def bayes(data: dict[str, Any]) -> tuple[Axes, Axes]:
    """The best step and the ridge estimator by signal-to-noise ratio, and their ratio."""
    rows = {key: [row[key] for row in data["rows"]] for key in data["rows"][0]}
    snr, label = rows["snr"], r"signal-to-noise ratio $\mathrm{tr}\,P / \sigma^2$"
    left, right = panel(label, r"risk above $\sigma^2$"), panel(label, "ratio of the two")
    log_axes(left)
    log_axes(right)
    theory(left, snr, rows["formula"], name=BLOCK)
    _points(left, snr, rows["step"], name=BLOCK, label=r"best GD-$\beta$")
    _points(left, snr, rows["ridge"], name="Bayes rule", label="Bayes ridge", joined=True)
    dense = np.geomspace(snr[0], snr[-1], 50)
    theory(right, dense, 1 + 2 * dense, label="bound $1 + 2\\,$SNR")
    _points(right, snr, rows["ratio"], name=BLOCK, label="measured")
    left.legend(loc="lower left")
    right.legend(loc="upper left")
    return left, right


def landscape() -> Axes:
    """The risk of GD-β in one dimension, with paths of gradient flow."""
    tasks = RegressionTasks(dim=1, task_mean=[2], noise=0.5)
    beta, Gamma = np.meshgrid(np.linspace(-4, 8, 120), np.linspace(-0.6, 2.2, 120))
    left = (1 - Gamma) ** 2 + 2 * Gamma**2 / M
    height = (1 + (beta - 2) ** 2) * left + tasks.noise**2 * (1 + Gamma**2 / M)
    ax = panel(r"start $\beta$", r"step $\Gamma$", title="$d = 1$", grid=False)
    ax.contour(beta, Gamma, height, np.geomspace(0.45, 60, 10), colors=GREY, linewidths=0.5)
    for first in [(-3.5, -0.4), (-3, 2), (0.5, -0.5), (3, 2.1), (7.5, 1.9), (6, -0.3)]:
        start = GradientStep(dim=1, start=[first[0]], preconditioner=[[first[1]]])
        path = gradient_flow(start, tasks, prompt_length=M, times=np.geomspace(1e-4, 60, 80))
        x, y = zip(*((step.start.item(), step.preconditioner.item()) for step in path), strict=True)
        ax.plot(x, y, color=RED, linewidth=1.2, marker="o", markevery=[0], markersize=4)
    best = optimal_step(tasks, prompt_length=M)
    ax.plot(best.start.item(), best.preconditioner.item(), "*", color=INK, markersize=10)
    return ax


def flow(data: dict[str, Any]) -> Axes:
    """The excess risk along gradient flow, from each start."""
    ax = panel("time $t$", "excess risk", title="$d = 4$", ylim=(1e-8, 1e5))
    log_axes(ax)
    for excess in data["excess"]:
        ax.plot(data["times"], np.maximum(excess, 1e-12), color=RED, linewidth=1.2)
    return ax


def training(data: dict[str, Any], step: int) -> tuple[Axes, Axes]:
    """The block's answers against the optimal step's at one step, and the distance at all."""
    at = data["steps"].index(step)
    left = panel(r"answer of the optimal GD-$\beta$", "answer of the block", size="short")
    left.set(xlim=(-7, 7), ylim=(-7, 7))
    theory(left, [-7, 7], [-7, 7])
    measured(left, data["optimal"], data["answers"][at], name=BLOCK, markersize=3)
    right = panel("step $t$", "squared difference", size="short", ylim=(1e-11, 100))
    log_axes(right, "y")
    theory(right, np.arange(len(data["excess"])), data["excess"], label="excess risk")
    _points(right, data["steps"], data["distance"], name=BLOCK)
    right.axvline(step, color=GREY, linewidth=1)
    right.legend(loc="upper right")
    return left, right


def ablations(skip: dict[str, Any], variants: dict[str, Any]) -> Axes:
    """Each variant's excess risk at the end of training, and the prediction where there is one."""
    found, predicted = variants["found"], variants["predicted"]
    blocks = {
        "block": (skip["block"], 0),
        "merged matrices": (found["merged"], 0),
        "value of 1 entry": (found["value 1"], 0),
        **{f"keys of {k}": (found[f"key {k}"], predicted[f"key {k}"]) for k in (3, 2, 1)},
        "no skip": (skip["no skip"], skip["attention"]),
    }
    layers = {
        "LSA": (skip["attention"], np.nan),
        "LSA, token of ones": (skip["token"], np.nan),
        "LSA, row of ones": (found["row"], np.nan),
        "LSA, learned token": (found["learned"], 0),
    }
    ends, wanted = np.array([*blocks.values(), *layers.values()]).T
    rows, split = np.arange(len(ends)), len(blocks)
    ax = panel("excess risk", size="tall", ylim=(len(rows) - 0.4, -0.6))
    ax.set_yticks(rows, [*blocks, *layers])
    ax.plot(wanted, rows, "|", color=INK, markersize=14, label="predicted")
    measured(ax, ends[:split], rows[:split], name=BLOCK, markersize=6)
    measured(ax, ends[split:], rows[split:], name=ATTENTION, markersize=6, label=None)
    ax.legend(loc="upper right")
    return ax


def softmax(data: dict[str, Any]) -> tuple[Axes, Axes]:
    """The stored softmax transformers' final risks, and their training when the mean is large."""
    left = panel(r"size of the mean $\|\beta^*\|_H$", "risk", xlim=(-4, 12), ylim=(0.2, 0.95))
    left.set_xticks([0, 8])
    theory(left, [-4, 12], [data["block"]] * 2, name=BLOCK, label="best linear block")
    theory(left, [-4, 12], [data["bayes"].mean] * 2, label="Bayes ridge")
    right = panel("step $t$", "training risk", title=r"$\|\beta^*\|_H = 8$")
    log_axes(right, "y")
    for name, mlp, series, side in [("with MLPs", True, 6, -1), ("without MLPs", False, 2, 1)]:
        x = [int(key) + side * 1.3 + 0.6 * k for key in data["risks"] for k in (-1, 0, 1)]
        y = [one for risks in data["risks"].values() for one in risks[name]]
        measured(left, x, y, name=series, label=name)
        for cell in find_all("linear-block", strength=8, mlp=mlp):
            means = cell.loss[1:].reshape(-1, 100).mean(1) + running_example().noise ** 2
            steps = 50 + 100 * np.arange(len(means))
            measured(right, steps, means, name=series, joined=True, markersize=2.5, linewidth=0.6)
    left.legend(loc="center")
    return left, right
