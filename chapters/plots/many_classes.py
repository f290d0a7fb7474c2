"""The figure of a layer in training on many classes."""

from torch import Tensor

from iccl import FixedTask, OneLayerTransformer, Prompts
from iccl.figures import plane
from iccl.figures.style import Panel

from .attention import regions


def stage(task: FixedTask, prompt: Prompts, model: OneLayerTransformer, error: Tensor) -> Panel:
    """The model's regions on one prompt, under its inference error there."""
    if task.dim != 2:
        return plane.not_a_plane(task.dim)
    ax = regions(plane.plane(f"inference error {error:.3f}", size="tall"), task, prompt, model)
    ax.legend(below=True)
    return ax
