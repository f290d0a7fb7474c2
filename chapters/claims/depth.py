"""Claims of the chapter in which depth learns the covariance."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy.special import ndtr, roots_genlaguerre, roots_hermitenorm
from torch import Tensor

from iccl import Estimate, total_variation
from iccl.claims import Comparison
from iccl.deep import WhiteningStack

from .._chapter import Chapter, Checks, Control, needs
from ._deep import below, ratio
from ._exact import exact

chapter = Chapter("depth")

#: A score for each prompt, by measure ("error" or "excess") and then by predictor.
Scores = dict[str, dict[Any, Tensor]]
LDA = "LDA estimated"
#: Table 1 of Vladymyrov et al. (2024), without noise, at depths 1 to 3.
PUBLISHED = {"GD++": (1.768, 0.341, 0.019), "diagonal": (1.767, 0.265, 0.013)}
PUBLISHED_PROMPTS = 100_000


@chapter.claim(
    "depth-floor",
    source="book",
    statement="If each task has its own covariance, a rule that sees only the class means keeps "
    "an error of at least δ > 0 as M → ∞.",
    prediction="At d = 5, c = 3 and M = 1,000,000, δ is over 0.02. The paper's layer and the "
    "two-step repair, trained at that length, both have a greater error than δ.",
)
def floor(delta: Estimate, endless: Scores) -> Checks:
    errors = {name: Estimate.of(each) for name, each in endless["error"].items()}
    fixed = [name for name in errors if name != LDA]
    yield Comparison("δ", delta, ">", 0.02)
    for name in fixed:
        yield Comparison(f"error of the {name}, against δ", errors[name], ">", delta)
    yield Control(Comparison("δ is the repair's whole error", errors[fixed[-1]], "=", delta))


@chapter.claim(
    "depth-literal",
    source="book",
    statement="The whitening stack, which reads a prompt's summary, gives the answers of its "
    "literal form as attention over tokens.",
    prediction="At d = 5, c = 3 and M = 100, with the stored weights of four layers, the two agree "
    "to rounding on 2,000 prompts.",
)
def literal(answers: dict[str, Tensor]) -> Checks:
    gaps = {name: (each - answers["stack"]).abs().max() for name, each in answers.items()}
    yield exact("largest gap in a probability", gaps["tokens"])
    yield Control(exact("the same with each g larger by 1%", gaps["g off by 1%"]))


@chapter.claim(
    "depth-counts",
    source="book",
    statement="Without its division by the class counts, the stored four-layer stack has about a "
    "fifth more error than estimated LDA, at d = 5, c = 3 and M = 100.",
    prediction="With M/c in place of each count, and the same weights, the ratio of the two errors "
    "on the same prompts is between 1.1 and 1.3.",
)
def counts(posterior: Tensor, answers: dict[str, Tensor]) -> Checks:
    errors = {name: total_variation(y, posterior).mean(1) for name, y in answers.items()}
    excess = ratio(errors["no counts"], errors[LDA])
    yield Comparison("error over LDA's, from below", excess, ">", 1.1)
    yield Comparison("error over LDA's, from above", excess, "<=", 1.3)
    yield Control(Comparison("the division makes no difference", excess, "=", 1))


@chapter.claim(
    "depth-doubly-exponential",
    source="book",
    statement="With the Newton–Schulz weights, each layer at least squares the whitening error e, "
    "and the total variation to estimated LDA is at most e D²/8.",
    prediction="At d = 5, c = 3 and M = 100, both hold for each of 500 prompts at every depth up "
    "to 12, as does e ≤ exp(−2^t/κ_tr). At depth 12 the stack is LDA, to rounding.",
)
def doubly_exponential(approach: dict[str, Tensor]) -> Checks:
    e, tv, reach = approach["e"], approach["TV"], approach["D²"]
    depths = torch.arange(len(e))[:, None]
    closed = torch.exp(-(2.0**depths) / approach["K"])
    yield exact("largest excess of e over the last e²", (e[1:] - e[:-1] ** 2).max(), "<=")
    yield exact("largest excess of e over exp(−2^t/κ_tr)", (e - closed).max(), "<=")
    yield exact("largest excess of TV over e D²/8", (tv - e * reach / 8).max(), "<=")
    yield exact("largest TV at the last depth", tv[-1].max())
    yield Control(exact("a layer cubes e", (e[1:] - e[:-1] ** 3).max(), "<="))


def depth_bounds(K: Any, accuracy: float) -> tuple[np.ndarray, np.ndarray]:
    """The theorem's smallest and largest depth at which e falls to `accuracy`, which is under ½."""
    growth = np.log(np.asarray(K)) / math.log(9 / 4)
    squarings = math.ceil(math.log2(math.log2(1 / accuracy)))
    return growth - math.log(2) / math.log(9 / 4), np.ceil(growth) + squarings


@chapter.claim(
    "depth-conditioning",
    source="book",
    statement="With the Newton–Schulz weights, the depth that whitens a prompt grows as the "
    "logarithm to base 9/4 of κ_tr, which is between κ and dκ.",
    prediction="At d = 5, for 25 condition numbers κ from 1 to 10⁸, the smallest depth with "
    "e ≤ 0.01 is within the theorem's two bounds.",
)
def conditioning(needed: dict[str, Any]) -> Checks:
    K, depth = np.asarray(needed["K"]), np.asarray(needed["depth"])
    least, most = depth_bounds(K, needed["accuracy"])
    yield exact("smallest room above the lower bound", (depth - least).min(), ">=")
    yield exact("smallest room under the upper bound", (most - depth).min(), ">=")
    yield Control(exact("a lower bound to base 2", (depth - np.log2(K / 2)).min(), ">="))


@chapter.claim(
    "depth-matches-lda",
    source="book",
    statement="Trained from the neutral start, four layers come within 5% of estimated LDA's "
    "error at (d, M) = (5, 100), (5, 1600) and (20, 400).",
    prediction="With c = 3, the ratio of the errors on the same prompts is at most 1.05 for the "
    "stored stack of each setting, and for the one that this page trains at the first.",
)
def matches_lda(by_depth: dict[tuple[int, int], Scores], duel: Scores) -> Checks:
    def within(name: str, errors: dict[Any, Tensor], key: Any) -> Comparison:
        return Comparison(name, ratio(errors[key], errors[LDA]), "<=", 1.05)

    for d, M in [(5, 100), (5, 1600), (20, 400)]:
        yield within(f"stored, over LDA, at d = {d}, M = {M}", by_depth[d, M]["error"], 4)
    yield within("trained here, over LDA", duel["error"], "stack")
    yield Control(within("two layers at d = 5, M = 1600", by_depth[5, 1600]["error"], 2))


@chapter.claim(
    "depth-beats-encoder",
    source="book",
    statement="At d = 5, c = 3 and M = 100, the hand-built stack with four trained layers beats "
    "both stored 3-layer encoders, which had 3,000 steps on the same task distribution.",
    prediction="On the same prompts, the stack has the lower error and the lower cross-entropy.",
)
def beats_encoder(duel: Scores) -> Checks:
    leads = [
        below(f"{measure} over that of {name}", each["stack"], each[name])
        for measure, each in duel.items()
        for name in each
        if name.startswith("encoder")
    ]
    yield from leads
    yield Control(leads[0].against("half the error", 0.5))


@chapter.claim(
    "depth-outruns-newton-schulz",
    source="book",
    statement="At d = 5, c = 3 and M = 1,600, the stored stacks of one to four layers beat "
    "Newton–Schulz of the same depth, even with its best β. The deepest magnifies a small "
    "eigenvalue more than it does.",
    prediction="Each has the lower error on the same prompts. With four layers, β times the "
    "product of the a² exceeds Newton–Schulz's β times (9/4)⁴.",
    revised="We first left Newton–Schulz at β = 1, which overstated the lead of training.",
)
def outruns_newton_schulz(
    race: Scores, stacks: dict[Any, dict[int, WhiteningStack]], tuned: dict[Any, Any]
) -> Checks:
    def lead(ours: int, theirs: int) -> Comparison:
        name = f"error of {ours} trained over {theirs} set by hand"
        return below(name, race["error"]["trained", ours], race["error"]["set", theirs])

    for depth in range(1, 5):
        yield lead(depth, depth)
    deepest = stacks[5, 1600][4]
    gain = float((deepest.log_beta + 2 * deepest.log_a.sum()).detach().exp())
    yield exact("gain on a small eigenvalue", gain, ">", tuned["set", 4].beta * (9 / 4) ** 4)
    yield Control(lead(2, 7))


@chapter.claim(
    "depth-short-prompts",
    source="book",
    statement="At d = 20, c = 3 and M = 40, the stored four-layer stack beats shrunk LDA by "
    "cross-entropy and loses to it by error. Confidence accounts for most of both gaps.",
    prediction="The shrinkage is the one of nine with the smallest error. Doubling the stack's "
    "logits lowers its error and raises its cross-entropy. If each rule's logits get the "
    "multiplier that suits a measure, the gap in that measure is under half of what it was.",
)
def short_prompts(tempered: Scores) -> Checks:
    def best(scores: dict[Any, Tensor], rule: str) -> Tensor:
        return min((each for key, each in scores.items() if key[0] == rule), key=torch.mean)

    for measure, worse, better in [("error", ">", "<"), ("excess", "<", ">")]:
        scores = tempered[measure]
        gap = scores["stack", 1] - scores["LDA, shrunk", 1]
        yield Comparison(f"{measure}: the stack's minus shrunk LDA's", Estimate.of(gap), worse, 0)
        change = Estimate.of(scores["stack", 2] - scores["stack", 1])
        yield Comparison(f"{measure}: change on doubling", change, better, 0)
        left = ratio(best(scores, "stack") - best(scores, "LDA, shrunk"), gap)
        yield Comparison(
            f"{measure}: share of the gap left", Estimate(abs(left.mean), left.stderr), "<", 0.5
        )
        if measure == "error":
            yield Control(Comparison("the stack has shrunk LDA's error", Estimate.of(gap), "=", 0))


def labelled_accuracy(dim: int, labels: int) -> float:
    """The accuracy of the direction p, by quadrature over its parts along μ and across it."""
    z, along = roots_hermitenorm(60)
    half, across = roots_genlaguerre(60, (dim - 1) / 2 - 1)  # half of a χ² with d − 1 freedoms
    signal = math.sqrt(labels) + z[:, None]
    values = ndtr(signal / np.sqrt(signal**2 + 2 * half))
    return float(along @ values @ across / along.sum() / across.sum())


@chapter.claim(
    "depth-unlabelled",
    source="book",
    statement="With opposite unit means, d = 10 and 10 labels, one layer has accuracy 0.759. A "
    "trained layer in front of it, which reads 10,000 unlabelled examples, raises that to at least "
    "0.839. The Bayes rule has 0.841.",
    prediction="One layer's accuracy is that given by quadrature. The accuracy of two rises from "
    "10 unlabelled examples to 100, and again to 1,000. With 10,000 it is at least 0.839.",
    revised="We first predicted a further rise after 1,000 examples, to exactly 0.839; the run "
    "could not resolve that rise, and ended a little higher.",
)
def unlabelled(gains: dict[int, dict[str, Any]]) -> Checks:
    one, two = ({n: row[key] for n, row in gains.items()} for key in ("one layer", "two layers"))
    alone = Comparison("one layer", Estimate.of(one[10_000]), "=", labelled_accuracy(10, 10))
    yield alone
    yield Comparison("two layers, with 10,000 unlabelled", Estimate.of(two[10_000]), ">=", 0.839)
    for n, m in pairwise([10, 100, 1000]):
        yield Comparison(f"gain from {n:,} to {m:,}", Estimate.of(two[m] - two[n]), ">", 0)
    yield Control(alone.against("one layer with twice the labels", labelled_accuracy(10, 20)))


def _over_tokens(weights: np.ndarray, seed: int) -> float:
    """The gap between one regression's miss from its tokens and from its eigenvalues."""
    rng = np.random.default_rng(seed)
    x, w = rng.normal(size=(21, 10)), rng.normal(size=10)
    values, axes = np.linalg.eigh(x[:-1].T @ x[:-1] / 20)
    predicted = (x[-1] @ axes * chapter.experiments.unexplained(weights, values)) @ (w @ axes)
    y, truth = np.append(x[:-1] @ w, 0), x[-1] @ w
    for eta, g in weights.reshape(-1, 2):
        scores = x @ x[:-1].T / 20
        x, y = x - g * scores @ x[:-1], y - eta * scores @ y[:-1]
    return abs(float(truth + y[-1] - predicted))


@chapter.claim(
    "depth-regression",
    source="book",
    statement="In noiseless regression at d = 10 and N = 20, one and two such layers reach the "
    "losses that Vladymyrov et al. report for diagonal weights, 1.767 and 0.265. Two also have a "
    "local minimum at their figure for GD++, 0.341. Three land between their 0.013 and 0.019.",
    prediction="The first three agree within the sampling errors of our test and of theirs, which "
    "had 100,000 prompts. One layer has the closed form 55/31, and the tokens give what the "
    "eigenvalues do.",
    revised="We first predicted their diagonal figure at depth 3 too; the run gave a higher loss, "
    "and found the local minimum at depth 2.",
)
def regression(fits: dict[Any, tuple[np.ndarray, np.ndarray]], seed: int) -> Checks:
    loss = {key: Estimate.of(losses) for key, (_, losses) in fits.items()}
    plain, diagonal = PUBLISHED["GD++"], PUBLISHED["diagonal"]
    rounded: dict[str, Any] = {"allowance": 0.0005, "because": "their table has three decimals"}

    def meets(name: str, key: Any, published: float) -> Comparison:
        # Given the rest, the miss is Gaussian in the query, so its square varies at least so much.
        theirs = published * math.sqrt(2 / PUBLISHED_PROMPTS)
        return Comparison(name, loss[key], "=", published, stderr=theirs, **rounded)

    second = meets("loss at depth 2", 2, diagonal[1])
    yield meets("loss at depth 1", 1, diagonal[0])
    yield second
    yield meets("the local minimum at depth 2", "stuck", plain[1])
    yield Comparison("depth 3, against their diagonal", loss[3], ">", diagonal[2], **rounded)
    yield Comparison("depth 3, against their GD++", loss[3], "<", plain[2], **rounded)
    yield Comparison("one layer, against the closed form", loss[1], "=", 55 / 31)
    yield exact("tokens against eigenvalues", _over_tokens(fits[3][0], seed))
    yield Control(second.against("the best at depth 2 is their GD++", plain[1]))


@chapter.claim(
    "depth-dense",
    source="book",
    statement="At d = 5, c = 3 and M = 100, the stored dense stacks with the step 0.05 and "
    "clipping come near the whitening stack, but do not reach it. The first two layers of each "
    "whiten the examples' second moment.",
    prediction="Each of the three has under 0.6 of the error of the stack with no layers, and "
    "between 1 and 1.3 times that of the stack with four. In each, two layers more than halve the "
    "second moment's condition number, in the geometric mean over prompts.",
    revised="The runs came nearer than we first predicted, and the bounds were set after seeing "
    "them; a first probe read the residuals, which these stacks do not form, and missed the "
    "whitening.",
)
def dense(free: list[dict[str, Any]], yardsticks: Scores) -> Checks:
    runs = [run for run in free if run["step"] == 0.05 and run["clip"]]
    needs(runs, "clipped runs with the step 0.05")
    ranked, stacks = sorted((run["error"] for run in runs), key=torch.mean), yardsticks["error"]
    yield below("the worst, over no layers", ranked[-1], stacks[0], 0.6)
    yield below("the worst, over four layers", ranked[-1], stacks[4], 1.3)
    lead = ratio(ranked[0], stacks[4])
    yield Comparison("the best, over four layers", lead, ">", 1)
    yield Control(Comparison("the best matches four layers", lead, "=", 1))
    for number, run in enumerate(runs, 1):
        change = Estimate.of((run["κ"][2] / run["κ"][0]).log2())
        yield Comparison(f"run {number}: change in log₂ κ over two layers", change, "<", -1)
        if number == 1:
            yield Control(Comparison("two layers divide κ by eight", change, "<", -3))


@chapter.claim(
    "depth-unstable",
    source="book",
    statement="The training of the stored dense stacks is unstable. Clipping the gradient does not "
    "prevent spikes in the loss, but every clipped run recovers. The stored whitening stacks, "
    "which were clipped too, have no spikes.",
    prediction="A spike is a loss of over ten times the first. Without clipping, five of the six "
    "runs with steps of 0.01 and 0.05 end with an error over 0.5. With it, six runs of nine spike, "
    "and all end under 0.2.",
    revised="We first predicted no spikes at the shortest step; three clipped runs have them, and "
    "the counts were taken after seeing the runs.",
)
def unstable(free: list[dict[str, Any]], tied: list[Tensor]) -> Checks:
    def spikes(losses: list[Tensor]) -> int:
        return sum(bool(loss.max() > 10 * loss[0]) for loss in losses)

    clipped = [run for run in free if run["clip"]]
    bare = [run for run in free if not run["clip"] and run["step"] >= 0.01]
    needs(clipped and bare, "runs with and without clipping")
    lost = sum(bool(run["error"].mean() > 0.5) for run in bare)
    yield exact("unclipped runs that are lost", lost, "=", 5)
    yield exact("clipped runs that spike", spikes([run["loss"] for run in clipped]), "=", 6)
    worst = max((run["error"] for run in clipped), key=torch.mean)
    yield Comparison("the worst clipped run's error", Estimate.of(worst), "<", 0.2)
    yield exact("whitening stacks that spike", spikes(tied))
    slow = [run["loss"] for run in free if run["step"] == 0.002]
    yield Control(exact("the shortest step prevents spikes", spikes(slow)))
