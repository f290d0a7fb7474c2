"""Claims of "The best in-context learner": the posterior predictive, and the normalised layer."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from iccl import Estimate, Scores
from iccl.claims import Comparison

from .._chapter import Chapter, Checks, Control, needs
from ._comparisons import between, hardest
from ._leads import Curves

chapter = Chapter("best")

PAPER, LDA, ENCODER = "paper's layer", "LDA given Λ", "3-layer encoder"
NORMALISED, BEST = "normalised layer", "posterior predictive"
SETTING = "Three classes, d = 5, Λ = I."

#: By rule, and then for the "error" and for the "loss".
Constants = Mapping[str, Mapping[str, Estimate]]
#: Probabilities by brute force, and the same by each rule.
Answers = tuple[Sequence[Estimate], Mapping[str, Tensor]]


@chapter.claim(
    "best-brute-force",
    source="book",
    statement="The integral over the common norm, which reads only the class sums, gives the same "
    "probabilities as weighting 200,000 tasks by the likelihood of the whole prompt, where "
    "many tasks share the weight.",
    prediction="Of twelve prompts at each of three sizes, take those with 1,000 effective tasks "
    "or more. Every probability agrees within the sampling error of brute force. The worst is "
    "shown.",
    revised="It first judged four prompts at each size, and dropped none. At another seed, on one "
    "with 32 effective tasks, brute force missed by 0.2, nearly six of its standard errors; with "
    "forty times the tasks it agreed.",
)
def brute_force(forced: Mapping[tuple[int, int, int], Answers]) -> Checks:
    def agrees(name: str, found: Sequence[Estimate], by_rule: Tensor) -> Comparison:
        return hardest(Comparison(name, one, "=", p) for one, p in zip(found, by_rule, strict=True))

    for (d, c, M), (found, by_rule) in forced.items():
        size = f"d = {d}, c = {c}, M = {M}"
        needs(found, f"a prompt with 1,000 effective tasks at {size}: draw more tasks")
        yield agrees(size, found, by_rule[BEST])
        yield Control(agrees(f"the most likely task alone, {size}", found, by_rule[NORMALISED]))


@chapter.claim(
    "best-constants",
    source="book",
    statement="On long prompts all four rules have the constants that the theorem predicts. The "
    "paper's layer needs about four times the examples of the normalised layer.",
    prediction="At M = 10⁸, √M × error and M × excess cross-entropy equal the predicted constants. "
    "So does √M × error at the longest length drawn. By either measure, the ratio of sample "
    f"complexities is 3 to 5 for the paper's layer, and 1.15 to 1.35 for LDA. {SETTING}",
)
def four_constants(
    scaled: Mapping[int, Constants], far_out: Constants, constants: Constants
) -> Checks:
    for name, both in constants.items():
        for score, B in both.items():
            equal = Comparison(f"constant of the {score}, {name}", far_out[name][score], "=", B)
            yield equal
            if name == NORMALISED:
                wrong = constants[LDA][score].mean
                yield Control(equal.against(f"normalising gives LDA's {score}", wrong))
    M = max(scaled)
    for name, both in constants.items():
        drawn = scaled[M][name]["error"]
        yield Comparison(f"√M × error at M = {M}, {name}", drawn, "=", both["error"])
    for name, (low, high) in {PAPER: (3, 5), LDA: (1.15, 1.35)}.items():
        error, loss = (constants[name][s] / constants[NORMALISED][s] for s in ("error", "loss"))
        yield from between(f"ratio of examples by the error, {name}", error * error, low, high)
        yield from between(f"ratio of examples by the loss, {name}", loss, low, high)


def _excess(scores: Scores, name: str) -> Estimate:
    """By what share a rule's error exceeds the posterior predictive's, on the same prompts."""
    return scores.error_gap[name, BEST] / scores.error[BEST]


@chapter.claim(
    "best-attained",
    source="book",
    statement="On long prompts the normalised layer at W = Λ⁻¹ has the error of the posterior "
    "predictive, to within 1%.",
    prediction=f"At M = 10,000 the paired excess is between −1% and 1%. {SETTING}",
)
def attained(long_prompts: Scores) -> Checks:
    yield from between("relative excess", _excess(long_prompts, NORMALISED), -0.01, 0.01)
    yield Control(Comparison("LDA given Λ attains it too", _excess(long_prompts, LDA), "<", 0.01))


@chapter.claim(
    "best-trained",
    source="book",
    statement="Trained from a random start, the normalised layer comes within 3% of the posterior "
    "predictive's error. It beats LDA given Λ and the stored encoder.",
    prediction="The paired gaps have these sizes and signs at N = M = 100, and the encoder's error "
    f"is within 10% of LDA's. {SETTING}",
)
def training_finds_it(scale: Scores) -> Checks:
    yield Comparison("relative excess over the best", _excess(scale, NORMALISED), "<", 0.03)
    for name in (LDA, ENCODER):
        yield Comparison(f"lead over {name}", scale.error_gap[name, NORMALISED], ">", 0)
    encoder = scale.error_gap[ENCODER, LDA] / scale.error[LDA]
    yield from between("the encoder's relative excess over LDA", encoder, -0.1, 0.1)
    yield Control(Comparison("the paper's layer is within 3%", _excess(scale, PAPER), "<", 0.03))


def _lead(curves: Curves, M: int, name: str = NORMALISED) -> Estimate:
    return curves[M].error_gap[LDA, name]


@chapter.claim(
    "best-rotated",
    source="book",
    statement="With a rotated Λ, training takes W to a little under Λ⁻¹, and the normalised layer "
    "beats LDA given Λ at M = 25 and 100.",
    prediction="Every eigenvalue of WΛ is between 0.85 and 1, and the paired leads are positive. "
    "Three classes, d = 5, variances from ½ to 4, N = 100.",
)
def rotated(product: Tensor, turned: Curves) -> Checks:
    eigenvalues = torch.linalg.eigvals(product).real
    yield Comparison("smallest eigenvalue of WΛ", eigenvalues.min(), ">", 0.85)
    yield Comparison("largest eigenvalue of WΛ", eigenvalues.max(), "<", 1)
    for M in (25, 100):
        yield Comparison(f"lead over LDA, M = {M}", _lead(turned, M), ">", 0)
    yield Control(Comparison("the paper's layer leads too", _lead(turned, 100, PAPER), ">", 0))


@chapter.claim(
    "best-loses",
    source="book",
    statement="Trained at N = 100, the normalised layer trails LDA given Λ at M = 6,400. With "
    "unequal norms it trails from M = 25 on, and keeps an error above 0.05.",
    prediction="The paired leads are negative, and with unequal norms the error at M = 6,400 is "
    "above 0.05, and below the paper's layer's. Three classes, d = 5.",
    revised="We first predicted an error above 0.1 with unequal norms; the run showed 0.08.",
)
def loses(turned: Curves, unequal: Curves) -> Checks:
    errors, over_the_paper = unequal[6400].error, unequal[6400].error_gap[PAPER, NORMALISED]
    yield Comparison("lead with equal norms, M = 6400", _lead(turned, 6400), "<", 0)
    for M in unequal:
        yield Comparison(f"lead with unequal norms, M = {M}", _lead(unequal, M), "<", 0)
    yield Comparison("error with unequal norms", errors[NORMALISED], ">", 0.05)
    yield Comparison("lead over the paper's layer there", over_the_paper, ">", 0)
    yield Control(Comparison("LDA has that floor too", errors[LDA], ">", 0.05))
