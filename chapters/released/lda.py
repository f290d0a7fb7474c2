"""``iccl.figures.lda``."""

from functools import cache
from typing import Any

import torch

from iccl import Scores
from iccl.figures import plane
from iccl.figures.style import Panel

from ..claims.lda import Rounds, chapter
from ..plots import lda as plots

__all__ = [
    "COVARIANCE",
    "MEANS",
    "NOISES",
    "boundaries",
    "families",
    "ladder",
    "leads",
    "scoreboard",
    "two_losses",
]

COVARIANCE = torch.tensor([[1.0, 0.4], [0.4, 0.8]], dtype=torch.float64)
MEANS = plane.on_ellipse(COVARIANCE, [165, 75, 325], 2.0)
NOISES = {"Λ": "1", "4Λ": "4", "16Λ": "16"}


def _rounds(results: dict[str, Any]) -> Rounds:
    """A claim's data as the page's scores, with the transformer's gaps alone."""

    def scores(table: dict[str, Any], i: int) -> Scores:
        at = {key: {name: row[i] for name, row in rows.items()} for key, rows in table.items()}
        error_gap = {(name, "transformer"): gap for name, gap in at["error lead"].items()}
        accuracy_gap = {("transformer", name): gap for name, gap in at["accuracy lead"].items()}
        return Scores(at["error"], at["accuracy"], error_gap, accuracy_gap)

    return {
        float(scale): {M: scores(table, i) for i, M in enumerate(results["lengths"])}
        for scale, table in results.items()
        if scale != "lengths"
    }


@cache
def _one_prompt(length: int) -> Any:
    return chapter.experiments.one_prompt([length, 1600])


def boundaries(length: int) -> list[Panel]:
    task, prompt, methods, errors = _one_prompt(length)
    return plots.boundaries(task, prompt, methods, length, errors[length])


def families(results: dict[str, Any], score: str, noise: str) -> list[Panel]:
    return plots.families(_rounds(results), score, float(NOISES[noise]))


def ladder(data: dict[str, Any]) -> Panel:
    curves = {
        M: Scores({name: row[i] for name, row in data["error"].items()}, {}, {}, {})
        for i, M in enumerate(data["lengths"])
    }
    return plots.ladder(curves, data["constants"], "trained, $N = 100$")


def two_losses(results: dict[str, Any]) -> list[Panel]:
    return plots.two_losses(_rounds(results)[1])


def leads(results: dict[str, Any], noise: str) -> list[Panel]:
    rivals = ["logistic regression", "kNN", "SVC"]
    return plots.leads(_rounds(results), rivals, float(NOISES[noise]))


def scoreboard(batched: dict[str, Any], fitted: dict[str, Any], noise: str) -> list[Panel]:
    return plots.scoreboard(_rounds(batched), _rounds(fitted), float(NOISES[noise]))
