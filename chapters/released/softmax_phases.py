"""``iccl.figures.softmax_phases``."""

from collections.abc import Mapping
from typing import Any

from iccl.figures import limits
from iccl.figures.style import Panel

from ..plots import softmax_phases as plots
from ..plots.softmax_phases import NUMERALS

__all__ = ["NUMERALS", "clock", "floors", "phases", "snapshot", "variants"]


def snapshot(data: Mapping[str, Any], law: str, step: int) -> tuple[Panel, Panel]:
    run, ylim = data["runs"][law], limits(0, [each["losses"] for each in data["runs"].values()])
    attention = run["attention"][data["steps"].index(step)]
    return plots.snapshot(run["losses"], attention, step, ylim=ylim)


def phases(story: Mapping[str, Any], *, dominant: bool, steps: int) -> tuple[Panel, Panel]:
    scores = story["own"], story["first"] if dominant else None, story["other"]
    return plots.over_phases(*scores, story["loss"], story["phases"], steps)


def clock(curves: Mapping[str, Any], times: Mapping[str, Any]) -> tuple[Panel, Panel]:
    steps = dict(zip(times["features"], times["steps"], strict=True))
    return plots.clock({int(K): loss for K, loss in curves.items()}, steps, level=0.05, eta=2)


def floors(data: Mapping[str, Any]) -> Panel:
    kinds = ("softmax", "linear")
    final = {kind: dict(zip(data["lengths"], data[kind], strict=True)) for kind in kinds}
    return plots.floors(final, K=8)


def variants(data: Mapping[str, Any]) -> Panel:
    return plots.variants(data, gamma=0.5)
