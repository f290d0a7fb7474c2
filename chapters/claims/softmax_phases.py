"""Claims of the chapter on the phases of softmax attention."""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Binomial

from iccl import Estimate
from iccl.claims import Comparison
from iccl.papers.softmax_phases import (
    FeatureAttention,
    FeatureTasks,
    Trajectory,
    balanced_time,
    feature_losses,
    fit,
)

from .._chapter import Chapter, Checks, Control, needs
from ._comparisons import hardest
from ._exact import exact

chapter = Chapter("softmax-phases")


def _reached(step: int | None, what: str) -> int:
    needs(step is not None, f"runs long enough to reach {what}")
    return step or 0


def _start(run: Trajectory, phase: str) -> int:
    return _reached(run.phases(feature=1).get(phase), f"a phase of {phase}")


def _times(times: dict[int, int | None]) -> dict[int, int]:
    return {K: _reached(step, f"the chosen loss at K = {K}") for K, step in times.items()}


@chapter.claim(
    "phases-convergence",
    source="B",
    statement="With balanced or imbalanced features, descent teaches every query to attend to its "
    "own feature, and every feature's error falls close to zero.",
    prediction="At K = 20, N = 2,000 and η = 2, after 2,500 steps, each feature has over 90% of "
    "its query's attention. Its exact loss is below 0.01.",
)
def phases_convergence(runs: dict[str, Trajectory]) -> Checks:
    for name, run in runs.items():
        own = run.attention[-1].diag()
        yield Comparison(f"{name}: smallest own attention", own.min(), ">", 0.9)
        yield Comparison(f"{name}: largest loss", run.losses[-1].max(), "<", 0.01)
    early = run.losses[len(run.losses) // 4].max()
    yield Control(Comparison("a quarter of the steps is enough", early, "<", 0.01))


@chapter.claim(
    "phases-balanced",
    source="B",
    statement="Balanced features are learned in two phases.",
    prediction="At N = 2,000 and η = 2, our rules find two phases for each K from 4 to 32. At "
    "K = 32, A_k moves over twice as fast between them as at the start or the end, and each B_kn "
    "moves 1/(K − 1) as far.",
)
def phases_balanced(balanced: dict[int, Trajectory], runs: dict[str, Trajectory]) -> Checks:
    def moved(name: str, run: Trajectory, relation: str) -> Comparison:
        row = run.scores[_start(run, "convergence"), 1]
        return exact(name, -row.min() / row[1], relation, 1 / (len(row) - 1))

    for K, run in balanced.items():
        yield Comparison(f"phases at K = {K}", len(run.phases(feature=1)), "=", 2)
    run = balanced[max(balanced)]
    yield moved("fall of B_kn over rise of A_k", run, "=")
    speed, turn = run.scores[:, 1, 1].diff(), _start(run, "convergence")
    for when, step in {"start": 0, "end": -1}.items():
        name = f"speed of A_k at the boundary over that at the {when}"
        yield Comparison(name, speed[turn] / speed[step], ">", 2)
    yield Control(moved("a rare feature's B_kn barely move", runs["imbalanced"], "<="))


@chapter.claim(
    "phases-time",
    source="B",
    statement="The time to learn K balanced features grows no faster than about K².",
    prediction="At N = 2,000 and η = 2, each doubling of K from 4 to 32 multiplies the steps to a "
    "loss of 0.05 by at most 4.",
)
def phases_time(times: dict[int, int | None]) -> Checks:
    steps = _times(times)
    needs(len(steps) > 1 and all(steps.values()), "two or more K that start above the chosen loss")
    for K, more in pairwise(sorted(steps)):
        factor, growth = steps[more] / steps[K], more / K
        yield Comparison(f"factor from K = {K} to {more}", factor, "<=", growth**2)
    yield Control(Comparison("a time of order K^(3/2)", factor, "<=", growth**1.5))


@chapter.claim(
    "phases-clock",
    source="book",
    statement="On long prompts, the closed form for gradient flow gives the step at which balanced "
    "features reach a given loss.",
    prediction="At N = 2,000 and η = 2, it gives the steps to losses of 0.3, 0.15 and 0.05.",
)
def phases_clock(
    balanced: dict[int, Trajectory], times: dict[int, int | None], level: float, N: int, eta: float
) -> Checks:
    def timed(K: int, loss: float, steps: int) -> Comparison:
        t = float(balanced_time(loss, features=K, step_size=eta))
        # To first order, a relative variance v in the odds changes log r's speed at attention a by
        # a share v(6a² − 3a + O(1/K)), and raises the loss by a share of at most 3a²v.
        a = max(1 / K, 1 - math.sqrt(2 * loss * (K - 1) / K))
        v, speed = K**2 / ((K - 1) * N), eta * K * a * (1 - a) ** 2 / (K - 1) ** 2
        shift = v * (t * (max(3 / 8, 6 * a**2 - 3 * a) + 3 / K) + 1.5 * a / speed)
        return Comparison(
            f"steps to {loss:g} at K = {K}",
            steps,
            "=",
            t,
            allowance=shift + 1 + math.log(K) / 2,
            because="the first-order effect of the counts' relative variance, about K/N, and "
            "1 + ½ log K steps for descent's lag behind the flow",
        )

    found = [timed(K, level, steps) for K, steps in sorted(_times(times).items())]
    yield from found
    yield hardest(
        timed(K, loss, steps)
        for K, run in balanced.items()
        for loss in (0.3, 0.15)
        if (steps := run.time_to(loss, feature=0))
    )
    yield Control(found[-1].against("the leading term K²/η alone", max(times) ** 2 / eta))


@chapter.claim(
    "phases-dominant",
    source="B",
    statement="A dominant feature converges first, in one phase.",
    prediction="With ω_0 = ½, N = 2,000 and η = 2, our rules find one phase for it, and its loss "
    "passes 0.05 first, at K = 6, 10 and 20. At K = 20 it passes 0.01 over ten times sooner than a "
    "rare feature's, and in under 1.5 times the steps that it takes at K = 6.",
)
def phases_dominant(imbalanced: dict[int, Trajectory]) -> Checks:
    def steps(K: int, loss: float, feature: int) -> int:
        step = imbalanced[K].time_to(loss, feature=feature)
        needs(step != 0, f"features that start above a loss of {loss}")
        return _reached(step, f"a loss of {loss} at K = {K}")

    for K, run in imbalanced.items():
        yield Comparison(f"phases at K = {K}", len(run.phases(feature=0)), "=", 1)
    yield hardest(
        Comparison(f"its steps to 0.05 at K = {K}", steps(K, 0.05, 0), "<", steps(K, 0.05, 1))
        for K in imbalanced
    )
    few, many = min(imbalanced), max(imbalanced)
    first = steps(many, 0.01, 0)
    yield Comparison("a rare feature's steps over its own", steps(many, 0.01, 1) / first, ">", 10)
    own, rare = first / steps(few, 0.01, 0), steps(many, 0.05, 1) / steps(few, 0.05, 1)
    yield Comparison(f"its steps at K = {many} over those at {few}", own, "<", 1.5)
    yield Control(Comparison("a rare feature's time ignores K too", rare, "<", 1.5))


@chapter.claim(
    "phases-rare",
    source="B",
    statement="When one feature is dominant, each rare feature is learned in four phases.",
    prediction="With ω_0 = ½, N = 2,000 and η = 2, our rules find suppression, handover, growth "
    "and convergence at K = 6, 10 and 20. At K = 20, over two thirds of the loss is left when "
    "growth begins.",
    stated="qualified",
    caveat="It holds at K = 10 and 20. At K = 6 our rules, which need not be Huang et al.'s, find "
    "three phases: there is no suppression.",
)
def phases_rare(imbalanced: dict[int, Trajectory], runs: dict[str, Trajectory]) -> Checks:
    for K, run in imbalanced.items():
        yield Comparison(f"phases at K = {K}", len(run.phases(feature=1)), "=", 4, beyond=K < 10)
    run = imbalanced[max(imbalanced)]
    left = run.losses[_start(run, "growth"), 1] / run.losses[0, 1]
    yield Comparison("share of the loss left after two phases", left, ">", 2 / 3)
    balanced = len(runs["balanced"].phases(feature=1))
    yield Control(Comparison("four phases with no dominant feature", balanced, "=", 4))


def predicted_floors(K: int, N: Any) -> dict[str, Any]:
    """The smallest loss on K balanced features, at one length N or at an array of them."""
    absent = (1 - 1 / K) ** N / 2
    return {
        "softmax": absent * (K + (K - 2) / N) / (K - 1),
        "linear": (K - 1) / (2 * (N + K - 1)),
        "any predictor": absent,
    }


@chapter.claim(
    "phases-floor",
    source="book",
    statement="With balanced features, descent takes the softmax layer to a floor of its own, set "
    "by prompts that lack the query's feature. For linear attention the floor is "
    "(K − 1)/(2(N + K − 1)).",
    prediction="At K = 8, after 300 steps of size 100, both layers are at their floors at each N "
    "from 4 to 48. The softmax is the worse at N = 4, and over ten times the better at N = 48.",
)
def phases_floor(ends: dict[str, dict[int, Trajectory]]) -> Checks:
    soft, linear = (
        {N: float(run.losses[-1, 0]) for N, run in ends[kind].items()}
        for kind in ("softmax", "linear")
    )
    short, long = min(soft), max(soft)
    K = ends["softmax"][short].model.dim

    def settled(N: int) -> Comparison:
        row, count = ends["softmax"][N].scores[-1, 0], torch.arange(1, N + 1).double()
        chance = Binomial(N, count.new_tensor(1 / K)).log_prob(count).exp()
        astray = float(chance @ ((N - count) / count) ** 2)
        return Comparison(
            f"softmax at N = {N}",
            soft[N],
            "=",
            predicted_floors(K, N)["softmax"],
            allowance=astray * math.exp(2 * (row[1] - row[0])),
            because="the loss on prompts that hold the feature c > 0 times, at most "
            "((N − c)/c)² exp(2(B − A))",
        )

    yield from map(settled, soft)
    yield hardest(
        exact(f"linear at N = {N}", loss, "=", predicted_floors(K, N)["linear"])
        for N, loss in linear.items()
    )
    yield Comparison(f"softmax over linear at N = {short}", soft[short] / linear[short], ">", 1)
    yield Comparison(f"linear over softmax at N = {long}", linear[long] / soft[long], ">", 10)
    lowest = predicted_floors(K, short)["any predictor"]
    yield Control(settled(short).against("the best predictor's floor", lowest))


@chapter.claim(
    "phases-restriction",
    source="B",
    statement="The residual connection changes no prediction, and restricting the weights costs "
    "only an exponentially small error.",
    prediction="We derive the floor ½(1 − 1/K)^N for any predictor. At K = N = 8, a layer with all "
    "its weights trained by Adam stays above it on 20,000 prompts, and the restricted layer is "
    "within 26% of it.",
)
def phases_restriction(
    layers: dict[str, FeatureAttention], losses: dict[str, Tensor], short: int, seed: int
) -> Checks:
    prompts, K = losses["free"].shape
    tasks, floor = FeatureTasks.of(K), predicted_floors(K, short)["any predictor"]

    def above(name: str, loss: Tensor) -> Comparison:
        return Comparison(name, Estimate.of(loss.mean(1) / floor), ">=", 1)

    def near(name: str, layer: FeatureAttention) -> Comparison:
        loss = feature_losses(layer, tasks, prompt_length=short)[0]
        return Comparison(name, loss / floor, "<", 1.26)

    change = (losses["restricted"] - losses["residual"]).abs().max()
    yield exact("largest change from the residual", change)
    yield above("the free layer's loss over the floor", losses["free"])
    yield near("the restricted layer's loss over the floor", layers["restricted"])
    longer = math.ceil(1.5 * short)
    examples, labels, targets = tasks.sample(prompts=prompts, prompt_length=longer, seed=seed)
    with torch.no_grad():
        easier = (layers["free"](examples, labels, tasks.vectors) - targets).square() / 2
    yield Control(above(f"the free layer on prompts of length {longer}", easier))
    linear = FeatureAttention(dim=K, softmax=False)
    linear = fit(linear, tasks, prompt_length=short, step_size=100, steps=300).model
    yield Control(near("linear attention within 26%", linear))


@chapter.claim(
    "phases-unseen",
    source="B",
    statement="The trained layer also predicts well on tasks w unlike those of training.",
    prediction="We derive that a feature's loss is at most |w|² times its loss on the training "
    "distribution. The layer trained at K = 8 meets this bound for the query v_0, on 2,000 prompts "
    "of length 200 for each of three tasks, and there that loss is under 0.01.",
)
def phases_unseen(shares: dict[str, Estimate], before: Tensor, usual: Tensor) -> Checks:
    for name, share in shares.items():
        yield Comparison(f"loss over the bound, {name}", share, "<=", 1)
    yield Comparison("the bound over |w|²", usual, "<", 0.01)
    yield Control(Comparison("half the bound", next(iter(shares.values())), "<=", 0.5))
    yield Control(Comparison("an untrained layer's bound over |w|²", before, "<", 0.01))
