"""The transformer and its rivals on the same prompts: three classes, five dimensions, Λ = I."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from torch import nn

from iccl._runtime import derive_seed
from iccl.baselines import LeastSquares, PerPrompt, learn_covariance, train_squared_loss
from iccl.evaluation import Estimate, Scores, compare
from iccl.lda import LDA
from iccl.predictors import TruePosterior
from iccl.shifts import ScaledCovariance
from iccl.tasks import GaussianMixtures
from iccl.training.train import train

DIM, CLASSES, TRAINING_LENGTH = 5, 3, 100
SCALES = (1, 4, 16)
LENGTHS = (6, 12, 25, 50, 100, 200, 400, 800, 1600)
#: scikit-learn fits one prompt at a time, so its rounds have fewer lengths and prompts.
FITTED_LENGTHS = (12, 25, 50, 100, 200)
FITTED = ("logistic regression", "kNN", "SVC")
TASKS = GaussianMixtures(DIM, CLASSES)


@cache
def trained(seed: int) -> dict[str, nn.Module]:
    """Everything that learns from the training prompts. All four see the same ones."""
    sample: dict[str, Any] = {"prompt_length": TRAINING_LENGTH, "seed": seed}
    learned = learn_covariance(TASKS, **sample)
    return {
        "transformer": train(TASKS, method="newton", **sample).model,
        "squared-loss attention": train_squared_loss(TASKS, **sample),
        "LDA learned": LDA(classes=CLASSES, covariance=learned),
        "least squares learned": LeastSquares(classes=CLASSES, covariance=learned),
    }


def _batched(seed: int, law: ScaledCovariance) -> dict[str, Any]:
    return trained(seed) | {
        "LDA given Λ": LDA(classes=CLASSES, covariance=law.covariance),
        "LDA estimated": LDA(classes=CLASSES),
        "least squares given Λ": LeastSquares(classes=CLASSES, covariance=law.covariance),
        "least squares estimated": LeastSquares(classes=CLASSES),
        "Bayes rule": TruePosterior(),
    }


@cache
def batched_round(seed: int, scale: int, length: int) -> Scores:
    """The methods that run on summaries, tested at the covariance `scale` × Λ."""
    law = ScaledCovariance(DIM, CLASSES, scale=scale)
    stream = derive_seed(seed, "batched", scale, length)
    return compare(
        _batched(seed, law), law, prompt_length=length, seed=stream, prompts=6000, queries=8
    )


@cache
def fitted_round(seed: int, scale: int, length: int) -> Scores:
    """The same methods with scikit-learn's three, on fewer prompts with many queries each."""
    from sklearn import config_context
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.svm import SVC

    estimators = [
        LogisticRegression(max_iter=1000),
        KNeighborsClassifier(),
        CalibratedClassifierCV(SVC(), ensemble=False, cv=2),
    ]
    law = ScaledCovariance(DIM, CLASSES, scale=scale)
    predictors = _batched(seed, law) | {
        name: PerPrompt(one, classes=CLASSES) for name, one in zip(FITTED, estimators, strict=True)
    }
    stream, prompts = derive_seed(seed, "fitted", scale, length), 64 if scale == 1 else 20
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return compare(
            predictors, law, prompt_length=length, seed=stream, prompts=prompts, queries=64
        )


def lead(scores: Scores, rival: str, score: str = "error") -> Estimate:
    """How far the transformer is ahead of a rival, with its paired standard error."""
    if score == "error":
        return scores.error_gap[rival, "transformer"]
    return scores.accuracy_gap["transformer", rival]


def average(estimates: Sequence[Estimate]) -> Estimate:
    """The mean of independent estimates."""
    count = len(estimates)
    spread = sum(one.stderr**2 for one in estimates) ** 0.5
    return Estimate(sum(one.mean for one in estimates) / count, spread / count)


def results(seed: int, *, fitted: bool) -> dict[str, Any]:
    """Every round, for figures: ``["1"]["error"][name]`` is a list over ``["lengths"]``."""
    play, lengths = (fitted_round, FITTED_LENGTHS) if fitted else (batched_round, LENGTHS)
    found: dict[str, Any] = {"lengths": lengths}
    for scale in SCALES:
        rounds = [play(seed, scale, M) for M in lengths]
        names, table = list(rounds[0].error), found.setdefault(str(scale), {})
        for score in ("error", "accuracy"):
            table[score] = {name: [getattr(one, score)[name] for one in rounds] for name in names}
            table[f"{score} lead"] = {
                name: [lead(one, name, score) for one in rounds]
                for name in names
                if name != "transformer"
            }
    return found
