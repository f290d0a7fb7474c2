"""What every way of training shares: its options, the record that it returns, and its warnings."""

import inspect
import warnings
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from iccl import _checks as check
from iccl.estimate import Estimate
from iccl.training.objective import Minimiser

_EXAMPLES = {
    "loss": "torch.nn.functional.cross_entropy",
    "optimizer": "lambda parameters: torch.optim.Adam(parameters, lr=0.01)",
    "scheduler": "lambda optimizer: torch.optim.lr_scheduler.StepLR(optimizer, 500)",
}


class TrainingWarning(UserWarning):
    """Training diverged, is unfinished, or had too small a sample."""


def warn(message: str) -> None:
    """Give a :class:`TrainingWarning`, at the line that asked for the training."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("iccl.", "torch.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TrainingWarning, stacklevel=level)


def checked_options(**options: Any) -> dict[str, Any]:
    """Those of a caller's choices of how to step that are not None, checked."""
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if name == "steps":
            given[name] = check.whole(name, value, 0)
        elif name in ("step_size", "clip"):
            given[name] = check.positive(name, value)
        elif not callable(value):
            raise TypeError(
                f"{name} is a {type(value).__name__}; pass a function, such as "
                f"{name}={_EXAMPLES[name]}."
            )
    return given


@dataclass(frozen=True, eq=False)
class History:
    """A run's path. Entry t belongs to the weights after t steps.

    Attributes:
        loss: The training loss, (steps + 1,).
        weight: W, (steps + 1, dim, dim). A small module has it under full-batch descent with a
            given step size: its one trained tensor, or else all of them end to end in a vector.
        distance: The Frobenius distance to the sample's minimiser; None if there is none.
        test_error: The errors that a :class:`Watch` measured, by step; None without one.
    """

    loss: Tensor
    weight: Tensor | None = None
    distance: Tensor | None = None
    test_error: dict[int, Estimate] | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Run:
    """The result of :func:`train`. What a method cannot know is None.

    Attributes:
        model: The trained predictor.
        history: The loss, weights and distance at every step.
        status: ``"converged"`` to the sample's minimiser, ``"stopped"`` at the last step, or
            ``"diverged"``. A run that diverged keeps its last finite weights.
        method: ``"full-batch"``, ``"mini-batch"`` or ``"newton"``.
        prompts: The size of the sample, or of each mini-batch.
        use_symmetry: Whether W was kept a multiple of the identity on each eigenspace of Λ.
        step_size: The step η.
        smoothness: The sample's bound ℓ on the Hessian.
        minimiser: The sample's minimiser and its Hessian, by Newton's method.
        rate_measured: The contraction per step at the end of the run, from the iterates alone.
        rate_predicted: The largest :math:`|1 - \\eta\\lambda|` over the Hessian's eigenvalues,
            but for those of flat directions.
    """

    model: nn.Module
    history: History = field(repr=False)
    status: str
    method: str | None = None
    prompts: int | None = None
    use_symmetry: bool = False
    step_size: float | None = None
    smoothness: float | None = None
    minimiser: Minimiser | None = field(default=None, repr=False)
    rate_measured: float | None = None
    rate_predicted: float | None = None

    @property
    def weight(self) -> Tensor:
        """A copy of the model's W, d×d."""
        weight = getattr(self.model, "weight", None)
        if not isinstance(weight, Tensor):
            raise AttributeError(
                f"{type(self.model).__name__} has no single weight; use run.model."
            )
        return weight.detach().clone()

    @property
    def weight_stderr(self) -> Tensor | None:
        """The sampling error of each entry of the minimiser, or its spread over seeds."""
        return None if self.minimiser is None else self.minimiser.stderr

    @property
    def steps(self) -> int:
        """The number of steps taken."""
        return len(self.history.loss) - 1
