"""The repaired models as formulas in a prompt's summary."""

from torch import Tensor

from iccl.predictors import SummaryPredictor
from iccl.repair._weights import OneLayer, Repair


class OneLayerRepair(OneLayer, SummaryPredictor):
    r"""One layer in which each example also carries the feature :math:`x^\top A x`.

    The logit of class k is the sum of :math:`x_i^\top W q + x_i^\top A x_i` over its examples,
    divided by their number or by the prompt's length. The loss is convex in (W, A).
    ``OneLayerRepair.limit(covariance, classes=c)`` has the weights that tend to the Bayes rule.

    Args:
        dim: The dimension d.
        classes: The number of classes c.
        weight: W, d×d; zero by default.
        quadratic: A, d×d; zero by default.
        normalise: ``"counts"``, which gives an absent class probability 0, or ``"length"`` as in
            the paper's model, which gives it the logit 0.
        priors: ``"equal"``, or ``"counts"`` to add the logarithm of each class's count.
    """

    stored_as = "iccl.repair:OneLayerRepair"
    needs = ("squares",)

    def summary_logits(
        self, counts: Tensor, sums: Tensor, queries: Tensor, **extras: Tensor
    ) -> Tensor:
        features = extras["squares"].flatten(-2) @ self.quadratic.flatten()
        totals = queries @ self.weight.T @ sums.mT + features[:, None]
        if self.normalise == "length":
            return totals / counts.sum(-1)[:, None, None]
        return self.with_priors(totals / counts.clamp(min=1)[:, None], counts)


class TwoStepRepair(Repair, SummaryPredictor):
    r"""Average each class, then attend to the averages.

    The logits are :math:`\hat\mu_k^\top W q + \hat\mu_k^\top A \hat\mu_k`, and an absent class gets
    probability 0. ``TwoStepRepair.limit(covariance, classes=c)`` is exactly LDA given Λ. The
    arguments are those of :class:`OneLayerRepair`.
    """

    stored_as = "iccl.repair:TwoStepRepair"

    def summary_logits(
        self, counts: Tensor, sums: Tensor, queries: Tensor, **extras: Tensor
    ) -> Tensor:
        means = sums / counts.clamp(min=1)[..., None]
        logits = queries @ self.weight.T @ means.mT + self.feature(means)[:, None]
        return self.with_priors(logits, counts)
