"""Training the paper's model on fresh prompts, with no minimiser to aim at."""

from dataclasses import replace

import torch
from torch import Tensor

from iccl import _checks as check
from iccl._checks import ArrayLike
from iccl.batches import Prompts, TaskLaw
from iccl.tasks import is_the_papers
from iccl.training._verdict import REMEDY, divergence, pilot_of, unfinished
from iccl.training.checkpoint import Place
from iccl.training.descent import Schedule, Scheduler, descend
from iccl.training.fixed import first_weight, layer, watched
from iccl.training.objective import MOST_PARAMETERS, mini_batch_gradient
from iccl.training.run import MET, Run, Watcher, checked_steps, ready, warn
from iccl.training.source import Lengths, Source


def mini_batch(
    tasks: TaskLaw,
    *,
    prompt_length: Lengths,
    seed: int = 0,
    prompts: int = 512,
    queries: int = 1,
    steps: int = 2000,
    step_size: float | None = None,
    target: str = "labels",
    start: ArrayLike | None = None,
    scheduler: Scheduler | None = None,
    clip: float | None = None,
    device: str | torch.device = "cpu",
    watch: Watcher | None = None,
    checkpoint: Place = None,
) -> Run:
    """Descend on fresh prompts and their drawn labels, by a step 1/ℓ that fades in the second half.

    A given `step_size` does not fade. `watch` and `checkpoint` are as in :func:`fit`. The other
    arguments are those of :func:`iccl.train`.
    """
    given = checked_steps(step_size=step_size, scheduler=scheduler, clip=clip)
    steps = check.whole("steps", steps, 0)
    source = Source.of(tasks, prompts, prompt_length, queries, seed, target, device)
    first = first_weight(source, start)
    check.fits(f"steps={steps}", 2 * steps * first.numel(), "take fewer steps")
    ready(watch, layer(source, first))

    @torch.no_grad()
    def evaluate(t: int, W: Tensor) -> tuple[float, Tensor]:
        batch = source.fresh(t, ())
        summary = batch.summarise() if isinstance(batch, Prompts) else batch
        return mini_batch_gradient(summary.to(W.device, W.dtype), W, source.target)

    pilot = pilot_of(source)
    smoothness = None if step_size else pilot.smoothness()
    eta = 1 / smoothness if smoothness else given["step_size"]
    schedule = Schedule(scheduler, eta)
    history, overflowed = descend(
        evaluate,
        first,
        step_size=lambda t: schedule(t) * (1 if step_size else min(1, 2 * (steps - t) / steps)),
        steps=steps,
        clip=given.get("clip"),
        checkpoint=source.checkpoint(checkpoint, "mini_batch"),
    )

    assert history.weight is not None
    W = history.weight[-1]
    concerns = divergence(
        overflowed, lambda t: evaluate(t, first)[0], lambda t: evaluate(t, W)[0], source.prompts
    )
    status = "diverged" if concerns else "stopped"
    if steps and not concerns and unfinished(pilot, first, W, sum(schedule.taken)):
        other = "method='newton'" if W.numel() <= MOST_PARAMETERS else "more steps"
        remedy = REMEDY if is_the_papers(tasks) else f"Pass {other}."
        concerns.append(f"Descent is too slow here: {steps:,} steps do not converge. {remedy}")
    warn(concerns)
    MET[model := layer(source, W)] = {(type(tasks), source.seed)} if steps else set()
    history = replace(history, **watched(watch, source, history))
    return Run(model=model, history=history, status=status, step_size=eta, smoothness=smoothness)
