"""Figures of the best in-context learner."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from iccl import Estimate, Predictor, Prompts, Scores
from iccl.figures import log_axes, panel, plane, points, style, theory
from iccl.figures.style import Panel

from ..claims.best import BEST, PAPER, Constants
from .lda import LOOKS


def _on_the_grid(rule: Predictor, examples: Tensor, labels: Tensor) -> Tensor:
    """A rule's probabilities on `plane.GRID`. Its logits are smooth, so few points suffice."""
    side, ticks = math.isqrt(len(plane.GRID[0])), torch.linspace(-plane.REACH, plane.REACH, 25)
    coarse = torch.cartesian_prod(ticks, ticks).flip(1).double()
    with torch.no_grad():
        logits = rule.logits(examples[None], labels[None], coarse[None]).clamp(min=-1000)
    image = logits.mT.unflatten(2, (len(ticks), len(ticks)))
    fine = interpolate(image, size=side, mode="bilinear", align_corners=True)
    return fine[0].flatten(1).T.softmax(-1)


def regions(
    rules: Mapping[str, Predictor], prompt: Prompts, length: int, errors: Mapping[str, Estimate]
) -> list[Panel]:
    """Each rule's decisions after the first `length` examples of the prompt."""
    examples, labels = prompt.examples[0, :length], prompt.labels[0, :length]
    assert prompt.means is not None
    truth, panels = plane.bayes(prompt.means[0], torch.eye(2).double()), []
    drawn = (examples.abs().amax(1) < plane.REACH) & (torch.arange(length) < 64)
    for name, rule in rules.items():
        answers = _on_the_grid(rule, examples, labels)
        ax = plane.small_plane(f"{name}\nerror {errors[name].mean:.3f}")
        plane.shade(ax, answers)
        plane.scatter(ax, examples[drawn], labels[drawn], size=7)
        plane.boundary(ax, answers, "transformer" if name == PAPER else name)
        plane.boundary(ax, truth, "Bayes rule")
        panels.append(ax)
    return panels


def constants(scaled: Mapping[int, Constants], predicted: Constants) -> list[Panel]:
    """The scaled error and the scaled excess cross-entropy, over their predicted limits."""
    labels = {"error": r"$\sqrt{M}\,\times$ error", "loss": r"$M\,\times$ excess cross-entropy"}
    lengths, panels = list(scaled), []
    for score, label in labels.items():
        ax = panel("test length $M$", label)
        log_axes(ax, "x")
        for name, both in predicted.items():
            look = LOOKS.get(name, {})
            found = [scaled[M][name][score] for M in lengths]
            points(ax, lengths, found, name=name, joined=False, **look)
            colour = look.get("color", style.look(name).colour)
            theory(ax, lengths, [both[score].mean] * len(lengths), color=colour)
        ax.set_ylim(bottom=0)
        ax.legend(below=True)
        panels.append(ax)
    return panels


def scale(scores: Scores) -> list[dict[str, Any]]:
    """Rows of a table of the rules, from the largest error to the smallest."""
    best = scores.error[BEST].mean
    return [
        {"rule": name, "error": error, "over the best": f"{error.mean / best - 1:+.1%}"}
        for name, error in sorted(scores.error.items(), key=lambda item: -item[1].mean)
    ]
