"""Claims of the chapter on the linear block: what training finds, with and without each part."""

from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch import nn

from iccl._runtime import derive_seed
from iccl.claims import Comparison, Evidence, claim
from iccl.evaluation import Estimate
from iccl.papers.linear_block import (
    GradientStep,
    LinearTransformerBlock,
    best_attention,
    fit,
    gradient_flow,
    least_risk,
    optimal_step,
    risk,
    running_example,
    sampled_risk,
)

CHAPTER, M = "linear-block", 20
STRENGTHS = [0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8]
SOLVED: dict[str, Any] = {"allowance": 1e-5, "because": "10⁻⁵ for where the optimiser stops"}


def _excess(model: nn.Module, strength: float) -> float:
    """The exact risk above the least that any block has."""
    tasks = running_example(strength)
    return risk(model, tasks, prompt_length=M).item() - least_risk(tasks, prompt_length=M)


@cache
def _attention(strength: float, seed: int, scratchpad: str | None = None) -> nn.Module:
    tasks = running_example(strength)
    return best_attention(tasks, prompt_length=M, scratchpad=scratchpad, seed=seed)


@cache
def _block(strength: float, seed: int, **options: Any) -> float:
    """The least excess that L-BFGS finds from several starts, since a start can stall."""
    starts = (
        LinearTransformerBlock(dim=4, scale=0.05, seed=derive_seed(seed, k), **options)
        for k in range(6 if "key_dim" in options else 3)
    )
    runs = (fit(start, running_example(strength), prompt_length=M, steps=400) for start in starts)
    return min(_excess(run.model, strength) for run in runs)


@claim(
    "block-gap",
    source="D",
    chapter=CHAPTER,
    statement="When the tasks' mean β* is not zero, attention alone has an error that no weights "
    "remove, and the block does not.",
    prediction="In the running example at M = 20, the best LSA of six starts exceeds the least "
    "risk by more than our bound |β*|²_H / (M + 1), for |β*|_H from 0.25 to 8, and by nothing at "
    "β* = 0. At |β*|_H = 3 the literal layer shows that risk on sampled prompts, a trained block "
    "has no excess, and the best GD-β with β = 0 has more than LSA.",
)
def gap(seed: int) -> Evidence:
    gaps = [_excess(_attention(s, seed), s) for s in STRENGTHS]
    from_zero = []
    for s in STRENGTHS:
        tasks = running_example(s)
        least, mean = least_risk(tasks, prompt_length=M), tasks.task_mean
        # A step from β = 0 feels only the second moment of w.
        merged = replace(tasks, task_covariance=tasks.task_covariance + mean.outer(mean))
        from_zero.append(least_risk(merged, prompt_length=M) - least)
    at, tasks = STRENGTHS.index(3), running_example(3)
    found = sampled_risk(_attention(3, seed), tasks, prompt_length=M, seed=seed)
    sampled = Estimate(found.mean - least_risk(tasks, prompt_length=M), found.stderr)
    ratio = min(one / s**2 for one, s in zip(gaps, STRENGTHS, strict=True))
    bound = Comparison("least excess of LSA over |β*|²_H", ratio, ">", 1 / (M + 1))
    literal = Comparison("sampled excess of LSA", sampled, "=", gaps[at])
    return Evidence(
        comparisons=[
            bound,
            literal,
            Comparison("LSA's excess at β* = 0", _excess(_attention(0, seed), 0), "=", 0, **SOLVED),
            Comparison("a trained block's excess", _block(3, seed), "=", 0, **SOLVED),
            Comparison("excess of the best step from β = 0", from_zero[at], ">", gaps[at]),
        ],
        controls=[
            literal.against("LSA reaches the least risk", 0),
            replace(bound, name="the bound binds the block too", measured=_block(3, seed) / 9),
        ],
        data={"strengths": STRENGTHS, "attention": gaps, "zero": from_zero},
    )


@claim(
    "block-flow",
    source="D",
    chapter=CHAPTER,
    statement="Gradient flow on GD-β finds the optimum, although the risk is not convex.",
    prediction="In the running example with |β*|_H = 2 and M = 20, five random starts of sizes 0.1 "
    "to 3 are within 10⁻⁶ of (β*, Γ*) at time 400. The risk at the middle of one chord is above "
    "the mean of its ends.",
)
def flow(seed: int) -> Evidence:
    tasks, generator = running_example(2), torch.Generator().manual_seed(seed)
    best, times = optimal_step(tasks, prompt_length=M), torch.logspace(-3, 2.60206, 50)
    Gamma = best.preconditioner.detach()
    ends, excess = [], []
    for size in (0.1, 0.3, 1, 2, 3):
        draws = size * torch.randn(5, 4, generator=generator)
        start = GradientStep(dim=4, start=draws[0], preconditioner=draws[1:])
        path = gradient_flow(start, tasks, prompt_length=M, times=times)
        ends.append(path[-1])
        excess.append([_excess(step, 2) for step in path])

    def farthest(name: str, beta: torch.Tensor, Gamma: torch.Tensor) -> Comparison:
        misses = [(end.start - beta).norm() + (end.preconditioner - Gamma).norm() for end in ends]
        return Comparison(name, torch.stack(misses).max(), "<", 1e-6)

    left, middle, right = (
        _excess(GradientStep(dim=4, start=a * tasks.task_mean, preconditioner=b * Gamma), 2)
        for a, b in [(1, -1), (6, 0), (11, 1)]
    )
    return Evidence(
        comparisons=[
            farthest("largest distance from (β*, Γ*)", tasks.task_mean, Gamma),
            Comparison("excess at a chord's middle", middle, ">", (left + right) / 2),
        ],
        controls=[farthest("it ends at (β*, H⁻¹)", tasks.task_mean, tasks.covariance.inverse())],
        data={"times": times, "excess": excess},
    )


@claim(
    "block-training",
    source="D",
    chapter=CHAPTER,
    statement="A block trained from a random start approaches the optimal GD-β as a function.",
    prediction="In the running example with |β*|_H = 2 and M = 20, three random starts each take "
    "3,000 steps of plain gradient descent on all six matrices. For the one that ends with the "
    "least risk, the mean squared difference from the optimal answers on 4,000 prompts is under "
    "10⁻⁴. At step 100 it equals the exact excess risk.",
)
def training(seed: int) -> Evidence:
    tasks, steps = running_example(2), [0, 10, 20, 35, 60, 100, 200, 350, 600, 1000, 2000, 3000]
    inputs = tasks.sample(prompts=4000, prompt_length=M, seed=seed).inputs
    wanted = optimal_step(tasks, prompt_length=M)(*inputs).detach()[:, 0]

    def descend(k: int) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """The risk at every step from start k, and the answers at the chosen steps."""
        seen = []

        def observe(t: int, model: nn.Module) -> None:
            if t in steps:
                seen.append(model(*inputs).detach()[:, 0])

        start = LinearTransformerBlock(dim=4, scale=0.2, seed=derive_seed(seed, k))
        run = fit(start, tasks, prompt_length=M, step_size=0.01, steps=steps[-1], observe=observe)
        return run.history.loss, seen

    # About one start in fifty is still on a plateau after the last step.
    losses, answers = min(map(descend, range(3)), key=lambda run: float(run[0][-1]))
    excess = losses - least_risk(tasks, prompt_length=M)
    distance = [Estimate.of((one - wanted) ** 2) for one in answers]
    newton = GradientStep(dim=4, start=tasks.task_mean, preconditioner=tasks.covariance.inverse())
    other = Estimate.of((answers[-1] - newton(*inputs)[:, 0]) ** 2)
    return Evidence(
        comparisons=[
            Comparison("squared difference at the end", distance[-1], "<", 1e-4),
            Comparison("squared difference at step 100", distance[5], "=", excess[100]),
        ],
        controls=[Comparison("it approaches a Newton step from β*", other, "<", 1e-4)],
        data={
            "steps": steps,
            "distance": distance,
            "excess": excess,
            "optimal": wanted[:200],
            "answers": torch.stack(answers)[:, :200],
        },
    )


@claim(
    "block-skip",
    source="D",
    chapter=CHAPTER,
    statement="The MLP and the skip connection are both needed, and a constant scratchpad token "
    "hardly helps.",
    prediction="In the running example with |β*|_H = 3 and M = 20, a block with no skip connection "
    "ends at the risk of the best LSA. With a token of ones, LSA keeps over 80% of its excess at "
    "|β*|_H = 1, 3 and 8.",
)
def skip(seed: int) -> Evidence:
    alone = _excess(_attention(3, seed), 3)
    same = Comparison("excess with no skip", _block(3, seed, skip=False), "=", alone, **SOLVED)

    def kept(s: float, scratchpad: str, name: str) -> Comparison:
        share = _excess(_attention(s, seed, scratchpad), s) / _excess(_attention(s, seed), s)
        return Comparison(name, share, ">", 0.8)

    return Evidence(
        comparisons=[same, *(kept(s, "token", f"share kept at |β*|_H = {s}") for s in (1, 3, 8))],
        controls=[
            same.against("the MLP alone is enough", 0),
            kept(3, "learned", "a learned token hardly helps either"),
        ],
        data={
            "block": _block(3, seed),
            "attention": alone,
            "no skip": same.measured,
            "token": _excess(_attention(3, seed, "token"), 3),
        },
    )


@claim(
    "block-variants",
    source="book",
    chapter=CHAPTER,
    statement="Keys of k < d entries keep only the k most useful directions. Merged matrices and a "
    "value of one entry cost nothing. A learned scratchpad token can replace the MLP, and a row "
    "of ones can replace part of it.",
    prediction="In the running example with |β*|_H = 3 and M = 20, the best of several starts has "
    "the excess that the eigenvalues of P²Ω⁻¹ predict for k = 1, 2 and 3, and none in the three "
    "free cases. A row of ones leaves between a tenth and nine tenths of LSA's excess.",
)
def variants(seed: int) -> Evidence:
    tasks = running_example(3)
    least = least_risk(tasks, prompt_length=M)
    predicted = {k: least_risk(tasks, prompt_length=M, key_dim=k) - least for k in (1, 2, 3)}
    found = {f"key {k}": _block(3, seed, key_dim=k) for k in predicted} | {
        "merged": _block(3, seed, merged=True),
        "value 1": _block(3, seed, value_dim=1),
        "learned": _excess(_attention(3, seed, "learned"), 3),
    }
    wanted = dict.fromkeys(found, 0.0) | {f"key {k}": value for k, value in predicted.items()}
    ends = [Comparison(f"excess, {k}", found[k], "=", wanted[k], **SOLVED) for k in found]
    found["row"] = _excess(_attention(3, seed, "row"), 3)
    share = found["row"] / _excess(_attention(3, seed), 3)
    return Evidence(
        comparisons=[
            *ends,
            Comparison("share that a row of ones leaves, from below", share, ">", 0.1),
            Comparison("share that a row of ones leaves, from above", share, "<", 0.9),
        ],
        controls=[ends[2].against("keys of d − 1 entries are enough", 0)],
        data={"found": found, "predicted": wanted},
    )
