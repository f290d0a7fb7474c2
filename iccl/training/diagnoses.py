"""What went wrong in a run, as plain functions of what it left. Each gives its own warning."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from iccl.training.objective import MOST_PARAMETERS, Minimiser, Objective
from iccl.training.run import warn
from iccl.training.source import Source

TOLERANCE = 1e-9  # distance to the minimiser, over its norm, at which descent has converged
PILOT_PROMPTS = 2000  # on which a mini-batch step is chosen, and its last W is tested
REMEDY = "For W* itself, call train with no method, prompts, steps or step_size."


def diverged(first_loss: float, last_loss: float) -> bool:
    """Whether a run's last loss is not finite, or is over a quarter above its first."""
    return not math.isfinite(last_loss) or last_loss > first_loss + abs(first_loss) / 4


def warn_of_sampling_error(relative_error: float) -> None:
    """Say how loosely a sample fixes W."""
    if math.isfinite(relative_error):
        found = f": W's sampling error is {relative_error:.0%} of its size"
    else:
        found = " to fix W, or even its sampling error"
    warn(f"The sample is too small{found}. Pass more prompts. {REMEDY}")


def status_on_a_sample(
    losses: Tensor,
    overflowed: bool,
    sizes: list[float],
    smoothness: float,
    best: Minimiser | None,
) -> str:
    """Whether a descent that took steps of these `sizes`, and did not converge, has diverged.

    The gradient is bounded, so a step that is unstable at the minimiser may only make W bounce.
    """
    unstable = best is not None and sizes[-1] * float(torch.linalg.eigvalsh(best.hessian)[-1]) > 2
    if overflowed or unstable or diverged(float(losses[0]), float(losses[-1])):
        warn(
            f"Descent diverged with step_size={max(sizes):.4g}; pass {1 / smoothness:.4g}, "
            "the theorem's step, or leave step_size out."
        )
        return "diverged"
    return "stopped"


def warn_of_slow_descent(step_size: float, rate: float, steps: int, remedy: str = REMEDY) -> None:
    """Say how many steps a descent that contracts by `rate` would have needed."""
    needed = f"about {math.log(TOLERANCE, rate):,.0f}" if 0 < rate < 1 else "countless"
    warn(
        f"Descent with step {step_size:.4g} is too slow here: it needs {needed} steps and stopped "
        f"after {steps:,}, so W has not converged. {remedy}"
    )


def status_on_batches(
    overflowed: bool, before: Callable[[int], float], after: Callable[[int], float], prompts: int
) -> str:
    """Whether a run diverged, where `before(t)` and `after(t)` are its losses on step t's batch.

    A small batch can rise by chance, so a rise on the first is confirmed on 256 prompts.
    """
    what_happened = "overflowed"
    if not overflowed:
        for count in (1, math.ceil(256 / prompts)):
            last = sum(map(after, range(count))) / count
            first = sum(map(before, range(count))) / count
            if not diverged(first, last):
                return "stopped"
        what_happened = f"rose from {first:.4g} to {last:.4g}"
    warn(f"Training diverged: the loss {what_happened}. Pass a smaller step_size, or a smaller lr.")
    return "diverged"


def pilot_of(source: Source) -> Objective:
    """The loss on a small sample that holds each of the source's lengths."""
    prompts = max(PILOT_PROMPTS, len(source.lengths))
    small = Source(
        source.tasks, source.lengths, source.seed, prompts, source.queries, device=source.device
    )
    return Objective(small.sample())


def has_wrong_size(pilot: Objective, W: Tensor) -> bool:
    """Whether the loss wants W larger by over a quarter, or smaller by as much."""
    slope_above = (pilot.gradient(1.25 * W) * W).sum()
    slope_below = (pilot.gradient(0.8 * W) * W).sum()
    return bool(slope_above <= 0 or slope_below > 0)


def is_unfinished(pilot: Objective, start: Tensor, W: Tensor, total_step: float) -> bool:
    """Whether W is still far from the minimiser, after steps that add up to `total_step`."""
    if has_wrong_size(pilot, W):
        return True
    if W.numel() > MOST_PARAMETERS or (W - start).norm() <= W.norm() / 4:
        return False
    # The slowest direction takes 1 / (η λ_min) steps to shrink by a factor of e.
    return bool(total_step * torch.linalg.eigvalsh(pilot.hessian(W))[0] < 1)
