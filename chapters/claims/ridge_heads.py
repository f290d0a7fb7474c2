"""Claims of the chapter on many heads and ridge regression."""

import math
from collections.abc import Mapping

from torch import Tensor

from iccl import Run
from iccl.claims import Comparison
from iccl.papers.ridge_heads import DictionaryTasks

from .._chapter import Chapter, Checks, Control, needs

chapter = Chapter("ridge-heads")

#: Every token's label in some prompts, by its origin: "model", "ridge" or "truth".
Labels = dict[str, Tensor]


def _decades(run: Run) -> float:
    """How many times over the gap fell tenfold."""
    return float((run.history.loss[0] / run.history.loss[-1].clamp(min=1e-30)).log10())


def _relative(found: Tensor, wanted: Tensor) -> Tensor:
    return (found - wanted).norm() / wanted.norm()


def _from_ridge(labels: Labels, tasks: DictionaryTasks) -> Tensor:
    """The model's relative distance to ridge regression, on the tokens outside the prompt."""
    N = tasks.prompt_length
    return _relative(labels["model"][:, N:], labels["ridge"][:, N:])


@chapter.claim(
    "heads-linear-convergence",
    source="C",
    statement="With enough heads and a suitable step size for each block, gradient descent "
    "converges linearly to the smallest loss.",
    prediction="At N = 8, m = 20, K = 40 and 64 heads, the gap falls over six decades in 400 "
    "steps. Over the first 20 decades, which are clear of rounding error, each step beats "
    "1 − η_w α/2. Each in the last quarter beats (1 − η_w α′)², where α′ is α at the final Q; a "
    "power law with the same total gain does not. The answers to one prompt go from zero to "
    "within 0.1% of the given labels and ridge regression's.",
    revised="It first judged the whole run, whose end can be rounding error. It also asked "
    "the second half of the steps to gain 1.25 times as much as the quarter before it, which a "
    "sum of exponentials need not do: one run gave 1.18.",
)
def heads_linear_convergence(
    run: Run,
    few: Run,
    share: float,
    final_share: float,
    answers: dict[int, Tensor],
    wanted: Tensor,
) -> Checks:
    gap = run.history.loss
    # The gap is a square, so rounding in float64 stops it some 30 decades down.
    end = int((gap > 1e-20 * gap[0]).cumprod(0).sum()) - 1
    needs(end >= 4, "four steps or more")
    factors, last = gap[1 : end + 1] / gap[:end], _relative(answers[max(answers)], wanted)
    late, bound = factors[-(end // 4) :].max(), (1 - final_share) ** 2
    exponent = float((gap[0] / gap[end]).log()) / math.log(end + 1)  # of gap[0] / (t + 1)^exponent
    yield Comparison("decades", _decades(run), ">", 6)
    yield Comparison("largest factor of a step", factors.max(), "<", 1 - share / 2)
    yield Comparison("largest factor of a late step", late, "<", bound)
    yield Control(Comparison("the same for a power law", (end / (end + 1)) ** exponent, "<", bound))
    yield Comparison("size of the first answers", answers[min(answers)].norm(), "=", 0)
    yield Comparison("relative error of the last answers", last, "<", 1e-3)
    heads = len(few.model.get_parameter("readout"))
    yield Control(Comparison(f"six decades with {heads} heads", _decades(few), ">", 6))


@chapter.claim(
    "heads-ridge",
    source="C",
    statement="The trained model copies the given labels, and predicts those of the tokens outside "
    "the prompt by ridge regression on representations that it never saw, even with N < m. "
    "It does so under a shift in the task distribution too.",
    prediction="On 200 prompts with N = 8 and m = 20, the literal model is within 0.1% of "
    "scikit-learn's ridge with the penalty mτ, for θ ~ N(0, I) as in training and θ ~ N(1, 4I).",
)
def heads_ridge(usual: Labels, shifted: Labels, tasks: DictionaryTasks) -> Checks:
    N = tasks.prompt_length
    for name, labels in {"as in training": usual, "shifted": shifted}.items():
        copied = _relative(labels["model"][:, :N], labels["truth"][:, :N])
        yield Comparison(f"relative error in copying the given labels, {name}", copied, "<", 1e-3)
        distance = _from_ridge(labels, tasks)
        yield Comparison(f"relative distance to ridge elsewhere, {name}", distance, "<", 1e-3)
    wrong = usual["truth"][:, :N] @ tasks.ridge(penalty=N * tasks.noise_variance).T
    other = _from_ridge(usual | {"ridge": wrong}, tasks)
    yield Control(Comparison("ridge with the penalty Nτ", other, "<", 1e-3))


@chapter.claim(
    "heads-rank",
    source="C",
    statement="With N heads or more, if some coordinate tells the prompt's tokens apart, a "
    "Gaussian start gives every token's matrix of softmax vectors full row rank.",
    prediction="At N = 8, all 40 matrices have rank 8 with 8 heads, in each of 20 starts. None has "
    "with 7, or when the prompt repeats a token. We add that full rank is not enough for speed: "
    "the median condition number with 9 heads is over 30 times that with 128. A start of deviation "
    "1 is always better conditioned than one of 0.25, and than one of 4 with 9 heads but not 128.",
)
def heads_rank(
    full: dict[int, Tensor], repeated: dict[int, Tensor], conditions: dict[float, dict[int, float]]
) -> Checks:
    fewer, N, many = min(full), max(full), max(repeated)
    needs(len(conditions) > 2 and all(conditions.values()), "three deviations, and over N heads")
    yield Comparison(f"share of full rank with {N} heads", full[N], "=", 1)
    yield Comparison(f"share of full rank with {fewer} heads", full[fewer], "=", 0)
    yield Comparison(f"share with a repeated token, with {many} heads", repeated[many], "=", 0)
    yield Control(Comparison("N − 1 heads are enough", full[fewer], "=", 1))
    scales = sorted(conditions)
    narrow, middle, wide = (conditions[scales[k]] for k in (0, len(scales) // 2, -1))
    low, high = min(middle), max(middle)
    fall = min(each[low] / each[high] for each in conditions.values())
    yield Comparison("least fall of the condition number with more heads", fall, ">", 30)
    worse = min(narrow[H] / middle[H] for H in middle)
    yield Comparison("narrow start's over the middle one's, least", worse, ">", 1)
    yield Comparison("wide start's over it, fewest heads", wide[low] / middle[low], ">", 1)
    yield Comparison("wide start's over it, most heads", wide[high] / middle[high], "<", 1)


@chapter.claim(
    "heads-one",
    source="C",
    statement="One head cannot do ridge regression in general, since its weights on the labels "
    "share a sign.",
    prediction="At N = 8, the smallest gap of any coefficients that share a sign is over 1% of "
    "the gap at the start. One head trained by Adam stays above it, and eight heads go far below.",
)
def heads_one(floor: float, by_heads: dict[int, Run]) -> Checks:
    needs({1, 8} <= by_heads.keys(), "runs with one head and with eight")
    one, eight = by_heads[1].history.loss, by_heads[8].history.loss
    yield Comparison("the floor over the gap at the start", floor / one[0], ">", 0.01)
    yield Comparison("one head's least gap over the floor", one.min() / floor, ">=", 1)
    yield Control(Comparison("the same floor for eight heads", eight.min() / floor, ">=", 1))


def fewest_heads(gains: Mapping[int, Mapping[int, float]], enough: float) -> dict[int, int]:
    """The smallest number of heads that gains `enough` decades, at each N where one does."""
    working = {N: [H for H, gain in each.items() if gain >= enough] for N, each in gains.items()}
    return {N: min(heads) for N, heads in working.items() if heads}


@chapter.claim(
    "heads-needed",
    source="C",
    statement="The smallest number of heads that works tends to grow with N.",
    prediction="Say that a number of heads works if 300 steps of Adam shrink the gap by four "
    "decades. At K = 40 and d = 20, with N from 2 to 32, every eightfold increase in N raises the "
    "smallest number that works. At N = 32 it is under N.",
    revised="It first named the numbers of heads, which left too little margin, and then said "
    "fourfold, which one dictionary refuted: it needs 8 heads at both N = 4 and N = 16.",
)
def heads_needed(gains: dict[int, dict[int, float]], enough: float) -> Checks:
    least = fewest_heads(gains, enough)
    needs(least.keys() == gains.keys(), "a number of heads that works at each length")
    lengths = [N for N in least if 8 * N in least]
    needs(lengths, "two lengths, one eight times the other")
    for N in lengths:
        name = f"fewest heads at N = {8 * N}, against N = {N}"
        yield Comparison(name, least[8 * N], ">", least[N])
    N = max(least)
    under = Comparison(f"fewest heads at N = {N}, against N itself", least[N], "<", N)
    yield under
    yield Control(under.against("it less than doubles over all the lengths", 2 * least[min(least)]))


@chapter.claim(
    "heads-paper-setting",
    source="C",
    statement="At the sizes of Yang et al.'s experiments, Adam takes 64 heads close to the "
    "smallest loss and to the ridge estimator.",
    prediction="At N = 30, K = 200, d = 100, m = 20 and τ = 0.01, after 300 steps, the gap is "
    "under 1% of L* and the literal model is within 2% of scikit-learn's ridge, also for θ ~ N(1, "
    "4I).",
)
def heads_paper_setting(
    large: DictionaryTasks, large_runs: dict[int, Run], tests: dict[str, Labels]
) -> Checks:
    gaps = {H: run.history.loss[-1] / large.least_loss for H, run in large_runs.items()}
    yield Comparison("gap over L*", gaps[max(gaps)], "<", 0.01)
    for name, labels in tests.items():
        error = _from_ridge(labels, large)
        yield Comparison(f"relative distance to ridge, {name}", error, "<", 0.02)
    yield Control(Comparison(f"gap over L* with {min(gaps)} heads", gaps[min(gaps)], "<", 0.01))
