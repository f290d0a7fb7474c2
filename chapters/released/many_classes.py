"""Figures of the chapter on many classes."""

from functools import cache

import torch
from torch import Tensor

from iccl.attention import OneLayerTransformer
from iccl.evaluation import total_variation
from iccl.figures import plane
from iccl.figures.style import Panel
from iccl.predictors import predict
from iccl.tasks import FixedTask, GaussianMixtures
from iccl.training.train import train

COVARIANCE = torch.tensor([[1.0, 0.5], [0.5, 0.8]], dtype=torch.float64)
ANGLES = {3: [150, 10, 265], 5: [150, 10, 285, 85, 215]}


@cache
def _path(classes: int) -> Tensor:
    tasks = GaussianMixtures(2, classes, COVARIANCE)
    path = train(tasks, prompt_length=1000, prompts=4000, steps=3000).history.weight
    assert path is not None
    return path


def training(step: int, classes: int) -> Panel:
    """The model after `step` steps of descent, on a prompt from a task that it never saw."""
    means, path = plane.on_ellipse(COVARIANCE, ANGLES[classes], 2.2), _path(classes)
    batch = FixedTask(means, covariance=COVARIANCE).sample(
        prompts=1, prompt_length=1000, queries=2000
    )
    model = OneLayerTransformer(dim=2, classes=classes, weight=path[min(step, len(path) - 1)])
    error = total_variation(predict(model, batch), batch.posterior).mean()
    everywhere = model(batch.examples, batch.labels, plane.GRID)
    ax = plane.plane(f"inference error {error:.3f}", size="tall")
    plane.shade(ax, everywhere)
    plane.mark_means(ax, means)
    plane.boundary(ax, everywhere, "transformer")
    plane.boundary(ax, plane.bayes(means, COVARIANCE), "Bayes rule")
    ax.legend(loc="lower right")
    return ax
