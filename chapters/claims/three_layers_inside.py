"""Claims about how the stored encoders work: their depth, their logits and their training."""

import math
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from iccl._runtime import derive_seed
from iccl.attention import OneLayerTransformer
from iccl.batches import Prompts
from iccl.claims._claim import claim
from iccl.claims._evidence import Comparison, Evidence
from iccl.evaluation import Estimate
from iccl.tasks import GaussianMixtures
from iccl.training.train import train

from . import _deep as deep
from ._deep import COVARIANCES, NORMS, PAPER, Trial, below, pooled, ratio, spread

ours = partial(claim, source="book", chapter="three-layers")
DEPTHS, STEPS, CONVEX_RUNS = (1, 2, 3), 160, 6


@ours(
    "deep-depth",
    statement="In the stored runs a second layer lowers the error on the paper's tasks, and by "
    "over a fifth where the covariance varies. A third saves less than a fifth on either.",
    prediction="At c = 3, d = 5, N = M = 100, the mean error of the three runs at depth 2 is below "
    "that of the best run at depth 1, and under 0.8 times it if the covariance varies. The mean at "
    "depth 3 is over 0.8 times that at depth 2. Standard errors are over prompts alone.",
)
def depth(seed: int) -> Evidence:
    checks, data = [], {}
    for law, word, rival, factor in [
        (PAPER, "fixed Λ", "LDA given Λ", 1),
        (COVARIANCES, "varying Λ", "LDA estimated", 0.8),
    ]:
        trial = Trial(law, law, prompts=deep.MANY)
        found = [deep.scores(seed, "3-layer", replace(trial, depth=n)) for n in DEPTHS]
        one, two, three = found[0], deep.averaged(found[1]), deep.averaged(found[2])
        best = one[one.mean(1).argmin()][None]  # runs at depth 1 differ widely
        checks += [
            below(f"{word}: depth 2 over the best at depth 1", two, best, factor),
            Comparison(f"{word}: depth 3 over depth 2", ratio(three, two), ">", 0.8),
        ]
        if law == COVARIANCES:
            unseen = deep.scores(seed, "3-layer", replace(trial, trained=PAPER, depth=2))
            control = below(
                f"{word}: depth 2 trained on fixed Λ", deep.averaged(unseen), best, factor
            )
        error = float(deep.scores(seed, rival, trial).mean())
        data[word] = {"depths": [spread(table) for table in found], "rival": rival, "error": error}
    return Evidence(comparisons=checks, controls=[control], data=data)


@ours(
    "deep-which-lda",
    statement="Of five candidates, the encoder is nearest to the LDA that suits its training law: "
    "Λ given and equal priors if Λ never changed, and Λ estimated from the prompt if it did.",
    prediction="At c = 3, d = 5, N = M = 100, its total-variation distance to that LDA is less "
    "than its distance to each other candidate, and to the true posterior.",
)
def which_lda(seed: int) -> Evidence:
    candidates = ("LDA given Λ", "LDA, counted priors", "LDA estimated", "one-layer", "posterior")
    checks, data = [], {}
    for law, word, nearest in [
        (PAPER, "fixed Λ", "LDA given Λ"),
        (COVARIANCES, "varying Λ", "LDA estimated"),
    ]:
        said = partial(deep.said, seed, trial=Trial(law, law))
        gaps = {name: deep.distance(said("3-layer"), said(name)) for name in candidates}
        checks += [
            below(f"{word}: to {nearest} over to {name}", gaps[nearest], gaps[name])
            for name in candidates
            if name != nearest
        ]
        odds = {
            name: (said(name)[0, :, 0, 1] / said(name)[0, :, 0, 0]).log()
            for name in ("3-layer", nearest)
        }
        data[word] = {"gaps": {name: pooled(gap) for name, gap in gaps.items()}, "odds": odds}
    # The nearest LDA must follow the law that the encoder trained on, not that of the test prompts.
    said = partial(deep.said, seed, trial=Trial(PAPER, COVARIANCES))
    estimated, given = (
        deep.distance(said("3-layer"), said(name)) for name in ("LDA estimated", "LDA given Λ")
    )
    wrong = below("trained on fixed Λ, tested on varying: to LDA estimated", estimated, given)
    return Evidence(comparisons=checks, controls=[wrong], data=data)


def fit_discriminant(batch: Prompts, said: Tensor, groups: int = 20) -> Tensor:
    """Fit the logits β₁ μ̂ᵀq − β₂ ‖μ̂‖²/2 to answers, by Newton's method on the cross-entropy.

    Returns (β₁, β₂) for each model and each of `groups` sets of prompts: (models, groups, 2).
    """
    summary = batch.summarise()
    means = summary.sums / summary.counts[..., None]
    match = batch.queries @ means.mT
    norm = (-means.square().sum(-1) / 2)[:, None].expand_as(match)
    features = torch.stack([match, norm], -1).view(groups, -1, batch.classes, 2)
    said = said.view(len(said), groups, -1, batch.classes, 1)
    theta = torch.zeros(len(said), groups, 1, 2, 1, dtype=said.dtype)
    for _ in range(12):
        p = (features @ theta).softmax(-2)
        centred = features - (p * features).sum(-2, keepdim=True)
        hessian = (centred.mT @ (p * centred)).sum(2, keepdim=True)
        theta -= torch.linalg.solve(hessian, (features.mT @ (p - said)).sum(2, keepdim=True))
    return theta[:, :, 0, :, 0]


@ours(
    "deep-norm-term",
    statement="Trained on equal norms, the encoder keeps only part of LDA's term in the norms of "
    "the class averages. Trained on unequal norms, it keeps more.",
    prediction="Fit β₁ μ̂ᵀq − β₂ ‖μ̂‖²/2 to its logits at c = 3, d = 5, N = M = 100. LDA has "
    "β₂/β₁ = 1. It is between 0.5 and 0.8 after training on equal norms, and over 0.8 on "
    "unequal ones.",
)
def norm_term(seed: int) -> Evidence:
    fits = {}
    for name, method, law in [
        ("equal norms", "3-layer", PAPER),
        ("unequal norms", "3-layer", NORMS),
        ("LDA", "LDA given Λ", PAPER),
    ]:
        trial = Trial(law, law, prompts=deep.MANY if law == PAPER else None)
        match, norm = fit_discriminant(trial.batch(seed), deep.said(seed, method, trial)).unbind(-1)
        fits[name] = {"match": pooled(match), "norm": pooled(norm), "ratio": pooled(norm / match)}
    return Evidence(
        comparisons=[
            Comparison("β₂/β₁ on equal norms", fits["equal norms"]["ratio"], "<", 0.8),
            Comparison("the same, from below", fits["equal norms"]["ratio"], ">", 0.5),
            Comparison("β₂/β₁ on unequal norms", fits["unequal norms"]["ratio"], ">", 0.8),
        ],
        controls=[Comparison("β₂/β₁ of LDA itself", fits["LDA"]["ratio"], "<", 0.8)],
        data=fits,
    )


def _lingering(losses: Tensor, classes: int) -> Estimate:
    """The log₂ of how many times faster the loss falls in its second band than in its first."""
    fall = math.log(classes) - losses
    first, second = (((low <= fall) & (fall < high)).sum(1) for low, high in [(0, 0.1), (0.1, 0.3)])
    return Estimate.of((2 * first / second).log2())


@ours(
    "deep-plateau",
    statement="In its stored loss histories the encoder lingers near log c, the loss of a blind "
    "guess, and then speeds up. The convex model, trained afresh, does not.",
    prediction="Under Adam with a constant step, at d = 5, N = 25 and c = 3 or 5, the encoder's "
    "loss falls over twice as fast from 0.1 to 0.3 below log c as in the 0.1 before that, and the "
    "convex model's less than twice as fast. The encoder's numbers are the same on every seed.",
)
def plateau(seed: int) -> Evidence:
    from iccl.sweeps import find_all

    checks, data = [], {}
    for c in (3, 5):
        cells = find_all("three-layers", block="plateau", **{"tasks.classes": c})
        three = torch.stack([cell.loss[: STEPS + 1] for cell in cells])
        convex = partial(
            train,
            GaussianMixtures(deep.DIM, c),
            model=OneLayerTransformer(dim=deep.DIM, classes=c),
            prompt_length=25,
            prompts=512,
            steps=STEPS,
        )
        streams = [derive_seed(seed, run) for run in range(CONVEX_RUNS)]
        one = torch.stack([convex(seed=stream).history.loss for stream in streams])
        checks += [
            Comparison(f"c = {c}: log₂ of the speed-up", _lingering(three, c), ">", 1),
            Comparison(f"c = {c}: the convex model's", _lingering(one, c), "<", 1),
        ]
        data[str(c)] = {"3-layer": three, "one-layer": one[: len(three)]}
        if c == 3:
            control = Comparison("the convex model lingers too", _lingering(one, c), ">", 1)
    return Evidence(comparisons=checks, controls=[control], data=data)
