"""The paper's model, trained in three ways. Each reads: sample, step size, loop, result."""

import copy
from contextlib import closing

import torch
from torch import Tensor

from iccl import _checks as check
from iccl._checks import ArrayLike
from iccl._modules import inherit, provenance
from iccl._runtime import check_switches
from iccl.attention import OneLayerTransformer
from iccl.batches import Prompts, TaskLaw
from iccl.estimate import Estimate
from iccl.tasks import is_the_papers
from iccl.training import diagnoses
from iccl.training.checkpoint import Place
from iccl.training.descent import Scheduler, descend, measured_rate, scheduled
from iccl.training.diagnoses import TOLERANCE
from iccl.training.objective import (
    MOST_PARAMETERS,
    Minimiser,
    NoMinimiser,
    Objective,
    mini_batch_gradient,
    too_many_parameters,
)
from iccl.training.rare_prompts import RarePrompts
from iccl.training.run import History, Run, checked_options, warn
from iccl.training.source import Device, Lengths, Source
from iccl.training.symmetry import count_spaces
from iccl.training.watch import Watch, try_out

SAMPLE = 20_000  # prompts in a fixed sample, by default
MOST_STEPS = 20_000  # descent runs to its end only if it is forecast to need no more
NOISY = 0.1  # the relative sampling error of W that earns a warning


def full_batch(
    tasks: TaskLaw,
    *,
    prompt_length: Lengths,
    seed: int = 0,
    prompts: int = SAMPLE,
    queries: int = 1,
    steps: int | None = None,
    step_size: float | None = None,
    target: str = "posterior",
    start: ArrayLike | None = None,
    use_symmetry: bool = False,
    control_variate: bool = False,
    scheduler: Scheduler | None = None,
    clip: float | None = None,
    device: Device = None,
    watch: Watch | None = None,
    checkpoint: Place | None = None,
) -> Run:
    """Draw one sample, and descend on it with the theorem's step 1/ℓ until W converges.

    The arguments are those of :func:`iccl.train`.
    """
    options = checked_options(steps=steps, step_size=step_size, scheduler=scheduler, clip=clip)
    source = Source(tasks, prompt_length, seed, prompts, queries, target, device)
    first = layer(source, start)
    if watch is not None:
        try_out(watch, first)
    objective = objective_on(source, use_symmetry, control_variate)
    try:
        best = objective.solve()
    except NoMinimiser as error:
        best = None
        warn(f"{error} {diagnoses.REMEDY}")
    options |= {"watch": watch, "checkpoint": checkpoint}
    return descend_on(source, objective, objective.smoothness(), best, start, **options)


def descend_on(
    source: Source,
    objective: Objective,
    smoothness: float,
    best: Minimiser | None,
    start: ArrayLike | None,
    *,
    steps: int | None = None,
    step_size: float | None = None,
    scheduler: Scheduler | None = None,
    clip: float | None = None,
    watch: Watch | None = None,
    checkpoint: Place | None = None,
) -> Run:
    """Descend on a sample that is already drawn, towards its minimiser `best`."""
    W = layer(source, start).weight.detach()
    if objective.use_symmetry:
        W = objective.project(W)

    eta = step_size or 1 / smoothness
    size_at = scheduled(scheduler, eta) if scheduler else lambda _: eta
    gets_there = best is not None and best.rate(eta) <= TOLERANCE ** (1 / MOST_STEPS)
    most_steps = 2 * MOST_STEPS if gets_there else 1000
    near = 0 if best is None else TOLERANCE * best.weight.norm()

    if checkpoint is not None:
        checkpoint = source.checkpoint(
            checkpoint,
            method="full_batch",
            use_symmetry=objective.use_symmetry,
            control_variate=objective.control_variate,
        )
    history, overflowed = descend(
        lambda _, W: objective.loss_and_gradient(W),
        W,
        step_size=size_at,
        steps=most_steps if steps is None else steps,
        done=lambda W: best is not None and bool((W - best.weight).norm() <= near),
        clip=clip,
        checkpoint=checkpoint,
    )

    path = history.weight
    assert path is not None
    sizes = [size_at(t) for t in range(max(1, len(path) - 1))]
    distance = None if best is None else (path - best.weight).norm(dim=(1, 2))
    if distance is not None and distance[-1] <= near:
        status = "converged"
    else:
        status = diagnoses.status_on_a_sample(history.loss, overflowed, sizes, smoothness, best)
    rate = None if best is None else best.rate(sizes[-1])
    if status == "stopped" and steps is None and rate is not None:
        diagnoses.warn_of_slow_descent(sizes[-1], rate, len(path) - 1)
    if status != "diverged" and best is not None and not best.relative_error() <= NOISY:
        diagnoses.warn_of_sampling_error(best.relative_error())
    return Run(
        model=layer(source, path[-1]),
        history=History(
            history.loss, path, distance, None if watch is None else _watched(watch, source, path)
        ),
        status=status,
        method="full-batch",
        prompts=source.prompts,
        use_symmetry=objective.use_symmetry,
        step_size=eta,
        smoothness=smoothness,
        minimiser=best,
        rate_measured=None if status == "diverged" else measured_rate(path),
        rate_predicted=rate,
    )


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
    device: Device = None,
    watch: Watch | None = None,
    checkpoint: Place | None = None,
) -> Run:
    """Descend on fresh prompts and their drawn labels, by a step 1/ℓ that fades in the second half.

    A given `step_size` does not fade. The other arguments are those of :func:`iccl.train`.
    """
    steps = check.whole("steps", steps, 0)
    options = checked_options(step_size=step_size, scheduler=scheduler, clip=clip)
    source = Source(tasks, prompt_length, seed, prompts, queries, target, device)
    first = layer(source, start)
    if watch is not None:
        try_out(watch, first)
    start = first.weight.detach()

    @torch.no_grad()
    def evaluate(t: int, W: Tensor) -> tuple[float, Tensor]:
        batch = source.fresh(t)
        summary = batch.summarise() if isinstance(batch, Prompts) else batch
        return mini_batch_gradient(summary.to(W.device, W.dtype), W, source.target)

    pilot = diagnoses.pilot_of(source)
    smoothness = None if step_size else pilot.smoothness()
    eta = 1 / smoothness if smoothness else options["step_size"]
    size_at = scheduled(scheduler, eta) if scheduler else lambda _: eta

    if checkpoint is not None:
        checkpoint = source.checkpoint(checkpoint, method="mini_batch")
    history, overflowed = descend(
        evaluate,
        start,
        step_size=size_at if step_size else lambda t: size_at(t) * min(1, 2 * (steps - t) / steps),
        steps=steps,
        clip=options.get("clip"),
        checkpoint=checkpoint,
    )

    path = history.weight
    assert path is not None
    W = path[-1]
    status = diagnoses.status_on_batches(
        overflowed, lambda t: evaluate(t, start)[0], lambda t: evaluate(t, W)[0], source.prompts
    )
    total_step = sum(size_at(t) for t in range(len(path) - 1))
    if steps and status == "stopped" and diagnoses.is_unfinished(pilot, start, W, total_step):
        warn(f"Descent is too slow here: {steps:,} steps do not converge. {diagnoses.REMEDY}")
    model = layer(source, W)
    if steps:
        provenance(model)["seeds"] = [source.seed]
    return Run(
        model=model,
        history=History(
            history.loss, path, test_error=None if watch is None else _watched(watch, source, path)
        ),
        status=status,
        method="mini-batch",
        prompts=source.prompts,
        step_size=eta,
        smoothness=smoothness,
    )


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
    device: Device = None,
) -> Run:
    """Draw one sample, and jump to its minimiser by Newton's method.

    The arguments are those of :func:`iccl.train`.
    """
    if prompts is None:
        prompts = SAMPLE
        if use_symmetry and is_the_papers(tasks):  # with few parameters, prompts are cheap
            cost = tasks.classes * max(tasks.dim, 5) * max(count_spaces(tasks.covariance), 5)
            prompts = max(SAMPLE, 60_000_000 // cost)
    source = Source(tasks, prompt_length, seed, prompts, queries, target, device)
    return newton_on(source, use_symmetry, control_variate, start)


def newton_on(
    source: Source, use_symmetry: bool, control_variate: bool, start: ArrayLike | None
) -> Run:
    """Newton's method on the source's sample."""
    W = None if start is None else layer(source, start).weight.detach()
    objective = objective_on(source, use_symmetry, control_variate)
    try:
        best = objective.solve(start=W)
    except NoMinimiser as error:
        raise NoMinimiser(f"{error} {diagnoses.REMEDY}") from None
    if not best.relative_error() <= NOISY:
        diagnoses.warn_of_sampling_error(best.relative_error())
    return newton_run(source, objective, best, W)


def newton_run(
    source: Source, objective: Objective, best: Minimiser, start: ArrayLike | None
) -> Run:
    """The run that jumps from `start` to the minimiser `best`."""
    W = layer(source, start).weight.detach()
    path = torch.stack([objective.project(W), best.weight])
    losses = torch.tensor([objective.loss(W), best.loss], dtype=torch.float64)
    return Run(
        model=layer(source, best.weight),
        history=History(losses, path, (path - best.weight).norm(dim=(1, 2))),
        status="converged",
        method="newton",
        prompts=source.prompts,
        use_symmetry=objective.use_symmetry,
        minimiser=best,
    )


def layer(source: Source, start: ArrayLike | None) -> OneLayerTransformer:
    """The paper's model on the source's device, with this weight or with zero."""
    d = source.dim
    W = None if start is None else check.array("start", start, rows=d, columns=d)
    model = OneLayerTransformer(dim=d, classes=source.classes, weight=W).to(source.device)
    if hasattr(source.tasks, "provenance"):
        inherit(model, source.tasks.provenance)
    return model


def objective_on(
    source: Source, use_symmetry: bool, control_variate: bool, *, rare_prompts: bool = False
) -> Objective:
    """The loss on the source's fixed sample, which is refused undrawn if it is too large."""
    check_switches(use_symmetry=use_symmetry, control_variate=control_variate)
    covariance: ArrayLike = None
    if use_symmetry or control_variate:
        if not is_the_papers(source.tasks):
            raise refusal_of_symmetry("use_symmetry" if use_symmetry else "control_variate")
        covariance = source.tasks.covariance
    width = count_spaces(covariance) if use_symmetry else source.dim
    parameters = width if use_symmetry else width * width
    if parameters > MOST_PARAMETERS:
        raise too_many_parameters(parameters, source.dim)
    floats = 2 * source.prompts * source.queries * (source.classes + 2) * (width + 1)
    check.fits(f"prompts={source.prompts}", floats, "use fewer prompts, or method='mini-batch'")
    if rare_prompts:
        source = copy.copy(source)
        source.tasks = RarePrompts(source.tasks)  # type: ignore[arg-type, assignment]
    with closing(source.sample()) as sample:
        return Objective(
            sample,
            target=source.target,
            symmetry=covariance if use_symmetry else None,
            control_variate=covariance if control_variate else None,
        )


def refusal_of_symmetry(option: str) -> ValueError:
    """The error for an option that only the paper's own setting allows."""
    return ValueError(
        f"{option}=True is for the default model and loss on a fixed sample of "
        "GaussianMixtures, drawn as that class draws them; leave it out."
    )


def _watched(watch: Watch, source: Source, path: Tensor) -> dict[int, Estimate]:
    """A path's test errors. Every W is kept, so they can be measured after the descent."""
    return {t: watch(layer(source, W)) for t, W in enumerate(path) if t in watch.steps}
