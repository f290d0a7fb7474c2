"""Claims of "When the assumptions break": each limit, and the error that remains."""

import math
from itertools import product
from typing import Any

from torch import Tensor

from iccl import Estimate, FlippedLabels, ScaledCovariance, derive_seed, total_variation
from iccl.claims import Comparison

from .._chapter import Chapter, Checks, Control, needs
from ._comparisons import hardest, throughout
from ._slopes import root_law

chapter = Chapter("assumptions")

SETTING = "Three classes, d = 5, Λ = I, W = cΛ⁻¹, M = 10⁸."
BECAUSE = "the theorem's bound on the distance to the limit at this M"

#: What the page's ``examine`` returns for one task distribution.
Case = dict[str, Any]


def _bound(law: Any, W: Tensor, M: int, seed: int) -> float:
    """√(E (xᵀWq)² / 8M), which bounds the layer's distance to its limit."""
    one = law.sample(prompts=4000, prompt_length=1, seed=derive_seed(seed, "bound"))
    scores = (one.examples @ W.detach() * one.queries).sum(-1)
    return math.sqrt(float(scores.square().mean()) / (8 * M))


def _limit_checks(
    case: Case, seed: int, guess: tuple[str, Tensor] | None = None, power: float | None = None
) -> Checks:
    """The layer reaches the predicted limit, and is left with that limit's error.

    The control is a `guess` at the logits, by default the Bayes rule's. If the limit is the
    posterior to a `power`, the layer keeps its accuracy too.
    """
    name, scores, floor, errors = case["name"], case["remaining"], case["floor"], case["errors"]
    bound = _bound(case["law"], case["layer"].weight, case["M"], seed)
    near: dict[str, Any] = {"allowance": bound, "because": BECAUSE}

    def reaches(what: str, limit: Tensor) -> Comparison:
        distance = Estimate.of(total_variation(case["answer"], limit)[:, 0])
        return Comparison(f"{name}: {what}", distance, "=", 0, **near)

    reached, longest = reaches("distance to the limit", case["limit"]), max(errors)
    yield reached
    yield Comparison(f"{name}: error", scores.error["transformer"], "=", floor, **near)
    yield Comparison(
        f"{name}: error at M = {longest:,}",
        errors[longest]["transformer"],
        "=",
        floor,
        allowance=reached.measured * math.sqrt(case["M"] / longest),
        because="the measured distance to the limit, scaled to this M as 1/√M",
    )
    yield Comparison(f"{name}: the limit's error", floor, ">", 0)
    lost = scores.accuracy_gap["Bayes rule", "transformer"]
    if power is None:
        yield Comparison(f"{name}: accuracy lost", lost, ">", 0)
    else:
        slack = 2 * bound / power
        reason = "for accuracy, twice that bound for the logits divided by the power"
        yield Comparison(f"{name}: accuracy lost", lost, "=", 0, allowance=slack, because=reason)
    guess_name, logits = guess or ("the Bayes rule", case["batch"].posterior.log())
    yield Control(reaches(guess_name, logits.softmax(-1)))


@chapter.claim(
    "assumptions-unequal-norms",
    source="A",
    statement="With class means of unequal norm, one layer fails.",
    prediction="For independent standard normal means its error stays above 0.1 at every length "
    "tried, from 25 to 10⁸, at W = cΛ⁻¹ and after training. Three classes, d = 5.",
)
def unequal_norms(norms: Case) -> Checks:
    errors = norms["errors"] | {norms["M"]: norms["remaining"].error}
    for name in ("transformer", "retrained"):
        yield throughout(f"error, {name}", {M: one[name] for M, one in errors.items()}, ">", 0.1)
    yield Control(Comparison("error, LDA estimated", errors[norms["M"]]["LDA estimated"], ">", 0.1))


@chapter.claim(
    "assumptions-norms-limit",
    source="book",
    statement="With unequal norms the layer tends to the Bayes rule for the wrong priors, "
    "proportional to exp(½ μᵀΛ⁻¹μ).",
    prediction=f"It reaches that limit, has its error, and loses accuracy. {SETTING}",
)
def norms_limit(norms: Case, seed: int) -> Checks:
    yield from _limit_checks(norms, seed)


@chapter.claim(
    "assumptions-scaled-noise",
    source="book",
    statement="At the test covariance sΛ the layer tends to the posterior raised to the power s: "
    "the Bayes rule's decisions, with wrong probabilities unless s = 1.",
    prediction=f"At s = 4 it reaches that limit, has its error, and loses no accuracy. {SETTING}",
)
def scaled_noise(scaled: Case, seed: int) -> Checks:
    s = scaled["law"].scale
    needs(s != 1, "a scale other than 1")
    guess = "the power √s", math.sqrt(s) * scaled["batch"].posterior.log()
    yield from _limit_checks(scaled, seed, guess, s)


@chapter.claim(
    "assumptions-varying-covariance",
    source="book",
    statement="When the covariance varies by task or by class, the layer tends to the rule for the "
    "training covariance, which has both the wrong probabilities and the wrong boundaries.",
    prediction="With variances from ¼ to 4 it reaches that limit, has its error, and loses "
    f"accuracy. {SETTING}",
)
def varying_covariance(by_task: Case, by_class: Case, seed: int) -> Checks:
    yield from _limit_checks(by_task, seed)
    yield from _limit_checks(by_class, seed)


@chapter.claim(
    "assumptions-unequal-priors",
    source="book",
    statement="With unequal priors the layer multiplies each logit by c times the class's prior, "
    "where the Bayes rule adds the prior's logarithm.",
    prediction="With priors 4/7, 2/7 and 1/7 it reaches that limit, has its error, and loses "
    f"accuracy. {SETTING}",
)
def unequal_priors(skewed: Case, seed: int) -> Checks:
    batch, precision = skewed["batch"], skewed["law"].covariance.inverse()
    guess = "priors are ignored", batch.queries @ precision @ batch.means.mT
    yield from _limit_checks(skewed, seed, guess)


@chapter.claim(
    "assumptions-flipped-labels",
    source="book",
    statement="With labels flipped at the rate r the layer tends to the posterior raised to the "
    "power 1 − rc/(c − 1). While that is positive the limit keeps the Bayes rule's decisions.",
    prediction=f"At r = 0.2 it reaches that limit, has its error, and loses no accuracy. {SETTING}",
)
def flipped_labels(flipped: Case, seed: int) -> Checks:
    r, c = flipped["law"].rate, flipped["law"].classes
    needs(0 < r < (c - 1) / c, "a flip rate between 0 and (c − 1)/c")
    guess = "the power 1 − r", (1 - r) * flipped["batch"].posterior.log()
    yield from _limit_checks(flipped, seed, guess, 1 - r * c / (c - 1))


@chapter.claim(
    "assumptions-retraining",
    source="book",
    statement="On very long prompts, retraining restores the Bayes rule for the scaled covariance "
    "and the flipped labels, and in none of the other four cases. LDA fitted to the prompt is "
    "misled only by covariances that vary by class and by flipped labels.",
    prediction="Where the rule is restored, the error has slope −1/2 from M = 1,600 to 25,600 and "
    "is under 0.002 at 10⁸. Elsewhere it is over 0.02 at every length. Flips hurt LDA more than "
    "the layer. Three classes, d = 5, N = 10⁸.",
)
def retraining(cases: list[Case]) -> Checks:
    slopes, floors = [], []
    for method, case in product(("retrained", "LDA estimated"), cases):
        name, errors = case["name"], case["remaining"].error
        label = f"{name}: error, {method}"
        curve = {M: one[method] for M, one in case["errors"].items()}
        if method == "retrained":
            restored = isinstance(case["law"], ScaledCovariance | FlippedLabels)
        else:
            restored = name not in ("by class", "flips")
        if restored:
            yield Comparison(label, errors[method], "<", 0.002)
            slopes.append(root_law(f"{name}: slope, {method}", curve))
        else:
            yield Comparison(label, errors[method], ">", 0.02)
            floors += [Comparison(f"{label}, M = {M:,}", curve[M], ">", 0.02) for M in curve]
        if restored and method == "retrained":
            before = errors["transformer"]
            yield Control(Comparison(f"{name}: error, transformer", before, "<", 0.002))
    yield hardest(slopes)
    yield hardest(floors)
    gaps = {case["name"]: case["remaining"].error_gap for case in cases}
    rise = gaps["priors"]["retrained", "transformer"]
    yield Comparison("priors: rise in error on retraining", rise, ">", 0)
    fragile = gaps["flips"]["LDA estimated", "transformer"]
    yield Comparison("flips: LDA's error minus the layer's", fragile, ">", 0)
