"""``iccl.figures.inference_error``."""

from collections.abc import Callable
from typing import Any

import torch

from iccl.figures.style import Panel

from ..claims.inference_error import chapter
from ..plots import inference_error as plots
from ..plots.inference_error import ERROR, TESTING, TRAINING

__all__ = [
    "ERROR",
    "TESTING",
    "TRAINING",
    "Data",
    "accuracy",
    "error_map",
    "floor_explorer",
    "query_explorer",
    "two_terms",
]

Data = dict[str, Any]


def _zipped(keys: list[int], values: list[Any]) -> dict[int, Any]:
    return dict(zip(keys, values, strict=True))


def _grid(data: Data) -> plots.Grid:
    return _zipped(data["training"], [_zipped(data["testing"], row) for row in data["errors"]])


def _correction(data: Data, length: int) -> torch.Tensor:
    return data["shrinkage"][data["training"].index(length)].mean * torch.eye(5).double()


def floor_explorer(data: Data) -> Callable[[int], Panel]:
    page = chapter.experiments

    def draw(length: int) -> Panel:
        floor = page.floor(page.tasks, _correction(data, length))
        return plots.to_the_floor(
            _grid(data), length, floor, data["constants"][1], ylim=(0.0001, 0.2)
        )

    return draw


def accuracy(data: Data) -> Panel:
    series = {
        "error, $N$ = 25": data["errors"]["short"],
        "error, $N$ = 6,400": data["errors"]["long"],
        "accuracy lost by either": data["lost"],
    }
    return plots.distances({name: _zipped(data["lengths"], one) for name, one in series.items()})


def two_terms(in_training: Data, in_testing: Data, data: Data) -> list[Panel]:
    bias, noise = (_zipped(one["lengths"], one["errors"]) for one in (in_training, in_testing))
    return plots.two_terms(bias, noise, *data["constants"])


def error_map(data: Data) -> Panel:
    return plots.error_map(_grid(data), *data["constants"])


def query_explorer(data: Data) -> Callable[[int], Panel]:
    walk, G = chapter.experiments.walk, _correction(data, 400)
    return lambda length: plots.across_the_boundary(*walk(G, length), ylim=(0.0002, 0.5))
