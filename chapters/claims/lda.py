"""Claims of "The transformer against LDA": who wins where, and why."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from iccl import Estimate, Scores
from iccl.claims import Comparison, Evidence

from .._chapter import Chapter, needs
from ._slopes import BECAUSE_KAPPA, next_term

chapter = Chapter("lda")

SETTING = "Three classes, d = 5, Λ = I, trained at N = 100; gaps are paired on the same prompts."
#: Scores by the test length M.
Curves = Mapping[int, Scores]
#: The same, by the multiple of Λ at which they were tested.
Rounds = Mapping[float, Curves]


def lead(scores: Scores, rival: str, score: str = "error") -> Estimate:
    """How far the transformer is ahead of a rival, with its paired standard error."""
    if score == "error":
        return scores.error_gap[rival, "transformer"]
    return scores.accuracy_gap["transformer", rival]


def _mean_lead(
    curves: Curves, rival: str, lengths: Iterable[int], score: str = "error"
) -> Estimate:
    leads = [lead(curves[M], rival, score) for M in lengths]
    needs(leads, "both prompts of up to 12 examples and prompts of 25 or more")
    return sum(leads[1:], leads[0]) / len(leads)


def _tabulated(rounds: Rounds) -> dict[str, Any]:
    """The rounds as a claim's data: ``["1"]["error"][name]`` is a list over ``["lengths"]``."""
    found: dict[str, Any] = {"lengths": list(rounds[1])}
    for scale, curves in rounds.items():
        played = list(curves.values())
        names, table = list(played[0].error), found.setdefault(str(scale), {})
        for score in ("error", "accuracy"):
            table[score] = {name: [getattr(one, score)[name] for one in played] for name in names}
            table[f"{score} lead"] = {
                name: [lead(one, name, score) for one in played]
                for name in names
                if name != "transformer"
            }
    return found


@chapter.claim(
    "lda-short-prompts",
    source="A",
    statement="The trained transformer is closer to the Bayes rule than LDA fitted to the prompt "
    "alone, most of all on short prompts.",
    prediction=f"LDA's error less the transformer's is positive. {SETTING}",
    stated="qualified",
    caveat="In five dimensions it holds at M = 6 and 12. From M = 50 on, LDA is closer.",
)
def short_prompts(rounds: Rounds) -> Evidence:
    def at(M: int, relation: str, beyond: bool = False) -> Comparison:
        name = f"{'lead' if relation == '>' else 'LDA is ahead: lead'} at M = {M}"
        return Comparison(name, lead(rounds[1][M], "LDA estimated"), relation, 0, beyond=beyond)

    informed = lead(rounds[1][12], "LDA given Λ")
    return Evidence(
        comparisons=[
            *(at(M, ">") for M in (6, 12)),
            *(at(M, "<") for M in (50, 200, 1600)),
            at(100, ">", beyond=True),
        ],
        controls=[Comparison("a lead over LDA given Λ at M = 12", informed, ">", 0)],
        data=_tabulated(rounds),
    )


@chapter.claim(
    "lda-counted-priors",
    source="book",
    statement="When the classes are equally likely, estimating their priors from the prompt adds "
    "about a tenth to the error of LDA given Λ.",
    prediction="With three classes, d = 5, Λ = I and M = 400, the paired rise in error is between "
    "5% and 20% of the error with equal priors.",
)
def counted_priors(even: Scores, uneven: Scores) -> Evidence:
    def rise(name: str, scores: Scores, relation: str, share: float) -> Comparison:
        gap, bound = scores.error_gap["counts", "equal"], share * scores.error["equal"]
        return Comparison(f"{name}, against {share:.0%} of the error", gap, relation, bound)

    return Evidence(
        comparisons=[rise("rise", even, ">", 0.05), rise("rise", even, "<", 0.2)],
        controls=[rise("rise when the priors are unequal", uneven, ">", 0.05)],
    )


@chapter.claim(
    "lda-learned-covariance",
    source="book",
    statement="LDA that learns Λ from the transformer's own training prompts is as good as LDA "
    "given Λ. It is closer to the Bayes rule than the transformer from M = 12 on.",
    prediction=f"The two errors agree, and the transformer's lead is negative. {SETTING}",
)
def learned_covariance(rounds: Rounds) -> Evidence:
    def against_given(name: str) -> Comparison:
        return Comparison(
            f"error of {name} less that of LDA given Λ, M = 25",
            rounds[1][25].error_gap[name, "LDA given Λ"],
            "=",
            0,
            allowance=math.sqrt(2 / (20_000 * 97)),
            because="the learned variances' relative error, √(2/ν) on ν = 20,000 × 97 degrees of "
            "freedom",
        )

    leads = [
        Comparison(f"lead at M = {M}", lead(scores, "LDA learned"), "<", 0)
        for M, scores in rounds[1].items()
        if M >= 12
    ]
    return Evidence(
        comparisons=[against_given("LDA learned"), *leads],
        controls=[against_given("LDA estimated")],
    )


@chapter.claim(
    "lda-least-squares",
    source="A",
    statement="At test covariances Λ, 4Λ and 16Λ the transformer is more accurate than least "
    "squares on the labels, most of all on short prompts.",
    prediction=f"Its lead in accuracy is positive, and greatest at M = 6 and 12. {SETTING}",
    stated="qualified",
    caveat="It holds at M = 6 and 12, and on average over longer prompts at 4Λ and 16Λ. At Λ "
    "itself, least squares is slightly ahead on average from M = 50 to 200.",
)
def least_squares(rounds: Rounds) -> Evidence:
    def over(lengths: Iterable[int], scale: float, form: str = "estimated") -> Estimate:
        return _mean_lead(rounds[scale], f"least squares {form}", lengths, "accuracy")

    short, long = [M for M in rounds[1] if M <= 12], [M for M in rounds[1] if M >= 25]
    middle = over([50, 100, 200], 1)
    comparisons = []
    for s in rounds:
        comparisons += [
            Comparison(f"lead at M ≤ 12, noise × {s}", over(short, s), ">", 0),
            Comparison(
                f"that, against longer prompts, noise × {s}", over(short, s), ">", over(long, s)
            ),
        ]
    comparisons += [
        Comparison(f"lead at M ≥ 25, noise × {s}", over(long, s), ">", 0) for s in (4, 16)
    ]
    comparisons += [
        Comparison("least squares is ahead: lead at M = 50 to 200, noise × 1", middle, "<", 0),
        Comparison("lead at M = 50 to 200, noise × 1", middle, ">", 0, beyond=True),
    ]
    informed = over([25, 50], 1, "given Λ")
    control = Comparison("a lead over least squares given Λ at M = 25 and 50", informed, ">", 0)
    return Evidence(comparisons=comparisons, controls=[control])


@chapter.claim(
    "lda-noisier-tests",
    source="book",
    statement="At 4Λ and 16Λ, LDA that estimates the noise from the prompt is closer to the Bayes "
    "rule than the transformer from M = 25 on, and LDA with the learned Λ is further. On long "
    "prompts the transformer still has nearly the Bayes rule's accuracy.",
    prediction=f"The leads have these signs, and under 0.005 of accuracy is lost. {SETTING}",
)
def noisier_tests(rounds: Rounds) -> Evidence:
    comparisons = []
    for s in (4, 16):
        comparisons += [
            Comparison(
                f"lead over LDA estimated, M = {M}, noise × {s}",
                lead(rounds[s][M], "LDA estimated"),
                "<",
                0,
            )
            for M in (25, 1600)
        ]
        stale = _mean_lead(rounds[s], "LDA learned", rounds[s])
        lost = rounds[s][1600].accuracy_gap["Bayes rule", "transformer"]
        comparisons += [
            Comparison(f"mean lead over LDA learned, noise × {s}", stale, ">", 0),
            Comparison(f"accuracy lost at M = 1,600, noise × {s}", lost, "<", 0.005),
        ]
    error = rounds[16][1600].error["transformer"]
    control = Comparison("the same bound on total variation, noise × 16", error, "<", 0.005)
    return Evidence(comparisons=comparisons, controls=[control])


@chapter.claim(
    "lda-off-the-shelf",
    source="book",
    statement="With three classes, the transformer is closer to the Bayes rule than k-nearest "
    "neighbours and SVC.",
    prediction=f"Its lead, averaged over M = 25 to 200, is positive. {SETTING}",
)
def off_the_shelf(fitted: Rounds) -> Evidence:
    def ahead(rival: str, s: int) -> Comparison:
        mean = _mean_lead(fitted[s], rival, [25, 50, 100, 200])
        return Comparison(f"lead over {rival}, noise × {s}", mean, ">", 0)

    return Evidence(
        comparisons=[ahead("kNN", 1), ahead("SVC", 1)],
        controls=[ahead("kNN", 16), ahead("SVC", 16), ahead("logistic regression", 16)],
        data=_tabulated(fitted),
    )


@chapter.claim(
    "lda-squared-loss",
    source="book",
    statement="With Λ = I, the same layer trained with squared loss is as accurate as with "
    "cross-entropy, but its probabilities stay far from the Bayes rule. So do those of least "
    "squares.",
    prediction=f"The accuracies agree, and at M = 1,600 both errors exceed 0.1. {SETTING}",
)
def squared_loss(rounds: Rounds) -> Evidence:
    def level(rival: str, score: str) -> Comparison:
        return Comparison(
            f"mean lead in {score} over {rival}",
            _mean_lead(rounds[1], rival, rounds[1], score),
            "=",
            0,
            allowance=0.001,
            because="the square of the two weights' relative sampling error, about 3%",
        )

    errors = rounds[1][1600].error
    stalled = [
        Comparison(f"error of {name} at M = 1,600", errors[name], ">", 0.1)
        for name in ("squared-loss attention", "least squares given Λ")
    ]
    return Evidence(
        comparisons=[level("squared-loss attention", "accuracy"), *stalled],
        controls=[level("squared-loss attention", "error"), level("LDA given Λ", "accuracy")],
    )


@chapter.claim(
    "lda-variance",
    source="book",
    statement="The layer at W = cΛ⁻¹, the layer divided by class counts, and LDA given Λ each have "
    "error K/√M on long prompts, with the constants K that their logits' variances predict.",
    prediction="√M × error at M = 10⁸ equals the predicted K. Three classes, d = 5, Λ = I.",
)
def variance(curves: Curves, far_out: Curves, constants: dict[str, Estimate]) -> Evidence:
    M = max(far_out)
    errors = far_out[M].error
    comparisons = [
        Comparison(
            f"K, {name}",
            math.sqrt(M) * errors[name],
            "=",
            K,
            allowance=K.mean * next_term(curves[25].error[name], curves[100].error[name]) / M,
            because=BECAUSE_KAPPA,
        )
        for name, K in constants.items()
    ]
    counts = constants["divided by counts"].mean
    return Evidence(
        comparisons=comparisons,
        controls=[
            comparisons[0].against("the layer's K without its counts", counts),
            comparisons[2].against("LDA's K with q for q − μ", counts),
        ],
        data={
            "lengths": list(curves),
            "error": {name: [one.error[name] for one in curves.values()] for name in errors},
            "constants": constants,
        },
    )


@chapter.claim(
    "lda-only-in-the-limit",
    source="book",
    statement="One layer is LDA only in the limit. At M = 400, W = cΛ⁻¹ has error 0.043 and LDA "
    "given Λ has 0.025. Dividing by the class counts gives 0.028, and so closes most of the gap.",
    prediction="The three errors take these values. Three classes, d = 5, Λ = I.",
)
def only_in_the_limit(close_up: Curves) -> Evidence:
    scores = close_up[400]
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
