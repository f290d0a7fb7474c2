"""Claims of the chapter on many classes."""

from dataclasses import replace

import torch

from iccl.attention import LinearAttention
from iccl.claims import Comparison, Evidence, claim
from iccl.predictors import predict
from iccl.tasks import GaussianMixtures

from ._main_path import descent, exact, limit_weight, linear_convergence, predicted_rates


@claim(
    "many-limit-weight",
    source="book",
    chapter="many-classes",
    statement="With c classes and W = cΛ⁻¹ the layer's inference error vanishes as 1/√M.",
    prediction="At c = 4 and Λ = diag(1, 1, 1, 2, 3) the log-log slope over M = 1,600 to 102,400 "
    "is −1/2.",
)
def many_limit_weight(seed: int) -> Evidence:
    return limit_weight(4, 2, seed)


@claim(
    "many-linear-convergence",
    source="A",
    chapter="many-classes",
    statement="For many classes too, gradient descent converges linearly to the one minimiser.",
    prediction="On 8,000 prompts at c = 3, d = 5, N = 100, three starts reach Newton's minimiser, "
    "and each gains as many digits in the last quarter of its run as in the quarter "
    "before.",
)
def many_linear_convergence(seed: int) -> Evidence:
    return linear_convergence(3, seed)


@claim(
    "many-rate",
    source="book",
    chapter="many-classes",
    statement="The Hessian at W* predicts the rate of descent for any number of classes. "
    "At d = 5, ten classes take fewer steps than two.",
    prediction="At d = 5, N = 100 and η = 1/ℓ, the rate read from the iterates gives the same 1 − "
    "ρ as the Hessian for c = 2, 3, 5 and 10.",
)
def many_rate(seed: int) -> Evidence:
    runs = {f"c = {c}": descent(c, (1,) * 5, seed) for c in (2, 3, 5, 10)}
    evidence = predicted_rates(runs)
    steps = Comparison(
        "steps for c = 10, against c = 2", runs["c = 10"].steps, "<", runs["c = 2"].steps
    )
    return replace(evidence, comparisons=[*evidence.comparisons, steps])


@claim(
    "embeddings-agree",
    source="book",
    chapter="many-classes",
    statement="For two classes, the ±1 embedding and the one-hot embedding give the same "
    "probabilities for the same W.",
    prediction="For a random W and 200 prompts at d = 5, N = 30, the two literal layers differ by "
    "rounding alone.",
)
def embeddings_agree(seed: int) -> Evidence:
    batch = GaussianMixtures(5, 2).sample(prompts=200, prompt_length=30, seed=seed)
    W = torch.randn(5, 5, generator=torch.Generator().manual_seed(seed))
    binary, one_hot, doubled = (
        predict(LinearAttention(dim=5, classes=2, weight=scale * W, embedding=embedding), batch)
        for embedding, scale in (("binary", 1), ("one-hot", 1), ("one-hot", 2))
    )
    return Evidence(
        comparisons=[exact("largest difference", (binary - one_hot).abs().max())],
        controls=[exact("2W in the one-hot form", (binary - doubled).abs().max())],
    )
