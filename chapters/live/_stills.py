"""The live figures, drawn for print from their opening settings and ``iccl``'s own samples."""

import math
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from torch import Tensor

import iccl
from iccl.figures import style

REACH = 6  # the plane is shown from −REACH to REACH


def opening_task(opening: dict[str, Any]) -> tuple[Tensor, Tensor]:
    """The playground's first class means and covariance."""
    cos, sin = math.cos(opening["tilt"]), math.sin(opening["tilt"])
    turn = np.array([[cos, -sin], [sin, cos]])
    root = turn @ np.diag(opening["spreads"]) @ turn.T
    angles = opening["phase"] + np.linspace(0, 2 * math.pi, opening["classes"], endpoint=False)
    means = opening["norm"] * np.stack([np.cos(angles), np.sin(angles)], 1) @ root
    return torch.from_numpy(means), torch.from_numpy(root @ root)


def _boundaries(axes: Axes, ticks: Tensor, scores: Tensor, **options: Any) -> None:
    """Each border once: where class k ties with the best earlier class and no later one leads."""
    field = scores.view(len(ticks), len(ticks), -1).numpy()
    for k in range(1, field.shape[-1]):
        lead = np.ma.masked_where(field.argmax(-1) > k, field[..., k] - field[..., :k].max(-1))
        axes.contour(ticks, ticks, lead, [0], colors=style.INK, **options)


@torch.no_grad()
def _error(predictor: torch.nn.Module | iccl.LDA, prompt: iccl.Prompts) -> float:
    guess = predictor(prompt.examples, prompt.labels, prompt.queries)
    return float((guess - prompt.posterior).abs().sum(-1).mean() / 2)


def playground(opening: dict[str, Any]) -> list[Axes]:
    """The trained layer and LDA against the Bayes rule, on the prompt of median error."""
    means, covariance = opening_task(opening)
    c = opening["classes"]
    tasks = iccl.GaussianMixtures(dim=2, classes=c, covariance=covariance)
    run = iccl.train(
        tasks,
        prompt_length=opening["trainingLength"],
        method="newton",
        use_symmetry=True,
        prompts=40_000,
    )
    task = iccl.FixedTask(means, covariance=covariance)
    candidates = [
        task.sample(prompts=1, prompt_length=opening["testLength"], queries=4000, seed=seed)
        for seed in range(101)
    ]
    prompt = sorted(candidates, key=lambda each: _error(run.model, each))[len(candidates) // 2]
    reach = max(REACH, 1.03 * float(prompt.examples.abs().max()))
    ticks = torch.linspace(-reach, reach, 240, dtype=torch.float64)
    grid = torch.cartesian_prod(ticks, ticks).flip(1)
    bayes = grid @ torch.linalg.solve(covariance, means.T)  # the norms are equal, so no offset
    predictors = {
        "Transformer": run.model,
        "LDA given Λ": iccl.LDA(classes=c, covariance=covariance),
    }
    panels: list[Axes] = []
    for name, predictor in predictors.items():
        with torch.no_grad():
            field = predictor(prompt.examples, prompt.labels, grid[None])[0]
        error = _error(predictor, prompt)
        axes = style.panel(title=f"{name}: error {error:.3f}", size="tall", grid=False)
        tint = style.class_tint(field.view(len(ticks), len(ticks), c).numpy())
        axes.imshow(tint, extent=(-reach, reach, -reach, reach), origin="lower")
        for k, mean in enumerate(means.tolist()):
            look, (x, y) = style.look(k), prompt.examples[prompt.labels == k].T
            axes.scatter(x, y, s=6, color=look.colour, marker=look.marker, linewidths=0)
            axes.plot(*mean, "o", color=look.colour, markersize=8, markeredgecolor=style.INK)
        _boundaries(axes, ticks, field.log(), linewidths=1.3)
        _boundaries(axes, ticks, bayes, linewidths=1, linestyles="dashed")
        axes.set(xlim=(-reach, reach), ylim=(-reach, reach), xticks=[], yticks=[], frame_on=False)
        panels.append(axes)
    return panels


def step_size(opening: dict[str, Any]) -> list[Axes]:
    """Descent over diagonal W, on the loss's contours and against the predicted rate."""
    variances = [1.0, opening["variance"]]
    sample = iccl.GaussianMixtures(dim=2, classes=2, covariance=variances).sample_summary(
        prompts=4 * opening["prompts"], prompt_length=opening["trainingLength"], seed=0
    )
    objective = iccl.Objective(sample, symmetry=variances)
    best = objective.solve()
    curvatures = torch.linalg.eigvalsh(best.hessian)
    step = opening["shareOfFastest"] * 2 / float(curvatures.sum())
    iterates = [torch.zeros(2, 2, dtype=torch.float64)]
    for _ in range(opening["steps"]):
        iterates.append(iterates[-1] - step * objective.gradient(iterates[-1]))
    path, goal = torch.stack(iterates).diagonal(dim1=1, dim2=2), best.weight.diagonal()
    colour = style.look("transformer").colour

    surface = style.panel("weight $W_{11}$", "weight $W_{22}$", grid=False)
    xs, ys = np.linspace(-0.2, 2.3, 40), np.linspace(-0.3, 1.7, 70)
    excess = [[objective.loss(np.diag([x, y])) - best.loss for x in xs] for y in ys]
    levels = 0.0006 * np.arange(2, 12) ** 2.8
    surface.contour(xs, ys, excess, levels, colors=style.GREY, linewidths=0.5)
    surface.plot(*path.T, "o-", color=colour, markersize=2.5, linewidth=0.8)
    surface.plot(*goal, "*", color=style.INK, markersize=10, label="minimiser $W^*$")
    surface.legend(below=True)

    decay = style.panel("step $t$", "distance to $W^*$")
    distances, t = (path - goal).norm(dim=1).numpy(), np.arange(len(path))
    rate = float((1 - step * curvatures).abs().max())
    style.measured(decay, t[::5], distances[::5], name="transformer", label="gradient descent")
    style.theory(decay, t, distances[0] * rate**t, label=f"predicted factor {rate:.3f}")
    style.log_axes(decay, "y")
    decay.legend(below=True)
    return [surface, decay]
