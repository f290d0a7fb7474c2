"""Claims of "More baselines": least squares, a learned covariance and general classifiers."""

import math
from collections.abc import Iterable

from iccl import Estimate
from iccl.claims import Comparison

from .._chapter import Chapter, Checks, Control
from ._comparisons import throughout
from ._leads import SETTING, Rounds, leads, mean_lead

chapter = Chapter("rivals")


@chapter.claim(
    "lda-least-squares",
    source="A",
    statement="At test covariances Λ, 4Λ and 16Λ the transformer is more accurate than least "
    "squares fitted to the prompt alone, most of all on short prompts.",
    prediction=f"Its lead in accuracy is positive, and largest at M = 6 and 12. {SETTING}",
    stated="qualified",
    caveat="It holds at M = 6 and 12, and on average over longer prompts at 4Λ and 16Λ. At Λ "
    "itself, least squares is slightly ahead on average from M = 50 to 200.",
)
def least_squares(rounds: Rounds) -> Checks:
    def over(lengths: Iterable[int], scale: float, form: str = "estimated") -> Estimate:
        return mean_lead(rounds[scale], f"least squares {form}", lengths, "accuracy")

    short, long = [M for M in rounds[1] if M <= 12], [M for M in rounds[1] if M >= 25]
    for s in rounds:
        early = over(short, s)
        yield Comparison(f"lead at M ≤ 12, noise × {s}", early, ">", 0)
        yield Comparison(f"that, against longer prompts, noise × {s}", early, ">", over(long, s))
    for s in (4, 16):
        yield Comparison(f"lead at M ≥ 25, noise × {s}", over(long, s), ">", 0)
    middle = over([50, 100, 200], 1)
    yield Comparison("least squares is ahead: lead at M = 50 to 200, noise × 1", middle, "<", 0)
    yield Comparison("lead at M = 50 to 200, noise × 1", middle, ">", 0, beyond=True)
    given = over([25, 50], 1, "given Λ")
    yield Control(Comparison("a lead over least squares given Λ at M = 25 and 50", given, ">", 0))


@chapter.claim(
    "lda-squared-loss",
    source="book",
    statement="In training and tests at Λ = I, the same layer under squared loss is as accurate as "
    "under cross-entropy, but its probabilities stay far from the Bayes rule. So do those of least "
    "squares.",
    prediction=f"At every length the accuracies agree, and the errors exceed 0.1. {SETTING}",
)
def squared_loss(rounds: Rounds) -> Checks:
    def level(rival: str, score: str) -> Comparison:
        name, found = f"lead in {score} over {rival}", leads(rounds[1], rival, score=score)
        because = "the square of the two weights' relative sampling error, about 3%"
        return throughout(name, found, "=", 0, allowance=0.001, because=because)

    yield level("squared-loss attention", "accuracy")
    forms = [f"least squares {form}" for form in ("given Λ", "learned", "estimated")]
    for name in ("squared-loss attention", *forms):
        errors = {M: scores.error[name] for M, scores in rounds[1].items()}
        yield throughout(f"error of {name}", errors, ">", 0.1)
    yield Control(level("squared-loss attention", "error"))
    yield Control(level("LDA given Λ", "accuracy"))


@chapter.claim(
    "lda-learned-covariance",
    source="book",
    statement="On the training distribution, LDA that learns Λ from the transformer's own "
    "training prompts has the error of LDA given Λ, to 0.001. It is closer to the Bayes rule than "
    "the transformer from M = 12 on.",
    prediction=f"The two errors agree, and the transformer's lead is negative. {SETTING}",
)
def learned_covariance(rounds: Rounds) -> Checks:
    def against_given(name: str) -> Comparison:
        return throughout(
            f"error of {name} minus that of LDA given Λ",
            {M: scores.error_gap[name, "LDA given Λ"] for M, scores in rounds[1].items()},
            "=",
            0,
            allowance=math.sqrt(2 / (20_000 * 97)),
            because="the learned variances' relative error, √(2/ν) on ν = 20,000 × 97 degrees of "
            "freedom",
        )

    yield against_given("LDA learned")
    yield throughout("lead", leads(rounds[1], "LDA learned", 12), "<", 0)
    yield Control(against_given("LDA estimated"))


@chapter.claim(
    "lda-noisier-tests",
    source="book",
    statement="At 4Λ and 16Λ, estimated LDA is closer to the Bayes rule than the "
    "transformer from M = 25 on, and LDA with the learned Λ is further. At M = 1,600 the "
    "transformer still has nearly the Bayes rule's accuracy.",
    prediction=f"The leads have these signs, and under 0.005 of accuracy is lost. {SETTING}",
)
def noisier_tests(rounds: Rounds) -> Checks:
    for s in (4, 16):
        for rival, relation in (("LDA estimated", "<"), ("LDA learned", ">")):
            found = leads(rounds[s], rival, 25)
            yield throughout(f"noise × {s}: lead over {rival}", found, relation, 0)
        lost = rounds[s][1600].accuracy_gap["Bayes rule", "transformer"]
        yield Comparison(f"noise × {s}: accuracy lost at M = 1,600", lost, "<", 0.005)
    error = rounds[16][1600].error["transformer"]
    yield Control(Comparison("the same bound on total variation, noise × 16", error, "<", 0.005))


@chapter.claim(
    "lda-off-the-shelf",
    source="book",
    statement="On average over M = 12 to 100, the transformer is closer to the Bayes rule than "
    "k-nearest neighbours and SVC at its training covariance Λ, and so is logistic regression. At "
    "16Λ the transformer is further than all three.",
    prediction=f"The mean leads have these signs. {SETTING}",
)
def off_the_shelf(fitted: Rounds) -> Checks:
    lengths, logistic = [12, 25, 50, 100], "logistic regression"
    for rival in ("kNN", "SVC"):
        ahead = mean_lead(fitted[1], rival, lengths)
        yield Comparison(f"lead over {rival}, noise × 1", ahead, ">", 0)
        yield Control(Comparison(f"a tie with {rival}", ahead, "=", 0))
        gaps = [fitted[1][M].error_gap[rival, logistic] / len(lengths) for M in lengths]
        yield Comparison(f"{logistic}'s lead over {rival}", sum(gaps), ">", 0)
    for rival in ("kNN", "SVC", logistic):
        ahead = mean_lead(fitted[16], rival, lengths)
        yield Comparison(f"lead over {rival}, noise × 16", ahead, "<", 0)
