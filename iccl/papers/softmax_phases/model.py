"""The literal layer: whole embedding matrices in, one entry out."""

import torch
from torch import Tensor, nn

from iccl import _checks as check
from iccl._checks import ArrayLike
from iccl._runtime import check_switches


class FeatureAttention(nn.Module):
    r"""One attention layer that predicts :math:`\sum_i \mathrm{softmax}_i(x_i^\top Q q)\, y_i`.

    The value matrix copies the label row, and the key-query matrix is zero but for its top-left
    block Q, which is the parameter ``weight``. Nothing attends to a query.

    Args:
        dim: The dimension d of an input.
        weight: Q, (dim, dim); zero by default.
        softmax: If False, the scores are divided by the prompt's length instead: linear attention.
        residual: Whether the layer's input is added to its output.
        restricted: If False, every entry of both matrices is trained, from the same start.
    """

    def __init__(
        self,
        *,
        dim: int,
        weight: ArrayLike = None,
        softmax: bool = True,
        residual: bool = False,
        restricted: bool = True,
    ) -> None:
        super().__init__()
        check_switches(softmax=softmax, residual=residual, restricted=restricted)
        self.dim, self.softmax, self.residual = check.whole("dim", dim), softmax, residual
        self.restricted = restricted
        check.fits(f"dim={dim}", 3 * dim * dim, "use fewer dimensions")
        Q = torch.zeros(dim, dim) if weight is None else weight
        Q = check.array("weight", Q, dim=dim, columns=dim).detach().double().clone()
        value = Q.new_zeros(dim + 1, dim + 1)
        value[-1, -1] = 1
        self.weight = nn.Parameter(Q if restricted else nn.functional.pad(Q, (0, 1, 0, 1)))
        self.value = nn.Parameter(value, requires_grad=not restricted)

    def forward(self, examples: ArrayLike, labels: ArrayLike, queries: ArrayLike) -> Tensor:
        """Predictions (prompts, queries); the same `queries` (queries, dim) go to each prompt.

        `examples` is (prompts, length, dim) and `labels` is (prompts, length).
        """
        x = check.array("examples", examples, prompts=None, length=None, dim=self.dim)
        y = check.array("labels", labels, prompts=len(x), length=x.shape[1])
        q = check.array("queries", queries, queries=None, dim=self.dim)
        E = torch.cat([x.to(self.weight), y.to(self.weight)[..., None]], -1).mT
        E_query = nn.functional.pad(q.to(self.weight), (0, 1)).T
        W_KQ = nn.functional.pad(self.weight, (0, 1, 0, 1)) if self.restricted else self.weight
        scores = E.mT @ (W_KQ @ E_query)
        attention = scores.softmax(1) if self.softmax else scores / x.shape[1]
        output = self.value @ (E @ attention)
        return (output + E_query if self.residual else output)[:, -1]
