"""The figure that `iccl train --out` saves."""

from collections.abc import Mapping, Sequence
from typing import Any

from iccl.estimate import Estimate
from iccl.figures._raster import png, rasterise, sheet
from iccl.figures.comparison import plot_by_length
from iccl.figures.descent import paths
from iccl.figures.style import BLUE, Panel, as_array, figures_of, panel
from iccl.training.run import Run


def training_report(
    run: Run, errors: Sequence[Mapping[str, Any]], names: Mapping[str, str]
) -> bytes:
    """A PNG of the run's path beside the report's errors, whose keys `names` turns into labels."""
    series = {name: [Estimate(**row[key]) for row in errors] for key, name in names.items()}
    panels = [_run_path(run), plot_by_length([row["prompt_length"] for row in errors], series)]
    return png(sheet(map(rasterise, figures_of(panels))))


def _run_path(run: Run) -> Panel:
    """One run's distance to its minimiser, or its loss if it did not descend towards one."""
    if run.history.distance is None or run.rate_predicted is None:
        ax = panel("step $t$", "training loss")
        loss = as_array(run.history.loss)
        ax.plot(loss, color=BLUE, linewidth=0.7, marker=".", markersize=2)
    else:
        ax = paths({"measured": run.history.distance}, {"measured": run.rate_predicted})
        low, high = ax.get_ylim()
        ax.set_ylim(min(low, high / 10), high)  # so that a slow run looks slow
    ax.locator_params("x", integer=True)
    return ax
