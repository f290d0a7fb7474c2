"""What long prompts do: the first-order term of W*, and the leading term of the inference error.

Each formula is an average over tasks and queries alone. Only :func:`trained_correction` draws
prompts, to measure what the formulas predict.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from iccl import _checks as check
from iccl._checks import ArrayLike, unchanged
from iccl._runtime import derive_seed, progress
from iccl.batches import CHUNK, chunk_size
from iccl.estimate import CHEAP_GROWTH, SAMPLE, Estimate, few_among, widened
from iccl.tasks import FixedTask, GaussianMixtures, is_the_papers
from iccl.training.symmetry import eigenspaces
from iccl.training.train import train

__all__ = [
    "Correction",
    "first_order_correction",
    "leading_error",
    "trained_correction",
    "two_class_expansion",
]

GROUPS = 100  # independent parts of a sample, whose spread gives the standard error
MOST_ROWS = 800_000  # prompts × classes in one fit, which keeps its memory small


@dataclass(frozen=True, eq=False)
class Correction:
    """G, or the limit of N·G, where :math:`W^* = c(\\Lambda^{-1} + G)`.

    Attributes:
        matrix: The estimate, d×d.
        stderr: Each entry's Monte Carlo error.
    """

    matrix: Tensor
    stderr: Tensor

    def entry(self, row: int, column: int) -> Estimate:
        """The entry at `row` and `column`, counted from 0, with its standard error."""
        return Estimate(float(self.matrix[row, column]), float(self.stderr[row, column]))


def _check_law(tasks: object) -> None:
    if not is_the_papers(tasks):
        raise TypeError(
            f"tasks={tasks!r} is not the distribution that the formula is for; "
            "pass iccl.GaussianMixtures(dim, classes, covariance)."
        )


def trained_correction(
    tasks: GaussianMixtures,
    *,
    prompt_length: int,
    prompts: int = 200_000,
    use_symmetry: bool = True,
    seed: int = 0,
) -> Correction:
    r"""The matrix G in :math:`W^* = c(\Lambda^{-1} + G)`, measured by training.

    It calls :func:`iccl.train` with Newton's method, and from 100 examples a class on with the
    control variate, so that one sample size resolves G at every length. A large sample is fitted
    in equal parts, which are averaged.

    Args:
        tasks: The training tasks.
        prompt_length: The training length N.
        prompts: The size of the whole sample.
        use_symmetry: As in :func:`iccl.train`. If false, every entry is fitted freely.
        seed: Fixes the sample.
    """
    _check_law(tasks)
    c, prompt_length = tasks.classes, check.whole("prompt_length", prompt_length)
    parts = math.ceil(check.whole("prompts", prompts) * c / MOST_ROWS)
    limit = c * tasks.covariance.inverse().contiguous()
    total, variance = torch.zeros_like(limit), torch.zeros_like(limit)
    for part in range(parts):
        run = train(
            tasks,
            prompt_length=prompt_length,
            prompts=prompts // parts,
            seed=derive_seed(check.whole("seed", seed, 0), part),
            method="newton",
            start=limit,
            use_symmetry=use_symmetry,
            control_variate=prompt_length >= 100 * c,  # it cancels the noise of long prompts only
        )
        assert run.weight_stderr is not None
        total, variance = total + run.weight, variance + run.weight_stderr**2
    return Correction((total / parts - limit) / c, variance.sqrt() / parts / c)


def _draws(
    tasks: GaussianMixtures | FixedTask, count: int, seed: int, groups: int = 1
) -> Iterator[tuple[Tensor, Tensor]]:
    """Means (tasks, classes, dim) and queries (tasks, dim), in `groups` parts or more."""
    rng = np.random.default_rng(derive_seed(check.whole("seed", seed, 0), "asymptotics"))
    size = min(count // groups, chunk_size(tasks.classes * tasks.dim, budget=CHUNK // 8))
    for start in progress(range(0, count, size), "Tasks"):
        drawn = tasks.draw_tasks(rng, min(size, count - start))
        yield drawn.means, tasks.draw_queries(rng, drawn, 1)[0][:, 0]


def _centre(pi: Tensor, values: Tensor) -> Tensor:
    """`values` less their mean under π, with classes on the first axis. J x is π ∘ centre(x)."""
    return values - (pi * values).sum(0)


def first_order_correction(
    tasks: GaussianMixtures, *, draws: int = 400_000, seed: int = 0
) -> Correction:
    r"""The matrix :math:`G_1` in :math:`W^* = c(\Lambda^{-1} + G_1 / N) + O(1/N^2)`.

    With the means as the rows of :math:`U`, true logits :math:`a = U \Lambda^{-1} q` and
    :math:`J = \operatorname{diag}(\pi) - \pi\pi^\top`, it solves

    .. math::
        \mathbb{E}[U^\top J U G_1 q q^\top]
        = -\mathbb{E}[(c (1 - \lVert\pi\rVert^2) q + U^\top g) q^\top],

    where g is given in the chapter "Expansions for long prompts". Any c and any Λ will do. Where
    the classes overlap so little that few of the draws count, it refuses.

    Args:
        tasks: The training tasks.
        draws: How many tasks, each with one query, to average over.
        seed: Fixes them.
    """
    _check_law(tasks)
    c, basis = tasks.classes, eigenspaces(tasks.covariance)
    factor = torch.linalg.cholesky(tasks.covariance)
    curvatures, pulls = [], []
    for means, q in _draws(tasks, check.whole("draws", draws, GROUPS), seed, GROUPS):
        v = torch.cholesky_solve(q.T, factor).T
        a = torch.einsum("pkd,pd->kp", means, v).contiguous()
        pi = a.softmax(0)
        centred, variance = _centre(pi, a), c * ((q * v).sum(-1) + a**2)
        bend = _centre(pi, (1 - 2 * pi) * variance - centred**2) / 2
        g = pi * (c * (1 - pi) * a - centred + bend)
        Bq = q @ basis  # G₁ is a combination of the basis, and the logits are linear in it
        features = torch.einsum("pkd,jpd->kjp", means, Bq).contiguous()
        spread = pi.sqrt()[:, None] * _centre(pi[:, None], features)
        curvatures.append(torch.einsum("kip,kjp->ij", spread, spread))
        direct = (Bq * q).sum(-1) @ (c * (pi * (1 - pi)).sum(0))
        pulls.append(direct + (features * g[:, None]).sum((0, 2)))
    H, pull, flat = torch.stack(curvatures), torch.stack(pulls), basis.flatten(1)
    total, singular = torch.linalg.cholesky_ex(H.sum(0))
    if singular or few_among(H.diagonal(0, 1, 2)).any():
        raise ValueError(
            f"draws={draws} held too few queries whose class is in doubt; pass more draws, "
            "or a distribution with more noise."
        )
    theta = -torch.cholesky_solve(pull.sum(0)[:, None], total)[:, 0]
    influence = torch.cholesky_solve((H @ theta + pull).T, total).T @ flat
    return Correction((theta @ flat).view_as(basis[0]), influence.norm(dim=0).view_as(basis[0]))


def _nodes(count: int, end: float) -> tuple[np.ndarray, np.ndarray]:
    """Gauss–Legendre nodes and weights from 0 to `end`."""
    x, w = np.polynomial.legendre.leggauss(count)
    return end * (x + 1) / 2, end * w / 2


def two_class_expansion(*, dim: int, noise: float = 1.0) -> tuple[float, float]:
    r"""The numbers in :math:`\Lambda G = (\gamma_1 / N + \gamma_2 / N^2 + \dots) I`.

    They are for two classes and Λ = `noise` × I, where the averages reduce to three integrals:
    over the means' norm, the angle between them, and the true log-odds. Quadrature has no sampling
    error, so this also reaches settings where the classes barely overlap.

    Args:
        dim: The dimension d, from 2 to 100.
        noise: The variance s of Λ = sI, from 0.05 to 1,000.
    """
    d = check.number("dim", check.whole("dim", dim, 2), 2, 100)
    s = check.number("noise", noise, 0.05, 1000)
    # In units of the noise: the means have norm r and are an angle 2θ apart.
    r, dr = (x[:, None, None] for x in _nodes(48, (math.sqrt(d) + 8) / math.sqrt(s)))
    theta, dtheta = (x[:, None] for x in _nodes(64, math.pi / 2))
    m, u2 = 2 * r * np.sin(theta), (2 * r * np.cos(theta)) ** 2  # |μ| and |u|²
    t, dt = _nodes(40, 10)
    scale = np.minimum(m, 6)  # beyond |a| = 60 the factor σ'(a) leaves nothing
    a = scale * t
    log_density = (d - 1) * np.log(r) - s * r**2 / 2 + (d - 2) * np.log(np.sin(2 * theta))
    # a ~ N(±m²/2, m²), and every integrand is even in a.
    log_density = log_density + np.logaddexp(a / 2, -a / 2) - m**2 / 8 - (a / m) ** 2 / 2
    weight = np.exp(log_density - log_density.max()) * dr * dtheta * dt * scale / m
    # The first two moments of w = 4|q|² + (uᵀq)², which is N times the logit's variance, given a.
    w = 4 * (a / m) ** 2 + (4 + u2) * (1 + u2 / 4) + 4 * (d - 2)
    w2 = w**2 + (4 + u2) ** 2 * (2 + u2) + 32 * (d - 2)
    s1, tilt = 1 / (2 * np.cosh(a / 2)) ** 2, -np.tanh(a / 2)  # s1 to s4: derivatives of σ
    s2, s3, s4 = s1 * tilt, s1 * (1 - 6 * s1), s1 * tilt * (1 - 12 * s1)
    curvature = (weight * s1 * a**2).sum()
    first = -(weight * (s1 + a * s2 / 2) * w).sum() / curvature
    rest = first**2 * s2 * a**3 / 2 + first * (s1 + 2 * a * s2 + a**2 * s3 / 2) * w
    second = -(weight * (rest + (s3 / 2 + a * s4 / 8) * w2)).sum() / curvature
    return float(first), float(second)


def _folded_mean(mean: Tensor, deviation: Tensor) -> Tensor:
    """E|mean + deviation · Z| for a standard normal Z."""
    z = mean / deviation.clamp(min=1e-150) / math.sqrt(2)
    return deviation * math.sqrt(2 / math.pi) * (-(z**2)).exp() + mean * z.erf()


def leading_error(
    weight: ArrayLike,
    tasks: GaussianMixtures | FixedTask,
    *,
    prompt_length: int,
    draws: int | None = None,
    seed: int = 0,
) -> Estimate:
    r"""The leading term of the one-layer model's inference error, for small errors.

    For two classes it is :math:`\sigma'(a) \, \mathbb{E}\lvert b + vZ \rvert`, where b and v are
    the bias and the standard deviation of the logit. For c classes it is
    :math:`\frac12 \sum_k \mathbb{E}\lvert (J \delta)_k \rvert`, with δ the logits' error taken as
    Gaussian. It is averaged over tasks and queries as :func:`iccl.inference_error` is, with the
    same care for a mean that few draws carry.

    Args:
        weight: W, d×d.
        tasks: The tasks to test on. Their priors must be equal.
        prompt_length: The test length M.
        draws: How many tasks, each with one query, to average over. By default 20,000, doubled up
            to 640,000 while few of them carry the mean.
        seed: Fixes them.
    """
    if not (is_the_papers(tasks) or unchanged(tasks, FixedTask)):
        raise TypeError(
            f"tasks={tasks!r} is not a distribution that the formula is for; "
            "pass iccl.GaussianMixtures or iccl.FixedTask."
        )
    c, d = tasks.classes, tasks.dim
    priors = getattr(tasks, "priors", None)
    if priors is not None and (priors - 1 / c).abs().max() > 1e-9:
        raise ValueError(
            f"tasks has priors={priors.tolist()} and the formula is for equal ones; "
            "measure the error with iccl.inference_error."
        )
    W = check.array("weight", weight, rows=d, columns=d).detach().cpu().double()
    M = check.whole("prompt_length", prompt_length)
    count = SAMPLE if draws is None else check.whole("draws", draws, 2)
    values = _leading_terms(W, tasks, M, count, seed)
    if isinstance(tasks, FixedTask) and tasks.query is not None:  # every draw is the same
        return Estimate.of(values)
    while draws is None and few_among(values) and len(values) < CHEAP_GROWTH * SAMPLE:
        more = _leading_terms(W, tasks, M, len(values), derive_seed(seed, "more", len(values)))
        values = torch.cat([values, more])
    found = Estimate.of(values)
    return widened(found, len(values)) if few_among(values) else found


def _leading_terms(
    W: Tensor, tasks: GaussianMixtures | FixedTask, M: int, count: int, seed: int
) -> Tensor:
    """The leading term of the error on each of `count` tasks, with one query each."""
    c, covariance, values = tasks.classes, tasks.covariance, []
    for means, q in _draws(tasks, count, seed):
        directions = torch.linalg.solve(covariance, means.flatten(0, 1).T).T.view_as(means)
        truth = (directions * (q[:, None] - means / 2)).sum(-1).T
        v, pi = q @ W.T / c, truth.softmax(0)
        z = torch.einsum("pkd,pd->kp", means, v)  # the mean logits
        D = c * ((v @ covariance * v).sum(-1) + z**2)  # their covariance is (diag D − zzᵀ) / M
        variance = (1 - 2 * pi) * D + (pi**2 * D).sum(0) - _centre(pi, z) ** 2
        each = _folded_mean(_centre(pi, z - truth), (variance.clamp(min=0) / M).sqrt())
        values.append((pi * each).sum(0) / 2)
    return torch.cat(values)
