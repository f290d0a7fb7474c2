"""Training any torch module, by autograd."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from iccl import _checks as check
from iccl._runtime import derive_seed
from iccl._shortcuts import unchanged
from iccl.attention import OneLayerTransformer
from iccl.batches import Batch, TaskLaw
from iccl.predictors import batch_logits, needs_of, placement
from iccl.training._state import forked
from iccl.training._verdict import PILOT, divergence, pilot_of, wrong_size
from iccl.training.checkpoint import Checkpoint, Place
from iccl.training.descent import Optimizer, Scheduler, optimise
from iccl.training.objective import targets
from iccl.training.run import MET, Run, Watcher, checked_steps, warn
from iccl.training.source import Lengths, Source

Loss = Callable[[Tensor, Tensor], Tensor]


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
    steps: int = 2000,
    target: str = "posterior",
    loss: Loss | None = None,
    optimizer: Optimizer | None = None,
    scheduler: Scheduler | None = None,
    clip: float | None = None,
    device: str | torch.device | None = None,
    mixed_precision: bool = False,
    watch: Watcher | None = None,
    checkpoint: Place = None,
) -> Run:
    """Train a copy of any module on fresh prompts, by default with Adam at 0.01.

    Args:
        mixed_precision: Run the forward pass of a float32 model in bfloat16, which recent GPUs do
            far faster. The weights, the loss and `watch` keep their precision.
        watch: A :class:`iccl.Watch`, whose test errors go to ``run.history.test_error``.
        checkpoint: A file or a :class:`iccl.Checkpoint`, from which the same call resumes.

    The other arguments are those of :func:`iccl.train`.
    """
    source = Source.of(tasks, prompts, prompt_length, queries, seed, target, _home(model, device))
    with source.stream(needs_of(model), placement(model).get("dtype")) as batch_at:
        run = _learn(
            model,
            source,
            lambda t: [batch_at(t)],
            loss=loss,
            optimizer=optimizer,
            mixed_precision=mixed_precision,
            checkpoint=source.checkpoint(checkpoint, "fit"),
            watch=watch,
            **checked_steps(steps=check.whole("steps", steps, 0), scheduler=scheduler, clip=clip),
        )
    if steps:
        met, stream = MET.get(model, set()), (type(tasks), source.seed)
        MET[run.model] = met | {stream}
        again = f"This model was already trained with seed={source.seed}, so it met the same "
        warn([again + "batches again. Pass another seed to each call."] * (stream in met))
    return run


def fit_sample(
    model: nn.Module,
    tasks: TaskLaw,
    *,
    prompt_length: Lengths,
    seed: int = 0,
    prompts: int = 20_000,
    queries: int = 1,
    steps: int = 2000,
    target: str = "posterior",
    loss: Loss | None = None,
    optimizer: Optimizer | None = None,
    scheduler: Scheduler | None = None,
    clip: float | None = None,
    device: str | torch.device | None = None,
    watch: Watcher | None = None,
    checkpoint: Place = None,
) -> Run:
    """As :func:`fit`, but every step is on the whole of one fixed sample.

    The arguments are those of :func:`iccl.training.fit`, and `prompts` is the size of the sample.
    """
    source = Source.of(tasks, prompts, prompt_length, queries, seed, target, _home(model, device))
    given = checked_steps(steps=check.whole("steps", steps, 0), scheduler=scheduler, clip=clip)
    sample: list[Batch] = []
    with torch.inference_mode(False), torch.no_grad():
        for batch in source.sample(source.prompts, needs_of(model)):
            floats = sum(t.numel() for t in vars(batch).values() if isinstance(t, Tensor))
            needed = 4 * floats * source.prompts // len(batch)
            check.fits(f"prompts={source.prompts}", needed, "pass method='mini-batch'")
            sample.append(batch.to(dtype=placement(model).get("dtype")))
    saved = source.checkpoint(checkpoint, "fit_sample")
    return _learn(
        model,
        source,
        lambda _: sample,
        loss=loss,
        optimizer=optimizer,
        checkpoint=saved,
        watch=watch,
        **given,
    )


def _home(model: nn.Module, device: str | torch.device | None) -> str | torch.device:
    if not isinstance(model, nn.Module) or not any(p.requires_grad for p in model.parameters()):
        raise TypeError(
            f"model={model!r} has nothing to train; pass a torch module with parameters."
        )
    return placement(model).get("device", "cpu") if device is None else device


@contextmanager
def _seeded(source: Source) -> Iterator[None]:
    """Gradients, and a seed for a module that draws from torch's generator, as dropout does."""
    gpus = [source.device] if source.device.type == "cuda" else []
    with torch.inference_mode(False), torch.enable_grad(), forked(source.device):
        generators = [torch.cuda.default_generators[gpu.index] for gpu in gpus]
        for generator in (torch.default_generator, *generators):
            generator.manual_seed(derive_seed(source.seed, "module"))
        yield


def _learn(
    start: nn.Module,
    source: Source,
    batches: Callable[[int], list[Batch]],
    *,
    loss: Loss | None,
    optimizer: Optimizer | None,
    checkpoint: Checkpoint | None,
    mixed_precision: bool = False,
    **how: Any,
) -> Run:
    """Optimise a copy of `start` on the batches of each step, and warn if that went wrong."""
    checked_steps(loss=loss, optimizer=optimizer)
    mixed_precision = check.switch("mixed_precision", mixed_precision)
    autocast: Any = partial(torch.autocast, source.device.type, torch.bfloat16)

    def loss_of(module: nn.Module, t: int) -> Tensor:
        parts = batches(t)
        wanted = torch.cat([targets(batch, source.target) for batch in parts])
        with autocast() if mixed_precision else nullcontext():
            logits = torch.cat([batch_logits(module, batch) for batch in parts])
        return _value(loss, logits.to(wanted) if mixed_precision else logits, wanted)

    with _seeded(source):
        initial, model = (copy.deepcopy(start).to(source.device).train() for _ in range(2))
        _check_memory(source, initial)
        history, overflowed = optimise(
            model,
            partial(loss_of, model),
            optimizer=optimizer or partial(torch.optim.Adam, lr=0.01),
            checkpoint=checkpoint and checkpoint._about(mixed_precision=mixed_precision),
            **how,
        )
        concerns = divergence(
            overflowed,
            lambda t: float(loss_of(initial, t).detach() if t else history.loss[0]),
            lambda t: float(loss_of(model, t).detach()),
            source.prompts,
        )
    run = Run(model=model.eval(), history=history, status="diverged" if concerns else "stopped")
    warn(concerns)
    if optimizer is None and loss is None:
        warn_if_undertrained(run, source.tasks, source.lengths, source.seed)
    return run


def _value(loss: Loss | None, logits: Tensor, wanted: Tensor) -> Tensor:
    if isinstance(loss, nn.CrossEntropyLoss) or loss is nn.functional.cross_entropy:
        logits, wanted = logits.flatten(0, 1), wanted.flatten(0, 1)  # it wants classes second
    value = (cross_entropy if loss is None else loss)(logits, wanted)
    if not isinstance(value, Tensor) or value.numel() != 1:
        raise TypeError(f"loss={loss!r} gave no single number; return a tensor's .mean().")
    return value


def warn_if_undertrained(run: Run, tasks: TaskLaw, prompt_length: Lengths, seed: int) -> None:
    """Warn if an optimiser left the paper's model far from the cross-entropy's minimiser."""
    if run.status == "stopped" and run.steps and unchanged(run.model, OneLayerTransformer):
        source = Source.of(tasks, PILOT, prompt_length, 1, seed, "posterior", "cpu")
        if wrong_size(pilot_of(source), run.weight.cpu().double()):
            warn(["W is far from its minimiser. Take more steps, or larger ones."])


def _check_memory(source: Source, model: nn.Module) -> None:
    """Refuse a step whose activations cannot fit, judging by those that a few prompts leave."""
    needs, kept, longest = needs_of(model), [], max(source.lengths)
    small = source.prompts * (source.queries + longest * (needs is None)) < 100_000
    if small or source.device.type != "cpu":  # an accelerator has its own memory, and its own error
        return
    for count in (2, 4):
        few = replace(source, prompts=count, lengths=(longest,))
        saved: dict[int, Tensor] = {}

        def keep(tensor: Tensor, saved: dict[int, Tensor] = saved) -> Tensor:
            return saved.setdefault(tensor.untyped_storage().data_ptr(), tensor)

        hooks = torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor)
        with torch.random.fork_rng([]), hooks:
            batch_logits(model, few.fresh(0, needs).to(**placement(model)))
        kept.append(sum(tensor.untyped_storage().nbytes() for tensor in saved.values()))
    floats = int(1.5 * (kept[1] - kept[0]) / 2 * source.prompts / 8)  # the backward pass adds half
    remedy = "pass method='mini-batch', and fewer prompts"
    check.fits(f"A step on prompts={source.prompts}", floats, remedy)
