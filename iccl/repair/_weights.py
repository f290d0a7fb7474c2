"""The weights and options that the reduced and the literal models share."""

from typing import Any, Self

import torch
from torch import Tensor

from iccl import _checks as check
from iccl._checks import ArrayLike
from iccl.predictors import Predictor, square_weight

ABSENT = 1000  # how far an absent class's logit is below the rest: finite, with probability 0


class Repair(Predictor):
    """A model with the paper's weight W and the matrix A of a quadratic feature."""

    stored_options: tuple[str, ...] = ("dim", "classes", "priors")
    normalise = "counts"

    def __init__(
        self,
        *,
        dim: int,
        classes: int,
        weight: ArrayLike | None = None,
        quadratic: ArrayLike | None = None,
        priors: str = "equal",
    ) -> None:
        super().__init__(classes=classes, dim=dim)
        self.weight = square_weight("weight", weight, dim)
        self.quadratic = square_weight("quadratic", quadratic, dim)
        self.priors = check.choice("priors", priors, ["equal", "counts"])

    @classmethod
    def limit(cls, covariance: ArrayLike, *, classes: int, **options: Any) -> Self:
        """The model with the weights that give the Bayes rule on an endless prompt.

        Args:
            covariance: Λ, as variances or a matrix.
            classes: The number of classes c.
            **options: The constructor's other options.
        """
        precision = torch.cholesky_inverse(torch.linalg.cholesky(check.covariance(covariance)))
        scale = check.whole("classes", classes, 2) if options.get("normalise") == "length" else 1
        W = scale * precision
        return cls(dim=len(W), classes=classes, weight=W, quadratic=-W / 2, **options)

    def feature(self, x: Tensor) -> Tensor:
        """xᵀAx along the last axis."""
        return (x @ self.quadratic * x).sum(-1)

    def with_priors(self, logits: Tensor, counts: Tensor) -> Tensor:
        """Add log n_k if priors are counted, and give each absent class probability 0.

        A class is absent if its count is below 1, since a softmax's denominator may stand in for
        the count. It sits a fixed distance below the rest, not at −∞, so that the loss on a short
        prompt is finite and takes no gradient from that class.
        """
        present = (counts >= 1)[:, None]
        if self.priors == "counts":
            logits = logits + counts.clamp(min=1).log()[:, None]
        if present.all():
            return logits
        rest = logits.masked_fill(~present, -torch.inf).logsumexp(-1, keepdim=True)
        return torch.where(present, logits, rest - ABSENT)


class OneLayer(Repair):
    """A repair in one layer, which may divide by the prompt's length or by the class counts."""

    stored_options = (*Repair.stored_options, "normalise")

    def __init__(
        self,
        *,
        dim: int,
        classes: int,
        weight: ArrayLike | None = None,
        quadratic: ArrayLike | None = None,
        normalise: str = "counts",
        priors: str = "equal",
    ) -> None:
        super().__init__(
            dim=dim, classes=classes, weight=weight, quadratic=quadratic, priors=priors
        )
        self.normalise = check.choice("normalise", normalise, ["counts", "length"])
        if normalise == "length" and priors == "counts":
            raise ValueError(
                "priors='counts' cannot be right with normalise='length', which multiplies each "
                "logit by its class's frequency; pass normalise='counts'."
            )
