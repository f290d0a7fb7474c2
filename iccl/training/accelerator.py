"""What only an accelerator needs: mini-batches that are drawn ahead, and bfloat16."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import torch

from iccl import _checks as check
from iccl._checks import unchanged
from iccl.batches import Batch
from iccl.training.source import Needs, Source


@contextmanager
def fresh_batches(source: Source, needs: Needs) -> Iterator[Callable[[int], Batch]]:
    """A function from a step to its mini-batch, on the source's device and in its type.

    While an accelerator computes, threads draw the next batches. A user's sampler might share one
    generator among them, so it is called in turn.
    """
    if not (check.accelerated(source.device) and _is_ours(source.tasks)):
        yield lambda step: source.fresh(step, needs).to(source.device, source.dtype)
        return
    threads = min(4, os.cpu_count() or 1)
    pinned = source.device.type == "cuda"
    coming: dict[int, Future[Batch]] = {}

    def drawn(step: int) -> Batch:
        batch = source.fresh(step, needs).to(dtype=source.dtype)
        return batch._map(lambda t: t.contiguous().pin_memory()) if pinned else batch

    def batch_at(step: int) -> Batch:
        nonlocal coming
        wanted = range(step, step + threads + 1)
        coming = {t: coming.get(t) or pool.submit(drawn, t) for t in wanted}
        return coming[step].result()._map(lambda t: t.to(source.device, non_blocking=pinned))

    with ThreadPoolExecutor(threads) as pool:
        yield batch_at


def has_bfloat16(device: torch.device) -> bool:
    """Whether it has the hardware. Colab's T4 only emulates it, in up to ten times the memory."""
    return device.type != "cuda" or torch.cuda.is_bf16_supported(including_emulation=False)


def _is_ours(law: object) -> bool:
    """Whether all the code that draws from `law`, and from any `tasks` inside it, is ours."""
    ours = type(law).__module__.startswith("iccl.") and unchanged(law, type(law))
    return ours and (not hasattr(law, "tasks") or _is_ours(law.tasks))
