"""Linear discriminant analysis on a batch of prompts."""

from typing import Any

import torch
from torch import Tensor

from iccl import _checks as check
from iccl._checks import ArrayLike, unchanged
from iccl._pooled import EPSILON, PooledRule, solve, solve_along, spectrum, units
from iccl.batches import chunk_size, in_pieces

IN_CACHE = 2**18  # numbers in the prompts that are read row by row at once


class LDA(PooledRule):
    r"""The Bayes rule with each class mean replaced by its average in the prompt.

    The logits are :math:`\hat\mu_k^\top \Lambda^{-1} (q - \hat\mu_k / 2)`. A class that is absent
    from the prompt gets probability 0, so a prompt of one example gives its class probability 1.

    Where Λ is estimated, it is the within-class scatter over the number of examples less the
    number of classes present. It may be singular, as with fewer examples than dimensions. Each
    column is then scaled by its own deviation, and directions that show no scatter get the mean
    variance of the others. So neither the columns' units nor the origin matter.

    `shrinkage` steadies that estimate, as in scikit-learn's
    ``LinearDiscriminantAnalysis(solver="lsqr", shrinkage=...)``. A number γ gives
    :math:`(1 - \gamma) \hat\Lambda + \gamma (\operatorname{tr} \hat\Lambda / d) I`, so it suits
    columns in the same units, and 0 changes nothing. ``"auto"`` shrinks each class's correlations
    by Ledoit and Wolf's rule, and pools the results. It reads whole prompts and not summaries, and
    leaves a class of two examples unshrunk. A column that is constant within a class has the scale
    1 there, and otherwise it ignores units.

    With M examples of c classes, the result is scikit-learn's default ``covariance_`` times
    M / (M − c), whatever the priors. Its default priors are ``priors="counts"`` here.

    Args:
        classes: The number of classes c.
        covariance: Λ, as variances or a matrix. If it is left out, each prompt estimates its own.
        priors: ``"equal"``, or ``"counts"`` to estimate them from the prompt.
        shrinkage: A number from 0 to 1, or ``"auto"``. It cannot go with a `covariance`.
    """

    def __init__(
        self,
        *,
        classes: int,
        covariance: ArrayLike | None = None,
        priors: str = "equal",
        shrinkage: float | str | None = None,
    ) -> None:
        super().__init__(classes=classes, covariance=covariance)
        self.priors = check.choice("priors", priors, ["equal", "counts"])
        self.shrinkage = checked_shrinkage(shrinkage, covariance=covariance)

    def _bayes_rule(
        self, counts: Tensor, means: Tensor, directions: Tensor, queries: Tensor
    ) -> Tensor:
        """The logits, given the `directions` Λ⁻¹μ̂."""
        weights = counts if self.priors == "counts" else counts.clamp(max=1)
        offsets = weights.log() - (directions * means).sum(-1) / 2
        return queries @ directions.mT + offsets[:, None]

    def _centred_logits(
        self, counts: Tensor, means: Tensor, queries: Tensor, scatter: Tensor | None
    ) -> Tensor:
        if isinstance(self.shrinkage, str):
            raise TypeError("shrinkage='auto' reads every example; pass whole prompts to logits.")
        if scatter is not None:
            share, spreads = self.shrinkage or 0, scatter.diagonal(0, 1, 2)
            ridge, scales = (
                share * spreads.mean(-1, keepdim=True),
                scales_of_columns(spreads, counts, means),
            )
            directions = _solve_scatter((1 - share) * scatter, ridge, means, counts, scales)
        else:
            assert self.covariance is not None
            factor = torch.linalg.cholesky(self.covariance.to(means))
            directions = torch.cholesky_solve(means.flatten(0, 1).T, factor).T.reshape(means.shape)
        return self._bayes_rule(counts, means, directions, queries)

    def _needs_examples(self) -> bool:
        return self.shrinkage == "auto"

    def _prompt_logits(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        """A summary serves, unless the rule needs the rows, or they are smaller than it."""
        N, d = examples.shape[1:]
        by_rows = self._needs_examples() or (self.covariance is None and d > N)
        if not (by_rows and unchanged(self, PooledRule, "summary_logits")):
            return super()._prompt_logits(examples, labels, queries)
        size = chunk_size(N * d, budget=IN_CACHE)
        return in_pieces(self._logits_by_rows, size, examples, labels, queries)

    def _logits_by_rows(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        origin = examples[:, :1].double()  # from here, a constant column is exactly 0
        x = examples - origin
        member = (labels[..., None] == torch.arange(self.classes, device=x.device)).to(x)
        counts = member.sum(1)
        means = member.mT @ x / counts.clamp(min=1)[..., None]
        directions, _ = solve_by_rows(x, member, means, self.shrinkage or 0, means)
        return (
            self._bayes_rule(counts, means, directions, queries.double()) - origin @ directions.mT
        )


def checked_shrinkage(shrinkage: Any, **instead: Any) -> float | str | None:
    """None, "auto" or a number from 0 to 1. The arguments `instead` leave nothing to shrink."""
    if shrinkage is None:
        return None
    if not (isinstance(shrinkage, str) and shrinkage == "auto"):
        try:
            shrinkage = check.number("shrinkage", shrinkage, 0, 1)
        except (TypeError, ValueError) as error:
            raise (ValueError if isinstance(shrinkage, str) else type(error))(
                f"shrinkage={shrinkage!r} cannot be used; pass a number from 0 to 1, or 'auto'."
            ) from None
    if given := [name for name, value in instead.items() if value is not None]:
        raise ValueError(
            f"shrinkage={shrinkage!r} acts on a covariance estimated from the prompt, and with "
            f"{given[0]}= none is estimated; pass only one."
        )
    return shrinkage


def column_scales(spreads: Any, variances: Any, freedom: Any) -> Any:
    """Each column's variance within classes, from the sum of its squared residuals.

    Its variance over the whole prompt counts as a tenth of a residual, so that a column with no
    scatter, by design or by luck, keeps a finite weight.
    """
    return (spreads + variances / 10) / (freedom + 0.1)


def _freedom(counts: Tensor) -> Tensor:
    return (counts - 1).clamp(min=0).sum(-1, keepdim=True)


def scales_of_columns(spreads: Tensor, counts: Tensor, means: Tensor) -> Tensor:
    """`column_scales` for a batch of prompts, (prompts, dim)."""
    length = counts.sum(-1, keepdim=True)
    centred = means - counts[:, None] @ means / length[..., None]
    between = (counts[:, None] @ centred.square())[:, 0]
    return column_scales(spreads, (spreads + between) / length, _freedom(counts))


def _solve_scatter(
    scatter: Tensor, ridge: Tensor, rows: Tensor, counts: Tensor, scales: Tensor
) -> Tensor:
    """`rows` times the inverse of the covariance whose scatter is `scatter` + diag(`ridge`)."""
    d, freedom = rows.shape[-1], _freedom(counts)
    covariance = (scatter + ridge.expand(-1, d).diag_embed()) / freedom.clamp(min=1)[..., None]
    most = torch.where((ridge > 0).all(-1), d, freedom[:, 0])
    return solve(covariance, rows, most, scales)


def solve_by_rows(
    x: Tensor, member: Tensor, means: Tensor, shrinkage: float | str, rows: Tensor
) -> tuple[Tensor, Tensor]:
    """`rows` times the inverse of the examples' pooled covariance, and each class's shrinkage γ.

    `member` holds the one-hot labels. For residuals R the shrunk scatter is Rᵀ(1 − γ)R + a diagonal
    ridge. With more columns than examples it is inverted in their span, with no d×d matrix.
    """
    (N, d), counts = x.shape[1:], member.sum(1)
    R, freedom = torch.baddbmm(x, member, means, alpha=-1), _freedom(counts)
    squares = R.square()
    spreads = squares.sum(1)
    spreads = spreads * (spreads > (32 * EPSILON) ** 2 * (counts[:, None] @ means.square())[:, 0])
    if isinstance(shrinkage, str):
        shares, ridge = _ledoit_wolf(R, squares, member, means)
    else:
        shares = torch.full_like(counts, shrinkage)
        ridge = shrinkage * spreads.mean(-1, keepdim=True)
    kept, divisor = member @ (1 - shares)[..., None], freedom.clamp(min=1)[..., None]
    if d <= N:
        R, scales = R * (spreads > 0)[:, None], scales_of_columns(spreads, counts, means)
        return _solve_scatter((kept * R).mT @ R, ridge, rows, counts, scales), shares

    singular = (ridge <= 8 * EPSILON * d * spreads).any(-1)
    ridge = ridge.masked_fill(singular[:, None], torch.inf)[:, None]
    A = R / ridge  # Woodbury's identity
    inner = torch.linalg.solve(torch.eye(N).to(x) + kept * (A @ R.mT), kept * (A @ rows.mT))
    found = divisor * torch.baddbmm(rows / ridge, inner.mT, A, alpha=-1)
    if singular.any():
        unit = units(scales_of_columns(spreads, counts, means))
        Z = (R * ((spreads > 0)[:, None] * unit / divisor.sqrt()))[singular]
        variances, mixtures = spectrum(Z @ Z.mT, freedom[singular, 0])
        axes = Z.mT @ (mixtures * units(variances))
        found[singular] = solve_along(variances, axes, (rows * unit)[singular]) * unit[singular]
    return found, shares


def _ledoit_wolf(
    R: Tensor, squares: Tensor, member: Tensor, means: Tensor
) -> tuple[Tensor, Tensor]:
    """Each class's shrinkage γ, and the diagonal that the classes then add to the scatter."""
    (N, d), n = R.shape[1:], member.sum(1).clamp(min=1)
    variances = (member / n[:, None]).mT @ squares
    varies = variances > (n[..., None] * EPSILON * means).square()
    scales, p = torch.where(varies, variances, 1), varies.sum(-1).to(n)
    z = R * (member @ (varies / scales.sqrt()))
    # The squared norm of each class's correlation matrix, by the smaller of zzᵀ and zᵀz.
    if d > N:
        size = ((z @ z.mT).square() @ member * member).sum(1) / n**2
    else:
        classes = (z[:, own.any(0)] * own[:, own.any(0), None] for own in member.bool().unbind(-1))
        size = torch.stack([(own.mT @ own).square().sum((1, 2)) for own in classes], 1) / n**2
    noise = ((z.square().sum(-1, keepdim=True).square() * member).sum(1) / n - size) / n
    distance = size - p**2 / d  # from its target, p/d times the identity
    real = noise * n > 1e-12 * size  # two examples give exactly 0, but for rounding
    shares = real * noise / torch.where(real, distance.maximum(noise), 1)
    return shares, ((shares * n * p / d)[:, None] @ scales)[:, 0]
