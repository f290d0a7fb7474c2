"""Claims of the chapter on removing the equal-norm assumption."""

from typing import Any

from torch.nn.utils import parameters_to_vector

from iccl import Estimate
from iccl.claims import Comparison
from iccl.repair import OneLayerRepair

from .._chapter import Chapter, Checks, Control, needs
from ._comparisons import between, hardest
from ._slopes import Errors, root_constant

chapter = Chapter("repair")

#: A model and its error.
Scored = tuple[OneLayerRepair, Estimate]

REPAIRS = ("one-layer repair", "two-step repair")


@chapter.claim(
    "repair-impossible",
    source="book",
    statement="When the means' norms differ, the paper's model keeps a large error, even when it "
    "is trained and tested on long prompts.",
    prediction="With independent N(0, I) means in five dimensions and three classes, the model "
    "trained and tested at length 6,400 has an error above 0.12. In the opening figure every "
    "error is under 0.05 on equal norms, and the repairs' stay so.",
)
def impossible(
    paper: Estimate,
    paper_on_equal: Estimate,
    planes: dict[float, tuple[Any, Any, Any, dict[str, Estimate]]],
) -> Checks:
    def in_the_plane(name: str, ratio: float, side: str) -> Comparison:
        return Comparison(f"{name}, at the ratio {ratio:g}", planes[ratio][-1][name], side, 0.05)

    yield Comparison("error of the trained model", paper, ">", 0.12)
    yield in_the_plane("transformer", min(planes), "<")
    yield in_the_plane("transformer", max(planes), ">")
    yield hardest(in_the_plane(name, ratio, "<") for name in REPAIRS for ratio in planes)
    yield Control(Comparison("the same training on equal norms", paper_on_equal, ">", 0.12))


@chapter.claim(
    "repair-descent",
    source="book",
    statement="With one learned quadratic feature, gradient descent from zero on long prompts "
    "comes close to the Bayes rule, on tasks whose norms differ.",
    prediction="After 300 plain steps of size 3 on 2,000 prompts of length 6,400, with three "
    "classes, the error on fresh prompts is under 0.015. The weights are within 5% of "
    "W = cΛ⁻¹, A = −cΛ⁻¹/2, and have the same error.",
)
def descent(path: dict[int, Scored], limit: Scored, paper: Estimate) -> Checks:
    steps = max(path)
    (model, error), (goal, least) = path[steps], limit
    yield Comparison(f"error after {steps:,} steps", error, "<", 0.015)
    yield Comparison("the same against the limit weights' error", error, "=", least)
    found, wanted = (parameters_to_vector(one.parameters()).detach() for one in (model, goal))
    distance = (found - wanted).norm() / wanted.norm()
    yield Comparison("relative distance to the limit", distance, "<", 0.05)
    yield Control(Comparison("error of the paper's model, trained", paper, "<", 0.015))


@chapter.claim(
    "repair-rate",
    source="book",
    statement="At the limit weights each repaired model's error on long prompts is B/√M. The "
    "one-layer repair's B exceeds LDA's because its feature also carries the scatter within each "
    "class, and dividing by the length adds the noise of the counts.",
    prediction="At each M from 400 to 25,600, on unequal norms with d = 5 and c = 3, √M times each "
    "error equals the predicted B. The card shows the nearest miss. The scatter multiplies B by "
    "1.15 to 1.3.",
)
def rate(ladder: Errors, constants: dict[str, Estimate]) -> Checks:
    longest = max(lengths := ladder["by counts"].keys())
    needs({25, 100} <= lengths and longest >= 1600, "M = 25, 100 and one from 1,600 on")

    def scaled(name: str, M: int) -> Comparison:
        return root_constant(f"√M × error, {name}, M = {M:,}", ladder[name], M, constants[name])

    for name in constants:
        yield hardest(scaled(name, M) for M in lengths if M >= 400)
    counts, lda = constants["by counts"], constants["two steps"]
    yield from between("B by counts over LDA's", counts / lda, 1.15, 1.3)
    by_length, by_counts = scaled("by length", longest), scaled("by counts", longest)
    yield Control(by_length.against("by length, with no count noise", counts.mean))
    yield Control(by_counts.against("by counts, with no scatter", lda.mean))


@chapter.claim(
    "repair-two-step",
    source="book",
    statement="Two attention layers, with the quadratic feature between them and a mask for absent "
    "classes, are exactly LDA given Λ.",
    prediction="With a covariance that is not diagonal, the literal layers and LDA agree to "
    "rounding error on prompts of 1 to 100 examples, whether or not they show every class, with "
    "equal and with counted priors.",
)
def two_step(
    two_layers: dict[str, dict[str, float]], one_layer: dict[str, float], unmasked: dict[str, float]
) -> Checks:
    cases = shown, absent = "every class shown", "a class absent"
    needs(set(cases) <= unmasked.keys(), "prompts that show every class, and prompts that do not")
    for case in cases:
        for priors, gaps in two_layers.items():
            yield Comparison(f"largest gap, {case}, priors {priors}", gaps[case], "<", 1e-10)
    yield Control(Comparison(f"one layer for two, {shown}", one_layer[shown], "<", 1e-10))
    yield Control(Comparison(f"no mask, {absent}", unmasked[absent], "<", 1e-10))
