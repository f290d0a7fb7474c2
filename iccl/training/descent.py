"""The two loops of gradient descent, and the rate that a path shows."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from iccl._runtime import progress

__all__ = ["descend", "optimise"]

Optimizer = Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer]
Scheduler = Callable[[torch.optim.Optimizer], torch.optim.lr_scheduler.LRScheduler]


class Later(partial):
    """A value of a :class:`Patient` that is dear, and so is computed only if it is read."""


class Patient:
    """A record whose attributes may be given as :class:`Later`."""

    def __getattribute__(self, name: str) -> Any:
        value = object.__getattribute__(self, name)
        if isinstance(value, Later):
            object.__setattr__(self, name, value := value())
        return value


@dataclass(frozen=True, eq=False)
class History(Patient):
    """A run's path. Entry t belongs to the weights after t steps.

    Attributes:
        loss: The training loss, (steps + 1,).
        weight: W, (steps + 1, dim, dim); None if an optimiser or another model was passed.
        distance: The Frobenius distance to the sample's minimiser; None if there is none.
    """

    loss: Tensor
    weight: Tensor | None = None
    distance: Tensor | None = None


def descend(
    evaluate: Callable[[int, Tensor], tuple[float, Tensor]],
    start: Tensor,
    *,
    step_size: float | Callable[[int], float],
    steps: int,
    done: Callable[[Tensor], bool] = lambda _: False,
    clip: float | None = None,
) -> tuple[History, bool]:
    """Gradient descent, where `evaluate(t, W)` gives the loss and its gradient.

    It stops early at a W that is `done`, and `clip` bounds the gradient's norm.
    Returns the path, and whether it was cut short before an iterate that overflows.
    """
    losses: list[float] = []
    # One block: a list of small tensors pins the freed memory between them, by the gigabyte.
    path = start.new_empty(steps + 1, *start.shape)
    W, overflowed = start, False
    for t in progress(range(steps + 1), "Descent"):
        loss, gradient = evaluate(t, W)
        overflowed = not math.isfinite(loss + float(W.norm()))
        if overflowed and not losses:
            raise ValueError("The loss overflows at the start; rescale the data or the weights.")
        if overflowed:
            break
        losses.append(loss)
        path[t] = W
        if done(W) or t == steps:
            break
        if clip is not None and (norm := float(gradient.norm())) > clip:
            gradient = gradient * (clip / norm)
        W = W - (step_size(t) if callable(step_size) else step_size) * gradient
    taken = path[: len(losses)].clone()
    return History(torch.tensor(losses, dtype=torch.float64), taken), overflowed


@dataclass(frozen=True)
class Steps:
    """How a caller of `train` wants to step. None leaves a choice to the method."""

    count: int | None
    size: float | None
    scheduler: Scheduler | None
    clip: float | None

    @property
    def given(self) -> list[str]:
        """The names that `train` has for the choices that were made."""
        names = ("steps", "step_size", "scheduler", "clip")
        return [
            name for name, one in zip(names, vars(self).values(), strict=True) if one is not None
        ]


class Schedule:
    """The steps that a torch scheduler makes of `step_size`, read in turn, for :func:`descend`."""

    def __init__(self, scheduler: Scheduler | None, step_size: float) -> None:
        self._stepper = torch.optim.SGD([torch.zeros(1)], lr=step_size) if scheduler else None
        self._schedule = scheduler(self._stepper) if scheduler and self._stepper else None
        self._step_size = step_size
        self.taken: list[float] = []

    def __call__(self, t: int) -> float:
        if self._stepper and self._schedule and t:
            self._stepper.step()
            if t < getattr(self._schedule, "total_steps", math.inf):  # past its end, the step stays
                self._schedule.step()
        step = self._stepper.param_groups[0]["lr"] if self._stepper else self._step_size
        self.taken.append(float(step))
        return self.taken[-1]


def optimise(
    model: nn.Module,
    loss_at: Callable[[int], Tensor],
    *,
    steps: int,
    optimizer: Optimizer,
    scheduler: Scheduler | None = None,
    clip: float | None = None,
    observe: Callable[[int, nn.Module], object] | None = None,
) -> tuple[History, bool]:
    """Train `model` in place by autograd, where `loss_at(t)` is its loss after t steps.

    `observe(t, model)` sees every iterate, and `clip` bounds the gradient's norm. Returns the
    losses, and whether the loss overflowed; the model then keeps its last weights that did not.
    """
    parameters = [p for p in model.parameters() if p.requires_grad]
    stepper = optimizer(parameters)
    schedule = scheduler(stepper) if scheduler else None
    losses: list[float] = []
    safe = [p.detach().clone() for p in parameters]

    def evaluate(t: int) -> Tensor:
        stepper.zero_grad()
        loss = loss_at(t)
        loss.backward()
        if clip is not None:
            nn.utils.clip_grad_norm_(parameters, clip)
        return loss.detach()

    for t in progress(range(steps + 1), "Training"):
        loss = float(evaluate(t))
        finite = math.isfinite(loss)
        with torch.no_grad():
            for kept, p in zip(safe, parameters, strict=True):
                kept.copy_(p) if finite else p.copy_(kept)
        if not finite and not losses:
            raise ValueError(f"The loss is {loss} at the start; check the model and the loss.")
        if not finite:
            break
        losses.append(loss)
        if observe:
            observe(t, model)
        if t < steps:
            if isinstance(stepper, torch.optim.LBFGS):  # it evaluates the loss again as it searches
                stepper.step(partial(evaluate, t))
            else:
                stepper.step()
            if schedule:
                schedule.step()
    stepper.zero_grad()
    return History(torch.tensor(losses, dtype=torch.float64)), len(losses) <= steps


def measured_rate(path: Tensor) -> float | None:
    """The factor by which successive steps shrink, over the last tenth of a path.

    It uses the iterates alone, and none of those that have reached rounding error.
    """
    lengths = path.diff(dim=0).flatten(1).norm(dim=1)
    clear = lengths > 1e-13 * path[1:].flatten(1).norm(dim=1)
    count = int(clear.cumprod(0).sum())
    if count < 2:
        return None
    span = max(1, count // 10)
    return float(lengths[count - 1] / lengths[count - 1 - span]) ** (1 / span)
