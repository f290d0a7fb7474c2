"""What the chapters on two classes and on many ask of gradient descent, in the same way."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from iccl import Run
from iccl.claims import Comparison, Evidence

from .._chapter import needs

_NEAR: dict[str, Any] = {
    "allowance": 0.01,
    "because": "terms of the order of the distance to W*, which is far below 1% where they are "
    "measured",
}


def _slowdown(name: str, distance: Tensor) -> Comparison:
    """Decades gained in the last quarter of a run over those gained in the quarter before."""
    quarter = (len(distance) - 1) // 4
    a, b, c = distance[[-1 - 2 * quarter, -1 - quarter, -1]].log()
    return Comparison(name, (c - b) / (b - a), "=", 1, **_NEAR)


def linear_convergence(distances: Mapping[str, Tensor], fading: Tensor) -> Evidence:
    """Each start reaches the minimiser at a steady pace, and a run with a fading step does not."""
    comparisons = [
        _slowdown(f"late pace over earlier pace, {name}", one) for name, one in distances.items()
    ]
    farthest = max(float(distance[-1]) for distance in distances.values())
    comparisons.append(Comparison("final distance to Newton's minimiser", farthest, "<", 1e-9))
    return Evidence(
        comparisons=comparisons,
        controls=[_slowdown("the same with a step that fades as 1/√t", fading)],
        data={name: {"distance": distance} for name, distance in distances.items()},
    )


def predicted_rates(runs: Mapping[str, Run]) -> Evidence:
    """Each run's rate against the Hessian's, and against the rate of the loss as a control."""
    comparisons, controls, data = [], [], {}
    for name, run in runs.items():
        measured, predicted = run.rate_measured or 0, run.rate_predicted or 0
        needs(measured and predicted, "runs of full-batch descent, long enough to show a rate")
        ratio = (1 - measured) / (1 - predicted)
        comparisons.append(
            Comparison(f"measured over predicted 1 − ρ, {name}", ratio, "=", 1, **_NEAR)
        )
        controls.append(comparisons[-1].against(f"ρ² for ρ, {name}", 1 + predicted))
        data[name] = {"distance": run.history.distance, "rate": predicted, "measured": measured}
    return Evidence(comparisons=comparisons, controls=controls, data=data)
