"""Quadratic discriminant analysis on a batch of prompts."""

import torch
from torch import Tensor

from iccl._checks import unchanged
from iccl._pooled import units
from iccl.batches import chunk_size, class_statistics, in_pieces, scatter_from_squares
from iccl.lda import scales_of_columns
from iccl.predictors import SummaryPredictor

NO_SCATTER = 1e-10  # a variance below this share of its stand-in is taken for rounding error


class QDA(SummaryPredictor):
    """The Bayes rule with each class's mean and covariance replaced by their estimates.

    This is scikit-learn's ``QuadraticDiscriminantAnalysis`` with equal priors: a class's covariance
    is its scatter over its count. A class that is absent from the prompt gets probability 0.

    A class of d examples or fewer shows no scatter in some directions, and there it takes the
    pooled covariance of :class:`LDA`. Where that has none either, each column's own variance stands
    in. So one example a class gives LDA, and neither the columns' units nor the origin matter.
    Nothing is shrunk: it needs several times d examples of each class to do well.

    Args:
        classes: The number of classes c.
    """

    needs = ("squares",)

    def __init__(self, *, classes: int) -> None:
        super().__init__(classes=classes)

    def _extras(self) -> tuple[str, ...]:
        return self.needs  # summary_logits agrees with the logits below

    def logits(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        """The logits from the residuals, which keep their digits where the squares would not."""
        if not unchanged(self, QDA, "summary_logits"):
            return super().logits(examples, labels, queries)
        (_, N, d), Q = examples.shape, queries.shape[1]
        size = chunk_size(self.classes * d * (d + Q) + N * (self.classes + d))
        return in_pieces(self._from_residuals, size, examples, labels, queries).to(examples)

    def _from_residuals(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        origin = examples[:, :1].double()  # from here, a constant column is exactly 0
        x = examples - origin
        counts, sums, _ = class_statistics(x, labels, self.classes)
        means = sums / counts.clamp(min=1)[..., None]
        residuals = x - means.take_along_dim(labels[..., None], 1)
        _, _, extras = class_statistics(residuals, labels, self.classes, ["squares"])
        return _log_densities(counts, means, extras["squares"], queries - origin, rounding=0)

    def summary_logits(
        self, counts: Tensor, sums: Tensor, queries: Tensor, **extras: Tensor
    ) -> Tensor:
        squares, n = extras["squares"], counts.double()
        each_class = (t.flatten(0, 1)[:, None] for t in (counts, sums, squares))
        scatters = scatter_from_squares(*each_class).view(squares.shape)
        means = sums / n.clamp(min=1)[..., None]
        rounding = (32 * torch.finfo(sums.dtype).eps * means.abs().amax(1)) ** 2
        return _log_densities(n, means, scatters, queries.double(), rounding=rounding).to(sums)


def _log_densities(
    counts: Tensor, means: Tensor, scatters: Tensor, queries: Tensor, *, rounding: Tensor | float
) -> Tensor:
    """The logits. A column whose variance is no more than `rounding` is ignored."""
    freedom, pooled = (counts - 1).clamp(min=0), scatters.sum(1)
    scales = scales_of_columns(pooled.diagonal(0, 1, 2), counts, means)
    unit = units(scales * (scales > rounding))
    pooled = pooled / freedom.sum(-1).clamp(min=1)[:, None, None]
    shared, _ = _whitening(unit.mT * pooled * unit, freedom.sum(-1))
    shared = (unit.mT * shared)[:, None]
    covariances = scatters / counts.clamp(min=1)[..., None, None]
    own, log_determinants = _whitening(shared.mT @ covariances @ shared, freedom)
    distances = ((queries[:, None] - means[:, :, None]) @ shared @ own).square().sum(-1)
    offsets = counts.clamp(max=1).log() - log_determinants / 2
    return offsets[:, None] - distances.mT / 2


def _whitening(covariance: Tensor, freedom: Tensor) -> tuple[Tensor, Tensor]:
    """The matrix that whitens rows, and the covariance's log-determinant.

    Its rank is `freedom` or less, and a direction that shows no scatter gets the variance 1.
    """
    d = covariance.shape[-1]
    factor, failed = torch.linalg.cholesky_ex(covariance)
    variances = factor.diagonal(0, -2, -1) ** 2
    matrix = torch.linalg.solve_triangular(factor, torch.eye(d).to(factor), upper=False).mT
    doubtful = (failed > 0) | (freedom < d) | (variances < NO_SCATTER**0.5).any(-1)
    if doubtful.any():  # the eigenvectors cost several times as much, so only these get them
        values, axes = torch.linalg.eigh(covariance[doubtful])
        possible = torch.arange(d, device=values.device) >= d - freedom[doubtful][:, None]
        variances[doubtful] = torch.where(possible & (values > NO_SCATTER), values, 1)
        matrix[doubtful] = axes * variances[doubtful].rsqrt()[:, None]
    return matrix, variances.log().sum(-1)
