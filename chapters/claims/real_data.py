"""Claims of the chapter on real data. Standard errors are over episodes from fixed data sets."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from iccl._runtime import derive_seed
from iccl.attention import OneLayerTransformer
from iccl.baselines import PerPrompt
from iccl.claims._claim import claim
from iccl.claims._evidence import Comparison, Evidence
from iccl.evaluation import Estimate, expected_accuracy
from iccl.predictors import predict
from iccl.repair import LiteralOneLayerRepair, TwoStepRepair
from iccl.training.train import train

from . import _episodes as real

SHRINKAGES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0)
PAPER, ONE_LAYER, TWO_STEP = real.RULES
SWAPPED = "two steps pre-trained on 5 to 9"
SIDES = {"held-out half": ("0 to 4", ">"), "digits": ("5 to 9", "<")}  # a gain, then a loss

real_claim = partial(claim, source="book", chapter="real-data")


def _models(covariance: np.ndarray) -> dict[str, Any]:
    """The rules at their limit weights. At d = 64 the literal layer is the faster form."""
    return {
        PAPER: OneLayerTransformer(dim=64, classes=5, weight=5 * np.linalg.inv(covariance)),
        ONE_LAYER: LiteralOneLayerRepair.limit(covariance, classes=5),
        TWO_STEP: TwoStepRepair.limit(covariance, classes=5),
    }


def _accuracies(
    models: dict[Any, Any], name: str, shots: int, seed: int, episodes: int
) -> dict[Any, np.ndarray]:
    """Each model's accuracy in each of the same episodes."""
    law, found = real.data_set(name), []
    for part in range(episodes // 100):
        own = derive_seed(seed, "accuracies", name, shots, part)
        batch = law.sample(prompts=100, prompt_length=5 * shots, queries=100, seed=own)
        answers = torch.stack([predict(model, batch) for model in models.values()])
        found.append(expected_accuracy(answers, batch.posterior).mean(-1))
    return dict(zip(models, torch.cat(found, 1).numpy(), strict=True))


def _new_half() -> real.Episodes:
    """Half the images of 5 to 9: the other classes to pre-train on, for a control."""
    return real.data_set("digits").only(slice(None, None, 2))


def _by_shrinkage(name: str, shots: int, seed: int) -> dict[tuple[str, float], np.ndarray]:
    seen = real.data_set("seen half")
    models = {
        (rule, shrinkage): model
        for shrinkage in SHRINKAGES
        for rule, model in _models(real.learned_covariance(shrinkage, seen)).items()
    }
    models[SWAPPED, 0.01] = _models(real.learned_covariance(0.01, _new_half()))[TWO_STEP]
    return _accuracies(models, name, shots, seed, 200)


@real_claim(
    "real-data-repair",
    statement="On digits that it was not pre-trained on, the two-step repair is more accurate than "
    "the paper's rule.",
    prediction="With the covariance of the digits 0 to 4, shrunk half way, the paired gain in "
    "accuracy over 600 episodes of the digits 5 to 9 is positive at 5 and at 20 examples a class.",
)
def repair(seed: int) -> Evidence:
    models = _models(real.learned_covariance())
    del models[ONE_LAYER]
    W = models[TWO_STEP].weight
    models["flipped"] = TwoStepRepair(dim=64, classes=5, weight=W, quadratic=W / 2)
    found = {shots: _accuracies(models, "digits", shots, seed, 600) for shots in (5, 20)}

    def gains(name: str, rule: str) -> list[Comparison]:
        return [
            Comparison(f"{name} at {shots} a class", Estimate.of(f[rule] - f[PAPER]), ">", 0)
            for shots, f in found.items()
        ]

    return Evidence(
        comparisons=gains("gain", TWO_STEP),
        controls=gains("the intercept with the wrong sign,", "flipped"),
    )


@real_claim(
    "real-data-transfer",
    statement="Barely shrunk, the covariance of five digits helps on new images of those digits, "
    "and harms on the other five.",
    prediction="At 5 examples a class, the two-step rule with the covariance of half the images of "
    "0 to 4 (shrinkage 0.01) is more accurate than with the identity on the other half, and less "
    "accurate on the digits 5 to 9.",
)
def transfer(seed: int) -> Evidence:
    found = {name: _by_shrinkage(name, 5, seed) for name in SIDES}

    def gains(rule: str, label: str = "") -> Iterator[Comparison]:
        for name, (digits, side) in SIDES.items():
            gain = Estimate.of(found[name][rule, 0.01] - found[name][TWO_STEP, 1.0])
            yield Comparison(f"gain on the digits {digits}{label}", gain, side, 0)

    return Evidence(
        comparisons=list(gains(TWO_STEP)),
        controls=list(gains(SWAPPED, ", with the covariance of 5 to 9")),
        data={"shrinkages": SHRINKAGES}
        | {
            name: {rule: [Estimate.of(f[rule, s]) for s in SHRINKAGES] for rule in real.RULES}
            for name, f in found.items()
        },
    )


@real_claim(
    "real-data-training",
    statement="Gradient training on five digits learns those five, and transfers worse than no "
    "training at all.",
    prediction="After 150 Adam steps from zero on half the images of 0 to 4, at 5 examples a "
    "class, each model beats nearest centroid on the other half and trails it on 5 to 9.",
)
def training(seed: int) -> Evidence:
    def trained(kind: Any, lr: float, law: real.Episodes) -> torch.nn.Module:
        return train(
            law,
            prompt_length=25,
            seed=seed,
            model=kind(dim=64, classes=5),
            prompts=16,
            queries=25,
            steps=150,
            optimizer=partial(torch.optim.Adam, lr=lr),
        ).model

    seen = real.data_set("seen half")
    models = {
        # The paper's model divides by the length, so its weights are c times as large.
        PAPER: trained(OneLayerTransformer, 1e-3, seen),
        ONE_LAYER: trained(LiteralOneLayerRepair, 2e-4, seen),
        TWO_STEP: trained(TwoStepRepair, 2e-4, seen),
        "nearest centroid": TwoStepRepair.limit(np.ones(64), classes=5),
    }
    swapped = {SWAPPED: trained(TwoStepRepair, 2e-4, _new_half())}
    comparisons, controls, data = [], [], {}
    for name, (digits, side) in SIDES.items():
        found = _accuracies(models | swapped, name, 5, seed, 300)
        data[name] = {method: Estimate.of(found[method]) for method in models}
        *right, wrong = (
            Comparison(
                f"lead on {digits}, {rule}",
                Estimate.of(found[rule] - found["nearest centroid"]),
                side,
                0,
            )
            for rule in [*real.RULES, SWAPPED]
        )
        comparisons += right
        controls.append(wrong)
    return Evidence(comparisons=comparisons, controls=controls, data=data)


@real_claim(
    "real-data-contest",
    statement="With 20 examples of each new digit, methods that learn from the prompt alone beat "
    "all three pre-trained rules.",
    prediction="Over the same 60 episodes, shrinkage LDA and logistic regression are each more "
    "accurate than each rule.",
)
def contest(seed: int) -> Evidence:
    from iccl.classifier import InContextClassifier

    found = real.scores("digits", 20, seed)
    leads = {
        f"{rival} less {rule}": Estimate.of(found[rival]["accuracy"] - found[rule]["accuracy"])
        for rival in ("shrinkage LDA", "logistic regression")
        for rule in real.RULES
    }
    pair = {
        "shrinkage LDA": PerPrompt(InContextClassifier(), classes=5),
        TWO_STEP: TwoStepRepair.limit(real.learned_covariance(), classes=5),
    }
    # One example a class is noisy, so the control takes more episodes.
    rival, rule = _accuracies(pair, "digits", 1, seed, 300).values()
    few = f"shrinkage LDA less {TWO_STEP}, at one example a class"
    return Evidence(
        comparisons=[Comparison(name, lead, ">", 0) for name, lead in leads.items()],
        controls=[Comparison(few, Estimate.of(rival - rule), ">", 0)],
        data=real.contest(seed),
    )


@real_claim(
    "real-data-scatter",
    statement="On breast cancer, whose classes differ in spread, the one-layer repair is less "
    "accurate than the two-step repair, also on long prompts.",
    prediction="With the covariance taken from the prompt, the paired gap in accuracy over 200 "
    "episodes is positive at 20 examples a class, and over 0.01 at 100.",
)
def scatter(seed: int) -> Evidence:
    from iccl.classifier import InContextClassifier

    def gap(law: real.Episodes, shots: int) -> Estimate:
        def accuracy(rule: str, shown: np.ndarray, asked: np.ndarray) -> float:
            fitted = InContextClassifier(rule=rule).fit(law.X[shown], law.y[shown])
            return float((fitted.predict(law.X[asked]) == law.y[asked]).mean())

        rows = law.rows(prompts=200, shots=shots, asked=100, seed=derive_seed(seed, shots))
        pairs = zip(*rows, strict=True)
        return Estimate.of([accuracy("two-step", *p) - accuracy("one-layer", *p) for p in pairs])

    law = real.data_set("breast cancer")
    # With as few rows as the data, a twin's classes would differ in spread by chance.
    twin = law.gaussian_twin(rows=5000, seed=derive_seed(seed, "twin"))
    return Evidence(
        comparisons=[
            Comparison("gap at 20 a class", gap(law, 20), ">", 0),
            Comparison("gap at 100 a class", gap(law, 100), ">", 0.01),
        ],
        controls=[Comparison("the same on a twin with one covariance", gap(twin, 100), ">", 0.01)],
    )


@real_claim(
    "real-data-calibration",
    statement="On real data all three rules are overconfident, and most with the fewest examples.",
    prediction="At one example a class, each rule's mean confidence exceeds its accuracy on each "
    "data set. Every rule's excess at 20 examples is below the least at one.",
)
def calibration(seed: int) -> Evidence:
    def excess(name: str, shots: int, rule: str) -> Estimate:
        return Estimate.of(real.scores(name, shots, seed)[rule]["overconfidence"])

    comparisons = []
    for name in real.SETS:
        least = min((excess(name, 1, rule) for rule in real.RULES), key=lambda e: e.mean)
        most = max((excess(name, 20, rule) for rule in real.RULES), key=lambda e: e.mean)
        comparisons.append(Comparison(f"least excess of the three, {name}", least, ">", 0))
        comparisons.append(Comparison(f"greatest excess at 20, {name}", most, "<", least))
    found, labels = real.answers("digits", 1, seed)
    tempered = found[TWO_STEP] ** (1 / 64)
    modest = real.by_episode(tempered / tempered.sum(-1, keepdims=True), labels)["overconfidence"]
    control = Comparison("two steps with logits divided by d, digits", Estimate.of(modest), ">", 0)
    return Evidence(comparisons=comparisons, controls=[control])


def _null(samples: Iterable[np.ndarray], y: np.ndarray) -> Iterator[Estimate]:
    """The mean of each shape statistic over these samples, with one sample's standard deviation."""
    found = np.array([real.shape_statistics(real.Episodes(X, y)) for X in samples])
    return map(Estimate, found.mean(0), found.std(0, ddof=1))


@real_claim(
    "real-data-assumptions",
    statement="In none of the three data sets do the classes share a covariance, and in digits and "
    "breast cancer their tails are heavier than a Gaussian's.",
    prediction="The gap between covariances exceeds its mean over 100 shuffles of the residuals "
    "among the classes, and the kurtosis its mean over 30 Gaussian twins with the same class "
    "sizes, each by five standard deviations.",
)
def assumptions(seed: int) -> Evidence:
    rng, comparisons, controls, data = np.random.default_rng(seed), [], [], {}
    for name in real.SETS:
        law = real.data_set(name)
        to_white, means, sizes = real.whiten(law.residuals()), law.class_means(), np.bincount(law.y)
        shape = (len(law.y), to_white.shape[1])
        gap, kurtosis = real.shape_statistics(law)
        twin_gap, twin_kurtosis = _null((rng.standard_normal(shape) for _ in range(30)), law.y)
        # Heavy tails alone widen the gap beyond a twin's. A shuffle keeps them, and shares Λ.
        shuffled, _ = _null((rng.permutation(law.residuals()) for _ in range(100)), law.y)
        comparisons.append(Comparison(f"covariance gap, {name}", gap, ">", shuffled))
        if name != "wine":
            comparisons.append(Comparison(f"kurtosis, {name}", kurtosis, ">", twin_kurtosis))
        if name == "wine":
            classes = [law.residuals()[law.y == k] for k in range(len(sizes))]
            evened = np.vstack([own @ real.whiten(own) for own in classes])
            none = real.shape_statistics(real.Episodes(evened, np.sort(law.y)))[0]
            controls.append(Comparison(f"each class whitened alone, {name}", none, ">", shuffled))
        if name == "breast cancer":
            light = real.shape_statistics(real.Episodes(rng.choice([-1.0, 1.0], shape), law.y))[1]
            controls.append(Comparison(f"kurtosis of ±1 noise, {name}", light, ">", twin_kurtosis))
        raw, centred = (
            np.linalg.norm(m @ to_white, axis=1) for m in (means, means - means.mean(0))
        )
        data[name] = {
            "squared norms": np.ptp(raw**2) / 2,
            "centred": np.ptp(centred**2) / 2,
            "prior ratio": sizes.max() / sizes.min(),
            "gap": gap / twin_gap.mean,
            "kurtosis": kurtosis,
            "rank": shape[1],
            "distances": [
                np.quantile(
                    ((law.residuals()[law.y == k] @ to_white) ** 2).sum(1), np.arange(1, 20) / 20
                )
                for k in range(len(sizes))
            ],
        }
    return Evidence(comparisons=comparisons, controls=controls, data=data)
