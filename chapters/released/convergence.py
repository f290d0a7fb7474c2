"""``iccl.figures.convergence``."""

from collections.abc import Mapping
from typing import Any

from iccl.figures import descent
from iccl.figures.descent import add_path, distance_panel, run_path
from iccl.figures.style import Panel

from ..plots import convergence as plots
from ..plots.convergence import entries

__all__ = ["add_path", "distance_panel", "entries", "paths", "run_path", "step_response"]


def paths(runs: Mapping[str, Mapping[str, Any]], **settings: Any) -> Panel:
    distances = {name: run["distance"] for name, run in runs.items()}
    return descent.paths(
        distances, {name: run.get("rate") for name, run in runs.items()}, **settings
    )


def step_response(path: Mapping[str, Any]) -> Panel:
    return plots.step_response(path["distance"], path["rate"], ylim=(1e-10, 10))
