"""The two loops of gradient descent, and the rate that a path shows."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import Tensor, nn

from iccl import _checks as check
from iccl._runtime import progress
from iccl.training._state import State, forked
from iccl.training.checkpoint import Place, as_checkpoint, fingerprint
from iccl.training.run import History as History
from iccl.training.run import Watcher, ready

__all__ = ["descend", "optimise"]

Optimizer = Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer]
Scheduler = Callable[[torch.optim.Optimizer], torch.optim.lr_scheduler.LRScheduler]
UNREAD = 32  # steps for which an accelerator's losses wait, since reading one stalls it


def descend(
    evaluate: Callable[[int, Tensor], tuple[float, Tensor]],
    start: Tensor,
    *,
    step_size: float | Callable[[int], float],
    steps: int,
    done: Callable[[Tensor], bool] = lambda _: False,
    clip: float | None = None,
    checkpoint: Place = None,
) -> tuple[History, bool]:
    """Gradient descent, where `evaluate(t, W)` gives the loss and its gradient.

    From W = `start` it takes `steps` steps of `step_size`, a number or a function of t. It stops
    early at a W that is `done`, `clip` bounds the gradient's norm, and it resumes from a
    `checkpoint`. Returns the path, and whether it was cut short before an iterate that overflows.
    """
    eta = step_size if callable(step_size) else lambda _: step_size
    losses: list[float] = []
    sizes: list[float] = []
    # One block: a list of small tensors pins the freed memory between them, by the gigabyte.
    path = start.new_empty(steps + 1, *start.shape)
    W, overflowed = start, False
    if file := as_checkpoint(checkpoint):
        file = file._about(**{"clip": clip, "first weights": fingerprint(start)})
        if saved := file._read(steps):
            path[: saved["step"] + 1], losses = saved["path"], saved["losses"].tolist()
            W, sizes = path[saved["step"]].clone(), [eta(t) for t in range(saved["step"])]
            file._confirm("step size or schedule", saved["sizes"].tolist(), list(map(float, sizes)))
            file._confirm("loss", losses.pop(), float(evaluate(saved["step"], W)[0]))

    for t in progress(range(len(losses), steps + 1), "Descent"):
        loss, gradient = evaluate(t, W)
        overflowed = not math.isfinite(loss + float(W.norm()))
        if overflowed and not losses:
            raise ValueError("The loss overflows at the start; rescale the data or the weights.")
        if overflowed:
            break
        losses.append(loss)
        path[t], last = W, done(W) or t == steps
        if file and (last or t % file.every == 0):
            lists = {"losses": _tensor(losses), "sizes": _tensor(sizes)}
            file._write({"step": t, "path": path[: t + 1], **lists})
        if last:
            break
        if clip is not None and (norm := float(gradient.norm())) > clip:
            gradient = gradient * (clip / norm)
        sizes.append(eta(t))
        W = W - sizes[-1] * gradient
    return History(_tensor(losses), path[: len(losses)].clone()), overflowed


def _tensor(numbers: list[float]) -> Tensor:
    return torch.tensor(numbers, dtype=torch.float64)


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
    watch: Watcher | None = None,
    checkpoint: Place = None,
) -> tuple[History, bool]:
    """Train `model` in place by autograd, where `loss_at(t)` is its loss after t steps.

    It takes `steps` steps. `optimizer` makes the optimiser from the parameters, and `scheduler` a
    schedule from the optimiser. `observe(t, model)` sees every iterate of this call, and `clip`
    bounds the gradient's norm. `watch` and `checkpoint` are as in :func:`iccl.training.fit`.
    Returns the losses, and whether the loss overflowed. The model then keeps the last weights whose
    loss was read and was finite: on an accelerator, losses are read every 32 steps.
    """
    parameters = [p for p in model.parameters() if p.requires_grad]
    stepper = optimizer(parameters)
    schedule = scheduler(stepper) if scheduler else None
    if isinstance(schedule, torch.optim.lr_scheduler.ReduceLROnPlateau):
        raise TypeError("ReduceLROnPlateau needs a metric; pass a schedule of the step alone.")
    device, unread = parameters[0].device, []
    stride = UNREAD if check.accelerated(device) and not observe else 1
    with forked(device):
        ready(watch, model)
    state = State(model, stepper, schedule, watch, as_checkpoint(checkpoint), clip)
    first = state.resume(steps)

    def evaluate(t: int) -> Tensor:
        stepper.zero_grad()
        loss = loss_at(t)
        loss.backward()
        if clip is not None:
            nn.utils.clip_grad_norm_(parameters, clip)
        return loss.detach()

    for t in progress(range(first, steps + 1), "Training"):
        testing = watch is not None and t in watch.steps
        saving = state.prepare(t, last=t == steps)
        unread.append(evaluate(t).reshape(()))
        if saving or testing or t % stride == 0 or t in (first, steps):
            if not state.accept(torch.stack(unread).tolist()):
                break
            unread.clear()
        if watch and testing:
            with forked(device):
                state.errors[t] = watch(model)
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
    history = History(_tensor(state.losses), test_error=state.errors if watch else None)
    return history, len(state.losses) <= steps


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
