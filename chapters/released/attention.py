"""Figures of the chapter on one layer of linear attention."""

import numpy as np
import torch

from iccl.attention import OneLayerTransformer
from iccl.figures import plane, style
from iccl.figures.style import Panel, panel, theory
from iccl.tasks import FixedTask

IDENTITY = torch.eye(2, dtype=torch.float64)
MEANS = plane.on_ellipse(IDENTITY, [165, 25], 1.5)


def votes(angle: float) -> Panel:
    """Each example's vote on a query at this angle, with W = 2I."""
    batch = FixedTask(MEANS).sample(prompts=1, prompt_length=40)
    x, labels, q = batch.examples[0], batch.labels[0], plane.on_ellipse(IDENTITY, angle, 1.0)
    vote = (2 * labels - 1) * (x @ (2 * q))
    ax = plane.plane(
        f"mean vote {vote.mean():+.2f}, so ŷ = {vote.mean().sigmoid():.2f}".replace("-", "−"),
        size="tall",
    )
    for k in (0, 1):
        for sign, words in ((1, "votes for class 1"), (-1, "votes for class 0")):
            own, look = (labels == k) & (sign * vote > 0), style.look(k)
            face = look.colour if sign > 0 else "none"
            size = (4 + 14 * vote[own].abs()).numpy()
            ax.scatter(
                x[own, 0],
                x[own, 1],
                size,
                marker=look.marker,
                facecolors=face,
                edgecolors=look.colour,
                alpha=0.8,
            )
            if k == 0:
                key = style.GREY if sign > 0 else "none"
                ax.scatter(
                    [], [], 30, marker="s", facecolors=key, edgecolors=style.GREY, label=words
                )
    across, up = q.tolist()
    ax.axline((0, 0), (-up, across), color=style.GREY, linewidth=0.7, linestyle=":")
    ax.annotate(
        "", (across, up), (0, 0), arrowprops={"arrowstyle": "-|>", "color": style.INK, "lw": 1.8}
    )
    ax.text(1.3 * across, 1.3 * up, "$q$", ha="center", va="center", fontsize=12)
    ax.legend(loc="lower right")
    return ax


def confidence(scale: float) -> list[Panel]:
    """The model with W = `scale` × I on one long prompt: on the plane, and against the truth."""
    batch = FixedTask(MEANS).sample(prompts=1, prompt_length=400, queries=150)
    model = OneLayerTransformer(dim=2, classes=2, weight=scale * IDENTITY).requires_grad_(False)
    everywhere = model(batch.examples, batch.labels, plane.GRID)
    left = plane.plane()
    plane.shade(left, everywhere)
    plane.mark_means(left, MEANS)
    plane.boundary(left, everywhere, "transformer")
    plane.boundary(left, plane.bayes(MEANS, IDENTITY), "Bayes rule")
    right = panel(
        "true log-odds $a$",
        "probability of class 1",
        xlim=(-8, 8),
        ylim=(-0.03, 1.03),
    )
    a = np.linspace(-8, 8, 100)
    theory(right, a, 1 / (1 + np.exp(-a)), label="Bayes rule", zorder=4)
    found = model(batch.examples, batch.labels, batch.queries)[0, :, 1]
    right.plot(
        batch.queries[0] @ (MEANS[1] - MEANS[0]),
        found,
        "o",
        color=style.BLUE,
        ms=2.5,
        label="transformer",
    )
    right.legend(loc="upper left")
    return [left, right]
