"""Training with no minimiser to aim at: on fresh prompts, or of any module by autograd."""

import copy
import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from iccl import _checks as check
from iccl._runtime import derive_seed
from iccl._shortcuts import unchanged
from iccl.attention import OneLayerTransformer
from iccl.batches import Batch, Prompts, Summary, TaskLaw, chunks, draw
from iccl.predictors import batch_logits, needs_of, placement
from iccl.tasks import is_the_papers
from iccl.training.descent import Optimizer, Schedule, Steps, descend, optimise
from iccl.training.fixed import REMEDY
from iccl.training.objective import MOST_PARAMETERS, Objective, mini_batch_gradient, targets
from iccl.training.run import Run

Loss = Callable[[Tensor, Tensor], Tensor]
STEPS = 2000  # taken unless the caller says otherwise
PILOT = 2000  # prompts on which the step is chosen, and the last W is tested

#: The batches that each trained module has met, by the law's class and the seed.
_MET: WeakKeyDictionary[nn.Module, set[tuple[type, int]]] = WeakKeyDictionary()


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    """The mean cross-entropy of logits against class probabilities."""
    return -(target * logits.log_softmax(-1)).sum(-1).mean()


@dataclass(frozen=True)
class Source:
    """Where a run's prompts come from."""

    tasks: TaskLaw
    prompts: int
    length: int
    queries: int
    seed: int
    target: str
    device: torch.device

    def _options(self, *stream: object) -> dict[str, Any]:
        seed = derive_seed(self.seed, *stream)
        return {"prompt_length": self.length, "queries": self.queries, "seed": seed}

    def sample(self, prompts: int, needs: tuple[str, ...] | None) -> Generator[Batch, None, None]:
        """The fixed sample, in chunks."""
        for batch in chunks(self.tasks, prompts=prompts, needs=needs, **self._options("train")):
            yield batch.to(self.device)

    def fresh(self, step: int, needs: tuple[str, ...] | None) -> Prompts | Summary:
        """The mini-batch of one step."""
        return draw(self.tasks, prompts=self.prompts, needs=needs, **self._options("step", step))


def _divergence(
    overflowed: bool, before: Callable[[int], float], after: Callable[[int], float], prompts: int
) -> list[str]:
    """A warning if the loss overflowed or ended well above where it began.

    `before(t)` and `after(t)` are the losses on step t's batch. A small batch can rise by chance,
    so a rise on the first is confirmed on 256 prompts.
    """
    how = "overflowed"
    for batches in () if overflowed else (1, math.ceil(256 / prompts)):
        last, first = (sum(map(loss, range(batches))) / batches for loss in (after, before))
        if last <= first + 0.25 * abs(first):
            return []
        how = f"rose from {first:.4g} to {last:.4g}"
    return [f"Training diverged: the loss {how}. Pass a smaller step_size, or a smaller lr."]


def _wrong_size(pilot: Objective, W: Tensor) -> bool:
    """Whether the loss wants W larger by over a quarter, or smaller by as much."""
    larger, smaller = ((pilot.gradient(factor * W) * W).sum() for factor in (1.25, 0.8))
    return bool(larger <= 0 or smaller > 0)


def _unfinished(pilot: Objective, start: Tensor, W: Tensor, elapsed: float) -> bool:
    """Whether W is still far from the minimiser, after steps that add up to `elapsed`."""
    if _wrong_size(pilot, W):
        return True
    # The slowest direction takes 1 / (η λ_min) steps to shrink by a factor of e.
    moved = W.numel() <= MOST_PARAMETERS and bool((W - start).norm() > W.norm() / 4)
    return moved and bool(elapsed * torch.linalg.eigvalsh(pilot.hessian(W))[0] < 1)


def undertrained(run: Run, tasks: TaskLaw, prompt_length: int, seed: int) -> list[str]:
    """A warning if an optimiser left the paper's model far from the cross-entropy's minimiser."""
    if run.status == "stopped" and run.steps and unchanged(run.model, OneLayerTransformer):
        size = {"prompts": PILOT, "prompt_length": prompt_length}
        pilot = Objective(chunks(tasks, seed=derive_seed(seed, "train"), needs=(), **size))
        if _wrong_size(pilot, run.weight.cpu().double()):
            return ["W is far from its minimiser. Take more steps, or larger ones."]
    return []


@torch.no_grad()
def on_fresh_prompts(
    source: Source, classes: int, start: Tensor, how: Steps
) -> tuple[Run, list[str]]:
    """Mini-batch descent on the paper's model. Returns the run, and what to warn of."""
    total = STEPS if how.count is None else how.count
    check.fits(f"steps={total}", 2 * total * start.numel(), "take fewer steps")
    pilot = Objective(source.sample(PILOT, ()))
    smoothness = None if how.size else pilot.smoothness()
    eta = 1 / smoothness if smoothness else how.size
    assert eta is not None
    schedule = Schedule(how.scheduler, eta)

    def evaluate(t: int, W: Tensor) -> tuple[float, Tensor]:
        batch = source.fresh(t, ())
        summary = batch.summarise() if isinstance(batch, Prompts) else batch
        return mini_batch_gradient(summary.to(W.device, W.dtype), W, source.target)

    history, overflowed = descend(
        evaluate,
        start,
        step_size=lambda t: schedule(t) * (1 if how.size else min(1, 2 * (total - t) / total)),
        steps=total,
        clip=how.clip,
    )
    assert history.weight is not None
    W = history.weight[-1]
    concerns = _divergence(
        overflowed, lambda t: evaluate(t, start)[0], lambda t: evaluate(t, W)[0], source.prompts
    )
    model = OneLayerTransformer(dim=len(W), classes=classes, weight=W)
    _MET[model] = {(type(source.tasks), source.seed)} if total else set()
    status = "diverged" if concerns else "stopped"
    if total and not concerns and _unfinished(pilot, start, W, sum(schedule.taken)):
        other = "method='newton'" if W.numel() <= MOST_PARAMETERS else "more steps"
        remedy = REMEDY if is_the_papers(source.tasks) else f"Pass {other}."
        concerns.append(f"Descent is too slow here: {total:,} steps do not converge. {remedy}")
    run = Run(model=model, history=history, status=status, step_size=eta, smoothness=smoothness)
    return run, concerns


@torch.inference_mode(False)
@torch.no_grad()
def by_autograd(
    source: Source,
    model: nn.Module,
    *,
    fresh: bool,
    how: Steps,
    loss: Loss,
    optimizer: Optimizer,
) -> tuple[Run, list[str]]:
    """Train a copy of any module, on `fresh` prompts or on a fixed sample."""
    if not isinstance(model, nn.Module) or not any(p.requires_grad for p in model.parameters()):
        raise TypeError(
            f"model={model!r} has nothing to train; pass a torch module with parameters."
        )
    met = _MET.get(model, set())
    initial, model = (copy.deepcopy(model).to(source.device).train() for _ in range(2))
    needs, place = needs_of(model), placement(model)
    _check_memory(source, initial)
    sample: list[Batch] = []
    for batch in () if fresh else source.sample(source.prompts, needs):
        floats = sum(t.numel() for t in vars(batch).values() if isinstance(t, Tensor))
        needed = 4 * floats * source.prompts // len(batch)
        check.fits(f"prompts={source.prompts}", needed, "pass method='mini-batch'")
        sample.append(batch.to(**place))

    def loss_of(module: nn.Module, t: int) -> Tensor:
        batches = sample or [source.fresh(t, needs).to(**place)]
        logits = torch.cat([batch_logits(module, batch) for batch in batches])
        wanted = torch.cat([targets(batch, source.target) for batch in batches])
        if isinstance(loss, nn.CrossEntropyLoss) or loss is nn.functional.cross_entropy:
            logits, wanted = logits.flatten(0, 1), wanted.flatten(0, 1)  # it wants classes second
        value = loss(logits, wanted)
        if not isinstance(value, Tensor) or value.numel() != 1:
            raise TypeError(f"loss={loss!r} gave no single number; return a tensor's .mean().")
        return value

    # A module may draw from torch's global generator, as dropout does.
    gpus = [source.device] if source.device.type == "cuda" else []
    with torch.random.fork_rng(gpus), torch.enable_grad():
        generators = [torch.cuda.default_generators[gpu.index] for gpu in gpus]
        for generator in (torch.default_generator, *generators):
            generator.manual_seed(derive_seed(source.seed, "module"))
        history, overflowed = optimise(
            model,
            partial(loss_of, model),
            steps=STEPS if how.count is None else how.count,
            optimizer=optimizer,
            scheduler=how.scheduler,
            clip=how.clip,
        )
        concerns = _divergence(
            overflowed,
            lambda t: float(loss_of(initial, t).detach() if t else history.loss[0]),
            lambda t: float(loss_of(model, t).detach()),
            source.prompts,
        )
    status = "diverged" if concerns else "stopped"
    if fresh and how.count != 0:
        if (stream := (type(source.tasks), source.seed)) in met:
            concerns.append(
                f"This model was already trained with seed={source.seed}, so it met the same "
                "batches again. Pass another seed to each call."
            )
        _MET[model] = met | {stream}
    return Run(model=model.eval(), history=history, status=status, step_size=how.size), concerns


def _check_memory(source: Source, model: nn.Module) -> None:
    """Refuse a step whose activations cannot fit, judging by those that a few prompts leave."""
    needs, kept = needs_of(model), []
    if source.prompts * (source.queries + source.length * (needs is None)) < 100_000:
        return
    for count in (2, 4):
        batch = replace(source, prompts=count).fresh(0, needs).to(**placement(model))
        saved: dict[int, Tensor] = {}

        def keep(tensor: Tensor, saved: dict[int, Tensor] = saved) -> Tensor:
            return saved.setdefault(tensor.untyped_storage().data_ptr(), tensor)

        hooks = torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor)
        with torch.random.fork_rng([]), torch.enable_grad(), hooks:
            batch_logits(model, batch)
        kept.append(sum(tensor.untyped_storage().nbytes() for tensor in saved.values()))
    if source.device.type == "cpu":  # the backward pass adds about half as much again
        floats = int(1.5 * (kept[1] - kept[0]) / 2 * source.prompts / 8)
        remedy = "pass method='mini-batch', and fewer prompts"
        check.fits(f"A step on prompts={source.prompts}", floats, remedy)
