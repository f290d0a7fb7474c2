"""Training the paper's model on one fixed sample, where the rate can be predicted."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from iccl import _checks as check
from iccl.attention import OneLayerTransformer
from iccl.training.descent import History, Later, Schedule, Steps, descend, measured_rate
from iccl.training.objective import LARGE, SYMMETRY, Minimiser, Objective
from iccl.training.run import Run

TOLERANCE = 1e-9  # distance to the minimiser, over its norm, at which descent has converged
PATIENCE = 20_000  # descent runs to the end only if it is forecast to need fewer steps
GLIMPSE = 1_000  # steps taken otherwise
NOISY = 0.1  # relative sampling error of W that earns a warning

REMEDY = f"For the right W in seconds, pass {SYMMETRY}."


def newton(
    objective: Objective, classes: int, start: Tensor, *, symmetric: bool
) -> tuple[Run, list[str]]:
    """Jump to the minimiser. Returns the run, and what to warn of.

    `symmetric` says that the law has a symmetry which the objective does not yet use.
    """
    try:
        best = objective.solve(start=start)
    except ValueError as error:
        raise ValueError(f"{error} {REMEDY if symmetric else ''}".strip()) from None
    path = torch.stack([objective.project(start), best.weight])
    losses = torch.tensor([objective.loss(start), best.loss], dtype=torch.float64)
    run = Run(
        model=OneLayerTransformer(dim=objective.dim, classes=classes, weight=best.weight),
        history=History(losses, path, (path - best.weight).norm(dim=(1, 2))),
        status="converged",
        minimiser=best,
    )
    return run, _sampling_concerns(best, symmetric)


class _Goal:
    """The sample's minimiser and what follows from it, found when first asked for."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.failure = objective, ""

    @cached_property
    def best(self) -> Minimiser | None:
        try:
            return self.objective.solve()
        except ValueError as error:
            self.failure = str(error)
            return None

    @cached_property
    def curvatures(self) -> Tensor | None:
        return None if self.best is None else torch.linalg.eigvalsh(self.best.hessian)

    def rate(self, eta: float) -> float | None:
        return None if self.curvatures is None else float((1 - eta * self.curvatures).abs().max())

    def distances(self, path: Tensor) -> Tensor | None:
        return None if self.best is None else (path - self.best.weight).norm(dim=(1, 2))

    def reached(self, W: Tensor) -> bool:
        best = self.best
        return best is not None and bool((W - best.weight).norm() <= TOLERANCE * best.weight.norm())


def full_batch(
    objective: Objective, classes: int, start: Tensor, how: Steps, *, symmetric: bool
) -> tuple[Run, list[str]]:
    """Descend on the sample. The result and `symmetric` are as in `newton`."""
    smoothness, goal = objective.smoothness(), _Goal(objective)
    eta = how.size or 1 / smoothness
    # A short run of a large W costs far less than its minimiser, which then waits to be read.
    brief = how.count is not None and max(LARGE, how.count) < objective.parameters
    limit = how.count
    if limit is None:
        limit = 2 * PATIENCE if _forecast(goal.rate(eta)) < PATIENCE else GLIMPSE
    check.fits(f"steps={limit}", 3 * limit * start.numel(), "take fewer steps")
    schedule = Schedule(how.scheduler, eta)
    history, overflowed = descend(
        lambda _, W: objective.loss_and_gradient(W),
        objective.project(start),
        step_size=schedule,
        steps=limit,
        done=lambda W: not brief and goal.reached(W),
        clip=how.clip,
    )
    assert history.weight is not None
    path, last = history.weight, schedule.taken[-1] if schedule.taken else eta
    W, status, concerns = path[-1], "stopped", []
    if brief:  # no gradient exceeds ℓ times the distance, and no step under 2/ℓ is unstable
        far = objective.gradient(W).norm() > 2 * smoothness * TOLERANCE * W.norm()
        brief = bool(far) and last * smoothness <= 2
    # This loss has a bounded gradient, so too long a step makes W bounce, and seldom overflow.
    unstable = not brief and goal.curvatures is not None and last * float(goal.curvatures[-1]) > 2
    rising = bool((history.loss[len(path) // 2 :].diff() > 1e-9 * history.loss[0].abs()).any())
    longest = max(schedule.taken, default=eta)
    if last < longest:  # a fading step may have ended the bouncing, but not undone it
        rising = bool(history.loss[-1] > history.loss[0] + 0.25 * history.loss[0].abs())
    if not brief and goal.best is None:
        concerns = [f"{goal.failure} {REMEDY if symmetric else ''}".strip()]
    elif not brief and goal.best is not None:
        concerns = _sampling_concerns(goal.best, symmetric)
    if not brief and goal.reached(W):
        status = "converged"
    elif overflowed or unstable or rising:
        status = "diverged"
        concerns = [
            f"Descent diverged with step_size={longest:.4g}; pass {1 / smoothness:.4g}, the "
            "theorem's step, or leave step_size out."
        ]
    elif how.count is None and goal.best is not None:
        forecast = _forecast(goal.rate(last))
        needed = f"about {forecast:,.0f}" if math.isfinite(forecast) else "countless"
        remedy = REMEDY if symmetric else "Pass method='newton' (or --method newton)."
        remedy += f" Leave {' and '.join(how.given)} out." if how.given else ""  # Newton takes none
        concerns.insert(
            0,
            f"Descent with step {last:.4g} is too slow here: it needs {needed} steps and stopped "
            f"after {limit:,}, so W has not converged. {remedy}",
        )
    known: dict[str, Any] = {
        "minimiser": Later(getattr, goal, "best"),
        "rate_predicted": Later(goal.rate, last),
        "distance": Later(goal.distances, path),
    }
    if not brief:  # so that the run does not keep the sample
        known = {name: value() for name, value in known.items()}
    run = Run(
        model=OneLayerTransformer(dim=objective.dim, classes=classes, weight=W),
        history=replace(history, distance=known.pop("distance")),
        status=status,
        step_size=eta,
        smoothness=smoothness,
        rate_measured=None if status == "diverged" else measured_rate(path),
        **known,
    )
    return run, concerns


def _forecast(rate: float | None) -> float:
    """The steps that descent needs to converge."""
    return (
        math.inf if rate is None or rate >= 1 else math.log(TOLERANCE) / math.log(max(rate, 1e-3))
    )


def _sampling_concerns(best: Minimiser, symmetric: bool) -> list[str]:
    if best.stderr.isinf().any():
        return ["The sample is too small to fix W, or even its sampling error. Pass more prompts."]
    scale = best.weight.diagonal().abs().sqrt()
    relative = best.stderr / (scale[:, None] * scale)
    noise = float(relative.norm()) / math.sqrt(len(scale))  # of the whole of W, in its own units
    if noise <= NOISY:
        return []
    remedy = REMEDY if symmetric else "Pass more prompts."
    return [f"The sample is too small: W's sampling error is {noise:.0%} of its size. {remedy}"]
