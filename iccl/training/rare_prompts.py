"""Importance sampling of the paper's prompts.

When the classes hardly overlap, W* is decided by rare prompts: a class has few examples, and the
query lies near a boundary. This sampler draws many of those, and weights each query so that the
loss keeps its mean.
"""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from iccl.mixtures import Mixtures, normal
from iccl.tasks import GaussianMixtures
from iccl.training.objective import WeightedSummary

UNMOVED = 0.25  # the share of the queries that is drawn as usual, which bounds the weights


class RarePrompts:
    """The weighted summaries that stand for those of `tasks`."""

    def __init__(self, tasks: GaussianMixtures) -> None:
        self.tasks, self.factor = tasks, torch.linalg.cholesky(tasks.covariance)

    def sample(
        self, *, prompts: int, prompt_length: int, seed: int, queries: int = 1
    ) -> WeightedSummary:
        """Draw as a task distribution does."""
        rng = np.random.default_rng(seed)
        means = self.tasks.draw_tasks(rng, prompts).means
        counts, sums, prompt_weights = self._uneven_classes(rng, means, prompt_length)
        labels = torch.from_numpy(rng.integers(self.tasks.classes, size=(prompts, queries)))
        q, query_weights = self._near_the_boundaries(rng, means, sums, labels)
        return WeightedSummary(
            counts=counts,
            sums=sums,
            queries=q,
            query_labels=labels,
            posterior=Mixtures(means, self.factor).posterior(q),
            weights=prompt_weights[:, None] * query_weights,
        )

    def _uneven_classes(
        self, rng: Generator, means: Tensor, N: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Counts and sums under priors from a Dirichlet distribution, and each prompt's weight."""
        P, c, _ = means.shape
        if N > 10**6:  # the classes are even anyway, and the weights would lose their digits
            counts, sums, _ = Mixtures(means, self.factor).statistics(rng, N, ())
            return counts, sums, means.new_ones(P)
        alpha = N / 5  # so that no weight is much over 10
        priors = torch.from_numpy(rng.dirichlet([alpha] * c, size=P))
        counts, sums, _ = Mixtures(means, self.factor, priors).statistics(rng, N, ())
        log_chance = (torch.lgamma(counts + alpha) - math.lgamma(alpha)).sum(-1)
        log_chance += math.lgamma(c * alpha) - math.lgamma(c * alpha + N)
        return counts, sums, torch.exp(-N * math.log(c) - log_chance)

    def _near_the_boundaries(
        self, rng: Generator, means: Tensor, sums: Tensor, labels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Queries of these classes, about the layer's boundaries at W = cΛ⁻¹, and their weights."""
        prompt, query = torch.arange(len(labels))[:, None], torch.arange(labels.shape[1])
        whiten = torch.linalg.inv(self.factor).T
        sums, centre = sums @ whiten, means[prompt, labels] @ whiten

        # The way from a query's class mean to its boundary with each class: (P, Q, c, d).
        normals = torch.nn.functional.normalize(sums[prompt, labels, None] - sums[:, None], dim=-1)
        shifts = -normals * (normals * centre[:, :, None]).sum(-1, keepdim=True).clamp(min=0)

        rival = torch.from_numpy(rng.integers(self.tasks.classes, size=labels.shape))
        moved = torch.from_numpy(rng.random(labels.shape) > UNMOVED)
        noise = normal(rng, *centre.shape) + moved[..., None] * shifts[prompt, query, rival]
        density_ratios = (shifts * (noise[:, :, None] - shifts / 2)).sum(-1).exp()
        weights = 1 / (UNMOVED + (1 - UNMOVED) * density_ratios.mean(-1))
        return (centre + noise) @ self.factor.T, weights
