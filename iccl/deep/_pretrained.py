"""The trained encoders that ship with the package."""

from typing import cast

from iccl.deep.transformers import Encoder
from iccl.sweeps._reading import find
from iccl.sweeps._store import BOOK


def pretrained(
    *,
    tasks: str = "GaussianMixtures",
    seed: int = 0,
    depth: int = 3,
    classes: int = 3,
    prompt_length: int = 100,
) -> Encoder:
    """A fresh copy of a stored encoder, trained at d = 5 and Λ = I.

    Each seed has the default model, and those that differ from it in one other argument;
    ``"VaryingCovariance"`` has every depth. ``iccl.sweeps.table("three-layers")`` lists them.

    Args:
        tasks: The training tasks: ``"GaussianMixtures"``, ``"UnequalNorms"`` or
            ``"VaryingCovariance"``, with its default options.
        seed: The training seed: 0, 1 or 2.
        depth: 1, 2 or 3.
        classes: 2, 3, 5 or 8.
        prompt_length: The training length N: 10, 25, 50 or 100.
    """
    if not isinstance(tasks, str):
        raise TypeError(f"tasks={tasks!r} is not a name; pass one such as 'UnequalNorms'.")
    settings = {"tasks.classes": classes, "train.prompt_length": prompt_length}
    folder = BOOK / "three-layers"
    cell = find(folder, decay="cosine", tasks=tasks, depth=depth, **settings, seed=seed)
    return cast(Encoder, cell.model())
