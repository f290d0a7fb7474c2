"""Figures of the chapter that sets the transformer against LDA and other classical methods."""

from functools import cache
from typing import Any

import numpy as np
import torch
from matplotlib.colors import to_rgb

from iccl.batches import Prompts
from iccl.evaluation import total_variation
from iccl.figures import plane, points, style
from iccl.figures.comparison import plot_by_length
from iccl.figures.style import Panel, log_axes, panel, theory
from iccl.lda import LDA
from iccl.tasks import FixedTask, GaussianMixtures
from iccl.training.train import train

COVARIANCE = torch.tensor([[1.0, 0.4], [0.4, 0.8]], dtype=torch.float64)
MEANS = plane.on_ellipse(COVARIANCE, [165, 75, 325], 2.0)
#: The test covariances, as buttons, and their keys in a tournament's results.
NOISES = {"Λ": "1", "4Λ": "4", "16Λ": "16"}
_ACCURACIES = {"Λ": (0.42, 0.85), "4Λ": (0.33, 0.65), "16Λ": (0.32, 0.5)}
_HOLLOW: dict[str, Any] = {"markerfacecolor": "none", "markersize": 6}
_FORMS = ("given Λ", "learned", "estimated")
_FITTED = ("logistic regression", "kNN", "SVC")


@cache
def _contest() -> tuple[dict[str, Any], Prompts]:
    run = train(GaussianMixtures(2, 3, COVARIANCE), prompt_length=100, method="newton")
    predictors = {
        "transformer": run.model,
        "LDA given Λ": LDA(classes=3, covariance=COVARIANCE),
        "LDA estimated": LDA(classes=3),
    }
    task = FixedTask(MEANS, covariance=COVARIANCE)
    return predictors, task.sample(prompts=1, prompt_length=1600, queries=4000)


def boundaries(length: int) -> list[Panel]:
    """Three methods' decisions after the first `length` examples of one prompt."""
    predictors, batch = _contest()
    x, y = batch.examples[:, :length], batch.labels[:, :length]
    truth = plane.bayes(MEANS, COVARIANCE)
    small: dict[str, Any] = {"size": "small", "xticks": [], "yticks": []}
    panels = [plane.plane(f"the prompt\n{length:,} examples", **small)]
    plane.scatter(panels[0], x[0], y[0], min(22, max(3, 110 / length**0.5)))
    for name, predictor in predictors.items():
        with torch.no_grad():
            error = total_variation(predictor(x, y, batch.queries), batch.posterior).mean()
            everywhere = predictor(x, y, plane.GRID)
        panels.append(plane.plane(f"{name}\nerror {error:.3f}", **small))
        plane.shade(panels[-1], everywhere)
        plane.boundary(panels[-1], everywhere, name)
    for ax in panels:
        plane.boundary(ax, truth, "Bayes rule")
        ax.set(xlabel="", ylabel="")
        ax.spines[:].set_visible(True)
    return panels


def families(results: dict[str, Any], score: str, noise: str) -> list[Panel]:
    """The transformer beside the three forms of LDA, and beside those of least squares."""
    table, lengths = results[NOISES[noise]][score], results["lengths"]
    limits = (0.007, 0.75) if score == "error" else _ACCURACIES[noise]
    panels = []
    for family in ("LDA", "least squares"):
        ax = plot_by_length(
            lengths, {}, score=score, legend=False, title=family, xlim=(5, 2000), ylim=limits
        )
        points(ax, lengths, table["transformer"], name="transformer", joined=True)
        for form in _FORMS:  # hollow diamonds, since at Λ they lie on the squares
            hollow = _HOLLOW if form == "learned" else {}
            name = f"{family} {form}"
            points(ax, lengths, table[name], name=name, joined=True, label=form, **hollow)
        if score == "accuracy":
            best = np.mean([one.mean for one in table["Bayes rule"]])
            theory(ax, [5, 2000], [best, best], label="Bayes rule")
        ax.legend(loc="lower left" if score == "error" else "lower right")
        panels.append(ax)
    return panels


def ladder(data: dict[str, Any]) -> Panel:
    """From the trained layer to LDA, one change at a time, with the predicted K/√M."""
    looks: dict[str, dict[str, Any]] = {
        "transformer": {"label": "trained, $N = 100$", "joined": True},
        "limit weight": {"label": r"$W = c\Lambda^{-1}$", "color": style.INDIGO, "marker": "v"},
        "divided by counts": {"color": style.PURPLE, "marker": "D"},
        "LDA given Λ": {},
    }
    lengths = data["lengths"]
    ax = plot_by_length(lengths, {}, legend=False, size="tall", xlim=(9, 8500), ylim=(0.005, 0.3))
    for name, look in looks.items():
        points(ax, lengths, data["error"][name], name=name, **look)
        if name in data["constants"]:
            colour = look.get("color", style.look(name).colour)
            theory(ax, lengths, data["constants"][name].mean / np.sqrt(lengths), color=colour)
    ax.legend(loc="lower left")
    return ax


def two_losses(results: dict[str, Any]) -> list[Panel]:
    """One layer under cross-entropy and under squared loss, by error and by accuracy."""
    panels = []
    for score in ("error", "accuracy"):
        table, lengths = results["1"][score], results["lengths"]
        ax = plot_by_length(lengths, {}, score=score, legend=False)
        points(ax, lengths, table["transformer"], name="transformer", label="cross-entropy")
        name = "squared-loss attention"
        hollow: dict[str, Any] = {"markerfacecolor": "none", "markersize": 8, "joined": True}
        points(ax, lengths, table[name], name=name, label="squared loss", **hollow)
        ax.legend()
        panels.append(ax)
    return panels


def leads(results: dict[str, Any], noise: str) -> list[Panel]:
    """How far the transformer is ahead of scikit-learn's classifiers, on the same prompts."""
    panels = []
    for score, limits in {"error": (-0.42, 0.25), "accuracy": (-0.06, 0.24)}.items():
        ax = panel(
            "test prompt length $M$", f"transformer's lead in {score}", xlim=(10, 240), ylim=limits
        )
        log_axes(ax, "x")
        ax.axhline(0, color=style.look("transformer").colour, linewidth=1)
        for nudge, name in zip((0.96, 1, 1.04), _FITTED, strict=True):
            lead = results[NOISES[noise]][f"{score} lead"][name]
            points(ax, nudge * np.array(results["lengths"]), lead, name=name, joined=True)
        panels.append(ax)
    panels[1].legend(loc="upper right")
    return panels


def scoreboard(batched: dict[str, Any], fitted: dict[str, Any], noise: str) -> list[Panel]:
    """Who is ahead by three paired standard errors, for every rival and length."""
    rivals = [f"{family} {form}" for family in ("LDA", "least squares") for form in _FORMS]
    rivals += ["squared-loss attention", *_FITTED]
    lengths = list(batched["lengths"])
    marks = {1: ("+", style.SKY), 0: ("·", style.FAINT), -1: ("−", style.ORANGE)}
    panels = []
    for score in ("error", "accuracy"):
        ax = panel("test prompt length $M$", title=f"by {score}", grid=False)
        image = np.ones((len(rivals), len(lengths), 3))
        for row, name in enumerate(rivals):
            results = fitted if name in _FITTED else batched
            found = results[NOISES[noise]][f"{score} lead"][name]
            for length, lead in zip(results["lengths"], found, strict=True):
                sign, colour = marks[int(np.sign(lead.mean)) * (abs(lead.mean) > 3 * lead.stderr)]
                column = lengths.index(length)
                image[row, column] = to_rgb(colour)
                ax.text(column, row, sign, ha="center", va="center", fontsize=9, color=style.INK)
        ax.imshow(image, aspect="auto", interpolation="nearest")
        ax.set_xticks(range(len(lengths)), [f"{M:,}" for M in lengths], rotation=90)
        ax.set_yticks(range(len(rivals)), rivals)
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0)
        panels.append(ax)
    return panels
