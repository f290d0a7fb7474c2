"""The claim about softmax transformers in the chapter on the linear block, from stored models."""

from iccl._runtime import derive_seed
from iccl.claims import Comparison, Evidence, claim
from iccl.evaluation import Estimate
from iccl.papers.linear_block import bayes_ridge, least_risk, running_example, sampled_risk
from iccl.sweeps import find

from .linear_block_training import _attention, _excess

M, SEEDS = 20, (0, 1, 2)


def _risks(strength: float, mlp: bool, seed: int) -> list[float]:
    """Each stored model's risk on fresh prompts, which its twin with or without MLPs shares."""
    return [
        sampled_risk(
            find("linear-block", strength=strength, mlp=mlp, seed=k).model(),
            running_example(strength),
            prompt_length=M,
            prompts=1500,
            queries=8,
            seed=derive_seed(seed, "fresh", k),
        ).mean
        for k in SEEDS
    ]


@claim(
    "block-softmax",
    source="book",
    chapter="linear-block",
    statement="Our three-layer softmax transformer hardly needs its MLPs, even when β* is far from "
    "zero. With or without them it beats the best linear block.",
    prediction="In the running example at M = 20, with |β*|_H = 0 and 8, removing the MLPs raises "
    "the mean risk by no more than a tenth plus the tolerance, and leaves it under the block's "
    "least risk. Standard errors are over three stored models, each on 1,500 fresh prompts, so "
    "the tolerance is wide and only a large effect is ruled out.",
)
def softmax(seed: int) -> Evidence:
    comparisons, found = [], {}
    block = least_risk(running_example(), prompt_length=M)
    for strength in (0, 8):
        full, bare = (_risks(strength, mlp, seed) for mlp in (True, False))
        ratio = Estimate.of([one / other for one, other in zip(bare, full, strict=True)])
        where = f"|β*|_H = {strength}"
        comparisons += [
            Comparison(f"risk without MLPs over risk with, {where}", ratio, "<=", 1.1),
            Comparison(f"risk with MLPs, {where}", Estimate.of(full), "<", block),
            Comparison(f"risk without MLPs, {where}", Estimate.of(bare), "<", block),
        ]
        found[str(strength)] = {"with MLPs": full, "without MLPs": bare}
    # Would this tolerance show an effect as large as the MLP has in the linear block?
    linear = Estimate(1 + _excess(_attention(8, seed), 8) / block, ratio.stderr)
    tasks = running_example()
    bayes = sampled_risk(bayes_ridge(tasks), tasks, prompt_length=M, seed=seed)
    return Evidence(
        comparisons=comparisons,
        controls=[Comparison("the linear block's ratio, |β*|_H = 8", linear, "<=", 1.1)],
        data={"risks": found, "block": block, "bayes": bayes},
    )
