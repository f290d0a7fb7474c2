"""What the two chapters on deep models share: fresh prompts, and errors over training seeds.

Scores are kept as a table with a row for each training seed and a column for each test prompt.
A method that is not trained has one row. Tables from the same prompts subtract to paired gaps.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from iccl._runtime import derive_seed
from iccl.batches import Prompts
from iccl.claims._evidence import Comparison
from iccl.deep import pretrained
from iccl.evaluation import Estimate, total_variation
from iccl.lda import LDA
from iccl.predictors import AnyPredictor, TruePosterior, predict
from iccl.shifts import UnequalNorms, VaryingCovariance
from iccl.tasks import GaussianMixtures
from iccl.training.train import train

DIM, CLASSES, QUERIES = 5, 3, 24
SEEDS = (0, 1, 2)
PAPER, NORMS, COVARIANCES = "GaussianMixtures", "UnequalNorms", "VaryingCovariance"
LAWS = {PAPER: GaussianMixtures, NORMS: UnequalNorms, COVARIANCES: VaryingCovariance}
PROMPTS = {10: 400, 25: 400, 50: 200, 100: 400, 200: 100, 400: 60}  # by test length
MANY = 1000  # prompts, for the claims about small differences


@cache
def fresh(seed: int, law: str, length: int, prompts: int, classes: int) -> Prompts:
    """Test prompts. Their tasks and queries are the same at every length."""
    stream = derive_seed(seed, "deep", law)
    tasks = LAWS[law](DIM, classes)
    return tasks.sample(prompts=prompts, prompt_length=length, queries=QUERIES, seed=stream)


@cache
def encoders(**options: Any) -> list[nn.Module]:
    """The stored encoders with these options, one for each training seed."""
    return [pretrained(seed=seed, **options) for seed in SEEDS]


@cache
def one_layer(seed: int, tasks: str, length: int, classes: int) -> list[nn.Module]:
    """The paper's model at its minimiser."""
    law, stream = LAWS[tasks](DIM, classes), derive_seed(seed, "one layer")
    options: dict[str, Any] = {"method": "newton", "use_symmetry": tasks == PAPER}
    return [train(law, prompt_length=length, prompts=20_000, seed=stream, **options).model]


def lda(classes: int = CLASSES) -> list[nn.Module]:
    """LDA given Λ = I."""
    return [LDA(classes=classes, covariance=torch.eye(DIM))]


def answers(models: Sequence[AnyPredictor], batch: Prompts) -> Tensor:
    """Probabilities, (models, prompts, queries, classes)."""
    return torch.stack([predict(model, batch) for model in models])


def distance(first: Tensor, second: Tensor) -> Tensor:
    """The table of total-variation distances between answers."""
    return total_variation(first, second).mean(-1)


def errors(models: Sequence[AnyPredictor], batch: Prompts) -> Tensor:
    """The table of inference errors."""
    return distance(answers(models, batch), batch.posterior)


@dataclass(frozen=True)
class Trial:
    """The law and length that a model was trained on, and those that it is tested on."""

    trained: str = PAPER
    tested: str = PAPER
    N: int = 100
    M: int = 100
    classes: int = CLASSES
    depth: int = 3
    prompts: int | None = None

    def batch(self, seed: int) -> Prompts:
        """The test prompts."""
        return fresh(seed, self.tested, self.M, self.prompts or PROMPTS[self.M], self.classes)


@cache
def said(seed: int, method: str, trial: Trial) -> Tensor:
    """A method's answers in a trial."""
    c, law, N = trial.classes, trial.trained, trial.N
    models: dict[str, Callable[[], Sequence[AnyPredictor]]] = {
        "3-layer": lambda: encoders(tasks=law, prompt_length=N, classes=c, depth=trial.depth),
        "one-layer": lambda: one_layer(seed, law, N, c),
        "LDA given Λ": lambda: lda(c),
        "LDA estimated": lambda: [LDA(classes=c)],
        "LDA, counted priors": lambda: [LDA(classes=c, covariance=[1] * DIM, priors="counts")],
        "posterior": lambda: [TruePosterior()],
    }
    return answers(models[method](), trial.batch(seed))


def scores(seed: int, method: str, trial: Trial) -> Tensor:
    """The table of a method's inference errors in a trial."""
    return distance(said(seed, method, trial), trial.batch(seed).posterior)


def pooled(table: Tensor) -> Estimate:
    """A table's mean, with a standard error that counts both prompts and training seeds."""
    between = Estimate.of(table.mean(1)).stderr if len(table) > 1 else 0
    within = Estimate.of(table.mean(0))
    return Estimate(within.mean, math.hypot(within.stderr, between))


def ratio(top: Tensor, bottom: Tensor) -> Estimate:
    """The ratio of two tables' means, with its paired standard error to first order."""
    value = float(top.mean() / bottom.mean())
    return Estimate(value, pooled(top - value * bottom).stderr / float(bottom.mean()))


def below(name: str, lower: Tensor, higher: Tensor, factor: float = 1) -> Comparison:
    """The check that one table's mean is less than `factor` times another's."""
    return Comparison(name, ratio(lower, higher), "<", factor)


def averaged(table: Tensor) -> Tensor:
    """The runs' mean as one row, for a check on these very runs, whose spread is then no noise."""
    return table.mean(0, keepdim=True)


def spread(table: Tensor) -> dict[str, Any]:
    """What a figure shows of a table: its mean, and each training seed's."""
    return {"all": pooled(table), "seeds": table.mean(1)}
