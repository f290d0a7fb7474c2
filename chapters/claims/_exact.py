"""Comparisons that have no Monte Carlo error."""

from typing import Any

from iccl.claims import Comparison


def exact(name: str, gap: Any, relation: str = "=", expected: Any = 0) -> Comparison:
    """A comparison that only rounding can disturb."""
    return Comparison(name, gap, relation, expected, allowance=1e-10, because="rounding in float64")
