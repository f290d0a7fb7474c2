"""Gradient descent on the exact loss, and the phases of its path."""

from dataclasses import dataclass

import torch
from torch import Tensor

from iccl import _checks as check
from iccl._checks import ArrayLike
from iccl.papers._shared import status_after
from iccl.papers.softmax_phases.model import FeatureAttention
from iccl.papers.softmax_phases.population import moments, weight_of
from iccl.papers.softmax_phases.tasks import FeatureTasks
from iccl.training.descent import descend


@dataclass(frozen=True, eq=False)
class Trajectory:
    """A run of descent. The first axis is the step, and the second is the query's feature k.

    Attributes:
        model: The trained layer.
        losses: Each feature's loss, (steps + 1, features).
        scores: Entry (t, k, n) is v_nᵀQv_k: A_k on the diagonal and B_kn off it.
        attention: Entry (t, k, n) is the expected attention of query k to feature n.
    """

    model: FeatureAttention
    losses: Tensor
    scores: Tensor
    attention: Tensor

    def time_to(self, loss: float, *, feature: int) -> int | None:
        """The first step at which feature number `feature` has a loss below `loss`, or None."""
        return _first(self.losses[:, self._index(feature)] < check.number("loss", loss))

    def phases(self, *, feature: int) -> dict[str, int]:
        """The phases that feature number `feature` passes through, each with its first step.

        ``"convergence"`` begins when the feature gets half of its own query's attention. Before
        that, compare the rise of A_k in a step with the largest fall of any B_kn. It is
        ``"suppression"`` until their ratio reaches ½, ``"handover"`` until it reaches 2, and then
        ``"growth"``. A phase of no steps is left out.
        """
        k = self._index(feature)
        change = self.scores[:, k].diff(dim=0)
        rise, fall = change[:, k], -change[:, torch.arange(change.shape[1]) != k].amin(1)
        starts = {
            "suppression": 0,
            "handover": _first(rise >= fall / 2),
            "growth": _first(rise >= 2 * fall),
            "convergence": _first(self.attention[:, k, k] >= 0.5 - 1e-9),
        }
        found: dict[str, int] = {}
        for name, start in starts.items():
            if start is not None:
                found = {earlier: t for earlier, t in found.items() if t < start} | {name: start}
        return found

    def _index(self, feature: int) -> int:
        last = self.losses.shape[1] - 1
        if check.whole("feature", feature, 0) > last:
            raise ValueError(f"feature={feature} does not exist; pass 0 to {last}.")
        return feature


def _first(flags: Tensor) -> int | None:
    return int(flags.nonzero()[0]) if flags.any() else None


def fit(
    model: FeatureAttention,
    tasks: FeatureTasks,
    *,
    prompt_length: int,
    step_size: float,
    steps: int,
) -> Trajectory:
    """Train a copy of the layer by plain gradient descent on the exact population loss.

    Args:
        model: The layer at its start, with softmax or linear attention.
        tasks: The tasks to train on.
        prompt_length: The number N of examples in a prompt.
        step_size: The step η.
        steps: The number of steps.
    """
    start = weight_of(model, tasks)
    N, steps = check.whole("prompt_length", prompt_length), check.whole("steps", steps)
    eta, V, p = check.positive("step_size", step_size), tasks.vectors, tasks.probabilities
    check.fits(f"steps={steps}", 5 * steps * max(V.shape) ** 2, "take fewer, longer steps")
    # Whole blocks: a list of small tensors pins the freed memory between them.
    losses, attention = V.new_empty(steps + 1, len(V)), V.new_empty(steps + 1, len(V), len(V))

    def evaluate(t: int, Q: Tensor) -> tuple[float, Tensor]:
        found = moments(Q, tasks, N, model.softmax)
        losses[t], attention[t] = found.loss, found.attention
        return float(p @ found.loss), V.T @ (found.gradient.T * p) @ V

    history, overflowed = descend(evaluate, start, step_size=eta, steps=steps)
    remedy = f"Pass a smaller step than step_size={step_size}."
    status_after(float(history.loss[0]), float(history.loss[-1]), overflowed, remedy)
    path = history.weight
    assert path is not None
    trained = FeatureAttention(
        dim=model.dim, weight=path[-1], softmax=model.softmax, residual=model.residual
    )
    return Trajectory(trained, losses[: len(path)], V @ path.mT @ V.T, attention[: len(path)])


def balanced_time(loss: ArrayLike, *, features: int, step_size: float) -> Tensor:
    r"""The step at which each `loss` is reached, for balanced orthonormal features.

    It is exact for gradient flow on infinitely long prompts. With r the odds of the attention to
    the query's own feature, and :math:`F(r) = -1/r + 3\log r + 3r + r^2/2`,

    .. math:: t = \frac{(K-1)^2}{\eta K} \Big[F(r) - F\Big(\frac{1}{K-1}\Big)\Big].

    Here K is the number of `features`, and η is the `step_size`.
    """
    K, eta = check.whole("features", features, 2), check.positive("step_size", step_size)
    value = check.array("loss", loss).double()
    if (value <= 0).any():
        raise ValueError(f"loss={float(value.min())} is never reached; pass a positive loss.")
    first = torch.tensor(1 / (K - 1), dtype=torch.float64)
    odds = ((2 * value * (K - 1) / K).rsqrt() - 1).maximum(first)
    end, start = (-1 / r + 3 * r.log() + 3 * r + r**2 / 2 for r in (odds, first))
    return (K - 1) ** 2 / (eta * K) * (end - start)
