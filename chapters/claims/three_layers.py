"""Claims about the stored softmax encoders: their errors, their depth and their training."""

import math
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor

from iccl import Estimate
from iccl.claims import Comparison

from .._chapter import Chapter, Checks, Control, needs
from ._comparisons import hardest
from ._deep import DESCRIPTION, Depths, Grid, Tables, averaged, below, need_stored, pooled, ratio

chapter = Chapter("three-layers")


@chapter.claim(
    "deep-matches-lda",
    source="book",
    statement="The stored 3-layer softmax encoders do the paper's tasks about as well as LDA given "
    "Λ, and far better than the one-layer model.",
    prediction="At c = 3, d = 5 and N = M = 100 its error is under 0.06, under 1.1 times LDA's, "
    "and under three quarters of the one-layer model's.",
    revised=DESCRIPTION,
)
def matches_lda(matched: Tables) -> Checks:
    three, one, lda = matched["3-layer"], matched["one-layer"], matched["LDA given Λ"]
    yield Comparison("error of three layers", pooled(three), "<", 0.06)
    yield below("over LDA's error", three, lda, 1.1)
    yield below("over one layer's error", three, one, 0.75)
    yield Control(below("one layer's error over LDA's", one, lda, 1.1))


@chapter.claim(
    "deep-trends",
    source="A",
    statement="For the stored 3-layer encoders, as for one layer, error falls with the training "
    "length N and the test length M, and rises with the number of classes c.",
    prediction="At d = 5 and c = 3, no step up in M, or in N while N ≤ M, raises either model's "
    "error. It falls from M = 10 to 400 at every N, and from N = 10 to 100 at every M ≥ 100. At "
    "N = M = 100 it rises along c = 2, 3, 5, 8, as LDA's does. Three layers are always below one.",
    stated="qualified",
    caveat="Once N is well beyond M, a longer training prompt need not help. At M = 10 one layer "
    "stops gaining, and the encoders trained at N = 100 have more error than those at N = 25.",
    revised=DESCRIPTION,
)
def trends(by_length: Grid, by_classes: Grid) -> Checks:
    at = {(N, M): found for (_, N, M), found in by_length.items()}
    classes = {c: found for (c, _, _), found in sorted(by_classes.items())}
    training, testing = (sorted(set(lengths)) for lengths in zip(*at, strict=True))
    needs(
        {10, 25, 50, 100} <= set(training) and {10, 25, 100} <= set(testing),
        "the training lengths 10, 25, 50 and 100, and the test lengths 10, 25 and 100",
    )

    def along_N(method: str, M: int, short: int, long: int, relation: str) -> Comparison:
        change = ratio(at[long, M][method], at[short, M][method])
        return Comparison(f"{method}, M = {M}: N = {long} over {short}", change, relation, 1)

    def along_M(method: str, N: int, short: int, long: int, relation: str) -> Comparison:
        change = pooled(at[N, long][method]) / pooled(at[N, short][method])  # other prompts
        return Comparison(f"{method}, N = {N}: M = {long} over {short}", change, relation, 1)

    steps = list(pairwise(training))
    for method in ("3-layer", "one-layer"):
        yield hardest(along_N(method, M, *N, "<=") for M in testing for N in steps if N[1] <= M)
        yield hardest(along_N(method, M, 10, 100, "<") for M in testing if M >= 100)
        yield hardest(along_M(method, N, *M, "<=") for N in training for M in pairwise(testing))
        yield hardest(along_M(method, N, 10, testing[-1], "<") for N in training)
    for method in at[100, 100]:
        yield hardest(
            below(f"{method}: c = {few} over {many}", classes[few][method], classes[many][method])
            for few, many in pairwise(classes)
        )
    yield hardest(
        below(f"c, N, M = {key}: three layers over one", found["3-layer"], found["one-layer"])
        for key, found in (by_length | by_classes).items()
    )
    yield replace(along_N("3-layer", 10, 25, 100, "<"), beyond=True)
    yield replace(along_N("one-layer", 10, 50, 100, "<"), beyond=True)
    quartered = ratio(at[100, 100]["3-layer"], at[100, 25]["3-layer"])
    yield Control(Comparison("3-layer: falls as 1/M, from M = 25 to 100", quartered, "<=", 0.25))


@chapter.claim(
    "deep-ceiling",
    source="book",
    statement="Each stored encoder keeps up with LDA at its training length. Those trained on "
    "short prompts fall behind it on much longer ones, and the shorter, the further.",
    prediction="At M = N the error is under 1.1 times that of LDA given Λ. At M = 400 it is more "
    "than twice LDA's for N = 10, and falls along N = 10, 25, 50 without reaching LDA's.",
    revised=DESCRIPTION,
)
def ceiling(by_length: Grid) -> Checks:
    three, lda = (
        {(N, M): found[method] for (_, N, M), found in by_length.items()}
        for method in ("3-layer", "LDA given Λ")
    )
    needs(
        {(10, 400), (25, 400), (50, 400), (100, 100)} <= three.keys(),
        "the training lengths 10, 25, 50 and 100, and the test lengths 100 and 400",
    )
    for N, M in three:
        if N == M:
            yield below(f"N = M = {N}: over LDA's error", three[N, M], lda[N, M], 1.1)
    yield below("M = 400: LDA's over N = 10", lda[10, 400], three[10, 400], 0.5)
    yield below("M = 400: N = 25 over 10", three[25, 400], three[10, 400])
    yield below("M = 400: N = 50 over 25", three[50, 400], three[25, 400])
    yield below("M = 400: LDA's over N = 50", lda[50, 400], three[50, 400])
    yield Control(below("N = M = 100: LDA's over it", lda[100, 100], three[100, 100], 0.5))


@chapter.claim(
    "deep-robust",
    source="A",
    statement="The stored 3-layer encoders are more robust than one layer to varying norms and "
    "varying covariances.",
    prediction="At c = 3, d = 5, N = M = 100, on each kind of task, the encoder has under half "
    "the one-layer model's error if both trained on that kind, and less error if neither did.",
    revised=DESCRIPTION,
)
def robust(harder: dict[str, Tables]) -> Checks:
    for word in ("norms", "covariances"):
        for when, factor in {"trained": 0.5, "shift": 1}.items():
            three, one = harder[word][f"3-layer, {when}"], harder[word][f"one-layer, {when}"]
            yield below(f"{word}, {when}: three layers over one", three, one, factor)
    yield Control(below("covariances: half the error without training on them", three, one, 0.5))


@chapter.claim(
    "deep-shift",
    source="book",
    statement="Depth alone is not enough: the stored encoders that never saw varying norms or "
    "covariances do worse on them than those that did. One layer gains little or nothing from "
    "seeing them.",
    prediction="At c = 3, d = 5, N = M = 100, training on such tasks cuts the encoder's error by "
    "over a tenth for norms and a third for covariances, to under 1.3 times estimated LDA's. It "
    "raises the one-layer model's for norms, and cuts it by under a tenth, if at all, for "
    "covariances.",
    revised=DESCRIPTION,
)
def shift(harder: dict[str, Tables], crossed: Tables) -> Checks:
    for word, three, one in [("norms", 0.9, 1), ("covariances", 2 / 3, 0.9)]:
        found = harder[word]
        trained = found["3-layer, trained"]
        yield below(f"{word}: trained over not", trained, found["3-layer, shift"], three)
        yield below(f"{word}: over LDA's", trained, found["LDA estimated"], 1.3)
        change = ratio(found["one-layer, trained"], found["one-layer, shift"])
        yield Comparison(f"one layer, {word}: trained over not", change, ">", one)
    unseen = harder["covariances"]["3-layer, shift"]
    yield Control(below("trained on the other kind", crossed["3-layer"], unseen, 2 / 3))


@chapter.claim(
    "deep-classical",
    source="book",
    statement="With three classes, the stored encoders and one layer are both nearer the true "
    "posterior than k-nearest neighbours and a support vector classifier.",
    prediction="At d = 5 and N = M = 100, with scikit-learn's default settings and, for the "
    "SVC, probabilities calibrated on two folds.",
    revised=DESCRIPTION,
)
def classical(ranked: Tables, weakened: Tables) -> Checks:
    for model in ("3-layer", "one-layer"):
        for rival in ("kNN", "SVC"):
            yield below(f"{model} over {rival}", ranked[model], ranked[rival])
    name = "one layer without its factor c, over kNN"
    yield Control(below(name, weakened["one-layer"], weakened["kNN"]))


@chapter.claim(
    "deep-depth",
    source="book",
    statement="In the stored runs a second layer lowers the error on the paper's tasks, and by "
    "over a fifth where the covariance varies. A third saves less than a fifth on either.",
    prediction="At c = 3, d = 5, N = M = 100, the mean error of the three runs at depth 2 is below "
    "that of the best run at depth 1, and under 0.8 times it if the covariance varies. The mean at "
    "depth 3 is over 0.8 times that at depth 2. If the covariance varies, every run at depth 1 has "
    "over 1.4 times LDA's error, and every run at depth 2 less. Standard errors are over prompts "
    "alone.",
    revised=DESCRIPTION,
)
def depth(by_depth: dict[str, Depths], unprepared: Depths) -> Checks:
    for word, factor in {"fixed Λ": 1, "varying Λ": 0.8}.items():
        found, rivals = by_depth[word]
        need_stored(found[1], found[2], found[3])
        best = min(found[1], key=torch.mean)  # runs at depth 1 differ widely
        two, three = averaged(found[2]), averaged(found[3])
        yield below(f"{word}: depth 2 over the best at depth 1", two, best, factor)
        yield Comparison(f"{word}: depth 3 over depth 2", ratio(three, two), ">", 0.8)
    lda = next(iter(rivals.values()))
    for layers, relation in {1: ">", 2: "<"}.items():
        yield hardest(
            Comparison(f"varying Λ: depth {layers} over LDA", ratio(run, lda), relation, 1.4)
            for run in found[layers]
        )
    unseen = averaged(unprepared[0][2])
    yield Control(below("varying Λ: depth 2 trained on fixed Λ", unseen, best, 0.8))


def _lingering(losses: list[Tensor], classes: int) -> Estimate:
    """The log₂ of how many times faster the loss falls in its second band than in its first."""
    need_stored(losses)
    fall = math.log(classes) - torch.stack(losses)
    first, second = (((low <= fall) & (fall < high)).sum(1) for low, high in [(0, 0.1), (0.1, 0.3)])
    needs((first * second).all(), "runs that pass through both of its bands of the loss")
    return Estimate.of((2 * first / second).log2())


@chapter.claim(
    "deep-plateau",
    source="book",
    statement="In its stored loss histories, which this claim reads and does not recompute, the "
    "encoder lingers near log c, the loss of a blind guess, and then speeds up. The convex model, "
    "trained afresh, does not.",
    prediction="Under Adam with a constant step, at d = 5, N = 25 and c = 3 or 5, the encoder's "
    "loss falls over twice as fast from 0.1 to 0.3 below log c as in the 0.1 before that, and the "
    "convex model's no faster. Only the convex model's numbers depend on this claim's seed.",
    revised=DESCRIPTION,
)
def plateau(curves: dict[int, dict[str, list[Tensor]]]) -> Checks:
    for c, found in curves.items():
        yield Comparison(f"c = {c}: log₂ of the speed-up", _lingering(found["3-layer"], c), ">", 1)
        yield Comparison(f"c = {c}: the convex model's", _lingering(found["one-layer"], c), "<=", 0)
    convex = _lingering(curves[min(curves)]["one-layer"], min(curves))
    yield Control(Comparison("the convex model lingers too", convex, ">", 1))
