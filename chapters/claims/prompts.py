"""Claims of the chapter on prompts, the Bayes rule and LDA."""

import torch

from iccl import Estimate, GaussianMixtures
from iccl.claims import Comparison, Evidence

from .._chapter import Chapter, needs
from ._slopes import root_law

chapter = Chapter("prompts")

Errors = dict[str, dict[int, Estimate]]


def is_white(tasks: GaussianMixtures) -> bool:
    """Whether Λ = I, so that a rival which ignores the covariance is right, and no control."""
    return tasks.covariance.equal(torch.eye(tasks.dim).double())


def by_length(errors: Errors) -> dict[str, object]:
    """Error curves as a claim's data."""
    curves = {name: list(curve.values()) for name, curve in errors.items()}
    return {"lengths": list(next(iter(errors.values()))), "errors": curves}


@chapter.claim(
    "bayes-accuracy",
    source="book",
    statement="For two equally likely classes at Mahalanobis distance Δ, the Bayes rule is right "
    "with probability Φ(Δ/2).",
    prediction="On 100,000 drawn queries at each Δ, with noise of correlation 0.8, the share "
    "classified correctly is Φ(Δ/2).",
)
def bayes_accuracy(accuracy: dict[str, dict[float, Estimate]]) -> Evidence:
    best, plain = accuracy["Bayes rule"], accuracy["nearest mean"]
    needs(2 in plain, "the distance Δ = 2, for its control")
    predicted = {gap: float(torch.special.ndtr(torch.tensor(gap / 2))) for gap in best}
    rules = {name: list(curve.values()) for name, curve in accuracy.items()}
    return Evidence(
        comparisons=[
            Comparison(f"accuracy at Δ = {gap}", best[gap], "=", predicted[gap]) for gap in best
        ],
        controls=[
            Comparison("the nearest mean in plain distance, Δ = 2", plain[2], "=", predicted[2])
        ],
        data={"gaps": list(best), "rules": rules},
    )


@chapter.claim(
    "plug-in-rate",
    source="book",
    statement="LDA's inference error falls as 1/√M, whether Λ is given or estimated from the "
    "prompt.",
    prediction="At d = 5 and c = 2 the log-log slope over M = 1,600 to 102,400 is −1/2.",
)
def plug_in_rate(tasks: GaussianMixtures, errors: Errors) -> Evidence:
    given, estimated, told = (
        root_law(f"slope, {name}", errors[name])
        for name in ("LDA given Λ", "LDA estimated", "LDA told Λ = I")
    )
    return Evidence(
        comparisons=[given, estimated],
        controls=([] if is_white(tasks) else [told]) + [given.against("slope −1", -1)],
        data=by_length(errors),
    )
