"""Claims of the chapter on removing the equal-norm assumption."""

import math
from typing import Any

from torch.nn.utils import parameters_to_vector

from iccl import Estimate
from iccl.claims import Comparison, Evidence
from iccl.repair import OneLayerRepair

from .._chapter import Chapter, needs
from ._slopes import BECAUSE_KAPPA, next_term, root_law

chapter = Chapter("repair")

#: Errors by model, and then by length.
Curves = dict[str, dict[int, Estimate]]
#: A model and its error.
Scored = tuple[OneLayerRepair, Estimate]


def _listed(curves: Curves) -> dict[str, Any]:
    errors = {name: list(curve.values()) for name, curve in curves.items()}
    return {"lengths": list(next(iter(curves.values()))), "errors": errors}


@chapter.claim(
    "repair-impossible",
    source="book",
    statement="When the means' norms differ, no W brings the paper's model to the Bayes rule.",
    prediction="With independent N(0, I) means in five dimensions and three classes, the model "
    "trained and tested at length 6,400 has an error above 0.12. With two classes and an endless "
    "prompt, every W = wI tried has an error above the mirror bound, which is positive.",
)
def impossible(
    paper: Estimate,
    paper_on_equal: Estimate,
    valley: dict[float, Estimate],
    bound: Estimate,
    repaired: Estimate,
) -> Evidence:
    errors = list(valley.values())
    return Evidence(
        comparisons=[
            Comparison("error of the trained model", paper, ">", 0.12),
            Comparison("least error over w", min(errors, key=lambda e: e.mean), ">=", bound),
            Comparison("the mirror bound", bound, ">", 0),
        ],
        controls=[
            Comparison("the same training on equal norms", paper_on_equal, ">", 0.12),
            Comparison("the bound, for the repaired model", repaired, ">=", bound),
        ],
        data={"weights": list(valley), "errors": errors, "bound": bound},
    )


@chapter.claim(
    "repair-descent",
    source="book",
    statement="With one learned quadratic feature, gradient descent from zero finds the Bayes rule "
    "on tasks whose norms differ.",
    prediction="After 300 plain steps of size 3 on 2,000 prompts of length 6,400, with three "
    "classes, the error on fresh prompts is under 0.015, and the weights are within 5% of "
    "W = cΛ⁻¹, A = −cΛ⁻¹/2.",
)
def descent(path: dict[int, Scored], limit: Scored, paper: Estimate) -> Evidence:
    steps = max(path)
    (model, error), (goal, least) = path[steps], limit
    found, wanted = (parameters_to_vector(one.parameters()).detach() for one in (model, goal))
    snapshots = [
        {"step": t, "error": score, "W": one.weight.tolist(), "A": one.quadratic.tolist()}
        for t, (one, score) in path.items()
    ]
    return Evidence(
        comparisons=[
            Comparison(f"error after {steps:,} steps", error, "<", 0.015),
            Comparison(
                "relative distance to the limit", (found - wanted).norm() / wanted.norm(), "<", 0.05
            ),
        ],
        controls=[Comparison("error of the paper's model, trained", paper, "<", 0.015)],
        data={"path": snapshots, "paper": paper, "limit": least},
    )


@chapter.claim(
    "repair-rate",
    source="book",
    statement="At the limit weights each repaired model's error falls as K/√M. The one-layer "
    "repair's K exceeds LDA's because its feature also carries the scatter within each class.",
    prediction="At M = 25,600, on unequal norms, √M times each error equals the predicted K.",
)
def rate(ladder: Curves, constants: dict[str, Estimate]) -> Evidence:
    M = max(lengths := ladder["by counts"].keys())
    needs({25, 100} <= lengths and M >= 1600, "M = 25, 100 and one from 1,600 on")
    comparisons = {
        name: Comparison(
            f"√M × error, {name}",
            math.sqrt(M) * ladder[name][M],
            "=",
            K,
            allowance=K.mean * next_term(ladder[name][25], ladder[name][100]) / M,
            because=BECAUSE_KAPPA,
        )
        for name, K in constants.items()
    }
    by_length, by_counts = comparisons["by length"], comparisons["by counts"]
    return Evidence(
        comparisons=list(comparisons.values()),
        controls=[
            by_length.against("by length, with no count noise", constants["by counts"].mean),
            by_counts.against("by counts, with no scatter", constants["two steps"].mean),
        ],
        data=_listed(ladder) | {"constants": constants},
    )


@chapter.claim(
    "repair-counts",
    source="book",
    statement="Dividing by the class counts closes most of the gap to LDA given Λ. With the "
    "feature, the counts and trained weights, one layer is within 25% of that LDA's error, and "
    "within 10% on equal norms.",
    prediction="Each model is trained from zero at its test's law and length, 100 or 400. "
    "The ratio of errors is under 1.25, or 1.10 on equal norms, and under the midpoint between 1 "
    "and the ratio of the model that divides by the length.",
)
def counts(ratios: list[dict[str, Any]]) -> Evidence:
    comparisons, controls, longest = [], [], max(row["M"] for row in ratios)
    for row in ratios:
        both, one = row["by counts"], row["by length"]
        where = f"{row['norms']} norms, M = {row['M']}"
        most = {"unequal": 1.25, "equal": 1.10}[row["norms"]]
        # The two ratios share prompts and rise together, so this standard error is cautious.
        midpoint = (1 + one) / 2
        comparisons += [
            Comparison(f"error over LDA's, {where}", both, "<", most),
            Comparison(f"the same against the midpoint, {where}", both, "<", midpoint),
        ]
        if row["M"] == longest:
            controls.append(Comparison(f"dividing by the length, {where}", one, "<", most))
    return Evidence(comparisons=comparisons, controls=controls, data={"rows": ratios})


@chapter.claim(
    "repair-two-step",
    source="book",
    statement="Two attention layers, with the quadratic feature between them, are exactly LDA "
    "given Λ.",
    prediction="With a covariance that is not diagonal, the literal layers and LDA agree to "
    "rounding error on prompts of 1 to 100 examples, with equal and with counted priors.",
)
def two_step(two_layers: dict[str, float], one_layer: float) -> Evidence:
    return Evidence(
        comparisons=[
            Comparison(f"largest gap, priors {p}", gap, "<", 1e-10) for p, gap in two_layers.items()
        ],
        controls=[Comparison("one layer for two", one_layer, "<", 1e-10)],
    )


@chapter.claim(
    "repair-priors",
    source="book",
    statement="Adding the logarithm of the class counts makes both repairs reach the Bayes rule "
    "under unequal priors.",
    prediction="With priors 4/7, 2/7 and 1/7 and the limit weights, the error has slope −1/2 "
    "against M from 1,600 to 25,600.",
)
def priors(under_priors: Curves) -> Evidence:
    slopes = {name: root_law(f"slope, {name}", curve) for name, curve in under_priors.items()}
    return Evidence(
        comparisons=[slopes["one-layer repair"], slopes["two-step repair"]],
        controls=[slopes["two steps, no log-counts"]],
        data=_listed(under_priors),
    )


@chapter.claim(
    "repair-varying-covariance",
    source="book",
    statement="Neither repair follows a covariance that changes by task. A 3-layer transformer "
    "partly does.",
    prediction="With variances between 1/4 and 4 and training at N = 100 on that law, both repairs "
    "keep an error above 0.1 on an endless prompt, and at M = 100 and 400 the stored 3-layer "
    "model's error is below theirs.",
)
def varying_covariance(on_norms: dict[str, Any], on_varying: dict[str, Any]) -> Evidence:
    rounds, endless = on_varying["rounds"], on_varying["floors"]
    needs({100, 400} <= rounds.keys(), "M = 100 and 400")
    needs("3-layer" in rounds[100].error, "settings for which a 3-layer model is stored")
    repairs = ("one-layer repair", "two-step repair")
    floors = [Comparison(f"floor, {name}", endless[name], ">", 0.1) for name in repairs]
    leads = [
        Comparison(f"{name} less 3-layer, M = {M}", rounds[M].error_gap[name, "3-layer"], ">", 0)
        for name in repairs
        for M in (100, 400)
    ]
    data: dict[str, Any] = {"lengths": list(rounds)}
    for law, found in {"UnequalNorms": on_norms, "VaryingCovariance": on_varying}.items():
        errors = [one.error for one in found["rounds"].values()]
        data[law] = {name: [one[name] for one in errors] for name in errors[0]}
    return Evidence(
        comparisons=floors + leads,
        controls=[Comparison("floor of LDA that estimates Λ", endless["LDA estimated"], ">", 0.1)],
        data=data | {"floor": endless["two-step repair"]},
    )
