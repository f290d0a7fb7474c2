"""``iccl.figures.many_classes``."""

from functools import cache
from typing import Any

import torch

from iccl.figures.style import Panel

from ..claims.many_classes import chapter
from ..plots import many_classes as plots

__all__ = ["ANGLES", "COVARIANCE", "training"]

COVARIANCE = torch.tensor([[1.0, 0.5], [0.5, 0.8]], dtype=torch.float64)
ANGLES, _STEPS = chapter.experiments.ANGLES, frozenset(chapter.experiments.steps)


@cache
def _stages(classes: int, steps: frozenset[int]) -> Any:
    return chapter.experiments.in_training(classes, steps, covariance=COVARIANCE)


def training(step: int, classes: int) -> Panel:
    step = min(step, max(_STEPS))
    return plots.stage(*_stages(classes, _STEPS | {step})[step])
