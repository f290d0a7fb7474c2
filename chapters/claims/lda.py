"""Claims of "The transformer against LDA": who wins where, and why."""

import math
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from iccl._runtime import derive_seed
from iccl.attention import OneLayerTransformer
from iccl.claims import Comparison, Evidence, claim
from iccl.evaluation import Estimate, Scores, compare
from iccl.lda import LDA
from iccl.predictors import SummaryPredictor
from iccl.shifts import UnequalPriors

from . import _tournament as rounds
from ._main_path import BECAUSE_KAPPA, next_term
from ._shrinkage import scaled
from ._tournament import CLASSES, DIM, FITTED_LENGTHS, LENGTHS, SCALES, TASKS

SETTING = "Three classes, d = 5, Λ = I, trained at N = 100; gaps are paired on the same prompts."
VERY_LONG = 10**8


def _lead(
    seed: int, rival: str, lengths: Sequence[int], *, scale: int = 1, score: str = "error"
) -> Estimate:
    """The transformer's lead over a rival, averaged over test lengths."""
    play = rounds.fitted_round if rival in rounds.FITTED else rounds.batched_round
    return rounds.average([rounds.lead(play(seed, scale, M), rival, score) for M in lengths])


@claim(
    "lda-short-prompts",
    source="A",
    chapter="lda",
    statement="The trained transformer is closer to the Bayes rule than LDA fitted to the prompt "
    "alone, most of all on short prompts.",
    prediction=f"LDA's error less the transformer's is positive. {SETTING}",
    stated="qualified",
    caveat="In five dimensions it holds at M = 6 and 12. From M = 50 on, LDA is closer.",
)
def short_prompts(seed: int) -> Evidence:
    def lead(M: int, relation: str, beyond: bool = False) -> Comparison:
        name = f"{'lead' if relation == '>' else 'LDA is ahead: lead'} at M = {M}"
        return Comparison(name, _lead(seed, "LDA estimated", [M]), relation, 0, beyond=beyond)

    informed = _lead(seed, "LDA given Λ", [12])
    return Evidence(
        comparisons=[
            *(lead(M, ">") for M in (6, 12)),
            *(lead(M, "<") for M in (50, 200, 1600)),
            lead(100, ">", beyond=True),
        ],
        controls=[Comparison("a lead over LDA given Λ at M = 12", informed, ">", 0)],
        data=rounds.results(seed, fitted=False),
    )


@claim(
    "lda-counted-priors",
    source="book",
    chapter="lda",
    statement="When the classes are equally likely, estimating their priors from the prompt adds "
    "about a tenth to the error of LDA given Λ.",
    prediction="With three classes, d = 5, Λ = I and M = 400, the paired rise in error is between "
    "5% and 20% of the error with equal priors.",
)
def counted_priors(seed: int) -> Evidence:
    rules = {
        priors: LDA(classes=CLASSES, covariance=TASKS.covariance, priors=priors)
        for priors in ("counts", "equal")
    }
    even, uneven = (
        compare(rules, law, prompt_length=400, prompts=50_000, seed=seed)
        for law in (TASKS, UnequalPriors(DIM, CLASSES))
    )

    def rise(name: str, scores: Scores, relation: str, share: float) -> Comparison:
        gap, bound = scores.error_gap["counts", "equal"], scaled(scores.error["equal"], share)
        return Comparison(f"{name}, against {share:.0%} of the error", gap, relation, bound)

    return Evidence(
        comparisons=[rise("rise", even, ">", 0.05), rise("rise", even, "<", 0.2)],
        controls=[rise("rise when the priors are unequal", uneven, ">", 0.05)],
    )


@claim(
    "lda-learned-covariance",
    source="book",
    chapter="lda",
    statement="LDA that learns Λ from the transformer's own training prompts is as good as LDA "
    "given Λ. It is closer to the Bayes rule than the transformer from M = 12 on.",
    prediction=f"The two errors agree, and the transformer's lead is negative. {SETTING}",
)
def learned_covariance(seed: int) -> Evidence:
    def against_given(name: str) -> Comparison:
        return Comparison(
            f"error of {name} less that of LDA given Λ, M = 25",
            rounds.batched_round(seed, 1, 25).error_gap[name, "LDA given Λ"],
            "=",
            0,
            allowance=math.sqrt(2 / (20_000 * 97)),
            because="the learned variances' relative error, √(2/ν) on ν = 20,000 × 97 degrees of "
            "freedom",
        )

    leads = [
        Comparison(f"lead at M = {M}", _lead(seed, "LDA learned", [M]), "<", 0) for M in LENGTHS[1:]
    ]
    return Evidence(
        comparisons=[against_given("LDA learned"), *leads],
        controls=[against_given("LDA estimated")],
    )


@claim(
    "lda-least-squares",
    source="A",
    chapter="lda",
    statement="At test covariances Λ, 4Λ and 16Λ the transformer is more accurate than least "
    "squares on the labels, most of all on short prompts.",
    prediction=f"Its lead in accuracy is positive, and greatest at M = 6 and 12. {SETTING}",
    stated="qualified",
    caveat="It holds at M = 6 and 12, and on average over longer prompts at 4Λ and 16Λ. At Λ "
    "itself, least squares is slightly ahead on average from M = 50 to 200.",
)
def least_squares(seed: int) -> Evidence:
    def lead(lengths: Sequence[int], scale: int, rival: str = "estimated") -> Estimate:
        return _lead(seed, f"least squares {rival}", lengths, scale=scale, score="accuracy")

    short, long, middle = LENGTHS[:2], LENGTHS[2:], lead([50, 100, 200], 1)
    comparisons = []
    for s in SCALES:
        comparisons += [
            Comparison(f"lead at M ≤ 12, noise × {s}", lead(short, s), ">", 0),
            Comparison(
                f"that, against longer prompts, noise × {s}", lead(short, s), ">", lead(long, s)
            ),
        ]
    comparisons += [
        Comparison(f"lead at M ≥ 25, noise × {s}", lead(long, s), ">", 0) for s in (4, 16)
    ]
    comparisons += [
        Comparison("least squares is ahead: lead at M = 50 to 200, noise × 1", middle, "<", 0),
        Comparison("lead at M = 50 to 200, noise × 1", middle, ">", 0, beyond=True),
    ]
    informed = lead([25, 50], 1, "given Λ")
    control = Comparison("a lead over least squares given Λ at M = 25 and 50", informed, ">", 0)
    return Evidence(comparisons=comparisons, controls=[control])


@claim(
    "lda-noisier-tests",
    source="book",
    chapter="lda",
    statement="At 4Λ and 16Λ, LDA that estimates the noise from the prompt is closer to the Bayes "
    "rule than the transformer from M = 25 on, and LDA with the learned Λ is further. On long "
    "prompts the transformer still has nearly the Bayes rule's accuracy.",
    prediction=f"The leads have these signs, and under 0.005 of accuracy is lost. {SETTING}",
)
def noisier_tests(seed: int) -> Evidence:
    comparisons = []
    for s in (4, 16):
        comparisons += [
            Comparison(
                f"lead over LDA estimated, M = {M}, noise × {s}",
                _lead(seed, "LDA estimated", [M], scale=s),
                "<",
                0,
            )
            for M in (25, 1600)
        ]
        stale = _lead(seed, "LDA learned", LENGTHS, scale=s)
        lost = rounds.batched_round(seed, s, 1600).accuracy_gap["Bayes rule", "transformer"]
        comparisons += [
            Comparison(f"mean lead over LDA learned, noise × {s}", stale, ">", 0),
            Comparison(f"accuracy lost at M = 1,600, noise × {s}", lost, "<", 0.005),
        ]
    error = rounds.batched_round(seed, 16, 1600).error["transformer"]
    control = Comparison("the same bound on total variation, noise × 16", error, "<", 0.005)
    return Evidence(comparisons=comparisons, controls=[control])


@claim(
    "lda-off-the-shelf",
    source="book",
    chapter="lda",
    statement="With three classes, the transformer is closer to the Bayes rule than k-nearest "
    "neighbours and SVC.",
    prediction=f"Its lead, averaged over M = 25 to 200, is positive. {SETTING}",
)
def off_the_shelf(seed: int) -> Evidence:
    def ahead(rival: str, s: int) -> Comparison:
        lead = _lead(seed, rival, FITTED_LENGTHS[1:], scale=s)
        return Comparison(f"lead over {rival}, noise × {s}", lead, ">", 0)

    return Evidence(
        comparisons=[ahead("kNN", 1), ahead("SVC", 1)],
        controls=[ahead("kNN", 16), ahead("SVC", 16), ahead("logistic regression", 16)],
        data=rounds.results(seed, fitted=True),
    )


@claim(
    "lda-squared-loss",
    source="book",
    chapter="lda",
    statement="With Λ = I, the same layer trained with squared loss is as accurate as with "
    "cross-entropy, but its probabilities stay far from the Bayes rule. So do those of least "
    "squares.",
    prediction=f"The accuracies agree, and at M = 1,600 both errors exceed 0.1. {SETTING}",
)
def squared_loss(seed: int) -> Evidence:
    def level(rival: str, score: str) -> Comparison:
        return Comparison(
            f"mean lead in {score} over {rival}",
            _lead(seed, rival, LENGTHS, score=score),
            "=",
            0,
            allowance=0.001,
            because="the square of the two weights' relative sampling error, about 3%",
        )

    errors = rounds.batched_round(seed, 1, 1600).error
    stalled = [
        Comparison(f"error of {name} at M = 1,600", errors[name], ">", 0.1)
        for name in ("squared-loss attention", "least squares given Λ")
    ]
    return Evidence(
        comparisons=[level("squared-loss attention", "accuracy"), *stalled],
        controls=[level("squared-loss attention", "error"), level("LDA given Λ", "accuracy")],
    )


class _DividedByCounts(SummaryPredictor):
    """The layer with each class's sum divided by its own count, and W = Λ⁻¹ = I."""

    def summary_logits(
        self, counts: Tensor, sums: Tensor, queries: Tensor, **extras: Tensor
    ) -> Tensor:
        return queries @ (sums / counts.clamp(min=1)[..., None]).mT


@cache
def _ladder(seed: int, length: int, prompts: int) -> Scores:
    """From the trained layer to LDA, one change at a time."""
    limit = CLASSES * torch.eye(DIM)
    rungs = {
        "transformer": rounds.trained(seed)["transformer"],
        "limit weight": OneLayerTransformer(dim=DIM, classes=CLASSES, weight=limit),
        "divided by counts": _DividedByCounts(classes=CLASSES),
        "LDA given Λ": LDA(classes=CLASSES, covariance=TASKS.covariance),
    }
    stream = derive_seed(seed, "ladder", length)
    return compare(rungs, TASKS, prompt_length=length, seed=stream, prompts=prompts)


def leading_constants(means: Tensor, q: Tensor) -> dict[str, Tensor]:
    """The limit of √M × error for each task (tasks, classes, dim) and query, where Λ = I."""
    c = means.shape[1]
    a = (means * q[:, None]).sum(-1)
    pi = a.softmax(-1)
    v = torch.eye(c).to(pi) - pi[:, None]  # row k is e_k − π

    def constant(diagonal: Tensor, less: Tensor | int = 0) -> Tensor:
        variances = c * (v**2 * diagonal[:, None]).sum(-1) - less
        return (pi * variances.clamp(min=0).sqrt()).sum(-1) / math.sqrt(2 * math.pi)

    size = q.square().sum(-1, keepdim=True)
    return {
        "limit weight": constant(size + a**2, (v * a[:, None]).sum(-1) ** 2),
        "divided by counts": constant(size),
        "LDA given Λ": constant((q[:, None] - means).square().sum(-1)),
    }


@claim(
    "lda-variance",
    source="book",
    chapter="lda",
    statement="The layer at W = cΛ⁻¹, the layer divided by class counts, and LDA given Λ each have "
    "error K/√M on long prompts, with the constants K that their logits' variances predict.",
    prediction="√M × error at M = 10⁸ equals the predicted K. Three classes, d = 5, Λ = I.",
)
def variance(seed: int) -> Evidence:
    draw = TASKS.sample_summary(prompts=200_000, prompt_length=1, seed=derive_seed(seed, "K"))
    assert draw.means is not None
    each = leading_constants(draw.means, draw.queries[:, 0])
    K = {name: Estimate.of(values) for name, values in each.items()}
    errors, root = _ladder(seed, VERY_LONG, 200_000).error, math.sqrt(VERY_LONG)
    lengths = (12, 25, 50, 100, 200, 400, 800, 1600, 3200, 6400)
    curves = [_ladder(seed, M, 10_000).error for M in lengths]
    comparisons = [
        Comparison(
            f"K, {name}",
            Estimate(root * errors[name].mean, root * errors[name].stderr),
            "=",
            K[name],
            allowance=K[name].mean * next_term(curves[1][name], curves[3][name]) / VERY_LONG,
            because=BECAUSE_KAPPA,
        )
        for name in K
    ]
    return Evidence(
        comparisons=comparisons,
        controls=[
            comparisons[0].against("the layer's K without its counts", K["divided by counts"].mean),
            comparisons[2].against("LDA's K with q for q − μ", K["divided by counts"].mean),
        ],
        data={
            "lengths": lengths,
            "error": {name: [one[name] for one in curves] for name in errors},
            "constants": K,
        },
    )


@claim(
    "lda-only-in-the-limit",
    source="book",
    chapter="lda",
    statement="One layer is LDA only in the limit. At M = 400, W = cΛ⁻¹ has error 0.043 and LDA "
    "given Λ has 0.025. Dividing by the class counts gives 0.028, and so closes most of the gap.",
    prediction="The three errors take these values. Three classes, d = 5, Λ = I.",
)
def only_in_the_limit(seed: int) -> Evidence:
    scores = _ladder(seed, 400, 100_000)
    stated = {"limit weight": 0.043, "divided by counts": 0.028, "LDA given Λ": 0.025}
    comparisons = [
        Comparison(
            f"error, {name}",
            scores.error[name],
            "=",
            value,
            allowance=0.0005,
            because="rounding to three decimals",
        )
        for name, value in stated.items()
    ]
    closed = scores.error_gap["limit weight", "divided by counts"]
    left = scores.error_gap["divided by counts", "LDA given Λ"]
    return Evidence(
        comparisons=[*comparisons, Comparison("gap closed, against gap left", closed, ">", left)],
        controls=[comparisons[0].against("the layer has LDA's error", 0.025)],
    )
