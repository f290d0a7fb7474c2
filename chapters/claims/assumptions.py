"""Claims of "When the assumptions break": each law's limit, and the error that remains."""

import math
from typing import Any

from torch import Tensor

from iccl import Estimate, FlippedLabels, ScaledCovariance, derive_seed, total_variation
from iccl.claims import Comparison, Evidence

from .._chapter import Chapter, needs

chapter = Chapter("assumptions")

SETTING = "Three classes, d = 5, Λ = I, W = cΛ⁻¹, M = 10⁸."
BECAUSE = "the theorem's bound on the distance to the limit at this M"

#: What the page's ``examine`` returns for one law.
Case = dict[str, Any]
Rows = list[dict[str, Any]]


def _bound(case: Case, seed: int) -> float:
    """√(E (xᵀWq)² / 8M), which bounds the layer's distance to its limit."""
    one = case["law"].sample(prompts=20_000, prompt_length=1, seed=derive_seed(seed, "bound"))
    scores = (one.examples @ case["layer"].weight.detach() * one.queries).sum(-1)
    return math.sqrt(float(scores.square().mean()) / (8 * case["M"]))


def _limit_evidence(
    case: Case, seed: int, guess: tuple[str, Tensor] | None = None, power: float | None = None
) -> Evidence:
    """The layer reaches the predicted limit, and is left with that limit's error.

    The control is a `guess` at the logits, by default the Bayes rule's. If the limit is the
    posterior to a `power`, the layer keeps its accuracy too.
    """
    name, scores, floor, errors = case["name"], case["remaining"], case["floor"], case["errors"]
    guess_name, logits = guess or ("the Bayes rule", case["batch"].posterior.log())
    near: dict[str, Any] = {"allowance": _bound(case, seed), "because": BECAUSE}

    def reaches(what: str, limit: Tensor) -> Comparison:
        distance = Estimate.of(total_variation(case["answer"], limit)[:, 0])
        return Comparison(f"{name}: {what}", distance, "=", 0, **near)

    lost = scores.accuracy_gap["Bayes rule", "transformer"]
    accuracy = Comparison(f"{name}: accuracy lost", lost, ">", 0)
    if power is not None:
        slack = 2 * near["allowance"] / power
        reason = "for accuracy, twice that bound for the logits divided by the power"
        accuracy = Comparison(accuracy.name, lost, "=", 0, allowance=slack, because=reason)
    return Evidence(
        comparisons=[
            reaches("distance to the limit", case["limit"]),
            Comparison(f"{name}: error", scores.error["transformer"], "=", floor, **near),
            Comparison(f"{name}: the limit's error", floor, ">", 0),
            accuracy,
        ],
        controls=[reaches(guess_name, logits.softmax(-1))],
        data={
            name: {
                "lengths": list(errors),
                "error": {
                    method: [one[method] for one in errors.values()]
                    for method in ("transformer", "retrained", "LDA estimated")
                },
                "floor": floor,
                "remaining": scores.error,
                "accuracy lost": lost,
            }
        },
    )


def _joined(*parts: Evidence, **data: Any) -> Evidence:
    return Evidence(
        comparisons=[one for part in parts for one in part.comparisons],
        controls=[one for part in parts for one in part.controls],
        data={name: value for part in parts for name, value in part.data.items()} | data,
    )


def _columns(rows: Rows) -> dict[str, list[Any]]:
    scores = {key: [row[key] for row in rows] for key in rows[0] if key not in ("value", "M")}
    return {"values": [row["value"] for row in rows]} | scores


@chapter.claim(
    "assumptions-unequal-norms",
    source="A",
    statement="With class means of unequal norm, one layer fails.",
    prediction="For independent standard normal means its error stays above 0.1 however long the "
    "prompt, at W = cΛ⁻¹ and after training. Three classes, d = 5, M = 10⁸.",
)
def unequal_norms(norms: Case) -> Evidence:
    errors = norms["remaining"].error
    stalls = {name: Comparison(f"error, {name}", one, ">", 0.1) for name, one in errors.items()}
    return Evidence(
        comparisons=[stalls["transformer"], stalls["retrained"]], controls=[stalls["LDA estimated"]]
    )


@chapter.claim(
    "assumptions-norms-limit",
    source="book",
    statement="With unequal norms the layer tends to the Bayes rule for the wrong priors, "
    "proportional to exp(½ μᵀΛ⁻¹μ).",
    prediction=f"It reaches that limit, has its error, and loses accuracy. {SETTING}",
)
def norms_limit(norms: Case, seed: int) -> Evidence:
    return _limit_evidence(norms, seed)


@chapter.claim(
    "assumptions-scaled-noise",
    source="book",
    statement="At the test covariance sΛ the layer tends to the posterior raised to the power s: "
    "wrong probabilities, but the Bayes rule's decisions.",
    prediction=f"At s = 4 it reaches that limit, has its error, and loses no accuracy. {SETTING}",
)
def scaled_noise(scaled: Case, by_scale: Rows, seed: int) -> Evidence:
    s = scaled["law"].scale
    needs(s != 1, "a scale other than 1")
    guess = "the power √s", math.sqrt(s) * scaled["batch"].posterior.log()
    return _joined(_limit_evidence(scaled, seed, guess, s), dial=_columns(by_scale))


@chapter.claim(
    "assumptions-varying-covariance",
    source="book",
    statement="When the covariance varies by task or by class, the layer tends to the rule for the "
    "training covariance, which has both the wrong probabilities and the wrong boundaries.",
    prediction="With variances from ¼ to 4 it reaches that limit, has its error, and loses "
    f"accuracy. {SETTING}",
)
def varying_covariance(by_task: Case, by_class: Case, seed: int) -> Evidence:
    return _joined(_limit_evidence(by_task, seed), _limit_evidence(by_class, seed))


@chapter.claim(
    "assumptions-unequal-priors",
    source="book",
    statement="With unequal priors the layer multiplies each logit by c times the class's prior, "
    "where the Bayes rule adds the prior's logarithm.",
    prediction="With priors 4/7, 2/7 and 1/7 it reaches that limit, has its error, and loses "
    f"accuracy. {SETTING}",
)
def unequal_priors(skewed: Case, seed: int) -> Evidence:
    batch, precision = skewed["batch"], skewed["law"].covariance.inverse()
    guess = "priors are ignored", batch.queries @ precision @ batch.means.mT
    return _limit_evidence(skewed, seed, guess)


@chapter.claim(
    "assumptions-flipped-labels",
    source="book",
    statement="With labels flipped at the rate r the layer tends to the posterior raised to the "
    "power 1 − rc/(c − 1). While that is positive it keeps the Bayes rule's decisions.",
    prediction=f"At r = 0.2 it reaches that limit, has its error, and loses no accuracy. {SETTING}",
)
def flipped_labels(flipped: Case, by_rate: Rows, seed: int) -> Evidence:
    r, c = flipped["law"].rate, flipped["law"].classes
    needs(0 < r < (c - 1) / c, "a flip rate between 0 and (c − 1)/c")
    guess = "the power 1 − r", (1 - r) * flipped["batch"].posterior.log()
    evidence = _limit_evidence(flipped, seed, guess, 1 - r * c / (c - 1))
    return _joined(evidence, dial=_columns(by_rate))


@chapter.claim(
    "assumptions-retraining",
    source="book",
    statement="Training on the broken law restores the Bayes rule for a scaled covariance and for "
    "flipped labels, and for none of the other four laws. LDA fitted to the prompt is misled only "
    "by covariances that vary by class and by flipped labels.",
    prediction="The error is under 0.002 where the rule is restored, and over 0.02 where it is "
    "not. Three classes, d = 5, N = M = 10⁸.",
)
def retraining(cases: list[Case]) -> Evidence:
    scores = {case["name"]: case["remaining"] for case in cases}
    tempered = [
        case["name"] for case in cases if isinstance(case["law"], ScaledCovariance | FlippedLabels)
    ]
    mended = {"retrained": set(tempered), "LDA estimated": scores.keys() - {"by class", "flips"}}

    def judged(method: str, name: str, works: bool) -> Comparison:
        error = scores[name].error[method]
        if works:
            return Comparison(f"{name}: error, {method}", error, "<", 0.002)
        return Comparison(f"{name}: error, {method}", error, ">", 0.02)

    verdicts = [judged(how, name, name in mended[how]) for how in mended for name in scores]
    rise = scores["priors"].error_gap["retrained", "transformer"]
    return Evidence(
        comparisons=[*verdicts, Comparison("priors: rise in error on retraining", rise, ">", 0)],
        controls=[judged("transformer", name, True) for name in tempered],
    )
