"""Claims of the chapter on prompts, the Bayes rule and LDA."""

from itertools import combinations_with_replacement

import torch

from iccl import Estimate, FixedTask, GaussianMixtures
from iccl.claims import Comparison

from .._chapter import Chapter, Checks, Control
from ._comparisons import throughout
from ._laws import is_white
from ._slopes import Errors, levels_off, root_law

chapter = Chapter("prompts")


def _unbiased(task: FixedTask, seed: int) -> Checks:
    """The mean of Λ̂ against Λ, on prompts so short that its divisor matters."""
    size = {"prompts": 10_000, "prompt_length": 3 * task.classes, "seed": seed}
    routes = {
        "whole prompts": task.sample(**size).summarise(extras=["scatter"]),
        "drawn scatters": task.sample_summary(**size, extras=["scatter"]),
    }
    for name, batch in routes.items():
        freedom = batch.counts.sum(1) - (batch.counts > 0).sum(1)
        for i, j in combinations_with_replacement(range(task.dim), 2):
            entry = Estimate.of(batch.extra("scatter")[:, i, j] / freedom)
            label = f"estimate of Λ, entry {i + 1}{j + 1}, {name}"
            yield Comparison(label, entry, "=", task.covariance[i, j])


@chapter.claim(
    "bayes-accuracy",
    source="book",
    statement="For two equally likely classes at Mahalanobis distance Δ, the Bayes rule is right "
    "with probability Φ(Δ/2).",
    prediction="On 100,000 drawn queries at each Δ, with noise of correlation 0.8, the share "
    "classified correctly is Φ(Δ/2).",
)
def bayes_accuracy(accuracy: dict[str, dict[float, Estimate]]) -> Checks:
    for gap, best in accuracy["Bayes rule"].items():
        predicted = torch.special.ndtr(torch.tensor(gap / 2))
        yield Comparison(f"accuracy at Δ = {gap}", best, "=", predicted)
        name = f"the nearest mean in plain distance, Δ = {gap}"
        yield Control(Comparison(name, accuracy["nearest mean"][gap], "=", predicted))


@chapter.claim(
    "plug-in-rate",
    source="book",
    statement="On long prompts LDA's inference error falls as 1/√M, whether Λ is given or is "
    "estimated, without bias, from the prompt. With a wrong Λ the error levels off.",
    prediction="At d = 5 and c = 2 the log-log slope over M = 1,600 to 102,400 is −1/2, and above "
    "−0.1 for the wrong Λ. Estimating Λ raises the error at every M. On six examples of the "
    "opening task, the estimate averages to Λ.",
)
def plug_in_rate(tasks: GaussianMixtures, errors: Errors, one_task: FixedTask, seed: int) -> Checks:
    given, estimated, told = (
        root_law(f"slope, {name}", errors[name])
        for name in ("LDA given Λ", "LDA estimated", "LDA told Λ = I")
    )
    yield given
    yield estimated
    if not is_white(tasks):
        yield levels_off(told)
        yield Control(told)
    costs = {M: errors["LDA estimated"][M] / error for M, error in errors["LDA given Λ"].items()}
    yield throughout("error with Λ estimated over given", costs, ">", 1)
    yield from _unbiased(one_task, seed)
    yield Control(given.against("slope −1", -1))
