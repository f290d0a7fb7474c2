"""Where a run's prompts come from: one fixed sample, or a fresh batch at every step."""

from collections.abc import Generator, Iterable
from typing import Any

import torch

from iccl import _checks as check
from iccl._generators import CPU
from iccl._runtime import derive_seed
from iccl.batches import Batch, Prompts, Summary, TaskLaw, chunks, draw
from iccl.training.checkpoint import Checkpoint, Place, fingerprint_of_law, with_facts

Lengths = int | Iterable[int]
Needs = tuple[str, ...] | None  # the extras of a summary, or None for whole prompts
Device = str | torch.device | None


def checked_lengths(name: str, value: Any) -> tuple[int, ...]:
    """One prompt length or several, as a tuple."""
    is_list = isinstance(value, Iterable) and not isinstance(value, str | dict)
    if not is_list or getattr(value, "ndim", 1) == 0:
        return (check.whole(name, value),)
    lengths = tuple(check.whole(name, length) for length in value)
    if not lengths:
        raise ValueError(f"{name}={value!r} lists no lengths; pass one, or some such as [20, 80].")
    return lengths


class Source:
    """A task distribution and the sizes at which it is drawn, all checked."""

    def __init__(
        self,
        tasks: TaskLaw,
        prompt_length: Lengths,
        seed: int,
        prompts: int,
        queries: int = 1,
        target: str = "posterior",
        device: Device = None,
        dtype: torch.dtype = torch.float64,
    ) -> None:
        self.tasks = tasks
        self.lengths = checked_lengths("prompt_length", prompt_length)
        self.seed = check.whole("seed", seed, 0)
        self.prompts = check.whole("prompts", prompts)
        self.queries = check.whole("queries", queries)
        self.target = check.choice("target", target, ["posterior", "labels"])
        self.device = CPU if device is None else check.device(device, dtype)
        self.dtype = dtype
        self.earlier_runs = 0  # of the same model on this seed, whose batches must not come again
        one = draw(tasks, prompts=1, prompt_length=self.lengths[0], seed=self.seed, needs=())
        self.dim, self.classes = one.dim, one.classes

    def sample(self, needs: Needs = ()) -> Generator[Batch, None, None]:
        """The fixed sample, in chunks on the device. The lengths take equal shares of it."""
        if self.prompts < len(self.lengths):
            raise ValueError(
                f"prompts={self.prompts} cannot be shared among {len(self.lengths)} lengths; "
                "pass more."
            )
        for k, length in enumerate(self.lengths):
            for batch in chunks(
                self.tasks,
                prompts=len(range(k, self.prompts, len(self.lengths))),
                prompt_length=length,
                queries=self.queries,
                needs=needs,
                seed=derive_seed(self.seed, "train", k) if k else derive_seed(self.seed, "train"),
            ):
                in_place = batch.queries.device == self.device
                yield batch if in_place else batch.to(self.device, self.dtype)

    def fresh(
        self, step: int, needs: Needs = (), *, prompts: int | None = None
    ) -> Prompts | Summary:
        """The mini-batch of one step, whose prompts share one of the lengths, chosen at random."""
        seed = self.seed
        if self.earlier_runs:
            seed = derive_seed(seed, "again", self.earlier_runs)
        return draw(
            self.tasks,
            prompts=prompts or self.prompts,
            prompt_length=self.lengths[derive_seed(seed, "length", step) % len(self.lengths)],
            queries=self.queries,
            needs=needs,
            seed=derive_seed(seed, "step", step),
        )

    def checkpoint(self, place: Place, **facts: Any) -> Checkpoint:
        """A checkpoint that knows this source and these facts, so that it refuses other runs."""
        return with_facts(
            place,
            **facts,
            seed=self.seed,
            prompt_length=self.lengths,
            prompts=self.prompts,
            queries=self.queries,
            target=self.target,
            tasks=fingerprint_of_law(self.tasks, self.lengths[0]),
        )
