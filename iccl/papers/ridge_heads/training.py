"""Descent on the exact loss, with one step size for each block of weights."""

import copy
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from iccl import _checks as check
from iccl._checks import stands_for
from iccl.papers._shared import status_after
from iccl.papers.ridge_heads.model import ManyHeads
from iccl.papers.ridge_heads.tasks import DictionaryTasks
from iccl.training.descent import Optimizer, Scheduler, optimise
from iccl.training.run import Run


def _check_fit(model: ManyHeads, tasks: DictionaryTasks) -> None:
    check.instance("tasks", tasks, DictionaryTasks)
    check.instance("model", model, ManyHeads)
    if not (stands_for(model, "coefficients", "forward") and stands_for(tasks, "gap", "sample")):
        raise TypeError(
            f"The exact loss does not describe a {type(model).__name__} on {type(tasks).__name__}; "
            "define coefficients beside a new forward, and gap beside a new sample."
        )
    same = torch.equal(model.tokens, tasks.tokens.to(model.tokens))
    if not same or model.prompt_length != tasks.prompt_length:
        raise ValueError(
            "model was built for other tokens or another prompt length; "
            "pass ManyHeads(tasks, heads=...) for these tasks."
        )


def curvatures(model: ManyHeads, tasks: DictionaryTasks) -> Tensor:
    """The loss's curvatures in each token's read-out weights, rising, (tokens, prompt_length).

    The loss is that of `model` on `tasks`. Row k holds the eigenvalues of C P Pᵀ / K, where the
    columns of P are token k's softmax vectors. The largest of all limits the step, and the least
    sets the rate. The least is positive exactly when every P has full row rank.
    """
    _check_fit(model, tasks)
    P = model.attention().detach().cpu().double().permute(2, 1, 0)
    root = torch.linalg.cholesky(tasks.covariance).T @ P
    return torch.linalg.eigvalsh(root @ root.mT).clamp(min=0) / len(P)


@torch.inference_mode(False)
@torch.enable_grad()
def fit(
    model: ManyHeads,
    tasks: DictionaryTasks,
    *,
    steps: int,
    readout_step: float | None = None,
    attention_step: float | None = None,
    optimizer: Optimizer | None = None,
    scheduler: Scheduler | None = None,
    observe: Callable[[int, nn.Module], object] | None = None,
) -> Run:
    """Train a copy of the model on the exact loss. The run's ``history.loss`` is the gap L − L*.

    Args:
        model: The model at its start.
        tasks: The tasks to train on.
        steps: The number of steps.
        readout_step: Plain descent's step for w; by default, 1 over the largest curvature.
        attention_step: Its step for Q; by default, that of w. Zero freezes Q.
        optimizer: In place of plain descent, a function of the parameters (Q, w), such as
            ``partial(torch.optim.Adam, lr=0.01)``.
        scheduler: A function of the optimiser that returns its schedule.
        observe: Called with each step's number and the model at that step.
    """
    _check_fit(model, tasks)
    model, tasks = copy.deepcopy((model, tasks))  # tensors made for inference take no gradient
    steps, eta = check.whole("steps", steps), None
    if optimizer is None:
        safe = 1 / curvatures(model, tasks).max()
        eta = check.positive("readout_step", safe if readout_step is None else readout_step)
        eta_Q = eta if attention_step is None else check.number("attention_step", attention_step)

        def optimizer(_: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
            blocks = [(model.key_query, eta_Q), (model.readout, eta)]
            return torch.optim.SGD([{"params": block, "lr": step} for block, step in blocks])

    elif readout_step is not None or attention_step is not None:
        raise ValueError(
            f"readout_step={readout_step} and attention_step={attention_step} are for plain "
            "descent; with an optimizer, set its lr instead."
        )

    def gap(_: int) -> Tensor:
        a = model.coefficients()
        return tasks.gap(a) if a.isfinite().all() else a.sum()  # the loop reports an overflow

    history, overflowed = optimise(
        model, gap, steps=steps, optimizer=optimizer, scheduler=scheduler, observe=observe
    )
    first = max(float(history.loss[0]), 1e-12 * tasks.least_loss)  # a smaller gap is rounding
    status = status_after(first, float(history.loss[-1]), overflowed, "Pass smaller steps.")
    return Run(model=model, history=history, status=status, step_size=eta)
