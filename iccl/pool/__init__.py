"""A task distribution that draws every prompt from a finite pool of tasks."""

from dataclasses import fields, replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from iccl import _checks as check
from iccl._checks import ArrayLike, unchanged
from iccl._runtime import derive_seed
from iccl.mixtures import MixtureLaw, Mixtures
from iccl.pool.bayes_rule import PoolRule
from iccl.predictors import Predictor
from iccl.shifts import FlippedLabels, Mislabelled
from iccl.tasks import FixedTask, GaussianMixtures


class TaskPool(MixtureLaw):
    """`size` tasks, drawn once from another distribution. Each prompt picks one at random.

    A model that is trained on the pool can be tested on it, for tasks that it has seen, and on
    ``pool.tasks``, for new ones.

    Args:
        tasks: Any task distribution of this package that draws Gaussian mixtures, or your own
            subclass of :class:`iccl.mixtures.MixtureLaw`.
        size: The number of tasks K.
        seed: Fixes the pool.

    Attributes:
        mixtures: The pool's tasks, whose ``means`` are (size, classes, dim).
    """

    def __init__(self, tasks: MixtureLaw, *, size: int, seed: int = 0) -> None:
        if not unchanged(tasks, MixtureLaw, "sample", "sample_summary"):
            raise TypeError(
                f"tasks={tasks!r} does not draw its prompts from mixtures alone, so it has no "
                "tasks to keep; pass tasks such as iccl.GaussianMixtures(dim=5, classes=3), or a "
                "subclass of iccl.mixtures.MixtureLaw that defines draw_tasks."
            )
        self.tasks, self.dim, self.classes = tasks, tasks.dim, tasks.classes
        self.size, self.seed = check.whole("size", size), check.whole("seed", seed, 0)
        pair = tasks.draw_tasks(np.random.default_rng(0), 2)
        floats = sum(value.numel() for value in _by_task(pair).values())
        check.fits(f"size={self.size}", 2 * self.size * floats, "pass a smaller pool")
        rng = np.random.default_rng(derive_seed(self.seed, "pool"))
        self.mixtures, self.extras = tasks.draw_tasks(rng, self.size), tasks.extras

    def __repr__(self) -> str:
        return f"TaskPool({self.tasks!r}, size={self.size}, seed={self.seed})"

    def draw_tasks(self, rng: Generator, count: int) -> Mixtures:
        """Pick `count` of the pool's tasks, with replacement."""
        picks, pool = torch.from_numpy(rng.integers(self.size, size=count)), self.mixtures
        return replace(pool, **{name: value[picks] for name, value in _by_task(pool).items()})

    def draw_queries(self, rng: Generator, tasks: Mixtures, count: int) -> tuple[Tensor, Tensor]:
        """Queries, as the underlying distribution draws them."""
        return self.tasks.draw_queries(rng, tasks, count)

    def bayes_rule(self) -> Predictor:
        """The best predictor on this pool, which weighs each task by the prompt and the query.

        It is not :class:`TruePosterior`, which is told the task. On a new task it answers as if
        the prompt came from the pool.
        """
        law: MixtureLaw = self
        while unchanged(law, TaskPool) and isinstance(law, TaskPool):
            law = law.tasks
        usual_examples = unchanged(self.mixtures, Mixtures) or unchanged(self.mixtures, Mislabelled)
        usual_queries = any(
            unchanged(law, kind, "draw_queries") for kind in (MixtureLaw, FlippedLabels, FixedTask)
        )
        if not (usual_examples and usual_queries):
            raise TypeError(
                f"{law!r} draws examples or queries in its own way, so their likelihood is "
                "unknown; write the pool's Bayes rule as a predictor of your own."
            )
        return PoolRule(self.mixtures)


def gaussian_pool(
    *, dim: int, classes: int, size: int, covariance: ArrayLike | None = None, seed: int = 0
) -> TaskPool:
    """A pool of the paper's tasks, from plain numbers, so that a grid can name it.

    In a grid: ``tasks = { name = "iccl.pool:gaussian_pool", dim = 5, classes = 3, size = 16 }``.
    The arguments are those of :class:`GaussianMixtures` and :class:`TaskPool`. `seed` fixes the
    pool, and a grid's own seeds leave it alone.
    """
    return TaskPool(GaussianMixtures(dim, classes, covariance), size=size, seed=seed)


def _by_task(mixtures: Mixtures) -> dict[str, Tensor]:
    """The fields that hold a value for each task."""
    shared = {"factor": 2, "priors": 1}  # the axes of a value that all tasks share
    return {
        field.name: value
        for field in fields(mixtures)
        if isinstance(value := getattr(mixtures, field.name), Tensor)
        and value.ndim != shared.get(field.name, 0)
        and len(value) == len(mixtures.means)
    }
