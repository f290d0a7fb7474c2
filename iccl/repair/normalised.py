"""The paper's layer, with every class's sum scaled to one common length."""

from typing import Self

import torch
from torch import Tensor, nn

from iccl import _checks as check
from iccl._checks import ArrayLike
from iccl.predictors import SummaryPredictor


class NormalisedLayer(SummaryPredictor):
    r"""Linear attention with a normalisation on each class's sum, and one shared gain.

    With :math:`s_k` the sum of class k among M examples, and :math:`|s|^2 = s^\top W s`, the logit
    of class k is :math:`r\, s_k^\top W q / |s_k|`, where :math:`r = \sum_j |s_j| / M`. At
    W = Λ⁻¹ this is the Bayes rule at the maximum-likelihood means of equal norm. It suits tasks
    whose means have equal norms, and no others. An absent class has the logit 0.

    Args:
        dim: The dimension d.
        classes: The number of classes c.

    Attributes:
        factor: The one parameter, A, d×d, which starts at the identity. W = AᵀA, so rotating A
            changes nothing.
    """

    stored_as = "iccl.repair:NormalisedLayer"

    def __init__(self, *, dim: int, classes: int) -> None:
        super().__init__(classes=classes, dim=check.whole("dim", dim))
        check.fits(f"dim={dim}", dim * dim, "use fewer dimensions")
        self.factor = nn.Parameter(torch.eye(dim, dtype=torch.float64))

    @classmethod
    def limit(cls, covariance: ArrayLike, *, classes: int) -> Self:
        """The layer for so many `classes` at W = Λ⁻¹. `covariance` is Λ: variances or a matrix."""
        L = torch.linalg.cholesky(check.covariance(covariance))
        layer = cls(dim=len(L), classes=classes)
        A = torch.linalg.solve_triangular(L, layer.factor.detach(), upper=False)
        layer.factor = nn.Parameter(A.contiguous())
        return layer

    @property
    def weight(self) -> Tensor:
        """W = AᵀA."""
        return self.factor.T @ self.factor

    def summary_logits(
        self, counts: Tensor, sums: Tensor, queries: Tensor, **extras: Tensor
    ) -> Tensor:
        keys = sums @ self.factor.T / counts.sum(-1)[:, None, None]
        squares = keys.square().sum(-1, keepdim=True)
        empty = squares == 0
        norms = squares.masked_fill(empty, 1).sqrt()  # the root has no derivative at 0
        gain = norms.masked_fill(empty, 0).sum(1, keepdim=True)
        return queries @ self.factor.T @ (gain / norms * keys).mT
