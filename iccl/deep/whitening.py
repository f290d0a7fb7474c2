"""Stacks of linear attention that can learn a covariance in context, and tasks that need it."""

import math
from dataclasses import replace
from typing import Self

import torch
from numpy.random import Generator
from torch import Tensor, nn

from iccl import _checks as check
from iccl.deep.block import first_weights
from iccl.deep.dense import example_gram
from iccl.mixtures import Mixtures, normal
from iccl.predictors import SummaryPredictor
from iccl.shifts import VaryingCovariance

_ABSENT = 1000.0  # how far an absent class's logit is below the best: finite, with probability 0


def _capped(matrix: Tensor) -> Tensor:
    """Keep entries finite: once they overshoot, each layer cubes them."""
    cap = torch.finfo(matrix.dtype).max ** (1 / 8)
    return matrix.clamp(-cap, cap)


class OwnCovariance(VaryingCovariance):
    """Each task has its own covariance, and class means that are independent of it.

    The covariance has uniformly random axes, and eigenvalues that are log-uniform from 1/`spread`
    to `spread`. Each mean is N(0, 5I/d), so that the classes overlap in any dimension. `dim` is d,
    and `classes` is the number of classes.
    """

    def __init__(self, dim: int, classes: int, *, spread: float = 4) -> None:
        super().__init__(dim, classes, spread=spread, rotate=True)

    def draw_tasks(self, rng: Generator, count: int) -> Mixtures:
        means = normal(rng, count, self.classes, self.dim) * math.sqrt(5 / self.dim)
        return replace(super().draw_tasks(rng, count), means=means)


class WhiteningStack(SummaryPredictor):
    r"""Linear-attention layers that whiten a prompt, and then choose the nearest class average.

    Each example is split into its class average m and a residual r. These and the query q are
    divided by one number, so that the residuals' covariance C has trace 1. A layer maps each of
    them by :math:`v \mapsto a (v - g C v)`, with the C of the residuals that reach it. The logits
    are then :math:`\beta \, m_k^\top (q - m_k / 2)`.

    It starts neutral, at a = 1, g = 0 and β = 1; a and β are trained by their logarithms.
    :meth:`newton_schulz` has the weights that tend to :class:`iccl.LDA` as the depth grows. The
    cost does not grow with the prompt's length. An absent class gets probability 0, and a prompt
    with no scatter is not rescaled. Trained weights suit the d and the lengths that they met:
    elsewhere a layer may overshoot, and the answer is then finite but useless.

    Args:
        dim: The dimension d.
        classes: The number of classes c.
        depth: The number of whitening layers, 0 or more. There are 2 × `depth` + 1 parameters.
    """

    stored_as = "iccl.deep:WhiteningStack"
    stored_options = ("dim", "classes", "depth")
    needs = ("scatter",)

    def __init__(self, *, dim: int, classes: int, depth: int = 4) -> None:
        super().__init__(classes=classes, dim=check.whole("dim", dim))
        self.depth = check.whole("depth", depth, 0)
        check.fits(f"depth={depth}", 2 * self.depth, "pass a smaller one")
        self.log_a = nn.Parameter(torch.zeros(self.depth, dtype=torch.float64))
        self.g = nn.Parameter(torch.zeros(self.depth, dtype=torch.float64))
        self.log_beta = nn.Parameter(torch.zeros((), dtype=torch.float64))

    @classmethod
    def newton_schulz(cls, *, dim: int, classes: int, depth: int = 4) -> Self:
        """The stack with a = 3/2 and g = 1/3 in every layer, and β = 1.

        The arguments are those of :class:`WhiteningStack`.
        """
        stack = cls(dim=dim, classes=classes, depth=depth)
        nn.init.constant_(stack.log_a, math.log(3 / 2))
        nn.init.constant_(stack.g, 1 / 3)
        return stack

    def maps(self, covariance: Tensor) -> list[Tensor]:
        """The matrix that has acted on every vector after 0, 1, …, `depth` layers.

        Args:
            covariance: The residuals' covariance, (..., dim, dim), which the result matches.
        """
        trace = covariance.diagonal(0, -2, -1).sum(-1)[..., None, None]
        trace = torch.where(trace > 0, trace, 1)
        first, found = covariance / trace, [torch.eye(covariance.shape[-1]).to(trace)]
        for a, g in zip(self.log_a.exp(), self.g, strict=True):
            T = found[-1]
            found.append(_capped(a * (T - g * (T @ first @ T.mT) @ T)))
        return [T / trace.sqrt() for T in found]

    def summary_logits(
        self, counts: Tensor, sums: Tensor, queries: Tensor, **extras: Tensor
    ) -> Tensor:
        means, scatter = sums / counts.clamp(min=1)[..., None], extras["scatter"]
        rounding = (32 * torch.finfo(sums.dtype).eps) ** 2 * (sums * means).sum((1, 2))
        varies = scatter.diagonal(0, 1, 2).sum(-1) > rounding
        freedom = (counts - 1).clamp(min=0).sum(-1).clamp(min=1)
        T = self.maps(scatter * (varies / freedom)[:, None, None])[-1]
        centre = sums.sum(1, keepdim=True) / counts.sum(-1)[:, None, None]  # only to keep digits
        m, q = (means - centre) @ T.mT, (queries - centre) @ T.mT
        logits = self.log_beta.exp() * (q @ m.mT - m.square().sum(-1)[:, None] / 2)
        absent = (counts < 1)[:, None]
        best = logits.detach().masked_fill(absent, -torch.inf).amax(-1, keepdim=True)
        return (logits - best).masked_fill(absent, -_ABSENT)


class DenseStack(SummaryPredictor):
    r"""Layers of linear attention with every weight free, and no normalisation.

    Tokens are (x; y; 1) and (q; 0; 1), with y one-hot. Each head adds
    :math:`W^V G \, W^{KQ} v` to every token v, where G is the mean of :math:`e e^\top` over the
    examples' tokens e. The logits are the query's label rows after the last layer. Values are
    capped near 10³⁸, so that a run that blows up stays finite.

    Args:
        depth: The number of layers.
        heads: Heads in each layer.

    The other arguments are those of :class:`DenseAttention`.
    """

    stored_as = "iccl.deep:DenseStack"
    stored_options = ("dim", "classes", "depth", "heads")
    needs = ("squares",)

    def __init__(
        self,
        *,
        dim: int,
        classes: int,
        depth: int = 4,
        heads: int = 2,
        scale: float = 0.01,
        seed: int = 0,
    ) -> None:
        super().__init__(classes=classes, dim=check.whole("dim", dim))
        self.depth, self.heads = check.whole("depth", depth), check.whole("heads", heads)
        shape = (depth, heads, dim + classes + 1, dim + classes + 1)
        check.fits(f"depth={depth} with heads={heads}", 2 * math.prod(shape), "pass smaller ones")
        scale = check.number("scale", scale)
        with first_weights(seed):
            self.value = nn.Parameter(scale * torch.randn(shape, dtype=torch.float64))
            self.key_query = nn.Parameter(scale * torch.randn(shape, dtype=torch.float64))

    def maps(self, counts: Tensor, sums: Tensor, squares: Tensor) -> list[Tensor]:
        """The matrix that has acted on every token after 0, 1, …, `depth` layers.

        `counts`, `sums` and `squares` are the class statistics of a :class:`iccl.Summary`.
        """
        gram = example_gram(counts, sums, squares)
        eye = torch.eye(gram.shape[-1]).to(gram)
        lift = torch.cat([eye, eye[self.dim :].sum(0, keepdim=True)])  # an example's y sums to 1
        gram = lift @ gram @ lift.T / counts.sum(-1)[:, None, None]
        found = [torch.eye(len(lift)).to(gram).expand_as(gram)]
        for V, K in zip(self.value, self.key_query, strict=True):
            T = found[-1]
            update = torch.einsum("hij,pjk,hkl->pil", V, T @ gram @ T.mT, K)
            found.append(_capped(T + update @ T))
        return found

    def summary_logits(
        self, counts: Tensor, sums: Tensor, queries: Tensor, **extras: Tensor
    ) -> Tensor:
        rows = self.maps(counts, sums, extras["squares"])[-1][:, self.dim : -1]
        return queries @ rows[..., : self.dim].mT + rows[:, None, :, -1]
