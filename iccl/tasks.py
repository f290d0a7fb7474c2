"""The paper's task distribution, and a single task to test on."""

from typing import TypeGuard

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from iccl import _checks as check
from iccl._checks import ArrayLike, unchanged
from iccl.mixtures import MixtureLaw, Mixtures, normal


class SharedCovariance(MixtureLaw):
    """The part common to distributions that are built on one covariance Λ."""

    def __init__(self, dim: int, classes: int, covariance: ArrayLike | None = None) -> None:
        self.dim = check.whole("dim", dim)
        self.classes = check.whole("classes", classes, 2)
        self._covariance = check.covariance(covariance, self.dim)
        self._factor = None if covariance is None else torch.linalg.cholesky(self._covariance)

    @property
    def covariance(self) -> Tensor:
        """A copy of Λ, (dim, dim)."""
        return self._covariance.clone()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(dim={self.dim}, classes={self.classes})"


class GaussianMixtures(SharedCovariance):
    r"""The paper's distribution: equal priors, one covariance, and means of equal norm.

    The first mean is :math:`\mu_0 \sim N(0, I)`. The others are uniform on the ellipsoid
    :math:`\mu^\top \Lambda^{-1} \mu = \mu_0^\top \Lambda^{-1} \mu_0`.

    Args:
        dim: The dimension d.
        classes: The number of classes c, 2 or more.
        covariance: Λ: None for the identity, d variances, or a d×d matrix.
    """

    def draw_tasks(self, rng: Generator, count: int) -> Mixtures:
        z, L = normal(rng, count, self.classes, self.dim), self._factor
        if L is not None:  # work where the noise is white, so that the ellipsoid is a sphere
            z[:, 0] = torch.linalg.solve_triangular(L.T, z[:, 0], upper=True, left=False)
        norms = torch.linalg.vector_norm(z, dim=-1, keepdim=True)
        z *= norms[:, :1] / norms
        return Mixtures(z if L is None else z @ L.T, L)


def is_the_papers(tasks: object) -> TypeGuard[GaussianMixtures]:
    """Whether `tasks` is drawn as in the paper, and so has its symmetry and its equal norms."""
    return unchanged(tasks, GaussianMixtures)


class FixedTask(SharedCovariance):
    """One given mixture, from which every prompt is drawn. Its means are free.

    Args:
        means: (classes, dim).
        covariance: Λ: None for the identity, d variances, or a d×d matrix.
        priors: Class probabilities; equal by default.
        query: Any vector, to serve as every prompt's query; by default queries are drawn.
    """

    def __init__(
        self,
        means: ArrayLike,
        *,
        covariance: ArrayLike | None = None,
        priors: ArrayLike | None = None,
        query: ArrayLike | None = None,
    ) -> None:
        self.means = check.own_copy("means", means, classes=None, dim=None)
        classes, dim = self.means.shape
        super().__init__(dim, classes, covariance)
        self.priors = None if priors is None else check.priors("priors", priors, classes=classes)
        self.query = None if query is None else check.own_copy("query", query, dim=dim)

    def draw_tasks(self, rng: Generator, count: int) -> Mixtures:
        """The task, `count` times."""
        return Mixtures(self.means.repeat(count, 1, 1), self._factor, self.priors)

    def draw_queries(self, rng: Generator, tasks: Mixtures, count: int) -> tuple[Tensor, Tensor]:
        """Drawn queries, or the fixed one with labels drawn from its posterior."""
        if self.query is None:
            return tasks.points(rng, count)
        q = self.query.repeat(len(tasks.means), count, 1)
        chances = tasks.posterior(q)[0, 0].numpy()
        return q, torch.from_numpy(np.asarray(rng.choice(self.classes, q.shape[:2], p=chances)))
