"""Claims of the chapter on removing the equal-norm assumption. All are ours; d = 5 and Λ = I."""

import math
from functools import cache, partial
from typing import Any

import torch
from torch import nn

from iccl._runtime import derive_seed
from iccl.attention import OneLayerTransformer
from iccl.batches import Summary, TaskLaw
from iccl.claims._claim import claim
from iccl.claims._evidence import Comparison, Evidence
from iccl.evaluation import Estimate, Scores, compare, total_variation
from iccl.lda import LDA
from iccl.predictors import batch_logits, predict
from iccl.repair import LiteralOneLayerRepair, LiteralTwoStepRepair, OneLayerRepair, TwoStepRepair
from iccl.shifts import UnequalNorms, UnequalPriors, VaryingCovariance
from iccl.tasks import GaussianMixtures
from iccl.training.descent import optimise
from iccl.training.train import cross_entropy, train

from . import _main_path
from ._main_path import BECAUSE_KAPPA, next_term, root_law
from ._repair_formulas import error_constants, mirror_bound

DIM, CLASSES, LONG, ENDLESS = 5, 3, 6400, 10**12
WHITE = [1.0] * DIM
UNEQUAL, EQUAL = UnequalNorms(DIM, CLASSES), GaussianMixtures(DIM, CLASSES)
LENGTHS = _main_path.LENGTHS[:6]  # up to 25,600
SNAPSHOTS = (0, 1, 2, 3, 5, 10, 20, 30, 50, 100, 200, 300)

repair_claim = partial(claim, source="book", chapter="repair")


def _error(model: Any, batch: Summary) -> Estimate:
    return Estimate.of(total_variation(predict(model, batch), batch.posterior).mean(1))


def _test(tasks: Any, length: int, seed: int, prompts: int = 20_000) -> Summary:
    own = derive_seed(seed, "repair test", length)
    return tasks.sample_summary(prompts=prompts, prompt_length=length, seed=own, extras=["squares"])


def _curves(models: dict[str, Any], tasks: TaskLaw, seed: int) -> dict[str, list[Estimate]]:
    rounds = [compare(models, tasks, prompt_length=M, seed=derive_seed(seed, M)) for M in LENGTHS]
    return {name: [one.error[name] for one in rounds] for name in models}


def _fitted(model: nn.Module, tasks: TaskLaw, length: int, seed: int) -> nn.Module:
    """The model trained from zero to the minimum of its convex loss on one sample."""
    solver = partial(torch.optim.LBFGS, max_iter=40, line_search_fn="strong_wolfe")
    options: dict[str, Any] = {"method": "full-batch", "prompts": 16_000, "steps": 1}
    return train(
        tasks, prompt_length=length, seed=seed, model=model, optimizer=solver, **options
    ).model


def _ratio(scores: Scores, name: str, base: str) -> Estimate:
    """One error over another on the same prompts, with the delta method's standard error."""
    a, b, gap = scores.error[name], scores.error[base], scores.error_gap[name, base]
    r = a.mean / b.mean
    variance = (1 - r) * (a.stderr**2 - r * b.stderr**2) + r * gap.stderr**2
    return Estimate(r, math.sqrt(variance) / b.mean)


@cache
def _paper_error(tasks: Any, seed: int) -> Estimate:
    model = train(tasks, prompt_length=LONG, method="newton", seed=seed).model
    return _error(model, _test(tasks, LONG, seed, 40_000))


@repair_claim(
    "repair-impossible",
    statement="When the means' norms differ, no W brings the paper's model to the Bayes rule.",
    prediction="With independent N(0, I) means in five dimensions and three classes, the model "
    "trained and tested at length 6,400 has an error above 0.12. With two classes and an endless "
    "prompt, every W = wI tried has an error above the mirror bound, which is positive.",
)
def impossible(seed: int) -> Evidence:
    batch = _test(UnequalNorms(DIM, 2), ENDLESS, seed)
    weights = [2 ** (j / 2) for j in range(-3, 11)]
    errors = [
        _error(OneLayerTransformer(dim=DIM, classes=2, weight=w * torch.eye(DIM)), batch)
        for w in weights
    ]
    bound = mirror_bound(_test(UnequalNorms(DIM, 2), ENDLESS, derive_seed(seed, "bound")))
    repaired = _error(OneLayerRepair.limit(WHITE, classes=2, normalise="length"), batch)
    return Evidence(
        comparisons=[
            Comparison("error of the trained model", _paper_error(UNEQUAL, seed), ">", 0.12),
            Comparison("least error over w", min(errors, key=lambda e: e.mean), ">=", bound),
            Comparison("the mirror bound", bound, ">", 0),
        ],
        controls=[
            Comparison("the same training on equal norms", _paper_error(EQUAL, seed), ">", 0.12),
            Comparison("the bound, for the repaired model", repaired, ">=", bound),
        ],
        data={"weights": weights, "errors": errors, "bound": bound},
    )


@repair_claim(
    "repair-descent",
    statement="With one learned quadratic feature, gradient descent from zero finds the Bayes rule "
    "on tasks whose norms differ.",
    prediction="After 300 plain steps of size 3 on 2,000 prompts of length 6,400, with three "
    "classes, the error on fresh prompts is under 0.015, and the weights are within 5% of "
    "W = cΛ⁻¹, A = −cΛ⁻¹/2.",
)
def descent(seed: int) -> Evidence:
    model = OneLayerRepair(dim=DIM, classes=CLASSES, normalise="length")
    sample, fresh = (
        _test(UNEQUAL, LONG, derive_seed(seed, "train"), 2000),
        _test(UNEQUAL, LONG, seed),
    )
    path: list[dict[str, Any]] = []

    def observe(t: int, _: nn.Module) -> None:
        if t in SNAPSHOTS:
            weights = {"W": model.weight.tolist(), "A": model.quadratic.tolist()}
            path.append({"step": t, "error": _error(model, fresh), **weights})

    optimise(
        model,
        lambda _: cross_entropy(batch_logits(model, sample), sample.posterior),
        steps=SNAPSHOTS[-1],
        optimizer=partial(torch.optim.SGD, lr=3),
        observe=observe,
    )
    limit = OneLayerRepair.limit(WHITE, classes=CLASSES, normalise="length")
    found, wanted = (nn.utils.parameters_to_vector(m.parameters()).detach() for m in (model, limit))
    paper = _paper_error(UNEQUAL, seed)
    return Evidence(
        comparisons=[
            Comparison("error after 300 steps", path[-1]["error"], "<", 0.015),
            Comparison(
                "relative distance to the limit", (found - wanted).norm() / wanted.norm(), "<", 0.05
            ),
        ],
        controls=[Comparison("error of the paper's model, trained", paper, "<", 0.015)],
        data={"path": path, "paper": paper, "limit": _error(limit, fresh)},
    )


@repair_claim(
    "repair-rate",
    statement="At the limit weights each repaired model's error falls as K/√M. The one-layer "
    "repair's K exceeds LDA's because its feature also carries the scatter within each class.",
    prediction="At M = 25,600, on unequal norms, √M times each error equals the predicted K.",
)
def rate(seed: int) -> Evidence:
    models = {
        "paper": OneLayerTransformer(dim=DIM, classes=CLASSES, weight=CLASSES * torch.eye(DIM)),
        "by length": OneLayerRepair.limit(WHITE, classes=CLASSES, normalise="length"),
        "by counts": OneLayerRepair.limit(WHITE, classes=CLASSES),
        "two steps": TwoStepRepair.limit(WHITE, classes=CLASSES),
    }
    curves, root = _curves(models, UNEQUAL, seed), math.sqrt(LENGTHS[-1])
    constants = error_constants(UNEQUAL.sample_summary(prompts=100_000, prompt_length=1, seed=seed))
    comparisons = [
        Comparison(
            f"√M × error, {name}",
            Estimate(root * curves[name][-1].mean, root * curves[name][-1].stderr),
            "=",
            K,
            allowance=K.mean * next_term(*curves[name][:2]) / LENGTHS[-1],
            because=BECAUSE_KAPPA,
        )
        for name, K in constants.items()
    ]
    return Evidence(
        comparisons=comparisons,
        controls=[
            comparisons[0].against("by length, with no count noise", constants["by counts"].mean),
            comparisons[1].against("by counts, with no scatter", constants["two steps"].mean),
        ],
        data={"lengths": LENGTHS, "errors": curves, "constants": constants},
    )


@repair_claim(
    "repair-counts",
    statement="Dividing by the class counts closes most of the gap to LDA given Λ. With the "
    "feature, the counts and trained weights, one layer is within 25% of that LDA's error, and "
    "within 10% on equal norms.",
    prediction="Each model is trained from zero at its test's law and length, 100 or 400. "
    "The ratio of errors is under 1.25, or 1.10 on equal norms, and under the midpoint between 1 "
    "and the ratio of the model that divides by the length.",
)
def counts(seed: int) -> Evidence:
    comparisons, controls, rows = [], [], []
    for law, tasks, most in [("unequal", UNEQUAL, 1.25), ("equal", EQUAL, 1.10)]:
        for M in (100, 400):
            blank: dict[str, Any] = {
                "by length": OneLayerRepair(dim=DIM, classes=CLASSES, normalise="length"),
                "by counts": OneLayerRepair(dim=DIM, classes=CLASSES),
                "two steps": TwoStepRepair(dim=DIM, classes=CLASSES),
            }
            models: dict[str, Any] = {n: _fitted(m, tasks, M, seed) for n, m in blank.items()}
            rivals = models | {"LDA": LDA(classes=CLASSES, covariance=WHITE)}
            scores = compare(rivals, tasks, prompt_length=M, seed=seed, prompts=40_000, queries=4)
            ratios = {name: _ratio(scores, name, "LDA") for name in models}
            both, one, where = ratios["by counts"], ratios["by length"], f"{law} norms, M = {M}"
            # The two ratios share prompts and rise together, so this standard error is cautious.
            midpoint = Estimate((1 + one.mean) / 2, one.stderr / 2)
            comparisons.append(Comparison(f"error over LDA's, {where}", both, "<", most))
            comparisons.append(
                Comparison(f"the same against the midpoint, {where}", both, "<", midpoint)
            )
            controls.append(Comparison(f"dividing by the length, {where}", one, "<", most))
            W, A = models["by counts"].weight, models["by counts"].quadratic
            theta = float((-2 * A.trace() / W.trace()).detach())
            rows.append({"norms": law, "M": M, "LDA": scores.error["LDA"], "theta": theta} | ratios)
    return Evidence(comparisons=comparisons, controls=controls[1::2], data={"rows": rows})


@repair_claim(
    "repair-two-step",
    statement="Two attention layers, with the quadratic feature between them, are exactly LDA "
    "given Λ.",
    prediction="With a covariance that is not diagonal, the literal layers and LDA agree to "
    "rounding error on prompts of 1 to 100 examples, with equal and with counted priors.",
)
def two_step(seed: int) -> Evidence:
    covariance = torch.eye(DIM) + 0.5
    tasks = UnequalNorms(DIM, CLASSES, covariance)

    def gap(kind: Any, priors: str) -> float:
        model = kind.limit(covariance, classes=CLASSES, priors=priors)
        lda = LDA(classes=CLASSES, covariance=covariance, priors=priors)
        batches = (tasks.sample(prompts=200, prompt_length=M, seed=seed) for M in (1, 4, 20, 100))
        return max(float((predict(model, b) - predict(lda, b)).abs().max()) for b in batches)

    return Evidence(
        comparisons=[
            Comparison(f"largest gap, priors {p}", gap(LiteralTwoStepRepair, p), "<", 1e-10)
            for p in ("equal", "counts")
        ],
        controls=[Comparison("one layer for two", gap(LiteralOneLayerRepair, "equal"), "<", 1e-10)],
    )


@repair_claim(
    "repair-priors",
    statement="Adding the logarithm of the class counts makes both repairs reach the Bayes rule "
    "under unequal priors.",
    prediction="With priors 4/7, 2/7 and 1/7 and the limit weights, the error has slope −1/2 "
    "against M from 1,600 to 25,600.",
)
def priors(seed: int) -> Evidence:
    models = {
        "one-layer repair": OneLayerRepair.limit(WHITE, classes=CLASSES, priors="counts"),
        "two-step repair": TwoStepRepair.limit(WHITE, classes=CLASSES, priors="counts"),
        "two steps, no log-counts": TwoStepRepair.limit(WHITE, classes=CLASSES),
    }
    curves = _curves(models, UnequalPriors(DIM, CLASSES), seed)
    *right, wrong = (root_law(f"slope, {name}", curve) for name, curve in curves.items())
    return Evidence(
        comparisons=right, controls=[wrong], data={"lengths": LENGTHS, "errors": curves}
    )


@repair_claim(
    "repair-varying-covariance",
    statement="Neither repair follows a covariance that changes by task. A 3-layer transformer "
    "partly does.",
    prediction="With variances between 1/4 and 4 and training at N = 100 on that law, both repairs "
    "keep an error above 0.1 on an endless prompt, and at M = 100 and 400 the stored 3-layer "
    "model's error is below theirs.",
)
def varying_covariance(seed: int) -> Evidence:
    from iccl.deep import pretrained

    lengths, varying = (25, 50, 100, 200, 400), VaryingCovariance(DIM, CLASSES)
    kinds = {"one-layer repair": OneLayerRepair, "two-step repair": TwoStepRepair}
    data: dict[str, Any] = {"lengths": lengths}
    for tasks in (UNEQUAL, varying):  # the names below keep the last law's results
        law = type(tasks).__name__
        repairs = {
            n: _fitted(k(dim=DIM, classes=CLASSES), tasks, 100, seed) for n, k in kinds.items()
        }
        models = repairs | {"3-layer": pretrained(tasks=law), "LDA estimated": LDA(classes=CLASSES)}
        rounds = {
            M: compare(models, tasks, prompt_length=M, seed=seed, prompts=400, queries=24)
            for M in lengths
        }
        endless = compare(
            {n: models[n] for n in [*kinds, "LDA estimated"]},
            tasks,
            prompt_length=ENDLESS,
            seed=seed,
        ).error
        data[law] = {name: [one.error[name] for one in rounds.values()] for name in models}
    floors = [Comparison(f"floor, {name}", endless[name], ">", 0.1) for name in kinds]
    leads = [
        Comparison(f"{name} less 3-layer, M = {M}", rounds[M].error_gap[name, "3-layer"], ">", 0)
        for name in kinds
        for M in (100, 400)
    ]
    return Evidence(
        comparisons=floors + leads,
        controls=[Comparison("floor of LDA that estimates Λ", endless["LDA estimated"], ">", 0.1)],
        data=data | {"floor": endless["two-step repair"]},
    )
