"""Tasks on a fixed dictionary, their exact loss, and the ridge estimator that minimises it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from iccl import _checks as check
from iccl._checks import ArrayLike
from iccl._runtime import derive_seed
from iccl.mixtures import normal
from iccl.papers._shared import set_fields


@dataclass(frozen=True, kw_only=True, eq=False)
class DictionaryTasks:
    r"""Labels :math:`y_k = \lambda^\top(z_k + \epsilon_k)` for a fixed dictionary of tokens.

    A task is a vector :math:`\lambda \sim N(0, I)`. A prompt reveals the first `prompt_length`
    labels. A linear predictor is given by its *coefficients*, (tokens, prompt_length), whose row
    k weighs those labels to predict label k.

    Args:
        tokens: The dictionary, (tokens, dim). This is all that a model sees.
        features: Each token's hidden representation z, (tokens, features).
        prompt_length: The number N of labelled tokens.
        noise_variance: The variance τ of each entry of the noise ε.
    """

    tokens: ArrayLike
    features: ArrayLike
    prompt_length: int
    noise_variance: float

    def __post_init__(self) -> None:
        V = check.own_copy("tokens", self.tokens, tokens=None, dim=None)
        set_fields(
            self,
            tokens=V,
            features=check.own_copy("features", self.features, tokens=len(V), features=None),
            prompt_length=check.whole("prompt_length", self.prompt_length),
            noise_variance=check.positive("noise_variance", self.noise_variance),
        )
        if self.prompt_length >= len(V):
            raise ValueError(
                f"prompt_length={self.prompt_length} leaves none of the {len(V)} tokens to "
                "predict; pass a shorter prompt or a larger dictionary."
            )

    @classmethod
    def random(
        cls,
        *,
        tokens: int = 40,
        dim: int = 20,
        features: int = 20,
        prompt_length: int = 8,
        noise_variance: float = 0.1,
        seed: int = 0,
    ) -> Self:
        """Uniformly random unit tokens, with independent standard normal representations.

        Args:
            tokens: The number of tokens K.
            dim: Their dimension d.
            features: The dimension m of their representations.
            prompt_length: The number N of tokens whose labels are given.
            noise_variance: The variance τ of each entry of the noise.
            seed: Fixes the tokens and their representations.
        """
        K, d = check.whole("tokens", tokens), check.whole("dim", dim)
        m = check.whole("features", features)
        check.fits(f"tokens={K}", 3 * K * (d + m), "use a smaller dictionary")
        rng = np.random.default_rng(derive_seed(check.whole("seed", seed, 0), "dictionary"))
        V = normal(rng, K, d)
        return cls(
            tokens=V / V.norm(dim=1, keepdim=True),
            features=normal(rng, K, m),
            prompt_length=prompt_length,
            noise_variance=noise_variance,
        )

    @property
    def penalty(self) -> float:
        """The best ridge penalty mτ, which is the variance of a label's noise."""
        return float(self.features.shape[1] * self.noise_variance)

    @cached_property
    def covariance(self) -> Tensor:
        """The covariance C of the prompt's labels."""
        Z = self.features[: self.prompt_length]
        return Z @ Z.T + self.penalty * torch.eye(len(Z), dtype=Z.dtype)

    def ridge(self, *, penalty: float | None = None) -> Tensor:
        """The coefficients that copy the given labels and predict the rest by ridge regression.

        With the default `penalty`, mτ, they minimise the loss.
        """
        alpha = self.penalty if penalty is None else check.positive("penalty", penalty)
        given, rest = self.features.tensor_split([self.prompt_length])
        identity = torch.eye(len(given), dtype=given.dtype)
        solved = torch.linalg.solve(given @ given.T + alpha * identity, given @ rest.T)
        return torch.cat([identity, solved.T])

    @cached_property
    def _best(self) -> Tensor:
        return self.ridge()

    @property
    def least_loss(self) -> float:
        """L*, the least loss of any linear predictor."""
        given, rest = self.features.tensor_split([self.prompt_length])
        unexplained = rest - self._best[len(given) :] @ given
        return float((rest * unexplained).sum() + self.penalty * len(rest)) / (2 * len(self.tokens))

    def gap(self, coefficients: ArrayLike) -> Tensor:
        """The exact L − L* of a linear predictor, which autograd can differentiate.

        Row k of `coefficients`, (tokens, prompt_length), weighs the given labels to predict token
        k's.
        """
        K, N = self._best.shape
        a = check.array("coefficients", coefficients, tokens=K, prompt_length=N)
        error = a - self._best.to(a)
        return (error @ self.covariance.to(a) * error).sum() / (2 * K)

    def sample(
        self, *, prompts: int, task_mean: float = 0, task_deviation: float = 1, seed: int = 0
    ) -> Tensor:
        """Every token's label, (prompts, tokens), for tasks with Gaussian entries.

        Args:
            prompts: How many to draw, each with a task of its own.
            task_mean: The mean of each entry of a task.
            task_deviation: Its standard deviation.
            seed: Fixes the tasks and the noise.
        """
        B, (K, m) = check.whole("prompts", prompts), self.features.shape
        check.fits(f"prompts={B}", 3 * B * (K + m), "draw fewer prompts")
        rng = np.random.default_rng(derive_seed(check.whole("seed", seed, 0), "labels"))
        task = check.number("task_deviation", task_deviation) * normal(rng, B, m)
        task += check.number("task_mean", task_mean, -np.inf)
        deviation = self.noise_variance**0.5 * task.norm(dim=1, keepdim=True)  # of λᵀε, given λ
        return task @ self.features.T + deviation * normal(rng, B, K)
