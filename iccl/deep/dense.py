"""The paper's layer with nothing fixed: all of its value and key-query matrices are trained."""

import torch
from torch import Tensor, nn

from iccl import _checks as check
from iccl.deep.block import first_weights
from iccl.predictors import SummaryPredictor


def example_gram(counts: Tensor, sums: Tensor, squares: Tensor) -> Tensor:
    """The sum of eeᵀ over a prompt's examples e = (x; y), with y one-hot."""
    top = torch.cat([squares.sum(1), sums.mT], -1)
    return torch.cat([top, torch.cat([sums, counts.diag_embed()], -1)], -2)


class DenseAttention(SummaryPredictor):
    r"""The layer :math:`F(E) = E + W^V E \, (E^\top W^{KQ} E) / N` with both matrices free.

    Labels are one-hot, and the logits are the label rows of the last column. They depend on the
    prompt through :math:`E E^\top` alone, so the cost does not grow with N. Only the label rows of
    ``value`` and the first d columns of ``key_query`` reach the logits; the rest get no gradient.

    Args:
        dim: The dimension d.
        classes: The number of classes c.
        scale: The standard deviation of every entry at the start.
        seed: Fixes that start.
    """

    stored_as = "iccl.deep:DenseAttention"
    needs = ("squares",)

    def __init__(self, *, dim: int, classes: int, scale: float = 0.01, seed: int = 0) -> None:
        super().__init__(classes=classes, dim=check.whole("dim", dim))
        size, scale = dim + classes, check.number("scale", scale)
        with first_weights(seed):
            self.value = nn.Parameter(scale * torch.randn(size, size, dtype=torch.float64))
            self.key_query = nn.Parameter(scale * torch.randn(size, size, dtype=torch.float64))

    def summary_logits(
        self, counts: Tensor, sums: Tensor, queries: Tensor, **extras: Tensor
    ) -> Tensor:
        """The label rows of W^V (E Eᵀ / N) W^KQ (q; 0), with one E for each query."""
        d, gram = queries.shape[-1], example_gram(counts, sums, extras["squares"])
        V, probe = self.value[d:], queries @ self.key_query[:, :d].T
        own = (probe[..., :d] * queries).sum(-1, keepdim=True) * (queries @ V[:, :d].T)
        return (probe @ gram @ V.T + own) / counts.sum(-1)[:, None, None]
