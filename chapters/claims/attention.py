"""Claims of the chapter on one layer of linear attention."""

from itertools import combinations

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from iccl import Estimate, FixedTask, GaussianMixtures, total_variation
from iccl.claims import Comparison

from .._chapter import Chapter, Checks, Control, needs
from ._exact import exact
from ._laws import is_white
from ._slopes import Errors, levels_off, root_law

chapter = Chapter("attention")


def _written_out(tasks: GaussianMixtures, M: int, error: Estimate, seed: int) -> Checks:
    """The `error` at W = cΛ⁻¹, against softmax(SWq) on whole prompts, from the definitions."""
    batch = tasks.sample(prompts=20_000, prompt_length=M, seed=seed)
    assert batch.means is not None
    S = one_hot(batch.labels, tasks.classes).double().mT @ batch.examples / M
    direction = batch.queries @ tasks.covariance.inverse()
    found, truth = ((direction @ rows.mT).softmax(-1) for rows in (tasks.classes * S, batch.means))
    half = (found - truth).abs().sum(-1) / 2
    gap = (total_variation(found, truth) - half).abs().max()
    yield Comparison(
        f"error at M = {M}, against the formula's", error, "=", Estimate.of(half[:, 0])
    )
    yield exact("the package's total variation minus half the sum of differences", gap)


def limit_weight(tasks: GaussianMixtures, errors: Errors, seed: int) -> Checks:
    """The error vanishes as 1/√M with W = cΛ⁻¹, and levels off with the other weights."""
    slopes = {name: root_law(f"slope for {name}", curve) for name, curve in errors.items()}
    limit = f"W = {tasks.classes}Λ⁻¹"
    yield slopes.pop(limit)
    if is_white(tasks):
        slopes.pop(f"W = {tasks.classes}I", None)
    needs(slopes, "a weight other than cΛ⁻¹, for its control")
    for wrong in slopes.values():
        yield levels_off(wrong)
        yield Control(wrong)
    yield from _written_out(tasks, 25, errors[limit][25], seed)


@chapter.claim(
    "layer-reduces",
    source="book",
    statement="The attention layer on the embedding matrix outputs σ(pᵀWq), and so does the "
    "reduced model that the book's experiments use.",
    prediction="For a random, asymmetric W and 200 prompts at d = 5, N = 30, the layer differs by "
    "rounding alone from the formula, and from the reduced model on whole prompts and on their "
    "class sums.",
)
def layer_reduces(literal: Tensor, reduced: dict[str, Tensor], slips: dict[str, Tensor]) -> Checks:
    for name, answers in reduced.items():
        yield exact(f"largest difference, {name}", (literal - answers).abs().max())
    for name, answers in slips.items():
        yield Control(exact(name, (literal - answers).abs().max()))


@chapter.claim(
    "signed-mean-law",
    source="book",
    statement="Given the task, p has mean μ/2 and covariance (Λ + uuᵀ/4)/N, whether it comes from "
    "a whole prompt or from drawn class sums.",
    prediction="With variances 1 and 3, covariance 1, μ₀ = (2, 0), μ₁ = (1, 3) and N = 20, 40,000 "
    "draws of p from either sampler have these moments.",
)
def signed_mean_law(off_centre: FixedTask, draws: dict[str, Tensor], length: int) -> Checks:
    task, axes = off_centre, range(off_centre.dim)
    needs(task.classes == 2 and task.priors is None, "two equally likely classes")
    mu, u = task.means[1] - task.means[0], task.means.sum(0)
    needs(u.any(), "means whose sum u is not zero, for its control")
    surplus = torch.outer(u, u) / 4
    covariance = task.covariance + surplus
    pairs = [(i, i) for i in axes] + list(combinations(axes, 2))
    telling = max(reversed(pairs), key=lambda pair: float(surplus[pair].abs()))
    for name, p in draws.items():
        noise = p - mu / 2
        for i in axes:
            yield Comparison(f"mean {i + 1}, {name}", Estimate.of(p[:, i]), "=", mu[i] / 2)
        for i, j in pairs:
            found = Estimate.of(length * noise[:, i] * noise[:, j])
            one = Comparison(f"N × covariance {i + 1}{j + 1}, {name}", found, "=", covariance[i, j])
            yield one
            if (i, j) == telling:
                yield Control(one.against(f"no uuᵀ term, {name}", float(task.covariance[i, j])))


@chapter.claim(
    "binary-limit-weight",
    source="A",
    statement="For two means of equal norm and W = 2Λ⁻¹, the layer's inference error vanishes as "
    "1/√M on long prompts.",
    prediction="At Λ = diag(1, 1, 1, 2, 3) the log-log slope over M = 1,600 to 102,400 is −1/2. "
    "For W = Λ⁻¹ and W = 2I it is above −0.1. At M = 25, the formula on whole prompts gives the "
    "same error.",
)
def binary_limit_weight(tasks: GaussianMixtures, errors: Errors, seed: int) -> Checks:
    needs(tasks.classes == 2, "two classes")
    yield from limit_weight(tasks, errors, seed)
