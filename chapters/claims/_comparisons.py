"""Kinds of comparison that many judges make."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from iccl import Estimate
from iccl.claims import Comparison

from .._chapter import needs


def between(name: str, measured: Any, low: float, high: float) -> Iterator[Comparison]:
    """The measurement clears both ends of a range."""
    yield Comparison(f"{name}, from below", measured, ">", low)
    yield Comparison(f"{name}, from above", measured, "<", high)


def hardest(grid: Iterable[Comparison]) -> Comparison:
    """The comparison that comes nearest to failing. It passes only if they all do."""
    cells = list(grid)
    needs(cells, "more than one point on each axis of its grid")
    worst = max(cells, key=lambda one: (not one.passes, one.miss / (one.tolerance or 1)))
    return replace(worst, name=f"{worst.name} (hardest of {len(cells)})")


def throughout(
    name: str, found: Mapping[int, Estimate], relation: str, bound: float, **slack: Any
) -> Comparison:
    """The `hardest` of the same comparison at each test length."""
    needs(found, "longer prompts")
    return hardest(
        Comparison(f"{name}, M = {M:,}", one, relation, bound, **slack) for M, one in found.items()
    )
