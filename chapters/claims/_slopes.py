"""Log-log slopes against their predictions, with an allowance for the next term."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from iccl import Estimate
from iccl.claims import Comparison, slope

from .._chapter import needs

#: Errors by method, and then by length.
Errors = dict[str, dict[int, Estimate]]
BECAUSE_KAPPA = "the error's next term, of relative size κ/M, with κ measured at M = 25 and 100"


def slope_allowance(x: Sequence[float], relative: Sequence[float]) -> float:
    """The most that relative errors of these sizes can move a log-log slope."""
    centred = np.log(x) - np.log(x).mean()
    return float(np.abs(centred) @ np.abs(relative) / (centred @ centred))


def power_law(
    name: str,
    found: Mapping[int, Estimate],
    power: float,
    errors: Mapping[int, float],
    because: str,
) -> Comparison:
    """The log-log slope of `found` against `power`, allowing for these relative `errors`.

    It is taken over the lengths that `errors` holds.
    """
    lengths = list(errors)
    measured = slope(lengths, [found[length] for length in lengths])
    allowance = slope_allowance(lengths, list(errors.values()))
    return Comparison(name, measured, "=", power, allowance=allowance, because=because)


def next_term(at_25: Estimate, at_100: Estimate) -> float:
    """|κ| in the error K(1 + κ/M)/√M, from its values at M = 25 and 100."""
    u = 2 * at_100.mean / at_25.mean
    return abs(100 * (1 - u) / (4 * u - 1))


def root_law(name: str, errors: Mapping[int, Estimate]) -> Comparison:
    """The slope from M = 1,600 on against −1/2, for independent errors by length."""
    lengths = [M for M in errors if M >= 1600]
    needs({25, 100} <= errors.keys() and len(lengths) > 1, "M = 25, 100 and two from 1,600 on")
    kappa = next_term(errors[25], errors[100])
    return power_law(name, errors, -0.5, {M: kappa / M for M in lengths}, BECAUSE_KAPPA)


def root_constant(name: str, errors: Mapping[int, Estimate], M: int, B: Estimate) -> Comparison:
    """√M times the error at the length M, against the predicted constant B."""
    scaled, allowance = math.sqrt(M) * errors[M], B.mean * next_term(errors[25], errors[100]) / M
    return Comparison(name, scaled, "=", B, allowance=allowance, because=BECAUSE_KAPPA)


def levels_off(law: Comparison) -> Comparison:
    """The slope of a `root_law` is nearly flat."""
    return Comparison(law.name, law.measured, ">", -0.1, stderr=law.stderr)
