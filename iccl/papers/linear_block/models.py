"""GD-β, linear self-attention (LSA) and the linear transformer block (LTB), written literally."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from iccl import _checks as check
from iccl._checks import ArrayLike, unchanged
from iccl._runtime import check_switches, derive_seed
from iccl.papers.linear_block.tasks import array_or_zeros, check_prompt


@dataclass(frozen=True, eq=False)
class Reduced:
    r"""What every model here computes: :math:`\hat y = \langle b + V^\top C u, q \rangle`.

    C is the average of :math:`z z^\top` over the examples' tokens z = (x; y). With a row of ones,
    the last entry of x and of q is that 1.

    Attributes:
        offset: b, the part that needs no prompt.
        value: u, of a token's size.
        keys: V, with a row for each entry of a token and a column for each entry of q.
        token: A scratchpad token, which joins the sum in C; or None.
    """

    offset: Tensor
    value: Tensor
    keys: Tensor
    token: Tensor | None = None


class GradientStep(nn.Module):
    r"""GD-β, one preconditioned gradient step: :math:`\beta - \Gamma X^\top (X\beta - y) / M`.

    Args:
        dim: The dimension d.
        start: The start β; zero by default.
        preconditioner: Γ, d×d; zero by default.
    """

    stored_as = "iccl.papers.linear_block:GradientStep"

    def __init__(
        self, *, dim: int, start: ArrayLike | None = None, preconditioner: ArrayLike | None = None
    ) -> None:
        super().__init__()
        self.dim = d = check.whole("dim", dim)
        self.start = nn.Parameter(array_or_zeros("start", start, dim=d))
        self.preconditioner = nn.Parameter(
            array_or_zeros("preconditioner", preconditioner, rows=d, columns=d)
        )

    def forward(self, examples: ArrayLike, labels: ArrayLike, queries: ArrayLike) -> Tensor:
        """Predictions, (prompts, queries).

        `examples` is (prompts, length, dim), `labels` is (prompts, length) and `queries` is
        (prompts, queries, dim).
        """
        X, y, q = check_prompt(examples, labels, queries, self.start)
        gradient = ((X @ self.start - y)[..., None] * X).mean(1)
        estimate = self.start - gradient @ self.preconditioner.T
        return (q @ estimate[..., None])[..., 0]

    def reduced(self) -> Reduced:
        """b = β, u = (−β; 1) and V = (Γᵀ; 0)."""
        value = nn.functional.pad(-self.start, (0, 1), value=1)
        return Reduced(self.start, value, nn.functional.pad(self.preconditioner.T, (0, 0, 0, 1)))

    def config(self) -> dict[str, Any]:
        """The arguments that rebuild this model, less its weights."""
        return {"dim": self.dim}


class LinearSelfAttention(nn.Module):
    r"""LSA: the bottom-right entry of one layer of linear attention.

    .. math:: E + W_P^\top W_V E \,\mathrm{Mask}\, (E^\top W_K^\top W_Q E) / M

    The mask keeps queries from being attended to. The matrices are in ``weights``.

    Args:
        dim: The dimension d.
        key_dim: The rows of W_K and W_Q; by default a token's size.
        value_dim: The rows of W_P and W_V; likewise.
        merged: Train each product as one matrix, W_KQ and W_PV.
        scratchpad: ``"row"`` adds an entry of 1 to every token, ``"token"`` adds a token of
            ones to every prompt, and ``"learned"`` trains that token too.
        scale: The standard deviation of the first weights.
        seed: Fixes them.
    """

    stored_as = "iccl.papers.linear_block:LinearSelfAttention"

    def __init__(
        self,
        *,
        dim: int,
        key_dim: int | None = None,
        value_dim: int | None = None,
        merged: bool = False,
        scratchpad: str | None = None,
        scale: float = 0.1,
        seed: int = 0,
    ) -> None:
        super().__init__()
        check_switches(merged=merged)
        self.dim, self.merged, self.scratchpad = check.whole("dim", dim), merged, scratchpad
        if scratchpad is not None:
            check.choice("scratchpad", scratchpad, ["row", "token", "learned"])
        self._size = dim + 2 if scratchpad == "row" else dim + 1  # of a token
        self._scale, self._seed = check.number("scale", scale), check.whole("seed", seed, 0)
        self._options: dict[str, Any] = {"dim": dim, "merged": merged, "scratchpad": scratchpad}
        self.weights = nn.ParameterDict()
        self._add_pair("K", "Q", "key_dim", key_dim)
        self._add_pair("P", "V", "value_dim", value_dim)
        ones = torch.ones(self._size, dtype=torch.float64)
        self.token: Tensor | None
        if scratchpad == "learned":
            self.token = nn.Parameter(ones)
        else:
            self.register_buffer("token", ones if scratchpad == "token" else None)

    @staticmethod
    def balanced(*, dim: int, scale: float = 0.01, seed: int = 0) -> "LinearSelfAttention":
        """A merged layer that starts as in Zhang, Frei and Bartlett.

        W_PV is zero but for `scale` in its last entry. W_KQ is zero but for a random positive
        semidefinite d×d block, whose Frobenius norm is `scale` too. `dim` is d, and `seed` fixes
        the block.
        """
        model = LinearSelfAttention(dim=dim, merged=True, scale=1, seed=seed)
        root = model.product("K", "Q").detach()[:dim]
        block = root @ root.T
        corner = torch.full((1, 1), check.positive("scale", scale), dtype=torch.float64)
        model.weights["W_KQ"].data = torch.block_diag(scale * block / block.norm(), 0 * corner)
        model.weights["W_PV"].data = torch.block_diag(0 * block, corner)
        return model

    def _add_pair(self, left: str, right: str, option: str, rows: int | None) -> None:
        if self.merged and rows is not None:
            raise ValueError(f"{option}={rows} needs separate matrices; pass merged=False.")
        self._options[option] = rows
        shape = self._size if rows is None else check.whole(option, rows), self._size
        for name in [left + right] if self.merged else [left, right]:
            generator = torch.Generator().manual_seed(derive_seed(self._seed, name))
            start = self._scale * torch.randn(shape, generator=generator, dtype=torch.float64)
            self.weights[f"W_{name}"] = nn.Parameter(start)

    def product(self, left: str, right: str) -> Tensor:
        """``product("K", "Q")`` is W_KᵀW_Q, or the one matrix that stands for it.

        `left` and `right` are ``"K"`` and ``"Q"``, or ``"P"`` and ``"V"``.
        """
        if self.merged:
            return self.weights[f"W_{left}{right}"]
        return self.weights[f"W_{left}"].T @ self.weights[f"W_{right}"]

    def forward(self, examples: ArrayLike, labels: ArrayLike, queries: ArrayLike) -> Tensor:
        """Predictions, (prompts, queries). Each query is a masked column of one matrix E.

        The arguments are those of :meth:`GradientStep.forward`.
        """
        W_KQ, W_PV = self.product("K", "Q"), self.product("P", "V")
        X, y, q = check_prompt(examples, labels, queries, W_KQ[0, : self.dim])
        M, Q = X.shape[1], q.shape[1]
        if self.scratchpad == "row":
            X, q = (nn.functional.pad(t, (0, 1), value=1) for t in (X, q))
        columns = [torch.cat([X, y[..., None]], -1), nn.functional.pad(q, (0, 1))]
        if self.token is not None:
            columns.insert(1, self.token.expand(len(X), 1, -1))
        E = torch.cat(columns, 1).mT
        mask = torch.arange(E.shape[-1], device=E.device) < E.shape[-1] - Q
        # Bracketed so that no matrix of tokens by tokens is formed.
        attended = W_PV @ ((E * mask) @ E.mT) @ W_KQ @ E / M
        return self._finish(E, attended)[:, -1, -Q:]

    def _finish(self, E: Tensor, attended: Tensor) -> Tensor:
        return E + attended

    def reduced(self) -> Reduced:
        """b = 0, u is the last row of W_PᵀW_V, and V is W_KᵀW_Q less its last column."""
        keys = self.product("K", "Q")[:, :-1]
        return Reduced(torch.zeros_like(keys[0]), self.product("P", "V")[-1], keys, self.token)

    def config(self) -> dict[str, Any]:
        """The arguments that rebuild this model, less its weights."""
        return dict(self._options)


class LinearTransformerBlock(LinearSelfAttention):
    r"""LTB: the bottom-right entry of :math:`W_2^\top W_1` times the attention layer's output.

    Args:
        dim: The dimension d.
        hidden_dim: The rows of W_1 and W_2; by default a token's size.
        skip: Whether E is added to the attention's output, before the MLP.
        **options: Those of :class:`LinearSelfAttention`. A merged block has one matrix W_21.
    """

    stored_as = "iccl.papers.linear_block:LinearTransformerBlock"

    def __init__(
        self, *, dim: int, hidden_dim: int | None = None, skip: bool = True, **options: Any
    ) -> None:
        super().__init__(dim=dim, **options)
        check_switches(skip=skip)
        self.skip = self._options["skip"] = skip
        self._add_pair("2", "1", "hidden_dim", hidden_dim)

    @classmethod
    def from_step(cls, step: GradientStep) -> Self:
        """A block that computes `step` exactly, with key dimension d and value dimension 1."""
        if not unchanged(step, GradientStep, "forward"):
            raise TypeError(f"step is a {type(step).__name__}; pass a GradientStep.")
        block = cls(dim=step.dim, key_dim=step.dim, value_dim=1, hidden_dim=1)
        form, identity = step.reduced(), torch.eye(step.dim + 1).to(step.start)
        block.to(step.start).weights.load_state_dict(
            {
                "W_K": form.keys.T,  # the key is Γx
                "W_Q": identity[:-1],  # the query is q
                "W_V": form.value[None],  # the value is the residual y − βᵀx
                "W_P": identity[-1:],  # written to the label's row
                "W_1": nn.functional.pad(step.start, (0, 1), value=1)[None],  # plus βᵀq
                "W_2": identity[-1:],
            }
        )
        return block

    def _finish(self, E: Tensor, attended: Tensor) -> Tensor:
        return self.product("2", "1") @ (E + attended if self.skip else attended)

    def reduced(self) -> Reduced:
        """With r the last row of W_2ᵀW_1: b is r less its last entry, and uᵀ = rᵀW_PᵀW_V."""
        r, keys = self.product("2", "1")[-1], self.product("K", "Q")[:, :-1]
        offset = r[:-1] if self.skip else torch.zeros_like(r[:-1])
        return Reduced(offset, r @ self.product("P", "V"), keys, self.token)
