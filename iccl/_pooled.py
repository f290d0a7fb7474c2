"""What LDA and least squares share: class averages and a pooled covariance, in any units."""

import torch
from torch import Tensor

from iccl import _checks as check
from iccl._checks import ArrayLike, unchanged
from iccl.batches import class_statistics, scatter_from_squares
from iccl.predictors import SummaryPredictor

EPSILON = torch.finfo(torch.float64).eps


class PooledRule(SummaryPredictor):
    """A rule that ignores the origin. It works about the prompt's mean, and in float64."""

    covariance: Tensor | None

    def __init__(self, *, classes: int, covariance: ArrayLike | None = None) -> None:
        matrix = None if covariance is None else check.covariance(covariance)
        super().__init__(classes=classes, dim=None if matrix is None else len(matrix))
        self.register_buffer("covariance", matrix)
        self.needs = ("squares",) if matrix is None else ()

    def _extras(self) -> tuple[str, ...]:
        ours = self.needs == ("squares",) and unchanged(self, PooledRule, "summary_logits")
        return ("scatter",) if ours else self.needs

    def logits(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        return self._prompt_logits(examples, labels, queries).to(examples)

    def _prompt_logits(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        x, q = examples.double(), queries.double()
        if unchanged(self, PooledRule, "summary_logits"):
            x, q = x - x[:, :1], q - x[:, :1]  # so that a constant column is exactly 0
        counts, sums, extras = class_statistics(x, labels, self.classes, self._extras())
        return self.summary_logits(counts, sums, q, **extras)

    def summary_logits(
        self, counts: Tensor, sums: Tensor, queries: Tensor, **extras: Tensor
    ) -> Tensor:
        n, total = counts.double(), sums.double()
        means = total / n.clamp(min=1)[..., None]
        centre = total.sum(1, keepdim=True) / n.sum(-1)[:, None, None]
        rounding = (32 * torch.finfo(sums.dtype).eps) ** 2 * (total * means).sum(1)
        means, scatter = (means - centre) * (n > 0)[..., None], None
        if self.covariance is None:
            scatter = extras.get("scatter")
            if scatter is None:
                scatter = scatter_from_squares(counts, sums, extras["squares"])
            varies = scatter.diagonal(0, 1, 2) > rounding
            scatter = scatter.double() * (varies[:, None] & varies[..., None])
            # In a constant column, what is left of the averages is rounding error too.
            means = means * (varies | ((n[..., None] * means**2).sum(1) > rounding))[:, None]
        return self._centred_logits(n, means, queries.double() - centre, scatter).to(sums)

    def _centred_logits(
        self, counts: Tensor, means: Tensor, queries: Tensor, scatter: Tensor | None
    ) -> Tensor:
        """The logits about the prompt's mean. `scatter` is None if the covariance is given."""
        raise NotImplementedError


def solve(covariance: Tensor, rows: Tensor, most: Tensor, scales: Tensor) -> Tensor:
    """Each prompt's `rows` times the inverse of its covariance, whose rank is `most` or less.

    A singular covariance is filled in as by `solve_along`, in the units in which `scales`, a
    variance for each column, are 1. So the units that the columns came in never matter.
    """
    d, unit = covariance.shape[-1], units(covariance.diagonal(0, 1, 2))
    correlation = unit.mT * covariance * unit
    factor, failed = torch.linalg.cholesky_ex(correlation.detach())
    singular = (failed > 0) | (factor.diagonal(0, 1, 2) ** 2 <= EPSILON**0.5).any(-1) | (most < d)
    if singular.any() or covariance.requires_grad:
        regular = torch.where(singular[:, None, None], torch.eye(d).to(covariance), correlation)
        factor = torch.linalg.cholesky(regular)
    found = torch.cholesky_solve((rows * unit).mT, factor).mT * unit
    if singular.any():  # the eigenvectors cost several times as much, so only these get them
        unit = units(scales[singular])
        variances, axes = spectrum(unit.mT * covariance[singular] * unit, most[singular])
        found[singular] = solve_along(variances, axes, rows[singular] * unit) * unit
    return found


def units(variances: Tensor) -> Tensor:
    """The factors (prompts, 1, dim) that bring these variances to 1, and 0 for a variance of 0."""
    return ((variances > 0) * torch.where(variances > 0, variances, 1).rsqrt())[:, None]


def spectrum(matrix: Tensor, most: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues and eigenvectors, both 0 where rounding or a rank of `most` leaves nothing."""
    values, axes = torch.linalg.eigh(matrix)
    size = values.shape[-1]
    seen = values > 8 * EPSILON * size * values[:, -1:]
    seen &= torch.arange(size, device=seen.device) >= size - most[:, None]
    return values * seen, axes * seen[:, None]


def solve_along(variances: Tensor, axes: Tensor, rows: Tensor) -> Tensor:
    """Divide `rows` by these variances along their axes, and elsewhere by their mean, or by 1."""
    seen, along = variances > 0, rows @ axes
    mean = torch.where(seen.any(-1), variances.sum(-1) / seen.sum(-1).clamp(min=1), 1)
    inside = (along / torch.where(seen, variances, 1)[:, None]) @ axes.mT
    return inside + (rows - along @ axes.mT) / mean[:, None, None]
