"""Figures of one layer of linear attention: its confidence, and its examples' votes."""

import torch
from torch import Tensor

from iccl import FixedTask, OneLayerTransformer, Prompts
from iccl.figures import limits, notice, panel, plane, style, theory
from iccl.figures.style import Panel

from .prompts import posterior


def regions(ax: Panel, task: FixedTask, prompt: Prompts, model: OneLayerTransformer) -> Panel:
    """Shade the plane by the model's answers to one prompt, under its boundaries and the true."""
    everywhere = model(prompt.examples, prompt.labels, plane.GRID)
    plane.shade(ax, everywhere)
    plane.mark_means(ax, task.means)
    plane.boundary(ax, everywhere, "transformer")
    plane.boundary(ax, posterior(task), "Bayes rule")
    return ax


def confidence(
    task: FixedTask, prompt: Prompts, model: OneLayerTransformer, answers: Tensor
) -> list[Panel]:
    """The model on one prompt: over the plane, and its answers against the true log-odds."""
    truth = prompt.posterior[0]
    odds = truth[:, 1].log() - (truth[:, 0] + truth[:, 2:].sum(-1)).log()
    xlim = limits(odds, -odds, margin=0.02)
    ax = panel("true log-odds $a$", "probability of class 1", xlim=xlim, ylim=(-0.03, 1.03))
    a = torch.linspace(*xlim, 200)
    theory(ax, a, a.sigmoid(), label="Bayes rule", zorder=4)
    ax.plot(odds, answers[0, :, 1], "o", color=style.BLUE, ms=2.5, label="transformer")
    ax.legend(loc="upper left")
    if task.dim != 2:
        return [plane.not_a_plane(task.dim), ax]
    return [regions(plane.plane(), task, prompt, model), ax]


def votes(prompt: Prompts, query: Tensor, vote: Tensor) -> Panel:
    """Each example's vote on one query."""
    if prompt.dim != 2:
        return plane.not_a_plane(prompt.dim)
    if prompt.classes != 2:
        return notice(f"A signed vote needs two classes. These data have {prompt.classes}.")
    x, labels = prompt.examples[0], prompt.labels[0]
    title = f"mean vote {vote.mean():+.2f}, so ŷ = {vote.mean().sigmoid():.2f}"
    span = limits(1.05 * x, -1.05 * x, plane.REACH, -plane.REACH, margin=0)
    ax = plane.plane(title.replace("-", "−"), size="tall", xlim=span, ylim=span)
    for sign, words in ((1, "votes for class 1"), (-1, "votes for class 0")):
        for k in (0, 1):
            own, look = (labels == k) & (sign * vote > 0), style.look(k)
            ax.scatter(
                x[own, 0],
                x[own, 1],
                (4 + 14 * vote[own].abs()).numpy(),
                marker=look.marker,
                facecolors=look.colour if sign > 0 else "none",
                edgecolors=look.colour,
                alpha=0.8,
            )
        key = style.GREY if sign > 0 else "none"
        ax.scatter([], [], 30, marker="s", facecolors=key, edgecolors=style.GREY, label=words)
    across, up = query.tolist()
    ax.axline((0, 0), (-up, across), color=style.GREY, linewidth=0.7, linestyle=":")
    ax.annotate(
        "", (across, up), (0, 0), arrowprops={"arrowstyle": "-|>", "color": style.INK, "lw": 1.8}
    )
    ax.text(1.3 * across, 1.3 * up, "$q$", ha="center", va="center", fontsize=12)
    ax.legend(below=True)
    return ax
