"""Claims of the chapter on real data. Standard errors are over episodes from fixed data sets."""

import numpy as np

from iccl import Estimate
from iccl.claims import Comparison

from .._chapter import Chapter, Checks, Control, needs
from ..episodes import Episodes
from ._comparisons import hardest

chapter = Chapter("real-data")

RULES = PAPER, TWO_STEP = "paper's rule", "two-step repair"
SIDES = {"held-out half": ">", "digits": "<"}  # a gain on the old digits, a loss on the new

ByMethod = dict[str, np.ndarray]  # each array runs over the same episodes
Curves = dict[str, dict[float, ByMethod]]  # by test and shrinkage
Answer = tuple[np.ndarray, np.ndarray]  # probabilities and true labels, by episode and query
Answers = dict[str, dict[int, dict[str, Answer]]]  # by data set, shots and method


def accuracy(answer: Answer) -> np.ndarray:
    """Each episode's share of right answers."""
    probabilities, truth = answer
    return (probabilities.argmax(-1) == truth).mean(1)


def confidence(answer: Answer) -> np.ndarray:
    """Each episode's mean probability of the answer given."""
    probabilities, _ = answer
    return probabilities.max(-1).mean(1)


def overconfidence(answer: Answer) -> np.ndarray:
    """Each episode's confidence minus its accuracy."""
    return confidence(answer) - accuracy(answer)


@chapter.claim(
    "real-data-repair",
    source="book",
    statement="With a half-shrunk covariance from other digits, and 5 or 20 examples a class, the "
    "two-step repair is more accurate on the digits 5 to 9 than the paper's rule.",
    prediction="With the covariance of the digits 0 to 4, shrunk half way, the paired gain in "
    "accuracy over 600 episodes of the digits 5 to 9 is positive at 5 and at 20 examples a class.",
)
def repair(paired: dict[int, ByMethod]) -> Checks:
    for shots, found in paired.items():
        gain, flipped = (Estimate.of(found[rule] - found[PAPER]) for rule in (TWO_STEP, "flipped"))
        yield Comparison(f"gain at {shots} a class", gain, ">", 0)
        name = f"the intercept with the wrong sign, at {shots} a class"
        yield Control(Comparison(name, flipped, ">", 0))


@chapter.claim(
    "real-data-transfer",
    source="book",
    statement="Barely shrunk, the covariance of the digits 0 to 4 helps the two-step rule on new "
    "images of those digits, and harms it on the other five. Both rules want more "
    "shrinkage on the new digits than on the old.",
    prediction="At 5 examples a class, the two-step rule with the covariance of half the images of "
    "0 to 4 (shrinkage 0.01) is more accurate than with the identity on the other half, and less "
    "accurate on the digits 5 to 9. Each rule's accuracy peaks at a shrinkage under ½ on the old "
    "digits, and of ½ or more on the new.",
)
def transfer(curves: Curves, swapped: Curves, tests: dict[str, Episodes]) -> Checks:
    def gain(found: Curves, name: str, label: str = "") -> Comparison:
        gap = Estimate.of(found[name][0.01][TWO_STEP] - curves[name][1.0][TWO_STEP])
        return Comparison(f"gain on the digits {tests[name].title}{label}", gap, SIDES[name], 0)

    def peak(name: str, rule: str, side: str) -> Comparison:
        best = max(curves[name], key=lambda gamma: curves[name][gamma][rule].mean())
        return Comparison(f"best shrinkage on {tests[name].title}, {rule}", best, side, 0.5)

    for name in SIDES:
        yield gain(curves, name)
        yield Control(gain(swapped, name, f", with the covariance of {tests['digits'].title}"))
    yield hardest(peak("held-out half", rule, "<") for rule in RULES)
    yield hardest(peak("digits", rule, ">=") for rule in RULES)


@chapter.claim(
    "real-data-contest",
    source="book",
    statement="With 20 examples of each new digit, shrinkage LDA, which learns from the prompt "
    "alone, beats both pre-trained rules. With 1 or 5, neither rule beats nearest centroid.",
    prediction="Those gaps in accuracy hold over the same 90 episodes. At 20 examples a class the "
    "two-step repair leads the paper's rule on wine, and on breast cancer the two tie at every "
    "length. Every method is more accurate at 20 than at 1.",
)
def contest(answers: Answers) -> Checks:
    needs({1, 20} <= answers["digits"].keys(), "both 1 and 20 examples a class")

    def lead(name: str, shots: int, ahead: str, behind: str, side: str) -> Comparison:
        found = answers[name][shots]
        gap = Estimate.of(accuracy(found[ahead]) - accuracy(found[behind]))
        return Comparison(f"{name}, {shots} a class: {ahead} minus {behind}", gap, side, 0)

    def rise(name: str, method: str) -> Comparison:
        first, last = (Estimate.of(accuracy(answers[name][shots][method])) for shots in (1, 20))
        return Comparison(f"{name}: rise from 1 to 20, {method}", last - first, ">", 0)

    yield hardest(lead("digits", 20, "shrinkage LDA", rule, ">") for rule in RULES)
    for shots in answers["digits"]:
        if shots <= 5:
            yield hardest(lead("digits", shots, rule, "nearest centroid", "<=") for rule in RULES)
    if "wine" in answers:
        yield lead("wine", 20, TWO_STEP, PAPER, ">")
    if (name := "breast cancer") in answers:
        yield hardest(lead(name, shots, TWO_STEP, PAPER, "=") for shots in answers[name])
    yield hardest(rise(name, method) for name in answers for method in answers[name][1])
    yield Control(lead("digits", 20, "shrinkage LDA", "nearest centroid", "<="))


@chapter.claim(
    "real-data-calibration",
    source="book",
    statement="On all three data sets both rules are overconfident with 1 or 5 examples a class, "
    "and most with 1.",
    prediction="Each rule's mean confidence exceeds its accuracy at 1 and at 5 examples a class. "
    "Its excess at 5 and at 20 is below that at 1, where its confidence is over 0.9.",
)
def calibration(answers: Answers, new: Episodes) -> Checks:
    needs({1, 20} <= answers["digits"].keys(), "both 1 and 20 examples a class")
    for name, rounds in answers.items():
        excess = {(n, r): Estimate.of(overconfidence(rounds[n][r])) for n in rounds for r in RULES}
        yield hardest(
            Comparison(f"{name}: excess at {n}, {rule}", found, ">", 0)
            for (n, rule), found in excess.items()
            if n <= 5
        )
        yield hardest(
            Comparison(f"{name}: excess at {n} against 1, {rule}", found, "<", excess[1, rule])
            for (n, rule), found in excess.items()
            if n > 1
        )
        sure = {rule: Estimate.of(confidence(rounds[1][rule])) for rule in RULES}
        yield hardest(Comparison(f"{name}: confidence at 1, {r}", sure[r], ">", 0.9) for r in RULES)
    probabilities, truth = answers["digits"][1][TWO_STEP]
    tempered = probabilities ** (1 / new.dim)
    modest = Estimate.of(overconfidence((tempered / tempered.sum(-1, keepdims=True), truth)))
    yield Control(Comparison("two steps with logits divided by d, digits", modest, ">", 0))
