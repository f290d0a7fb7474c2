"""Linear regression tasks, and the prompts drawn from them."""

import reprlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from iccl import _checks as check
from iccl._checks import ArrayLike, unchanged
from iccl._runtime import derive_seed
from iccl.papers._shared import set_fields


@dataclass(frozen=True, eq=False)
class RegressionPrompts:
    """A batch of prompts, each from its own task.

    Attributes:
        examples: The inputs, (prompts, length, dim).
        labels: Their noisy labels, (prompts, length).
        queries: The inputs to answer, (prompts, queries, dim).
        targets: Their labels without noise, (prompts, queries).
        coefficients: Each prompt's task w, (prompts, dim).
    """

    examples: Tensor
    labels: Tensor
    queries: Tensor
    targets: Tensor
    coefficients: Tensor

    @property
    def inputs(self) -> tuple[Tensor, Tensor, Tensor]:
        """What a regressor may see, as in ``model(*batch.inputs)``."""
        return self.examples, self.labels, self.queries


@dataclass(frozen=True, kw_only=True, eq=False)
class RegressionTasks:
    r"""Tasks :math:`w \sim N(\beta^*, \Psi)` with labels :math:`y = w^\top x + N(0, \sigma^2)`.

    A covariance is None for the identity, or variances, or a matrix. A mean is None for zero.
    All are kept as float64 tensors. Use :func:`dataclasses.replace` to change one.

    Args:
        dim: The dimension d.
        covariance: The covariance H of the Gaussian inputs.
        input_mean: Their mean m.
        task_mean: The mean β* of the tasks.
        task_covariance: Their covariance Ψ, which may be singular.
        noise: The standard deviation σ of the labels' noise.
    """

    dim: int
    covariance: ArrayLike = None
    input_mean: ArrayLike = None
    task_mean: ArrayLike = None
    task_covariance: ArrayLike = None
    noise: float = 0.0

    def __post_init__(self) -> None:
        d = check.whole("dim", self.dim)
        set_fields(
            self,
            covariance=check.covariance(self.covariance, d),
            input_mean=array_or_zeros("input_mean", self.input_mean, dim=d),
            task_mean=array_or_zeros("task_mean", self.task_mean, dim=d),
            task_covariance=_task_covariance(self.task_covariance, d),
            noise=check.number("noise", self.noise),
        )

    @property
    def second_moment(self) -> Tensor:
        """E[xxᵀ] = H + mmᵀ."""
        return self.covariance + self.input_mean.outer(self.input_mean)

    def sample(
        self, *, prompts: int, prompt_length: int, seed: int = 0, queries: int = 1
    ) -> RegressionPrompts:
        """Draw `prompts` prompts, each of `prompt_length` examples and `queries` queries.

        `seed` fixes their tasks, inputs and noise.
        """
        n, M = check.whole("prompts", prompts), check.whole("prompt_length", prompt_length)
        tokens = M + check.whole("queries", queries)
        request = f"prompts={n} with prompt_length={M}"
        check.fits(request, 3 * n * tokens * (self.dim + 1), "draw fewer prompts")
        generator = torch.Generator().manual_seed(derive_seed(check.whole("seed", seed, 0)))

        def normal(*shape: int) -> Tensor:
            return torch.randn(shape, generator=generator, dtype=torch.float32).double()

        w = self.task_mean + normal(n, self.dim) @ self._task_root.T
        x = self.input_mean + normal(n, tokens, self.dim) @ torch.linalg.cholesky(self.covariance).T
        clean = (x @ w[..., None])[..., 0]
        labels = clean[:, :M] + self.noise * normal(n, M)
        return RegressionPrompts(x[:, :M], labels, x[:, M:], clean[:, M:], w)

    @cached_property
    def _task_root(self) -> Tensor:
        values, vectors = torch.linalg.eigh(self.task_covariance)
        return (vectors * values.clamp(min=0).sqrt()) @ vectors.T

    @cached_property
    def _cubature(self) -> tuple[Tensor, Tensor]:
        """2d² + 1 tasks, and weights that average any polynomial of degree 5 in w exactly."""
        d = self.dim
        check.fits(f"dim={d}", 12 * d**3, "use sampled_risk")
        e = 3**0.5 * torch.eye(d, dtype=torch.float64)
        i, j = torch.triu_indices(d, d, 1)
        half = torch.cat([e, e[i] + e[j], e[i] - e[j]])
        shares = [(4 - d) / 18] * d + [1 / 36] * (d * (d - 1))
        weights = torch.tensor([1 - 2 * sum(shares), *shares, *shares], dtype=torch.float64)
        nodes = torch.cat([0 * e[:1], half, -half])
        return self.task_mean + nodes @ self._task_root.T, weights


def running_example(strength: float = 0.0) -> RegressionTasks:
    """The chapter's tasks, with a mean of length `strength` in the norm of H.

    They have d = 4, H with entries 0.3^|i − j|, Ψ = diag(1.2, 0.9, 0.6, 0.3), σ = 0.5 and β* along
    (1, −1, 1, 1). H and Ψ do not commute, so a formula with its factors out of order fails.
    """
    index = torch.arange(4, dtype=torch.float64)
    H = 0.3 ** (index[:, None] - index).abs()
    direction = torch.tensor([1.0, -1.0, 1.0, 1.0], dtype=torch.float64)
    mean = check.number("strength", strength) * direction / (direction @ H @ direction).sqrt()
    return RegressionTasks(
        dim=4, covariance=H, task_mean=mean, task_covariance=[1.2, 0.9, 0.6, 0.3], noise=0.5
    )


def array_or_zeros(name: str, value: ArrayLike | None, **axes: int) -> Tensor:
    """A float64 copy of `value` with these axes, or zeros for None."""
    if value is None:
        return torch.zeros(*axes.values(), dtype=torch.float64)
    return check.own_copy(name, value, **axes)


def check_exact(tasks: Any) -> None:
    """Refuse a distribution that the closed forms are not for."""
    check.instance("tasks", tasks, RegressionTasks)
    if not unchanged(tasks, RegressionTasks, "sample"):
        raise TypeError(
            f"{type(tasks).__name__} draws prompts in its own way, which the closed forms do not "
            "describe; use sampled_risk."
        )


def check_prompt(
    examples: ArrayLike, labels: ArrayLike, queries: ArrayLike, like: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """A regressor's inputs, in the dimension, type and device of the vector `like`."""
    x = check.array("examples", examples, prompts=None, length=None, dim=len(like))
    y = check.array("labels", labels, prompts=len(x), length=x.shape[1])
    q = check.array("queries", queries, prompts=len(x), queries=None, dim=len(like))
    return x.to(like), y.to(like), q.to(like)


def _task_covariance(value: ArrayLike | None, dim: int) -> Tensor:
    if value is None:
        return torch.eye(dim, dtype=torch.float64)
    given = check.own_copy("task_covariance", value)
    shown = f"task_covariance={reprlib.repr(given.tolist())}"
    if given.shape not in ((dim,), (dim, dim)):
        raise ValueError(
            f"{shown} has shape {tuple(given.shape)}; pass {dim} variances or a {dim}×{dim} matrix."
        )
    matrix = given.diag() if given.ndim == 1 else given
    slack = 1e-6 * matrix.abs().max()
    if (matrix - matrix.T).abs().max() > slack or torch.linalg.eigvalsh(matrix)[0] < -slack:
        raise ValueError(
            f"{shown} is no covariance; pass a symmetric matrix with no negative eigenvalue."
        )
    return (matrix + matrix.T) / 2
