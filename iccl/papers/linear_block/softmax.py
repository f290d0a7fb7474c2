"""A small softmax transformer for regression, with or without its MLPs, and its stored runs."""

from typing import Any

import torch
from torch import Tensor, nn

from iccl import _checks as check
from iccl._checks import ArrayLike
from iccl._runtime import derive_seed
from iccl.deep.block import SoftmaxBlock, first_weights
from iccl.papers.linear_block.risks import sampled_risk
from iccl.papers.linear_block.tasks import check_prompt, running_example
from iccl.sweeps._recipe import Outcome, Training


class SoftmaxRegressor(nn.Module):
    """Pre-norm softmax blocks on the tokens (x; y) and (q; 0), with no positions.

    As in GPT-2, a linear embedding comes before the blocks, and a layer norm and a linear read-out
    come after them. `mlp` says whether each block has its MLP. The other arguments are those of
    :class:`iccl.deep.Encoder`.
    """

    stored_as = "iccl.papers.linear_block:SoftmaxRegressor"

    def __init__(
        self,
        *,
        dim: int,
        mlp: bool = True,
        depth: int = 3,
        width: int = 32,
        heads: int = 4,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self._options = {"dim": dim, "mlp": mlp, "depth": depth, "width": width, "heads": heads}
        with first_weights(seed):
            self.embed = nn.Linear(check.whole("dim", dim) + 1, check.whole("width", width))
            self.blocks = nn.ModuleList(
                SoftmaxBlock(width=width, heads=heads, mlp=mlp)
                for _ in range(check.whole("depth", depth))
            )
            self.read = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 1))

    def forward(self, examples: ArrayLike, labels: ArrayLike, queries: ArrayLike) -> Tensor:
        """Predictions, (prompts, queries).

        The arguments are those of :meth:`GradientStep.forward`.
        """
        X, y, q = check_prompt(examples, labels, queries, self.embed.weight[0, :-1])
        columns = [torch.cat([X, y[..., None]], -1), nn.functional.pad(q, (0, 1))]
        tokens = self.embed(torch.cat(columns, 1))
        for layer, block in enumerate(self.blocks, 1):
            tokens = block(tokens, X.shape[1], last=layer == len(self.blocks))
        return self.read(tokens)[..., 0]

    def config(self) -> dict[str, Any]:
        """The arguments that rebuild this model, less its weights."""
        return dict(self._options)


def cell(*, strength: float, mlp: bool, train: Training, seed: int, device: str) -> Outcome:
    """One cell of a sweep: train on fresh prompts of the running example, and report the risk."""
    tasks, M = running_example(strength), check.whole("prompt_length", train.prompt_length)
    model = SoftmaxRegressor(dim=tasks.dim, mlp=mlp, seed=seed).to(device)

    def loss_at(step: int) -> Tensor:
        stream = derive_seed(seed, "step", step)
        batch = tasks.sample(
            prompts=train.prompts, prompt_length=M, queries=train.queries, seed=stream
        )
        answers = model(*batch.inputs)
        return (answers - batch.targets.to(answers)).square().mean()

    history = train._optimise(model, loss_at)
    found = sampled_risk(model, tasks, prompt_length=M, prompts=2000, queries=8, seed=seed)
    row = {"risk": found.mean, "risk_stderr": found.stderr}
    return Outcome(rows=[row], model=model, loss=history.loss)
