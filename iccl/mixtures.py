"""Sampling from Gaussian mixtures: whole prompts, or their class sums with the same distribution.

Random numbers come from NumPy on the CPU, so that a seed gives one sample on every device.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from iccl import _checks as check
from iccl._checks import stands_for
from iccl._runtime import derive_seed
from iccl.batches import Prompts, Summary, chunk_size


def normal(rng: Generator, *shape: int) -> Tensor:
    """Standard normal numbers in float64."""
    return torch.from_numpy(rng.standard_normal(shape))


@dataclass(frozen=True, eq=False)
class Mixtures:
    """A batch of tasks, in which class k is N(means[k], L Lᵀ).

    Attributes:
        means: (tasks, classes, dim).
        factor: The Cholesky factor L: None for the identity, (dim, dim) for all tasks,
            (tasks, 1, dim, dim) by task or (tasks, classes, dim, dim) by class.
        priors: Class probabilities, (classes,) or (tasks, classes); None if they are equal.
    """

    means: Tensor
    factor: Tensor | None = None
    priors: Tensor | None = None

    def points(self, rng: Generator, count: int) -> tuple[Tensor, Tensor]:
        """Draw `count` points from each task, and their labels."""
        P, c, d = self.means.shape
        if self.priors is None:
            y = torch.from_numpy(rng.integers(c, size=(P, count)))
        else:
            edges = self.priors.expand(P, c).cumsum(-1)[:, :-1].contiguous()
            y = torch.searchsorted(edges, torch.from_numpy(rng.random((P, count))), right=True)
        noise, L = normal(rng, P, count, d), self.factor
        if L is not None and L.ndim == 4 and L.shape[1] > 1:
            for k in range(c):
                noise = torch.where(y[..., None] == k, noise @ L[:, k].mT, noise)
        elif L is not None:
            noise = noise @ (L if L.ndim == 2 else L[:, 0]).mT
        rows = (y + torch.arange(0, P * c, c)[:, None]).flatten()
        return noise.add_(self.means.flatten(0, 1).index_select(0, rows).view_as(noise)), y

    def posterior(self, q: Tensor) -> Tensor:
        """The Bayes rule at queries (tasks, queries, dim)."""
        gap, L = q[:, None] - self.means[:, :, None], self.factor  # (tasks, classes, queries, dim)
        if L is not None:
            rows = gap.flatten(0, 2) if L.ndim == 2 else gap
            gap = torch.linalg.solve_triangular(L.mT, rows, upper=True, left=False).view(gap.shape)
        logits = gap.square_() @ gap.new_full(gap.shape[-1:], -0.5)
        if L is not None and L.ndim == 4:
            logits -= L.diagonal(dim1=-2, dim2=-1).log().sum(-1, keepdim=True)
        if self.priors is not None:
            logits += self.priors.log()[..., None]
        return logits.softmax(1).mT

    def statistics(
        self, rng: Generator, length: int, extras: Sequence[str]
    ) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """Draw counts n_k ~ multinomial, then class sums ~ N(n_k μ_k, n_k Λ)."""
        P, c, d = self.means.shape
        noise, L = normal(rng, P, c, d), self.factor
        if L is not None:
            noise = noise @ L.T if L.ndim == 2 else (L @ noise[..., None])[..., 0]
        priors = np.full(c, 1 / c) if self.priors is None else self.priors.numpy()
        counts = torch.from_numpy(rng.multinomial(length, priors, size=P).astype(float))
        n = counts[..., None]
        sums = noise.mul_(n.sqrt()).addcmul_(n, self.means)
        if not extras:
            return counts, sums, {}
        # The scatter about a class's mean is independent of that mean, and Wishart with
        # n_k − 1 degrees of freedom. Bartlett's triangle has no rows past that number.
        freedom = n - 1 - torch.arange(d)
        chi = torch.from_numpy(rng.chisquare(freedom.clamp(min=1).numpy())).sqrt()
        T = (normal(rng, P, c, d, d).triu_(1) + chi.diag_embed()) * (freedom > 0)[..., None]
        T = T if L is None else T @ L.mT
        scatters, more = T.mT @ T, {}
        if "scatter" in extras:
            more["scatter"] = scatters.sum(1)
        if "squares" in extras:
            more["squares"] = scatters + sums[..., None] * (sums / n.clamp(min=1))[..., None, :]
        return counts, sums, more


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {name: _joined([part[name] for part in parts]) for name in parts[0]}
    return None if parts[0] is None else torch.cat(parts)


class MixtureLaw(ABC):
    """A task distribution over Gaussian mixtures. A subclass says how the tasks are drawn.

    For one seed, both samplers draw the same tasks and queries, whatever the prompt's length.
    """

    dim: int
    classes: int
    extras: tuple[str, ...] = ("squares", "scatter")

    @abstractmethod
    def draw_tasks(self, rng: Generator, count: int) -> Mixtures:
        """Draw `count` tasks with the NumPy generator `rng`."""

    def draw_queries(self, rng: Generator, tasks: Mixtures, count: int) -> tuple[Tensor, Tensor]:
        """Draw `count` queries for each of the `tasks`, and their labels, with `rng`."""
        return tasks.points(rng, count)

    def sample(
        self, *, prompts: int, prompt_length: int, seed: int = 0, queries: int = 1
    ) -> Prompts:
        """Draw whole prompts, each from a task of its own, in float64 on the CPU.

        Args:
            prompts: How many to draw.
            prompt_length: Labelled examples in each prompt.
            seed: Fixes the tasks and their points.
            queries: Queries for each prompt.
        """
        length = check.whole("prompt_length", prompt_length)
        rng, tasks, truth = self._begin(prompts, length, seed, queries, length * (2 * self.dim + 1))
        examples, labels = tasks.points(rng, length)
        return Prompts(examples=examples, labels=labels, **truth)

    def sample_summary(
        self,
        *,
        prompts: int,
        prompt_length: int,
        seed: int = 0,
        queries: int = 1,
        extras: Sequence[str] = (),
    ) -> Summary:
        """Draw class counts and sums as those of whole prompts, at a cost free of the length.

        If a subclass has changed how examples are drawn, this summarises its whole prompts.

        `extras` names further statistics of a :class:`~iccl.Summary` to draw. The other arguments
        are those of :meth:`~iccl.GaussianMixtures.sample`.
        """
        length = check.whole("prompt_length", prompt_length)
        if length > 2**53:
            raise ValueError(f"prompt_length={length} cannot be counted; pass 2**53 or less.")
        for name in extras:
            check.choice("extras", name, self.extras)
        floats = self.classes * self.dim * (1 + 5 * self.dim if extras else 1)
        rng, tasks, truth = self._begin(prompts, length, seed, queries, floats)
        same_law = stands_for(self, "sample_summary", "sample")
        if same_law and stands_for(tasks, "statistics", "points"):
            counts, sums, more = tasks.statistics(rng, length, extras)
            summary = object.__new__(Summary)  # without its checks, which add 15% to a step
            vars(summary).update(counts=counts, sums=sums, extras=more, **truth)
            return summary
        size, parts = chunk_size(length * (self.classes + self.dim)), []
        for start in range(0, prompts, size):
            own = derive_seed(seed, start) if start else seed
            options = {"queries": queries} if queries != 1 else {}
            count = min(size, prompts - start)
            whole = self.sample(prompts=count, prompt_length=length, seed=own, **options)
            parts.append(vars(whole.summarise(extras=extras)))
        return Summary(**_joined(parts))

    def _begin(
        self, prompts: int, length: int, seed: int, queries: int, floats: int
    ) -> tuple[Generator, Mixtures, dict[str, Any]]:
        prompts, queries = check.whole("prompts", prompts), check.whole("queries", queries)
        check.fits(
            f"prompts={prompts} with prompt_length={length} and queries={queries}",
            prompts * (floats + 2 * self.classes * self.dim * (1 + queries)),
            "draw fewer prompts at a time, or call sample_summary for long ones",
        )
        rng = np.random.default_rng(check.whole("seed", seed, 0))
        tasks = self.draw_tasks(rng, prompts)
        q, y = self.draw_queries(rng, tasks, queries)
        truth = {"queries": q, "query_labels": y, "posterior": tasks.posterior(q)}
        return rng, tasks, truth | {"means": tasks.means}
