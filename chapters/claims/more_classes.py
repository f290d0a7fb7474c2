"""Claims of the chapter "The price of more classes": G and the inference error against c."""

import math
from itertools import pairwise

import numpy as np
from scipy import stats
from torch import Tensor

from iccl import Estimate, GaussianMixtures
from iccl.asymptotics import Correction, two_class_expansion
from iccl.claims import Comparison, Evidence, slope

from .._chapter import Chapter, needs
from ._exact import exact
from ._shrinkage import BECAUSE_NEXT_TERM, NEXT_TERM, entries
from ._slopes import slope_allowance

chapter = Chapter("more-classes")

Series = dict[int, Estimate]  # by number of classes, or by length


def _span(classes: list[int]) -> str:
    return f"c = {min(classes):,} to {max(classes):,}"


def limit_per_class(dim: int) -> float:
    """The limit of γ₁/c for Λ = I, by quadrature over the means' norm r and the query's norm."""
    needs(dim >= 2, "two dimensions or more")
    levels = (np.arange(120) + 0.5) / 120
    r2 = stats.chi2.ppf(levels, dim)[:, None]
    kappa = np.sqrt(r2 * stats.ncx2.ppf(levels, dim, r2))[..., None]
    angle = np.pi * levels
    a = kappa * np.cos(angle)  # the logit of a mean at that angle to the query
    pi = np.sin(angle) ** (dim - 2) * np.exp(a - kappa)
    pi /= pi.sum(-1, keepdims=True)
    centred = a - (pi * a).sum(-1, keepdims=True)
    pull = dim**2 + 5 * dim + (pi * centred * a**2).sum(-1).mean() / 2
    return float(-pull / (pi * centred**2).sum(-1).mean())


@chapter.claim(
    "classes-first-order",
    source="book",
    statement="For c classes W* = c(Λ⁻¹ + G), and N·G tends to the solution of the c-class "
    "first-order equation.",
    prediction="At N = 10⁸ the trained N·G matches the formula for c = 3 and 10 with Λ = I and "
    "d = 5, and for c = 3 with Λ = [[2, 1], [1, 2]].",
)
def classes_first_order(
    dim: int,
    long_N: int,
    gammas: dict[int, tuple[Estimate, Estimate]],
    tilted: GaussianMixtures,
    tilted_G: Correction,
    tilted_G1: Correction,
) -> Evidence:
    plain = {
        c: Comparison(
            f"N·G, c = {c}, Λ = I",
            trained,
            "=",
            formula,
            allowance=NEXT_TERM * formula.mean**2 / long_N,
            because=BECAUSE_NEXT_TERM,
        )
        for c, (trained, formula) in gammas.items()
    }
    setting = f"c = {tilted.classes}, Λ not diagonal"
    first_row = entries(tilted, long_N, tilted_G, tilted_G1, setting)[: tilted.dim]
    two, low, high = two_class_expansion(dim=dim)[0], min(plain), max(plain)
    return Evidence(
        comparisons=[*plain.values(), *first_row],
        controls=[
            plain[low].against(f"the two-class constant, at c = {low}", two),
            plain[high].against(f"the two-class constant times c/2, at c = {high}", high / 2 * two),
        ],
    )


@chapter.claim(
    "classes-correction-order",
    source="A",
    statement="For c classes G is O(c/N), the order reported for the paper.",
    prediction="With Λ = I and d = 5, the trained G for c = 10 has slope −1 over N = 25,600 to "
    "6,553,600, and up to c = 2,560 the first-order N·|G|/c stays under its limit, a constant.",
)
def classes_correction_order(
    dim: int, fixed_c: int, by_length: Series, formulas: Series
) -> Evidence:
    lengths, found = list(by_length), list(by_length.values())
    in_length = Comparison(
        f"slope of |G| against N, c = {fixed_c}",
        slope(lengths, found),
        "=",
        -1,
        allowance=slope_allowance(lengths, [NEXT_TERM * one.mean for one in found]),
        because=BECAUSE_NEXT_TERM,
    )
    limit = limit_per_class(dim)
    bounded = {
        c: Comparison(f"N·|G|/c, c = {c:,}", -gamma / c, "<=", -limit)
        for c, gamma in formulas.items()
    }
    before, last = sorted(bounded)[-2:]
    root = bounded[before].measured * math.sqrt(before / last)
    return Evidence(
        comparisons=[in_length, *bounded.values()],
        controls=[
            in_length.against("slope −1/2", -0.5),
            bounded[last].against(f"O(√c/N), matched at c = {before:,}", root),
        ],
        data={"classes": list(formulas), "formula": list(formulas.values()), "limit": limit},
    )


@chapter.claim(
    "classes-transient",
    source="book",
    statement="Over a few dozen classes G grows faster than c. That is a transient: over "
    "thousands of classes the exponent is smaller.",
    prediction="With Λ = I and d = 5, the trained N·G has an exponent in c above 1.2 over c = 5 to "
    "40, and the first-order N·G has one below 1.2 over c = 160 to 2,560.",
)
def classes_transient(trained: Series, formulas: Series, many: list[int]) -> Evidence:
    few, found = list(trained), list(trained.values())
    early, late = slope(few, found), slope(many, [formulas[c] for c in many])
    return Evidence(
        comparisons=[
            Comparison(f"exponent over {_span(few)}", early, ">", 1.2),
            Comparison(f"exponent over {_span(many)}", late, "<", 1.2),
        ],
        controls=[
            Comparison("exponent 1 from the start", early, "=", 1),
            Comparison("the early exponent for ever", late, "=", early),
        ],
        data={"classes": few, "trained": found, "early": early, "late": late},
    )


@chapter.claim(
    "classes-error-bound",
    source="A",
    statement="For c classes the inference error is O(c²/N + c^(3/2)/√M), the order reported for "
    "the paper.",
    prediction="With Λ = I and d = 5, the exponents in c of the two terms, each isolated at length "
    "10⁸, are at most 2 and 3/2, both over c = 5 to 40 and over c = 160 to 2,560.",
)
def classes_error_bound(
    few: list[int], many: list[int], terms: dict[str, Series], exponents: dict[str, list[Estimate]]
) -> Evidence:
    comparisons = [
        Comparison(f"exponent of the {term} term, {_span(classes)}", found, "<=", bound)
        for term, bound in [("1/N", 2), ("1/√M", 1.5)]
        for classes, found in zip((few, many), exponents[term], strict=True)
    ]
    return Evidence(
        comparisons=comparisons,
        controls=[
            comparisons[1].against("a 1/N term of order √c", 0.5),
            comparisons[3].against("a 1/√M term of order c^(1/4)", 0.25),
        ],
        data={
            "classes": list(terms["1/N"]),
            "terms": {term: list(found.values()) for term, found in terms.items()},
            "exponents": exponents,
        },
    )


@chapter.claim(
    "classes-error-sharper",
    source="book",
    statement="To leading order the error averaged over tasks is O(c/N + √(c/M)): a factor c "
    "below the reported bound in each term.",
    prediction="With Λ = I and d = 5, √(M/c) × the error of cΛ⁻¹ stays under 0.4 √(d² + 5d) up to "
    "c = 2,560. Over c = 160 to 2,560 the two terms' exponents are under 5/4 and 3/4.",
)
def classes_error_sharper(
    dim: int, few: list[int], terms: dict[str, Series], exponents: dict[str, list[Estimate]]
) -> Evidence:
    constant, noise = 0.4 * math.sqrt(dim**2 + 5 * dim), terms["1/√M"]
    bounded = [
        Comparison(f"√(M/c) × error, c = {c:,}", one / math.sqrt(c), "<=", constant)
        for c, one in noise.items()
    ]
    late = [
        Comparison(f"exponent of the {term} term", exponents[term][-1], "<", most)
        for term, most in [("1/N", 1.25), ("1/√M", 0.75)]
    ]
    near = min(noise, key=lambda c: abs(c - 10))
    controls = [
        Comparison(f"the 1/N term over {_span(few)}", exponents["1/N"][0], "<", 1.25),
        Comparison(f"no factor √c, at c = {near}", noise[near], "<=", constant),
    ]
    return Evidence(comparisons=late + bounded, controls=controls)


@chapter.claim(
    "classes-error-trends",
    source="A",
    statement="The one-layer model's inference error rises with c, and falls with N and with M.",
    prediction="With Λ = I and d = 5, the error at N = M = 100 rises along c = 2, 4, 8, 16, 32. At "
    "c = 8 and N = M = 1,600 it is smaller than with either length cut to 100.",
)
def classes_error_trends(trends: dict[int, tuple[Series, dict[int, Series]]]) -> Evidence:
    errors = {c: found for c, (_, found) in trends.items()}
    grid = {(c, N, M): e for c in errors for N, row in errors[c].items() for M, e in row.items()}
    wanted = {(c, N, M) for c in (2, 4, 8) for N in (100, 1600) for M in (100, 1600)}
    needs(wanted <= grid.keys(), "c = 2, 4 and 8, each with N and M of 100 and 1,600")
    rising = [
        Comparison(f"error at c = {c}, against {b}", grid[c, 100, 100], ">", grid[b, 100, 100])
        for b, c in pairwise(sorted(c for c in trends if math.log2(c).is_integer()))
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
            "classes": list(trends),
            "training": list(errors[2]),
            "testing": list(errors[2][100]),
            "shrinkage": [list(shrunk.values()) for shrunk, _ in trends.values()],
            "errors": [[list(row.values()) for row in one.values()] for one in errors.values()],
        },
    )


@chapter.claim(
    "classes-largest-difference",
    source="book",
    statement="The largest difference over the classes equals the total variation for three "
    "classes, and is a little smaller for ten.",
    prediction="For the trained model with Λ = I, d = 5 and N = M = 100, the two agree on every "
    "prompt at c = 3. At c = 10 the largest difference is smaller on average, by under a fifth.",
)
def classes_largest_difference(distances: dict[int, tuple[Tensor, Tensor]]) -> Evidence:
    excess = {c: total - largest for c, (total, largest) in distances.items()}
    name = "total variation less the largest difference"
    beyond_a_fifth = Estimate.of(excess[10] - distances[10][0] / 5)
    return Evidence(
        comparisons=[
            exact(f"{name}, at its greatest, c = 3", excess[3].abs().max()),
            Comparison(f"{name}, c = 10", Estimate.of(excess[10]), ">", 0),
            Comparison("the same, less a fifth of the total variation", beyond_a_fifth, "<", 0),
        ],
        controls=[exact("equal at c = 4 too", excess[4].abs().max())],
    )
