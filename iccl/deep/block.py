"""One transformer block, in which no token attends to a query."""

from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from iccl import _checks as check
from iccl._generators import seeded
from iccl._runtime import check_switches, derive_seed


def first_weights(seed: int) -> AbstractContextManager[None]:
    """Let torch's layers draw their first weights from `seed`, and leave its global state alone."""
    return seeded(derive_seed(check.whole("seed", seed, 0), "weights"))


class SoftmaxBlock(nn.Module):
    """Softmax attention and then an MLP, each after a layer norm and with a skip connection.

    A sequence holds a prompt's examples and then its queries. Only the examples give keys and
    values, so each query gets the answer that it would get alone, and many share one prompt's cost.
    As with torch's own layers, the first weights come from torch's global generator.

    Args:
        width: The size of a token.
        heads: The number of attention heads, which must divide `width`.
        mlp: Whether there is an MLP. Its hidden layer is twice as wide as a token.
        causal: Whether an example sees only itself and the examples before it.
    """

    def __init__(self, *, width: int, heads: int, mlp: bool = True, causal: bool = False) -> None:
        super().__init__()
        check_switches(mlp=mlp, causal=causal)
        if check.whole("width", width) % check.whole("heads", heads):
            raise ValueError(f"heads={heads} does not divide width={width}; pass a divisor.")
        self.heads, self.causal = heads, causal
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.output = nn.Linear(width, width)
        self.mlp = None
        if mlp:
            self.mlp = nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 2 * width),
                nn.ReLU(),
                nn.Linear(2 * width, width),
            )

    def forward(
        self, tokens: Tensor, length: int, *, last: bool = False, seen: Tensor | None = None
    ) -> Tensor:
        """New tokens of the same shape, (prompts, length + queries, width).

        Args:
            tokens: The examples' tokens and then the queries'.
            length: The number of examples.
            last: Return the queries' tokens alone, which spares a last layer most of its work.
            seen: How many of the first examples each query sees, (queries,); by default all.
        """
        check_switches(last=last)
        normed = self.norm(tokens)
        examples = normed[:, :length].contiguous()
        if last:
            tokens, normed = tokens[:, length:], normed[:, length:]
        q, k, v = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(normed), self.key(examples), self.value(examples))
        )
        mask = None
        if seen is not None:
            place = torch.arange(length, device=tokens.device)
            own = place + 1 if self.causal else torch.full_like(place, length)
            mask = place < (seen if last else torch.cat([own, seen]))[:, None]
        # A causal mask with more rows than columns lets the extra rows, the queries, see all.
        causal = self.causal and not last and mask is None
        mixed = scaled_dot_product_attention(q, k, v, attn_mask=mask, is_causal=causal)
        tokens = tokens + self.output(mixed.transpose(1, 2).flatten(2))
        return tokens if self.mlp is None else tokens + self.mlp(tokens)
