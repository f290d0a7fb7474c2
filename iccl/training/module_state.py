"""What `optimise` keeps beside a module: its history, its last finite weights and a checkpoint."""

import copy
import math
import random
import warnings
from collections.abc import Callable
from dataclasses import astuple
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from iccl import _checks as check
from iccl._generators import forked
from iccl.estimate import Estimate
from iccl.training.checkpoint import Journal, fingerprint
from iccl.training.objective import MOST_PARAMETERS
from iccl.training.run import History
from iccl.training.watch import Watch, try_out

STEPS_BETWEEN_READS = 32  # on an accelerator, which stalls whenever a loss is read
_SET_BY_SCHEDULES = ("lr", "momentum", "betas")
_GENERATORS: dict[str, tuple[Any, Any]] = {
    "python": (random.getstate, random.setstate),
    "numpy": (np.random.get_state, np.random.set_state),
}


def _overflowed(buffer: Tensor) -> bool:
    """Whether a buffer of real numbers holds NaN or +∞. An attention mask holds −∞ by design."""
    is_plain = buffer.is_floating_point() and buffer.layout == torch.strided
    return is_plain and not (buffer < math.inf).all()


def _is_still(before: Tensor, after: Tensor) -> bool:
    """Whether a step moved the weights by little more than rounding error."""
    rounding = max(1e-12, torch.finfo(after.dtype).eps)
    return bool((after - before).norm() <= rounding * after.norm() < math.inf)


class ModuleRecord:
    """One run of `optimise`, up to the last loss that was read."""

    def __init__(
        self,
        model: nn.Module,
        stepper: Optimizer,
        *,
        steps: int,
        watch: Watch | None,
        observe: Callable[[int, nn.Module], object] | None,
    ) -> None:
        self.model, self.stepper, self.steps = model, stepper, steps
        self.watch, self.observe = watch, observe
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        self.device = self.parameters[0].device
        self.last_finite = {name: t.detach().clone() for name, t in self._changing().items()}
        # A buffer such as a running minimum may begin at infinity by design.
        self.finite_buffers = {name for name, t in model.named_buffers() if not _overflowed(t)}
        self.losses: list[float] = []
        self.unread: list[Tensor] = []
        self.sizes: list[float] = []  # of the steps taken, to tell one schedule from another
        self.errors: dict[int, Estimate] = {}
        self.journal: Journal | None = None
        self.path: Tensor | None = None
        self.until_still = False
        self.stride = STEPS_BETWEEN_READS if check.accelerated(self.device) and not observe else 1
        if watch is not None:
            with forked(self.device):
                try_out(watch, model)

    def keep_path(self, until_still: bool) -> None:
        """Keep the weights of every step, if they are few enough to be analysed."""
        if sum(p.numel() for p in self.parameters) <= MOST_PARAMETERS:
            first = self._weights()
            check.fits(f"steps={self.steps}", 3 * self.steps * first.numel(), "take fewer steps")
            self.path, self.until_still = first.new_empty(self.steps + 1, *first.shape), until_still

    def _weights(self) -> Tensor:
        if len(self.parameters) == 1:
            return self.parameters[0].detach()
        return torch.cat([p.detach().flatten() for p in self.parameters])

    def evaluate(self, t: int, loss_at: Callable[[int], Tensor]) -> bool:
        """Record the loss at step t, and save, test and observe if it is time. Is all finite?"""
        if self.path is not None:
            self.path[t] = self._weights()
            if self.until_still and t > 0 and _is_still(self.path[t - 1], self.path[t]):
                self.steps = t
        last = t == self.steps
        saving = self.journal is not None and (last or self.journal.is_due(t))
        testing = self.watch is not None and t in self.watch.steps
        state = self._state(t) if saving else {}  # now, since a forward pass may change it
        self.unread.append(loss_at(t).reshape(()))
        if (saving or testing or last or t % self.stride == 0) and not self._read_losses():
            return False
        if self.journal and saving:
            history: dict[str, Any] = {"losses": self.losses, "sizes": self.sizes}
            if self.path is not None:
                history["path"] = self.path[: t + 1]
            self.journal.record(t, history, last=last, **state)
        if self.watch and testing:
            with forked(self.device):
                self.errors[t] = self.watch(self.model)
        if self.observe:
            self.observe(t, self.model)
        if self.journal:
            self.sizes.append(self._step_size())
        return True

    def history(self) -> History:
        """The losses, any path, and the errors that were watched."""
        losses = torch.tensor(self.losses, dtype=torch.float64)
        path = None if self.path is None else self.path[: len(losses)].clone()
        return History(losses, path, test_error=self.errors if self.watch else None)

    @torch.no_grad()
    def _read_losses(self) -> bool:
        """Keep the unread losses if they are finite. If not, go back to the last finite weights."""
        losses, changing = torch.stack(self.unread).tolist(), self._changing()
        self.unread.clear()
        buffers = [changing[name] for name in self.finite_buffers & changing.keys()]
        if all(map(math.isfinite, losses)) and not any(map(_overflowed, buffers)):
            self.losses += losses
            self.last_finite = {name: tensor.clone() for name, tensor in changing.items()}
            return True
        if not self.losses:
            raise ValueError(f"The loss is {losses[0]} at the start; check the model and the loss.")
        for name in changing.keys() & self.last_finite.keys():
            changing[name].data = self.last_finite[name]
        return False

    def _changing(self) -> dict[str, Tensor]:
        """The trained weights, and buffers such as BatchNorm's statistics."""
        trained = {name: p for name, p in self.model.named_parameters() if p.requires_grad}
        return trained | dict(self.model.named_buffers())

    def _step_size(self) -> float:
        return sum(float(group["lr"]) for group in self.stepper.param_groups)

    def facts(self) -> dict[str, Any]:
        """What sets this model and optimiser apart from others."""
        model: Any = self.model
        config = model.config() if hasattr(model, "stored_as") else {}
        options = {
            f"{name}[{index}]" if index else name: value
            for index, group in enumerate(self.stepper.param_groups)
            for name, value in group.items()
            if name != "params"
        }
        return {
            "model": {"class": type(model).__name__, "type": str(self.parameters[0].dtype)}
            | config,
            "first weights": fingerprint(*model.state_dict().values()),
            "trained": [name for name, p in model.named_parameters() if p.requires_grad],
            "optimizer": {"class": type(self.stepper).__name__} | options,
        }

    def _state(self, t: int) -> dict[str, Any]:
        """A copy of all that decides the run from step t on."""
        generators = {name: get_state() for name, (get_state, _) in _GENERATORS.items()}
        return {
            "model": copy.deepcopy(self.model.state_dict()),
            "optimizer": copy.deepcopy(self.stepper.state_dict()),
            "watch": self.watch and self.watch.facts(until=t),
            "errors": {step: astuple(error) for step, error in self.errors.items()},
            "torch": torch.get_rng_state(),
            "cuda": [torch.cuda.get_rng_state(self.device)] if self.device.type == "cuda" else [],
            # Those that the run has used. The others stay the caller's.
            "globals": {
                name: state
                for name, state in generators.items()
                if repr(state) != self.generators_at_start[name]
            },
        }

    def resume(self, journal: Journal, schedule: LRScheduler | None) -> None:
        """Keep to `journal` from now on, and take up any state that it has."""
        self.generators_at_start = {name: repr(get()) for name, (get, _) in _GENERATORS.items()}
        self.journal = journal
        if not (saved := journal.saved):
            return
        with warnings.catch_warnings(action="ignore"):  # torch expects the optimiser to step too
            for _ in range(journal.step):
                self.sizes.append(self._step_size())
                if schedule:
                    schedule.step()
        journal.confirm_step_sizes(self.sizes)
        journal.confirm("watch", saved["watch"], self.watch and self.watch.facts(journal.step))
        used_gpu = self.device.type == "cuda" or saved["cuda"]
        rounds_otherwise = used_gpu or journal.checkpoint.facts.get("mixed_precision")
        journal.loss_tolerance = 1e-3 if rounds_otherwise else 1e-5

        self._load_model(saved["model"])
        self._load_optimizer(saved["optimizer"])
        self.losses = saved["losses"][:-1].tolist()
        if self.path is not None and "path" in saved:
            self.path[: journal.step + 1] = saved["path"]
        else:
            self.path = None
        self.errors = {t: Estimate(*pair) for t, pair in saved["errors"].items()}
        torch.set_rng_state(saved["torch"])
        if self.device.type == "cuda" and saved["cuda"]:
            torch.cuda.set_rng_state(saved["cuda"][0], self.device)
        for name, state in saved["globals"].items():
            _, set_state = _GENERATORS[name]
            set_state(state)

    def _load_model(self, saved: dict[str, Any]) -> None:
        """Load the model's state, with any buffer that its forward passes added or resized."""
        fresh, buffers = self.model.state_dict(), dict(self.model.named_buffers())
        for name, value in saved.items():
            if name not in fresh or (name in buffers and buffers[name].shape != value.shape):
                part, _, own_name = name.rpartition(".")
                self.model.get_submodule(part).register_buffer(own_name, value.to(self.device))
        self.model.load_state_dict(saved)

    def _load_optimizer(self, saved: dict[str, Any]) -> None:
        """Load the optimiser's state, but keep what the replayed schedule has set."""
        groups = self.stepper.state_dict()["param_groups"]
        for stored, replayed in zip(saved["param_groups"], groups, strict=True):
            stored |= {key: value for key, value in replayed.items() if key in _SET_BY_SCHEDULES}
        self.stepper.load_state_dict(saved)
        for index, loaded in self.stepper.state_dict()["state"].items():  # loading recasts some
            for key, value in saved["state"][index].items():
                if isinstance(value, Tensor):
                    loaded[key] = value.to(loaded[key].device)
