"""Three ways down the exact risk: an optimiser, gradient flow, and a search for the best LSA."""

import copy
import math
from collections.abc import Callable

import numpy as np
import scipy.integrate
import scipy.optimize
import torch
from torch import Tensor, nn

from iccl import _checks as check
from iccl._checks import ArrayLike, unchanged
from iccl._runtime import derive_seed, progress
from iccl.papers._shared import status_after
from iccl.papers.linear_block.closed_forms import sandwich
from iccl.papers.linear_block.models import GradientStep, LinearSelfAttention, Reduced
from iccl.papers.linear_block.risks import Population, exact_risk
from iccl.papers.linear_block.tasks import RegressionTasks, check_exact
from iccl.training.descent import Optimizer, optimise
from iccl.training.modules import plain_descent
from iccl.training.run import History, Run


@torch.inference_mode(False)
@torch.enable_grad()
def fit(
    model: nn.Module,
    tasks: RegressionTasks,
    *,
    prompt_length: int,
    steps: int = 2000,
    step_size: float | None = None,
    optimizer: Optimizer | None = None,
    observe: Callable[[int, nn.Module], object] | None = None,
) -> Run:
    """Train a copy of GD-β, LSA or an LTB on the exact population risk.

    With neither `step_size` nor `optimizer` it runs L-BFGS until the risk stops falling, which is
    the quick way to learn where a model ends. That may be a local minimum. If it stalls short of
    any, the call is refused.

    Args:
        model: The model at its start.
        tasks: The tasks to train on.
        prompt_length: The training length.
        steps: The number of steps; for L-BFGS, the most.
        step_size: The step of plain gradient descent.
        optimizer: A function of the parameters, such as ``partial(torch.optim.Adam, lr=0.01)``.
        observe: Called with each step's number and the model at that step.
    """
    model, tasks = copy.deepcopy((model, tasks))  # tensors made for inference take no gradient
    loss, steps = exact_risk(model, tasks, prompt_length), check.whole("steps", steps)
    if step_size is not None:
        optimizer = plain_descent(step_size, optimizer)
    if optimizer is None:
        parameters = [p for p in model.parameters() if p.requires_grad]
        losses, converged = _solve(loss, parameters, steps, lambda t: observe and observe(t, model))
        if not converged and len(losses) <= steps:
            raise ValueError(
                "L-BFGS stalled short of a minimum; rescale the tasks to variances near 1."
            )
        status = "converged" if converged else "stopped"
        return Run(model=model, history=History(losses), status=status)
    history, overflowed = optimise(
        model, lambda _: loss(), steps=steps, optimizer=optimizer, observe=observe
    )
    remedy = "Pass a smaller step_size, or a smaller lr."
    status = status_after(float(history.loss[0]), float(history.loss[-1]), overflowed, remedy)
    return Run(model=model, history=history, status=status, step_size=step_size)


def _solve(
    loss: Callable[[], Tensor],
    parameters: list[nn.Parameter],
    steps: int,
    observe: Callable[[int], object] = lambda _: None,
) -> tuple[Tensor, bool]:
    """Minimise `loss` in place by L-BFGS. Returns each step's loss, and whether it converged.

    Its tolerances are absolute, and it stalls where curvatures differ widely. So it starts again
    from where it stops, in units of the loss and its curvature there, until that gains nothing.
    """
    losses = [loss().item()]
    if not math.isfinite(losses[0]):
        raise ValueError(f"The risk is {losses[0]} at the start; rescale the tasks or the weights.")
    observe(0)

    def place(point: Tensor) -> None:
        nn.utils.vector_to_parameters(point, parameters)

    def gradient_of(value: Tensor, *, create_graph: bool = False) -> Tensor:
        parts = torch.autograd.grad(
            value, parameters, materialize_grads=True, create_graph=create_graph
        )
        return torch.cat([each.flatten() for each in parts])

    def run(units: Tensor, size: float) -> None:
        def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
            place(units * torch.tensor(point))
            value = loss() / size
            return value.item(), (units * gradient_of(value)).numpy()

        def record(intermediate_result: scipy.optimize.OptimizeResult) -> None:
            observe(len(losses))
            losses.append(size * intermediate_result.fun)

        left = steps + 1 - len(losses)
        options = {"maxiter": left, "maxfun": 20 * left, "maxcor": 30, "ftol": 1e-14, "gtol": 1e-9}
        start = (nn.utils.parameters_to_vector(parameters).detach() / units).numpy()
        found = scipy.optimize.minimize(
            evaluate, start, jac=True, method="L-BFGS-B", callback=record, options=options
        )
        place(units * torch.tensor(found.x))

    run(torch.ones(sum(p.numel() for p in parameters), dtype=torch.float64), 1)
    gain = math.inf  # the share of the loss that a diagonal Newton step could still remove
    while len(losses) <= steps:
        if (before := losses[-1]) <= 1e-14 * losses[0]:
            gain = 0
            break
        gradient = gradient_of(loss() / before, create_graph=True)
        rows = torch.autograd.grad(
            gradient, parameters, torch.eye(len(gradient)).double(), is_grads_batched=True
        )
        curvature = torch.cat([row.flatten(1) for row in rows], 1).diagonal().abs()
        units = torch.where(curvature > 0, curvature, 1).rsqrt()
        gain = float((units * gradient.detach()).square().sum())
        if gain < 1e-10:
            break
        run(units, before)
        if losses[-1] > (1 - 1e-10) * before:
            break
    return torch.tensor(losses, dtype=torch.float64), gain < 1e-6 and len(losses) <= steps


@torch.inference_mode(False)
@torch.enable_grad()
def best_attention(
    tasks: RegressionTasks,
    *,
    prompt_length: int,
    starts: int = 6,
    scratchpad: str | None = None,
    seed: int = 0,
) -> LinearSelfAttention:
    """The LSA of least risk that several random starts find.

    For a given value vector u the best keys are a least-squares solution, so the search is over
    u alone, and over the token if that is learned. Its risk is an upper bound on the true least.

    Args:
        tasks: The distribution on which the risk is taken.
        prompt_length: The number of examples M.
        starts: How many random starts to try.
        scratchpad: As in :class:`LinearSelfAttention`.
        seed: Fixes the starts.
    """
    population = Population(copy.deepcopy(tasks), prompt_length, row=scratchpad == "row")

    def search(start: int) -> tuple[float, LinearSelfAttention]:
        stream = derive_seed(check.whole("seed", seed, 0), "start", start)
        model = LinearSelfAttention(
            dim=tasks.dim, merged=True, scratchpad=scratchpad, scale=1, seed=stream
        )
        u, token = nn.Parameter(model.reduced().value.detach().clone()), model.token

        def loss() -> Tensor:
            with torch.no_grad():  # at the best keys, their own change has no first-order effect
                V = population.best_keys(u, token)
            return population.risk(Reduced(torch.zeros_like(V[0]), u, V, token))

        losses, _ = _solve(loss, [u, token] if isinstance(token, nn.Parameter) else [u], 300)
        with torch.no_grad():
            model.weights["W_PV"].zero_()[-1] = u
            model.weights["W_KQ"].zero_()[:, :-1] = population.best_keys(u, token)
        return float(losses[-1]), model

    found = map(search, progress(range(check.whole("starts", starts)), "Starts"))
    return min(found, key=lambda pair: pair[0])[1]


def gradient_flow(
    start: GradientStep, tasks: RegressionTasks, *, prompt_length: int, times: ArrayLike
) -> list[GradientStep]:
    """GD-β at each of the increasing `times` of the flow d(β, Γ)/dt = −∇ risk from time 0.

    The flow begins at `start`, and the risk is on `tasks` with `prompt_length` examples.
    """
    check_exact(tasks)
    d, M = tasks.dim, check.whole("prompt_length", prompt_length)
    if not unchanged(start, GradientStep, "forward") or start.dim != d:
        raise TypeError(f"start={start!r} does not fit the tasks; pass GradientStep(dim={d}).")
    when = check.array("times", times, times=None).double()
    if when[0] < 0 or when[-1] <= 0 or (when.diff() <= 0).any():
        raise ValueError(f"times={times!r} must increase, from 0 or later to more than 0.")
    H = tasks.second_moment

    def velocity(_: float, point: np.ndarray) -> np.ndarray:
        beta, flat = torch.from_numpy(point).split([d, d * d])
        Gamma, delta = flat.view(d, d), beta - tasks.task_mean
        D = tasks.task_covariance + delta.outer(delta)
        A = sandwich(D, tasks, M) + tasks.noise**2 / M * H
        B = H - H @ (Gamma + Gamma.T) @ H + sandwich(Gamma.T @ H @ Gamma, tasks, M)
        return -2 * torch.cat([B @ delta, (H @ (Gamma @ A - D @ H)).flatten()]).numpy()

    first = torch.cat([start.start, start.preconditioner.flatten()]).detach().cpu().double()
    path = scipy.integrate.solve_ivp(
        velocity,
        (0, float(when[-1])),
        first.numpy(),
        t_eval=when.numpy(),
        method="LSODA",
        rtol=1e-8,
        atol=1e-11,
    )
    if not path.success:
        raise ValueError(f"The flow could not be followed ({path.message}); rescale the start.")
    return [
        GradientStep(dim=d, start=point[:d], preconditioner=point[d:].reshape(d, d))
        for point in path.y.T
    ]
