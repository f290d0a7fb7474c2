"""The path of gradient descent: its distance to the minimiser, and its test error."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from iccl._runtime import check_switches
from iccl.figures import style
from iccl.figures._data import limits, points
from iccl.figures.style import Given, Panel, add_legend, as_array, log_panel, measured, theory
from iccl.training.run import History, Run

__all__ = ["distance_panel", "learning_curves", "paths"]


def distance_panel(*, ax: Given | None = None, **settings: Any) -> Given | Panel:
    """Empty axes for the distance to the minimiser by step: a new panel, or ``ax``.

    `settings` go to :func:`~iccl.figures.style.panel`.
    """
    labels: dict[str, Any] = {"xlabel": "step $t$", "ylabel": r"distance $\|W_t - W^*\|$"}
    return log_panel("y", ax, **labels | settings)


def _add_path(ax: Axes, distance: ArrayLike, rate: float | None, name: str) -> None:
    """Draw some of a run's distances as points, and the predicted slope through the last."""
    values = as_array(distance).clip(1e-16)
    last = len(values) - 1
    steps = np.unique(np.linspace(0, last, 22).round().astype(int))
    measured(ax, steps, values[steps], name=name)
    if rate is not None and 0 < rate < 1:
        start = values[-1] / float(as_array(rate)) ** last
        style.guide(theory(ax, [0, last], [start, values[-1]], linewidth=0.9))


def paths(
    distances: Mapping[str, Any],
    rates: Mapping[str, float | None] | None = None,
    *,
    ax: Given | None = None,
    **settings: Any,
) -> Given | Panel:
    """Draw named runs' distances by step.

    Args:
        distances: For each name, the distance to the minimiser after each step.
        rates: The predicted factor per step, for the names that have one.
        ax: Any matplotlib axes to draw on, in place of a new panel.
        **settings: Passed to :func:`~iccl.figures.style.panel`.
    """
    axes = distance_panel(ax=ax, **settings)
    if "ylim" not in settings:  # keep in view what these axes, or those that share them, hold
        held = [each.dataLim for each in axes.get_shared_y_axes().get_siblings(axes)]
        axes.set_ylim(limits(distances, [(box.minposy, box.y1) for box in held], log=True))
    for name, distance in distances.items():
        _add_path(axes, distance, (rates or {}).get(name), name)
    slope = r"slope $\log\rho$"
    if any((rates or {}).values()) and slope not in axes.get_legend_handles_labels()[1]:
        theory(axes, [], [], label=slope, linewidth=0.9)
    add_legend(axes)
    return axes


def learning_curves(
    runs: Mapping[str, Run | History],
    *,
    legend: bool = True,
    ax: Given | None = None,
    **settings: Any,
) -> Given | Panel:
    """Draw named runs' test errors by step, with bars of two standard errors.

    Args:
        runs: Names, and runs that were trained with a :class:`~iccl.Watch`, or their histories.
        legend: Whether to name the runs.
        ax: Any matplotlib axes to draw on, in place of a new panel.
        **settings: Passed to :func:`~iccl.figures.style.panel`.
    """
    check_switches(legend=legend)
    if not isinstance(runs, Mapping) or not runs:
        raise ValueError('runs must name one run or more, as in {"encoder": run}.')
    curves = {}
    for name, run in runs.items():
        history = run.history if isinstance(run, Run) else run
        if not isinstance(history, History):
            raise TypeError(f"runs[{name!r}] is a {type(run).__name__}; pass a Run or its history.")
        if history.test_error is None:
            raise ValueError(
                f"runs[{name!r}] was not watched, so it has no test errors. Train it with "
                "watch=iccl.Watch(tasks, prompt_length=..., steps=...)."
            )
        if not history.test_error:
            raise ValueError(f"runs[{name!r}] ended before the first of its watch's steps.")
        curves[str(name)] = dict(sorted(history.test_error.items()))
    labels: dict[str, Any] = {"xlabel": "step $t$", "ylabel": "inference error TV"}
    if any(one.mean <= 0 for curve in curves.values() for one in curve.values()):
        labels["yscale"] = "linear"
    axes = log_panel("y", ax, **labels | settings)
    style.reserve_looks(axes, curves)
    for name, curve in curves.items():
        points(axes, list(curve), curve.values(), name=name, joined=True)
    if legend:
        add_legend(axes, below=ax is None and len(curves) > 3)
    return axes
