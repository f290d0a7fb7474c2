"""Linear discriminant analysis on a batch of prompts."""

import torch
from torch import Tensor

from iccl import _checks as check
from iccl._checks import ArrayLike
from iccl._pooled import PooledRule, least_solution


class LDA(PooledRule):
    r"""The Bayes rule with each class mean replaced by its average in the prompt.

    The logits are :math:`\hat\mu_k^\top \Lambda^{-1} (q - \hat\mu_k / 2)`. A class that is absent
    from the prompt gets probability 0, so a prompt of one example gives its class probability 1.

    Where Λ is estimated, it is the within-class scatter over the number of examples less the
    number of classes present. Directions in which a prompt shows no scatter, as with fewer
    examples than dimensions, get the mean variance of the other directions, or 1 if there are none.
    That mean depends on the columns' units. Otherwise neither units nor the origin matter.

    Args:
        classes: The number of classes c.
        covariance: Λ, as variances or a matrix. If it is left out, each prompt estimates its own.
        priors: ``"equal"``, or ``"counts"`` to estimate them from the prompt.
    """

    def __init__(
        self, *, classes: int, covariance: ArrayLike | None = None, priors: str = "equal"
    ) -> None:
        super().__init__(classes=classes, covariance=covariance)
        self.priors = check.choice("priors", priors, ["equal", "counts"])

    def _centred_logits(
        self, counts: Tensor, means: Tensor, queries: Tensor, scatter: Tensor | None
    ) -> Tensor:
        if scatter is not None:
            directions = _solve_pooled(scatter, (counts - 1).clamp(min=0).sum(-1), means)
        else:
            assert self.covariance is not None
            factor = torch.linalg.cholesky(self.covariance.to(means))
            directions = torch.cholesky_solve(means.flatten(0, 1).T, factor).T.reshape(means.shape)
        weights = counts if self.priors == "counts" else counts.clamp(max=1)
        offsets = weights.log() - (directions * means).sum(-1) / 2
        return queries @ directions.mT + offsets[:, None]


def _solve_pooled(scatter: Tensor, freedom: Tensor, means: Tensor) -> Tensor:
    """Λ̂⁻¹ μ̂_k for each prompt's pooled covariance Λ̂."""
    pooled = scatter / freedom.clamp(min=1)[:, None, None]
    seen, unseen, rank = least_solution(pooled, means.mT, freedom)
    typical = torch.where(rank > 0, pooled.diagonal(0, 1, 2).sum(-1) / rank.clamp(min=1), 1)
    return (seen + unseen / typical[:, None, None]).mT
