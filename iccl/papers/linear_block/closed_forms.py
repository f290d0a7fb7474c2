"""The best gradient step, its risk, and the Bayes predictor."""

import torch
from torch import Tensor

from iccl import _checks as check
from iccl._checks import ArrayLike
from iccl.papers.linear_block.models import GradientStep
from iccl.papers.linear_block.risks import Regressor
from iccl.papers.linear_block.tasks import RegressionTasks, check_exact, check_prompt


def sandwich(D: Tensor, tasks: RegressionTasks, M: int) -> Tensor:
    """E[ĤDĤ] for a symmetric D, where Ĥ = XᵀX / M."""
    H, m = tasks.second_moment, tasks.input_mean
    return (1 + 1 / M) * H @ D @ H + ((H * D).sum() * H - 2 * (m @ D @ m) * m.outer(m)) / M


def _preconditioner(tasks: RegressionTasks, prompt_length: int) -> Tensor:
    check_exact(tasks)
    M = check.whole("prompt_length", prompt_length)
    H, Psi = tasks.second_moment, tasks.task_covariance
    A = sandwich(Psi, tasks, M) + tasks.noise**2 * H / M
    # With one task and no noise, A = 0 and every Γ is as good as 0.
    return torch.linalg.solve(A, H @ Psi).T if A.any() else A


def optimal_step(tasks: RegressionTasks, *, prompt_length: int) -> GradientStep:
    r"""The GD-β of least risk on `tasks` with `prompt_length` examples, which no block beats.

    It has :math:`\beta = \beta^*` and :math:`\Gamma^* = \Psi H A^{-1}`, where H is the inputs'
    second moment and :math:`A = E[X^\top X \Psi X^\top X] / M^2 + \sigma^2 H / M`.
    """
    Gamma = _preconditioner(tasks, prompt_length)
    return GradientStep(dim=tasks.dim, start=tasks.task_mean, preconditioner=Gamma)


def least_risk(tasks: RegressionTasks, *, prompt_length: int, key_dim: int | None = None) -> float:
    r"""The least risk of a block on `tasks` with `prompt_length` examples.

    For centred inputs it is
    :math:`\sigma^2 + \operatorname{tr} P - \operatorname{tr}(P^2 \Omega^{-1})`. Keys of `key_dim`
    entries keep only that many of the largest eigenvalues of :math:`P^2 \Omega^{-1}`.
    """
    Gamma = _preconditioner(tasks, prompt_length)
    H, Psi = tasks.second_moment, tasks.task_covariance
    root = torch.linalg.cholesky(H)
    gains = torch.linalg.eigvalsh(root.T @ Gamma @ H @ Psi @ root).flip(0)
    kept = tasks.dim if key_dim is None else check.whole("key_dim", key_dim)
    return float(tasks.noise**2 + (H * Psi).sum() - gains[:kept].sum())


def bayes_ridge(tasks: RegressionTasks) -> Regressor:
    r"""The least-risk regressor of all on `tasks`: the posterior mean of w, a ridge estimator.

    It is :math:`\beta^* + \Psi X^\top (X \Psi X^\top + \sigma^2 I)^{-1} (y - X\beta^*)`. With no
    noise it is the exact fit nearest to β*, so any prompt length will do.
    """
    check_exact(tasks)
    mean, root = tasks.task_mean, tasks._task_root

    def predict(examples: ArrayLike, labels: ArrayLike, queries: ArrayLike) -> Tensor:
        X, y, q = check_prompt(examples, labels, queries, mean)
        Z, residual = X @ root, (y - X @ mean)[..., None]
        sizes = Z.norm(dim=1)
        if tasks.noise > 1e-10 * torch.where(sizes > 0, sizes, sizes.max()).min():
            # The ridge as d more rows: unlike the normal equations, QR ignores the columns' units.
            ridge = tasks.noise * torch.eye(tasks.dim).to(Z).expand(len(Z), -1, -1)
            Q, R = torch.linalg.qr(torch.cat([Z, ridge], 1))
            white = torch.linalg.solve_triangular(R, Q[:, : Z.shape[1]].mT @ residual, upper=True)
        else:
            white = torch.linalg.lstsq(Z, residual, driver="gelsd").solution
        return (q @ (mean[:, None] + root @ white))[..., 0]

    return predict
