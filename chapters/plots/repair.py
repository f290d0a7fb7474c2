"""Figures of the chapter on removing the equal-norm assumption."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from iccl import Estimate, FixedTask, Predictor, Prompts
from iccl.figures import limits, log_axes, panel, plane, points, style, theory
from iccl.figures.comparison import plot_by_length
from iccl.figures.style import Panel

from ..claims._slopes import Errors
from ..claims.repair import Scored

_BY_LENGTH: dict[str, Any] = {"color": style.look("one-layer repair").colour, "marker": "o"}


def boundaries(
    task: FixedTask,
    prompt: Prompts,
    models: Mapping[str, Predictor],
    errors: Mapping[str, Estimate],
) -> list[Panel]:
    """Each model's answers on one prompt, over the task's Bayes rule, and its mean error."""
    if task.dim != 2:
        return [plane.not_a_plane(task.dim)]
    panels, truth = [], plane.bayes(task.means, task.covariance)
    for name, model in models.items():
        title = "paper's model" if name == "transformer" else name
        ax = plane.small_plane(f"{title}\nmean error {errors[name].mean:.3f}")
        answer = model(prompt.examples, prompt.labels, plane.GRID)
        plane.shade(ax, answer)
        plane.boundary(ax, answer, name)
        plane.boundary(ax, truth, "Bayes rule")
        plane.mark_means(ax, task.means)
        ax.plot(0, 0, "+", color=style.INK, markersize=6)
        panels.append(ax)
    return panels


def descent(path: Mapping[int, Scored], limit: Scored, paper: Estimate, step: int) -> list[Panel]:
    """W and A after `step` steps, and the error along the whole path."""
    (model, error), (goal, least), panels = path[step], limit, []
    reach = float(goal.weight.detach().abs().max())
    for name, now, wanted in [
        ("W", model.weight.detach(), goal.weight.detach()),
        ("A", model.quadratic.detach(), goal.quadratic.detach()),
    ]:
        word = "diagonal" if wanted.diag().allclose(wanted[0, 0]) else "mean diag."
        title = f"${name}$: {word} {now.diag().mean():.2f}\n(limit {wanted.diag().mean():.3g})"
        ax = panel(title=title.replace("-", "−"), size="small", grid=False, xticks=[], yticks=[])
        ax.imshow(now.numpy(), cmap=style.DIVERGING, vmin=-reach, vmax=reach)
        ax.spines[:].set_visible(True)
        panels.append(ax)
    errors, end = [one for _, one in path.values()], 1.4 * max(path)
    ylim = limits(errors, least, paper, log=True, margin=0.1)
    ax = panel("step $t$", "inference error TV", xlim=(-0.2, end), ylim=ylim)
    log_axes(ax, "y")
    ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    ticks = [0, *(10**k for k in range(int(np.log10(end)) + 1))]
    ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.set_xticks([], minor=True)
    points(ax, list(path), errors, joined=True, label="with the feature", **_BY_LENGTH)
    ax.plot(step, error.mean, "o", color=style.INK, markerfacecolor="none", markersize=10)
    ax.axhline(paper.mean, color=style.BLUE, linewidth=1, label="paper's model, trained")
    theory(ax, [0, end], [least.mean] * 2, label="limit weights")
    ax.legend(below=True)
    return [*panels, ax]


def ladder(errors: Errors, constants: Mapping[str, Estimate]) -> Panel:
    """Each model's error against length, over the predicted B/√M."""
    looks: dict[str, dict[str, Any]] = {
        "paper": {"name": "transformer", "label": "paper's model", "joined": True},
        "by length": {"label": "one layer, by length", "markerfacecolor": "none", **_BY_LENGTH},
        "by counts": {"name": "one-layer repair", "label": "one layer, by counts"},
        "two steps": {"name": "two-step repair", "label": "two steps: LDA given Λ"},
    }
    ax = plot_by_length([], {}, legend=False, size="tall", ylim=limits(errors, log=True))
    for name, curve in errors.items():
        lengths, look = np.array(list(curve)), looks.get(name, {"name": name, "joined": True})
        points(ax, lengths, curve.values(), **look)
        if name in constants:
            colour = look.get("color") or style.look(look["name"]).colour
            theory(ax, lengths, constants[name].mean / lengths**0.5, color=colour)
    ax.legend(below=True)
    return ax
