"""Figures of the chapter on prompts, the Bayes rule and LDA."""

from typing import Any

import numpy as np
import torch

from iccl.figures import plane, points
from iccl.figures.comparison import plot_by_length
from iccl.figures.style import GREY, Panel, theory
from iccl.lda import LDA
from iccl.tasks import FixedTask

COVARIANCE = torch.tensor([[1.0, 0.45], [0.45, 0.8]], dtype=torch.float64)


def growing_prompt(length: int) -> Panel:
    """The first `length` examples of one prompt, with LDA's boundary and the true one."""
    means = plane.on_ellipse(COVARIANCE, [170, 20], 1.6)
    batch = FixedTask(means, covariance=COVARIANCE).sample(prompts=1, prompt_length=1024)
    x, y = batch.examples[:, :length], batch.labels[:, :length]
    lda = LDA(classes=2, covariance=COVARIANCE)(x, y, plane.GRID)
    ax = plane.plane(size="tall")
    plane.shade(ax, lda)
    plane.scatter(ax, x[0], y[0], size=24 if length < 100 else 8)
    plane.boundary(ax, lda, "LDA given Λ")
    plane.boundary(ax, plane.bayes(means, COVARIANCE), "Bayes rule")
    ax.legend(loc="upper left")
    return ax


def tilted_boundary(correlation: float) -> Panel:
    """Two fixed means, and the Bayes boundary as the noise's correlation changes."""
    covariance = torch.tensor([[1, correlation], [correlation, 1]], dtype=torch.float64)
    means = torch.tensor([[-1.5, 0], [1.5, 0]], dtype=torch.float64)
    posterior = plane.bayes(means, covariance)
    ax = plane.plane(size="tall")
    plane.shade(ax, posterior)
    for mean in means:
        plane.ellipse(ax, covariance, mean, 1)
        plane.ellipse(ax, covariance, mean, 2, linewidth=0.5)
    plane.mark_means(ax, means)
    plane.boundary(ax, posterior, "Bayes rule")
    return ax


def norms() -> list[Panel]:
    """Three classes whose means have equal norms, and the same with one mean moved outwards."""
    equal, panels = plane.on_ellipse(COVARIANCE, [170, 20, 275], 1.6), []
    for title, means in {
        "equal norms": equal,
        "unequal norms": equal * torch.tensor([[1], [2], [1]]),
    }.items():
        ax, posterior = plane.plane(title), plane.bayes(means, COVARIANCE)
        plane.shade(ax, posterior)
        plane.ellipse(ax, COVARIANCE, radius=1.6)
        plane.mark_means(ax, means)
        plane.boundary(ax, posterior, "Bayes rule")
        ax.plot(0, 0, "+", color="black", markersize=9)
        panels.append(ax)
    return panels


def root_law(data: dict[str, Any], right: str, *, method: str | None = None) -> Panel:
    """Error curves by length, the last of them a wrong guess, and slope −1/2 through `right`.

    `method` names the look of the curve `right`, if its own name is not a method's.
    """
    M, errors = np.array(data["lengths"]), data["errors"]
    ax = plot_by_length(data["lengths"], {}, legend=False)
    *names, wrong = (name for name in errors if name != right)
    points(ax, M, errors[right], name=method or right, label=right)
    for name in names:
        points(ax, M, errors[name], name=name, marker="^", joined=True)
    hollow: dict[str, Any] = {"marker": "s", "markerfacecolor": "none", "markersize": 7}
    points(ax, M, errors[wrong], label=wrong, color=GREY, joined=True, **hollow)
    theory(ax, M, errors[right][-1].mean * (M / M[-1]) ** -0.5, label="slope $-1/2$")
    ax.legend(loc="lower left")
    return ax
