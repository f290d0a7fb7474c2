"""Any torch module, trained by autograd."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from iccl import _checks as check
from iccl._checks import unchanged
from iccl._generators import forked, seeded
from iccl._modules import independent_copy, inherit, provenance
from iccl._runtime import check_switches, derive_seed
from iccl.attention import OneLayerTransformer
from iccl.batches import Batch, TaskLaw
from iccl.predictors import batch_logits, needs_of, placement, predict
from iccl.training import diagnoses
from iccl.training.accelerator import fresh_batches, has_bfloat16
from iccl.training.checkpoint import Place
from iccl.training.curvature import SampleLoss, analysed
from iccl.training.descent import Optimizer, Scheduler, optimise, scheduled
from iccl.training.objective import targets
from iccl.training.run import Run, checked_options, warn
from iccl.training.source import Device, Lengths, Source
from iccl.training.watch import Watch

Loss = Callable[[Tensor, Tensor], Tensor]
STEPS = 2000
ADAM = partial(torch.optim.Adam, lr=0.01)


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    """The mean cross-entropy of logits against class probabilities."""
    return -(target * logits.log_softmax(-1)).sum(-1).mean()


def fit(
    model: nn.Module,
    tasks: TaskLaw,
    *,
    prompt_length: Lengths,
    seed: int = 0,
    prompts: int = 512,
    queries: int = 1,
    steps: int = STEPS,
    target: str = "posterior",
    loss: Loss | None = None,
    optimizer: Optimizer | None = None,
    scheduler: Scheduler | None = None,
    clip: float | None = None,
    device: Device = None,
    mixed_precision: bool = False,
    watch: Watch | None = None,
    checkpoint: Place | None = None,
) -> Run:
    """Train a copy of any module on fresh prompts, by default with Adam at 0.01.

    The arguments are those of :func:`iccl.train`.
    """
    options = checked_options(loss=loss, optimizer=optimizer, scheduler=scheduler, clip=clip)
    check_switches(mixed_precision=mixed_precision)
    source = Source(tasks, prompt_length, seed, prompts, queries, target, *_home(model, device))
    seeds = provenance(model).get("seeds", [])
    source.earlier_runs = seeds.count(source.seed)
    if checkpoint is not None:
        checkpoint = source.checkpoint(checkpoint, method="fit", mixed_precision=mixed_precision)
    with fresh_batches(source, needs_of(model)) as batch_at:
        run = _train_a_copy(
            model,
            source,
            lambda t: [batch_at(t)],
            method="mini-batch",
            steps=check.whole("steps", steps, 0),
            mixed_precision=mixed_precision and has_bfloat16(source.device),
            watch=watch,
            checkpoint=checkpoint,
            **options,
        )
    if run.steps:
        provenance(run.model)["seeds"] = [*seeds, source.seed]
    run.model.eval()
    return run


def fit_sample(
    model: nn.Module,
    tasks: TaskLaw,
    *,
    prompt_length: Lengths,
    seed: int = 0,
    prompts: int = 20_000,
    queries: int = 1,
    steps: int | None = None,
    step_size: float | None = None,
    target: str = "posterior",
    loss: Loss | None = None,
    optimizer: Optimizer | None = None,
    scheduler: Scheduler | None = None,
    clip: float | None = None,
    device: Device = None,
    watch: Watch | None = None,
    checkpoint: Place | None = None,
) -> Run:
    """As :func:`fit`, but every step is on the whole of one fixed sample.

    With a `step_size` it is plain descent, and a small module's run has all that the paper's
    layer's has: the path, the minimiser and the rates. The search for that minimiser ignores
    gradient hooks. The arguments are those of :func:`iccl.train`.
    """
    most_steps = STEPS if steps is None else check.whole("steps", steps, 0)
    if step_size is not None:
        optimizer = plain_descent(step_size, optimizer)
    options = checked_options(loss=loss, optimizer=optimizer, scheduler=scheduler, clip=clip)
    source = Source(tasks, prompt_length, seed, prompts, queries, target, *_home(model, device))
    if checkpoint is not None:
        checkpoint = source.checkpoint(checkpoint, method="fit_sample", mixed_precision=False)
    sample: list[Batch] = []
    with torch.inference_mode(False), torch.no_grad():
        for batch in source.sample(needs_of(model)):
            floats = sum(t.numel() for t in vars(batch).values() if isinstance(t, Tensor))
            needed = 4 * floats * source.prompts // len(batch)
            check.fits(f"prompts={source.prompts}", needed, "pass method='mini-batch'")
            sample.append(batch.to(dtype=source.dtype))
    run = _train_a_copy(
        model,
        source,
        lambda _: sample,
        method="full-batch",
        steps=most_steps,
        watch=watch,
        checkpoint=checkpoint,
        keep_path=step_size is not None,
        until_still=steps is None and scheduler is None,
        **options,
    )
    if step_size is not None:
        run = replace(run, step_size=float(step_size))
    if run.step_size and run.status != "diverged":
        eta = run.step_size
        if scheduler:
            eta = scheduled(scheduler, eta)(max(0, run.steps - 1))
        value = partial(_value, options.get("loss", cross_entropy))
        with torch.inference_mode(False), forked(source.device):
            run = analysed(
                run, partial(SampleLoss, run.model, sample, source.target, value), eta, most_steps
            )
        if steps is None and run.status == "stopped" and run.rate_predicted:
            remedy = "Pass more steps, or another step_size."
            diagnoses.warn_of_slow_descent(eta, run.rate_predicted, run.steps, remedy)
    run.model.eval()
    return run


def plain_descent(step_size: float, optimizer: Optimizer | None) -> Optimizer:
    """The optimiser that a `step_size` asks for, which rules out any other."""
    if optimizer is not None:
        raise ValueError(f"step_size={step_size} is for plain descent; set the optimizer's lr.")
    return partial(torch.optim.SGD, lr=check.positive("step_size", step_size))


def _home(model: nn.Module, device: Device) -> tuple[Device, torch.dtype]:
    """Where to train, by default where the model is, and in which type."""
    if not isinstance(model, nn.Module) or not any(p.requires_grad for p in model.parameters()):
        raise TypeError(
            f"model={model!r} has nothing to train; pass a torch module with parameters."
        )
    place = placement(model)
    return place["device"] if device is None else device, place["dtype"]


def _train_a_copy(
    start: nn.Module,
    source: Source,
    batches_at: Callable[[int], list[Batch]],
    *,
    method: str,
    loss: Loss = cross_entropy,
    optimizer: Optimizer = ADAM,
    mixed_precision: bool = False,
    **options: Any,
) -> Run:
    """Optimise a copy of `start` on the batches of each step, and warn if that went wrong."""

    def loss_of(module: nn.Module, t: int) -> Tensor:
        batches = batches_at(t)
        wanted = torch.cat([targets(batch, source.target) for batch in batches])
        with (
            torch.autocast(source.device.type, torch.bfloat16) if mixed_precision else nullcontext()
        ):
            logits = torch.cat([batch_logits(module, batch) for batch in batches])
        return _value(loss, logits.to(wanted) if mixed_precision else logits, wanted)

    own_seed = derive_seed(source.seed, "module")  # for dropout and the like
    with torch.inference_mode(False), torch.enable_grad(), seeded(own_seed, source.device):
        model = _ready_to_train(start, source)
        untrained = independent_copy(model)
        _check_memory(source, untrained)
        history, overflowed = optimise(
            model, partial(loss_of, model), optimizer=optimizer, **options
        )
        status = diagnoses.status_on_batches(
            overflowed,
            before=lambda t: float(loss_of(untrained, t).detach() if t else history.loss[0]),
            after=lambda t: float(loss_of(model, t).detach()),
            prompts=source.prompts,
        )
    inherit(model, getattr(source.tasks, "provenance", {}))
    run = Run(model=model, history=history, status=status, method=method, prompts=source.prompts)
    if optimizer is ADAM and loss is cross_entropy:
        warn_if_undertrained(run, source.tasks, source.lengths, source.seed)
    return run


def _ready_to_train(start: nn.Module, source: Source) -> nn.Module:
    """A copy on the source's device, whose parts keep the modes that their owner set.

    One that is wholly in evaluation mode, as after a run, goes back to training but for its frozen
    parts.
    """
    model = independent_copy(start).to(source.device)
    if not model.training:
        model.train()
        for part in model.modules():
            trainable = [p.requires_grad for p in part.parameters()]
            if trainable and not any(trainable):
                part.eval()
    # A first pass sizes lazy layers. It also checks the output, which an accelerator's steps skip.
    if any(map(is_lazy, (*model.parameters(), *model.buffers()))):
        predict(model, source.fresh(0, needs_of(model), prompts=2))
    elif check.accelerated(source.device):
        with forked(source.device):
            predict(model, source.fresh(0, needs_of(model), prompts=2))
    return model


def _value(loss: Loss, logits: Tensor, wanted: Tensor) -> Tensor:
    if isinstance(loss, nn.CrossEntropyLoss) or loss is nn.functional.cross_entropy:
        logits, wanted = logits.flatten(0, 1), wanted.flatten(0, 1)  # it wants classes second
    value = loss(logits, wanted)
    if not isinstance(value, Tensor) or value.numel() != 1:
        raise TypeError(f"loss={loss!r} gave no single number; return a tensor's .mean().")
    return value


def warn_if_undertrained(run: Run, tasks: TaskLaw, prompt_length: Lengths, seed: int) -> None:
    """Warn if an optimiser left the paper's model far from the cross-entropy's minimiser."""
    if run.status == "stopped" and run.steps and unchanged(run.model, OneLayerTransformer):
        pilot = diagnoses.pilot_of(Source(tasks, prompt_length, seed, prompts=1))
        if diagnoses.has_wrong_size(pilot, run.weight.cpu().double()):
            warn("W is far from its minimiser. Take more steps, or larger ones.")


def _check_memory(source: Source, model: nn.Module) -> None:
    """Refuse a step whose activations cannot fit, judging by those that a few prompts leave."""
    needs, length = needs_of(model), max(source.lengths)
    tokens = source.queries + (length if needs is None else 0)
    if source.prompts * tokens < 100_000 or source.device.type != "cpu":
        return  # an accelerator has its own memory, and its own error

    def bytes_kept(prompts: int) -> int:
        kept: dict[int, Tensor] = {}
        batch = Source(source.tasks, length, source.seed, prompts, source.queries).fresh(0, needs)
        with torch.autograd.graph.saved_tensors_hooks(
            lambda t: kept.setdefault(t.untyped_storage().data_ptr(), t), lambda t: t
        ):
            batch_logits(model, batch.to(**placement(model)))
        return sum(tensor.untyped_storage().nbytes() for tensor in kept.values())

    with forked():
        each_prompt = (bytes_kept(4) - bytes_kept(2)) / 2
    floats = int(1.5 * each_prompt * source.prompts / 8)  # the backward pass adds half
    remedy = "pass method='mini-batch', and fewer prompts"
    check.fits(f"A step on prompts={source.prompts}", floats, remedy)
