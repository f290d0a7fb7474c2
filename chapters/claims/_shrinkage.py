"""Measurements that the chapters on W* and on the inference error share.

With Λ = sI the minimiser is βcΛ⁻¹ for one number β, and ΛG = (β − 1) I.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from iccl._runtime import derive_seed
from iccl.attention import OneLayerTransformer
from iccl.batches import Summary
from iccl.claims._evidence import Comparison
from iccl.evaluation import Estimate, total_variation
from iccl.predictors import batch_logits
from iccl.tasks import GaussianMixtures
from iccl.training.train import train

DIM = 5
ENDLESS = 10**15  # a length whose noise no measurement here can see
MOST_ROWS = 800_000  # prompts × classes in one fit, which keeps its memory small
NOT_DIAGONAL = [[2.0, 1.0], [1.0, 2.0]]
NEXT_TERM = 3  # bounds G's 1/N² term over its 1/N term, in units of ‖ΛG‖; a test measures it
BECAUSE_NEXT_TERM = "the next term of G, whose relative size on shorter prompts is under 3‖ΛG‖"


def scaled(estimate: Estimate, factor: float) -> Estimate:
    """The estimate times a known number."""
    return Estimate(estimate.mean * factor, estimate.stderr * abs(factor))


def trained_correction(
    tasks: GaussianMixtures, length: int, prompts: int, seed: int, *, use_symmetry: bool = True
) -> tuple[Tensor, Tensor]:
    """G from training, and its standard errors. A large sample is fitted in parts, and averaged."""
    c, parts = tasks.classes, math.ceil(prompts * tasks.classes / MOST_ROWS)
    limit = c * torch.linalg.inv(tasks.covariance).contiguous()
    total, variance = torch.zeros_like(limit), torch.zeros_like(limit)
    for part in range(parts):
        run = train(
            tasks,
            prompt_length=length,
            prompts=prompts // parts,
            seed=derive_seed(seed, part),
            method="newton",
            start=limit,
            use_symmetry=use_symmetry,
            control_variate=length >= 100 * c,  # it cancels the noise of long prompts only
        )
        assert run.weight_stderr is not None
        total, variance = total + run.weight, variance + run.weight_stderr**2
    return (total / parts - limit) / c, variance.sqrt() / parts / c


@cache
def shrinkage(
    seed: int, length: int, prompts: int, *, classes: int = 2, dim: int = DIM, noise: float = 1
) -> Estimate:
    """β − 1, from training. Different arguments give independent estimates."""
    tasks = GaussianMixtures(dim, classes, None if noise == 1 else [noise] * dim)
    own = derive_seed(seed, "shrinkage", length, prompts, classes, dim, noise)
    G, stderr = trained_correction(tasks, length, prompts, own)
    return scaled(Estimate(float(G[0, 0]), float(stderr[0, 0])), noise)


def entries(
    measured: tuple[Tensor, Tensor], predicted: tuple[Tensor, Tensor], length: int, setting: str
) -> list[Comparison]:
    """Every entry of a trained N·G for the non-diagonal Λ, against the first-order formula."""
    relative = NEXT_TERM * float((torch.tensor(NOT_DIAGONAL).double() @ predicted[0]).norm())
    return [
        Comparison(
            f"N·G[{i}, {j}], {setting}",
            scaled(Estimate(*(float(t[i, j]) for t in measured)), length),
            "=",
            Estimate(*(float(t[i, j]) for t in predicted)),
            allowance=relative / length * abs(float(predicted[0][i, j])),
            because=BECAUSE_NEXT_TERM,
        )
        for i in range(2)
        for j in range(2)
    ]


def slope_allowance(x: Sequence[float], relative: Sequence[float]) -> float:
    """The most that relative errors of these sizes can move a log-log slope."""
    centred = np.log(x) - np.log(x).mean()
    return float(np.abs(centred) @ np.abs(relative) / (centred @ centred))


def logit_moments(batch: Summary, weight: Tensor, covariance: Tensor) -> tuple[Tensor, ...]:
    """For two classes: the logit's mean, and its variance from the noise and from the counts."""
    assert batch.means is not None
    v, (first, second) = batch.queries[:, 0] @ weight.T, batch.means.unbind(1)
    length = batch.counts.sum(-1)
    return (
        ((second - first) * v).sum(-1) / 2,
        (v @ covariance * v).sum(-1) / length,
        ((second + first) * v).sum(-1) ** 2 / 4 / length,
    )


def fresh(seed: int, length: int, prompts: int, *, classes: int = 2, name: str = "") -> Summary:
    """Test prompts for Λ = I. Different arguments give independent prompts."""
    own = derive_seed(seed, "fresh", length, prompts, classes, name)
    tasks = GaussianMixtures(DIM, classes)
    return tasks.sample_summary(prompts=prompts, prompt_length=length, seed=own)


def errors(batch: Summary, shrinkages: Sequence[Estimate]) -> list[Estimate]:
    """The inference error of each W = βcI on one batch, counting the uncertainty of β too."""
    c, d = batch.classes, batch.dim
    with torch.no_grad():
        logits = batch_logits(OneLayerTransformer(dim=d, classes=c, weight=c * torch.eye(d)), batch)
    # With the classes first, the softmax is vectorised over prompts.
    logits, posterior = logits[:, 0].T.contiguous(), batch.posterior[:, 0]

    def at(beta: float) -> Estimate:
        return Estimate.of(total_variation((beta * logits).softmax(0).T, posterior))

    found = []
    for one in shrinkages:
        error = at(1 + one.mean)
        moved = at(1 + one.mean + one.stderr).mean - error.mean if one.stderr else 0
        found.append(Estimate(error.mean, math.hypot(error.stderr, moved)))
    return found
