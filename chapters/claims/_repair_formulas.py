"""What the theorems on the repaired models predict, averaged over a batch's tasks, for Λ = I."""

import math

import torch
from torch import Tensor

from iccl.batches import Summary
from iccl.evaluation import Estimate


def mirror_bound(batch: Summary) -> Estimate:
    """The chapter's lower bound for two classes, from each query and its mirror image."""
    assert batch.means is not None
    q = batch.queries
    here, there = (-(side * q - batch.means).square().sum(-1) / 2 for side in (1, -1))
    mismatch = (here.softmax(-1)[:, 1] + there.softmax(-1)[:, 1] - 1).abs()
    overlap = (there.logsumexp(-1) - here.logsumexp(-1)).exp().clamp(max=1)
    return Estimate.of(overlap * mismatch / 2)


def error_constants(batch: Summary) -> dict[str, Estimate]:
    """The limit of √M times each model's error, by the chapter's theorem."""
    assert batch.means is not None
    mu, q, pi = batch.means, batch.queries, batch.posterior[:, 0]
    c, d = batch.classes, batch.dim
    lever = (q - mu).square().sum(-1)
    b = (mu * (q - mu / 2)).sum(-1) - d / 2
    counted = c * (lever + d / 2).diag_embed()
    covariances = {
        "by length": counted + c * b.square().diag_embed() - b[..., None] * b[:, None],
        "by counts": counted,
        "two steps": c * lever.diag_embed(),
    }
    v = torch.eye(c) - pi[:, None]

    def constant(C: Tensor) -> Estimate:
        return Estimate.of((pi * (v @ C * v).sum(-1).sqrt()).sum(-1) / math.sqrt(2 * math.pi))

    return {name: constant(C) for name, C in covariances.items()}
