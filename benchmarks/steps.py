"""A training step on fresh prompts, beside a whole-prompt step and beside its random numbers."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import iccl
from benchmarks.measure import Row, peak_megabytes, seconds

DIM, BATCH, STEPS = 20, 512, 100


def train(classes: int, length: int) -> None:
    """`STEPS` steps through the public interface, set-up and the final test included."""
    tasks = iccl.GaussianMixtures(DIM, classes)
    options: dict = {"method": "mini-batch", "prompts": BATCH, "steps": STEPS, "step_size": 0.1}
    with warnings.catch_warnings(
        action="ignore", category=iccl.TrainingWarning
    ):  # it is unfinished
        iccl.train(tasks, prompt_length=length, **options)


def whole_prompt_steps(classes: int, length: int, steps: int) -> None:
    """The same step from whole prompts: batched matrix products and autograd, in float64."""
    tasks = iccl.GaussianMixtures(DIM, classes)
    W = torch.zeros(DIM, DIM, dtype=torch.float64, requires_grad=True)
    for step in range(steps):
        batch = tasks.sample(prompts=BATCH, prompt_length=length, seed=step)
        S = torch.nn.functional.one_hot(batch.labels, classes).double().mT @ batch.examples / length
        logits = (batch.queries @ W.T @ S.mT)[:, 0]
        (gradient,) = torch.autograd.grad(
            torch.nn.functional.cross_entropy(logits, batch.query_labels[:, 0]), W
        )
        W.data -= 0.1 * gradient


def draws(classes: int, length: int) -> None:
    """Only the random numbers of `STEPS` steps: means, sums, query, label and counts."""
    rng, priors = np.random.default_rng(0), np.full(classes, 1 / classes)
    for _ in range(STEPS):
        rng.standard_normal((BATCH, 2 * classes + 1, DIM))
        rng.integers(classes, size=BATCH)
        rng.multinomial(length, priors, size=BATCH)


def rows() -> Iterator[Row]:
    """The table's rows."""
    for c, N in ((2, 100), (2, 1000), (5, 100), (5, 1000)):
        count = 1000 // N + 1
        ours, whole = seconds(partial(train, c, N), partial(whole_prompt_steps, c, N, count))
        ours, whole = ours / STEPS, whole / count
        found = f"{whole / ours:.1f}× faster ({1e3 * ours:.2f} ms, {1e3 * whole:.1f} ms)"
        yield f"Step, c = {c}, N = {N:,}, beside whole prompts", found
    for c in (2, 5):
        ours, floor, long = seconds(
            partial(train, c, 100), partial(draws, c, 100), partial(train, c, 10**6)
        )
        work = f"Step, c = {c}, N = 100, beside its random numbers"
        yield work, f"{ours / floor:.2f}× the time"
        work = f"Step, c = {c}, N = 1,000,000, beside N = 100"
        yield work, f"{long / ours:.2f}× the time"
    code = (
        "import warnings; warnings.simplefilter('ignore', iccl.TrainingWarning); "
        "iccl.train(iccl.GaussianMixtures(20, 5), prompt_length={}, method='mini-batch', steps=100)"
    )
    short, long = (peak_megabytes(code.format(N)) for N in (100, 10**6))
    yield "The same, peak memory", f"{long:.0f} MB, {short:.0f} MB"
