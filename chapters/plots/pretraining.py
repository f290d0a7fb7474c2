"""Figures of finite pre-training: few prompts, few tasks, and noisy labels in the prompt."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from torch import Tensor

from iccl import Estimate, Prompts
from iccl.figures import limits, log_axes, panel, plane, points, style, theory
from iccl.figures.style import Panel

from ..claims.pretraining import RULE, Accuracies, Distances

LOOKS = {RULE: "SVC"}  # grey, to keep it apart from the Bayes rule that is told the task


def guess(prompt: Prompts, answers: Tensor, name: str) -> Panel:
    """One prompt, under a predictor's `answers` on the plane and the true boundary."""
    ax = plane.plane(name)
    plane.shade(ax, answers)
    plane.scatter(ax, prompt.examples[0], prompt.labels[0])
    assert prompt.means is not None
    plane.boundary(ax, plane.bayes(prompt.means[0], answers.new_ones(2).diag()), "Bayes rule")
    ax.lines[-1].set_label("true boundary")
    plane.boundary(ax, answers, LOOKS.get(name, name))
    ax.lines[-1].set_label("this rule's")
    ax.legend(below=True)
    return ax


def excess(
    excesses: Mapping[int, Mapping[int, Estimate]], traces: Mapping[int, Estimate]
) -> tuple[Panel, Panel]:
    """The excess loss by the number of prompts, and then over its prediction."""
    ax = panel("training prompts $T$", "excess loss")
    ratio = panel("prompts for each weight, $T/d^2$", "measured / predicted")
    for k, (d, by_size) in enumerate(excesses.items()):
        T, name = np.array(list(by_size)), f"d = {d}"
        points(ax, T, by_size.values(), name=name, label=f"$d = {d}$")
        theory(ax, T, traces[d].mean / (2 * T), name=name)
        beside = 1.08 ** (k - (len(excesses) - 1) / 2)  # so that the bars do not overlap
        times = 2 * T / traces[d].mean
        points(ratio, beside * T / d**2, by_size.values(), times, name=name, label=f"$d = {d}$")
    ratio.axhline(1, color=style.INK, linestyle="--", linewidth=1.2)
    log_axes(ax)
    log_axes(ratio, "x")
    ax.legend(below=True)
    ratio.legend(below=True)
    return ax, ratio


def _by_pool(distances: Distances, **settings: Any) -> Panel:
    """Each predictor's mean error, by the size of the pool."""
    names = dict.fromkeys(name for found in distances.values() for name in found)
    ax = panel("tasks in the pool $K$", "inference error", size="tall", **settings)
    for name in names:
        found = {K: Estimate.of(each[name]) for K, each in distances.items() if name in each}
        look = LOOKS.get(name, name)
        points(ax, list(found), found.values(), name=look, label=name, joined=True)
    log_axes(ax, "x")
    ax.set_xticks(list(distances), [str(K) for K in distances])
    ax.legend(below=True)
    return ax


def seen_and_new(seen: Distances, new: Distances) -> list[Panel]:
    """The errors on the pool and on new tasks, on one scale."""
    errors = [Estimate.of(e) for part in (seen, new) for by in part.values() for e in by.values()]
    return [
        _by_pool(part, title=title, ylim=limits(errors, 0))
        for title, part in {"tasks from the pool": seen, "new tasks": new}.items()
    ]


def overfitting(
    accuracies: Accuracies,
    predicted: Callable[..., tuple[float, float]],
    kappas: Mapping[str, float],
    power: float,
) -> list[Panel]:
    """For each weight, both accuracies by dimension at R = d^power, over their formula."""
    panels = []
    for weight, kappa in kappas.items():
        found = {d: pair for (*key, d), pair in accuracies.items() if key == [weight, power]}
        ax = panel("dimension $d$", "accuracy", title=weight, ylim=limits(accuracies, 0.5, 1))
        dims = np.geomspace(min(found), max(found), 25)
        curves = np.array([predicted(d, d**power, kappa) for d in dims]).T
        for k, name in enumerate(["the prompt's own labels", "new labels"]):
            each = [pair[k] for pair in found.values()]
            points(ax, list(found), each, name=name, label=name)
            theory(ax, dims, curves[k], name=name)
        log_axes(ax, "x")
        ax.legend(below=True)
        panels.append(ax)
    return panels
