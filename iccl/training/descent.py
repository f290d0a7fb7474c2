"""The two loops of gradient descent: on one matrix, and on any module by autograd."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cache, partial

import torch
from torch import Tensor, nn

from iccl import _checks as check
from iccl._runtime import check_switches, progress
from iccl.training.checkpoint import Place, fingerprint, open_journal
from iccl.training.checkpoint_file import Growing
from iccl.training.module_state import ModuleRecord
from iccl.training.run import History
from iccl.training.watch import Watch

__all__ = ["descend", "optimise"]

Evaluate = Callable[[int, Tensor], tuple[float, Tensor]]
Optimizer = Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer]
Scheduler = Callable[[torch.optim.Optimizer], torch.optim.lr_scheduler.LRScheduler]


def gradient_descent(
    evaluate: Evaluate, W: Tensor, step_size: Callable[[int], float], clip: float | None, first: int
) -> Iterator[tuple[int, Tensor, float]]:
    """Each step t from the `first`, with its W and its loss, until one of them overflows."""
    for t in itertools.count(first):
        loss, gradient = evaluate(t, W)
        if not math.isfinite(loss + float(W.norm())):
            return
        yield t, W, loss
        if clip is not None and gradient.norm() > clip:
            gradient = gradient * (clip / float(gradient.norm()))
        eta = step_size(t)
        W = W - eta * gradient


def descend(
    evaluate: Evaluate,
    start: Tensor,
    *,
    step_size: float | Callable[[int], float],
    steps: int,
    done: Callable[[Tensor], bool] = lambda _: False,
    clip: float | None = None,
    checkpoint: Place | None = None,
) -> tuple[History, bool]:
    """Gradient descent, where `evaluate(t, W)` gives the loss and its gradient.

    From W = `start` it takes `steps` steps of `step_size`, a number or a function of t. It stops
    early at a W that is `done`, `clip` bounds the gradient's norm, and it resumes from a
    `checkpoint`. Returns the path, and whether it was cut short before an iterate that overflows.
    """
    check.fits(f"steps={steps}", 3 * steps * start.numel(), "take fewer steps")
    eta = cache(step_size) if callable(step_size) else lambda _: step_size
    # One block: a list of small tensors pins the freed memory between them, by the gigabyte.
    path = start.new_empty(steps + 1, *start.shape)
    losses: list[float] = []
    sizes: list[float] = []
    last = False
    with ExitStack() as stack:
        journal = None
        if checkpoint is not None:
            facts = {"clip": clip, "first weights": fingerprint(start)}
            journal = stack.enter_context(open_journal(checkpoint, steps, facts))
        if journal and journal.saved:
            path[: journal.step + 1] = journal.saved["path"]
            start, losses = path[journal.step].clone(), journal.saved["losses"][:-1].tolist()
            sizes = [float(eta(t)) for t in range(journal.step)]
            journal.confirm_step_sizes(sizes)

        iterates = gradient_descent(evaluate, start, eta, clip, first=len(losses))
        for t, W, loss in progress(iterates, "Descent", total=steps + 1 - len(losses)):
            path[t] = W
            losses.append(loss)
            last = done(W) or t == steps
            if journal and (last or journal.is_due(t)):
                history: Growing = {"path": path[: t + 1], "losses": losses, "sizes": sizes}
                journal.record(t, history, last=last)
            if last:
                break
            sizes.append(float(eta(t)))
    if not losses:
        raise ValueError("The loss overflows at the start; rescale the data or the weights.")
    return History(torch.tensor(losses, dtype=torch.float64), path[: len(losses)].clone()), not last


def scheduled(scheduler: Scheduler, step_size: float) -> Callable[[int], float]:
    """The size that a torch scheduler makes of `step_size` at step t, for :func:`descend`."""
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=step_size)
    schedule = scheduler(optimizer)
    sizes = [float(optimizer.param_groups[0]["lr"])]

    def size_at(t: int) -> float:
        while len(sizes) <= t:
            optimizer.step()
            if len(sizes) < getattr(schedule, "total_steps", math.inf):  # then the last size stays
                schedule.step()
            sizes.append(float(optimizer.param_groups[0]["lr"]))
        return sizes[t]

    return size_at


def measured_rate(path: Tensor) -> float | None:
    """The factor by which successive steps shrink, over the last tenth of a path.

    It uses the iterates alone, and none of those that have reached rounding error.
    """
    lengths = path.diff(dim=0).flatten(1).norm(dim=1)
    rounding = max(1e-13, 300 * torch.finfo(path.dtype).eps)
    clear = lengths > rounding * path[1:].flatten(1).norm(dim=1)
    count = int(clear.cumprod(0).sum())
    if count < 2:
        return None
    span = max(1, count // 10)
    return float(lengths[count - 1] / lengths[count - 1 - span]) ** (1 / span)


def optimise(
    model: nn.Module,
    loss_at: Callable[[int], Tensor],
    *,
    steps: int,
    optimizer: Optimizer,
    scheduler: Scheduler | None = None,
    clip: float | None = None,
    observe: Callable[[int, nn.Module], object] | None = None,
    watch: Watch | None = None,
    checkpoint: Place | None = None,
    keep_path: bool = False,
    until_still: bool = False,
) -> tuple[History, bool]:
    """Train `model` in place by autograd, where `loss_at(t)` is its loss after t steps.

    It takes `steps` steps. `optimizer` makes the optimiser from the parameters, and `scheduler` a
    schedule from the optimiser. `observe(t, model)` sees every iterate of this call, and `clip`
    bounds the gradient's norm. `watch` and `checkpoint` are as in :func:`iccl.train`.
    `keep_path` keeps a small model's weights at every step, and `until_still` then ends the run
    once they stop moving.

    Returns the losses, and whether the loss overflowed. The model then keeps the last weights whose
    loss was read and was finite: on an accelerator, losses are read every 32 steps.
    """
    check_switches(keep_path=keep_path, until_still=until_still)
    parameters = [p for p in model.parameters() if p.requires_grad]
    stepper = optimizer(parameters)
    schedule = scheduler(stepper) if scheduler else None
    if isinstance(schedule, torch.optim.lr_scheduler.ReduceLROnPlateau):
        raise TypeError("ReduceLROnPlateau needs a metric; pass a schedule of the step alone.")
    record = ModuleRecord(model, stepper, steps=steps, watch=watch, observe=observe)
    if keep_path:
        record.keep_path(until_still)

    def backpropagate(t: int) -> Tensor:
        stepper.zero_grad()
        loss = loss_at(t)
        loss.backward()
        if clip is not None:
            nn.utils.clip_grad_norm_(parameters, clip)
        return loss.detach()

    with ExitStack() as stack:
        if checkpoint is not None:
            facts = record.facts() | {"clip": clip}
            record.resume(stack.enter_context(open_journal(checkpoint, steps, facts)), schedule)

        for t in progress(range(len(record.losses), steps + 1), "Training"):
            finite = record.evaluate(t, backpropagate)
            if not finite or t == record.steps:
                break
            if isinstance(stepper, torch.optim.LBFGS):  # it evaluates the loss again as it searches
                stepper.step(partial(backpropagate, t))
            else:
                stepper.step()
            if schedule:
                schedule.step()
    stepper.zero_grad()
    return record.history(), not finite
