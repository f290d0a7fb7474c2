"""The squared-error risk: exactly, and by Monte Carlo."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from iccl import _checks as check
from iccl._checks import stands_for
from iccl._runtime import derive_seed, progress
from iccl.batches import chunk_size
from iccl.estimate import GROWTH, SAMPLE, Estimate, few_among
from iccl.papers.linear_block.models import Reduced
from iccl.papers.linear_block.tasks import RegressionTasks, check_exact

Regressor = Callable[[Tensor, Tensor, Tensor], Tensor]


class Population:
    """Exact moments of a prompt's summary g = Cu, through which alone a model sees the prompt.

    Given the task w, tokens are Gaussian with a mean μ and a second moment S, so g has mean Su
    and, by Isserlis' theorem, covariance (uᵀSu S + SuuᵀS − 2(μᵀu)² μμᵀ) / M. These have degree 4
    in w, so a cubature rule averages them over tasks with no error.
    """

    def __init__(self, tasks: RegressionTasks, prompt_length: int, *, row: bool = False) -> None:
        check_exact(tasks)
        self.length, self.noise = check.whole("prompt_length", prompt_length), tasks.noise**2
        w, self.shares = tasks._cubature
        m, H = tasks.input_mean, tasks.covariance
        if row:  # an input with mean 1, no variance and no effect on the label
            pad = nn.functional.pad
            w, m, H = pad(w, (0, 1)), pad(m, (0, 1), value=1), pad(H, (0, 1, 0, 1))
        self.w, self.H = w, H + m.outer(m)
        check.fits(f"dim={tasks.dim}", 3 * len(w) * (len(m) + 1) ** 2, "use sampled_risk")
        lift = torch.cat([torch.eye(len(m)).to(w).expand(len(w), -1, -1), w[:, None]], 1)
        self.mean = lift @ m if m.any() else None
        self.S = lift @ self.H @ lift.mT
        self.S[:, -1, -1] += self.noise

    def moments(self, u: Tensor, token: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The mean of g for each task of the rule, and its covariance averaged over them."""
        g = self.S @ u
        weighted = g.T * self.shares
        spread = self.S.permute(1, 2, 0) @ (u @ weighted) + weighted @ g
        if self.mean is not None:
            spread = spread - 2 * (self.mean.T * self.shares * (self.mean @ u) ** 2) @ self.mean
        if token is not None:
            g = g + token * (token @ u) / self.length
        return g, spread / self.length

    def risk(self, form: Reduced) -> Tensor:
        """Noise, plus squared bias, plus variance."""
        (g, spread), V = self.moments(form.value, form.token), form.keys
        bias = form.offset + g @ V - self.w
        errors = (bias.T * self.shares) @ bias + V.T @ spread @ V
        return self.noise + (errors * self.H).sum()

    def best_keys(self, u: Tensor, token: Tensor | None = None) -> Tensor:
        """The best V for b = 0 and this u: the least-squares regression of w on g."""
        g, spread = self.moments(u, token)
        weighted = g.T * self.shares
        return torch.linalg.pinv(weighted @ g + spread, hermitian=True) @ weighted @ self.w


def exact_risk(model: Any, tasks: RegressionTasks, prompt_length: int) -> Callable[[], Tensor]:
    """A function that gives the risk of `model`'s present weights, for a loop to call."""
    if not stands_for(model, "reduced", "forward", "_finish"):
        raise TypeError(f"model is a {type(model).__name__}, with no exact risk; use sampled_risk.")
    population = Population(tasks, prompt_length, row=getattr(model, "scratchpad", "") == "row")
    if model.dim != tasks.dim:
        raise ValueError(f"model has dim={model.dim} and tasks dim={tasks.dim}; make them equal.")
    if any(p.dtype != torch.float64 or not p.is_cpu for p in model.parameters()):
        raise ValueError("model is not in float64 on the CPU; pass model.double().cpu().")
    return lambda: population.risk(model.reduced())


def risk(model: nn.Module, tasks: RegressionTasks, *, prompt_length: int) -> Tensor:
    """The population risk E(ŷ − y)² of `model` on `tasks`: exact, and differentiable.

    The model is GD-β, LSA or an LTB. The risk includes the noise σ² of the query's label. Its cost
    does not depend on `prompt_length`, and grows as d⁴.
    """
    return exact_risk(model, tasks, prompt_length)()


@torch.no_grad()
def sampled_risk(
    model: Regressor,
    tasks: RegressionTasks,
    *,
    prompt_length: int,
    seed: int = 0,
    prompts: int | None = None,
    queries: int = 4,
) -> Estimate:
    """The risk of any regressor on fresh prompts. The query's noise σ² is added, not drawn.

    A squared error has no bound, so if a few prompts carry the mean, nothing says what was missed
    and the standard error is infinite. Least squares with about as many examples as dimensions
    is such a case: its risk is infinite too.

    Args:
        model: A function from examples, labels and queries to predictions, (prompts, queries).
        tasks: The tasks to test on.
        prompt_length: The number of examples M.
        seed: Fixes the prompts.
        prompts: How many to draw. By default 20,000, doubled up to 80,000 while few carry the mean.
        queries: Queries for each prompt. The standard error treats each prompt as one observation.
    """
    check.instance("tasks", tasks, RegressionTasks)
    if not callable(model):
        raise TypeError(f"model={model!r} is no regressor; pass f(examples, labels, queries).")
    tokens = check.whole("prompt_length", prompt_length) + check.whole("queries", queries)
    size = chunk_size(tokens * tasks.dim, budget=2**18)
    count = SAMPLE if prompts is None else check.whole("prompts", prompts, 2)
    errors = torch.empty(0, dtype=torch.float64)
    while True:
        parts = [errors]
        for first in progress(range(len(errors), count, size), "Risk"):
            batch = tasks.sample(
                prompts=min(size, count - first),
                prompt_length=prompt_length,
                seed=derive_seed(check.whole("seed", seed, 0), "test", first),
                queries=queries,
            )
            axes = {"prompts": len(batch.labels), "queries": queries}
            answers = check.array("The output of model", model(*batch.inputs), **axes)
            parts.append((answers.cpu() - batch.targets).square().mean(1) + tasks.noise**2)
        errors = torch.cat(parts)
        rounding = 1e-20 * batch.targets.square().mean()  # all that an exact fit gets wrong
        thin = errors.max() > rounding and few_among(errors)
        if prompts is not None or not thin or count >= GROWTH * SAMPLE:
            break
        count *= 2
    found = Estimate.of(errors)
    return Estimate(found.mean, math.inf) if thin else found
