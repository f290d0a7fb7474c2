"""``iccl.figures.three_layers``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from iccl.figures.style import Panel

from ..claims.three_layers import chapter
from ..plots import three_layers as plots
from ..plots.three_layers import LOOKS

__all__ = [
    "LOOKS",
    "Data",
    "depths",
    "lengths",
    "log_odds",
    "plateaus",
    "ranking",
    "regions",
    "runs",
    "trends",
]

Data = dict[str, Any]


def runs(ax: Panel, x: ArrayLike, spreads: Sequence[Data], name: str, **options: Any) -> None:
    plots.runs(ax, dict(zip(np.asarray(x).tolist(), spreads, strict=True)), name, **options)


def regions(norm: float) -> list[Panel]:
    models, scenes = chapter.experiments.moving_mean([norm])
    return plots.regions(models, scenes, norm)


def _by_length(data: Data) -> plots.Grid:
    methods = data["methods"]
    return {
        (3, int(N), M): {name: found["lengths"][N][k] for name, found in methods.items()}
        for N in methods["LDA given Λ"]["lengths"]
        for k, M in enumerate(data["M"])
    }


def lengths(data: Data, N: int) -> Panel:
    return plots.lengths(_by_length(data), N)


def trends(data: Data) -> list[Panel]:
    by_classes = {
        (c, 100, 100): {name: found["classes"][k] for name, found in data["methods"].items()}
        for k, c in enumerate(data["c"])
    }
    return plots.trends(_by_length(data), by_classes)


def ranking(found: Data, title: str = "") -> Panel:
    return plots.ranking(found, title, xlim=(0, 0.23))


def depths(data: Data) -> list[Panel]:
    return plots.depths(
        {
            law: (
                dict(enumerate(found["depths"], 1)),
                {found["rival"]: torch.tensor(found["error"])},
            )
            for law, found in data.items()
        }
    )


def log_odds(data: Data) -> list[Panel]:
    return [
        plots.scatter(law, found["odds"]["3-layer"], name, odds)
        for law, found in data.items()
        for name, odds in found["odds"].items()
        if name != "3-layer"
    ]


def plateaus(data: Data) -> list[Panel]:
    return plots.plateaus({int(c): found for c, found in data.items()})
