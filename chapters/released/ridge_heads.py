"""``iccl.figures.ridge_heads``."""

from collections.abc import Mapping
from typing import Any

from iccl.figures.style import Panel

from ..plots import ridge_heads as plots

__all__ = ["conditioning", "convergence", "heads_needed", "large_runs", "other_ridge", "snapshot"]


def _pairs(keys: Any, values: Any) -> dict[Any, Any]:
    return dict(zip(keys, values, strict=False))


def snapshot(data: Mapping[str, Any], step: int) -> tuple[Panel, Panel]:
    answers = _pairs(data["steps"], data["predictions"])
    return plots.snapshot(answers, data["ridge"], 8, data["gap"], step)


def convergence(data: Mapping[str, Any]) -> Panel:
    return plots.convergence(data["gap"], data["few"], data["share"], heads=(64, 4))


def conditioning(data: Mapping[str, Any]) -> Panel:
    conditions = data["conditions"].items()
    return plots.conditioning({scale: _pairs(data["heads"], each) for scale, each in conditions})


def other_ridge(data: Mapping[str, Any]) -> Panel:
    return plots.other_ridge(_pairs(*data["measured"]), _pairs(*data["limit"]), m=1)  # keys are N/m


def heads_needed(data: Mapping[str, Any]) -> tuple[Panel, Panel]:
    gains = {int(N): _pairs(data["heads"], each) for N, each in data["decades"].items()}
    return plots.heads_needed(gains, enough=4)


def large_runs(gaps: Mapping[str, Any]) -> Panel:
    return plots.large_runs((int(H), gap) for H, gap in gaps.items())
