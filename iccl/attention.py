"""One layer of linear attention: as the paper writes it, and reduced to what it computes."""

import torch
from torch import Tensor, nn

from iccl import _checks as check
from iccl._checks import ArrayLike
from iccl.batches import chunk_size, in_pieces
from iccl.predictors import Predictor, SummaryPredictor, square_weight


class LinearAttention(Predictor):
    r"""The literal layer :math:`F(E) = E + W^V E \, (E^\top W^{KQ} E) / N`.

    It forms the attention matrix of every prompt, so it is for reading and for checking
    :class:`OneLayerTransformer`, which gives the same answers far faster.

    Args:
        dim: The dimension d.
        classes: The number of classes c.
        weight: The trained block W of :math:`W^{KQ}`, d×d; zero by default.
        embedding: ``"binary"`` writes class 0 as −1 and class 1 as +1 in one row, and
            ``"one-hot"`` uses c rows. The default is binary for two classes.
    """

    stored_as = "iccl:LinearAttention"
    stored_options = ("dim", "classes", "embedding")

    def __init__(
        self,
        *,
        dim: int,
        classes: int,
        weight: ArrayLike | None = None,
        embedding: str | None = None,
    ) -> None:
        super().__init__(classes=classes, dim=dim)
        embedding = ("binary" if classes == 2 else "one-hot") if embedding is None else embedding
        self.embedding = check.choice("embedding", embedding, ["binary", "one-hot"])
        if embedding == "binary" and classes != 2:
            raise ValueError(f"embedding='binary' cannot hold classes={classes}; pass 'one-hot'.")
        self.weight = square_weight("weight", weight, dim)

    def embed(self, examples: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        """The matrices E, with columns (x_i; y_i) and last (q; 0), for `query` (prompts, dim).

        `examples` holds the x_i, (prompts, length, dim), and `labels` their classes, (prompts,
        length).
        """
        if self.embedding == "binary":
            y = (2 * labels - 1)[..., None].to(examples)
        else:
            y = nn.functional.one_hot(labels, self.classes).to(examples)
        last = torch.cat([query, torch.zeros_like(y[:, 0])], -1)
        return torch.cat([torch.cat([examples, y], -1), last[:, None]], 1).mT

    def layer(self, E: Tensor) -> Tensor:
        """F(E), of the same shape as the matrices `E` that :meth:`embed` returns."""
        W, N = self.weight, E.shape[-1] - 1
        check.fits(f"prompt_length={N}", 3 * len(E) * N * N, "use iccl.OneLayerTransformer")
        identity = torch.eye(E.shape[-2] - len(W)).to(W)
        W_KQ = torch.block_diag(W, 0 * identity)
        W_V = torch.block_diag(torch.zeros_like(W), identity)
        return E + W_V @ E @ (E.mT @ W_KQ @ E) / N

    def logits(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        """The label rows of F(E)'s last column, with one E for each query."""
        size = chunk_size(examples.shape[1] ** 2, budget=2**22)
        z = in_pieces(self._label_rows, size, examples, labels, queries)
        # The softmax of (0, z) is (1 − σ(z), σ(z)).
        return torch.cat([torch.zeros_like(z), z], -1) if self.embedding == "binary" else z

    def _label_rows(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        outputs = (self.layer(self.embed(examples, labels, q)) for q in queries.unbind(1))
        return torch.stack([F[:, self.dim :, -1] for F in outputs], 1)


class OneLayerTransformer(SummaryPredictor):
    r"""The paper's model in reduced form: :math:`\operatorname{softmax}(SWq)`.

    Row k of S is the sum of class k's examples over the prompt's length. For two classes the
    probability of class 1 is :math:`\sigma(p^\top W q)` with :math:`p = S_1 - S_0`. A class that
    is absent from the prompt has logit 0, and so a positive probability. The formula needs no
    special case for one example, or for fewer examples than dimensions.

    Args:
        dim: The dimension d.
        classes: The number of classes c.
        weight: W, d×d; zero by default.
    """

    stored_as = "iccl:OneLayerTransformer"

    def __init__(self, *, dim: int, classes: int, weight: ArrayLike | None = None) -> None:
        super().__init__(classes=classes, dim=dim)
        self.weight = square_weight("weight", weight, dim)

    def summary_logits(
        self, counts: Tensor, sums: Tensor, queries: Tensor, **extras: Tensor
    ) -> Tensor:
        """S W q for every query."""
        S = sums / counts.sum(-1)[:, None, None]
        return queries @ self.weight.T @ S.mT
