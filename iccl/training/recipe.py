"""What a sweep's cell function is given and what it returns."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from iccl import _checks as check
from iccl.training.descent import History, optimise


@dataclass(frozen=True, kw_only=True)
class Training:
    """A grid's ``train`` table: AdamW on fresh prompts.

    Attributes:
        prompt_length: The training length N.
        steps: The number of steps.
        prompts: Prompts in each step.
        queries: Queries for each prompt.
        step_size: The peak step.
        warmup: The fraction of the steps over which the step rises linearly to its peak.
        decay: How it then falls to zero: ``"cosine"``, ``"linear"`` or ``"none"``.
        weight_decay: AdamW's weight decay.
        clip: The largest norm of a gradient; 0 for no limit.
        target: The true ``"posterior"`` or the drawn ``"labels"``.
    """

    prompt_length: int | None = None
    steps: int = 1500
    prompts: int = 32
    queries: int = 32
    step_size: float = 1e-3
    warmup: float = 0.1
    decay: str = "cosine"
    weight_decay: float = 0.01
    clip: float = 1.0
    target: str = "posterior"

    def __post_init__(self) -> None:
        if self.prompt_length is not None:
            check.whole("train.prompt_length", self.prompt_length)
        check.whole("train.steps", self.steps, 0)
        check.whole("train.prompts", self.prompts)
        check.whole("train.queries", self.queries)
        check.positive("train.step_size", self.step_size)
        check.number("train.warmup", self.warmup, 0, 1)
        check.choice("train.decay", self.decay, ["cosine", "linear", "none"])
        check.number("train.weight_decay", self.weight_decay)
        check.number("train.clip", self.clip)
        check.choice("train.target", self.target, ["posterior", "labels"])

    def optimizer(self, parameters: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
        """AdamW at the peak step."""
        return torch.optim.AdamW(parameters, lr=self.step_size, weight_decay=self.weight_decay)

    def scheduler(self, optimizer: torch.optim.Optimizer) -> torch.optim.lr_scheduler.LRScheduler:
        """The warm-up and the decay."""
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
