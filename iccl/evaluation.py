"""How far a predictor is from the Bayes rule, and how often it is right."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from iccl import _checks as check
from iccl._runtime import derive_seed
from iccl.batches import Batch, Summary, TaskLaw, chunks
from iccl.estimate import CHEAP_GROWTH, GROWTH, SAMPLE, Estimate, few_carry, widened
from iccl.predictors import AnyPredictor, TruePosterior, needs_of, predict

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Scores:
    """Several predictors' results on the same prompts, by name.

    Attributes:
        error: Total-variation distance to the true posterior.
        accuracy: The chance that the most probable class is the query's. Ties are split evenly.
        error_gap: ``error_gap[a, b]`` is a's error minus b's, with its paired standard error.
        accuracy_gap: The same for accuracy.
    """

    error: dict[str, Estimate]
    accuracy: dict[str, Estimate]
    error_gap: dict[tuple[str, str], Estimate]
    accuracy_gap: dict[tuple[str, str], Estimate]

    def to_frame(self) -> "DataFrame":
        """A row for each predictor: its error and accuracy, each with a ``_stderr`` column."""
        from pandas import DataFrame

        columns = {
            score + suffix: {name: getattr(one, part) for name, one in getattr(self, score).items()}
            for score in ("error", "accuracy")
            for part, suffix in (("mean", ""), ("stderr", "_stderr"))
        }
        return DataFrame(columns).rename_axis("predictor")


def total_variation(p: Tensor, q: Tensor) -> Tensor:
    """Half the L1 distance between the probabilities `p` and `q`, along the last axis."""
    return (p - q).abs().sum(-1) / 2


def expected_accuracy(prediction: Tensor, posterior: Tensor) -> Tensor:
    """The true probability of the predicted class: accuracy, without the noise of a drawn label."""
    best = prediction == prediction.amax(-1, keepdim=True)
    return (posterior * best).sum(-1) / best.sum(-1)


class _Tally:
    """Running sums of one score, from 0 to 1, for several predictors on the same prompts."""

    def __init__(self, names: list[str]) -> None:
        self.names, self.count, k = names, 0, len(names)
        self.total = torch.zeros(k, dtype=torch.float64)
        self.products = torch.zeros(k, k, dtype=torch.float64)
        # Σ|a − b| and Σ(a − b)², where a is a predictor's score, and b is another's, 0 or 1.
        self.distances = torch.zeros(k, k + 2, dtype=torch.float64)
        self.squares = torch.zeros(k, k + 2, dtype=torch.float64)

    def add(self, scores: Tensor) -> None:
        """Take in `scores`, (predictors, prompts, queries). A prompt is one observation."""
        values = scores.detach().mean(-1).cpu().double()
        self.count += values.shape[1]
        self.total += values.sum(-1)
        self.products += values @ values.T
        others = torch.cat([values, torch.zeros_like(values[:1]), torch.ones_like(values[:1])])
        for i, own in enumerate(values):
            self.distances[i] += (own - others).abs().sum(-1)
            self.squares[i] += (own - others).square().sum(-1)

    def thin(self) -> set[str]:
        """The predictors whose distance from a score of 0, or of 1, is carried by few prompts."""
        few = few_carry(self.distances, self.squares, self.count)[:, -2:].any(-1)
        return {name for name, flag in zip(self.names, few, strict=True) if flag}

    def estimates(
        self, thin: set[str], identical: Tensor
    ) -> tuple[dict[str, Estimate], dict[tuple[str, str], Estimate]]:
        """Each mean and each paired gap. Those that few prompts carry get wider errors.

        `identical[i, j]` says that two predictors are the same rule, so that their gap is exact.
        """
        means = self.total / self.count
        covariance = (self.products / self.count - means.outer(means)) / (self.count - 1)
        thin_gap = few_carry(self.distances, self.squares, self.count) & ~identical

        def estimate(weights: Tensor, widen: bool) -> Estimate:
            variance = max(0, float(weights @ covariance @ weights))
            found = Estimate(float(weights @ means), math.sqrt(variance))
            return widened(found, self.count) if widen else found

        unit, own, gaps = torch.eye(len(means), dtype=torch.float64), {}, {}
        for i, a in enumerate(self.names):
            own[a] = estimate(unit[i], a in thin)
            for j, b in enumerate(self.names):
                if i != j:
                    widen = a in thin or b in thin or bool(thin_gap[i, j])
                    gaps[a, b] = estimate(unit[i] - unit[j], widen)
        return own, gaps


def _answers(predictors: Mapping[str, AnyPredictor], batch: Batch) -> Tensor:
    """Probabilities, (predictors, prompts, queries, classes)."""
    return torch.stack(
        [
            check.array(f"The output of {name!r}", predict(predictor, batch))
            for name, predictor in predictors.items()
        ]
    )


def compare(
    predictors: Mapping[str, AnyPredictor],
    tasks: TaskLaw,
    *,
    prompt_length: int,
    seed: int = 0,
    prompts: int | None = None,
    queries: int = 1,
) -> Scores:
    """Score named predictors on the same fresh prompts, in memory that does not grow with them.

    Class sums stand in for whole prompts if every predictor and the tasks allow it. The prompts
    are independent of those that :func:`train` draws from the same seed.

    Where the classes barely overlap, a few rare prompts carry a mean, and its usual standard error
    is far too small. So if about 25 or fewer of n prompts carry a score or a gap, its standard
    error is widened to 1/n or more, which allows for the prompts that were too rare to be drawn.

    Args:
        predictors: Names and predictors.
        tasks: The tasks to test on.
        prompt_length: The test length M.
        seed: Fixes the prompts.
        prompts: How many to draw. By default 20,000, doubled while few of them carry a predictor's
            error: up to 640,000 if class counts and sums are all that is drawn, or else 80,000.
        queries: Queries for each prompt. Standard errors treat each prompt as one observation.
    """
    if not isinstance(predictors, Mapping) or not predictors:
        raise TypeError(f"predictors={predictors!r} names none; pass {{'name': predictor, ...}}.")
    count = SAMPLE if prompts is None else check.whole("prompts", prompts, 2)
    length, queries = check.whole("prompt_length", prompt_length), check.whole("queries", queries)
    seed, needs = derive_seed(check.whole("seed", seed, 0), "test"), needs_of(*predictors.values())
    oracles = {name for name, one in predictors.items() if isinstance(one, TruePosterior)}
    error, accuracy = _Tally(list(predictors)), _Tally(list(predictors))
    doubt = 0.0  # how many mistakes the Bayes rule is expected to make on these prompts
    while True:
        for batch in chunks(
            tasks, prompts=count, prompt_length=length, seed=seed, queries=queries, needs=needs
        ):
            answers = _answers(predictors, batch)
            error.add(total_variation(answers, batch.posterior))
            accuracy.add(expected_accuracy(answers, batch.posterior))
            doubt += (1 - batch.posterior.amax(-1)).mean(-1).sum().item()
        thin = error.thin() - oracles  # the oracle's error is exactly zero
        growth = CHEAP_GROWTH if isinstance(batch, Summary) and not needs else GROWTH
        can_grow = prompts is None and error.count < growth * SAMPLE
        if not (thin and can_grow and doubt > 0.01):  # with less doubt, no growth would be enough
            break
        count, seed = error.count, derive_seed(seed, "more")
    identical = error.distances == 0
    errors, error_gaps = error.estimates(thin, identical)
    accuracies, accuracy_gaps = accuracy.estimates(accuracy.thin(), identical)
    return Scores(errors, accuracies, error_gaps, accuracy_gaps)


def inference_error(
    predictor: AnyPredictor,
    tasks: TaskLaw,
    *,
    prompt_length: int,
    seed: int = 0,
    prompts: int | None = None,
    queries: int = 1,
) -> Estimate:
    r"""The total variation :math:`\frac12 \sum_k |\hat y_k - \pi_k|` to the true posterior.

    It is averaged over tasks, prompts and queries. `predictor` is a module or a function from
    examples, labels and queries to probabilities. The other arguments are those of :func:`compare`.
    """
    named = {"predictor": predictor}
    scores = compare(
        named, tasks, prompt_length=prompt_length, seed=seed, prompts=prompts, queries=queries
    )
    return scores.error["predictor"]
