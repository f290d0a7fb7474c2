"""Claims of the chapter "Where descent ends": the limit loss, and G for two classes."""

import torch
from torch.nn.functional import softplus

from iccl._runtime import derive_seed
from iccl.asymptotics import first_order_correction, two_class_expansion
from iccl.claims import Comparison, Evidence, claim, slope
from iccl.evaluation import Estimate
from iccl.tasks import GaussianMixtures
from iccl.training.objective import Objective
from iccl.training.train import train

from ._shrinkage import (
    DIM,
    ENDLESS,
    NOT_DIAGONAL,
    entries,
    logit_moments,
    scaled,
    shrinkage,
    slope_allowance,
    trained_correction,
)

LONG = 1_000_000
SECOND_TERM = "the term γ₂/N² of G, computed by quadrature"


@claim(
    "limit-loss",
    source="A",
    chapter="minimiser",
    statement="As N grows, the two-class loss tends pointwise to a loss whose minimiser is 2Λ⁻¹.",
    prediction="With d = 2 and Λ = [[2, 1], [1, 2]], the gap between the two losses at the "
    "unremarkable W = [[1, 0.5], [−0.3, 1]] is R(W)/N, and all of W, fitted to drawn labels on "
    "endless prompts, is 2Λ⁻¹.",
)
def limit_loss(seed: int) -> Evidence:
    """Compare the loss with its limit on the same tasks and queries, then minimise the limit."""
    tasks, W = GaussianMixtures(2, 2, NOT_DIAGONAL), torch.tensor([[1, 0.5], [-0.3, 1]]).double()
    gaps = []
    for N in (100, 1600):
        batch = tasks.sample_summary(prompts=200_000, prompt_length=N, seed=derive_seed(seed, N))
        mean, from_noise, from_counts = logit_moments(batch, W, tasks.covariance)
        z = ((batch.sums[:, 1] - batch.sums[:, 0]) / N * (batch.queries[:, 0] @ W.T)).sum(-1)
        # The tangent has mean zero given the task and the query: leaving it out only cuts noise.
        gap = N * (softplus(z) - softplus(mean) - mean.sigmoid() * (z - mean))
        bend, variance = mean.sigmoid() * (-mean).sigmoid(), from_noise + from_counts
        gaps.append(
            Comparison(
                f"N × (loss − limit loss), N = {N:,}",
                gap.mean(),
                "=",
                (N * bend * variance / 2).mean(),
                stderr=Estimate.of(gap - N * bend * variance / 2).stderr,
                allowance=float((N * bend * (1 - 6 * bend) * variance**2 / 8).abs().mean()),
                because="the next Taylor term, σ‴ × variance² / 8",
            )
        )
    controls = [gaps[-1].against("class counts fixed", float((N * bend * from_noise / 2).mean()))]
    limit = 2 * torch.linalg.inv(tasks.covariance)
    run = train(
        tasks, prompt_length=ENDLESS, prompts=100_000, target="labels", method="newton", seed=seed
    )
    assert run.weight_stderr is not None
    weights = [
        Comparison(
            f"W[{i}, {j}] on endless prompts",
            Estimate(float(run.weight[i, j]), float(run.weight_stderr[i, j])),
            "=",
            limit[i, j],
        )
        for i in range(2)
        for j in range(2)
    ]
    controls.append(weights[0].against("Λ⁻¹, without the factor 2", float(limit[0, 0]) / 2))
    return Evidence(comparisons=gaps + weights, controls=controls)


@claim(
    "correction-slope",
    source="A",
    chapter="minimiser",
    statement="For two classes W* = 2(Λ⁻¹ + G), and G is O(1/N).",
    prediction="The order is attained: with Λ = I and d = 5, log |G| against log N has slope −1 "
    "over N = 1,600 to 25,600.",
)
def correction_slope(seed: int) -> Evidence:
    """Train at five lengths."""
    lengths = [1600 * 2**k for k in range(5)]
    found = [shrinkage(seed, N, 300_000) for N in lengths]
    first, second = two_class_expansion(dim=DIM)
    main = Comparison(
        "slope of |G| against N",
        slope(lengths, found),
        "=",
        -1,
        allowance=slope_allowance(lengths, [second / first / N for N in lengths]),
        because=SECOND_TERM,
    )
    return Evidence(
        comparisons=[main],
        controls=[main.against("slope −1/2", -0.5), main.against("slope −0.85", -0.85)],
        data={"lengths": lengths, "shrinkage": found},
    )


def _against_quadrature(seed: int, prompts: int, dim: int, noise: float) -> Comparison:
    first, second = two_class_expansion(dim=dim, noise=noise)
    return Comparison(
        f"N·ΛG, d = {dim}, Λ = {noise:g} I",
        scaled(shrinkage(seed, LONG, prompts, dim=dim, noise=noise), LONG),
        "=",
        first,
        allowance=abs(second) / LONG,
        because=SECOND_TERM,
    )


@claim(
    "correction-constant",
    source="book",
    chapter="minimiser",
    statement="For two classes N·G tends to the solution G₁ of the first-order equation, also "
    "when Λ is not diagonal.",
    prediction="At N = 1,000,000 the trained N·G matches G₁ for Λ = I with d = 5, and in all four "
    "entries for Λ = [[2, 1], [1, 2]], where W is fitted with no symmetry imposed.",
)
def correction_constant(seed: int) -> Evidence:
    """Set the trained N·G beside the formula, which sees no prompt."""
    plain = _against_quadrature(seed, 800_000, DIM, 1)
    tasks = GaussianMixtures(2, 2, NOT_DIAGONAL)
    formula = first_order_correction(tasks, draws=1_600_000, seed=seed)
    trained = trained_correction(tasks, LONG, 1_600_000, seed, use_symmetry=False)
    tilted = entries(trained, (formula.matrix, formula.stderr), LONG, "Λ not diagonal")
    # The multiple of Λ⁻¹ that has the right diagonal has half of it, negated, off the diagonal.
    return Evidence(
        comparisons=[plain, *tilted],
        controls=[
            plain.against("W* = 2Λ⁻¹ + G, without the factor 2", plain.expected / 2),
            tilted[1].against("G a multiple of Λ⁻¹", -tilted[0].expected / 2),
        ],
    )


@claim(
    "correction-starts-late",
    source="book",
    chapter="minimiser",
    statement="The 1/N regime starts late: at d = 2, N·G has less than half of its limit at "
    "N = 25, and less than three quarters at N = 100.",
    prediction="With Λ = I and d = 2, the trained N·G falls short of its limit γ₁ by that much, "
    "and from N = 1,600 on it matches γ₁ + γ₂/N.",
)
def correction_starts_late(seed: int) -> Evidence:
    """Train from short prompts to long ones."""
    lengths = [25, 50, 100, 200, 400, 1600, 6400, 25600]
    found = {N: shrinkage(seed, N, 400_000 if N == 100 else 200_000, dim=2) for N in lengths}
    first, second = two_class_expansion(dim=2)
    share = {N: scaled(found[N], N / first) for N in lengths}
    early = [
        Comparison(f"N·G over its limit, N = {N}", share[N], "<", most)
        for N, most in [(25, 0.5), (100, 0.75)]
    ]
    late = [
        Comparison(
            f"N·G over its limit, N = {N:,}",
            share[N],
            "=",
            1 + second / first / N,
            allowance=2 * (second / first / N) ** 2,
            because="the third term, taken as twice what a geometric series would give",
        )
        for N in (1600, 25600)
    ]
    control = Comparison("under three quarters at N = 400 too", share[400], "<", 0.75)
    short = [25, 50, 100, 200, 400, 800]
    return Evidence(
        comparisons=early + late,
        controls=[control],
        data={
            "2": {"lengths": lengths, "shrinkage": list(found.values())},
            "5": {"lengths": short, "shrinkage": [shrinkage(seed, N, 60_000) for N in short]},
        },
    )


@claim(
    "correction-not-monotone",
    source="book",
    chapter="minimiser",
    statement="The relative shrinkage is monotone neither in the noise nor in the dimension: "
    "it is least in between.",
    prediction="With Λ = sI, the trained N·sG at N = 1,000,000 matches quadrature for d = 2, 10 "
    "and 20 at s = 1 and for s = ¼, 1, 4 and 16 at d = 5. Its size is larger at s = ¼ and 16 "
    "than at s = 4, and at d = 2 than at d = 10; by quadrature it is larger at d = 20 too.",
)
def correction_not_monotone(seed: int) -> Evidence:
    """Train in seven settings, and compare with quadrature."""
    by_dim = {d: _against_quadrature(seed, 200_000, d, 1) for d in (2, 10, 20)}
    by_noise = {s: _against_quadrature(seed, 200_000, DIM, s) for s in (0.25, 4, 16)}
    by_dim[DIM] = by_noise[1] = _against_quadrature(seed, 800_000, DIM, 1)

    def value(one: Comparison) -> Estimate:
        return Estimate(one.measured, one.stderr)

    orders = [
        Comparison("N·ΛG at s = ¼, against s = 4", value(by_noise[0.25]), "<", value(by_noise[4])),
        Comparison("N·ΛG at s = 16, against s = 4", value(by_noise[16]), "<", value(by_noise[4])),
        Comparison("N·ΛG at d = 2, against d = 10", value(by_dim[2]), "<", by_dim[10].expected),
        Comparison("γ₁ at d = 20, against d = 10", by_dim[20].expected, "<", by_dim[10].expected),
    ]
    return Evidence(
        comparisons=[*by_noise.values(), *(by_dim[d] for d in (2, 10, 20)), *orders],
        controls=[
            by_noise[4].against("shrinkage in proportion to s", by_noise[16].expected / 4),
            by_noise[16].against("shrinkage that ignores s", by_noise[4].expected),
        ],
        data={
            "dims": list(by_dim),
            "by_dim": [value(one) for one in by_dim.values()],
            "noises": list(by_noise),
            "by_noise": [value(one) for one in by_noise.values()],
        },
    )


@claim(
    "labels-hide-correction",
    source="book",
    chapter="minimiser",
    statement="The sampling error of W does not fall with N on drawn labels, falls as 1/√N on the "
    "posterior, and falls as 1/N with the control variate. So drawn labels hide G.",
    prediction="With Λ = I, d = 5 and 10,000 prompts, the three errors have slopes 0, −1/2 and −1 "
    "over N = 1,600 to 102,400, and from N = 1,600 on the first is larger than G itself.",
)
def labels_hide_correction(seed: int) -> Evidence:
    """Fit the same samples in three ways."""
    tasks, lengths = GaussianMixtures(DIM, 2), [100, 400, 1600, 6400, 25600, 102400]
    eye = tasks.covariance
    ways = {
        "drawn labels": ("labels", None, 0.0),
        "posterior": ("posterior", None, -0.5),
        "control variate": ("posterior", eye, -1.0),
    }
    noise: dict[str, list[Estimate]] = {way: [] for way in ways}
    for N in lengths:
        samples = [
            tasks.sample_summary(prompts=10_000, prompt_length=N, seed=derive_seed(seed, N, k))
            for k in range(10 if N >= 1600 else 3)
        ]
        for way, (target, control, _) in ways.items():
            fits = [
                Objective(one, target=target, symmetry=eye, control_variate=control)
                for one in samples
            ]
            noise[way].append(Estimate.of([f.solve(start=2 * eye).stderr[0, 0] / 2 for f in fits]))
    first, _ = two_class_expansion(dim=DIM)
    slopes = [
        Comparison(
            f"slope of the sampling error, {way}",
            slope(lengths[2:], noise[way][2:]),
            "=",
            expected,
            allowance=slope_allowance(lengths[2:], [10 * first / N for N in lengths[2:]]),
            because="the next term, of relative order ‖ΛG‖; ten times that is allowed",
        )
        for way, (_, _, expected) in ways.items()
    ]
    hidden = Comparison(
        "sampling error on labels against |G|, N = 1,600",
        noise["drawn labels"][2],
        ">",
        -first / 1600,
    )
    return Evidence(
        comparisons=[*slopes, hidden],
        controls=[
            slopes[0].against("labels as good as the posterior", -0.5),
            slopes[1].against("the posterior as good as the control variate", -1),
        ],
        data={"lengths": lengths, "noise": noise},
    )
