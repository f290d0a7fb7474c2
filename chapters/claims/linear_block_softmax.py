"""The claim about softmax transformers in the chapter on the linear block, from stored models."""

from typing import Any

from iccl import Estimate
from iccl.claims import Comparison, Evidence
from iccl.papers.linear_block import best_attention, risk, running_example

from .._chapter import Chapter

chapter = Chapter("linear-block")


@chapter.claim(
    "block-softmax",
    source="book",
    statement="Our three-layer softmax transformer hardly needs its MLPs, even when β* is far from "
    "zero. With or without them it beats the best linear block.",
    prediction="In the running example at M = 20, with |β*|_H = 0 and 8, removing the MLPs raises "
    "the mean risk by no more than a tenth plus the tolerance, and leaves it under the block's "
    "least risk. Standard errors are over three stored models, each on 1,500 fresh prompts, so "
    "the tolerance is wide and only a large effect is ruled out.",
)
def softmax(M: int, deep: list[dict[str, Any]], rivals: dict[str, Any], seed: int) -> Evidence:
    comparisons, found, block = [], {}, rivals["block"]
    for strength in sorted({row["strength"] for row in deep}):
        full, bare = (
            [row["risk"] for row in deep if (row["strength"], row["mlp"]) == (strength, mlp)]
            for mlp in (True, False)
        )
        ratio = Estimate.of([one / other for one, other in zip(bare, full, strict=True)])
        where = f"|β*|_H = {strength}"
        comparisons += [
            Comparison(f"risk without MLPs over risk with, {where}", ratio, "<=", 1.1),
            Comparison(f"risk with MLPs, {where}", Estimate.of(full), "<", block),
            Comparison(f"risk without MLPs, {where}", Estimate.of(bare), "<", block),
        ]
        found[str(strength)] = {"with MLPs": full, "without MLPs": bare}
    # Would this tolerance show an effect as large as the MLP has in the linear block?
    tasks = running_example(strength)
    layer = best_attention(tasks, prompt_length=M, seed=seed)
    linear = Estimate(risk(layer, tasks, prompt_length=M).item() / block, ratio.stderr)
    return Evidence(
        comparisons=comparisons,
        controls=[Comparison(f"the linear block's ratio, {where}", linear, "<=", 1.1)],
        data={"risks": found, **rivals},
    )
