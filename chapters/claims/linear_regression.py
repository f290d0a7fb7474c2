"""Claims of the chapter on linear attention and linear regression."""

from dataclasses import replace
from functools import cache

import torch
from torch import Tensor, nn

import iccl
from iccl._runtime import derive_seed
from iccl.claims import Comparison, Evidence, claim
from iccl.evaluation import Estimate, total_variation
from iccl.papers.linear_block import (
    GradientStep,
    LinearSelfAttention,
    RegressionTasks,
    fit,
    risk,
    sampled_risk,
)
from iccl.training.objective import Objective

CHAPTER = "linear-regression"
TASKS = RegressionTasks(dim=3, covariance=[0.5, 0.75, 1])
LAMBDA, IDENTITY = TASKS.covariance, torch.eye(3, dtype=torch.float64)
SETTING = "d = 3 and Λ = diag(0.5, 0.75, 1)"


def closed_form(N: int) -> Tensor:
    """Paper E's weight for training length N."""
    return torch.linalg.inv((1 + 1 / N) * LAMBDA + LAMBDA.trace() / N * IDENTITY)


def predicted_risk(W: Tensor, covariance: Tensor, M: float) -> float:
    """Squared bias plus variance, for the weight W on M examples of this covariance."""
    bias = IDENTITY - W @ covariance
    spread = covariance @ covariance + covariance.trace() * covariance
    return float((covariance @ (bias @ bias.T + W @ spread @ W.T / M)).trace())


@cache
def _trained(N: int, seed: int) -> tuple[nn.Module, Tensor]:
    """The layer after plain descent on all its entries, and W at each step."""
    path = []

    def observe(_: int, model: nn.Module) -> None:
        assert isinstance(model, LinearSelfAttention)
        form = model.reduced()
        path.append((form.value[-1] * form.keys[:-1].T).detach())

    start = LinearSelfAttention.balanced(dim=3, seed=seed)
    run = fit(start, TASKS, prompt_length=N, step_size=0.025, steps=1200, observe=observe)
    return run.model, torch.stack(path)


@claim(
    "regression-closed-form",
    source="E",
    chapter=CHAPTER,
    statement="From a suitable start, training a linear attention layer on linear regression ends "
    "at the predictor qᵀW*(1/M)Σ yᵢxᵢ, where W* is the inverse of (1 + 1/N)Λ + (tr Λ / N) I.",
    prediction=f"With {SETTING}, 1,200 steps of gradient descent on every entry of the layer bring "
    "each entry of W within 10⁻⁵ of W*, at N = 10 and N = 100. On test prompts of length 7 the "
    "literal layer then gives that predictor's answers.",
)
def closed_form_is_reached(seed: int) -> Evidence:
    def reaches(name: str, N: int, wanted: Tensor) -> Comparison:
        return Comparison(name, (_trained(N, seed)[1][-1] - wanted).abs().max(), "<", 1e-5)

    model, path = _trained(10, seed)
    X, y, q = TASKS.sample(prompts=200, prompt_length=7, seed=seed).inputs
    formula = (q @ closed_form(10) @ (X.mT @ y[..., None]))[..., 0] / 7
    relative = (model(X, y, q).detach() - formula).norm() / formula.norm()
    no_factor = torch.linalg.inv(LAMBDA + LAMBDA.trace() / 100 * IDENTITY)
    return Evidence(
        comparisons=[
            *(reaches(f"largest error in W, N = {N}", N, closed_form(N)) for N in (10, 100)),
            Comparison("relative error of the answers, M = 7", relative, "<", 1e-4),
        ],
        controls=[
            reaches("Λ⁻¹, at N = 100", 100, LAMBDA.inverse()),
            reaches("no factor 1 + 1/N, at N = 100", 100, no_factor),
        ],
        data={
            "variances": LAMBDA.diag(),
            "diagonal": path.diagonal(dim1=1, dim2=2),
            "limit": closed_form(10).diag(),
            "distance": (path - closed_form(10)).norm(dim=(1, 2)),
        },
    )


@claim(
    "regression-lengths",
    source="book",
    chapter=CHAPTER,
    statement="The trained layer's risk is a variance that falls as 1/M, plus a squared bias that "
    "the training length N fixes and no test prompt removes.",
    prediction=f"With {SETTING}, the risks of the layers trained at N = 10 and 100 match the "
    "formula at M = 10 to 640, on 3,000 prompts each.",
)
def lengths(seed: int) -> Evidence:
    tests, found, comparisons = [10, 40, 160, 640], {}, []
    for N in (10, 100):
        model = _trained(N, seed)[0]
        found[str(N)] = [
            sampled_risk(model, TASKS, prompt_length=M, prompts=3000, seed=derive_seed(seed, N, M))
            for M in tests
        ]
        comparisons += [
            Comparison(f"risk, N = {N}, M = {M}", one, "=", predicted_risk(W, LAMBDA, M))
            for W in [closed_form(N)]
            for M, one in zip(tests, found[str(N)], strict=True)
        ]
    no_bias = comparisons[3].expected - predicted_risk(closed_form(10), LAMBDA, torch.inf)
    return Evidence(
        comparisons=comparisons,
        controls=[comparisons[3].against("the variance alone, N = 10, M = 640", no_bias)],
        data={"lengths": tests, "risk": found},
    )


@claim(
    "regression-covariate-shift",
    source="E",
    chapter=CHAPTER,
    statement="The trained layer fails when the inputs' covariance changes at test time, however "
    "long the prompt.",
    prediction=f"The layer trained with {SETTING} and N = 100 is tested on Λ/2, on 2Λ and on Λ's "
    "variances reversed. At M = 200 its risk matches the formula. At M = 10⁹ its exact risk is "
    "still over a fifth of the risk of predicting zero.",
)
def covariate_shift(seed: int) -> Evidence:
    model, W = _trained(100, seed)[0], closed_form(100)
    matches, remains = [], []
    for name, shifted in {
        "Λ/2": LAMBDA / 2,
        "2Λ": 2 * LAMBDA,
        "reversed": LAMBDA.flip(0, 1),
    }.items():
        tasks = replace(TASKS, covariance=shifted)
        found = sampled_risk(model, tasks, prompt_length=200, prompts=4000, seed=seed)
        matches.append(Comparison(f"risk, {name}", found, "=", predicted_risk(W, shifted, 200)))
        share = risk(model, tasks, prompt_length=10**9) / shifted.trace()
        remains.append(Comparison(f"share left at M = 10⁹, {name}", share, ">", 0.2))
    unshifted = risk(model, TASKS, prompt_length=10**9) / LAMBDA.trace()
    return Evidence(
        comparisons=[*matches, *remains],
        controls=[
            matches[1].against(
                "only the labels' scale matters", 2 * predicted_risk(W, LAMBDA, 200)
            ),
            Comparison("share left with no shift", unshifted, ">", 0.2),
        ],
    )


def _newton_miss_for_squared_loss() -> Tensor:
    """How far one Newton step from W = 0 ends from the closed form, relative to its size."""
    model = GradientStep(dim=3)
    W, loss = model.preconditioner, risk(model, TASKS, prompt_length=100)
    gradient = torch.autograd.grad(loss, W, create_graph=True)[0].flatten()
    rows = [torch.autograd.grad(entry, W, retain_graph=True)[0].flatten() for entry in gradient]
    step = -torch.linalg.solve(torch.stack(rows), gradient.detach()).view(3, 3)
    return (step - closed_form(100)).norm() / closed_form(100).norm()


@claim(
    "regression-cross-entropy",
    source="book",
    chapter=CHAPTER,
    statement="One linear solve gives the minimiser of the squared loss, but not of the "
    "cross-entropy. In return, rescaling the inputs changes none of the classifier's decisions, "
    "though it spoils its probabilities.",
    prediction=f"With {SETTING} and N = M = 100, one Newton step from zero lands on the regression "
    "weight, and misses the two-class weight by over a quarter of its norm. Doubling all inputs "
    "flips no decision on 10,000 prompts, and raises the inference error.",
)
def cross_entropy(seed: int) -> Evidence:
    tasks = iccl.GaussianMixtures(dim=3, classes=2, covariance=LAMBDA)
    objective = Objective([tasks.sample_summary(prompts=10_000, prompt_length=100, seed=seed)])
    zero, best = 0 * IDENTITY, objective.solve().weight
    step = -torch.linalg.solve(objective.hessian(zero), objective.gradient(zero).flatten())
    miss = (step.view(3, 3) - best).norm() / best.norm()

    model = iccl.OneLayerTransformer(dim=3, classes=2, weight=best).requires_grad_(False)
    batch = tasks.sample(prompts=10_000, prompt_length=100, seed=derive_seed(seed, "test"))
    plain, doubled, stretched = (
        model(scale * batch.examples, batch.labels, scale * batch.queries)
        for scale in (1, 2, torch.tensor([2.0, 1, 1]))
    )
    rise = total_variation(doubled, batch.posterior) - total_variation(plain, batch.posterior)

    def flips(name: str, answers: Tensor) -> Comparison:
        return Comparison(name, int((answers.argmax(-1) != plain.argmax(-1)).sum()), "=", 0)

    exact = Comparison("Newton's miss, squared loss", _newton_miss_for_squared_loss(), "<", 1e-10)
    return Evidence(
        comparisons=[
            exact,
            Comparison("Newton's miss, cross-entropy", miss, ">", 0.25),
            flips("decisions flipped by doubling", doubled),
            Comparison("rise in the inference error", Estimate.of(rise[:, 0]), ">", 0),
        ],
        controls=[
            replace(exact, name="one step solves the cross-entropy", measured=miss),
            flips("doubling one coordinate flips none", stretched),
        ],
    )
