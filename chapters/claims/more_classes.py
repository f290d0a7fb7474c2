"""Claims of the chapter "The price of more classes": G and the inference error against c."""

import math
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from scipy import stats

from iccl._runtime import derive_seed
from iccl.asymptotics import first_order_correction, two_class_expansion
from iccl.attention import OneLayerTransformer
from iccl.claims import Comparison, Evidence, claim, slope
from iccl.evaluation import Estimate, total_variation
from iccl.predictors import predict
from iccl.tasks import GaussianMixtures

from ._main_path import exact
from ._shrinkage import (
    BECAUSE_NEXT_TERM,
    DIM,
    NEXT_TERM,
    NOT_DIAGONAL,
    entries,
    errors,
    fresh,
    scaled,
    shrinkage,
    slope_allowance,
    trained_correction,
)

LONG = 10**8
FEW, MANY = [5, 10, 20, 40], [160, 640, 2560]
EVERY = [2, *FEW, *MANY]


@cache
def _formula(seed: int, classes: int, draws: int | None = None) -> Estimate:
    """γ₁ for Λ = I, from the first-order equation."""
    found = first_order_correction(
        GaussianMixtures(DIM, classes),
        draws=draws or max(1500, min(100_000, 1_500_000 // classes)),
        seed=derive_seed(seed, classes),
    )
    return Estimate(float(found.matrix[0, 0]), float(found.stderr[0, 0]))


def _trained(seed: int, classes: int) -> Estimate:
    """N·G for Λ = I, from training on long prompts."""
    return scaled(shrinkage(seed, LONG, 600_000 // classes, classes=classes), LONG)


def _limit_per_class() -> float:
    """The limit of γ₁/c for Λ = I, by quadrature over the means' norm r and the query's norm."""
    levels = (np.arange(120) + 0.5) / 120
    r2 = stats.chi2.ppf(levels, DIM)[:, None]
    kappa = np.sqrt(r2 * stats.ncx2.ppf(levels, DIM, r2))[..., None]
    angle = np.pi * levels
    a = kappa * np.cos(angle)  # the logit of a mean at that angle to the query
    pi = np.sin(angle) ** (DIM - 2) * np.exp(a - kappa)
    pi /= pi.sum(-1, keepdims=True)
    centred = a - (pi * a).sum(-1, keepdims=True)
    pull = DIM**2 + 5 * DIM + (pi * centred * a**2).sum(-1).mean() / 2
    return float(-pull / (pi * centred**2).sum(-1).mean())


@claim(
    "classes-first-order",
    source="book",
    chapter="more-classes",
    statement="For c classes W* = c(Λ⁻¹ + G), and N·G tends to the solution of the c-class "
    "first-order equation.",
    prediction="At N = 10⁸ the trained N·G matches the formula for c = 3 and 10 with Λ = I and "
    "d = 5, and for c = 3 with Λ = [[2, 1], [1, 2]].",
)
def classes_first_order(seed: int) -> Evidence:
    """Set the trained N·G beside the formula, which sees no prompt."""
    plain = []
    for c, size in [(3, 600_000), (10, 170_000)]:
        formula = _formula(seed, c, size)
        plain.append(
            Comparison(
                f"N·G, c = {c}, Λ = I",
                scaled(shrinkage(seed, LONG, size, classes=c), LONG),
                "=",
                formula,
                allowance=NEXT_TERM * formula.mean**2 / LONG,
                because=BECAUSE_NEXT_TERM,
            )
        )
    tasks = GaussianMixtures(2, 3, NOT_DIAGONAL)
    tilted = first_order_correction(tasks, draws=700_000, seed=seed)
    trained = trained_correction(tasks, LONG, 700_000, seed)
    matrix = entries(trained, (tilted.matrix, tilted.stderr), LONG, "c = 3, Λ not diagonal")[:2]
    two = two_class_expansion(dim=DIM)[0]
    return Evidence(
        comparisons=plain + matrix,
        controls=[
            plain[0].against("the two-class constant, at c = 3", two),
            plain[1].against("the two-class constant times c/2, at c = 10", 5 * two),
        ],
    )


@claim(
    "classes-correction-order",
    source="A",
    chapter="more-classes",
    statement="For c classes G is O(c/N), the order reported for the paper.",
    prediction="With Λ = I and d = 5, the trained G for c = 10 has slope −1 over N = 25,600 to "
    "6,553,600, and up to c = 2,560 the first-order N·|G|/c stays under its limit, a constant.",
)
def classes_correction_order(seed: int) -> Evidence:
    """Vary N by training, and c by the formula."""
    lengths = [25_600, 409_600, 6_553_600]
    found = [shrinkage(seed, N, 30_000, classes=10) for N in lengths]
    in_length = Comparison(
        "slope of |G| against N, c = 10",
        slope(lengths, found),
        "=",
        -1,
        allowance=slope_allowance(lengths, [NEXT_TERM * one.mean for one in found]),
        because=BECAUSE_NEXT_TERM,
    )
    limit = -_limit_per_class()
    bounded = [
        Comparison(f"N·|G|/c, c = {c:,}", scaled(_formula(seed, c), -1 / c), "<=", limit)
        for c in EVERY
    ]
    return Evidence(
        comparisons=[in_length, *bounded],
        controls=[
            in_length.against("slope −1/2", -0.5),
            bounded[-1].against("O(√c/N), matched at c = 640", bounded[-2].measured / 2),
        ],
        data={"classes": EVERY, "formula": [_formula(seed, c) for c in EVERY], "limit": -limit},
    )


@claim(
    "classes-transient",
    source="book",
    chapter="more-classes",
    statement="Over a few dozen classes G grows faster than c. That is a transient: over "
    "thousands of classes the exponent is smaller.",
    prediction="With Λ = I and d = 5, the trained N·G has an exponent in c above 1.2 over c = 5 to "
    "40, and the first-order N·G has one below 1.2 over c = 160 to 2,560.",
)
def classes_transient(seed: int) -> Evidence:
    """Fit an exponent to few classes and to many."""
    trained = [_trained(seed, c) for c in FEW]
    early, late = slope(FEW, trained), slope(MANY, [_formula(seed, c) for c in MANY])
    return Evidence(
        comparisons=[
            Comparison("exponent over c = 5 to 40", early, ">", 1.2),
            Comparison("exponent over c = 160 to 2,560", late, "<", 1.2),
        ],
        controls=[
            Comparison("exponent 1 from the start", early, "=", 1),
            Comparison("the early exponent for ever", late, "=", early),
        ],
        data={"classes": FEW, "trained": trained, "early": early, "late": late},
    )


@cache
def _terms(seed: int) -> dict[str, dict[int, Estimate]]:
    """N × the error on endless test prompts, and √M × the error of cΛ⁻¹, by number of classes."""
    bias, noise = {}, {}
    for c in EVERY:
        batch = fresh(seed, LONG, max(500, min(20_000, 300_000 // c)), classes=c)
        noise[c] = scaled(errors(batch, [Estimate(0, 0)])[0], math.sqrt(LONG))
        gamma = _trained(seed, c) if c in FEW else _formula(seed, c)
        assert batch.means is not None
        logits = (1 + gamma.mean / LONG) * batch.queries @ batch.means.mT  # those of M = ∞
        each = Estimate.of(LONG * total_variation(torch.softmax(logits, -1), batch.posterior)[:, 0])
        bias[c] = Estimate(
            each.mean, math.hypot(each.stderr, each.mean * gamma.stderr / gamma.mean)
        )
    return {"1/N": bias, "1/√M": noise}


def _exponent(seed: int, term: str, classes: list[int]) -> Estimate:
    return slope(classes, [_terms(seed)[term][c] for c in classes])


@claim(
    "classes-error-bound",
    source="A",
    chapter="more-classes",
    statement="For c classes the inference error is O(c²/N + c^(3/2)/√M), the order reported for "
    "the paper.",
    prediction="With Λ = I and d = 5, the exponents in c of the two terms, each isolated at length "
    "10⁸, are at most 2 and 3/2, both over c = 5 to 40 and over c = 160 to 2,560.",
)
def classes_error_bound(seed: int) -> Evidence:
    """Fit an exponent in c to each term."""
    comparisons = [
        Comparison(
            f"exponent of the {term} term, c = {classes[0]} to {classes[-1]:,}",
            _exponent(seed, term, classes),
            "<=",
            bound,
        )
        for term, bound in [("1/N", 2), ("1/√M", 1.5)]
        for classes in (FEW, MANY)
    ]
    return Evidence(
        comparisons=comparisons,
        controls=[
            comparisons[1].against("a 1/N term of order √c", 0.5),
            comparisons[3].against("a 1/√M term of order c^(1/4)", 0.25),
        ],
        data={
            "classes": EVERY,
            "terms": {term: list(found.values()) for term, found in _terms(seed).items()},
            "exponents": {
                term: [_exponent(seed, term, classes) for classes in (FEW, MANY)]
                for term in _terms(seed)
            },
        },
    )


@claim(
    "classes-error-sharper",
    source="book",
    chapter="more-classes",
    statement="To leading order the error averaged over tasks is O(c/N + √(c/M)): a factor c "
    "below the reported bound in each term.",
    prediction="With Λ = I and d = 5, √(M/c) × the error of cΛ⁻¹ stays under 0.4 √(d² + 5d) up to "
    "c = 2,560. Over c = 160 to 2,560 the two terms' exponents are under 5/4 and 3/4.",
)
def classes_error_sharper(seed: int) -> Evidence:
    """Check the explicit constant, and the exponents over many classes."""
    constant = 0.4 * math.sqrt(DIM**2 + 5 * DIM)
    bounded = [
        Comparison(f"√(M/c) × error, c = {c:,}", scaled(one, c**-0.5), "<=", constant)
        for c, one in _terms(seed)["1/√M"].items()
    ]
    exponents = [
        Comparison(f"exponent of the {term} term", _exponent(seed, term, MANY), "<", most)
        for term, most in [("1/N", 1.25), ("1/√M", 0.75)]
    ]
    controls = [
        Comparison("the 1/N term over c = 5 to 40", _exponent(seed, "1/N", FEW), "<", 1.25),
        Comparison("no factor √c, at c = 10", _terms(seed)["1/√M"][10], "<=", constant),
    ]
    return Evidence(comparisons=exponents + bounded, controls=controls)


@claim(
    "classes-error-trends",
    source="A",
    chapter="more-classes",
    statement="The one-layer model's inference error rises with c, and falls with N and with M.",
    prediction="With Λ = I and d = 5, the error at N = M = 100 rises along c = 2, 4, 8, 16, 32. At "
    "c = 8 and N = M = 1,600 it is smaller than with either length cut to 100.",
)
def classes_error_trends(seed: int) -> Evidence:
    """Train and test on a grid of everyday sizes."""
    classes, training = [2, 3, 4, 6, 8, 12, 16, 24, 32], [100, 1600]
    testing = [25, 100, 400, 1600, 6400, 25600]
    grid: dict[tuple[int, int, int], Estimate] = {}
    shrunk = []
    for c in classes:
        shrunk.append([shrinkage(seed, N, 120_000 // c, classes=c) for N in training])
        for M in testing:
            found = errors(fresh(seed, M, 40_000 // c, classes=c), shrunk[-1])
            grid |= {(c, N, M): one for N, one in zip(training, found, strict=True)}
    rising = [
        Comparison(f"error at c = {c}, against {b}", grid[c, 100, 100], ">", grid[b, 100, 100])
        for b, c in pairwise(classes[::2])
    ]
    falling = [
        Comparison(f"error at N = M = 1,600, against {name} = 100", grid[8, 1600, 1600], "<", other)
        for name, other in [("N", grid[8, 100, 1600]), ("M", grid[8, 1600, 100])]
    ]
    longer = grid[4, 1600, 1600], ">", grid[2, 100, 100]
    return Evidence(
        comparisons=rising + falling,
        controls=[Comparison("c = 4 on prompts 16 times as long, against c = 2", *longer)],
        data={
            "classes": classes,
            "training": training,
            "testing": testing,
            "shrinkage": shrunk,
            "errors": [[[grid[c, N, M] for M in testing] for N in training] for c in classes],
        },
    )


@claim(
    "classes-largest-difference",
    source="book",
    chapter="more-classes",
    statement="The largest difference over the classes equals the total variation for three "
    "classes, and is a little smaller for ten.",
    prediction="For the trained model with Λ = I, d = 5 and N = M = 100, the two agree on every "
    "prompt at c = 3. At c = 10 the largest difference is smaller on average, by under a fifth.",
)
def classes_largest_difference(seed: int) -> Evidence:
    """Measure the same answers in both ways."""
    total, excess = {}, {}
    for c in (3, 4, 10):
        beta = 1 + shrinkage(seed, 100, 120_000 // c, classes=c).mean
        model = OneLayerTransformer(dim=DIM, classes=c, weight=c * beta * torch.eye(DIM))
        batch = fresh(seed, 100, 20_000, classes=c)
        answers = predict(model, batch)
        total[c] = total_variation(answers, batch.posterior)[:, 0]
        excess[c] = total[c] - (answers - batch.posterior)[:, 0].abs().amax(-1)
    name = "total variation less the largest difference"
    beyond_a_fifth = Estimate.of(excess[10] - total[10] / 5)
    return Evidence(
        comparisons=[
            exact(f"{name}, at its greatest, c = 3", excess[3].abs().max()),
            Comparison(f"{name}, c = 10", Estimate.of(excess[10]), ">", 0),
            Comparison("the same, less a fifth of the total variation", beyond_a_fifth, "<", 0),
        ],
        controls=[exact("equal at c = 4 too", excess[4].abs().max())],
    )
