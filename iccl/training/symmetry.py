"""The symmetry of the paper's tasks: W* is a multiple of the identity on each eigenspace of Λ."""

import math

import torch
from torch import Tensor

from iccl import _checks as check
from iccl.batches import CHUNK, in_pieces


def _numbered(eigenvalues: Tensor) -> Tensor:
    """Number the distinct values among sorted eigenvalues, from 0."""
    is_new = eigenvalues[1:] > eigenvalues[:-1] * (1 + 1e-9)
    return torch.cat([torch.zeros(1), is_new]).cumsum(0).long()


def count_spaces(covariance: Tensor) -> int:
    """The number of Λ's eigenspaces, which is the number of parameters under the symmetry."""
    return int(_numbered(torch.linalg.eigvalsh(covariance))[-1]) + 1


def eigenspaces(covariance: Tensor) -> Tensor:
    """The projectors onto Λ's eigenspaces, each scaled to unit norm: (spaces, dim, dim)."""
    values, axes = torch.linalg.eigh(covariance)
    space = _numbered(values)
    count = int(space[-1]) + 1
    request = f"A symmetry with {count} distinct variances"
    check.fits(request, 3 * count * covariance.numel(), "pass method='mini-batch' without it")
    blocks = [axes[:, space == j] for j in space.unique()]
    return torch.stack([U @ U.T / math.sqrt(U.shape[1]) for U in blocks])


class Symmetry:
    """The matrices W that have the symmetry, by their coordinates θ, (spaces, 1)."""

    def __init__(self, covariance: Tensor, device: torch.device) -> None:
        self.basis = eigenspaces(covariance).to(device)

    def coordinates(self, W: Tensor) -> Tensor:
        """The θ that is nearest to W."""
        return (self.basis * W).sum((1, 2))[:, None]

    def matrix(self, theta: Tensor) -> Tensor:
        """The W of this θ."""
        return (theta[..., None] * self.basis).sum(0)

    def features(self, S: Tensor, q: Tensor) -> Tensor:
        """The F for which S W q = F θ, for each query."""
        size = 1 + CHUNK // self.basis[:, 0].numel()
        return in_pieces(lambda S, q: S @ (q @ self.basis).permute(1, 2, 0), size, S, q)

    def variances(self, covariance_of_theta: Tensor) -> Tensor:
        """The variance of each entry of W, by rows."""
        B = self.basis.flatten(1)
        return (B * (covariance_of_theta @ B)).sum(0)
