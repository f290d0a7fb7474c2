"""Figures of the chapter "The price of more classes". `data` is that of the chapter's claims."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes

from iccl.asymptotics import leading_error
from iccl.evaluation import Estimate
from iccl.figures import points, style
from iccl.figures.style import log_axes, panel, theory
from iccl.tasks import GaussianMixtures

Data = dict[str, Any]
CLASSES = "number of classes $c$"


def class_explorer(data: Data) -> Callable[[int], list[Axes]]:
    """A drawing, for each number of classes, of the error against M and of the trained scale."""
    M = np.array(data["testing"])

    def draw(classes: int) -> list[Axes]:
        row = data["classes"].index(classes)
        left = panel("test length $M$", "inference error", ylim=(0.002, 1))
        right = panel(CLASSES, r"scale $\beta$ of $W^* = c\beta\Lambda^{-1}$", ylim=(0, 1.08))
        log_axes(left)
        log_axes(right, "x")
        for k, N in enumerate(data["training"]):
            look: Data = {"name": k, "label": f"$N$ = {N:,}", "joined": True}
            points(left, M, data["errors"][row][k], **look)
            betas = [Estimate(1 + one[k].mean, one[k].stderr) for one in data["shrinkage"]]
            points(right, data["classes"], betas, **look)
        tasks, limit = GaussianMixtures(5, classes), classes * torch.eye(5)
        noise = leading_error(limit, tasks, prompt_length=1, draws=5000).mean
        theory(left, M, noise / np.sqrt(M), label=r"$N = \infty$, leading term")
        theory(right, data["classes"], np.ones(len(data["classes"])))
        right.axvline(classes, color=style.GREY, linewidth=5, alpha=0.25)
        left.legend(loc="lower left")
        right.legend(loc="lower left")
        return [left, right]

    return draw


def correction_per_class(order: Data, transient: Data) -> Axes:
    """N·|G|/c against c, with its limit."""
    every, few = np.array(order["classes"]), np.array(transient["classes"])
    ax = panel(CLASSES, r"shrinkage per class $-\gamma_1 / c$", ylim=(0, 48))
    log_axes(ax, "x")
    hollow: Data = {"markerfacecolor": "white", "markersize": 7, "linestyle": "--", "zorder": 2}
    points(ax, every, order["formula"], -1 / every, color=style.INK, label="first order", **hollow)
    points(ax, few, transient["trained"], -1 / few, name="transformer", label="trained")
    ax.axhline(-order["limit"], color=style.RED, linestyle=":", label=r"limit as $c \to \infty$")
    ax.legend(loc="lower right")
    return ax


def _term(data: Data, term: str, ax: Axes, ours: float, names: tuple[str, str]) -> Axes:
    """One term, with the slope `ours` and the reported one, which is larger by 1."""
    c, found = np.array(data["classes"], dtype=float), data["terms"][term]
    log_axes(ax)
    points(ax, c, found, name="transformer", label="measured")
    theory(ax, c, found[-1].mean * (c / c[-1]) ** ours, label=f"slope of ${names[0]}$")
    steep = found[1].mean * (c / c[1]) ** (ours + 1)
    theory(ax, c, steep, color=style.RED, linestyle=":", label=f"slope of ${names[1]}$")
    ax.set_ylim(found[0].mean / 2, found[-1].mean * 8)
    ax.legend(loc="lower right")
    return ax


def error_terms(data: Data) -> list[Axes]:
    """Each term's constant against c, between the reported exponent and ours."""
    bias = panel(CLASSES, "$N$ × error", title="endless test prompts")
    noise = panel(CLASSES, r"$\sqrt{M}$ × error", title="endless training prompts")
    return [
        _term(data, "1/N", bias, 1, ("c", "c^2")),
        _term(data, "1/√M", noise, 0.5, (r"\sqrt{c}", "c^{3/2}")),
    ]
