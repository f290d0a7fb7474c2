"""Training the paper's model on one fixed sample, where the rate can be predicted."""

from contextlib import closing
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from iccl import _checks as check
from iccl._checks import ArrayLike
from iccl.attention import OneLayerTransformer
from iccl.batches import TaskLaw
from iccl.tasks import is_the_papers
from iccl.training._verdict import REMEDY, Goal, sampling_concerns
from iccl.training.checkpoint import Place
from iccl.training.descent import Schedule, Scheduler, descend, measured_rate
from iccl.training.objective import Objective, check_size, spaces_of
from iccl.training.run import History, Run, Watcher, checked_steps, ready, warn
from iccl.training.source import Lengths, Source


def newton(
    tasks: TaskLaw,
    *,
    prompt_length: Lengths,
    seed: int = 0,
    prompts: int | None = None,
    queries: int = 1,
    target: str = "posterior",
    start: ArrayLike | None = None,
    use_symmetry: bool = False,
    control_variate: bool = False,
    device: str | torch.device = "cpu",
) -> Run:
    """Draw one sample, and jump to its minimiser by Newton's method.

    The arguments are those of :func:`iccl.train`.
    """
    source = Source.of(
        tasks, 20_000 if prompts is None else prompts, prompt_length, queries, seed, target, device
    )
    if prompts is None and use_symmetry and is_the_papers(tasks):  # few parameters are cheap
        cost = source.classes * max(source.dim, 5) * max(_spaces(tasks.covariance), 5)
        source = replace(source, prompts=max(source.prompts, 60_000_000 // cost))
    W = first_weight(source, start)
    objective, remedy = _objective(source, use_symmetry, control_variate)
    try:
        best = objective.solve(start=W)
    except ValueError as error:
        raise ValueError(f"{error} {remedy}".strip()) from None
    path = torch.stack([objective.project(W), best.weight])
    losses = torch.tensor([objective.loss(W), best.loss], dtype=torch.float64)
    warn(sampling_concerns(best, remedy))
    return Run(
        model=layer(source, best.weight),
        history=History(losses, path, (path - best.weight).norm(dim=(1, 2))),
        status="converged",
        minimiser=best,
    )


def full_batch(
    tasks: TaskLaw,
    *,
    prompt_length: Lengths,
    seed: int = 0,
    prompts: int = 20_000,
    queries: int = 1,
    steps: int | None = None,
    step_size: float | None = None,
    target: str = "posterior",
    start: ArrayLike | None = None,
    use_symmetry: bool = False,
    control_variate: bool = False,
    scheduler: Scheduler | None = None,
    clip: float | None = None,
    device: str | torch.device = "cpu",
    watch: Watcher | None = None,
    checkpoint: Place = None,
) -> Run:
    """Draw one sample, and descend on it with the theorem's step 1/ℓ until W converges.

    `watch` and `checkpoint` are as in :func:`fit`. The other arguments are those of
    :func:`iccl.train`.
    """
    given = checked_steps(steps=steps, step_size=step_size, scheduler=scheduler, clip=clip)
    source = Source.of(tasks, prompts, prompt_length, queries, seed, target, device)
    W = first_weight(source, start)
    ready(watch, layer(source, W))
    objective, remedy = _objective(source, use_symmetry, control_variate)

    smoothness = objective.smoothness()
    eta = given.get("step_size") or 1 / smoothness
    goal, schedule = Goal(objective, smoothness, given, remedy), Schedule(scheduler, eta)
    history, overflowed = descend(
        lambda _, W: objective.loss_and_gradient(W),
        objective.project(W),
        step_size=schedule,
        steps=goal.steps(eta),
        done=goal.reached,
        clip=given.get("clip"),
        checkpoint=source.checkpoint(
            checkpoint, "full_batch", use_symmetry=use_symmetry, control_variate=control_variate
        ),
    )

    assert history.weight is not None
    taken = schedule.taken or [eta]
    status, concerns = goal.verdict(history, overflowed, taken)
    warn(concerns)
    known = goal.findings(history.weight, taken[-1])
    return Run(
        model=layer(source, history.weight[-1]),
        history=replace(history, distance=known.pop("distance"), **watched(watch, source, history)),
        status=status,
        step_size=eta,
        smoothness=smoothness,
        rate_measured=None if status == "diverged" else measured_rate(history.weight),
        **known,
    )


def first_weight(source: Source, start: ArrayLike | None) -> Tensor:
    """`start`, or zero."""
    d = source.dim
    W = torch.zeros(d, d) if start is None else check.array("start", start, rows=d, columns=d)
    return W.detach().to(source.device, torch.float64)


def layer(source: Source, W: Tensor) -> OneLayerTransformer:
    """The paper's model with this weight."""
    return OneLayerTransformer(dim=source.dim, classes=source.classes, weight=W)


def watched(watch: Watcher | None, source: Source, history: History) -> dict[str, Any]:
    """A history's test error. Every W is kept, so it can be measured after the descent."""
    if watch is None or history.weight is None:
        return {}
    path = enumerate(history.weight)
    return {"test_error": {t: watch(layer(source, W)) for t, W in path if t in watch.steps}}


def _spaces(covariance: ArrayLike) -> int:
    """The number of Λ's eigenspaces, which is the number of parameters under the symmetry."""
    return int(spaces_of(torch.linalg.eigvalsh(covariance))[-1]) + 1


def refuse_symmetries(**options: bool) -> None:
    """Raise a ValueError if the caller asks for what only the paper's own setting allows."""
    for name, wanted in options.items():
        if wanted:
            raise ValueError(
                f"{name}=True is for the default model and loss on a fixed sample of "
                "GaussianMixtures, drawn as that class draws them; leave it out."
            )


def _objective(source: Source, symmetry: bool, control_variate: bool) -> tuple[Objective, str]:
    """The loss on the fixed sample, and the advice to use a symmetry that it leaves unused.

    A sample that is too large is refused before it is drawn.
    """
    d, papers = source.dim, is_the_papers(source.tasks)
    if not papers:
        refuse_symmetries(use_symmetry=symmetry, control_variate=control_variate)
    covariance: ArrayLike = getattr(source.tasks, "covariance", None)
    width = _spaces(covariance) if symmetry else d
    check_size(width if symmetry else d * d, d, symmetric=papers and not symmetry)
    floats = 2 * source.prompts * source.queries * (source.classes + 2) * (width + 1)
    check.fits(f"prompts={source.prompts}", floats, "use fewer prompts, or method='mini-batch'")
    with closing(source.sample(source.prompts, ())) as sample:
        objective = Objective(
            sample,
            target=source.target,
            symmetry=covariance if symmetry else None,
            control_variate=covariance if control_variate else None,
        )
    return objective, REMEDY * (papers and objective.parameters == d * d > 1)
