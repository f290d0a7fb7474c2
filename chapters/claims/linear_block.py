"""Claims of the chapter on the linear block: what it can represent, and what is optimal."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from iccl.claims import Comparison, Evidence
from iccl.papers.linear_block import least_risk, optimal_step

from .._chapter import Chapter, needs

chapter = Chapter("linear-block")


@chapter.claim(
    "block-construction",
    source="D",
    statement="A linear transformer block can compute any GD-β exactly.",
    prediction="For random β and Γ in 1, 4 and 20 dimensions, the constructed block and GD-β agree "
    "to 12 digits on 100 prompts of length 20.",
)
def construction(misses: dict[tuple[int, bool], float]) -> Evidence:
    dims = [d for d, skip in misses if skip]
    no_skip = misses[max(dims), False]
    return Evidence(
        comparisons=[
            Comparison(f"relative difference, d = {d}", misses[d, True], "<", 1e-12) for d in dims
        ],
        controls=[Comparison("the same weights with no skip connection", no_skip, "<", 1e-12)],
    )


def _farthest(name: str, fit: dict[str, Any], predicted: Tensor) -> Comparison:
    """The fitted entry that is the most standard errors from its prediction."""
    found, stderr = fit["found"], fit["stderr"]
    worst = ((found - predicted) / stderr).abs().argmax()
    one, error, wanted = (t.flatten()[worst].item() for t in (found, stderr, predicted))
    return Comparison(name, one, "=", wanted, stderr=error)


@chapter.claim(
    "block-optimum",
    source="D",
    statement="The best GD-β starts at β* and has the preconditioner Γ* = ΨHA⁻¹, for centred and "
    "for uncentred inputs.",
    prediction="In the running example at M = 5, with input mean 0 and (1, 1, 0, −1), least "
    "squares on 200,000 prompts recovers every entry of Γ*, and the literal block has the least "
    "risk.",
)
def optimum(fits: dict[str, dict[str, Any]]) -> Evidence:
    comparisons, data = [], {}
    for name, fit in fits.items():
        least = least_risk(fit["tasks"], prompt_length=fit["M"])
        comparisons += [
            _farthest(f"worst entry of Γ, {name}", fit, fit["formula"]),
            Comparison(f"least risk, {name}", fit["risk"], "=", least),
        ]
        data[name] = {key: fit[key] for key in ("formula", "found", "risk")} | {"least": least}
    centred, uncentred = fits["centred"], fits["uncentred"]
    tasks, M = centred["tasks"], centred["M"]
    needs(torch.linalg.matrix_rank(tasks.task_covariance) == tasks.dim, "an invertible Ψ")
    short = torch.linalg.inv(centred["formula"].inverse() - tasks.second_moment / M)
    naive = optimal_step(
        replace(tasks, covariance=uncentred["tasks"].second_moment), prompt_length=M
    )
    controls = [
        _farthest("M in place of M + 1", centred, short),
        _farthest("centred formula with H + mmᵀ", uncentred, naive.preconditioner),
    ]
    return Evidence(comparisons=comparisons, controls=controls, data=data)


@chapter.claim(
    "block-newton",
    source="D",
    statement="If Ψ is invertible, the best preconditioner tends to H⁻¹ as prompts grow: the step "
    "becomes Newton's.",
    prediction="In the running example, M times the distance of the trained Γ from H⁻¹ is "
    "κ = 1 + (tr P + σ²)/λ_min(P), to first order, at M = 640 and 2,560.",
)
def newton(distances: dict[str, dict[int, float]], p: Tensor, kappa: float) -> Evidence:
    needs(p.min() > 1e-12 * p.max(), "an invertible Ψ")
    found, stuck = distances["invertible"], distances["singular"]
    comparisons = [
        Comparison(
            f"M × distance, M = {M}",
            M * found[M],
            "=",
            kappa,
            allowance=2 * kappa**2 / M,
            because="twice the next term, κ²/M",
        )
        for M in sorted(found)[-2:]
    ]
    return Evidence(
        comparisons=comparisons,
        controls=[
            comparisons[-1].against("κ without the noise σ²", float(1 + p.sum() / p.min())),
            replace(comparisons[-1], name="a singular Ψ", measured=max(stuck) * stuck[max(stuck)]),
        ],
        data={
            "lengths": list(found),
            "invertible": list(found.values()),
            "singular": list(stuck.values()),
            "kappa": kappa,
        },
    )


@chapter.claim(
    "block-bayes",
    source="D",
    statement="The best GD-β is nearly as good as the Bayes predictor, a ridge estimator, provided "
    "that the signal-to-noise ratio is not large.",
    prediction="In the running example at M = 20, with SNR = tr P / σ² from 0.01 to 100, the ratio "
    "of their risks above the noise lies between 1 and our bound 1 + 2 SNR.",
)
def bayes(by_snr: list[dict[str, Any]]) -> Evidence:
    comparisons = []
    for row in sorted(by_snr, key=lambda row: row["snr"]):
        name = f"ratio at SNR {row['snr']}"
        comparisons += [
            Comparison(f"{name}, from below", row["ratio"], ">=", 1),
            Comparison(f"{name}, from above", row["ratio"], "<=", 1 + 2 * row["snr"]),
        ]
    control = comparisons[-1].against(f"within a factor 3 at SNR {row['snr']} too", 3)
    return Evidence(comparisons=comparisons, controls=[control], data={"rows": by_snr})
