"""One layer of softmax attention with many heads."""

import numpy as np
import torch
from torch import Tensor, nn

from iccl import _checks as check
from iccl._checks import ArrayLike
from iccl._runtime import derive_seed
from iccl.mixtures import normal
from iccl.papers.ridge_heads.tasks import DictionaryTasks


class ManyHeads(nn.Module):
    r"""Predicts :math:`\hat y_k = \sum_h w_{hk}\, y^\top \mathrm{softmax}(V^\top Q_h v_k)`.

    Args:
        tasks: The distribution whose tokens the model reads. It never sees their representations.
        heads: The number H of heads.
        scale: The standard deviation of the entries of each Q at the start.
        seed: The seed of that start.

    Attributes:
        key_query: The matrices Q, (heads, dim, dim).
        readout: The weights w, (heads, tokens), which start at zero.
    """

    tokens: Tensor

    def __init__(
        self, tasks: DictionaryTasks, *, heads: int, scale: float = 4.0, seed: int = 0
    ) -> None:
        super().__init__()
        check.instance("tasks", tasks, DictionaryTasks)
        H, (K, d) = check.whole("heads", heads), tasks.tokens.shape
        self.prompt_length = tasks.prompt_length
        check.fits(f"heads={H}", 6 * H * (d * d + K * self.prompt_length), "use fewer heads")
        rng = np.random.default_rng(derive_seed(check.whole("seed", seed, 0), "heads"))
        self.register_buffer("tokens", tasks.tokens.clone())
        self.key_query = nn.Parameter(check.number("scale", scale) * normal(rng, H, d, d))
        self.readout = nn.Parameter(torch.zeros(H, K, dtype=torch.float64))

    def forward(self, labels: ArrayLike) -> Tensor:
        """Every token's prediction, (prompts, tokens), from `labels` (prompts, prompt_length)."""
        y = check.array("labels", labels, prompts=None, prompt_length=self.prompt_length)
        keys, values = self.tokens[: self.prompt_length], y.to(self.readout).T
        attend = nn.functional.scaled_dot_product_attention
        output = values.new_zeros(len(self.tokens), len(y))
        for Q, w in zip(self.key_query, self.readout, strict=True):
            output = output + w[:, None] * attend(self.tokens @ Q.T, keys, values, scale=1.0)
        return output.T

    def attention(self) -> Tensor:
        """Each head's softmax vectors, (heads, prompt_length, tokens). They ignore the labels."""
        keys = self.tokens[: self.prompt_length].expand(len(self.readout), -1, -1)
        return (keys.bmm(self.key_query) @ self.tokens.T).softmax(1)

    def coefficients(self) -> Tensor:
        """The weight of each given label in each prediction, (tokens, prompt_length)."""
        return (self.attention() * self.readout[:, None]).sum(0).T
