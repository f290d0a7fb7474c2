"""Task distributions that each break one of the paper's assumptions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from iccl import _checks as check
from iccl._checks import ArrayLike
from iccl._runtime import check_switches
from iccl.mixtures import Mixtures, normal
from iccl.tasks import GaussianMixtures, SharedCovariance


class UnequalNorms(SharedCovariance):
    """Independent class means, each N(0, I), so that their norms differ.

    The arguments are those of :class:`GaussianMixtures`.
    """

    def draw_tasks(self, rng: Generator, count: int) -> Mixtures:
        return Mixtures(normal(rng, count, self.classes, self.dim), self._factor)


class ScaledCovariance(GaussianMixtures):
    """The paper's means with the noise `scale` × Λ: another covariance at test time.

    For a change that is not a multiple, test on :class:`GaussianMixtures` with that covariance. The
    other arguments are those of :class:`GaussianMixtures`.
    """

    def __init__(
        self, dim: int, classes: int, covariance: ArrayLike | None = None, *, scale: float = 4
    ) -> None:
        self.scale = check.positive("scale", scale)
        base = check.covariance(covariance, check.whole("dim", dim))
        super().__init__(dim, classes, self.scale * base)


class VaryingCovariance(GaussianMixtures):
    """A covariance drawn anew for each task, or for each class of each task.

    With Λ = L Lᵀ, a drawn covariance is L D Lᵀ, where D is diagonal with independent entries
    that are log-uniform from 1/`spread` to `spread`. By task, the means have equal norms in that
    task's covariance; by class, in Λ.

    Args:
        by: ``"task"`` or ``"class"``.
        spread: 1 or more; 1 gives the paper's distribution.
        rotate: Put U D Uᵀ for D, with a uniformly random rotation U, so that the axes vary too.

    The other arguments are those of :class:`GaussianMixtures`.
    """

    def __init__(
        self,
        dim: int,
        classes: int,
        covariance: ArrayLike | None = None,
        *,
        by: str = "task",
        spread: float = 4,
        rotate: bool = False,
    ) -> None:
        super().__init__(dim, classes, covariance)
        self.by = check.choice("by", by, ["task", "class"])
        self.spread = check.number("spread", spread, 1)
        check_switches(rotate=rotate)
        self.rotate = rotate

    def draw_tasks(self, rng: Generator, count: int) -> Mixtures:
        shape = (count, 1 if self.by == "task" else self.classes, 1, self.dim)
        deviations = torch.from_numpy(self.spread ** rng.uniform(-0.5, 0.5, shape))
        L = torch.linalg.cholesky(self._covariance)
        if self.rotate:
            check.fits(
                f"rotate=True for {count:,} tasks", 5 * deviations.numel() * self.dim, "draw fewer"
            )
            # The signs that QR gives to U's columns do not matter in U D Uᵀ.
            U = torch.linalg.qr(normal(rng, *shape[:2], self.dim, self.dim)).Q
            R = torch.linalg.qr((L @ U * deviations).mT).R
            L = R.mT * R.diagonal(0, -2, -1).sign()[..., None, :]
        else:
            L = L * deviations
        if self.by == "class":
            return Mixtures(super().draw_tasks(rng, count).means, L)
        z = normal(rng, count, self.classes, self.dim)
        z[:, :1] = torch.linalg.solve_triangular(L[:, 0].mT, z[:, :1], upper=True, left=False)
        norms = torch.linalg.vector_norm(z, dim=-1, keepdim=True)
        return Mixtures((z * norms[:, :1] / norms) @ L[:, 0].mT, L)


class UnequalPriors(GaussianMixtures):
    """The paper's means, with examples and queries drawn from classes of unequal probability.

    Args:
        priors: Class probabilities; by default each class is half as likely as the one before.

    The other arguments are those of :class:`GaussianMixtures`.
    """

    def __init__(
        self,
        dim: int,
        classes: int,
        covariance: ArrayLike | None = None,
        *,
        priors: ArrayLike | None = None,
    ) -> None:
        super().__init__(dim, classes, covariance)
        halving = 0.5 ** np.arange(classes)
        given = halving / halving.sum() if priors is None else priors
        self.priors = check.priors("priors", given, classes=classes)

    def draw_tasks(self, rng: Generator, count: int) -> Mixtures:
        return replace(super().draw_tasks(rng, count), priors=self.priors)


@dataclass(frozen=True, eq=False)
class Mislabelled(Mixtures):
    """Tasks whose examples carry a wrong label with chance `rate`."""

    rate: float = 0

    def points(self, rng: Generator, count: int) -> tuple[Tensor, Tensor]:
        x, y = super().points(rng, count)
        c, shape = self.means.shape[1], tuple(y.shape)
        moves = (rng.random(shape) < self.rate) * rng.integers(1, c, shape)
        return x, (y + torch.from_numpy(moves)) % c

    def statistics(
        self, rng: Generator, length: int, extras: Sequence[str]
    ) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """Summarise the c² pairs of a label and a true class, then add up each label's."""
        P, c, _ = self.means.shape
        chances = torch.full((c, c), self.rate / (c - 1), dtype=torch.float64)
        priors = chances.fill_diagonal_(1 - self.rate).flatten() / c
        pieces = []
        for means in self.means.split(math.ceil(P / c)):  # so that memory grows as c, not c²
            pairs = Mixtures(means.repeat(1, c, 1), self.factor, priors)
            counts, sums, more = pairs.statistics(rng, length, extras)
            n, total = counts.unflatten(1, (c, c))[..., None], sums.unflatten(1, (c, c))
            if "squares" in more:
                more["squares"] = more["squares"].unflatten(1, (c, c)).sum(2)
            if "scatter" in more:  # a label's pairs also scatter about its own average
                average = total.sum(2, keepdim=True) / n.sum(2, keepdim=True).clamp(min=1)
                gaps = (n.sqrt() * (total / n.clamp(min=1) - average)).flatten(1, 2)
                more["scatter"] = more["scatter"] + gaps.mT @ gaps
            pieces.append([n.sum((2, 3)), total.sum(2), *more.values()])
        counts, sums, *rest = map(torch.cat, zip(*pieces, strict=True))
        return counts, sums, dict(zip(more, rest, strict=True))


class FlippedLabels(GaussianMixtures):
    """The paper's tasks, but an example's label moves to a random other class with chance `rate`.

    Queries keep their true classes, so the posterior is that of the clean task. The other arguments
    are those of :class:`GaussianMixtures`.
    """

    def __init__(
        self, dim: int, classes: int, covariance: ArrayLike | None = None, *, rate: float = 0.2
    ) -> None:
        super().__init__(dim, classes, covariance)
        self.rate = check.number("rate", rate, 0, 1)

    def draw_tasks(self, rng: Generator, count: int) -> Mixtures:
        clean = super().draw_tasks(rng, count)
        return Mislabelled(clean.means, clean.factor, rate=self.rate)

    def draw_queries(self, rng: Generator, tasks: Mixtures, count: int) -> tuple[Tensor, Tensor]:
        """Queries, with their true classes."""
        return Mixtures(tasks.means, tasks.factor).points(rng, count)
