"""Claims of the chapter on one layer of linear attention."""

from itertools import combinations

import torch
from torch import Tensor

from iccl import Estimate, FixedTask, GaussianMixtures
from iccl.claims import Comparison, Evidence

from .._chapter import Chapter, needs
from ._exact import exact
from ._slopes import root_law
from .prompts import Errors, by_length, is_white

chapter = Chapter("attention")


def limit_weight(tasks: GaussianMixtures, errors: Errors) -> Evidence:
    """The error vanishes as 1/√M with W = cΛ⁻¹, and with none of the other weights."""
    slopes = {name: root_law(f"slope for {name}", curve) for name, curve in errors.items()}
    right = slopes.pop(f"W = {tasks.classes}Λ⁻¹")
    if is_white(tasks):
        slopes.pop(f"W = {tasks.classes}I", None)
    needs(slopes, "a weight other than cΛ⁻¹, for its control")
    return Evidence(comparisons=[right], controls=list(slopes.values()), data=by_length(errors))


@chapter.claim(
    "layer-reduces",
    source="book",
    statement="The attention layer on the embedding matrix outputs σ(pᵀWq).",
    prediction="For a random W and 200 prompts at d = 5, N = 30, the two differ by rounding alone.",
)
def layer_reduces(literal: Tensor, reduced: Tensor, slips: dict[str, Tensor]) -> Evidence:
    return Evidence(
        comparisons=[exact("largest difference", (literal - reduced).abs().max())],
        controls=[exact(name, (literal - slip).abs().max()) for name, slip in slips.items()],
    )


@chapter.claim(
    "signed-mean-law",
    source="book",
    statement="Given the task, p has mean μ/2 and covariance (Λ + uuᵀ/4)/N, whether it comes from "
    "a whole prompt or from drawn class sums.",
    prediction="With Λ = diag(1, 3), μ₀ = (2, 0), μ₁ = (1, 3) and N = 20, 40,000 draws of p from "
    "either sampler have these moments.",
)
def signed_mean_law(off_centre: FixedTask, draws: dict[str, Tensor], length: int) -> Evidence:
    task, axes = off_centre, range(off_centre.dim)
    needs(task.classes == 2 and task.priors is None, "two equally likely classes")
    mu, u = task.means[1] - task.means[0], task.means.sum(0)
    needs(u.any(), "means whose sum u is not zero, for its control")
    surplus = torch.outer(u, u) / 4
    covariance = task.covariance + surplus
    pairs = [(i, i) for i in axes] + list(combinations(axes, 2))
    telling = max(reversed(pairs), key=lambda pair: float(surplus[pair].abs()))
    comparisons, controls = [], []
    for name, p in draws.items():
        noise = p - mu / 2
        for i in axes:
            comparisons.append(
                Comparison(f"mean {i + 1}, {name}", Estimate.of(p[:, i]), "=", mu[i] / 2)
            )
        for i, j in pairs:
            found = Estimate.of(length * noise[:, i] * noise[:, j])
            one = Comparison(f"N × covariance {i + 1}{j + 1}, {name}", found, "=", covariance[i, j])
            comparisons.append(one)
            if (i, j) == telling:
                controls.append(one.against(f"no uuᵀ term, {name}", float(task.covariance[i, j])))
    return Evidence(comparisons=comparisons, controls=controls)


@chapter.claim(
    "binary-limit-weight",
    source="book",
    statement="With W = 2Λ⁻¹ the layer's inference error vanishes as the prompt grows, as 1/√M.",
    prediction="At Λ = diag(1, 1, 1, 2, 3) the log-log slope over M = 1,600 to 102,400 is −1/2.",
)
def binary_limit_weight(tasks: GaussianMixtures, errors: Errors) -> Evidence:
    needs(tasks.classes == 2, "two classes")
    return limit_weight(tasks, errors)
