"""Claims of the chapter on the linear block: what is optimal, and what training finds."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from iccl import Estimate
from iccl.claims import Comparison
from iccl.papers.linear_block import (
    GradientStep,
    RegressionTasks,
    least_risk,
    optimal_step,
    risk,
    sampled_risk,
)

from .._chapter import Chapter, Checks, Control, needs
from ._comparisons import between, hardest
from ._deep import DESCRIPTION, averaged, ratio

chapter = Chapter("linear-block")
SOLVED: dict[str, Any] = {"allowance": 1e-5, "because": "10⁻⁵ for where the optimiser stops"}

#: The best LSA's excess risk, by the kind of its scratchpad.
Pads = dict[str | None, float]


def _farthest(name: str, fit: dict[str, Any], predicted: Tensor) -> Comparison:
    """The fitted entry that is the most standard errors from its prediction."""
    entries = zip(fit["found"].flatten(), fit["stderr"].flatten(), predicted.flatten(), strict=True)
    return hardest(Comparison(name, one, "=", wanted, stderr=bar) for one, bar, wanted in entries)


@torch.enable_grad()
def _slope(name: str, tasks: RegressionTasks, M: int, start: Tensor, Gamma: Tensor) -> Comparison:
    """Whether the exact risk of GD-β is stationary at these weights."""
    step = GradientStep(dim=tasks.dim, start=start, preconditioner=Gamma)
    slopes = torch.autograd.grad(risk(step, tasks, prompt_length=M), list(step.parameters()))
    return Comparison(name, sum(one.norm() for one in slopes), "<", 1e-9)


@chapter.claim(
    "block-optimum",
    source="D",
    statement="The best GD-β starts at w̄ and has the preconditioner Γ* = ΨΛA⁻¹, for centred and "
    "for uncentred inputs.",
    prediction="In the running example at M = 5, with input mean 0 and (1, 1, 0, −1), least "
    "squares on 200,000 prompts recovers every entry of Γ*, and the literal block has the smallest "
    "risk. The gradient of the exact risk is zero at (w̄, Γ*).",
)
def optimum(fits: dict[str, dict[str, Any]]) -> Checks:
    for name, fit in fits.items():
        tasks, M = fit["tasks"], fit["M"]
        yield _farthest(f"entry of Γ, {name}", fit, fit["formula"])
        least = least_risk(tasks, prompt_length=M)
        yield Comparison(f"least risk, {name}", fit["risk"], "=", least)
        yield _slope(f"gradient of the risk, {name}", tasks, M, tasks.task_mean, fit["formula"])
    centred, uncentred = fits["centred"], fits["uncentred"]
    tasks, M, Gamma = centred["tasks"], centred["M"], centred["formula"]
    needs(torch.linalg.matrix_rank(tasks.task_covariance) == tasks.dim, "an invertible Ψ")
    short = torch.linalg.inv(Gamma.inverse() - tasks.second_moment / M)
    yield Control(_farthest("M in place of M + 1", centred, short))
    widened = replace(tasks, covariance=uncentred["tasks"].second_moment)
    naive = optimal_step(widened, prompt_length=M).preconditioner.detach()
    yield Control(_farthest("centred formula with Λ + mmᵀ", uncentred, naive))
    if tasks.task_mean.any():
        yield Control(_slope("a start at 0.9w̄", tasks, M, 0.9 * tasks.task_mean, Gamma))


@chapter.claim(
    "block-newton",
    source="D",
    statement="If Ψ is invertible, the best preconditioner tends to Λ⁻¹ as prompts grow: the step "
    "becomes Newton's.",
    prediction="In the running example, at each M from 5 to 2,560, the trained Γ is at the "
    "distance M*/(M + M*) from Λ⁻¹, where M* = 1 + (tr P + σ²)/λ_min(P). With a singular Ψ the "
    "distance stays at 1.",
)
def newton(distances: dict[str, dict[int, float]], p: Tensor, kappa: float) -> Checks:
    needs(p.min() > 1e-12 * p.max(), "an invertible Ψ")

    def follows(name: str, kappa: float) -> Comparison:
        miss = max(abs(one * (M + kappa) / kappa - 1) for M, one in distances["invertible"].items())
        return Comparison(name, miss, "<", 1e-3)

    yield follows("largest relative error of M*/(M + M*)", kappa)
    farthest = max(abs(one - 1) for one in distances["singular"].values())
    yield Comparison("largest departure from 1, singular Ψ", farthest, "<", 1e-3)
    yield Control(follows("M* without the noise σ²", float(1 + p.sum() / p.min())))
    yield Control(follows("M* without the 1", kappa - 1))


@chapter.claim(
    "block-bayes",
    source="D",
    statement="The best GD-β is nearly as good as ridge regression, which is Bayes-optimal, when "
    "the signal-to-noise ratio is small, and within a constant factor while that ratio is bounded.",
    prediction="In the running example at M = 20, with SNR = tr P / σ² from 0.01 to 100, the ratio "
    "of their risks above the noise lies between 1 and the bound 1 + 2 SNR that we derive. At "
    "SNR = 100 it is over 10.",
)
def bayes(by_snr: list[dict[str, Any]]) -> Checks:
    for row in sorted(by_snr, key=lambda row: row["snr"]):
        name = f"ratio at SNR {row['snr']}"
        yield Comparison(f"{name}, from below", row["ratio"], ">=", 1)
        yield Comparison(f"{name}, from above", row["ratio"], "<=", 1 + 2 * row["snr"])
    yield Comparison(f"{name}, on the cleanest labels", row["ratio"], ">", 10)
    yield Control(Comparison("the bound 1 + SNR/2", row["ratio"], "<=", 1 + row["snr"] / 2))


@chapter.claim(
    "block-gap",
    source="D",
    statement="When the tasks' mean w̄ is not zero, attention alone has an error that no weights "
    "remove, and the block does not.",
    prediction="In the running example at M = 20, the best LSA of six starts exceeds the best "
    "risk by more than the bound |w̄|²_Λ / (M + 1) that we derive, for |w̄|_Λ from 0.25 to 8, and "
    "by nothing at w̄ = 0. Over that range its excess is proportional to |w̄|²_Λ within a factor "
    "of 2, and the best GD-β with w₀ = 0 has more, by less than half. At |w̄|_Λ = 3 the literal "
    "layer shows that risk on sampled prompts, and a trained block has no excess.",
)
def gap(
    tasks: RegressionTasks,
    M: int,
    strength: float,
    gaps: dict[float, dict[str, Any]],
    full_block: float,
    seed: int,
) -> Checks:
    needs(
        strength and {0, strength} <= gaps.keys(), "strengths that include 0 and a `strength` > 0"
    )
    at, shared = gaps[strength], {s: row for s, row in gaps.items() if s}
    ratios = [row["attention"] / s**2 for s, row in shared.items()]
    yield Comparison("least excess of LSA over |w̄|²_Λ", min(ratios), ">", 1 / (M + 1))
    yield Comparison("greatest such ratio over the least", max(ratios) / min(ratios), "<", 2)
    found = sampled_risk(at["layer"], tasks, prompt_length=M, seed=seed)
    sampled = found - least_risk(tasks, prompt_length=M)
    yield Comparison("sampled excess of LSA", sampled, "=", at["attention"])
    yield Comparison("LSA's excess at w̄ = 0", gaps[0]["attention"], "=", 0, **SOLVED)
    yield Comparison("a trained block's excess", full_block, "=", 0, **SOLVED)
    steps = [row["zero"] / row["attention"] for row in shared.values()]
    yield Comparison("excess of the step from w₀ = 0 over LSA's, least", min(steps), ">", 1)
    yield Comparison("excess of the step from w₀ = 0 over LSA's, greatest", max(steps), "<", 1.5)
    yield Control(Comparison("LSA reaches the least risk", sampled, "=", 0))
    block = full_block / strength**2
    yield Control(Comparison("the bound binds the block too", block, ">", 1 / (M + 1)))


@chapter.claim(
    "block-flow",
    source="D",
    statement="Gradient flow on GD-β finds the optimum, although the risk is not convex.",
    prediction="In one dimension at M = 20, six starts are within 10⁻³ of (w̄, Γ*) at time 60. The "
    "risk at the middle of one chord is above the mean of its ends.",
)
def flow(M: int, line: RegressionTasks, line_paths: list[list[tuple[float, float]]]) -> Checks:
    mean, Gamma = line.task_mean.item(), optimal_step(line, prompt_length=M).preconditioner.item()

    def farthest(name: str, Gamma: float) -> Comparison:
        miss = max(math.dist(path[-1], (mean, Gamma)) for path in line_paths)
        return Comparison(name, miss, "<", 1e-3)

    yield farthest("largest distance from (w̄, Γ*)", Gamma)
    chord = (
        GradientStep(dim=1, start=[a * mean], preconditioner=[[b * Gamma]])
        for a, b in [(1, -1), (6, 0), (11, 1)]
    )
    left, middle, right = (risk(step, line, prompt_length=M).item() for step in chord)
    yield Comparison("risk at a chord's middle", middle, ">", (left + right) / 2)
    yield Control(farthest("it ends at (w̄, Λ⁻¹)", 1 / line.covariance.item()))


def _share(pads: Pads, kind: str) -> float:
    """The share of LSA's excess that a scratchpad leaves."""
    needs(pads[None] > 1e-10, "tasks with a mean, so that LSA has an excess")
    return pads[kind] / pads[None]


@chapter.claim(
    "block-skip",
    source="D",
    statement="With no scratchpad, the block needs both its MLP and its skip connection. A "
    "scratchpad token of ones hardly helps in the MLP's place.",
    prediction="In the running example with |w̄|_Λ = 3 and M = 20, a block with no skip connection "
    "ends at the risk of the best LSA. With a token of ones, LSA keeps over 80% of its excess at "
    "|w̄|_Λ = 1, 3 and 8.",
)
def skip(no_skip: float, pads: Pads, tokens: dict[float, Pads]) -> Checks:
    yield Comparison("excess with no skip", no_skip, "=", pads[None], **SOLVED)
    for strength, found in tokens.items():
        yield Comparison(f"share kept at |w̄|_Λ = {strength}", _share(found, "token"), ">", 0.8)
    yield Control(Comparison("the MLP alone is enough", no_skip, "=", 0, **SOLVED))
    yield Control(Comparison("a token of ones removes half", _share(pads, "token"), "<=", 0.5))


@chapter.claim(
    "block-variants",
    source="book",
    statement="Keys of k < d entries keep only the k most useful directions. Merged matrices cost "
    "nothing, as Zhang et al. note. Nor does a value of one entry. A learned scratchpad "
    "token can replace the MLP, and a row of ones can replace part of it.",
    prediction="In the running example with |w̄|_Λ = 3 and M = 20, the best of several starts has "
    "the excess that the eigenvalues of P²Ω⁻¹ predict for k = 1, 2 and 3, and none in the three "
    "free cases. A row of ones leaves between a tenth and nine tenths of LSA's excess.",
)
def variants(tasks: RegressionTasks, altered: dict[str, tuple[float, float]], pads: Pads) -> Checks:
    needs(tasks.dim > 1, "two dimensions or more")
    for name, (found, wanted) in altered.items():
        yield Comparison(f"excess, {name}", found, "=", wanted, **SOLVED)
    yield Comparison("excess, learned", pads["learned"], "=", 0, **SOLVED)
    yield from between("share that a row of ones leaves", _share(pads, "row"), 0.1, 0.9)
    short, _ = altered[f"key {tasks.dim - 1}"]
    yield Control(Comparison("keys of d − 1 entries are enough", short, "=", 0, **SOLVED))


@chapter.claim(
    "block-softmax",
    source="book",
    statement="Our stored three-layer softmax transformers have, on average, less than a tenth "
    "more risk without MLPs than with them, even when w̄ is far from zero. Every one of them beats "
    "the best linear block.",
    prediction="In the running example at M = 20, with |w̄|_Λ = 0 and 8, three stored models of "
    "each kind answer the same 3,000 fresh prompts. The ratio of their mean risks is under 1.1, "
    "and the worst model is nearer the Bayes risk than the block's. Standard errors are over "
    "prompts, so they say nothing of another training.",
    revised=DESCRIPTION,
)
def softmax(deep: list[dict[str, Any]], rivals: dict[str, Any]) -> Checks:
    def risks(strength: float, mlp: bool) -> Tensor:
        own = [row for row in deep if (row["strength"], row["mlp"]) == (strength, mlp)]
        return torch.stack([row["by prompt"] for row in own])

    halfway = (rivals["bayes"] + rivals["block"]) / 2
    for strength in sorted({row["strength"] for row in deep}):
        full, bare, where = risks(strength, True), risks(strength, False), f"|w̄|_Λ = {strength}"
        cost = ratio(averaged(bare), averaged(full))
        yield Comparison(f"risk without MLPs over risk with, {where}", cost, "<", 1.1)
        worst = Estimate.of(max([*full, *bare], key=torch.mean))
        yield Comparison(f"risk of the worst model, {where}", worst, "<", halfway)
    yield Control(Comparison(f"removing the MLPs adds 15%, {where}", cost, ">=", 1.15))
