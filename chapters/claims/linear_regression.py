"""Claims of the chapter on linear attention and linear regression."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from iccl import Estimate
from iccl.claims import Comparison
from iccl.papers.linear_block import RegressionTasks, risk

from .._chapter import Chapter, Checks, Control, needs

chapter = Chapter("linear-regression")
SETTING = "d = 3 and Λ = diag(0.5, 0.75, 1)"


def closed_form(tasks: RegressionTasks, N: int) -> Tensor:
    """Zhang, Frei and Bartlett's weight for training length N."""
    Lambda, identity = tasks.covariance, torch.eye(tasks.dim, dtype=torch.float64)
    shifted = tasks.task_mean.any() or tasks.input_mean.any()
    needs(
        torch.equal(tasks.task_covariance, identity) and not shifted and not tasks.noise,
        "tasks w ~ N(0, I), centred inputs and no noise",
    )
    return torch.linalg.inv((1 + 1 / N) * Lambda + Lambda.trace() / N * identity)


def predicted_risk(W: Tensor, covariance: Tensor, M: float) -> float:
    """Squared bias plus variance, for the weight W on M examples of this covariance."""
    bias = torch.eye(len(W)) - W @ covariance
    spread = covariance @ covariance + covariance.trace() * covariance
    return float((covariance @ (bias @ bias.T + W @ spread @ W.T / M)).trace())


@chapter.claim(
    "regression-closed-form",
    source="E",
    statement="From a suitable start, training a linear attention layer on linear regression ends "
    "at the predictor qᵀW*(1/M)Σ yᵢxᵢ, where W* is the inverse of (1 + 1/N)Λ + (tr Λ / N) I.",
    prediction=f"With {SETTING}, 1,200 steps of gradient descent on every entry of the layer bring "
    "each entry of W within 10⁻⁵ of W*, at N = 10 and N = 100. On test prompts of length 7 the "
    "literal layer then gives that predictor's answers.",
)
def closed_form_is_reached(
    tasks: RegressionTasks, layers: dict[int, nn.Module], paths: dict[int, Tensor], seed: int
) -> Checks:
    def reaches(name: str, N: int, wanted: Tensor) -> Comparison:
        return Comparison(name, (paths[N][-1] - wanted).abs().max(), "<", 1e-5)

    for N in paths:
        yield reaches(f"largest error in W, N = {N}", N, closed_form(tasks, N))
    short, long, Lambda = min(paths), max(paths), tasks.covariance
    X, y, q = tasks.sample(prompts=200, prompt_length=7, seed=seed).inputs
    formula = (q @ closed_form(tasks, short) @ (X.mT @ y[..., None]))[..., 0] / 7
    relative = (layers[short](X, y, q).detach() - formula).norm() / formula.norm()
    yield Comparison("relative error of the answers, M = 7", relative, "<", 1e-4)
    yield Control(reaches(f"Λ⁻¹, at N = {long}", long, Lambda.inverse()))
    no_factor = torch.linalg.inv(Lambda + Lambda.trace() / long * torch.eye(tasks.dim).double())
    yield Control(reaches(f"no factor 1 + 1/N, at N = {long}", long, no_factor))


@chapter.claim(
    "regression-lengths",
    source="E",
    statement="The trained layer's risk is a variance that falls as 1/M, plus a squared bias that "
    "the training length N fixes and no test prompt removes.",
    prediction=f"With {SETTING}, the exact risks of the layers trained at N = 10 and 100 match the "
    "formula to one part in 10⁴ at M = 10 to 640, so the first layer is the better at M = 10 and "
    "the worse at 640. As a coarser check, the literal layers show those risks on sampled prompts.",
)
def lengths(
    tasks: RegressionTasks, layers: dict[int, nn.Module], risks: dict[int, dict[int, Estimate]]
) -> Checks:
    sampled = {(N, M): one for N, found in risks.items() for M, one in found.items()}
    exact = {(N, M): risk(layers[N], tasks, prompt_length=M).item() for N, M in sampled}
    short, long = min(risks), max(risks)
    needs(short < long, "two training lengths")

    def formula(N: int, M: float) -> float:
        return predicted_risk(closed_form(tasks, N), tasks.covariance, M)

    def matches(name: str, wanted: Callable[[int, int], float]) -> Comparison:
        miss = max(abs(one / wanted(N, M) - 1) for (N, M), one in exact.items())
        return Comparison(name, miss, "<", 1e-4)

    yield matches("largest relative error of the formula", formula)
    for M, relation in [(min(risks[short]), "<"), (max(risks[short]), ">")]:
        name = f"risk of N = {short} over that of N = {long}, M = {M}"
        yield Comparison(name, exact[short, M] / exact[long, M], relation, 1)
    for (N, M), one in sampled.items():
        yield Comparison(f"sampled risk, N = {N}, M = {M}", one, "=", formula(N, M))
    yield Control(matches("M + 1 in place of M", lambda N, M: formula(N, M + 1)))
    yield Control(matches("the bias alone", lambda N, M: formula(N, torch.inf)))


@chapter.claim(
    "regression-covariate-shift",
    source="E",
    statement="The trained layer does not adapt to the inputs' covariance. A large change at test "
    "time leaves a large error, however long the prompt.",
    prediction=f"The layer trained with {SETTING} and N = 100 is tested on Λ/2, on 2Λ and on Λ's "
    "variances reversed. At M = 200 its exact risk matches the formula to one part in 10⁴, "
    "and sampled prompts agree. At M = 10⁹ it is still over a fifth of the risk of answering 0.",
)
def covariate_shift(
    tasks: RegressionTasks, layers: dict[int, nn.Module], shifts: dict[str, dict[str, Any]]
) -> Checks:
    N, M = shifts["2Λ"]["N"], shifts["2Λ"]["M"]
    W = closed_form(tasks, N)
    formula = {name: predicted_risk(W, row["test"].covariance, M) for name, row in shifts.items()}
    exact = {name: risk(layers[N], row["test"], prompt_length=M) for name, row in shifts.items()}
    miss = max(abs(exact[name].item() / formula[name] - 1) for name in shifts)
    yield Comparison("largest relative error of the formula", miss, "<", 1e-4)
    for name, row in shifts.items():
        yield Comparison(f"sampled risk, {name}", row["risk"], "=", formula[name])
        share = row["limit"] / row["test"].covariance.trace()
        yield Comparison(f"share left at M = 10⁹, {name}", share, ">", 0.2)
    twice = 2 * predicted_risk(W, tasks.covariance, M)
    yield Control(Comparison("only the labels' scale matters", shifts["2Λ"]["risk"], "=", twice))
    unshifted = risk(layers[N], tasks, prompt_length=10**9) / tasks.covariance.trace()
    yield Control(Comparison("share left with no shift", unshifted, ">", 0.2))
