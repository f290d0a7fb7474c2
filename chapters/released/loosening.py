"""``iccl.figures.loosening``."""

from iccl.figures.style import Panel

from ..claims.loosening import chapter
from ..plots import loosening as plots
from .three_layers import Data

__all__ = ["STEPS", "STEP_SIZE", "decoders", "dense", "escape", "mixture"]

STEPS, STEP_SIZE = 130, 0.5


def dense(step: int) -> list[Panel]:
    return plots.dense(chapter.experiments.descent, chapter.experiments.tasks.dim, step)


def escape() -> Panel:
    page = chapter.experiments
    return plots.escape(page.tasks, page.kappa, *page.growth)


def decoders(data: Data) -> list[Panel]:
    return plots.decoders(
        {
            int(N): {
                name: dict(zip(found["M"], spreads, strict=True))
                for name, spreads in found["errors"].items()
            }
            for N, found in data.items()
        }
    )


def mixture(data: Data) -> list[Panel]:
    return plots.mixture(data)
