"""``iccl.figures.attention``."""

from iccl.figures.style import Panel

from ..claims.attention import chapter
from ..plots import attention as plots

__all__ = ["IDENTITY", "MEANS", "confidence", "votes"]

_TASK = chapter.experiments.one_task
IDENTITY, MEANS = _TASK.covariance, _TASK.means


def votes(angle: float) -> Panel:
    prompt, found = chapter.experiments.ballots(_TASK, angles=[angle])
    return plots.votes(prompt, *found[angle])


def confidence(scale: float) -> list[Panel]:
    prompt, layers = chapter.experiments.scaled_layers(_TASK, [scale])
    return plots.confidence(_TASK, prompt, *layers[scale])
