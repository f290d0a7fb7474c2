"""The best that any learner can do from a prompt, on the tasks where that is known."""

import math

import torch
from scipy.special import roots_legendre
from torch import Tensor

from iccl._checks import unchanged
from iccl._sphere import log_sphere_mean
from iccl.batches import chunk_size, in_pieces
from iccl.predictors import SummaryPredictor
from iccl.shifts import UnequalNorms
from iccl.tasks import GaussianMixtures, is_the_papers

DEPTH = 18  # nats below its peak at which the integrand is left out
PROBES = 16  # points in each round of the search for the peak
MOST_NODES = 4096  # some 30 are usual; more serve classes whose peaks tie and lie far apart


class PosteriorPredictive(SummaryPredictor):
    r"""The distribution of the query's label, given the prompt, the query and nothing else.

    It knows how tasks are drawn, and not which one was. No predictor has a smaller expected
    cross-entropy or a higher accuracy on `tasks`, though one may have a smaller total variation.
    Its probabilities are right to 1e-4, and a class that is absent from the prompt keeps its share.

    On the paper's tasks with Λ = σ²I, in units of σ, let :math:`s_j` be the sum of class j among M
    examples, and :math:`B(t) = \mathbb{E}\, e^{t u_1}` for u uniform on the unit sphere. Class k
    has probability proportional to an integral over the means' common norm r:

    .. math:: \int_0^\infty r^{d-1} e^{-(M + 1 + \sigma^2) r^2 / 2}
        \prod_j B(r\, |s_j + \delta_{jk} q|)\, dr.

    Args:
        tasks: :class:`GaussianMixtures` whose Λ is a multiple of the identity, or
            :class:`UnequalNorms` with any Λ, where the answer is a closed form.
    """

    covariance: Tensor

    def __init__(self, tasks: GaussianMixtures | UnequalNorms) -> None:
        if not (is_the_papers(tasks) or unchanged(tasks, UnequalNorms)):
            raise TypeError(
                f"tasks={tasks!r} is not drawn as by GaussianMixtures or UnequalNorms, and the "
                "posterior predictive is derived for those alone; pass an instance of one, with "
                "none of its methods replaced."
            )
        super().__init__(classes=tasks.classes, dim=tasks.dim)
        self.register_buffer("covariance", tasks.covariance)
        self.equal_norms = is_the_papers(tasks)
        shape = self.covariance / self.covariance[0, 0]
        if self.equal_norms and (shape - torch.eye(tasks.dim)).abs().max() > 1e-6:
            raise ValueError(
                "The covariance of tasks is not a multiple of the identity, so the first mean has "
                "a preferred direction and no single integral gives the posterior predictive; use "
                "iccl.repair.NormalisedLayer.limit, which nears it on long prompts."
            )

    def summary_logits(
        self, counts: Tensor, sums: Tensor, queries: Tensor, **extras: Tensor
    ) -> Tensor:
        rule = _equal_norms if self.equal_norms else _independent_means
        logits = rule(counts.double(), sums.double(), queries.double(), self.covariance.double())
        return logits.log_softmax(-1).to(sums)


def _independent_means(counts: Tensor, sums: Tensor, queries: Tensor, covariance: Tensor) -> Tensor:
    """Along an axis of Λ with variance λ, a class's next point is N(s/(n + λ), λ + λ/(n + λ))."""
    axes, deviations, _ = torch.linalg.svd(torch.linalg.cholesky(covariance))
    noise, q = deviations**2, queries @ axes
    divisors = counts[..., None] + noise
    means, variances = sums @ axes / divisors, noise + noise / divisors
    offsets = (means**2 / variances + variances.log()).sum(-1)[:, None]
    return q @ (means / variances).mT - (q**2 @ (1 / variances).mT + offsets) / 2


def _equal_norms(counts: Tensor, sums: Tensor, queries: Tensor, covariance: Tensor) -> Tensor:
    """The logarithm of each class's integral, taken over u = r √(M + 1 + σ²)."""
    (_, c, d), noise = sums.shape, covariance[0, 0]
    unit = (noise * (counts.sum(-1) + 1 + noise)).sqrt()[:, None, None]
    s, q = sums / unit, queries / unit
    alone = s.square().sum(-1)[:, None]
    joined = (alone + 2 * q @ s.mT + q.square().sum(-1, keepdim=True)).clamp(min=0)
    if not joined.square().isfinite().all():
        raise ValueError("The prompt is too large beside the noise to integrate; rescale it.")
    squares = torch.stack([alone.expand_as(joined), joined], -2).flatten(0, 1)
    size = chunk_size(2 * c * PROBES, budget=2**16)
    return in_pieces(lambda piece: _integrals(piece, d), size, squares).view_as(joined)


def _integrals(squares: Tensor, dim: int) -> Tensor:
    """By Gauss and Legendre's rule. No peak has a deviation under 0.7, so two nodes a unit do."""
    low, width = _window(squares.detach(), dim)
    count = min(MOST_NODES, 4 + math.ceil(2 * width.max()))
    nodes, weights = (torch.from_numpy(part).to(squares) for part in roots_legendre(count))
    terms = _log_integrands(low + width * (nodes + 1) / 2, squares, dim)
    return (terms + weights.log()).logsumexp(-1)


def _log_integrands(u: Tensor, squares: Tensor, dim: int) -> Tensor:
    """(rows, classes, points), at the points `u` (rows, points), less a constant for each row.

    `squares` (rows, 2, classes) holds each class's squared sum, alone and joined by the query.
    """
    alone, joined = log_sphere_mean(squares[..., None] * u[:, None, None] ** 2, dim).unbind(1)
    common = (dim - 1) * u.log() - u**2 / 2 + alone.sum(1)
    return (common - common.amax(-1, keepdim=True))[:, None] + (joined - alone)


def _window(squares: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The start and the width, (rows, 1), of an interval that holds all but a trace of the mass.

    Each class's integrand has one peak, as its logarithm is concave in u². So the interval can be
    narrowed to the probes that are near the highest, and one step beyond them.
    """
    alone, joined = squares.sqrt().unbind(1)
    last_peak = (alone.sum(-1) + (joined - alone).amax(-1))[:, None] + math.sqrt(dim)
    low, width = torch.zeros_like(last_peak), last_peak + math.sqrt(2 * DEPTH)
    while True:
        step = width / PROBES
        u = low + step * (torch.arange(PROBES).to(step) + 0.5)
        heights = _log_integrands(u, squares, dim).amax(1)
        missed = step**2 / 4  # the most by which a peak can stand above the probes beside it
        far = heights < heights.amax(-1, keepdim=True) - DEPTH - missed
        high = (u.masked_fill(far, 0).amax(-1, keepdim=True) + step).minimum(low + width)
        low = (u.masked_fill(far, torch.inf).amin(-1, keepdim=True) - step).maximum(low)
        worth_another = (high - low < width / 2) & (high - low > PROBES)
        width = high - low
        if not worth_another.any():
            return low, width
