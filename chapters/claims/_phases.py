"""The runs that the claims on softmax attention share."""

import math
from functools import cache
from typing import Any

from torch import Tensor

from iccl.papers.softmax_phases import FeatureAttention, FeatureTasks, Trajectory, fit

N, ETA = 2000, 2
BALANCED = {4: 100, 8: 400, 16: 600, 32: 1000}  # the steps taken for each number of features
IMBALANCED = {6: 200, 10: 500, 20: 2500}
FRAMES = [0, 10, 30, 100, 200, 350, 500, 650, 800, 1200, 2500]


@cache
def balanced(K: int) -> Trajectory:
    steps = BALANCED.get(K, FRAMES[-1])
    return fit(
        FeatureAttention(dim=K), FeatureTasks.of(K), prompt_length=N, step_size=ETA, steps=steps
    )


@cache
def imbalanced(K: int) -> Trajectory:
    tasks = FeatureTasks.of(K, dominant=0.5)
    return fit(FeatureAttention(dim=K), tasks, prompt_length=N, step_size=ETA, steps=IMBALANCED[K])


@cache
def settled(length: int, softmax: bool = True) -> Trajectory:
    """A run on 8 balanced features with a long step, to see where descent ends."""
    model = FeatureAttention(dim=8, softmax=softmax)
    return fit(model, FeatureTasks.of(8), prompt_length=length, step_size=100, steps=300)


def sampled_losses(model: FeatureAttention, tasks: FeatureTasks, seed: int, **sizes: Any) -> Tensor:
    """The literal layer's loss on each of some fresh prompts, for each feature."""
    examples, labels, targets = tasks.sample(seed=seed, **sizes)
    return (model(examples, labels, tasks.vectors) - targets).square() / 2


def time_to(run: Trajectory, loss: float, feature: int) -> float:
    step = run.time_to(loss, feature=feature)
    return math.inf if step is None else step


def story(run: Trajectory, k: int) -> dict[str, Any]:
    """One feature's loss and phases, and its scores for itself, feature 0 and the last."""
    row = run.scores[:, k]
    return {
        "loss": run.losses[:, k],
        "phases": run.phases(feature=k),
        "own": row[:, k],
        "first": row[:, 0],
        "other": row[:, -1],
    }
