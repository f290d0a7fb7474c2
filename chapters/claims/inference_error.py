"""Claims of the chapter "The inference error": its two terms, and what they leave out."""

import math
from functools import cache

import torch

from iccl._runtime import derive_seed
from iccl.asymptotics import leading_error, two_class_expansion
from iccl.attention import OneLayerTransformer
from iccl.batches import Summary
from iccl.claims import Comparison, Evidence, claim, slope
from iccl.evaluation import Estimate, compare, inference_error
from iccl.predictors import AnyPredictor, TruePosterior
from iccl.tasks import FixedTask, GaussianMixtures

from ._shrinkage import (
    DIM,
    ENDLESS,
    errors,
    fresh,
    logit_moments,
    scaled,
    shrinkage,
    slope_allowance,
)

TRAINING = [25 * 2**k for k in range(9)]
TESTING = [10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000]
EXACT = Estimate(0, 0)  # the shrinkage of W = cΛ⁻¹
REMAINDER = "the proved bound on the leading term's remainder"


def _model(beta: float, classes: int = 2) -> OneLayerTransformer:
    weight = beta * classes * torch.eye(DIM, dtype=torch.float64)
    return OneLayerTransformer(dim=DIM, classes=classes, weight=weight)


def _moments(batch: Summary, W: torch.Tensor, covariance: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """The true log-odds a, and the logit's bias b and deviation v."""
    a = logit_moments(batch, 2 * torch.linalg.inv(covariance), covariance)[0]
    mean, from_noise, from_counts = logit_moments(batch, W, covariance)
    return a, mean - a, (from_noise + from_counts).sqrt()


def _remainder(batch: Summary, W: torch.Tensor, covariance: torch.Tensor) -> float:
    a, b, v = _moments(batch, W, covariance)
    normality = a.sigmoid() * (-a).sigmoid() * v * (3 / batch.counts.sum(-1)).sqrt()
    return float(((b**2 + v**2) / (12 * math.sqrt(3)) + normality).mean())


@cache
def _trained(seed: int) -> list[Estimate]:
    return [shrinkage(seed, N, 60_000) for N in TRAINING]


@claim(
    "error-training-slope",
    source="A",
    chapter="inference-error",
    statement="On endless test prompts the two-class inference error is O(1/N).",
    prediction="The order is attained: with Λ = I, d = 5 and M = 10¹⁵, the trained model's error "
    "has slope −1 over N = 1,600 to 25,600.",
)
def error_training_slope(seed: int) -> Evidence:
    """Train at five lengths, and test without the test prompt's noise."""
    lengths, eye = [1600 * 2**k for k in range(5)], torch.eye(DIM).double()
    first, second = two_class_expansion(dim=DIM)
    found, relative = [], []
    for N in lengths:
        batch, trained = fresh(seed, ENDLESS, 100_000, name=str(N)), shrinkage(seed, N, 300_000)
        found += errors(batch, [trained])
        a, b, _ = _moments(batch, 2 * (1 + trained.mean) * eye, eye)
        bend = a.sigmoid() * (-a).sigmoid() * (a / 2).tanh().abs()
        relative.append(abs(second / first) / N + float((bend * b**2).mean()) / 2 / found[-1].mean)
    main = Comparison(
        "slope of the error against N",
        slope(lengths, found),
        "=",
        -1,
        allowance=slope_allowance(lengths, relative),
        because="the term γ₂/N² of G, and the next Taylor term of the error, σ″b²/2",
    )
    short = errors(fresh(seed, ENDLESS, 20_000), _trained(seed)[:6])
    return Evidence(
        comparisons=[main],
        controls=[main.against("slope −1/2", -0.5), main.against("slope −0.85", -0.85)],
        data={"lengths": TRAINING[:6] + lengths, "errors": short + found},
    )


@claim(
    "error-test-slope",
    source="A",
    chapter="inference-error",
    statement="With the limit weights 2Λ⁻¹ the two-class inference error is O(1/√M).",
    prediction="The order is attained: with Λ = I and d = 5, the error has slope −1/2 over "
    "M = 10⁴ to 10⁸.",
)
def error_test_slope(seed: int) -> Evidence:
    """Test the limit weights at eight lengths."""
    lengths, eye = [10**k for k in range(1, 9)], torch.eye(DIM).double()
    found, relative = [], []
    for M in lengths:
        batch = fresh(seed, M, 40_000)
        found += errors(batch, [EXACT])
        relative.append(_remainder(batch, 2 * eye, eye) / found[-1].mean)
    main = Comparison(
        "slope of the error against M",
        slope(lengths[3:], found[3:]),
        "=",
        -0.5,
        allowance=slope_allowance(lengths[3:], relative[3:]),
        because=REMAINDER,
    )
    return Evidence(
        comparisons=[main],
        controls=[main.against("slope −1", -1), main.against("slope −0.4", -0.4)],
        data={"lengths": lengths, "errors": found},
    )


@cache
def _map(seed: int) -> list[list[Estimate]]:
    """The error at every training length (rows) and test length (columns)."""
    columns = [errors(fresh(seed, M, 20_000), _trained(seed)) for M in TESTING]
    return [list(row) for row in zip(*columns, strict=True)]


@claim(
    "error-bound",
    source="A",
    chapter="inference-error",
    statement="The two-class inference error is O(1/N + 1/√M).",
    prediction="With Λ = I and d = 5, the error stays under κ₁/N + κ₂/√M on the whole map from "
    "N = 25 to 6,400 and M = 10 to 100,000. Both constants come from the leading term, not a fit.",
)
def error_bound(seed: int) -> Evidence:
    """Find the cell of the map that comes nearest to the bound."""
    tasks, eye, far = GaussianMixtures(DIM, 2), torch.eye(DIM).double(), 10**6
    weight = 2 * (1 + two_class_expansion(dim=DIM)[0] / far) * eye
    first = scaled(leading_error(weight, tasks, prompt_length=ENDLESS, draws=10**5, seed=seed), far)
    second = scaled(leading_error(2 * eye, tasks, prompt_length=far, draws=10**5, seed=seed), 1000)

    def nearest(name: str, exponent: float) -> Comparison:
        ratios = [
            scaled(error, 1 / (first.mean / N + second.mean / M**exponent))
            for N, row in zip(TRAINING, _map(seed), strict=True)
            for M, error in zip(TESTING, row, strict=True)
        ]
        stderr = max(first.stderr / first.mean, second.stderr / second.mean)
        return Comparison(name, max(ratios, key=lambda one: one.mean), "<=", 1, stderr=stderr)

    return Evidence(
        comparisons=[nearest("largest error over κ₁/N + κ₂/√M", 0.5)],
        controls=[nearest("M to the power 0.6 in place of √M", 0.6)],
        data={
            "training": TRAINING,
            "testing": TESTING,
            "errors": _map(seed),
            "shrinkage": _trained(seed),
            "constants": [first, second],
        },
    )


@claim(
    "error-floor",
    source="book",
    chapter="inference-error",
    statement="A short training prompt leaves a floor that no test prompt removes: the error "
    "tends to E|σ(a + b) − σ(a)|.",
    prediction="With Λ = I, d = 5 and N = 25, the error at M = 10⁶ and 10⁸ is that floor, "
    "computed from tasks and queries alone.",
)
def error_floor(seed: int) -> Evidence:
    """Test one trained model on very long prompts."""
    beta, eye = 1 + _trained(seed)[0].mean, torch.eye(DIM).double()
    comparisons = []
    for M in (10**6, 10**8):
        a, b, v = _moments(fresh(seed, M, 50_000, name="floor"), 2 * beta * eye, eye)
        comparisons.append(
            Comparison(
                f"error at M = {M:,}",
                errors(fresh(seed, M, 50_000), [Estimate(beta - 1, 0)])[0],
                "=",
                Estimate.of(((a + b).sigmoid() - a.sigmoid()).abs()),
                allowance=float(v.mean()) / 4,
                because="the test prompt's noise, which moves the error by at most v/4",
            )
        )
    linear = float((a.sigmoid() * (-a).sigmoid() * b.abs()).mean())
    control = comparisons[-1].against("the leading term σ′(a)|b| alone", linear)
    return Evidence(comparisons=comparisons, controls=[control])


@claim(
    "error-leading-term",
    source="book",
    chapter="inference-error",
    statement="At a fixed query the two-class error is σ′(a) E|b + vZ| to leading order, for any "
    "means of equal norm and any query, however unlike those of training.",
    prediction="With Λ = I, d = 5, N = 1,600 and M = 10⁶, simulation matches the formula for a "
    "typical task, for means of norm 10, where training has about 2, and for a query far from "
    "both classes.",
)
def error_leading_term(seed: int) -> Evidence:
    """Simulate three fixed tasks and queries."""
    model, M = _model(1 + _trained(seed)[TRAINING.index(1600)].mean), 10**6
    W = model.weight.detach()
    cases = {
        "a typical task": ([[2, 1, 0, 0, 0], [2, -1, 0, 0, 0]], [1.5, 0.4, 1, -1, 0.5]),
        "means of norm 10": ([[6, 8, 0, 0, 0], [8, 6, 0, 0, 0]], [0.7, 0.2, 0, 1, 0]),
        "a distant query": ([[2, 1, 0, 0, 0], [2, -1, 0, 0, 0]], [0, 0.3, 8, -6, 5]),
    }
    comparisons = []
    for name, (means, query) in cases.items():
        task = FixedTask(means, query=query)
        one = task.sample_summary(prompts=1, prompt_length=M)
        comparisons.append(
            Comparison(
                f"error, {name}",
                inference_error(
                    model, task, prompt_length=M, prompts=50_000, seed=derive_seed(seed, name)
                ),
                "=",
                leading_error(W, task, prompt_length=M, draws=2).mean,
                allowance=_remainder(one, W, task.covariance),
                because=REMAINDER,
            )
        )
    means, query = cases["a typical task"]
    typical = FixedTask(means, query=query)
    # The same means centred on zero have u = 0, and the same a and b.
    centred = FixedTask(typical.means - typical.means.mean(0), query=query)
    wrong = {"no bias b": (2 * torch.eye(DIM), typical), "no noise from counts": (W, centred)}
    controls = [
        comparisons[0].against(name, leading_error(*pair, prompt_length=M, draws=2).mean)
        for name, pair in wrong.items()
    ]
    return Evidence(comparisons=comparisons, controls=controls)


@claim(
    "error-and-accuracy",
    source="book",
    chapter="inference-error",
    statement="The accuracy lost to the Bayes rule is at most twice the inference error, and "
    "falls faster. Accuracy cannot see the shrinkage at all when Λ = I.",
    prediction="With Λ = I and d = 5, models trained at N = 25 and 6,400 have the same accuracy at "
    "M = 1,600 and different errors. From M = 25 to 1,600 the lost accuracy has a slope below −¾.",
)
def error_and_accuracy(seed: int) -> Evidence:
    """Score two trained models and the Bayes rule on the same prompts."""
    short, long = (_model(1 + _trained(seed)[k].mean) for k in (0, -1))
    rivals: dict[str, AnyPredictor] = {"short": short, "long": long, "Bayes": TruePosterior()}
    lengths, tasks = [25, 100, 400, 1600], GaussianMixtures(DIM, 2)
    scores = [
        compare(rivals, tasks, prompt_length=M, prompts=100_000, seed=derive_seed(seed, M))
        for M in lengths
    ]
    lost = [one.accuracy_gap["Bayes", "long"] for one in scores]
    faster = Comparison("slope of the lost accuracy against M", slope(lengths, lost), "<", -0.75)
    slower = slope(lengths, [one.error["long"] for one in scores])
    last = scores[-1]
    return Evidence(
        comparisons=[
            Comparison("lost accuracy, M = 25", lost[0], "<=", scaled(scores[0].error["long"], 2)),
            faster,
            Comparison(
                "accuracy at N = 25 less that at 6,400",
                last.accuracy_gap["short", "long"],
                "=",
                0,
                allowance=1e-12,
                because="rounding",
            ),
            Comparison(
                "error at N = 25 less that at 6,400", last.error_gap["short", "long"], ">", 0
            ),
        ],
        controls=[Comparison("the slope of the error itself", slower, "<", -0.75)],
        data={
            "lengths": lengths,
            "errors": {name: [one.error[name] for one in scores] for name in ("short", "long")},
            "lost": lost,
        },
    )


@claim(
    "longer-training-can-hurt",
    source="book",
    chapter="inference-error",
    statement="A longer training prompt is not always better: on short test prompts a model "
    "trained at N = 100 beats one trained at N = 1,600.",
    prediction="With c = 3, Λ = I and d = 5, the N = 100 model has the smaller error at M = 10 "
    "and the larger at M = 1,600, on the same prompts.",
)
def longer_training_can_hurt(seed: int) -> Evidence:
    """Compare two trained models on the same test prompts."""
    short, long = (shrinkage(seed, N, 100_000, classes=3) for N in (100, 1600))
    models = {"short": _model(1 + short.mean, 3), "long": _model(1 + long.mean, 3)}
    models["moved"] = _model(1 + short.mean + math.hypot(short.stderr, long.stderr), 3)
    models["flipped"] = _model(1 - short.mean, 3)
    tasks = GaussianMixtures(DIM, 3)
    gaps = {
        M: compare(models, tasks, prompt_length=M, prompts=100_000, seed=seed).error_gap
        for M in (10, 1600)
    }

    def gap(name: str, model: str, M: int, relation: str) -> Comparison:
        found, training = gaps[M][model, "long"], abs(gaps[M]["moved", "short"].mean)
        return Comparison(f"{name}, M = {M:,}", found, relation, 0, stderr=training)

    name = "error at N = 100 less that at 1,600"
    return Evidence(
        comparisons=[gap(name, "short", 10, "<"), gap(name, "short", 1600, ">")],
        controls=[gap("G of the wrong sign at N = 100", "flipped", 10, "<")],
    )
