"""The claim of the page in plain torch: it and the package agree."""

from types import SimpleNamespace

import torch
from torch import Tensor

import iccl
from iccl import Estimate
from iccl.claims import Comparison, Evidence
from iccl.mixtures import Mixtures

from .._chapter import Chapter, needs
from ._exact import exact

chapter = Chapter("one-screen")

PROMPTS = 100_000  # of the package's own, so that the page's noise decides the tolerance


def _summary(p: SimpleNamespace, variances: Tensor) -> iccl.Summary:
    """The page's prompts with the package's posterior, which does not assume equal norms."""
    posterior = Mixtures(p.means, variances.sqrt().diag()).posterior(p.q)
    unused = posterior.argmax(-1)
    return iccl.Summary(
        counts=p.counts, sums=p.sums, queries=p.q, posterior=posterior, query_labels=unused
    )


def _same_errors(
    name: str, errors: Tensor, rule: iccl.Predictor, batch: iccl.Summary
) -> Comparison:
    theirs = iccl.total_variation(iccl.predict(rule, batch), batch.posterior)[:, 0]
    return exact(name, (errors - theirs).abs().max())


@chapter.claim(
    "one-screen",
    source="book",
    statement="About fifty lines of plain torch and the package draw from the same law, and find "
    "the same minimiser, the same linear rate and the same errors for the layer and for LDA.",
    prediction="Three classes, Λ = diag(1, 2, 3), N = 100. On the page's prompts the package gives "
    "the same W, ρ and errors to rounding, and the last tenth of the steps shrinks by ρ. On "
    "prompts of its own it gives the same mean errors at M = 12, 50 and 200, and the same second "
    "moments of the query. From M = 50 on, LDA's error is the smaller.",
)
def one_screen(
    variances: Tensor,
    sample: SimpleNamespace,
    tests: dict[int, SimpleNamespace],
    W: Tensor,
    moves: list[float],
    rho: float,
    errors: dict[int, tuple[Tensor, Tensor]],
    seed: int,
) -> Evidence:
    needs(len(moves) >= 20, "a run of 20 steps or more")
    _, c, d = sample.means.shape
    loss = iccl.Objective(_summary(sample, variances))
    best = loss.solve()
    gain = float(torch.linalg.eigvalsh(best.hessian)[0]) / loss.smoothness()  # 1 − ρ
    late = len(moves) // 10
    pace = (moves[-1] / moves[-1 - late]) ** (1 / late)
    rate = exact("ρ, against the package's Hessian and ℓ", rho, "=", 1 - gain)
    steps = Comparison(
        "measured over predicted 1 − ρ",
        (1 - pace) / gain,
        "=",
        1,
        allowance=0.01,
        because="the faster directions' share of a step, far below 1% in the last tenth of a run",
    )
    comparisons = [exact("distance to Newton's minimiser", (W - best.weight).norm()), rate, steps]
    controls = [
        rate.against("ρ for a step 1% longer", 1 - 1.01 * gain),
        steps.against("ρ² for ρ", 2 - gain),
    ]

    law = iccl.GaussianMixtures(d, c, variances)
    rules: dict[str, iccl.Predictor] = {
        "layer": iccl.OneLayerTransformer(dim=d, classes=c, weight=best.weight),
        "LDA": iccl.LDA(classes=c, covariance=variances),
    }

    def mean_errors(tasks: iccl.TaskLaw, M: int) -> dict[str, Estimate]:
        own = iccl.derive_seed(seed, M)
        return iccl.compare(rules, tasks, prompt_length=M, prompts=PROMPTS, seed=own).error

    for M, p in tests.items():
        batch, theirs = _summary(p, variances), mean_errors(law, M)
        for (name, rule), ours in zip(rules.items(), errors[M], strict=True):
            comparisons += [
                _same_errors(f"largest difference in error, {name}, M = {M}", ours, rule, batch),
                Comparison(f"mean error, {name}, M = {M}", Estimate.of(ours), "=", theirs[name]),
            ]
        if M >= 50:  # at M = 12 the two are too close to call
            gap = Estimate.of(errors[M][0] - errors[M][1])
            comparisons.append(Comparison(f"the layer's error less LDA's, M = {M}", gap, ">", 0))

    ours = torch.cat([p.q[:, 0] for p in tests.values()]).square()
    drawn = law.sample_summary(prompts=PROMPTS, prompt_length=1, seed=seed).queries[:, 0].square()
    comparisons += [
        Comparison(f"E q², coordinate {i + 1}", Estimate.of(mine), "=", Estimate.of(other))
        for i, (mine, other) in enumerate(zip(ours.T, drawn.T, strict=True))
    ]

    M = max(tests)
    (layer, lda), batch = errors[M], _summary(tests[M], variances)
    counted = iccl.LDA(classes=c, covariance=variances, priors="counts")
    free = mean_errors(iccl.UnequalNorms(d, c, variances), M)["layer"]
    shorter = mean_errors(law, max(1, M // 2))["LDA"]
    controls += [
        _same_errors("LDA with counted priors", lda, counted, batch),
        Comparison("the layer's mean error if norms are unequal", Estimate.of(layer), "=", free),
        Comparison("LDA's mean error on prompts half as long", Estimate.of(lda), "=", shorter),
    ]
    return Evidence(comparisons=comparisons, controls=controls)
