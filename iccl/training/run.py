"""What training returns."""

from dataclasses import dataclass, field

from torch import Tensor, nn

from iccl.training.descent import History, Patient
from iccl.training.objective import Minimiser


class TrainingWarning(UserWarning):
    """Training diverged, is unfinished, had too small a sample, or repeated its batches."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Run(Patient):
    """The result of :func:`train`. What a method cannot know is None.

    Attributes:
        model: The trained predictor.
        history: The loss, weights and distance at every step.
        status: ``"converged"`` to the sample's minimiser, ``"stopped"`` at the last step, or
            ``"diverged"``. A run that diverged keeps its last finite weights.
        step_size: The step η.
        smoothness: The sample's bound ℓ on the Hessian.
        minimiser: The sample's minimiser and its Hessian, by Newton's method.
        rate_measured: The contraction per step at the end of the run, from the iterates alone.
        rate_predicted: The largest :math:`|1 - \\eta\\lambda|` over the Hessian's eigenvalues.
    """

    model: nn.Module
    history: History = field(repr=False)
    status: str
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
