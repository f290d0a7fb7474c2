"""Claims of the chapter on the linear block: what it can represent, and what is optimal."""

from dataclasses import replace

import torch
from torch import Tensor

from iccl._runtime import derive_seed
from iccl.claims import Comparison, Evidence, claim
from iccl.evaluation import Estimate
from iccl.papers.linear_block import (
    GradientStep,
    LinearTransformerBlock,
    RegressionTasks,
    bayes_ridge,
    fit,
    least_risk,
    optimal_step,
    running_example,
    sampled_risk,
)

CHAPTER = "linear-block"


@claim(
    "block-construction",
    source="D",
    chapter=CHAPTER,
    statement="A linear transformer block can compute any GD-β exactly.",
    prediction="For random β and Γ in 1, 4 and 20 dimensions, the constructed block and GD-β agree "
    "to 12 digits on 100 prompts of length 20.",
)
def construction(seed: int) -> Evidence:
    generator = torch.Generator().manual_seed(seed)
    comparisons = []
    for d in (1, 4, 20):
        draws = torch.randn(d + 1, d, generator=generator)
        step = GradientStep(dim=d, start=draws[0], preconditioner=draws[1:])
        block = LinearTransformerBlock.from_step(step)
        inputs = RegressionTasks(dim=d, noise=1).sample(prompts=100, prompt_length=20, seed=seed)
        wanted = step(*inputs.inputs)
        miss = (block(*inputs.inputs) - wanted).norm() / wanted.norm()
        comparisons.append(Comparison(f"relative difference, d = {d}", miss, "<", 1e-12))
    block.skip = False
    miss = (block(*inputs.inputs) - wanted).norm() / wanted.norm()
    control = Comparison("the same weights with no skip connection", miss, "<", 1e-12)
    return Evidence(comparisons=comparisons, controls=[control])


def _regress(tasks: RegressionTasks, M: int, seed: int) -> tuple[Tensor, Tensor]:
    """Γ by least squares on sampled prompts, and each entry's standard error."""
    batch = tasks.sample(prompts=200_000, prompt_length=M, seed=seed)
    residuals = batch.labels - batch.examples @ tasks.task_mean
    g, wanted = (
        (residuals[..., None] * batch.examples).mean(1),
        batch.coefficients - tasks.task_mean,
    )
    influence = torch.linalg.solve(g.T @ g, g.T)
    Gamma = (influence @ wanted).T
    return Gamma, (influence**2 @ (wanted - g @ Gamma.T) ** 2).T.sqrt()


def _farthest(name: str, found: Tensor, stderr: Tensor, predicted: Tensor) -> Comparison:
    """The entry that is the most standard errors from its prediction."""
    worst = ((found - predicted) / stderr).abs().argmax()
    one, error, wanted = (t.flatten()[worst].item() for t in (found, stderr, predicted))
    return Comparison(name, one, "=", wanted, stderr=error)


@claim(
    "block-optimum",
    source="D",
    chapter=CHAPTER,
    statement="The best GD-β starts at β* and has the preconditioner Γ* = ΨHA⁻¹, for centred and "
    "for uncentred inputs.",
    prediction="In the running example at M = 5, with input mean 0 and (1, 1, 0, −1), least "
    "squares on 200,000 prompts recovers every entry of Γ*, and the literal block has the least "
    "risk.",
)
def optimum(seed: int) -> Evidence:
    centred, M = running_example(2), 5
    laws = {"centred": centred, "uncentred": replace(centred, input_mean=[1, 1, 0, -1])}
    comparisons, controls, data = [], [], {}
    for name, tasks in laws.items():
        step = optimal_step(tasks, prompt_length=M)
        Gamma, H = step.preconditioner.detach(), tasks.second_moment
        found, stderr = _regress(tasks, M, derive_seed(seed, name))
        block = LinearTransformerBlock.from_step(step)
        sampled = sampled_risk(block, tasks, prompt_length=M, prompts=50_000, seed=seed)
        least = least_risk(tasks, prompt_length=M)
        comparisons += [
            _farthest(f"worst entry of Γ, {name}", found, stderr, Gamma),
            Comparison(f"least risk, {name}", sampled, "=", least),
        ]
        if name == "centred":
            wrong = torch.linalg.inv(Gamma.inverse() - H / M)
            controls.append(_farthest("M in place of M + 1", found, stderr, wrong))
        else:
            wrong = optimal_step(replace(centred, covariance=H), prompt_length=M).preconditioner
            controls.append(_farthest("centred formula with H + mmᵀ", found, stderr, wrong))
        data[name] = {"formula": Gamma, "found": found, "risk": sampled, "least": least}
    return Evidence(comparisons=comparisons, controls=controls, data=data)


def _distance_to_newton(tasks: RegressionTasks, M: int) -> float:
    """The spectral norm of H^½ΓH^½ − I, for the Γ that training finds."""
    Gamma = fit(GradientStep(dim=4), tasks, prompt_length=M).model.get_parameter("preconditioner")
    root = torch.linalg.cholesky(tasks.covariance)
    return torch.linalg.matrix_norm(root.T @ Gamma @ root - torch.eye(4), 2).item()


@claim(
    "block-newton",
    source="D",
    chapter=CHAPTER,
    statement="If Ψ is invertible, the best preconditioner tends to H⁻¹ as prompts grow: the step "
    "becomes Newton's.",
    prediction="In the running example, M times the distance of the trained Γ from H⁻¹ is "
    "κ = 1 + (tr P + σ²)/λ_min(P), to first order, at M = 640 and 2,560.",
)
def newton(seed: int) -> Evidence:
    tasks, lengths = running_example(0), [5, 10, 20, 40, 160, 640, 2560]
    singular = replace(tasks, task_covariance=[1.2, 0.9, 0.6, 0])
    p = torch.linalg.eigvals(tasks.covariance @ tasks.task_covariance).real
    kappa = float(1 + (p.sum() + tasks.noise**2) / p.min())
    found = [_distance_to_newton(tasks, M) for M in lengths]
    stuck = [_distance_to_newton(singular, M) for M in lengths]
    comparisons = [
        Comparison(
            f"M × distance, M = {M}",
            M * distance,
            "=",
            kappa,
            allowance=2 * kappa**2 / M,
            because="twice the next term, κ²/M",
        )
        for M, distance in zip(lengths[-2:], found[-2:], strict=True)
    ]
    return Evidence(
        comparisons=comparisons,
        controls=[
            comparisons[-1].against("κ without the noise σ²", float(1 + p.sum() / p.min())),
            replace(comparisons[-1], name="a singular Ψ", measured=lengths[-1] * stuck[-1]),
        ],
        data={"lengths": lengths, "invertible": found, "singular": stuck, "kappa": kappa},
    )


def _by_snr(seed: int) -> list[dict]:
    """Risks above the noise, by signal-to-noise ratio."""
    base, M, rows = running_example(2), 20, []
    signal = float((base.covariance * base.task_covariance).sum())
    for snr in (0.01, 0.1, 0.3, 1, 3, 10, 100):
        tasks = replace(base, noise=(signal / snr) ** 0.5)
        row: dict = {"snr": snr, "formula": least_risk(tasks, prompt_length=M) - tasks.noise**2}
        batch = tasks.sample(prompts=8000, prompt_length=M, queries=8, seed=derive_seed(seed, snr))
        step, ridge = (
            (model(*batch.inputs).detach() - batch.targets).square().mean(1)
            for model in (optimal_step(tasks, prompt_length=M), bayes_ridge(tasks))
        )
        ratio = step.mean() / ridge.mean()
        row["ratio"] = Estimate.of(ratio + (step - ratio * ridge) / ridge.mean())  # delta method
        rows.append(row | {"step": Estimate.of(step), "ridge": Estimate.of(ridge)})
    return rows


@claim(
    "block-bayes",
    source="D",
    chapter=CHAPTER,
    statement="The best GD-β is nearly as good as the Bayes predictor, a ridge estimator, provided "
    "that the signal-to-noise ratio is not large.",
    prediction="In the running example at M = 20, with SNR = tr P / σ² from 0.01 to 100, the ratio "
    "of their risks above the noise lies between 1 and our bound 1 + 2 SNR.",
)
def bayes(seed: int) -> Evidence:
    rows, comparisons = _by_snr(seed), []
    for row in rows:
        name = f"ratio at SNR {row['snr']}"
        comparisons += [
            Comparison(f"{name}, from below", row["ratio"], ">=", 1),
            Comparison(f"{name}, from above", row["ratio"], "<=", 1 + 2 * row["snr"]),
        ]
    control = comparisons[-1].against("within a factor 3 at SNR 100 too", 3)
    return Evidence(comparisons=comparisons, controls=[control], data={"rows": rows})
