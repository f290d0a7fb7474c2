"""Claims of "When the assumptions break": each law's limit, and the error that remains."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from iccl import shifts
from iccl._runtime import derive_seed
from iccl.attention import OneLayerTransformer
from iccl.batches import Summary
from iccl.claims import Comparison, Evidence, claim
from iccl.evaluation import Estimate, Scores, compare, expected_accuracy, total_variation
from iccl.lda import LDA
from iccl.mixtures import MixtureLaw
from iccl.predictors import TruePosterior, predict
from iccl.training.train import train

DIM, CLASSES = 5, 3
LENGTHS = (25, 100, 400, 1600, 6400, 25_600)
VERY_LONG = 10**8
SETTING = "Three classes, d = 5, Λ = I, W = cΛ⁻¹, M = 10⁸."
PRIORS = (4 / 7, 2 / 7, 1 / 7)
BECAUSE = "the theorem's bound on the distance to the limit at this M"


def _products(batch: Summary) -> Tensor:
    """μ_kᵀ Λ⁻¹ q, (prompts, queries, classes)."""
    assert batch.means is not None
    return batch.queries @ batch.means.mT


def _tempered(power: float) -> Callable[[Summary], Tensor]:
    return lambda batch: power * batch.posterior.log()


def _tilted(batch: Summary) -> Tensor:
    assert batch.means is not None
    return batch.posterior.log() + batch.means.square().sum(-1)[:, None] / 2


@dataclass(frozen=True)
class _Case:
    """A broken law, the logits that theory predicts in the limit, and a plausible wrong guess."""

    law: MixtureLaw
    limit: Callable[[Summary], Tensor]
    guess_name: str = "the Bayes rule"
    guess: Callable[[Summary], Tensor] = _tempered(1)


CASES = {
    "norms": _Case(shifts.UnequalNorms(DIM, CLASSES), _tilted),
    "4Λ": _Case(shifts.ScaledCovariance(DIM, CLASSES), _tempered(4), "the power √s", _tempered(2)),
    "by task": _Case(shifts.VaryingCovariance(DIM, CLASSES, by="task"), _products),
    "by class": _Case(shifts.VaryingCovariance(DIM, CLASSES, by="class"), _products),
    "priors": _Case(
        shifts.UnequalPriors(DIM, CLASSES, priors=PRIORS),
        lambda batch: CLASSES * torch.tensor(PRIORS, dtype=torch.float64) * _products(batch),
        "priors are ignored",
        _products,
    ),
    "flips": _Case(
        shifts.FlippedLabels(DIM, CLASSES, rate=0.2),
        _tempered(0.7),
        "the power 1 − r",
        _tempered(0.8),
    ),
}


def _layer() -> OneLayerTransformer:
    return OneLayerTransformer(dim=DIM, classes=CLASSES, weight=CLASSES * torch.eye(DIM))


@cache
def _retrained(seed: int, name: str) -> torch.nn.Module:
    """The layer trained on the broken law itself, with prompts long enough to be exact."""
    options: dict[str, Any] = {"prompt_length": VERY_LONG, "method": "newton", "prompts": 10_000}
    return train(CASES[name].law, seed=seed, **options).model


@cache
def _scores(seed: int, name: str, length: int) -> Scores:
    predictors: dict[str, Any] = {
        "transformer": _layer(),
        "retrained": _retrained(seed, name),
        "LDA estimated": LDA(classes=CLASSES, priors="counts"),
        "Bayes rule": TruePosterior(),
    }
    stream, prompts = derive_seed(seed, name, length), 20_000 if length == VERY_LONG else 4000
    law = CASES[name].law
    return compare(predictors, law, prompt_length=length, seed=stream, prompts=prompts, queries=4)


@cache
def _bound(seed: int, name: str) -> float:
    """√(E (xᵀWq)² / 8M), which bounds the layer's distance to its limit."""
    one = CASES[name].law.sample(prompts=20_000, prompt_length=1, seed=derive_seed(seed, "bound"))
    scores = CLASSES * (one.examples * one.queries).sum(-1)
    return math.sqrt(float(scores.square().mean()) / (8 * VERY_LONG))


def _limit_evidence(seed: int, name: str, *, power: float | None = None) -> Evidence:
    """The layer reaches the predicted limit, and is left with that limit's error.

    If the limit is the posterior to a `power`, it keeps its accuracy too.
    """
    case, scores = CASES[name], _scores(seed, name, VERY_LONG)
    batch = case.law.sample_summary(
        prompts=40_000, prompt_length=VERY_LONG, seed=derive_seed(seed, "limit", name)
    )
    answers, limit = predict(_layer(), batch), case.limit(batch).softmax(-1)
    near: dict[str, Any] = {"allowance": _bound(seed, name), "because": BECAUSE}

    def distance(a: Tensor, b: Tensor) -> Estimate:
        return Estimate.of(total_variation(a, b)[:, 0])

    floor = distance(limit, batch.posterior)
    lost = scores.accuracy_gap["Bayes rule", "transformer"]
    accuracy = Comparison(f"{name}: accuracy lost", lost, ">", 0)
    if power is not None:
        slack = 2 * near["allowance"] / power
        reason = "for accuracy, twice that bound for the logits divided by the power"
        accuracy = Comparison(accuracy.name, lost, "=", 0, allowance=slack, because=reason)
    wrong = distance(answers, case.guess(batch).softmax(-1))
    errors = [_scores(seed, name, M).error for M in LENGTHS]
    return Evidence(
        comparisons=[
            Comparison(f"{name}: distance to the limit", distance(answers, limit), "=", 0, **near),
            Comparison(f"{name}: error", scores.error["transformer"], "=", floor, **near),
            Comparison(f"{name}: the limit's error", floor, ">", 0),
            accuracy,
        ],
        controls=[Comparison(f"{name}: {case.guess_name}", wrong, "=", 0, **near)],
        data={
            name: {
                "lengths": LENGTHS,
                "error": {
                    method: [one[method] for one in errors]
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


def _dial(
    seed: int, values: Any, law: Callable[[float], MixtureLaw], power: Callable[[float], float]
) -> dict[str, Any]:
    """Error and accuracy along a family of laws: measured at M = 25,600, and as π to a power."""
    rows = []
    for value in values:
        batch = law(value).sample_summary(
            prompts=4000, prompt_length=LENGTHS[-1], seed=derive_seed(seed, "dial"), queries=4
        )
        answers = {
            "measured": predict(_layer(), batch),
            "predicted": _tempered(power(value))(batch).softmax(-1),
        }
        rows.append(
            {
                f"{how} {what}": Estimate.of(score(answer, batch.posterior).mean(-1))
                for how, answer in answers.items()
                for what, score in {"error": total_variation, "accuracy": expected_accuracy}.items()
            }
        )
    return {"values": values} | {key: [row[key] for row in rows] for key in rows[0]}


@claim(
    "assumptions-unequal-norms",
    source="A",
    chapter="assumptions",
    statement="With class means of unequal norm, one layer fails.",
    prediction="For independent standard normal means its error stays above 0.1 however long the "
    "prompt, at W = cΛ⁻¹ and after training. Three classes, d = 5, M = 10⁸.",
)
def unequal_norms(seed: int) -> Evidence:
    errors = _scores(seed, "norms", VERY_LONG).error
    stalls = {name: Comparison(f"error, {name}", one, ">", 0.1) for name, one in errors.items()}
    return Evidence(
        comparisons=[stalls["transformer"], stalls["retrained"]], controls=[stalls["LDA estimated"]]
    )


@claim(
    "assumptions-norms-limit",
    source="book",
    chapter="assumptions",
    statement="With unequal norms the layer tends to the Bayes rule for the wrong priors, "
    "proportional to exp(½ μᵀΛ⁻¹μ).",
    prediction=f"It reaches that limit, has its error, and loses accuracy. {SETTING}",
)
def norms_limit(seed: int) -> Evidence:
    return _limit_evidence(seed, "norms")


@claim(
    "assumptions-scaled-noise",
    source="book",
    chapter="assumptions",
    statement="At the test covariance sΛ the layer tends to the posterior raised to the power s: "
    "wrong probabilities, but the Bayes rule's decisions.",
    prediction=f"At s = 4 it reaches that limit, has its error, and loses no accuracy. {SETTING}",
)
def scaled_noise(seed: int) -> Evidence:
    def law(s: float) -> MixtureLaw:
        return shifts.ScaledCovariance(DIM, CLASSES, scale=s)

    dial = _dial(seed, np.geomspace(0.25, 16, 13), law, lambda s: s)
    return _joined(_limit_evidence(seed, "4Λ", power=4), dial=dial)


@claim(
    "assumptions-varying-covariance",
    source="book",
    chapter="assumptions",
    statement="When the covariance varies by task or by class, the layer tends to the rule for the "
    "training covariance, which has both the wrong probabilities and the wrong boundaries.",
    prediction="With variances from ¼ to 4 it reaches that limit, has its error, and loses "
    f"accuracy. {SETTING}",
)
def varying_covariance(seed: int) -> Evidence:
    names = ("by task", "by class")
    return _joined(*(_limit_evidence(seed, name) for name in names))


@claim(
    "assumptions-unequal-priors",
    source="book",
    chapter="assumptions",
    statement="With unequal priors the layer multiplies each logit by c times the class's prior, "
    "where the Bayes rule adds the prior's logarithm.",
    prediction="With priors 4/7, 2/7 and 1/7 it reaches that limit, has its error, and loses "
    f"accuracy. {SETTING}",
)
def unequal_priors(seed: int) -> Evidence:
    return _limit_evidence(seed, "priors")


@claim(
    "assumptions-flipped-labels",
    source="book",
    chapter="assumptions",
    statement="With labels flipped at the rate r the layer tends to the posterior raised to the "
    "power 1 − rc/(c − 1). While that is positive it keeps the Bayes rule's decisions.",
    prediction=f"At r = 0.2 it reaches that limit, has its error, and loses no accuracy. {SETTING}",
)
def flipped_labels(seed: int) -> Evidence:
    def law(r: float) -> MixtureLaw:
        return shifts.FlippedLabels(DIM, CLASSES, rate=r)

    dial = _dial(seed, np.linspace(0, 1, 21), law, lambda r: 1 - r * CLASSES / (CLASSES - 1))
    return _joined(_limit_evidence(seed, "flips", power=0.7), dial=dial)


@claim(
    "assumptions-retraining",
    source="book",
    chapter="assumptions",
    statement="Training on the broken law restores the Bayes rule for a scaled covariance and for "
    "flipped labels, and for none of the other four laws. LDA fitted to the prompt is misled only "
    "by covariances that vary by class and by flipped labels.",
    prediction="The error is under 0.002 where the rule is restored, and over 0.02 where it is "
    "not. Three classes, d = 5, N = M = 10⁸.",
)
def retraining(seed: int) -> Evidence:
    mended = {
        "retrained": {"4Λ", "flips"},
        "LDA estimated": {"norms", "4Λ", "by task", "priors"},
    }

    def judged(method: str, name: str, works: bool) -> Comparison:
        error = _scores(seed, name, VERY_LONG).error[method]
        if works:
            return Comparison(f"{name}: error, {method}", error, "<", 0.002)
        return Comparison(f"{name}: error, {method}", error, ">", 0.02)

    verdicts = [judged(how, name, name in mended[how]) for how in mended for name in CASES]
    rise = _scores(seed, "priors", VERY_LONG).error_gap["retrained", "transformer"]
    return Evidence(
        comparisons=[*verdicts, Comparison("priors: rise in error on retraining", rise, ">", 0)],
        controls=[judged("transformer", name, True) for name in ("4Λ", "flips")],
    )
