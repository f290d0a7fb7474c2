"""`train`: choose the way of training that the options ask for."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from torch import nn

from iccl import _checks as check
from iccl._checks import ArrayLike
from iccl._runtime import check_switches
from iccl.batches import TaskLaw
from iccl.tasks import is_the_papers
from iccl.training import one_layer
from iccl.training.checkpoint import Place
from iccl.training.descent import Optimizer, Scheduler
from iccl.training.diagnoses import TOLERANCE
from iccl.training.modules import Loss, fit, fit_sample, plain_descent, warn_if_undertrained
from iccl.training.objective import NoMinimiser
from iccl.training.precise import solve_precisely
from iccl.training.run import Run
from iccl.training.source import Device, Lengths, Source, checked_lengths
from iccl.training.watch import Watch, try_out

QUICK_DESCENT = 2 * 10**9  # steps times the numbers in a step: a few seconds on one core
CLOSE = 0.045  # the distance to W*, over its size, within which a sample's minimiser will do


def train(
    tasks: TaskLaw,
    *,
    prompt_length: Lengths,
    seed: int = 0,
    method: str | None = None,
    prompts: int | None = None,
    queries: int = 1,
    steps: int | None = None,
    step_size: float | None = None,
    target: str | None = None,
    start: ArrayLike | None = None,
    use_symmetry: bool | None = None,
    control_variate: bool = False,
    model: nn.Module | None = None,
    loss: Loss | None = None,
    optimizer: Optimizer | None = None,
    scheduler: Scheduler | None = None,
    clip: float | None = None,
    device: Device = None,
    mixed_precision: bool = False,
    watch: Watch | None = None,
    checkpoint: Place | None = None,
) -> Run:
    """Train on prompts from `tasks`. By default this finds W*, the paper's model's minimiser.

    It descends from zero where that gets there in seconds. Elsewhere it takes Newton's method, on a
    sample that it grows until W is fixed, or refuses. The :class:`Run` says what it chose.

    If you name a `method`, `prompts`, `steps` or a step size, you get exactly that. A
    :class:`TrainingWarning` then says if descent diverged or was too slow, or if the sample was
    too small. Each method is also a function of :mod:`iccl.training`.

    Args:
        tasks: Any task distribution.
        prompt_length: The training length N, or a list of lengths to mix. A fixed sample gives
            them equal shares, and each mini-batch takes one at random. Repeat one to favour it.
        seed: Fixes every random number of the run. A `model` that was already trained on this
            seed gets new batches.
        method: ``"full-batch"`` descends on one fixed sample and ``"newton"`` solves it.
            ``"mini-batch"`` draws fresh prompts at every step, and is the default with `model`.
        prompts: The size of the sample (20,000) or of a mini-batch (512). ``"newton"`` with
            the symmetry takes 2,400,000 / c up to d = 5, and fewer above it, down to 20,000.
        queries: Queries for each prompt.
        steps: The most steps to take. By default the paper's model descends on a fixed sample
            until it converges, and anything else takes up to 2,000 steps.
        step_size: The step of plain descent. The default is the theorem's 1/ℓ, which on
            mini-batches falls to zero over the second half of the run.
        target: ``"posterior"`` or the drawn ``"labels"``. The default is labels if you ask for
            ``method="mini-batch"``, and otherwise the posterior.
        start: The first W, d×d; zero by default. On the same `seed` the run meets the prompts of
            the first run again, so pass another seed to go on from its W with new mini-batches.
        use_symmetry: Keep W a multiple of the identity on each eigenspace of Λ, as the
            population's minimiser is. This removes most of the sampling error. It and
            `control_variate` are for :class:`GaussianMixtures`, and not for a subclass that
            changes how prompts are drawn. By default it is used only if this function chooses
            Newton's method.
        control_variate: Cancel the gradient's leading noise, to resolve W* − cΛ⁻¹ at large N.
        model: Another torch module that maps examples, labels and queries to probabilities.
            A copy of it is trained. With ``method="full-batch"`` and a `step_size`, a small
            module's run also has its path, its minimiser and its rates, or warns why not.
        loss: A function of logits and target probabilities, both (prompts, queries, classes),
            that returns one number; or torch's own cross-entropy.
        optimizer: A function of the parameters, such as ``partial(torch.optim.AdamW, lr=1e-3)``.
            With a `model` or `loss` and no `step_size`, the default is Adam at 0.01.
        scheduler: A function of the optimiser that returns a schedule for its step.
        clip: The largest norm of a gradient. Neither it nor `scheduler` changes the method.
        device: Where to compute; by default where `model` is, or on the CPU.
        mixed_precision: Run the forward pass of a float32 `model` in bfloat16, which recent GPUs
            do far faster. It is for mini-batches. The weights and the loss keep their precision.
        watch: A :class:`Watch`, whose test errors go to ``run.history.test_error``.
        checkpoint: A file or a :class:`Checkpoint`, from which the same call resumes. Newton's
            method takes seconds, and keeps none.
    """
    check_switches(control_variate=control_variate, mixed_precision=mixed_precision)
    if use_symmetry is not None:
        check_switches(use_symmetry=use_symmetry)
    by_autograd = model is not None or loss is not None or optimizer is not None
    if target is None:
        target = "labels" if method == "mini-batch" else "posterior"
    stepping = {"steps": steps, "step_size": step_size, "scheduler": scheduler, "clip": clip}
    stepping = {name: value for name, value in stepping.items() if value is not None}
    if mixed_precision and not (model is not None and method in (None, "mini-batch")):
        raise ValueError("mixed_precision is for a model on mini-batches; leave it out.")

    if method is None and not by_autograd and not stepping:
        size = one_layer.SAMPLE if prompts is None else prompts
        return _find_minimiser(
            Source(tasks, prompt_length, seed, size, queries, target, device),
            may_grow=prompts is None,
            use_symmetry=use_symmetry,
            control_variate=control_variate,
            start=start,
            watch=watch,
            checkpoint=checkpoint,
        )

    if method is None:
        method = "full-batch" if model is None else "mini-batch"
    check.choice("method", method, ["full-batch", "mini-batch", "newton"])
    lengths = checked_lengths("prompt_length", prompt_length)
    sample: dict[str, Any] = {"prompt_length": lengths, "seed": seed, "queries": queries}
    sample |= {"target": target, "device": device}
    if prompts is not None:
        sample["prompts"] = prompts
    descent: dict[str, Any] = stepping | {"watch": watch, "checkpoint": checkpoint}
    symmetries: dict[str, Any] = {
        "use_symmetry": bool(use_symmetry),
        "control_variate": control_variate,
    }

    if method == "newton":
        if by_autograd or any(value is not None for value in descent.values()):
            raise ValueError(
                "method='newton' takes no steps, step_size, scheduler, clip, watch, checkpoint, "
                "model, loss or optimizer; leave them out, or pass method='full-batch'."
            )
        return one_layer.newton(tasks, start=start, **sample, **symmetries)
    if method == "full-batch" and not by_autograd:
        return one_layer.full_batch(tasks, start=start, **sample, **symmetries, **descent)
    if use_symmetry or control_variate:
        raise one_layer.refusal_of_symmetry("use_symmetry" if use_symmetry else "control_variate")
    if not by_autograd:
        return one_layer.mini_batch(tasks, start=start, **sample, **descent)

    if model is None:
        model = one_layer.layer(Source(tasks, lengths, seed, prompts=1), start)
    elif start is not None:
        raise ValueError("start applies to the default model only; set the weights of your model.")
    descent |= {"loss": loss, "optimizer": optimizer}
    if method == "full-batch":
        run = fit_sample(model, tasks, **sample, **descent)
    else:
        if step_size is not None:
            descent["optimizer"] = plain_descent(descent.pop("step_size"), optimizer)
        run = fit(model, tasks, mixed_precision=mixed_precision, **sample, **descent)
    if step_size is None:
        return run
    if loss is None:
        warn_if_undertrained(run, tasks, lengths, seed)
    return replace(run, step_size=float(step_size))


def _find_minimiser(
    source: Source,
    *,
    may_grow: bool,
    use_symmetry: bool | None,
    control_variate: bool,
    start: ArrayLike | None,
    watch: Watch | None,
    checkpoint: Place | None,
) -> Run:
    """Descend on the source's sample if that gets to W*, and if not take Newton's method."""
    first = one_layer.layer(source, start)  # which refuses a bad start before any work
    if watch is not None:
        try_out(watch, first)

    best = None  # the minimiser, if descent gets to it
    if use_symmetry or source.dim <= (10 if may_grow else 20):  # above that, it seldom does
        objective = one_layer.objective_on(source, bool(use_symmetry), control_variate)
        most_steps = one_layer.MOST_STEPS
        if may_grow and watch is None:
            numbers = source.prompts * source.queries * source.classes * (source.dim + 5)
            most_steps = min(most_steps, QUICK_DESCENT // numbers)
        with suppress(NoMinimiser):
            best, smoothness = objective.solve(), objective.smoothness()
        if best and best.rate(1 / smoothness) ** most_steps > TOLERANCE:
            best = None
        if best and start is not None:  # no step is longer than the first
            reach = most_steps * objective.gradient(start).norm() / smoothness
            if reach < (objective.project(start) - best.weight).norm():
                best = None
    if best:
        descend = partial(one_layer.descend_on, source, objective, smoothness, best, start)
        if not may_grow or best.relative_error() < CLOSE / 2:
            return descend(watch=watch, checkpoint=checkpoint)

    if use_symmetry is None:
        use_symmetry = is_the_papers(source.tasks)
    if may_grow:
        solved = solve_precisely(source, use_symmetry, control_variate, start)
    else:
        solved = one_layer.newton_on(source, use_symmetry, control_variate, start)
    if best and (best.weight - solved.weight).norm() < CLOSE * solved.weight.norm():
        return descend(watch=watch, checkpoint=checkpoint)
    if watch is not None:
        raise ValueError(
            "Descent does not get to W* here, and Newton's method has no steps to watch; "
            "leave watch out, or pass steps to watch that many of descent."
        )
    return solved
