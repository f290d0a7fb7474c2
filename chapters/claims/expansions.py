"""Claims of the chapter "Expansions for long prompts": the constants behind the paper's orders."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from scipy.special import chdtri, chndtrix
from torch import Tensor

from iccl import Estimate, FixedTask, GaussianMixtures
from iccl.asymptotics import Correction, leading_error, two_class_expansion
from iccl.claims import Comparison, slope

from .._chapter import Chapter, Checks, Control, needs
from ._comparisons import hardest
from ._shrinkage import (
    BECAUSE_NEXT_TERM,
    NEXT_TERM,
    REMAINDER,
    SECOND_TERM,
    entries,
    expansion,
    logit_moments,
    remainder,
)
from ._slopes import power_law

chapter = Chapter("expansions")

Series = dict[int, Estimate]  # by number of classes, or by length


def _span(classes: list[int]) -> str:
    return f"c = {min(classes):,} to {max(classes):,}"


def _crowded(dim: int) -> tuple[float, float]:
    """The limits of γ₁/c and E Var(a) for Λ = I, by quadrature over both norms and an angle."""
    needs(dim >= 2, "two dimensions or more")
    levels = (np.arange(120) + 0.5) / 120
    r2 = chdtri(dim, 1 - levels)[:, None]  # quantiles of χ², and below of noncentral χ²
    largest = np.sqrt(r2 * chndtrix(levels, dim, r2))[..., None]
    angle = np.pi * levels
    a = largest * np.cos(angle)  # the logit of a mean at that angle to the query
    pi = np.sin(angle) ** (dim - 2) * np.exp(a - largest)
    pi /= pi.sum(-1, keepdims=True)
    centred = a - (pi * a).sum(-1, keepdims=True)
    pull = dim**2 + 5 * dim + (pi * centred * a**2).sum(-1).mean() / 2
    variance = float((pi * centred**2).sum(-1).mean())
    return float(-pull / variance), variance


def limit_per_class(dim: int) -> float:
    """The limit of γ₁/c for Λ = I."""
    return _crowded(dim)[0]


def _leading(dim: int) -> dict[str, tuple[float, float]]:
    """Each term's B and p in the leading term's bound B c^p. Neither is fitted."""
    limit, variance = _crowded(dim)
    return {
        "1/N": (-limit * math.sqrt(variance) / 2, 1),
        "1/√M": (0.4 * (dim**2 + 5 * dim) ** 0.5, 0.5),
    }


def _under(term: str, found: Series, power: float, constant: float) -> Comparison:
    """The term over c^power against a constant, at the c where it is largest."""
    c = max(found, key=lambda c: found[c].mean / c**power)
    name = f"{term} term over c^{power:g}, largest at c = {c:,}"
    return Comparison(name, found[c] / c**power, "<=", constant)


@chapter.claim(
    "correction-constant",
    source="book",
    statement="For two classes N·G tends to the solution G₁ of the first-order equation, also "
    "when Λ is not diagonal.",
    prediction="At N = 10⁸ the trained N·G matches G₁ for Λ = I with d = 5, and in all four "
    "entries for Λ = [[2, 1], [1, 2]], where W is fitted with no symmetry imposed.",
)
def correction_constant(
    tasks: GaussianMixtures,
    long_N: int,
    constant: Estimate,
    tilted: GaussianMixtures,
    free_G: Correction,
    free_G1: Correction,
) -> Checks:
    first, second, noise = expansion(tasks)
    name, allowance = f"N·ΛG, d = {tasks.dim}, Λ = {noise:g} I", abs(second) / long_N
    plain = Comparison(name, noise * constant, "=", first, allowance=allowance, because=SECOND_TERM)
    free = entries(tilted, long_N, free_G, free_G1, "Λ not diagonal")
    yield plain
    yield from free
    yield Control(plain.against("W* = 2Λ⁻¹ + G, without the factor 2", first / 2))
    inverse = tilted.covariance.inverse()
    multiple = free[0].expected * float(inverse[0, 1] / inverse[0, 0])  # right in its first entry
    yield Control(free[1].against("G a multiple of Λ⁻¹", multiple))


def _shares(tasks: GaussianMixtures, found: Series) -> Series:
    """N·G over its limit, by N."""
    first, _, noise = expansion(tasks)
    return {N: G * (N * noise / first) for N, G in found.items()}


@chapter.claim(
    "correction-starts-late",
    source="book",
    statement="The 1/N regime starts late. With Λ = I and d = 2, N·G has less than half of its "
    "limit at N = 25, and less than three quarters at N = 100. At d = 5 it is less far behind.",
    prediction="The trained N·G falls short of its limit γ₁ by that much. At both d = 2 and 5 it "
    "is short of γ₁ up to N = 100, never beyond it, and matches γ₁ + γ₂/N from N = 400 on. At "
    "N = 25 and 50 its share of γ₁ is larger at d = 5.",
)
def correction_starts_late(
    plane: GaussianMixtures,
    in_plane: dict[int, Estimate],
    tasks: GaussianMixtures,
    short: dict[int, Estimate],
) -> Checks:
    needs(plane.dim < tasks.dim, "more dimensions in tasks than in plane")
    name, low, high = "N·G over its limit", _shares(plane, in_plane), _shares(tasks, short)
    for N, most in [(25, 0.5), (100, 0.75)]:
        yield Comparison(f"{name}, d = {plane.dim}, N = {N}", low[N], "<", most)
    for distribution, share in [(plane, low), (tasks, high)]:
        first, second, _ = expansion(distribution)
        at = {N: f"{name}, d = {distribution.dim}, N = {N:,}" for N in share}
        yield hardest(Comparison(at[N], share[N], "<", 1) for N in share if N <= 100)
        yield hardest(Comparison(at[N], share[N], "<=", 1) for N in share if N > 100)
        yield hardest(
            Comparison(
                f"{at[N]}, against two terms",
                share[N],
                "=",
                1 + second / first / N,
                allowance=2 * (second / first / N) ** 2,
                because="the third term, taken as twice what a geometric series would give",
            )
            for N in share
            if N >= 400
        )
    yield hardest(
        Comparison(f"{name}, N = {N}, d = {plane.dim} against {tasks.dim}", low[N], "<", high[N])
        for N in (25, 50)
    )
    yield Control(Comparison("the first order is exact at N = 100", low[100], "=", 1))
    yield Control(Comparison("a share that never grows", low[400], "=", low[25]))


@chapter.claim(
    "labels-hide-correction",
    source="book",
    statement="On long prompts the sampling error of W does not fall with N on drawn labels, falls "
    "as 1/√N on the posterior, and falls as 1/N with the control variate. So on a sample of fixed "
    "size, drawn labels hide G once N is large.",
    prediction="With Λ = I, d = 5 and 10,000 prompts, the three errors have slopes 0, −1/2 and −1 "
    "over N = 25,600 to 6,553,600. The first is under |G₁|/N up to N = 400 and over it from "
    "N = 1,600 on. The last is under it throughout.",
)
def labels_hide_correction(tasks: GaussianMixtures, stderrs: dict[str, Series]) -> Checks:
    first, _, noise = expansion(tasks)
    signal = {N: -first / noise / N for N in stderrs["drawn labels"]}
    # So long that the next term, of relative order ‖ΛG‖ < 0.001, needs no allowance.
    long = [N for N in signal if N >= 25_600]
    needs(len(long) > 1, "two lengths from 25,600 on")
    slopes = {way: slope(long, [found[N] for N in long]) for way, found in stderrs.items()}
    for way, expected in {"drawn labels": 0, "posterior": -0.5, "control variate": -1}.items():
        yield Comparison(f"slope of the sampling error, {way}", slopes[way], "=", expected)
    for way, side, lengths in [
        ("drawn labels", "<", [N for N in signal if N <= 400]),
        ("drawn labels", ">", [N for N in signal if N >= 1600]),
        ("control variate", "<", list(signal)),
    ]:
        if lengths:
            yield hardest(
                Comparison(f"{way} against |G₁|/N, N = {N:,}", stderrs[way][N], side, signal[N])
                for N in lengths
            )
    labels, posterior = slopes["drawn labels"], slopes["posterior"]
    yield Control(Comparison("labels as good as the posterior", labels, "=", -0.5))
    yield Control(Comparison("the posterior as good as the control variate", posterior, "=", -1))


@chapter.claim(
    "error-leading-term",
    source="book",
    statement="At a fixed query the two-class error is σ′(a) E|b + vZ| to leading order, for any "
    "means of equal norm and any query, however unlike those of training.",
    prediction="With Λ = I, d = 5, N = 1,600 and M = 10⁶, simulation matches the formula for a "
    "typical task, for means of norm 10, where training has about 2, and for a query far from "
    "both classes.",
)
def error_leading_term(
    cases: dict[str, FixedTask],
    case_G: Tensor,
    case_M: int,
    outcomes: dict[str, tuple[Estimate, float]],
    seed: int,
) -> Checks:
    needs(all(task.classes == 2 for task in cases.values()), "two classes")

    def matches(name: str) -> Comparison:
        simulated, formula = outcomes[name]
        bound = remainder(logit_moments(cases[name], case_G, seed), case_M)
        label = f"error, {name}"
        return Comparison(label, simulated, "=", formula, allowance=bound, because=REMAINDER)

    found = [matches(name) for name in outcomes]
    yield from found
    task = next(iter(cases.values()))
    # The same means centred on zero have u = 0, and the same a and b.
    means, limit = task.means - task.means.mean(0), 2 * torch.linalg.inv(task.covariance)
    centred = FixedTask(means, covariance=task.covariance, query=task.query)
    wrong = {"no bias b": (limit, task), "no noise from counts": (limit + 2 * case_G, centred)}
    for name, pair in wrong.items():
        predicted = leading_error(*pair, prompt_length=case_M, draws=2)
        yield Control(found[0].against(name, predicted.mean))


@chapter.claim(
    "classes-first-order",
    source="book",
    statement="For c classes W* = c(Λ⁻¹ + G), and N·G tends to the solution of the c-class "
    "first-order equation.",
    prediction="At N = 10⁸ the trained N·G matches the formula for c = 3 and 10 with Λ = I and "
    "d = 5, and in all four entries for c = 3 with Λ = [[2, 1], [1, 2]].",
)
def classes_first_order(
    dim: int,
    long_N: int,
    gammas: dict[int, tuple[Estimate, Estimate]],
    tilted_three: GaussianMixtures,
    tilted_G: Correction,
    tilted_G1: Correction,
) -> Checks:
    def matches(c: int) -> Comparison:
        name, (trained, formula) = f"N·G, c = {c}, Λ = I", gammas[c]
        slack = NEXT_TERM * formula.mean**2 / long_N
        return Comparison(name, trained, "=", formula, allowance=slack, because=BECAUSE_NEXT_TERM)

    yield from map(matches, gammas)
    setting = f"c = {tilted_three.classes}, Λ not diagonal"
    yield from entries(tilted_three, long_N, tilted_G, tilted_G1, setting)
    two, low, high = two_class_expansion(dim=dim)[0], min(gammas), max(gammas)
    yield Control(matches(low).against(f"the two-class constant, at c = {low}", two))
    scaled = high / 2 * two
    yield Control(matches(high).against(f"the two-class constant times c/2, at c = {high}", scaled))


@chapter.claim(
    "classes-correction-order",
    source="A",
    statement="For c classes G is O(c/N), the order reported for the paper.",
    prediction="With Λ = I and d = 5, the trained G for c = 10 has slope −1 over N = 25,600 to "
    "6,553,600. N·|G|/c stays under the first-order limit, a constant: in training up to c = 40 at "
    "N = 10⁸, where it matches the first-order formula, and by that formula alone up to "
    "c = 2,560.",
)
def classes_correction_order(
    dim: int, fixed_c: int, by_length: Series, formulas: Series, trained: Series
) -> Checks:
    name = f"slope of |G| against N, c = {fixed_c}"
    relative = {N: NEXT_TERM * G.mean for N, G in by_length.items()}
    in_length = power_law(name, by_length, -1, relative, BECAUSE_NEXT_TERM)
    yield in_length
    yield Control(in_length.against("slope −1/2", -0.5))
    limit = limit_per_class(dim)
    yield hardest(
        Comparison(f"trained N·|G|/c, c = {c}", -gamma / c, "<=", -limit)
        for c, gamma in trained.items()
    )
    for c, gamma in trained.items():
        yield Comparison(f"trained N·G against the formula, c = {c}", gamma, "=", formulas[c])
    bounded = {
        c: Comparison(f"first-order N·|G|/c, c = {c:,}", -gamma / c, "<=", -limit)
        for c, gamma in formulas.items()
    }
    yield hardest(bounded.values())
    before, last = sorted(bounded)[-2:]
    root = bounded[before].measured * math.sqrt(before / last)
    yield Control(bounded[last].against(f"O(√c/N), matched at c = {before:,}", root))


@chapter.claim(
    "classes-transient",
    source="book",
    statement="On long prompts in five dimensions, G grows faster than c over a few dozen classes. "
    "That is a transient: over thousands, the first-order term's exponent is smaller.",
    prediction="With Λ = I and d = 5, the N·G trained at N = 10⁸ has an exponent in c above 1.2 "
    "over c = 5 to 40, and the first-order N·G has one below 1.2 over c = 160 to 2,560.",
)
def classes_transient(trained: Series, formulas: Series, many: list[int]) -> Checks:
    few, found = list(trained), list(trained.values())
    early, late = slope(few, found), slope(many, [formulas[c] for c in many])
    yield Comparison(f"exponent over {_span(few)}", early, ">", 1.2)
    yield Comparison(f"exponent over {_span(many)}", late, "<", 1.2)
    yield Control(Comparison("exponent 1 from the start", early, "=", 1))
    yield Control(Comparison("the early exponent for ever", late, "=", early))


@chapter.claim(
    "classes-error-bound",
    source="A",
    statement="For c classes the inference error is O(c²/N + c^(3/2)/√M), the order reported for "
    "the paper.",
    prediction="With Λ = I and d = 5, each term is isolated at length 10⁸ and divided by its "
    "reported power of c. From c = 2 to 2,560 the ratio stays under a constant taken from the "
    "leading term. The first ratio rises from c = 2 to 5, and from c = 10 both fall at every "
    "step. No finite range can prove an order.",
)
def classes_error_bound(dim: int, many: list[int], terms: dict[str, Series]) -> Checks:
    def falls(term: str, power: float, b: int, c: int) -> Comparison:
        name = f"{term} term over c^{power:g}, c = {c:,} against {b:,}"
        return Comparison(name, terms[term][c] / c**power, "<", terms[term][b] / b**power)

    for term, (constant, ours) in _leading(dim).items():
        yield _under(term, terms[term], ours + 1, constant / 2)  # since c ≥ 2
        steps = pairwise(sorted(c for c in terms[term] if c >= 10))
        yield hardest(falls(term, ours + 1, b, c) for b, c in steps)
        wrong = falls(term, ours / 2, min(many), max(many))
        yield Control(replace(wrong, name=f"a {term} term of order c^{ours / 2:g}"))
    yield replace(falls("1/N", 2, 2, 5), relation=">")


@chapter.claim(
    "classes-error-sharper",
    source="book",
    statement="With Λ = I, to leading order the error averaged over tasks is O(c/N + √(c/M)): a "
    "factor c below the reported bound in each term. That rate of growth sets in late.",
    prediction="At d = 5, from c = 2 to 2,560, the two terms over c and over √c stay under the "
    "constants of the leading term's bound. Their exponents are over 1 and 1/2 for c = 5 to 40, "
    "and under 5/4 and 3/4 for c = 160 to 2,560.",
)
def classes_error_sharper(
    dim: int,
    few: list[int],
    many: list[int],
    terms: dict[str, Series],
    exponents: dict[str, list[Estimate]],
) -> Checks:
    for term, (constant, power) in _leading(dim).items():
        (early, late), name = exponents[term], f"exponent of the {term} term"
        yield _under(term, terms[term], power, constant)
        yield Comparison(f"{name}, {_span(few)}", early, ">", power)
        yield Comparison(f"{name}, {_span(many)}", late, "<", power + 0.25)
        wrong = _under(term, terms[term], power / 2, constant)
        yield Control(replace(wrong, name=f"a {term} term of order c^{power / 2:g}"))
