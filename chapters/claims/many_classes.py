"""Claims of the chapter on many classes."""

import torch
from torch import Tensor

from iccl import GaussianMixtures, LinearAttention, Objective, OneLayerTransformer, Run, predict
from iccl.claims import Comparison

from .._chapter import Chapter, Checks, Control
from ._descent import linear_convergence, predicted_rates, same_loss
from ._exact import exact
from ._slopes import Errors
from .attention import limit_weight

chapter = Chapter("many-classes")


def _smoothness(tasks: GaussianMixtures, seed: int) -> Comparison:
    """The package's ℓ on one sample, against ½ λ_max E[S̃ᵀS̃ ⊗ qqᵀ] written out."""
    sample = tasks.sample_summary(prompts=500, prompt_length=100, seed=seed)
    centred = (sample.sums - sample.sums.mean(1, keepdim=True)) / 100
    rows = torch.einsum("pki,pj->pkij", centred, sample.queries[:, 0]).flatten(2).flatten(0, 1)
    formula = torch.linalg.eigvalsh(rows.T @ rows / len(sample))[-1] / 2
    name = f"the package's ℓ against its formula, d = {tasks.dim}, c = {tasks.classes}"
    return exact(name, Objective(sample).smoothness(), "=", formula)


@chapter.claim(
    "many-limit-weight",
    source="book",
    statement="For c means of equal norm and W = cΛ⁻¹, the layer's inference error vanishes as "
    "1/√M on long prompts.",
    prediction="At c = 4 and Λ = diag(1, 1, 1, 2, 3) the log-log slope over M = 1,600 to 102,400 "
    "is −1/2. For W = 2Λ⁻¹ and W = 4I it is above −0.1. At M = 25, the formula on whole prompts "
    "gives the same error.",
)
def many_limit_weight(stretched: GaussianMixtures, errors: Errors, seed: int) -> Checks:
    yield from limit_weight(stretched, errors, seed)


@chapter.claim(
    "many-linear-convergence",
    source="A",
    statement="For many classes too, gradient descent with a short enough step converges linearly "
    "to the one minimiser.",
    prediction="On 4,000 prompts at c = 3, d = 5, N = 100, three starts reach Newton's minimiser "
    "with η = 1/ℓ. Each gains as many digits in the last quarter of its run as in the quarter "
    "before, and all end at the same pace.",
)
def many_linear_convergence(distances: dict[str, Tensor], fading: Tensor) -> Checks:
    yield from linear_convergence(distances, fading)


@chapter.claim(
    "many-rate",
    source="book",
    statement="With many classes too, the Hessian at W* predicts the rate of descent at the step "
    "1/ℓ. At d = 5, Λ = I and N = 100, three, five and ten classes take fewer steps than two.",
    prediction="For c = 2, 3, 5 and 10, ℓ is ½ λ_max E[S̃ᵀS̃ ⊗ qqᵀ], training takes the step 1/ℓ, "
    "and the rate read from the iterates has 1 − ρ = λ_min/ℓ. At d = 3 and c = 4, the loss and its "
    "derivatives are the formula's.",
)
def many_rate(
    distributions: dict[int, GaussianMixtures], runs: dict[int, Run], seed: int
) -> Checks:
    yield from predicted_rates({f"c = {c}": run for c, run in runs.items()})
    wide = GaussianMixtures(21, 11)  # here the package finds ℓ without forming the matrix
    for tasks in (*distributions.values(), wide):
        yield _smoothness(tasks, seed)
    yield from same_loss(4, seed)
    for c, run in runs.items():
        if c > 2 and 2 in runs:
            yield Comparison(f"steps for c = {c}, against c = 2", run.steps, "<", runs[2].steps)


@chapter.claim(
    "embeddings-agree",
    source="book",
    statement="For two classes, the ±1 embedding and the one-hot embedding give the same "
    "probabilities for the same W. With more classes, the one-hot layer gives softmax(SWq).",
    prediction="For a random W and 200 prompts at d = 5, N = 30, the two literal layers differ by "
    "rounding alone. At c = 4 and N = 6, where a class is often absent, so do the formula, the "
    "literal layer and the reduced model.",
)
def embeddings_agree(binary: Tensor, one_hot: Tensor, doubled: Tensor, seed: int) -> Checks:
    yield exact("largest difference", (binary - one_hot).abs().max())
    yield Control(exact("2W in the one-hot form", (binary - doubled).abs().max()))
    d, c, N = 5, 4, 6
    batch = GaussianMixtures(d, c).sample(prompts=200, prompt_length=N, queries=2, seed=seed)
    W = torch.randn(d, d, generator=torch.Generator().manual_seed(seed)).double()
    S = torch.eye(c).double()[batch.labels].mT @ batch.examples / N
    formula = (S @ W @ batch.queries.mT).mT.softmax(-1)
    for name, form in {"literal": LinearAttention, "reduced": OneLayerTransformer}.items():
        found = predict(form(dim=d, classes=c, weight=W), batch)
        yield exact(f"largest difference from softmax(SWq), {name}", (found - formula).abs().max())
