"""Softmax transformers of any depth: an encoder, and a causal decoder in the style of GPT-2."""

import torch
from torch import Tensor, nn

from iccl import _checks as check
from iccl._runtime import check_switches
from iccl.batches import chunk_size, in_pieces
from iccl.deep.block import SoftmaxBlock, first_weights
from iccl.predictors import Predictor

TOKENS = 2**13  # tokens in one pass, which bounds memory and keeps the work in cache
ACCELERATED_TOKENS = 2**18  # an accelerator idles between small passes


class _Transformer(Predictor):
    """Embed each token, apply the blocks, and read logits off the queries."""

    def __init__(
        self, dim: int, classes: int, depth: int, width: int, heads: int, causal: bool
    ) -> None:
        super().__init__(classes=classes, dim=check.whole("dim", dim))
        self.depth, self.width = check.whole("depth", depth), check.whole("width", width)
        self.heads = check.whole("heads", heads)
        check.fits(f"depth={depth} with width={width}", 16 * depth * width**2, "pass smaller ones")
        self.embed = nn.Linear(dim + classes, width)
        self.blocks = nn.ModuleList(
            SoftmaxBlock(width=width, heads=heads, causal=causal) for _ in range(depth)
        )
        self.read = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, classes))

    def columns(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        """The paper's columns (x_i; y_i) and (q; 0), as (prompts, tokens, d + c)."""
        y = nn.functional.one_hot(labels, self.classes).to(examples)
        blank = queries.new_zeros(*queries.shape[:2], self.classes)
        return torch.cat([torch.cat([examples, y], -1), torch.cat([queries, blank], -1)], 1)

    def answer(self, tokens: Tensor, length: int, seen: Tensor | None = None) -> Tensor:
        """The queries' logits, from embedded tokens."""
        for layer, block in enumerate(self.blocks, 1):
            tokens = block(tokens, length, last=layer == self.depth, seen=seen)
        return self.read(tokens)

    def _one_pass(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        return self.answer(self.embed(self.columns(examples, labels, queries)), examples.shape[1])

    def logits(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        """Logits (prompts, queries, classes), a few prompts at a time."""
        tokens = ACCELERATED_TOKENS if check.accelerated(examples.device) else TOKENS
        size = chunk_size(examples.shape[1] + queries.shape[1], budget=tokens)
        return in_pieces(self._one_pass, size, examples, labels, queries)


class Encoder(_Transformer):
    """A softmax transformer with no positions, so that the order of the examples cannot matter.

    Examples attend to one another, and queries attend to the examples.

    Args:
        dim: The dimension d.
        classes: The number of classes c.
        depth: The number of blocks.
        width: The size of a token.
        heads: Attention heads in each block.
        seed: Fixes the first weights.
    """

    stored_as = "iccl.deep:Encoder"
    stored_options = ("dim", "classes", "depth", "width", "heads")

    def __init__(
        self,
        *,
        dim: int,
        classes: int,
        depth: int = 3,
        width: int = 32,
        heads: int = 2,
        seed: int = 0,
    ) -> None:
        with first_weights(seed):
            super().__init__(dim, classes, depth, width, heads, causal=False)


class Decoder(_Transformer):
    """A causal transformer with a learned vector for each position, in the style of GPT-2.

    A token is an example with its label, and a query takes the position after the last example.
    In training mode, which :func:`iccl.train` sets, each query instead follows a random number of
    the examples and sees only those. A query has the distribution of the next example, so this is
    next-label prediction at every length up to N. A new or loaded decoder is in evaluation mode.

    Args:
        longest: The longest prompt that has positions. Those that training never reaches keep
            their small random start.
        interleaved: Give an example and its label a token each, (x_i; 0) and then (0; y_i), as in
            a text. Only their positions then say which label belongs to which example.

    The other arguments are those of :class:`Encoder`.
    """

    stored_as = "iccl.deep:Decoder"
    stored_options = (*Encoder.stored_options, "longest", "interleaved")

    def __init__(
        self,
        *,
        dim: int,
        classes: int,
        depth: int = 3,
        width: int = 32,
        heads: int = 2,
        longest: int = 1024,
        interleaved: bool = False,
        seed: int = 0,
    ) -> None:
        check_switches(interleaved=interleaved)
        with first_weights(seed):
            super().__init__(dim, classes, depth, width, heads, causal=True)
            self.longest = check.whole("longest", longest)
            check.fits(f"longest={longest}", 2 * longest * width, "pass a smaller one")
            self.interleaved = bool(interleaved)
            self._stride = 2 if interleaved else 1  # tokens for each example
            self.positions = nn.Parameter(0.02 * torch.randn(self._stride * longest + 1, width))
        self.eval()

    def _one_pass(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        N, Q, device = examples.shape[1], queries.shape[1], examples.device
        if self.longest < N:
            raise ValueError(
                f"prompt_length={N} is beyond the decoder's positions; pass {self.longest} or "
                f"less, or build it with longest={N}."
            )
        columns, length = self.columns(examples, labels, queries), self._stride * N
        if self.interleaved:
            is_x = torch.arange(columns.shape[-1], device=device) < examples.shape[-1]
            pairs = torch.stack([columns[:, :N] * is_x, columns[:, :N] * ~is_x], 2)
            columns = torch.cat([pairs.flatten(1, 2), columns[:, N:]], 1)
        seen, after = None, torch.full((Q,), length, device=device)
        if self.training:
            # Drawn on the CPU, so that a run and its checkpoint are the same on every device.
            seen = after = self._stride * torch.randint(1, N + 1, (Q,), device="cpu").to(device)
        places = torch.cat([torch.arange(length, device=device), after])
        return self.answer(self.embed(columns) + self.positions[places], length, seen)
