"""The population loss and its gradient, with no sampling.

Both depend on Q only through the scores, whose entry (k, n) is v_nᵀQv_k: a row for each query.
"""

import math
import reprlib
from typing import NamedTuple

import torch
from torch import Tensor

from iccl import _checks as check
from iccl._checks import unchanged
from iccl.papers.softmax_phases.model import FeatureAttention
from iccl.papers.softmax_phases.tasks import FeatureTasks

SPACING = 1 / 3  # of the nodes in log s; the trapezoid rule's relative error is then below 1e-10
WIDEST = 500  # scores further apart than this would need thousands of nodes


class Moments(NamedTuple):
    """For each query k: its loss, that loss's gradient in row k of the scores, and E[Attn]."""

    loss: Tensor
    gradient: Tensor
    attention: Tensor


def softmax_moments(scores: Tensor, p: Tensor, gram: Tensor, N: float) -> Moments:
    """Average over the multinomial counts by writing 1/D² as the integral of s exp(−sD).

    D is the softmax's denominator, a sum over independent examples, so E exp(−sD) is φ(s)^N.
    The axes are (query, node, feature).
    """
    scores = scores - scores.amax(1, keepdim=True)
    spread, K = -float(scores.min()), len(p)
    if not spread <= WIDEST:
        raise ValueError(
            f"The scores differ by {spread:.3g}, which saturates the softmax; "
            f"keep them within {WIDEST} by a smaller weight or step_size."
        )
    log_s = torch.arange(-13, spread + 4, SPACING, dtype=torch.float64) - math.log(N)
    check.fits(f"{K} features", 8 * len(log_s) * K * K, "use fewer features")
    x = (log_s[:, None] + scores[:, None]).clamp_(max=5).exp_()  # s × exp(score)
    u = x.neg().exp_().mul_(p)
    phi = u.sum(-1, keepdim=True)
    u *= x
    ux, total = u * x, u.sum(-1, keepdim=True)
    if N > 1e6:  # φ is then so near 1 that its power would magnify the rounding
        power = ((N - 1) * (x.neg().expm1_() @ p).clamp(min=-1).log1p())[..., None].exp()
    else:
        power = phi ** (N - 1)
    same = SPACING * N * power  # weighs an example paired with itself
    distinct = same * (N - 1) / phi  # weighs two different examples

    # With m = Σ u_n (v_n − v_k), `along` holds ⟨m, v_n − v_k⟩ and `apart` holds |v_n − v_k|².
    along = u @ gram - total * gram[:, None]
    along -= along.diagonal(dim1=0, dim2=2).T[..., None].clone()
    apart = gram.diag() + gram.diag()[:, None] - 2 * gram
    cross, own = distinct * (u * along).sum(-1, keepdim=True), same * (ux @ apart[..., None])
    gradient = (
        2 * distinct.mT @ (along * (u - ux))
        + same.mT @ (ux * (2 - x)) * apart[:, None]
        - (((N - 2) * cross + (N - 1) * own) / phi).mT @ u
    )
    attention = (distinct * total).mT @ u + same.mT @ ux
    return Moments((cross + own).sum((1, 2)) / 2, gradient[:, 0] / 2, attention[:, 0])


def linear_moments(scores: Tensor, p: Tensor, gram: Tensor, N: float) -> Moments:
    """Linear attention weighs feature n by its score times its share of the prompt."""
    shares = (1 - 1 / N) * p.outer(p) + p.diag() / N  # the second moment of the shares
    quadratic, linear = scores @ (shares * gram), p * gram
    loss = ((quadratic - 2 * linear) * scores).sum(1) + gram.diag()
    return Moments(loss / 2, quadratic - linear, scores * p)


def moments(Q: Tensor, tasks: FeatureTasks, N: int, softmax: bool) -> Moments:
    """The moments of the layer with weight Q."""
    V, rule = tasks.vectors, softmax_moments if softmax else linear_moments
    return rule(V @ Q.T @ V.T, tasks.probabilities, V @ V.T, float(N))


def weight_of(model: FeatureAttention, tasks: FeatureTasks) -> Tensor:
    """Q, from a model to which the formulas apply."""
    check.instance("tasks", tasks, FeatureTasks)
    if not unchanged(tasks, FeatureTasks, "sample"):
        raise TypeError(
            f"{type(tasks).__name__} draws prompts in its own way, which the exact loss does not "
            "describe; pass a FeatureTasks."
        )
    usual = unchanged(model, FeatureAttention, "forward")
    if not (usual and model.restricted and model.dim == tasks.dim):
        raise TypeError(
            f"model={reprlib.repr(model)} has no exact loss on these tasks; "
            f"pass a restricted FeatureAttention(dim={tasks.dim}), with its own forward."
        )
    return model.weight.detach().cpu().double()


def feature_losses(model: FeatureAttention, tasks: FeatureTasks, *, prompt_length: int) -> Tensor:
    """Half the expected squared error of `model` when each feature is the query, (features,).

    The training loss is their average under ``tasks.probabilities``. The result has no sampling
    error, and its cost does not depend on `prompt_length`.
    """
    N = check.whole("prompt_length", prompt_length)
    return moments(weight_of(model, tasks), tasks, N, model.softmax).loss
