"""What a sweep's cell function is given and what it returns."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from iccl import _checks as check
from iccl._runtime import check_switches
from iccl.training.descent import History, optimise
from iccl.training.source import checked_lengths

#: The keys of ``train`` that each method uses, apart from AdamW, which uses nearly all.
KEYS_OF = {
    "auto": ("prompt_length", "target", "method"),
    "newton": ("prompt_length", "target", "method", "sample", "use_symmetry"),
}


@dataclass(frozen=True, kw_only=True)
class Training:
    """A grid's ``train`` table: AdamW on fresh prompts, or W* for the paper's layer.

    Attributes:
        prompt_length: The training length N, or a list of lengths to mix.
        steps: The number of steps.
        prompts: Prompts in each step.
        queries: Queries for each prompt.
        step_size: The peak step.
        warmup: The fraction of the steps over which the step rises linearly to its peak.
        decay: How it then falls to zero: ``"cosine"``, ``"linear"`` or ``"none"``.
        weight_decay: AdamW's weight decay.
        clip: The largest norm of a gradient; 0 for no limit.
        target: The true ``"posterior"`` or the drawn ``"labels"``.
        mixed_precision: Run the forward pass in bfloat16.
        method: ``"adamw"``; ``"auto"``, which finds the layer's W* as :func:`iccl.train` does; or
            ``"newton"``. The last two take `prompt_length` and `target`, and ignore the rest.
        sample: The prompts in Newton's fixed sample; by default as in :func:`iccl.train`.
        use_symmetry: As in :func:`iccl.train`, for Newton's method.
        checkpoint: No option, but the file in which a running cell may keep its state.
    """

    prompt_length: int | list[int] | None = None
    steps: int = 1500
    prompts: int = 32
    queries: int = 32
    step_size: float = 1e-3
    warmup: float = 0.1
    decay: str = "cosine"
    weight_decay: float = 0.01
    clip: float = 1.0
    target: str = "posterior"
    mixed_precision: bool = False
    method: str = "adamw"
    sample: int | None = None
    use_symmetry: bool = False
    checkpoint: Path | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.prompt_length is not None:
            checked_lengths("train.prompt_length", self.prompt_length)
        check.whole("train.steps", self.steps, 0)
        check.whole("train.prompts", self.prompts)
        check.whole("train.queries", self.queries)
        check.positive("train.step_size", self.step_size)
        check.number("train.warmup", self.warmup, 0, 1)
        check.choice("train.decay", self.decay, ["cosine", "linear", "none"])
        check.number("train.weight_decay", self.weight_decay)
        check.number("train.clip", self.clip)
        check.choice("train.target", self.target, ["posterior", "labels"])
        check_switches(mixed_precision=self.mixed_precision, use_symmetry=self.use_symmetry)
        if self.sample is not None:
            check.whole("train.sample", self.sample)
        check.choice("train.method", self.method, ["adamw", *KEYS_OF])
        if self.method != "newton" and (self.sample is not None or self.use_symmetry):
            raise ValueError(
                "train.sample and train.use_symmetry are for train.method = 'newton'; set that in "
                "the block that has them."
            )

    def _used(self) -> dict[str, Any]:
        """The keys that this method uses. Only they make a cell, and only they get a column."""
        unused = ("sample", "use_symmetry", "checkpoint")
        for_adamw = [each.name for each in fields(self) if each.name not in unused]
        return {key: getattr(self, key) for key in KEYS_OF.get(self.method, for_adamw)}

    def optimizer(self, parameters: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
        """AdamW on a model's `parameters`, at the peak step."""
        return torch.optim.AdamW(parameters, lr=self.step_size, weight_decay=self.weight_decay)

    def scheduler(self, optimizer: torch.optim.Optimizer) -> torch.optim.lr_scheduler.LRScheduler:
        """The warm-up and the decay of the step of `optimizer`."""
        rising = round(self.warmup * self.steps)

        def factor(t: int) -> float:
            if t < rising:
                return (t + 1) / rising
            s = (t - rising) / max(1, self.steps - rising)
            return {"cosine": (1 + math.cos(math.pi * s)) / 2, "linear": 1 - s}.get(self.decay, 1)

        return torch.optim.lr_scheduler.LambdaLR(optimizer, factor)

    def _optimise(self, model: nn.Module, loss_at: Callable[[int], Tensor]) -> History:
        """Train `model` in place with these settings, for the book's own cell functions."""
        history, overflowed = optimise(
            model,
            loss_at,
            steps=self.steps,
            optimizer=self.optimizer,
            scheduler=self.scheduler,
            clip=self.clip or None,
            checkpoint=self.checkpoint,
        )
        if overflowed:
            raise ValueError(
                f"Training diverged with step_size={self.step_size}; pass a smaller one."
            )
        return history


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What a cell function returns.

    Attributes:
        rows: Dictionaries, each a row of the table. An :class:`Estimate` fills two columns.
        model: A module to keep as the cell's checkpoint.
        loss: The loss at each step.
    """

    rows: Sequence[Mapping[str, Any]] = ()
    model: nn.Module | None = None
    loss: check.ArrayLike | None = None
