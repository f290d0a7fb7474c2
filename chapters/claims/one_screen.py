"""The claim of the page in plain NumPy: it and the package agree."""

import warnings
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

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
STEPS = 10  # of the page's descent, which each way of training must retrace


def _tensors(p: SimpleNamespace) -> SimpleNamespace:
    """The page's prompts in torch, with the package's shapes."""
    means, n, sums, q = (torch.tensor(each).double() for each in (p.means, p.n, p.sums, p.q))
    return SimpleNamespace(means=means, counts=n[..., 0], sums=sums, q=q[:, None])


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


def _same_descent(
    sample: SimpleNamespace, variances: Tensor, W: Tensor, moves: list[float], step: float
) -> list[Comparison]:
    """Each way of training, on a law that has only the page's prompts, against the page's steps."""
    (P, c, d), N = sample.means.shape, int(sample.counts[0].sum())

    def first(*, prompts: int, prompt_length: int, seed: int) -> iccl.Summary:
        some = {name: value[:prompts] for name, value in vars(sample).items()}
        some["counts"] = some["counts"] * (prompt_length / N)  # so that another length would show
        return _summary(SimpleNamespace(**some), variances)

    law: Any = SimpleNamespace(sample=first)

    def trained(**options: Any) -> iccl.Run:
        with warnings.catch_warnings(action="ignore", category=iccl.TrainingWarning):  # too short
            return iccl.train(law, prompt_length=N, prompts=P, target="posterior", **options)

    layer = iccl.OneLayerTransformer(dim=d, classes=c)
    runs = {
        "full batch, at its own step": trained(steps=STEPS),
        "mini-batches": trained(steps=STEPS, step_size=step, method="mini-batch"),
        "autograd": trained(steps=STEPS, step_size=step, method="full-batch", model=layer),
    }
    path = next(iter(runs.values())).history.weight
    assert path is not None
    lengths = path.diff(dim=0).norm(dim=(1, 2)) - path.new_tensor(moves[:STEPS])
    usual = trained(steps=1, method="mini-batch")
    assert usual.step_size and usual.smoothness
    found = [
        exact("distance to Newton's minimiser", (W - trained(method="newton").weight).norm()),
        exact(
            "ηℓ for the default step on mini-batches", usual.step_size * usual.smoothness, "=", 1
        ),
        exact(f"largest difference in the first {STEPS} steps' lengths", lengths.abs().max()),
    ]
    S = sample.sums / sample.counts.sum(1)[:, None, None]
    logits = torch.einsum("pki,tij,pj->tpk", S, path, sample.q[:, 0])
    posterior = (sample.means * sample.q / variances).sum(2).softmax(1)
    losses = -(posterior * logits.log_softmax(2)).sum(2).mean(1)
    return found + [
        exact(
            f"largest difference in their losses, {name}", (run.history.loss - losses).abs().max()
        )
        for name, run in runs.items()
    ]


def _moments(means: Tensor, counts: Tensor, sums: Tensor, q: Tensor, U: Tensor) -> Tensor:
    """E[vvᵀ] and its estimate's variance, for v the means, the sums' noise and q, all times U."""
    v = (torch.cat([means, sums - counts[..., None] * means, q], 1) @ U).flatten(1)
    moments = v.T @ v / len(v)
    return torch.stack([moments, (v.square().T @ v.square() / len(v) - moments**2) / len(v)])


def _same_law(
    law: iccl.GaussianMixtures, U: Tensor, p: SimpleNamespace, seed: int
) -> list[Comparison]:
    """For each sampler, the second moment that differs most clearly from that of the page's `p`."""
    size = {"prompts": PROMPTS // 2, "prompt_length": int(p.counts[0].sum()), "seed": seed}
    routes = {
        "prompts": law.sample(**size).summarise(),
        "sums": law.sample_summary(**size, extras=()),
    }
    ours, found = _moments(p.means, p.counts, p.sums, p.q, torch.eye(len(U)).double()), []
    for name, batch in routes.items():
        assert batch.means is not None
        theirs = _moments(batch.means, batch.counts, batch.sums, batch.queries, U)
        gap, stderr = (ours[0] - theirs[0]).flatten(), (ours[1] + theirs[1]).sqrt().flatten()
        worst = (gap / stderr).abs().argmax()
        difference = Estimate(float(gap[worst]), float(stderr[worst]))
        found.append(Comparison(f"clearest difference in a moment, {name}", difference, "=", 0))
    return found


@chapter.claim(
    "one-screen",
    source="book",
    statement="One cell of plain NumPy and the package draw from the same distribution, "
    "and find the same linear rate, the same errors and the same minimiser, which is near cΛ⁻¹.",
    prediction="Three classes, Λ = diag(1, 2, 3), N = 100. On the page's prompts the package gives "
    "the same first steps, W, ρ and errors to rounding, and the last tenth of the steps shrinks by "
    "ρ. On prompts of its own, in rotated axes, it gives the same mean errors at M = 12, 50 and "
    "200. Both its samplers give the same second moments of the means, the sums and the query. The "
    "layer's error falls with M, and from M = 50 on LDA's is the smaller. W is within a quarter of "
    "cΛ⁻¹, in relative Frobenius norm, and has the smaller trace.",
)
def one_screen(
    variances: Any,
    sample: SimpleNamespace,
    tests: dict[int, SimpleNamespace],
    W: Any,
    moves: list[float],
    rho: float,
    errors: dict[int, Any],
    seed: int,
) -> Evidence:
    needs(len(moves) >= 20, "a run of 20 steps or more")
    variances, W = torch.tensor(variances).double(), torch.tensor(W)
    sample, tests = _tensors(sample), {M: _tensors(p) for M, p in tests.items()}
    errors = {M: [torch.tensor(each) for each in both] for M, both in errors.items()}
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
    comparisons = [*_same_descent(sample, variances, W, moves, 1 / loss.smoothness()), rate, steps]
    controls = [
        rate.against("ρ for a step 1% longer", 1 - 1.01 * gain),
        steps.against("ρ² for ρ", 2 - gain),
    ]

    def near(name: str, diagonal: Tensor) -> Comparison:
        distance = float((W - diagonal.diag()).norm() / diagonal.norm())
        return Comparison(f"relative distance from W to {name}", distance, "<", 0.25)

    comparisons += [
        near("cΛ⁻¹", c / variances),
        Comparison(
            "trace of W, against cΛ⁻¹'s", float(W.trace()), "<", float((c / variances).sum())
        ),
    ]
    controls.append(near("Λ⁻¹", 1 / variances))

    def rivals(weight: Tensor, covariance: Tensor) -> dict[str, iccl.Predictor]:
        return {
            "layer": iccl.OneLayerTransformer(dim=d, classes=c, weight=weight),
            "LDA": iccl.LDA(classes=c, covariance=covariance),
        }

    # A rotation changes no error, and gives Λ a Cholesky factor that is not its own transpose.
    U = torch.linalg.matrix_exp(W.new_ones(d, d).triu() - W.new_ones(d, d).tril())
    turned = U * variances @ U.T
    law = iccl.GaussianMixtures(d, c, turned)
    rules, rotated = rivals(best.weight, variances), rivals(U @ best.weight @ U.T, turned)

    def mean_errors(tasks: iccl.TaskLaw, M: int) -> dict[str, Estimate]:
        own = iccl.derive_seed(seed, M)
        return iccl.compare(rotated, tasks, prompt_length=M, prompts=PROMPTS, seed=own).error

    for M, p in tests.items():
        batch, theirs = _summary(p, variances), mean_errors(law, M)
        for (name, rule), ours in zip(rules.items(), errors[M], strict=True):
            comparisons += [
                _same_errors(f"largest difference in error, {name}, M = {M}", ours, rule, batch),
                Comparison(f"mean error, {name}, M = {M}", Estimate.of(ours), "=", theirs[name]),
            ]
        if M >= 50:  # at M = 12 the two are too close to call
            gap = Estimate.of(errors[M][0] - errors[M][1])
            comparisons.append(Comparison(f"the layer's error minus LDA's, M = {M}", gap, ">", 0))

    for short, long in pairwise(sorted(tests)):
        before, after = (Estimate.of(errors[M][0]) for M in (short, long))
        name = f"the layer's error at M = {long}, against M = {short}"
        comparisons.append(Comparison(name, after, "<", before))

    comparisons += _same_law(law, U, tests[min(tests)], seed)

    M = max(tests)
    (layer, lda), batch = errors[M], _summary(tests[M], variances)
    counted = iccl.LDA(classes=c, covariance=variances, priors="counts")
    free = mean_errors(iccl.UnequalNorms(d, c, turned), M)["layer"]
    shorter = mean_errors(law, max(1, M // 2))["LDA"]
    controls += [
        _same_errors("LDA with counted priors", lda, counted, batch),
        Comparison("the layer's mean error if norms are unequal", Estimate.of(layer), "=", free),
        Comparison("LDA's mean error on prompts half as long", Estimate.of(lda), "=", shorter),
    ]
    return Evidence(comparisons=comparisons, controls=controls)
