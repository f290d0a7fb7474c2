"""Figures of the chapter "The inference error". `data` is that of the chapter's claims."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import NullLocator

from iccl.asymptotics import leading_error
from iccl.attention import OneLayerTransformer
from iccl.evaluation import inference_error
from iccl.figures import points, style
from iccl.figures.style import log_axes, panel, theory
from iccl.tasks import FixedTask, GaussianMixtures

Data = dict[str, Any]
TRAINING, TESTING, ERROR = "training length $N$", "test length $M$", "inference error"


def _model(data: Data, length: int) -> OneLayerTransformer:
    beta = 1 + data["shrinkage"][data["training"].index(length)].mean
    return OneLayerTransformer(dim=5, classes=2, weight=2 * beta * torch.eye(5))


def floor_explorer(data: Data) -> Callable[[int], Axes]:
    """A drawing, for each training length of the map, of the error against M."""
    M, tasks = np.array(data["testing"]), GaussianMixtures(5, 2)

    def draw(length: int) -> Axes:
        ax = panel(TESTING, ERROR, ylim=(0.0001, 0.2))
        log_axes(ax)
        for row in data["errors"]:
            ax.plot(M, [one.mean for one in row], color=style.GREY, linewidth=0.6, alpha=0.35)
        row = data["errors"][data["training"].index(length)]
        points(ax, M, row, name="transformer", label="measured", joined=True)
        theory(ax, M, data["constants"][1].mean / np.sqrt(M), label="noise alone")
        floor = inference_error(_model(data, length), tasks, prompt_length=10**15).mean
        theory(ax, M, np.full(len(M), floor), color=style.RED, linestyle=":", label="bias alone")
        ax.legend(below=True)
        return ax

    return draw


def accuracy(data: Data) -> Axes:
    """Two models' errors, and the accuracy that both lose."""
    ax = panel(TESTING, "distance from the Bayes rule")
    log_axes(ax)
    series = {
        "error, $N$ = 25": data["errors"]["short"],
        "error, $N$ = 6,400": data["errors"]["long"],
        "accuracy lost by either": data["lost"],
    }
    for name, found in series.items():
        points(ax, data["lengths"], found, name=name, joined=True)
    ax.legend(loc="lower left")
    return ax


def two_terms(in_training: Data, in_testing: Data, data: Data) -> list[Axes]:
    """Each term with the other switched off."""
    N, M = np.array(in_training["lengths"]), np.array(in_testing["lengths"])
    left = panel(TRAINING, ERROR, title="endless test prompts")
    points(left, N, in_training["errors"], name="transformer", label="measured")
    theory(left, N, data["constants"][0].mean / N, label=r"$\kappa_1 / N$")
    right = panel(TESTING, ERROR, title="endless training prompts")
    points(right, M, in_testing["errors"], name="transformer", label="measured")
    theory(right, M, data["constants"][1].mean / np.sqrt(M), label=r"$\kappa_2 / \sqrt{M}$")
    for ax in (left, right):
        log_axes(ax)
        ax.legend()
    return [left, right]


def error_map(data: Data) -> Axes:
    """The error over both lengths, and the line on which the two terms are equal."""
    N, M = np.array(data["training"]), np.array(data["testing"])
    values = np.array([[one.mean for one in row] for row in data["errors"]])
    ax = panel(TESTING, TRAINING, size="tall", grid=False, xlim=(M[0], M[-1]), ylim=(N[0], N[-1]))
    log_axes(ax)
    ax.set_xticks([10, 1000, 100_000])
    levels = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2]
    image = ax.contourf(M, N, values, levels, norm=LogNorm(0.001, 0.6), cmap=style.SEQUENTIAL)
    bar = ax.figure.colorbar(image, ticks=levels, format="%g")
    bar.set_label(ERROR, fontsize=9.5)
    bar.ax.tick_params(labelsize=9)
    bar.ax.yaxis.set_minor_locator(NullLocator())
    first, second = (one.mean for one in data["constants"])
    theory(ax, M, first / second * np.sqrt(M), label=r"$\kappa_1/N = \kappa_2/\sqrt{M}$")
    ax.legend(loc="upper left")
    return ax


def query_explorer(data: Data) -> Callable[[int], Axes]:
    """A drawing, for any M, of the error at fixed queries along a line across the boundary."""
    model, means = _model(data, 400), [[2, 1, 0, 0, 0], [2, -1, 0, 0, 0]]

    def task(a: float) -> FixedTask:  # the query whose true log-odds are a
        return FixedTask(means, query=[1.5, -a / 2, 1, -1, 0.5])

    simulated, line = np.linspace(-6, 6, 13), np.linspace(-6, 6, 49)
    at_points, along_line = [task(a) for a in simulated], [task(a) for a in line]

    def draw(length: int) -> Axes:
        ax = panel("true log-odds $a$ of the query", ERROR, ylim=(0.0002, 0.5))
        log_axes(ax, "y")
        found = [
            inference_error(model, one, prompt_length=length, prompts=2000, seed=seed)
            for seed, one in enumerate(at_points)
        ]
        formula = [
            leading_error(model.weight, one, prompt_length=length, draws=2).mean
            for one in along_line
        ]
        points(ax, simulated, found, name="transformer", label="simulated")
        theory(ax, line, formula, label=r"$\sigma'(a)\,\mathbb{E}|b + vZ|$")
        ax.legend(below=True)
        return ax

    return draw
