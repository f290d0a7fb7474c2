"""The predictor that is best if every prompt comes from a known, finite pool of tasks."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from iccl import _checks as check
from iccl.batches import chunk_size, in_pieces
from iccl.mixtures import Mixtures
from iccl.predictors import Predictor
from iccl.shifts import Mislabelled


class PoolRule(Predictor):
    """p(class | prompt, q) ∝ Σ over tasks of p(prompt | task) p(q, class | task).

    The log density of x in a class is linear in the features (1, x, xxᵀ), with `coefficients`
    (features, tasks, classes). If all classes share Λ, the last features cancel and are left out.
    """

    coefficients: Tensor

    def __init__(self, pool: Mixtures) -> None:
        K, c, d = pool.means.shape
        super().__init__(classes=c, dim=d)
        L = torch.eye(d).to(pool.means) if pool.factor is None else pool.factor
        self.rate = pool.rate if isinstance(pool, Mislabelled) else 0
        self.quadratic = L.ndim == 4
        precision = torch.cholesky_inverse(L)
        linear = torch.einsum("...i,...ij->...j", pool.means, precision)
        constant = -(linear * pool.means).sum(-1) / 2 - L.diagonal(0, -2, -1).log().sum(-1)
        if pool.priors is not None:
            constant = constant + pool.priors.log()
        parts = [constant[..., None], linear]
        if self.quadratic:
            check.fits(f"The rule for {K:,} tasks", 3 * K * c * d * d, "pass a smaller pool")
            parts.append(-precision.flatten(2).expand(K, c, -1) / 2)
        self.register_buffer("coefficients", torch.cat(parts, -1).permute(2, 0, 1).contiguous())

    def _features(self, x: Tensor) -> Tensor:
        squares = [(x[..., None] * x[..., None, :]).flatten(-2)] if self.quadratic else []
        return torch.cat([torch.ones_like(x[..., :1]), x, *squares], -1)

    def _one_pass(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        x, y = self._features(examples), one_hot(labels, self.classes).to(examples)
        if self.rate:  # an example may be from any class, whatever its label says
            chances = y * (1 - self.rate) + (1 - y) * self.rate / (self.classes - 1)
            joint = torch.tensordot(x, self.coefficients, 1) + chances.log()[:, :, None]
            evidence = joint.logsumexp(-1).sum(1)
        else:
            evidence = torch.einsum("pcf,fkc->pk", y.mT @ x, self.coefficients)
        joint = torch.tensordot(self._features(queries), self.coefficients, 1)
        return (joint + evidence[:, None, :, None]).logsumexp(2)

    def logits(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        """A few prompts at a time, since each point meets every task."""
        N, Q = examples.shape[1], queries.shape[1]
        features, K, c = self.coefficients.shape
        scored = N + Q if self.rate else Q  # clean examples are added up before they are scored
        size = chunk_size(scored * K * c + (N + Q) * features)
        return in_pieces(self._one_pass, size, examples, labels, queries)
