"""Claims of the chapter on prompts, the Bayes rule and LDA."""

import math

import torch

from iccl._runtime import derive_seed
from iccl.claims import Comparison, Evidence, claim
from iccl.evaluation import Estimate
from iccl.lda import LDA
from iccl.tasks import FixedTask, GaussianMixtures

from ._main_path import LENGTHS, error_curve, root_law


@claim(
    "bayes-accuracy",
    source="book",
    chapter="prompts",
    statement="For two equally likely classes at Mahalanobis distance Δ, the Bayes rule is right "
    "with probability Φ(Δ/2).",
    prediction="On 100,000 drawn queries at each Δ, with noise of correlation 0.8, the share "
    "classified correctly is Φ(Δ/2).",
)
def bayes_accuracy(seed: int) -> Evidence:
    covariance, gaps = [[1, 0.8], [0.8, 1]], [0.5, 1, 2, 3, 4, 5]
    comparisons, controls = [], []
    rules: dict[str, list[Estimate]] = {"Bayes rule": [], "nearest mean": []}
    for gap in gaps:
        half = gap * math.sqrt(1 - 0.8**2) / 2
        task = FixedTask([[-half, 0], [half, 0]], covariance=covariance)
        batch = task.sample(
            prompts=1, prompt_length=1, queries=100_000, seed=derive_seed(seed, gap)
        )
        guesses = [batch.posterior[0].argmax(-1), batch.queries[0, :, 0] > 0]
        best, plain = (Estimate.of(guess == batch.query_labels[0]) for guess in guesses)
        predicted = float(torch.special.ndtr(torch.tensor(gap / 2)))
        comparisons.append(Comparison(f"accuracy at Δ = {gap}", best, "=", predicted))
        if gap == 2:
            controls.append(
                Comparison("the nearest mean in plain distance, Δ = 2", plain, "=", predicted)
            )
        rules["Bayes rule"].append(best)
        rules["nearest mean"].append(plain)
    return Evidence(comparisons=comparisons, controls=controls, data={"gaps": gaps, "rules": rules})


@claim(
    "plug-in-rate",
    source="book",
    chapter="prompts",
    statement="LDA's inference error falls as 1/√M, whether Λ is given or estimated from the "
    "prompt.",
    prediction="At d = 5 and c = 2 the log-log slope over M = 1,600 to 102,400 is −1/2.",
)
def plug_in_rate(seed: int) -> Evidence:
    tasks = GaussianMixtures(5, 2, [1, 1, 1, 2, 3])
    rules = {
        "LDA given Λ": LDA(classes=2, covariance=tasks.covariance),
        "LDA estimated": LDA(classes=2),
        "LDA told Λ = I": LDA(classes=2, covariance=torch.eye(5)),
    }
    curves = {name: error_curve(rule, tasks, seed) for name, rule in rules.items()}
    *right, wrong = (root_law(f"slope, {name}", curve) for name, curve in curves.items())
    return Evidence(
        comparisons=right,
        controls=[wrong, right[0].against("slope −1", -1)],
        data={"lengths": LENGTHS, "errors": curves},
    )
