"""What a judge may need of the task distribution's covariance."""

import torch

from iccl import GaussianMixtures


def is_white(tasks: GaussianMixtures) -> bool:
    """Whether Λ = I, so that a rival which ignores the covariance is right, and no control."""
    return tasks.covariance.equal(torch.eye(tasks.dim).double())
