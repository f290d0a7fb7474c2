"""Figures of the whitening stack: what its layers do to a cloud, an eigenvalue and the error."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor

from iccl import LDA, Estimate, Prompts
from iccl.deep import WhiteningStack
from iccl.figures import limits, log_axes, measured, panel, plane, points, style, theory
from iccl.figures.style import Panel

from ..claims.depth import Scores

ESTIMATED = "LDA estimated"
#: The stack is this chapter's transformer, and takes its colour.
STACK: dict[str, Any] = {"name": "transformer", "joined": True}


def _estimates(values: Any) -> list[Estimate]:
    return [Estimate.of(each) for each in values]


def _level(ax: Panel, x: Sequence[float], value: Any, **options: Any) -> None:
    theory(ax, [min(x), max(x)], [float(value)] * 2, **options)


@torch.no_grad()
def rounding(prompt: Prompts, stack: WhiteningStack, deepest: WhiteningStack) -> list[Panel]:
    """A prompt as `stack` leaves it, and its boundaries. `deepest` fixes the limits."""
    if prompt.dim != 2:
        return [plane.not_a_plane(prompt.dim)]
    x, labels = prompt.examples[0], prompt.labels[0]
    summary = prompt.summarise(extras=["scatter"])
    estimate = summary.extra("scatter")[0] / (summary.counts - 1).clamp(min=0).sum()
    T = stack.maps(estimate)[-1]
    C = T @ estimate @ T.T
    reach = 1.05 * max(float((x @ each.T).abs().max()) for each in deepest.maps(estimate))
    title = f"after the layers: κ = {float(torch.linalg.cond(C)):.2f}"
    moved = plane.plane(title, xlim=(-reach, reach), ylim=(-reach, reach))
    plane.scatter(moved, x @ T.T, labels, size=8)
    for mean in summary.sums[0] / summary.counts[0, :, None] @ T.T:
        plane.ellipse(moved, C, mean, 2, color=style.INK, gid="guide")

    reach = max(plane.REACH, 1.05 * float(x.abs().max()))
    given = plane.plane("the prompt as given", xlim=(-reach, reach), ylim=(-reach, reach))
    answer = stack(prompt.examples, prompt.labels, plane.GRID)
    plane.shade(given, answer)
    plane.scatter(given, x, labels, size=8)
    lda = LDA(classes=prompt.classes)(prompt.examples, prompt.labels, plane.GRID)
    plane.boundary(given, answer, "transformer")
    given.lines[-1].set_label("stack")
    drawn = len(given.collections)
    plane.boundary(given, lda, ESTIMATED)
    for line in (*given.collections[drawn:], given.lines[-1]):
        line.set(linestyle="--")
    given.legend(below=True)
    return [moved, given]


def approach(found: Mapping[str, Tensor]) -> Panel:
    """The mean distance to LDA by depth, under the theorem's bound."""
    floor = 1e-16
    distance, bound = (
        each.mean(1).clamp(min=floor) for each in (found["TV"], found["e"].abs() * found["D²"] / 8)
    )
    ax = panel("layers $t$", "TV to estimated LDA", ylim=limits(distance, bound, log=True))
    log_axes(ax, "y")
    measured(ax, range(len(distance)), distance, label="measured", **STACK)
    theory(ax, range(len(bound)), bound, label="bound $e_t D^2/8$")
    ax.legend(loc="lower left")
    return ax


def needed(found: Mapping[str, Any], least: np.ndarray, most: np.ndarray) -> Panel:
    """The depth that whitens a covariance, between the theorem's bounds."""
    ax = panel(
        r"stretch $\kappa_{\mathrm{tr}}$", f"layers to reach $e \\leq {found['accuracy']:g}$"
    )
    log_axes(ax, "x")
    measured(ax, found["K"], found["depth"], name="transformer", label="measured")
    theory(ax, found["K"], least, label="bounds")
    theory(ax, found["K"], most)
    ax.legend(loc="upper left")
    return ax


def by_depth(errors: Mapping[Any, Tensor], title: str) -> Panel:
    """The error of the stack of each depth, above LDA's."""
    depths = [key for key in errors if key != ESTIMATED]
    found = _estimates(errors[depth] for depth in depths)
    top = limits(0, found)[1]
    ax = panel("layers $t$", "error", title=title, size="small", ylim=(0, top), xticks=depths)
    points(ax, depths, found, **STACK)
    _level(ax, depths, errors[ESTIMATED].mean(), name=ESTIMATED)
    return ax


@torch.no_grad()
def response(stack: WhiteningStack, beta: float, eigenvalues: Tensor) -> Panel:
    """The share of LDA's weight that an axis gets from `stack`, and from Newton–Schulz with `beta`.

    The range is that of nearly all `eigenvalues`.
    """
    low, high = np.quantile(eigenvalues, [0.001, 0.999])
    first = torch.tensor(np.geomspace(low, high, 200))
    ax = panel("eigenvalue $λ$ before any layer", "weight, as a share of LDA's")
    log_axes(ax, "x")
    hand = WhiteningStack.newton_schulz(dim=1, classes=2, depth=stack.depth)
    hand.log_beta.fill_(np.log(beta))
    for model, label, colour, line in [
        (stack, f"{stack.depth} trained", style.BLUE, "-"),
        (hand, f"{stack.depth} of Newton–Schulz", style.GREEN, "-."),
    ]:
        values = first
        for a, g in zip(model.log_a.exp(), model.g, strict=True):
            values = a**2 * values * (1 - g * values) ** 2
        ax.plot(first, model.log_beta.exp() * values, line, color=colour, label=label)
    _level(ax, [low, high], 1, name=ESTIMATED, label=ESTIMATED)
    ax.set_ylim(bottom=0)
    ax.legend(below=True)
    return ax


def race(errors: Mapping[Any, Tensor]) -> Panel:
    """The error by depth, with trained weights and with those of Newton–Schulz."""
    ax = panel("layers $t$", "inference error")
    log_axes(ax, "y")
    depths = {how: [key[1] for key in errors if key[0] == how] for how in ("trained", "set")}
    ours, theirs = (_estimates(errors[how, L] for L in depths[how]) for how in depths)
    points(ax, depths["trained"], ours, label="trained", **STACK)
    points(ax, depths["set"], theirs, name="Newton–Schulz, best β", joined=True, marker="s")
    _level(ax, depths["set"], errors[ESTIMATED].mean(), name=ESTIMATED, label=ESTIMATED)
    ax.legend(below=True)
    return ax


def tempered(found: Scores) -> Panel:
    """Each rule's two measures, as its logits are scaled."""
    ax = panel("inference error", "excess cross-entropy")
    for name, look in [("stack", "transformer"), ("LDA, shrunk", "LDA, shrunk")]:
        keys = [key for key in found["error"] if key[0] == name]
        x, y = ({key[1]: float(found[m][key].mean()) for key in keys} for m in ("error", "excess"))
        measured(ax, [*x.values()], [*y.values()], name=look, label=name, joined=True)
        if 1 in x:
            ax.plot(x[1], y[1], "o", markersize=11, fillstyle="none", color=style.look(look).colour)
    ax.legend(loc="upper right")
    return ax


def unlabelled(gains: Mapping[int, Mapping[str, Any]], alone: float) -> Panel:
    """The accuracy by the number of unlabelled examples. `alone` is predicted for one layer."""
    counts = list(gains)
    one, two = (_estimates(row[k] for row in gains.values()) for k in ("one layer", "two layers"))
    ax = panel("unlabelled examples", "accuracy")
    log_axes(ax, "x")
    points(ax, counts, two, label="two layers", **STACK)
    points(ax, counts, one, name="one layer alone", label="one layer", marker="s")
    _level(ax, counts, alone, name="one layer alone", label="one layer, predicted")
    _level(ax, counts, ndtr(1), label="Bayes rule")
    ax.legend(below=True)
    return ax


def published(
    fits: Mapping[Any, tuple[np.ndarray, np.ndarray]], theirs: Mapping[str, Sequence[float]]
) -> list[dict[str, Any]]:
    """A table of our losses in regression beside the published ones."""
    return [
        {
            "layers": "2, at a local minimum" if key == "stuck" else str(key),
            "ours": f"{Estimate.of(losses):.4f}",
        }
        | {f"their {k}": f"{row[len(weights) // 2 - 1]}" for k, row in theirs.items()}
        for key, (weights, losses) in fits.items()
    ]


def dense_errors(runs: Sequence[Mapping[str, Any]], errors: Mapping[Any, Tensor]) -> Panel:
    """Each dense run's error by its step, between those of two whitening stacks."""
    steps = sorted({run["step"] for run in runs})
    ax = panel("step size", "inference error")
    log_axes(ax)
    for clip, name, nudge in [(0, "not clipped", 0.9), (1, "clipped", 1.1)]:
        own = [run for run in runs if run["clip"] == clip]
        found = _estimates(run["error"] for run in own)
        points(ax, [nudge * run["step"] for run in own], found, name=name)
    span = [0.8 * steps[0], 1.25 * steps[-1]]
    _level(ax, span, errors[0].mean(), label="no whitening")
    _level(ax, span, errors[4].mean(), name="transformer", label="whitening stack")
    ax.set_xticks(steps)
    ax.legend(below=True)
    return ax


def dense_conditioning(runs: Sequence[Mapping[str, Any]], *, step: float) -> Panel:
    """The median condition number after each layer, for the clipped runs with this step."""
    medians = [run["κ"].median(1).values for run in runs if run["step"] == step and run["clip"]]
    ax = panel("layers $t$", "median condition number $κ$", ylim=limits(0, medians))
    for number, kappa in enumerate(medians, 1):
        measured(ax, range(len(kappa)), kappa, name=number, label=f"run {number}", joined=True)
        ax.set_xticks(range(len(kappa)))
    ax.legend(below=True)
    return ax
