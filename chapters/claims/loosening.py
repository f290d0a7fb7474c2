"""Claims about the dense layer, the decoders, and pre-training on two kinds of task."""

import math
from typing import Any

from torch import Tensor

from iccl import Estimate, GaussianMixtures
from iccl.claims import Comparison

from .._chapter import Chapter, Checks, Control, needs
from ._comparisons import hardest
from ._deep import DESCRIPTION, Curves, Tables, averaged, below, need_stored, pooled, ratio
from ._laws import is_white

chapter = Chapter("loosening")


@chapter.claim(
    "deep-saddle",
    source="book",
    statement="With both matrices free and Λ = I, zero is a saddle, and descent leaves it along "
    "the paper's sparse pattern at the rate √(d(c − 1))/c².",
    prediction="At c = 3, d = 5, N = 100, from a start of size 10⁻¹² with step 1, the sparse "
    "component grows by that fraction a step, on average over steps 25 to 65. It then makes up "
    "over 95% of the weights' norm.",
)
def saddle(
    tasks: GaussianMixtures, kappa: float, early: tuple[Tensor, float], tiny_start: dict[str, Any]
) -> Checks:
    s, step_size = early[0][25:], early[1]
    needs(is_white(tasks), "Λ = I")
    needs(len(s) > 2, "a run that goes well beyond step 25")
    main = Comparison("growth in a step", Estimate.of(s[1:] / s[:-1] - 1), "=", step_size * kappa)
    yield main
    norm = math.hypot(tiny_start["V"][-1].norm(), tiny_start["KQ"][-1].norm())
    yield Comparison("its share of the norm", s[-1].abs() / (math.sqrt(2) * norm), ">", 0.95)
    d, c = tasks.dim, tasks.classes
    yield Control(main.against("c in place of c − 1", step_size * math.sqrt(d * c) / c**2))


@chapter.claim(
    "deep-dense",
    source="book",
    statement="The stored dense layers, trained from a small random start, have nearly the "
    "answers, and the error, of the paper's sparse minimiser.",
    prediction="At c = 3, d = 5, N = M = 100, their answers are within 0.005 in total variation of "
    "the sparse minimiser's, and their error is within 2% of that model's.",
    revised=DESCRIPTION,
)
def dense(gaps: Tables) -> Checks:
    errors = gaps["dense to posterior"], gaps["sparse to posterior"]
    yield Comparison("distance to W*'s answers", pooled(gaps["dense to sparse"]), "<", 0.005)
    yield below("dense error over sparse", *errors, 1.02)
    yield below("sparse error over dense", *errors[::-1], 1.02)
    yield Control(Comparison("to those of W = cΛ⁻¹", pooled(gaps["dense to limit"]), "<", 0.005))


@chapter.claim(
    "deep-decoder",
    source="A",
    statement="In the stored runs a GPT-2-style decoder gets worse on test prompts longer than "
    "those it trained on, and the encoder does not.",
    prediction="At c = 3 and d = 5, with three layers, the decoder's error at each M > N is above "
    "its error at M = N. The encoder's is not, and at M = 4N it is below.",
    stated="qualified",
    caveat="It holds where an example and its label are separate tokens (N = 10). A decoder with "
    "one token for each labelled example keeps improving (N = 10 and N = 100).",
    revised=DESCRIPTION,
)
def decoder(by_length: dict[int, Curves], within: dict[int, Tensor]) -> Checks:
    def change(name: str, N: int, M: int, relation: str, beyond: bool = False) -> Comparison:
        need_stored(by_length[N].get(name, {}))
        measured = ratio(by_length[N][name][N], by_length[N][name][M])
        return Comparison(f"{name}: at N = {N} over at {M}", measured, relation, 1, beyond=beyond)

    def past(name: str, N: int, relation: str) -> Comparison:
        need_stored(by_length[N].get(name, {}))
        return hardest(change(name, N, M, relation) for M in by_length[N][name] if M > N)

    yield past("interleaved decoder", 10, "<")
    for N in (10, 100):
        yield past("encoder", N, ">=")
        yield change("encoder", N, 4 * N, ">")
        yield change("decoder", N, 4 * N, "<", beyond=True)
    yield Control(below("interleaved decoder, N = 10: at 2 over at 8", within[2], within[8]))


@chapter.claim(
    "deep-positions",
    source="book",
    statement="Shuffling its positions harms the stored decoder that fails on long prompts. It "
    "does the other little or no harm, and that one's error falls beyond its training length.",
    prediction="At N = M = 10, shuffling the examples' position vectors raises the error by over "
    "half with separate tokens, and by about 3% at most with one token an example. "
    "The latter's error at M = 4N is below that at M = N.",
    revised=DESCRIPTION,
)
def positions(shuffles: dict[str, tuple[Tensor, Tensor]], by_length: dict[int, Curves]) -> Checks:
    yield below("interleaved: intact over shuffled", *shuffles["interleaved decoder"], 2 / 3)
    yield Comparison("one token: intact over shuffled", ratio(*shuffles["decoder"]), ">", 0.97)
    for N in (10, 100):
        errors = by_length[N].get("decoder", {})
        need_stored(errors)
        yield below(f"one token, N = {N}: at 4N over at N", errors[4 * N], errors[N])
    yield Control(below("one token relies on them", *shuffles["decoder"], 2 / 3))


@chapter.claim(
    "deep-mixed",
    source="book",
    statement="One encoder learns regression and classification together, with no flag to tell "
    "them apart. In the stored runs, of equal cost, it has more error than a specialist, but less "
    "than twice as much.",
    prediction="At d = 5, c = 2 and N = M = 40, on each kind of task, its error is from one to two "
    "times the specialist's, and under half the other kind's specialist's. The lower limit is for "
    "the mean of the three runs, with a standard error over prompts alone.",
    revised=DESCRIPTION,
)
def mixed_training(by_kind: dict[str, Tables]) -> Checks:
    for kind in ("regression", "classification"):
        found = by_kind[kind]
        both, own, other = found["mixed"], found["specialist"], found["other specialist"]
        behind = ratio(averaged(both), averaged(own))
        yield Comparison(f"{kind}: behind the specialist", behind, ">", 1)
        yield below(f"{kind}: mixed over specialist", both, own, 2)
        yield below(f"{kind}: mixed over other specialist", both, other, 0.5)
    name = "the regression specialist classifies too"
    yield Control(Comparison(name, ratio(own, other), ">", 0.5))
