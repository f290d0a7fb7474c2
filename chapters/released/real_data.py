"""``iccl.figures.real_data``."""

from typing import Any

from iccl.figures.style import Panel

from ..claims.real_data import chapter
from ..plots import real_data as plots

__all__ = ["SETS", "SHOTS", "by_shots", "by_shrinkage", "digits", "distances", "luck"]

SETS = ("digits", "wine", "breast cancer")
SHOTS = (1, 5, 20)


def _by_position(positions: Any, lists: dict[str, list[Any]]) -> dict[Any, dict[str, Any]]:
    return {at: {key: own[i] for key, own in lists.items()} for i, at in enumerate(positions)}


def digits() -> list[Panel]:
    page = chapter.experiments
    return [plots.images(page.old, "pre-training"), plots.images(page.new, "testing")]


def by_shots(data: dict[str, Any], name: str) -> list[Panel]:
    scores = {
        own: {n: {m: _by_position(SHOTS, found)[n] for m, found in methods.items()} for n in SHOTS}
        for own, methods in data.items()
    }
    return plots.by_shots(scores, name)


def by_shrinkage(data: dict[str, Any], shrinkage: float) -> list[Panel]:
    page = chapter.experiments
    curves = {name: _by_position(data["shrinkages"], data[name]) for name in page.tests}
    weights = plots.weights(page.new, page.learned_covariance(page.seen, shrinkage))
    return [*plots.by_shrinkage(curves, page.tests, shrinkage), weights]


def luck() -> list[list[str]]:
    return plots.luck_rows(chapter.experiments.luck)


def distances(data: dict[str, Any], name: str) -> Panel:
    found = data[name]
    return plots.distances(found["distances"], found["rank"], chapter.experiments.sets[name], name)
