"""Figures of the chapter on removing the equal-norm assumption."""

from typing import Any

import numpy as np
import torch

from iccl.attention import OneLayerTransformer
from iccl.evaluation import total_variation
from iccl.figures import plane, points, style
from iccl.figures.comparison import plot_by_length
from iccl.figures.style import Panel, log_axes, panel, theory
from iccl.predictors import predict
from iccl.repair import OneLayerRepair, TwoStepRepair
from iccl.tasks import FixedTask

_SMALL: dict[str, Any] = {"size": "small", "xticks": [], "yticks": []}
_BY_LENGTH: dict[str, Any] = {"color": style.look("one-layer repair").colour, "marker": "o"}


def boundaries(ratio: float) -> list[Panel]:
    """Three models at their limit weights, on one prompt whose norms differ by `ratio`."""
    identity = torch.eye(2, dtype=torch.float64)
    stretch = identity.new_tensor([[ratio**0.5], [1], [ratio**-0.5]])
    means = plane.on_ellipse(identity, [150, 25, 270], 1.5) * stretch
    prompt = FixedTask(means).sample(prompts=1, prompt_length=300, queries=3000)
    models = {
        "transformer": OneLayerTransformer(dim=2, classes=3, weight=3 * identity),
        "one-layer repair": OneLayerRepair.limit(identity, classes=3),
        "two-step repair": TwoStepRepair.limit(identity, classes=3),
    }
    panels = []
    for name, model in models.items():
        error = total_variation(predict(model, prompt), prompt.posterior).mean()
        title = "paper's model" if name == "transformer" else name
        ax = plane.plane(f"{title}\nerror {error:.3f}", **_SMALL)
        answer = model(prompt.examples, prompt.labels, plane.GRID)
        plane.shade(ax, answer)
        plane.boundary(ax, answer, name)
        plane.boundary(ax, plane.bayes(means, identity), "Bayes rule")
        plane.mark_means(ax, means)
        ax.plot(0, 0, "+", color=style.INK, markersize=6)
        ax.set(xlabel="", ylabel="")
        ax.spines[:].set_visible(True)
        panels.append(ax)
    return panels


def no_weight(data: dict[str, Any]) -> Panel:
    """The paper's error at each W = wI, above the bound that holds for every W."""
    ax = panel("weight $w$", "inference error TV", ylim=(0, 0.3))
    points(ax, data["weights"], data["errors"], name="transformer", label="paper's model, $W = wI$")
    edges = [data["weights"][0], data["weights"][-1]]
    theory(ax, edges, [data["bound"].mean] * 2, label="lower bound for every $W$")
    log_axes(ax, "x")
    ax.legend(loc="upper right")
    return ax


def descent(data: dict[str, Any], step: int) -> list[Panel]:
    """W and A after `step` steps, and the error so far."""
    now = next(one for one in data["path"] if one["step"] == step)
    panels = []
    for name, limit in [("W", "3"), ("A", "−1.5")]:
        matrix = np.array(now[name])
        diagonal = f"{matrix.diagonal().mean():.2f}".replace("-", "−")
        ax = panel(title=f"${name}$: diagonal {diagonal}\n(limit {limit})", grid=False, **_SMALL)
        ax.imshow(matrix, cmap=style.DIVERGING, vmin=-3, vmax=3)
        ax.spines[:].set_visible(True)
        panels.append(ax)
    ax = panel("step $t$", "inference error TV", xlim=(-0.2, 420), ylim=(0.006, 0.8))
    log_axes(ax, "y")
    ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    ax.set_xticks([0, 1, 10, 100], ["0", "1", "10", "100"])
    ax.set_xticks([], minor=True)
    steps, errors = zip(*((one["step"], one["error"]) for one in data["path"]), strict=True)
    points(ax, steps, errors, joined=True, label="with the feature", **_BY_LENGTH)
    ax.plot(step, now["error"].mean, "o", color=style.INK, markerfacecolor="none", markersize=10)
    ax.axhline(data["paper"].mean, color=style.BLUE, linewidth=1, label="paper's model, trained")
    theory(ax, [0, 420], [data["limit"].mean] * 2, label="limit weights")
    ax.legend(loc="upper right")
    return [*panels, ax]


def ladder(data: dict[str, Any]) -> Panel:
    """Each model's error against length, over the predicted K/√M."""
    lengths = np.array(data["lengths"])
    ax = plot_by_length(data["lengths"], {}, legend=False, size="tall", ylim=(0.002, 0.25))
    looks: dict[str, dict[str, Any]] = {
        "paper": {"name": "transformer", "label": "paper's model", "joined": True},
        "by length": {"label": "one layer, by length", "markerfacecolor": "none", **_BY_LENGTH},
        "by counts": {"name": "one-layer repair", "label": "one layer, by counts"},
        "two steps": {"name": "two-step repair", "label": "two steps: LDA given Λ"},
    }
    for name, look in looks.items():
        colour = look.get("color") or style.look(look["name"]).colour
        points(ax, lengths, data["errors"][name], **look)
        if name in data["constants"]:
            theory(ax, lengths, data["constants"][name].mean / lengths**0.5, color=colour)
    ax.legend(loc="lower left")
    return ax


def priors(data: dict[str, Any]) -> Panel:
    """Error against length under unequal priors."""
    errors = dict(data["errors"])
    without = errors.pop("two steps, no log-counts")
    ax = plot_by_length(data["lengths"], errors, legend=False)
    look: dict[str, Any] = {"color": style.GREY, "label": "two steps, no log-counts"}
    points(ax, data["lengths"], without, joined=True, **look)
    ax.legend(loc="lower left")
    return ax


def beside_depth(data: dict[str, Any]) -> list[Panel]:
    """The repairs and the 3-layer model, on the law that they mend and on one that they do not."""
    titles = {"UnequalNorms": "unequal norms", "VaryingCovariance": "covariance varies by task"}
    panels = [
        plot_by_length(data["lengths"], data[law], legend=False, title=title, ylim=(0.013, 0.25))
        for law, title in titles.items()
    ]
    edges = [data["lengths"][0], data["lengths"][-1]]
    floor = [data["floor"].mean] * 2
    line = theory(
        panels[1], edges, floor, name="two-step repair", label="two steps, endless prompt"
    )
    panels[0].legend(loc="lower left")
    panels[1].legend(handles=[line], loc="lower left")
    return panels
