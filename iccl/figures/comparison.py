"""Any predictors' error or accuracy against the length of the test prompt."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from iccl import _checks as check
from iccl._runtime import check_switches
from iccl.batches import TaskLaw
from iccl.estimate import Estimate
from iccl.evaluation import compare
from iccl.figures.style import Given, Panel, add_legend, log_panel, measured, panel, reserve_looks
from iccl.predictors import AnyPredictor

__all__ = ["by_length", "plot_by_length"]

_LABELS = {"error": "inference error TV", "accuracy": "accuracy"}


def plot_by_length(
    lengths: Sequence[int],
    series: Mapping[str, Sequence[Estimate]],
    *,
    score: str = "error",
    legend: bool = True,
    ax: Given | None = None,
    **settings: Any,
) -> Given | Panel:
    """Draw measured scores: `series` gives each name an estimate for each of the `lengths`.

    The other arguments are those of :func:`by_length`.
    """
    check.choice("score", score, list(_LABELS))
    check_switches(legend=legend)
    for name, estimates in series.items():
        if len(estimates) != len(lengths):
            raise ValueError(
                f"series[{name!r}] has {len(estimates)} estimates; pass one for each of "
                f"lengths={list(lengths)}."
            )
    positive = all(one.mean > 0 for estimates in series.values() for one in estimates)
    labels: dict[str, Any] = {"xlabel": "test prompt length $M$", "ylabel": _LABELS[score]}
    axes = log_panel("xy" if score == "error" and positive else "x", ax, **labels | settings)
    reserve_looks(axes, series)
    for name, estimates in series.items():
        means, errors = [one.mean for one in estimates], [one.stderr for one in estimates]
        measured(axes, lengths, means, errors, name=name, joined=True)
    if legend:
        add_legend(axes, below=ax is None and len(series) > 3)
    return axes


def by_length(
    predictors: Mapping[str, AnyPredictor],
    tasks: TaskLaw,
    *,
    lengths: Iterable[int] = (10, 25, 100, 400, 1600),
    score: str = "error",
    seed: int = 0,
    prompts: int = 2000,
    queries: int = 1,
    legend: bool = True,
    ax: Given | None = None,
    **settings: Any,
) -> Given | Panel:
    """Score named predictors on the same prompts at each length, and draw them with error bars.

    Args:
        predictors: Names and predictors. A name in ``style.METHODS`` keeps its colour.
        tasks: The tasks to test on.
        lengths: The test lengths M.
        score: ``"error"``, the total variation to the true posterior, or ``"accuracy"``.
        seed: Fixes the prompts.
        prompts: How many to draw at each length.
        queries: Queries for each prompt.
        legend: Whether to name the series.
        ax: Any matplotlib axes to draw on, in place of a new panel.
        **settings: Passed to :func:`~iccl.figures.style.panel`: ``title``, ``ylim`` and so on.

    Returns:
        The axes, to draw on further and to hand to :func:`~iccl.figures.display.show`.
    """
    check.choice("score", score, list(_LABELS))
    check_switches(legend=legend)
    listed = (
        sorted(check.whole("lengths", M) for M in lengths) if isinstance(lengths, Iterable) else []
    )
    if not listed:
        raise ValueError(f"lengths={lengths!r} lists no lengths; pass some, such as [10, 100].")
    if ax is not None:
        panel(ax=ax)  # refuses what is no Axes, before the work
    results = [
        compare(predictors, tasks, prompt_length=M, seed=seed, prompts=prompts, queries=queries)
        for M in listed
    ]
    series = {name: [getattr(one, score)[name] for one in results] for name in predictors}
    return plot_by_length(listed, series, score=score, legend=legend, ax=ax, **settings)
