"""Claims of the chapter "Training finds LDA": the limit of W*, and what N, M and c cost."""

from dataclasses import replace
from itertools import pairwise, product

from torch import Tensor

from iccl import Estimate, GaussianMixtures, Run
from iccl.asymptotics import Correction
from iccl.claims import Comparison

from .._chapter import Chapter, Checks, Control, needs
from ._comparisons import hardest
from ._shrinkage import REMAINDER, SECOND_TERM, expansion, logit_moments, remainder
from ._slopes import power_law

chapter = Chapter("finds-lda")

ByLength = dict[int, Estimate]
Grid = dict[int, ByLength]  # by training length, then by test length
Trends = dict[int, tuple[ByLength, Grid, Estimate]]  # by c: β − 1, the error, and B_noise


def weight_entries(run: Run) -> dict[tuple[int, int], Estimate]:
    """Each entry of a trained W, with its sampling error."""
    W, stderr = run.weight, run.weight_stderr
    if stderr is None:
        raise ValueError("It needs a run that reports its sampling error.")
    places = product(range(len(W)), repeat=2)
    return {(i, j): Estimate(float(W[i, j]), float(stderr[i, j])) for i, j in places}


def _at_the_limit(tasks: GaussianMixtures, runs: dict[int, Run], N: int) -> list[Comparison]:
    limit = tasks.classes * tasks.covariance.inverse()
    return [
        Comparison(f"W[{i}, {j}], N = {N:,}", entry, "=", limit[i, j])
        for (i, j), entry in weight_entries(runs[N]).items()
    ]


def _long(lengths: list[int], shortest: int) -> list[int]:
    long = [length for length in lengths if length >= shortest]
    needs(len(long) > 1, f"two lengths from {shortest:,} on")
    return long


@chapter.claim(
    "training-finds-lda",
    source="A",
    statement="As the training prompts grow, the trained weight tends to cΛ⁻¹.",
    prediction="With c = 3, d = 3 and correlated noise, all nine entries of W, fitted to drawn "
    "labels at N = 100,000, are those of cΛ⁻¹. The diagonal is smaller at N = 200, and smaller "
    "again at N = 20.",
)
def training_finds_lda(correlated: GaussianMixtures, runs: dict[int, Run]) -> Checks:
    needs(len(runs) > 1, "two training lengths")
    longest, shortest = (_at_the_limit(correlated, runs, N) for N in (max(runs), min(runs)))
    yield from longest
    W = {N: weight_entries(run) for N, run in runs.items()}
    yield hardest(
        Comparison(f"W[{i}, {i}], N = {n:,} against {N:,}", W[n][i, i], "<", W[N][i, i])
        for n, N in pairwise(sorted(runs))
        for i in range(correlated.dim)
    )
    first = longest[0]
    yield Control(first.against("Λ⁻¹, without the factor c", first.expected / correlated.classes))
    yield Control(replace(shortest[0], name=f"no shrinkage at N = {min(runs):,}"))


@chapter.claim(
    "limit-loss",
    source="A",
    statement="As N grows, the two-class loss tends pointwise to a loss whose minimiser is 2Λ⁻¹.",
    prediction="With d = 2 and Λ = [[2, 1], [1, 2]], the gap between the two losses at the "
    "unremarkable W = [[1, 0.5], [−0.3, 1]] is R(W)/N, and all of W, fitted to drawn labels at "
    "N = 10¹⁵, is 2Λ⁻¹.",
)
def limit_loss(
    tilted: GaussianMixtures, gaps: dict[int, tuple[Tensor, ...]], limit_runs: dict[int, Run]
) -> Checks:
    needs(tilted.classes == 2, "two classes")
    for N, (gap, mean, from_noise, from_counts) in gaps.items():
        bend, V = mean.sigmoid() * (-mean).sigmoid(), from_noise + from_counts
        penalty = Comparison(
            f"N × (loss − limiting loss), N = {N:,}",
            N * gap.mean(),
            "=",
            (bend * V / 2).mean(),
            stderr=Estimate.of(N * gap - bend * V / 2).stderr,
            allowance=float((bend * (1 - 6 * bend) * V**2 / 8 / N).abs().mean()),
            because="the next Taylor term, σ‴ × variance² / 8",
        )
        yield penalty
    yield Control(penalty.against("class counts fixed", float((bend * from_noise / 2).mean())))
    weights = _at_the_limit(tilted, limit_runs, max(limit_runs))
    yield from weights
    yield Control(weights[0].against("Λ⁻¹, without the factor 2", weights[0].expected / 2))


@chapter.claim(
    "correction-slope",
    source="A",
    statement="For two classes W* = 2(Λ⁻¹ + G), and G is O(1/N).",
    prediction="The order is attained: with Λ = I and d = 5, log |G| against log N has slope −1 "
    "over N = 1,600 to 25,600.",
)
def correction_slope(tasks: GaussianMixtures, corrections: dict[int, Correction]) -> Checks:
    first, second, _ = expansion(tasks)
    relative = {N: second / first / N for N in _long(list(corrections), 1600)}
    found = {N: G.entry(0, 0) for N, G in corrections.items()}
    main = power_law("slope of |G| against N", found, -1, relative, SECOND_TERM)
    yield main
    yield Control(main.against("slope −1/2", -0.5))
    yield Control(main.against("slope −0.85", -0.85))


@chapter.claim(
    "error-bound",
    source="A",
    statement="The two-class inference error is O(1/N + 1/√M).",
    prediction="With Λ = I and d = 5, the error stays under B_bias/N + B_noise/√M on the whole "
    "grid of N = 25 to 25,600 and M = 10 to 10⁶. Both constants come from the leading term, not a "
    "fit.",
)
def error_bound(errors: Grid, B_bias: Estimate, B_noise: Estimate) -> Checks:
    def nearest(name: str, exponent: float) -> Comparison:
        """The cell of the grid that comes nearest to the bound."""
        ratios = [
            error / (B_bias.mean / N + B_noise.mean / M**exponent)
            for N, row in errors.items()
            for M, error in row.items()
        ]
        stderr = max(B_bias.stderr / B_bias.mean, B_noise.stderr / B_noise.mean)
        return Comparison(name, max(ratios, key=lambda one: one.mean), "<=", 1, stderr=stderr)

    yield nearest("largest error over B_bias/N + B_noise/√M", 0.5)
    yield Control(nearest("M to the power 0.6 in place of √M", 0.6))


@chapter.claim(
    "error-training-slope",
    source="A",
    statement="As M → ∞, the two-class inference error tends to a floor of order 1/N.",
    prediction="The order is attained: with Λ = I, d = 5 and M = 10¹⁵, the trained model's error "
    "has slope −1 over N = 1,600 to 25,600, and is B_bias/N there. From N = 25 it falls at every "
    "doubling and never exceeds B_bias/N; at N = 25 and 50 it is clearly less.",
)
def error_training_slope(
    tasks: GaussianMixtures,
    corrections: dict[int, Correction],
    bias: ByLength,
    B_bias: Estimate,
    seed: int,
) -> Checks:
    first, second, _ = expansion(tasks)
    relative = {}
    for N in _long(list(bias), 1600):
        a, b, _ = logit_moments(tasks, corrections[N].matrix, seed)
        bend = a.sigmoid() * (-a).sigmoid() * (a / 2).tanh().abs()
        relative[N] = abs(second / first) / N + float((bend * b**2).mean()) / 2 / bias[N].mean
    because = "the term γ₂/N² of G, and the next Taylor term of the error, σ″b²/2"
    main = power_law("slope of the error against N", bias, -1, relative, because)
    yield main
    share = {N: (f"error over B_bias/N, N = {N:,}", N * one / B_bias) for N, one in bias.items()}
    yield hardest(
        Comparison(*share[N], "=", 1, allowance=size, because=because)
        for N, size in relative.items()
    )
    if middle := [N for N in bias if 50 < N < 1600]:
        yield hardest(Comparison(*share[N], "<=", 1) for N in middle)
    if short := [N for N in bias if N <= 50]:
        yield hardest(Comparison(*share[N], "<", 1) for N in short)
    yield hardest(
        Comparison(f"error at N = {N:,} over that at {n:,}", bias[N] / bias[n], "<", 1)
        for n, N in pairwise(sorted(bias))
    )
    yield Control(main.against("slope −1/2", -0.5))
    yield Control(main.against("slope −0.85", -0.85))


@chapter.claim(
    "error-test-slope",
    source="A",
    statement="As N → ∞, the two-class inference error that remains is of order 1/√M.",
    prediction="The order is attained: with W = 2Λ⁻¹, Λ = I and d = 5, the error has slope −1/2 "
    "over M = 10⁴ to 10⁸, and is B_noise/√M there. From M = 10 it is over four fifths of that.",
)
def error_test_slope(
    tasks: GaussianMixtures, noise: ByLength, B_noise: Estimate, seed: int
) -> Checks:
    needs(tasks.classes == 2, "two classes")
    moments = logit_moments(tasks, 0, seed)
    relative = {M: remainder(moments, M) / noise[M].mean for M in _long(list(noise), 10**4)}
    main = power_law("slope of the error against M", noise, -0.5, relative, REMAINDER)
    yield main
    share = {
        M: (f"error over B_noise/√M, M = {M:,}", M**0.5 * e / B_noise) for M, e in noise.items()
    }
    yield hardest(
        Comparison(*share[M], "=", 1, allowance=size, because=REMAINDER)
        for M, size in relative.items()
    )
    yield hardest(Comparison(*share[M], ">", 0.8) for M in noise)
    yield Control(main.against("slope −1", -1))
    yield Control(main.against("slope −0.4", -0.4))


@chapter.claim(
    "classes-error-trends",
    source="A",
    statement="The one-layer model's inference error rises with c, and falls with N and with M.",
    prediction="With Λ = I and d = 5, on the whole grid of c = 2 to 32, N = 100 and 1,600 and "
    "M = 25 to 25,600: the error rises, and the trained scale β falls, whenever c doubles; the "
    "error is smaller at the longest M than at the shortest, and rises at no step between; and it "
    "is smaller at the larger N.",
    stated="qualified",
    caveat="With many classes the error falls with N only if the test prompt is long enough: here, "
    "from M = 400 on. At M = 25 and 100, the error is larger at N = 1,600 than at N = 100.",
)
def classes_error_trends(trends: Trends) -> Checks:
    errors = {c: found for c, (_, found, _) in trends.items()}
    grid = {(c, N, M): e for c in errors for N, row in errors[c].items() for M, e in row.items()}
    wanted = {(c, N, M) for c in (2, 4) for N in (100, 1600) for M in (100, 1600)}
    needs(wanted <= grid.keys(), "c = 2 and 4, each with N and M of 100 and 1,600")
    training, testing = sorted(errors[2]), sorted(errors[2][100])

    def against(c: int, N: int, M: int, relation: str, axis: str, value: int) -> Comparison:
        """One cell against the cell that has another `value` of c, N or M."""
        other = {"c": (value, N, M), "N": (c, value, M), "M": (c, N, value)}[axis]
        name = f"error at c = {c:,}, N = {N:,}, M = {M:,}, against {axis} = {value:,}"
        return Comparison(name, grid[c, N, M], relation, grid[other])

    def longer_training(lengths: list[int]) -> Comparison:
        steps = product(trends, pairwise(training), lengths)
        return hardest(against(c, N, M, "<", "N", n) for c, (n, N), M in steps)

    rows = list(product(trends, training))
    beta = {(c, N): 1 + trends[c][0][N] for c, N in rows}
    yield hardest(against(2 * c, N, M, ">", "c", c) for c, N, M in grid if 2 * c in trends)
    yield hardest(
        Comparison(f"β at c = {2 * c}, N = {N:,}, against c = {c}", beta[2 * c, N], "<", beta[c, N])
        for c, N in rows
        if 2 * c in trends
    )
    yield hardest(against(c, N, testing[-1], "<", "M", testing[0]) for c, N in rows)
    yield hardest(against(c, N, M, "<=", "M", m) for c, N in rows for m, M in pairwise(testing))
    yield longer_training([M for M in testing if M >= 400])
    for M in testing:
        if M < 400:
            yield replace(longer_training([M]), beyond=True)
    for axis, one, other in [
        ("c", grid[4, 100, 100], grid[2, 100, 100]),
        ("N", grid[4, 1600, 1600], grid[4, 100, 1600]),
    ]:
        yield Control(Comparison(f"an error that ignores {axis}", one, "=", other))
