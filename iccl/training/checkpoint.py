"""The one way to resume: a run keeps its state in a file, and takes up only its own."""

import copy
import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import torch
from torch import Tensor

from iccl import _checks as check
from iccl._files import as_path
from iccl._generators import forked
from iccl.batches import TaskLaw, draw
from iccl.training.checkpoint_file import CheckpointFile, Growing, Unusable, locked


class Checkpoint:
    """Where a run keeps its state. Run the same code again, and it goes on from there.

    The file holds the weights, the optimiser, the step, the history and the random state. The
    schedule and the batches follow from the step. On one machine's CPU, the resumed run ends on the
    very weights of one that was never stopped. Another run's file is refused and left as it is, but
    the run's ``steps`` may grow if that changes no step already taken.

    Args:
        path: The file, usually ``NAME.safetensors``.
        every: The steps between writes. The first and the last step are written too.
    """

    def __init__(self, path: str | os.PathLike[str], *, every: int = 100) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint={path!r} names no file; pass a path or a Checkpoint.")
        self.path, self.every = as_path(path), check.whole("every", every)
        self.facts: dict[str, Any] = {}  # what sets its run apart from others

    def __repr__(self) -> str:
        return f"Checkpoint({str(self.path)!r}, every={self.every})"


Place = Checkpoint | str | os.PathLike[str]


def with_facts(place: Place, **facts: Any) -> Checkpoint:
    """What a caller passed as ``checkpoint=``, knowing more of what sets its run apart."""
    known = copy.copy(place) if isinstance(place, Checkpoint) else Checkpoint(place)
    known.facts = known.facts | json.loads(json.dumps(facts, default=_described))
    return known


class Journal:
    """One run's use of its checkpoint. Both loops of descent resume through this.

    Attributes:
        saved: The state and the history that the file holds; empty if the run has not begun.
        step: The step from which to go on.
    """

    def __init__(self, checkpoint: Checkpoint, steps: int) -> None:
        self.checkpoint, self.file = checkpoint, CheckpointFile(checkpoint.path)
        facts_then, self.saved = self.file.read() or (checkpoint.facts, {})
        self.step: int = self.saved.get("step", 0)
        self.loss_tolerance = 1e-6
        for name, now in checkpoint.facts.items():
            if not _same(then := facts_then.get(name), now):
                self._refuse(_difference(name, then, now))
        if self.step > steps:
            self._refuse(f"it has taken {self.step:,} steps, and this one ends at {steps:,}")

    def confirm(self, what: str, then: Any, now: Any, tolerance: float = 1e-6) -> None:
        """Refuse to go on if this run does not repeat something that the stored one did."""
        if not _same(then, now, tolerance):
            self._refuse(f"it had another {what}")

    def confirm_step_sizes(self, replayed: list[float]) -> None:
        """A schedule is code, so it is replayed up to the saved step, and not loaded."""
        self.confirm("step size or schedule", self.saved["sizes"].tolist(), replayed)

    def is_due(self, t: int) -> bool:
        """Whether step t must be recorded, even if it is not the last."""
        return t == self.step or t % self.checkpoint.every == 0

    def record(self, t: int, history: Growing, *, last: bool, **state: Any) -> None:
        """Keep step t. `history` holds what grows with the steps, such as their ``losses``."""
        if self.saved and t == self.step:  # the same weights, on the same batch
            then, now = float(self.saved["losses"][-1]), history["losses"][-1]
            self.confirm("loss, or its model other code", then, now, self.loss_tolerance)
        self.file.write(self.checkpoint.facts, {"step": t, **state}, history, whole=last)

    def _refuse(self, reason: str) -> NoReturn:
        raise Unusable(
            f"{self.checkpoint.path} is the checkpoint of a different run: {reason}. "
            "Name another file, or delete that one to start afresh."
        )


@contextmanager
def open_journal(place: Place, steps: int, facts: dict[str, Any]) -> Iterator[Journal]:
    """The journal of a run of `steps` steps with these `facts`, closed to others while it lasts."""
    checkpoint = with_facts(place, **facts)
    with locked(checkpoint.path):
        yield Journal(checkpoint, steps)


def fingerprint(*things: Any) -> dict[str, float]:
    """One number for the tensors among `things`. Unlike a hash, it survives rounding."""
    tensors = [thing.detach().cpu().flatten() for thing in things if isinstance(thing, Tensor)]
    flat = torch.cat([torch.ones(1), *tensors]).double().nan_to_num(0, 0, 0)
    size, along = flat.norm(), flat @ torch.arange(len(flat), dtype=torch.float64).cos()
    return {"fingerprint": float(size.hypot(size + along))}


def fingerprint_of_law(tasks: TaskLaw, length: int) -> dict[str, float]:
    """A number that tells distributions apart by what they draw, whatever their code."""
    with forked():  # a distribution may seed torch's generator
        batch = draw(tasks, prompts=256, prompt_length=length, seed=0, needs=())
    # In the order of the attributes, which stored checkpoints depend on.
    return fingerprint(*vars(batch).values())


def _described(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else type(value).__name__


def _same(a: Any, b: Any, tolerance: float = 1e-6) -> bool:
    """Equal but for rounding, and for options that only one version of a library has."""
    if isinstance(a, dict) and isinstance(b, dict):
        return all(_same(a[key], b[key], tolerance) for key in a.keys() & b.keys())
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(_same(*pair, tolerance) for pair in zip(a, b, strict=True))
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=tolerance)
    return a == b


def _difference(name: str, then: Any, now: Any) -> str:
    """How a fact has changed, in words."""
    if not (isinstance(then, dict) and isinstance(now, dict)):
        return f"{name} was {then!r} and is {now!r}"
    if "fingerprint" in now:
        return f"it had other {name}"
    changed = [key for key in then if key in now and not _same(then[key], now[key])]
    was, is_ = (", ".join(f"{key}={side[key]!r}" for key in changed) for side in (then, now))
    return f"{name} was {was} and is {is_}"
