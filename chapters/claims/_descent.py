"""What the chapters on two classes and on many ask of gradient descent, in the same way."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.autograd.functional import hessian, jacobian
from torch.nn.functional import one_hot

from iccl import GaussianMixtures, Objective, Run
from iccl.claims import Comparison

from .._chapter import Checks, Control, needs
from ._exact import exact

_NEAR: dict[str, Any] = {
    "allowance": 0.01,
    "because": "terms of the order of the distance to W*, which is far below 1% where they are "
    "measured",
}


def same_loss(classes: int, seed: int) -> list[Comparison]:
    """The package's loss and derivatives at a random W, against autograd on the formula."""
    tasks, N = GaussianMixtures(3, classes, [1, 1, 3]), 20
    sample = tasks.sample_summary(prompts=100, prompt_length=N, queries=2, seed=seed)
    W = torch.randn(3, 3, generator=torch.Generator().manual_seed(seed)).double()

    def formula(W: Tensor, target: Tensor = sample.posterior) -> Tensor:
        z = torch.einsum("pki,ij,pqj->pqk", sample.sums / N, W, sample.queries)
        return (z.logsumexp(-1) - (target * z).sum(-1)).mean()

    def symmetric(W: Tensor) -> Tensor:  # a multiple of the identity on each eigenspace of Λ
        return torch.cat([W.diag()[:2].mean().repeat(2), W.diag()[2:]]).diag()

    loss, labels = Objective(sample), one_hot(sample.query_labels, classes)
    confined = Objective(sample, symmetry=tasks.covariance)
    gaps = {
        "loss": loss.loss(W) - formula(W),
        "loss on drawn labels": Objective(sample, target="labels").loss(W) - formula(W, labels),
        "gradient": loss.gradient(W) - jacobian(formula, W),
        "symmetric gradient": confined.gradient(W) - symmetric(jacobian(formula, symmetric(W))),
        "Hessian": loss.hessian(W) - hessian(formula, W).view(9, 9),
    }
    return [
        exact(f"the package's {name} less the formula's, c = {classes}", gap.abs().max())
        for name, gap in gaps.items()
    ]


def _slowdown(name: str, distance: Tensor) -> Comparison:
    """Decades gained in the last quarter of a run over those gained in the quarter before."""
    quarter = (len(distance) - 1) // 4
    a, b, c = distance[[-1 - 2 * quarter, -1 - quarter, -1]].log()
    return Comparison(name, (c - b) / (b - a), "=", 1, **_NEAR)


def _pace(distance: Tensor) -> float:
    """The change in the logarithm of the distance per step, over the last quarter of a run."""
    quarter = (len(distance) - 1) // 4
    return float((distance[-1] / distance[-1 - quarter]).log()) / quarter


def linear_convergence(distances: Mapping[str, Tensor], fading: Tensor) -> Checks:
    """Each start reaches the minimiser at one steady pace, and a fading step does not."""
    for name, distance in distances.items():
        yield _slowdown(f"late pace over earlier pace, {name}", distance)
    paces = [_pace(distance) for distance in distances.values()]
    yield Comparison("slowest late pace over fastest", max(paces) / min(paces), "=", 1, **_NEAR)
    farthest = max(float(distance[-1]) for distance in distances.values())
    yield Comparison("final distance to Newton's minimiser", farthest, "<", 1e-9)
    yield Control(_slowdown("the same with a step that fades as 1/√t", fading))


def predicted_rates(runs: Mapping[str, Run]) -> Checks:
    """Each run's step against 1/ℓ, and its rate against the one that this step should give."""
    steps, reports, ends = [], [], []
    for name, run in runs.items():
        measured, predicted = run.rate_measured or 0, run.rate_predicted or 0
        needs(measured and predicted, "runs of full-batch descent, long enough to show a rate")
        assert run.minimiser and run.smoothness and run.step_size
        gain = float(torch.linalg.eigvalsh(run.minimiser.hessian)[0]) / run.smoothness
        ratio = (1 - measured) / gain
        rate = Comparison(f"measured 1 − ρ over λ_min/ℓ, {name}", ratio, "=", 1, **_NEAR)
        yield rate
        yield Control(rate.against(f"ρ² for ρ, {name}", 2 - gain))
        steps.append(abs(run.step_size * run.smoothness - 1))
        ends.append(float((run.weight - run.minimiser.weight).norm() / run.weight.norm()))
        reports.append(abs(predicted - (1 - gain)))
    yield exact("largest gap between ηℓ and 1", max(steps))
    yield exact("largest gap between the reported ρ and 1 − λ_min/ℓ", max(reports))
    yield Comparison("largest relative distance from a trained model to W*", max(ends), "<", 1e-8)
