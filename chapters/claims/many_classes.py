"""Claims of the chapter on many classes."""

from dataclasses import replace

from torch import Tensor

from iccl import GaussianMixtures, Run
from iccl.claims import Comparison, Evidence

from .._chapter import Chapter
from ._descent import linear_convergence, predicted_rates
from ._exact import exact
from .attention import limit_weight
from .prompts import Errors

chapter = Chapter("many-classes")


@chapter.claim(
    "many-limit-weight",
    source="book",
    statement="With c classes and W = cΛ⁻¹ the layer's inference error vanishes as 1/√M.",
    prediction="At c = 4 and Λ = diag(1, 1, 1, 2, 3) the log-log slope over M = 1,600 to 102,400 "
    "is −1/2.",
)
def many_limit_weight(stretched: GaussianMixtures, errors: Errors) -> Evidence:
    return limit_weight(stretched, errors)


@chapter.claim(
    "many-linear-convergence",
    source="A",
    statement="For many classes too, gradient descent converges linearly to the one minimiser.",
    prediction="On 8,000 prompts at c = 3, d = 5, N = 100, three starts reach Newton's minimiser, "
    "and each gains as many digits in the last quarter of its run as in the quarter "
    "before.",
)
def many_linear_convergence(distances: dict[str, Tensor], fading: Tensor) -> Evidence:
    return linear_convergence(distances, fading)


@chapter.claim(
    "many-rate",
    source="book",
    statement="The Hessian at W* predicts the rate of descent for any number of classes. "
    "At d = 5, ten classes take fewer steps than two.",
    prediction="At d = 5, N = 100 and η = 1/ℓ, the rate read from the iterates gives the same 1 − "
    "ρ as the Hessian for c = 2, 3, 5 and 10.",
)
def many_rate(runs: dict[int, Run]) -> Evidence:
    evidence = predicted_rates({f"c = {c}": run for c, run in runs.items()})
    if not {2, 10} <= runs.keys():
        return evidence
    steps = Comparison("steps for c = 10, against c = 2", runs[10].steps, "<", runs[2].steps)
    return replace(evidence, comparisons=[*evidence.comparisons, steps])


@chapter.claim(
    "embeddings-agree",
    source="book",
    statement="For two classes, the ±1 embedding and the one-hot embedding give the same "
    "probabilities for the same W.",
    prediction="For a random W and 200 prompts at d = 5, N = 30, the two literal layers differ by "
    "rounding alone.",
)
def embeddings_agree(binary: Tensor, one_hot: Tensor, doubled: Tensor) -> Evidence:
    return Evidence(
        comparisons=[exact("largest difference", (binary - one_hot).abs().max())],
        controls=[exact("2W in the one-hot form", (binary - doubled).abs().max())],
    )
