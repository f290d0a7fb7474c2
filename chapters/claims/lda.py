"""Claims of "The transformer against LDA": what the counts cost, and what training buys."""

from collections.abc import Mapping

import torch

from iccl import LDA, Estimate, GaussianMixtures, Scores, derive_seed, predict
from iccl.claims import Comparison

from .._chapter import Chapter, Checks, Control
from ._comparisons import throughout
from ._leads import SETTING, Curves, lead, leads, mean_lead
from ._slopes import root_constant

chapter = Chapter("lda")

SHRUNK = "LDA, shrunk"


@chapter.claim(
    "lda-variance",
    source="book",
    statement="The layer at W = cΛ⁻¹, the layer divided by class counts, and LDA given Λ each have "
    "error B/√M on long prompts, with the constants B that the theorem predicts. "
    "The trained layer's error levels off.",
    prediction="√M × error at M = 10⁸ equals the predicted B, and the layer trained at N = 100 "
    "keeps an error above 0.02. Three classes, d = 5, Λ = I.",
)
def variance(curves: Curves, far_out: Curves, constants: dict[str, Estimate]) -> Checks:
    M, scores = max(far_out), {**curves, **far_out}
    found = [
        root_constant(f"B, {name}", {length: scores[length].error[name] for length in scores}, M, B)
        for name, B in constants.items()
    ]
    yield from found
    yield Comparison("error of the trained layer", far_out[M].error["transformer"], ">", 0.02)
    counts = constants["divided by counts"].mean
    yield Control(found[0].against("the layer's B without its counts", counts))
    yield Control(found[2].against("LDA's B with q for q − μ", counts))


@chapter.claim(
    "lda-only-in-the-limit",
    source="book",
    statement="One layer is LDA only in the limit. At M = 400, W = cΛ⁻¹ has error 0.043 and LDA "
    "given Λ has 0.025. Dividing by the class counts gives 0.028, and so closes most of the gap.",
    prediction="The three errors take these values. Three classes, d = 5, Λ = I.",
)
def only_in_the_limit(close_up: Curves) -> Checks:
    scores, rounding = close_up[400], "rounding to three decimals"

    def has(name: str, rule: str, error: float) -> Comparison:
        return Comparison(name, scores.error[rule], "=", error, allowance=0.0005, because=rounding)

    stated = {"limit weight": 0.043, "divided by counts": 0.028, "LDA given Λ": 0.025}
    for rule, error in stated.items():
        yield has(f"error, {rule}", rule, error)
    closed = scores.error_gap["limit weight", "divided by counts"]
    left = scores.error_gap["divided by counts", "LDA given Λ"]
    yield Comparison("gap closed, against gap left", closed, ">", left)
    yield Control(has("the layer has LDA's error", "limit weight", 0.025))


@chapter.claim(
    "lda-counted-priors",
    source="book",
    statement="When the classes are equally likely, estimating their priors from the prompt adds "
    "about a tenth to the error of LDA given Λ, at d = 5 and M = 400.",
    prediction="With three classes, d = 5, Λ = I and M = 400, the paired rise in error is between "
    "5% and 20% of the error with equal priors.",
)
def counted_priors(even: Scores, uneven: Scores) -> Checks:
    def rise(name: str, scores: Scores, relation: str, share: float) -> Comparison:
        gap, bound = scores.error_gap["counts", "equal"], share * scores.error["equal"]
        return Comparison(f"{name}, against {share:.0%} of the error", gap, relation, bound)

    yield rise("rise", even, ">", 0.05)
    yield rise("rise", even, "<", 0.2)
    yield Control(rise("rise when the priors are unequal", uneven, ">", 0.05))


@chapter.claim(
    "lda-short-prompts",
    source="book",
    statement="In five dimensions, the transformer is closer to the Bayes rule than estimated LDA "
    "at M = 6 and 12, and further from M = 50 on. It leads shrunk LDA at M = 6, has no lead at "
    "M = 12, and trails from M = 25 on.",
    prediction="Its lead, the rival's error minus its own, has these signs, and over LDA given Λ "
    f"is negative from M = 12 on. {SETTING}",
    revised="We first stated that under a third of the lead at M = 12 survives shrinkage; the run "
    "showed that none does.",
)
def short_prompts(scores: Curves) -> Checks:
    plain, shrunk = leads(scores, "LDA estimated"), leads(scores, SHRUNK)
    for M in (6, 12):
        yield Comparison(f"lead over estimated LDA, M = {M}", plain[M], ">", 0)
    yield throughout("lead over estimated LDA", leads(scores, "LDA estimated", 50), "<", 0)
    yield Comparison("lead over shrunk LDA, M = 6", shrunk[6], ">", 0)
    yield Comparison("lead over shrunk LDA, M = 12", shrunk[12], "<=", 0)
    yield throughout("lead over shrunk LDA", leads(scores, SHRUNK, 25), "<", 0)
    yield throughout("lead over LDA given Λ", leads(scores, "LDA given Λ", 12), "<", 0)
    yield Control(Comparison("no lead over estimated LDA either, M = 12", plain[12], "<=", 0))


def _from_scikit_learn(shrinkage: str | None, seed: int, *, rescaled: bool = True) -> float:
    """The largest difference between our LDA's probabilities and scikit-learn's, on 8 prompts."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    M, c = 60, 3
    tasks = GaussianMixtures(20, c, torch.logspace(-1, 3, 20, base=2))
    batch = tasks.sample(prompts=8, prompt_length=M, queries=64, seed=derive_seed(seed, "sklearn"))
    theirs = []
    for x, y, q in zip(batch.examples, batch.labels, batch.queries, strict=True):
        lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage)
        lda.fit(x.numpy(), y.numpy())
        theirs.append(torch.tensor(lda.decision_function(q.numpy())) - y.bincount().double().log())
    logits = torch.stack(theirs) * ((M - c) / M if rescaled else 1)
    ours = predict(LDA(classes=c, shrinkage=shrinkage), batch)
    return float((ours - logits.softmax(-1)).abs().max())


@chapter.claim(
    "lda-shrinkage",
    source="book",
    statement="At d = 20 and M = 20 to 80, shrunk LDA is closer to the Bayes rule than the "
    "transformer if Λ is diagonal, and on average further if Λ is rotated. LDA given Λ beats the "
    "transformer throughout.",
    prediction="The paired leads have these signs. With Λ diagonal the transformer leads shrunk "
    "LDA at M = 10, and estimated LDA at M = 10 to 40. Three classes, variances from ½ to 8, "
    "trained at N = 100. Both rivals are scikit-learn's LDA, with equal priors and the divisor "
    "M − c.",
)
def shrinkage(wide: Mapping[str, Curves], seed: int) -> Checks:
    def same(name: str, shrinkage: str | None, rescaled: bool = True) -> Comparison:
        gap = _from_scikit_learn(shrinkage, seed, rescaled=rescaled)
        return Comparison(name, gap, "=", 0, allowance=1e-9, because="rounding")

    curves = wide["diagonal"]
    plain = {M: one for M, one in leads(curves, "LDA estimated").items() if M <= 40}
    yield throughout("lead over estimated LDA", plain, ">", 0)
    yield throughout("lead over shrunk LDA", leads(curves, SHRUNK, 20), "<", 0)
    yield Comparison("lead over shrunk LDA, M = 10", lead(curves[10], SHRUNK), ">", 0)
    rotated = mean_lead(wide["rotated"], SHRUNK, [20, 40, 80])
    yield Comparison("mean lead over shrunk LDA, Λ rotated", rotated, ">", 0)
    for shape, one in wide.items():
        yield throughout(f"Λ {shape}: lead over LDA given Λ", leads(one, "LDA given Λ"), "<", 0)
    yield same("estimated LDA's probabilities minus scikit-learn's", None)
    yield same("shrunk LDA's probabilities minus scikit-learn's", "auto")
    yield Control(Comparison("no shrinkage wins too, M = 20", plain[20], "<", 0))
    yield Control(same("the scatter divided by M", None, rescaled=False))
