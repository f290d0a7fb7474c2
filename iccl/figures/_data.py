"""Let the results decide a panel: its points, its limits, or the reason that it is empty."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from iccl._runtime import check_switches
from iccl.figures.style import INK, Given, Panel, as_array, measured, panel, takes_ax

if TYPE_CHECKING:  # drawing needs no torch
    from iccl.estimate import Estimate


@takes_ax
def points(
    axes: Axes, x: ArrayLike, estimates: Iterable["Estimate"], times: ArrayLike = 1, **options: Any
) -> None:
    """Draw `estimates`, multiplied by `times`, with their error bars.

    The other arguments are those of :func:`measured`.
    """
    mean, stderr = np.array([(one.mean, one.stderr) for one in estimates]).T
    factor = as_array(times)
    measured(axes, x, mean * factor, stderr * np.abs(factor), **options)


def _numbers(value: Any) -> Iterator[float]:
    if hasattr(value, "stderr"):
        yield from (value.mean + bars * value.stderr for bars in (-2, 0, 2))
    elif hasattr(value, "tolist"):
        yield from _numbers(value.tolist())
    elif isinstance(value, Iterable) and not isinstance(value, str):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _numbers(each)
    else:
        yield float(value)


def limits(*values: Any, log: bool = False, margin: float = 0.06) -> tuple[float, float]:
    """Limits for an axis that must hold all these values. Pass every frame's, to steady a slider.

    Args:
        *values: Numbers, arrays and estimates with their bars, nested in lists or dictionaries.
            What is not finite is left out.
        log: Whether the axis is logarithmic. What is not positive is then left out too.
        margin: The room left at each end, as a share of the range.
    """
    check_switches(log=log)
    found = np.array(list(_numbers(values)))
    found = found[np.isfinite(found) & (found > (0 if log else -np.inf))]
    if not found.size:
        wanted = "finite and positive" if log else "finite"
        raise ValueError(f"No value is {wanted}, so the axis has no limits.")
    found = np.log10(found) if log else found
    room = margin * (np.ptp(found) or abs(found[0]) or 1)
    low, high = float(found.min() - room), float(found.max() + room)
    return (10**low, 10**high) if log else (low, high)


def notice(text: str, *, ax: Given | None = None) -> Given | Panel:
    """A panel, or the axes `ax`, with a `text` that says why there is nothing to draw."""
    axes = panel(size="short", grid=False, ax=ax)
    axes.set_axis_off()
    middle: dict[str, Any] = {"ha": "center", "va": "center", "transform": axes.transAxes}
    axes.text(0.5, 0.5, textwrap.fill(text, 42), fontsize=9.5, color=INK, **middle)
    return axes
