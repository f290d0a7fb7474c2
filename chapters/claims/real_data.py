"""Claims of the chapter on real data. Standard errors are over episodes from fixed data sets."""

from collections.abc import Iterator

import numpy as np

from iccl import Estimate
from iccl.claims import Comparison, Evidence

from .._chapter import Chapter, needs
from ..episodes import Episodes

chapter = Chapter("real-data")

RULES = PAPER, ONE_LAYER, TWO_STEP = "paper's rule", "one-layer repair", "two-step repair"
SIDES = {"held-out half": ">", "digits": "<"}  # a gain on the old digits, a loss on the new

ByMethod = dict[str, np.ndarray]  # each array runs over the same episodes
Curves = dict[str, dict[float, ByMethod]]  # by test and shrinkage
Scores = dict[str, dict[int, dict[str, dict[str, np.ndarray]]]]  # by set, shots, method and score


@chapter.claim(
    "real-data-repair",
    source="book",
    statement="On digits that it was not pre-trained on, the two-step repair is more accurate than "
    "the paper's rule.",
    prediction="With the covariance of the digits 0 to 4, shrunk half way, the paired gain in "
    "accuracy over 600 episodes of the digits 5 to 9 is positive at 5 and at 20 examples a class.",
)
def repair(paired: dict[int, ByMethod]) -> Evidence:
    def gains(name: str, rule: str) -> list[Comparison]:
        return [
            Comparison(f"{name} at {shots} a class", Estimate.of(f[rule] - f[PAPER]), ">", 0)
            for shots, f in paired.items()
        ]

    return Evidence(
        comparisons=gains("gain", TWO_STEP),
        controls=gains("the intercept with the wrong sign,", "flipped"),
    )


@chapter.claim(
    "real-data-transfer",
    source="book",
    statement="Barely shrunk, the covariance of five digits helps on new images of those digits, "
    "and harms on the other five.",
    prediction="At 5 examples a class, the two-step rule with the covariance of half the images of "
    "0 to 4 (shrinkage 0.01) is more accurate than with the identity on the other half, and less "
    "accurate on the digits 5 to 9.",
)
def transfer(curves: Curves, swapped: Curves, tests: dict[str, Episodes]) -> Evidence:
    def gains(found: Curves, label: str = "") -> Iterator[Comparison]:
        for name, side in SIDES.items():
            gain = Estimate.of(found[name][0.01][TWO_STEP] - curves[name][1.0][TWO_STEP])
            yield Comparison(f"gain on the digits {tests[name].title}{label}", gain, side, 0)

    return Evidence(
        comparisons=list(gains(curves)),
        controls=list(gains(swapped, f", with the covariance of {tests['digits'].title}")),
        data={"shrinkages": list(curves["digits"])}
        | {
            name: {rule: [Estimate.of(f[rule]) for f in curve.values()] for rule in RULES}
            for name, curve in curves.items()
        },
    )


@chapter.claim(
    "real-data-training",
    source="book",
    statement="Gradient training on five digits learns those five, and transfers worse than no "
    "training at all.",
    prediction="After 150 Adam steps from zero on half the images of 0 to 4, at 5 examples a "
    "class, each model beats nearest centroid on the other half and trails it on 5 to 9.",
)
def training(
    trained: dict[str, ByMethod], mistrained: dict[str, ByMethod], tests: dict[str, Episodes]
) -> Evidence:
    def lead(found: dict[str, ByMethod], name: str, rule: str, label: str) -> Comparison:
        gap = Estimate.of(found[name][rule] - found[name]["nearest centroid"])
        return Comparison(f"lead on {tests[name].title}, {label}", gap, SIDES[name], 0)

    swapped = f"two steps pre-trained on {tests['digits'].title}"
    return Evidence(
        comparisons=[lead(trained, name, rule, rule) for name in SIDES for rule in RULES],
        controls=[lead(mistrained, name, TWO_STEP, swapped) for name in SIDES],
        data={name: {m: Estimate.of(f[m]) for m in f} for name, f in trained.items()},
    )


@chapter.claim(
    "real-data-contest",
    source="book",
    statement="With 20 examples of each new digit, methods that learn from the prompt alone beat "
    "all three pre-trained rules.",
    prediction="Over the same 60 episodes, shrinkage LDA and logistic regression are each more "
    "accurate than each rule.",
)
def contest(scores: Scores, one_shot: ByMethod) -> Evidence:
    needs(20 in scores["digits"], "20 examples a class")
    right = {method: found["accuracy"] for method, found in scores["digits"][20].items()}
    few = Estimate.of(one_shot["shrinkage LDA"] - one_shot[TWO_STEP])
    return Evidence(
        comparisons=[
            Comparison(f"{rival} less {rule}", Estimate.of(right[rival] - right[rule]), ">", 0)
            for rival in ("shrinkage LDA", "logistic regression")
            for rule in RULES
        ],
        controls=[
            Comparison(f"shrinkage LDA less {TWO_STEP}, at one example a class", few, ">", 0)
        ],
        data={
            name: {
                method: {s: [Estimate.of(one[method][s]) for one in rounds.values()] for s in first}
                for method, first in rounds[min(rounds)].items()
            }
            for name, rounds in scores.items()
        },
    )


@chapter.claim(
    "real-data-scatter",
    source="book",
    statement="On breast cancer, whose classes differ in spread, the one-layer repair is less "
    "accurate than the two-step repair, also on long prompts.",
    prediction="With the covariance taken from the prompt, the paired gap in accuracy over 200 "
    "episodes is positive at 20 examples a class, and over 0.01 at 100.",
)
def scatter(gaps: dict[int, Estimate], twin_gap: Estimate) -> Evidence:
    return Evidence(
        comparisons=[
            Comparison(f"gap at {shots} a class", gap, ">", 0.01 if shots == max(gaps) else 0)
            for shots, gap in gaps.items()
        ],
        controls=[Comparison("the same on a twin with one covariance", twin_gap, ">", 0.01)],
    )


@chapter.claim(
    "real-data-calibration",
    source="book",
    statement="On real data all three rules are overconfident, and most with the fewest examples.",
    prediction="At one example a class, each rule's mean confidence exceeds its accuracy on each "
    "data set. Every rule's excess at 20 examples is below the least at one.",
)
def calibration(
    scores: Scores, answers: dict[tuple[str, int], tuple[ByMethod, np.ndarray]], new: Episodes
) -> Evidence:
    def excesses(name: str, shots: int) -> list[Estimate]:
        return [Estimate.of(scores[name][shots][rule]["overconfidence"]) for rule in RULES]

    needs({1, 20} <= scores["digits"].keys(), "both 1 and 20 examples a class")
    comparisons = []
    for name in scores:
        least = min(excesses(name, 1), key=lambda e: e.mean)
        most = max(excesses(name, 20), key=lambda e: e.mean)
        comparisons.append(Comparison(f"least excess of the three, {name}", least, ">", 0))
        comparisons.append(Comparison(f"greatest excess at 20, {name}", most, "<", least))
    found, truth = answers["digits", 1]
    tempered = found[TWO_STEP] ** (1 / new.dim)
    excess = tempered.max(-1) / tempered.sum(-1) - (tempered.argmax(-1) == truth)
    modest = Estimate.of(excess.mean(1))
    control = Comparison("two steps with logits divided by d, digits", modest, ">", 0)
    return Evidence(comparisons=comparisons, controls=[control])


@chapter.claim(
    "real-data-assumptions",
    source="book",
    statement="In none of the three data sets do the classes share a covariance, and in digits and "
    "breast cancer their tails are heavier than a Gaussian's.",
    prediction="The gap between covariances exceeds its mean over 100 shuffles of the residuals "
    "among the classes, and the kurtosis its mean over 30 Gaussian twins with the same class "
    "sizes, each by five standard deviations.",
)
def assumptions(
    shapes: dict[str, dict[str, np.ndarray]],
    broken: dict[str, dict[str, float]],
    radii: dict[str, tuple[list[np.ndarray], int]],
) -> Evidence:
    def null(samples: np.ndarray) -> Estimate:
        """The samples' mean, with one sample's standard deviation."""
        return Estimate(samples.mean(), samples.std(ddof=1))

    comparisons, controls, data = [], [], {}
    for name, found in shapes.items():
        gap, kurtosis = found["data"][0]
        # Heavy tails alone widen the gap beyond a twin's. A shuffle keeps them, and shares Λ.
        shuffled, gaussian = null(found["shuffles"][:, 0]), null(found["twins"][:, 1])
        comparisons.append(Comparison(f"covariance gap, {name}", gap, ">", shuffled))
        if name in ("digits", "breast cancer"):
            comparisons.append(Comparison(f"kurtosis, {name}", kurtosis, ">", gaussian))
        if "evened" in found:
            none = found["evened"][0, 0]
            controls.append(Comparison(f"each class whitened alone, {name}", none, ">", shuffled))
        if "signs" in found:
            light = found["signs"][0, 1]
            controls.append(Comparison(f"kurtosis of ±1 noise, {name}", light, ">", gaussian))
        quantiles, rank = radii[name]
        data[name] = {**broken[name], "rank": rank, "distances": quantiles}
    needs(controls, "wine or breast cancer, for its controls")
    return Evidence(comparisons=comparisons, controls=controls, data=data)
