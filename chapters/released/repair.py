"""``iccl.figures.repair``."""

from typing import Any

from iccl.figures.style import Panel
from iccl.repair import OneLayerRepair

from .._chapter import experiments
from ..plots import repair as plots

__all__ = ["beside_depth", "boundaries", "descent", "ladder", "no_weight", "priors"]


def _curves(data: dict[str, Any], key: str = "errors") -> plots.Curves:
    return {name: dict(zip(data["lengths"], one, strict=True)) for name, one in data[key].items()}


def boundaries(ratio: float) -> list[Panel]:
    return plots.boundaries(*experiments("repair").one_prompt(ratio))


def no_weight(data: dict[str, Any]) -> Panel:
    return plots.no_weight(dict(zip(data["weights"], data["errors"], strict=True)), data["bound"])


def descent(data: dict[str, Any], step: int) -> list[Panel]:
    limit = experiments("repair").at_limit["by length"]
    size = {"dim": limit.dim, "classes": limit.classes}
    path = {
        one["step"]: (OneLayerRepair(**size, weight=one["W"], quadratic=one["A"]), one["error"])
        for one in data["path"]
    }
    return plots.descent(path, (limit, data["limit"]), data["paper"], step)


def ladder(data: dict[str, Any]) -> Panel:
    return plots.ladder(_curves(data), data["constants"])


def priors(data: dict[str, Any]) -> Panel:
    return plots.priors(_curves(data))


def beside_depth(data: dict[str, Any]) -> list[Panel]:
    norms, varying = _curves(data, "UnequalNorms"), _curves(data, "VaryingCovariance")
    return plots.beside_depth(norms, varying, data["floor"])
