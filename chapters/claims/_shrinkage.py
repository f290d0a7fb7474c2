"""What the chapters on W* and on the inference error ask of G and of the logit."""

import math
from itertools import product

import torch
from torch import Tensor

from iccl import FixedTask, GaussianMixtures
from iccl.asymptotics import Correction, two_class_expansion
from iccl.claims import Comparison

from .._chapter import needs

NEXT_TERM = 3  # bounds G's 1/N² term over its 1/N term, in units of ‖ΛG‖; a test measures it
BECAUSE_NEXT_TERM = "the next term of G, whose relative size on shorter prompts is under 3‖ΛG‖"
SECOND_TERM = "the term γ₂/N² of G, computed by quadrature"
REMAINDER = "the proved bound on the leading term's remainder"

#: For some tasks and queries: the true log-odds a, the logit's bias b, and M times its variance.
Moments = tuple[Tensor, Tensor, Tensor]


def expansion(tasks: GaussianMixtures) -> tuple[float, float, float]:
    """γ₁ and γ₂ by quadrature, and the s of Λ = sI."""
    s = float(tasks.covariance[0, 0])
    spherical = tasks.covariance.equal(s * torch.eye(tasks.dim).double())
    needs(tasks.classes == 2 and spherical, "two classes and Λ = sI, for the quadrature")
    return *two_class_expansion(dim=tasks.dim, noise=s), s


def entries(
    tasks: GaussianMixtures, length: int, G: Correction, G1: Correction, setting: str
) -> list[Comparison]:
    """Every entry of a trained N·G, against the first-order formula."""
    needs(tasks.covariance.triu(1).any(), "a covariance that is not diagonal")
    relative = NEXT_TERM * float((tasks.covariance @ G1.matrix).norm())
    return [
        Comparison(
            f"N·G[{i}, {j}], {setting}",
            length * G.entry(i, j),
            "=",
            G1.entry(i, j),
            allowance=relative / length * abs(G1.entry(i, j).mean),
            because=BECAUSE_NEXT_TERM,
        )
        for i, j in product(range(tasks.dim), repeat=2)
    ]


def logit_moments(tasks: GaussianMixtures | FixedTask, G: Tensor | int, seed: int) -> Moments:
    """The moments of the two-class logit at W = 2(Λ⁻¹ + G), which size a claim's allowance."""
    batch = tasks.sample_summary(prompts=40_000, prompt_length=1, seed=seed)
    assert batch.means is not None
    mu, u = batch.means[:, 1] - batch.means[:, 0], batch.means.sum(1)
    q, inverse = batch.queries[:, 0], tasks.covariance.inverse()
    Wq = q @ (2 * (inverse + G)).T
    a = (mu @ inverse * q).sum(-1)
    V = (Wq @ tasks.covariance * Wq).sum(-1) + (u * Wq).sum(-1) ** 2 / 4
    return a, (mu * Wq).sum(-1) / 2 - a, V


def remainder(moments: Moments, M: int) -> float:
    """The most by which the error at length M can differ from its leading term."""
    a, b, V = moments
    normality = a.sigmoid() * (-a).sigmoid() * (3 * V).sqrt() / M
    return float(((b**2 + V / M) / (12 * math.sqrt(3)) + normality).mean())
