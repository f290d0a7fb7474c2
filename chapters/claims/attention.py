"""Claims of the chapter on one layer of linear attention."""

import torch

from iccl.attention import LinearAttention
from iccl.claims import Comparison, Evidence, claim
from iccl.evaluation import Estimate
from iccl.predictors import predict
from iccl.tasks import FixedTask, GaussianMixtures

from ._main_path import exact, limit_weight


@claim(
    "layer-reduces",
    source="book",
    chapter="attention",
    statement="The attention layer on the embedding matrix outputs σ(pᵀWq).",
    prediction="For a random W and 200 prompts at d = 5, N = 30, the two differ by rounding alone.",
)
def layer_reduces(seed: int) -> Evidence:
    batch = GaussianMixtures(5, 2).sample(prompts=200, prompt_length=30, seed=seed)
    W = torch.randn(5, 5, generator=torch.Generator().manual_seed(seed)).double()
    literal = predict(LinearAttention(dim=5, classes=2, weight=W), batch)[:, 0, 1]
    p = ((2 * batch.labels - 1)[..., None] * batch.examples).mean(1)

    def gap(W: torch.Tensor) -> torch.Tensor:
        return (literal - (p @ W * batch.queries[:, 0]).sum(-1).sigmoid()).abs().max()

    return Evidence(
        comparisons=[exact("largest difference", gap(W))],
        controls=[exact("W transposed", gap(W.T)), exact("N + 1 for N", gap(W * 30 / 31))],
    )


@claim(
    "signed-mean-law",
    source="book",
    chapter="attention",
    statement="Given the task, p has mean μ/2 and covariance (Λ + uuᵀ/4)/N, whether it comes from "
    "a whole prompt or from drawn class sums.",
    prediction="With Λ = diag(1, 3), μ₀ = (2, 0), μ₁ = (1, 3) and N = 20, 40,000 draws of p from "
    "either sampler have these moments.",
)
def signed_mean_law(seed: int) -> Evidence:
    task, N = FixedTask([[2, 0], [1, 3]], covariance=[1, 3]), 20
    mu, u = task.means[1] - task.means[0], task.means.sum(0)
    covariance = task.covariance + torch.outer(u, u) / 4
    samples = {
        "prompts": task.sample(prompts=40_000, prompt_length=N, seed=seed).summarise(),
        "sums": task.sample_summary(prompts=40_000, prompt_length=N, seed=seed + 1),
    }
    comparisons, controls = [], []
    for name, batch in samples.items():
        p = (batch.sums[:, 1] - batch.sums[:, 0]) / N
        noise = p - mu / 2
        for i in range(2):
            comparisons.append(
                Comparison(f"mean {i + 1}, {name}", Estimate.of(p[:, i]), "=", mu[i] / 2)
            )
        for i, j in ((0, 0), (1, 1), (0, 1)):
            found = Estimate.of(N * noise[:, i] * noise[:, j])
            comparisons.append(
                Comparison(f"N × covariance {i + 1}{j + 1}, {name}", found, "=", covariance[i, j])
            )
        controls.append(comparisons[-1].against(f"no uuᵀ term, {name}", 0))
    return Evidence(comparisons=comparisons, controls=controls)


@claim(
    "binary-limit-weight",
    source="book",
    chapter="attention",
    statement="With W = 2Λ⁻¹ the layer's inference error vanishes as the prompt grows, as 1/√M.",
    prediction="At Λ = diag(1, 1, 1, 2, 3) the log-log slope over M = 1,600 to 102,400 is −1/2.",
)
def binary_limit_weight(seed: int) -> Evidence:
    return limit_weight(2, 1, seed)
