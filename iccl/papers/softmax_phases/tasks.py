"""Linear tasks whose inputs come from a finite set of features."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from iccl import _checks as check
from iccl._checks import ArrayLike
from iccl.mixtures import normal
from iccl.papers._shared import set_fields


@dataclass(frozen=True, kw_only=True, eq=False)
class FeatureTasks:
    r"""Inputs equal to :math:`v_k` with probability :math:`p_k`, and labels :math:`w^\top x`.

    Each prompt has its own task :math:`w \sim N(0, I)`.

    Args:
        probabilities: The chance of each feature, (features,).
        vectors: The features, (features, dim); by default the coordinate vectors.
    """

    probabilities: ArrayLike
    vectors: ArrayLike = None

    def __post_init__(self) -> None:
        p = check.priors("probabilities", self.probabilities, features=None)
        given = check.covariance(None, len(p)) if self.vectors is None else self.vectors
        vectors = check.own_copy("vectors", given, features=len(p), dim=None)
        set_fields(self, probabilities=p, vectors=vectors)

    @classmethod
    def of(cls, features: int, *, dominant: float | None = None, correlation: float = 0) -> Self:
        """Unit features that are equally likely, apart from feature 0 if it is `dominant`.

        Args:
            features: Their number K, which is also their dimension.
            dominant: The probability of feature 0.
            correlation: The inner product of any two features, from 0 to 1.
        """
        K = check.whole("features", features, 2)
        gamma = check.number("correlation", correlation, 0, 1)
        check.fits(f"features={K}", 3 * K * K, "use fewer features")
        first = 1 / K if dominant is None else check.number("dominant", dominant, 0, 1)
        if first in (0, 1):
            raise ValueError(f"dominant={dominant} leaves a feature out; pass between 0 and 1.")
        own, shared = (1 - gamma) ** 0.5, (1 - gamma + K * gamma) ** 0.5
        return cls(
            probabilities=[first] + [(1 - first) / (K - 1)] * (K - 1),
            vectors=own * np.eye(K) + (shared - own) / K,
        )

    @property
    def dim(self) -> int:
        """The dimension of a feature."""
        return int(self.vectors.shape[1])

    def sample(
        self, *, prompts: int, prompt_length: int, task: ArrayLike = None, seed: int = 0
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Draw prompts, each with its own task w unless one `task` is given for all.

        Args:
            prompts: How many to draw.
            prompt_length: Examples in each prompt.
            task: One w for every prompt, (dim,).
            seed: Fixes the examples and the tasks.

        Returns:
            The examples (prompts, length, dim), their labels (prompts, length), and the true
            label of every feature (prompts, features), to score the queries ``vectors``.
        """
        B, N = check.whole("prompts", prompts), check.whole("prompt_length", prompt_length)
        check.fits(f"prompts={B}, prompt_length={N}", B * N * (self.dim + 2), "draw fewer prompts")
        rng = np.random.default_rng(check.whole("seed", seed, 0))
        p = self.probabilities.numpy()
        drawn = torch.from_numpy(rng.choice(len(p), (B, N), p=p))
        if task is None:
            w = normal(rng, B, self.dim)
        else:
            w = check.array("task", task, dim=self.dim).cpu().double().expand(B, -1)
        targets = w @ self.vectors.T
        return self.vectors[drawn], targets.gather(1, drawn), targets
