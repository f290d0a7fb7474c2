"""Claims of the chapter on language models."""

from typing import Any

import numpy as np
from scipy.special import expit

from iccl import Estimate
from iccl.claims import Comparison

from .._chapter import Chapter, Checks, Control, needs
from ._exact import exact

chapter = Chapter("language")

Answers = dict[Any, np.ndarray]  # a rule's are under its name, a model's under (name, wording)
Scores = dict[str, Answers]
STORED = " The prompts are the stored ones on every seed, which changes only the layer's training."


def label(who: Any) -> str:
    """A rule's name, or a model's with its wording."""
    return who if isinstance(who, str) else ", ".join(who)


def readings(answers: Answers) -> Answers:
    """The language models' entries."""
    found = {who: value for who, value in answers.items() if isinstance(who, tuple)}
    needs(found, "a language model")
    return found


def over_wordings(answers: Answers) -> Answers:
    """Each language model's mean over its wordings."""
    found = readings(answers)
    names = dict.fromkeys(name for name, _ in found)
    return {n: np.mean([v for who, v in found.items() if who[0] == n], 0) for n in names}


def by_task(values: np.ndarray) -> Estimate:
    """The mean of (tasks, answers). Only different tasks are independent."""
    return Estimate.of(values.mean(1))


def unexplained(grid: np.ndarray, z: np.ndarray) -> float:
    """The share of the logits' variance that their best affine fit leaves."""
    needs(np.isfinite(z).all(), "both classes in every prompt")
    design = np.c_[grid, np.ones(len(grid))]
    return float((z - design @ np.linalg.lstsq(design, z, rcond=None)[0]).var() / z.var())


@chapter.claim(
    "language-boundary",
    source="book",
    statement="On one stored task, the logits of the layer and of LDA are affine in the query, and "
    "those of GPT-2 and SmolLM2 are not.",
    prediction="On a 15 × 15 grid at M = 4, 16 and 64, the best affine fit leaves none of the two "
    "rules' variance, and over a tenth of each model's in each wording." + STORED,
)
def boundary(grid: np.ndarray, maps: dict[int, Answers]) -> Checks:
    last = maps[max(maps)]
    left = {who: [unexplained(grid, one[who]) for one in maps.values()] for who in last}
    for who in ("layer", "LDA"):
        yield exact(f"{who}: largest share left", max(left[who]))
    for who in readings(last):
        yield exact(f"{label(who)}: smallest share left", min(left[who]), ">", 0.1)
    probability = expit(last["layer"])
    yield Control(exact("the layer's probability as affine", unexplained(grid, probability)))


@chapter.claim(
    "language-accuracy",
    source="book",
    statement="On 32 to 63 examples, corrected for label bias, GPT-2 and SmolLM2 beat chance and "
    "fall short of LDA in all three wordings. Given their uncentred inputs, the layer does worse.",
    prediction="In each wording, each model's accuracy is above ½ and below LDA's on the same "
    "prompts. Averaged over the wordings, it is above that of the layer on 5 + x." + STORED,
    revised="We first compared uncorrected answers with the layer on centred inputs, which "
    "understated GPT-2 and flattered the layer.",
)
def accuracy(corrected: Scores) -> Checks:
    right = corrected["accuracy"]
    for who, values in readings(right).items():
        yield Comparison(f"{label(who)}: accuracy", by_task(values), ">", 0.5)
        yield Comparison(f"{label(who)}: gap to LDA", by_task(right["LDA"] - values), ">", 0)
    pooled = over_wordings(right)
    for name, values in pooled.items():
        lead = by_task(values - right["layer, uncentred"])
        yield Comparison(f"{name}: lead over the uncentred layer", lead, ">", 0)
    gap = by_task(right["LDA"] - np.mean(list(pooled.values()), 0))
    yield Control(Comparison("the models are level with LDA", gap, "=", 0))


@chapter.claim(
    "language-calibration",
    source="book",
    statement="GPT-2's overconfidence, and its place behind SmolLM2 in one wording, are label "
    "bias: subtracting one constant for each wording removes both.",
    prediction="At M = 32 to 63, averaged over the wordings, the correction raises GPT-2's "
    "accuracy. Its mean confidence exceeds its accuracy before the correction, and not after. "
    "Corrected, it is at least as accurate as SmolLM2 in each wording." + STORED,
    revised="We first predicted that both models' confidence would equal their accuracy; GPT-2's "
    "was higher by about 0.1, which label bias then explained.",
)
def calibration(scores: Scores, corrected: Scores) -> Checks:
    def gap(first: Answers, second: Answers) -> Estimate:
        return by_task(over_wordings(first)["GPT-2"] - over_wordings(second)["GPT-2"])

    right = corrected["accuracy"]
    gain = gap(right, scores["accuracy"])
    before, after = (gap(each["confidence"], each["accuracy"]) for each in (scores, corrected))
    yield Comparison("gain in accuracy", gain, ">", 0)
    yield Comparison("confidence minus accuracy, as answered", before, ">", 0)
    yield Comparison("confidence minus accuracy, corrected", after, "<=", 0)
    for (name, wording), values in readings(right).items():
        if name == "GPT-2":
            lead = by_task(values - right["SmolLM2", wording])
            yield Comparison(f"lead over SmolLM2, {wording}", lead, ">=", 0)
    yield Control(Comparison("the correction gains nothing", gain, "=", 0))


@chapter.claim(
    "language-order",
    source="book",
    statement="The order of the examples does not matter to the layer or to LDA. It changes the "
    "stored answers of both language models, in all three wordings.",
    prediction="A shuffle of 16 examples leaves the two rules unchanged. In each wording it moves "
    "some probability of each model by over 0.01, and each model's mean move is over 0.02."
    + STORED,
)
def order(shuffled: Answers) -> Checks:
    moved = {who: abs(expit(z[:, 0]) - expit(z[:, 1])) for who, z in shuffled.items()}
    for who in ("layer", "LDA"):
        yield exact(f"{who}: largest move", moved[who].max())
    for who, values in readings(moved).items():
        yield Comparison(f"{label(who)}: largest move", values.max(), ">", 0.01)
    for name, values in over_wordings(moved).items():
        yield Comparison(f"{name}: mean move", by_task(values), ">", 0.02)
    name = "the steadiest wording as moved by rounding alone"
    least = min(values.max() for values in readings(moved).values())
    yield Control(
        Comparison(name, least, "=", 0, allowance=1e-3, because="float32, and four stored decimals")
    )
