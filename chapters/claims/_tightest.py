"""One line of a card for a whole grid of comparisons."""

from collections.abc import Iterable
from dataclasses import replace

from iccl.claims import Comparison

from .._chapter import needs


def tightest(grid: Iterable[Comparison]) -> Comparison:
    """The comparison that comes nearest to failing. It passes only if they all do."""
    return max(grid, key=lambda one: (not one.passes, one.miss / (one.tolerance or 1)))


def hardest(grid: Iterable[Comparison]) -> Comparison:
    """The same, with the size of the grid in its name."""
    cells = list(grid)
    needs(cells, "more than one point on each axis of its grid")
    worst = tightest(cells)
    return replace(worst, name=f"{worst.name} (hardest of {len(cells)})")
