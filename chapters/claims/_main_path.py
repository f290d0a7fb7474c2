"""Checks that the chapters on two classes and on many make in the same way."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from iccl._runtime import derive_seed
from iccl.attention import OneLayerTransformer
from iccl.claims._evidence import Comparison, Evidence, slope
from iccl.evaluation import Estimate, inference_error
from iccl.predictors import AnyPredictor
from iccl.tasks import GaussianMixtures
from iccl.training.descent import descend
from iccl.training.objective import Objective
from iccl.training.run import Run
from iccl.training.train import train

from ._shrinkage import slope_allowance

LENGTHS = [25, 100, 400, 1600, 6400, 25_600, 102_400]
VARIANCES = [1, 1, 1, 2, 3]
BECAUSE_KAPPA = "the error's next term, of relative size κ/M, with κ measured at M = 25 and 100"


def exact(name: str, gap: Any, relation: str = "=", expected: float = 0) -> Comparison:
    """A comparison with no Monte Carlo error."""
    return Comparison(name, gap, relation, expected, allowance=1e-10, because="rounding in float64")


def error_curve(predictor: AnyPredictor, tasks: GaussianMixtures, seed: int) -> list[Estimate]:
    """Independent estimates of the inference error at `LENGTHS`."""
    return [
        inference_error(predictor, tasks, prompt_length=M, seed=derive_seed(seed, M))
        for M in LENGTHS
    ]


def next_term(at_25: Estimate, at_100: Estimate) -> float:
    """|κ| in the error K(1 + κ/M)/√M, from its values at M = 25 and 100."""
    u = 2 * at_100.mean / at_25.mean
    return abs(100 * (1 - u) / (4 * u - 1))


def root_law(name: str, errors: list[Estimate]) -> Comparison:
    """The slope from M = 1,600 on against −1/2, for errors at `LENGTHS` or its first few."""
    lengths, kappa = LENGTHS[3 : len(errors)], next_term(*errors[:2])
    return Comparison(
        name,
        slope(lengths, errors[3:]),
        "=",
        -0.5,
        allowance=slope_allowance(lengths, [kappa / M for M in lengths]),
        because=BECAUSE_KAPPA,
    )


def limit_weight(classes: int, wrong: float, seed: int) -> Evidence:
    """The error vanishes as 1/√M with W = cΛ⁻¹, and does not with `wrong` in place of c."""
    tasks = GaussianMixtures(5, classes, VARIANCES)
    inverse = torch.diag(1 / tasks.covariance.diag())
    weights = {
        f"W = {classes}Λ⁻¹": classes * inverse,
        f"W = {'' if wrong == 1 else wrong}Λ⁻¹": wrong * inverse,
        f"W = {classes}I": classes * torch.eye(5),
    }
    curves = {
        name: error_curve(OneLayerTransformer(dim=5, classes=classes, weight=W), tasks, seed)
        for name, W in weights.items()
    }
    right, *others = (root_law(f"slope for {name}", curve) for name, curve in curves.items())
    return Evidence(
        comparisons=[right], controls=others, data={"lengths": LENGTHS, "errors": curves}
    )


def _slowdown(name: str, distance: Tensor) -> Comparison:
    """Decades gained in the last quarter of a run over those gained in the quarter before."""
    quarter = (len(distance) - 1) // 4
    a, b, c = distance[[-1 - 2 * quarter, -1 - quarter, -1]].log()
    return Comparison(name, (c - b) / (b - a), "=", 1, **_NEAR)


_NEAR: dict[str, Any] = {
    "allowance": 0.01,
    "because": "terms of the order of the distance to W*, which is far below 1% where they are "
    "measured",
}


def linear_convergence(classes: int, seed: int) -> Evidence:
    """Descent from three starts reaches one minimiser, gaining digits at a steady pace."""
    sample = GaussianMixtures(5, classes).sample_summary(prompts=8000, prompt_length=100, seed=seed)
    objective = Objective(sample)
    best, eta = objective.solve().weight, 1 / objective.smoothness()

    def distances(start: Tensor, step_size: float | Callable[[int], float], steps: int) -> Tensor:
        path = descend(
            lambda _, W: objective.loss_and_gradient(W),
            start.double(),
            step_size=step_size,
            steps=steps,
            done=lambda W: bool((W - best).norm() < 1e-10),
        )[0].weight
        assert path is not None
        return (path - best).norm(dim=(1, 2))

    noise = torch.randn(5, 5, generator=torch.Generator().manual_seed(seed))
    starts = {"from 0": torch.zeros(5, 5), "from 10 I": 10 * torch.eye(5), "from random": 3 * noise}
    runs = {name: distances(start, eta, 10_000) for name, start in starts.items()}
    comparisons = [_slowdown(f"late pace over earlier pace, {name}", d) for name, d in runs.items()]
    farthest = max(float(distance[-1]) for distance in runs.values())
    comparisons.append(Comparison("final distance to Newton's minimiser", farthest, "<", 1e-9))
    fading = distances(starts["from 0"], lambda t: eta / math.sqrt(1 + t / 10), 1000)
    return Evidence(
        comparisons=comparisons,
        controls=[_slowdown("the same with a step that fades as 1/√t", fading)],
        data={name: {"distance": distance} for name, distance in runs.items()},
    )


@cache
def descent(classes: int, variances: tuple[float, ...], seed: int) -> Run:
    """Descent from zero with the theorem's step, on 8,000 prompts of length 100."""
    tasks = GaussianMixtures(len(variances), classes, variances)
    return train(tasks, prompt_length=100, prompts=8000, seed=seed)


def predicted_rates(runs: dict[str, Run]) -> Evidence:
    """Each run's rate against the Hessian's, and against the rate of the loss as a control."""
    comparisons, controls, data = [], [], {}
    for name, run in runs.items():
        assert run.rate_measured and run.rate_predicted
        ratio = (1 - run.rate_measured) / (1 - run.rate_predicted)
        comparisons.append(
            Comparison(f"measured over predicted 1 − ρ, {name}", ratio, "=", 1, **_NEAR)
        )
        controls.append(comparisons[-1].against(f"ρ² for ρ, {name}", 1 + run.rate_predicted))
        data[name] = {
            "distance": run.history.distance,
            "rate": run.rate_predicted,
            "measured": run.rate_measured,
        }
    return Evidence(comparisons=comparisons, controls=controls, data=data)
