"""The paper's analysis for any small module: a minimiser and its Hessian, by `torch.func`."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, grad_and_value, jacrev
from torch.nn.attention import SDPBackend, sdpa_kernel

from iccl._modules import independent_copy
from iccl.batches import Batch, chunk_size
from iccl.predictors import batch_logits
from iccl.training.descent import measured_rate
from iccl.training.diagnoses import TOLERANCE
from iccl.training.objective import MOST_PARAMETERS, Minimiser, NoMinimiser, approach, targets
from iccl.training.run import Run, warn

QUICK = 2 * 10**9  # passes times the numbers that a pass keeps: a few seconds on one core
NEWTON_STEPS = 8  # after L-BFGS, a minimiser takes two or three


class SampleLoss(nn.Module):
    """A module's loss on a fixed sample, as a function of its trained weights laid end to end."""

    def __init__(
        self,
        model: nn.Module,
        sample: list[Batch],
        target: str,
        loss: Callable[[Tensor, Tensor], Tensor],
        dtype: torch.dtype,
    ) -> None:
        super().__init__()
        self.model, self.loss = independent_copy(model).to(dtype), loss
        self.sample = [batch.to(dtype=dtype) for batch in sample]
        self.wanted = torch.cat([targets(batch, target) for batch in self.sample])

    def forward(self) -> Tensor:
        """The logits of the whole sample."""
        return torch.cat([batch_logits(self.model, batch) for batch in self.sample])

    def at(self, theta: Tensor, shares: Tensor | None = None) -> Tensor:
        """The loss. `shares` leave its value alone, and multiply each prompt's gradient."""
        trained = {name: p for name, p in self.named_parameters() if p.requires_grad}
        pieces = theta.split([p.numel() for p in trained.values()])
        state = {name: buffer.clone() for name, buffer in self.named_buffers()}
        for name, piece in zip(trained, pieces, strict=True):
            state[name] = piece.view(trained[name].shape)
        with sdpa_kernel(SDPBackend.MATH):  # the fused kernels have no second derivative
            logits = functional_call(self, state)
        if shares is not None:
            logits = logits.detach() + shares[:, None, None] * (logits - logits.detach())
        return self.loss(logits, self.wanted).reshape(())

    def loss_and_gradient(self, theta: Tensor) -> tuple[float, Tensor]:
        """Both, for the price of one."""
        gradient, value = grad_and_value(self.at)(theta)
        return float(value), gradient

    def numbers_kept(self) -> int:
        """What one pass keeps for its gradient, which is a measure of its cost."""
        sizes = []

        def count(tensor: Tensor) -> None:
            sizes.append(tensor.numel())

        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(count, lambda t: t):
            self.loss(self(), self.wanted)
        return max(1, sum(sizes))


def analysed(
    run: Run, loss_in: Callable[[torch.dtype], SampleLoss], last_step_size: float, steps: int
) -> Run:
    """A descent of at most `steps` with its minimiser and rates, or with a warning of why not."""
    path, losses = run.history.weight, run.history.loss
    try:
        if sum(p.numel() for p in run.model.parameters() if p.requires_grad) > MOST_PARAMETERS:
            raise NoMinimiser(
                f"The model is too large: it trains over {MOST_PARAMETERS:,} numbers."
            )
        if path is None:
            raise NoMinimiser("The checkpoint holds no path; name another file.")
        best = _minimiser_near(path, loss_in, steps)
    except NoMinimiser as reason:
        warn(f"This run reports no minimiser and no rate. {reason}")
        return run

    distance = (path - best.weight).reshape(len(path), -1).norm(dim=1)
    rate, eps = best.rate(last_step_size), torch.finfo(path.dtype).eps
    stalls_at = 4 * eps / max(1 - rate, math.sqrt(eps))  # where a step is lost in rounding
    stable = 2 / float(torch.linalg.eigvalsh(best.hessian)[-1])
    status = "stopped"
    if distance[-1] <= max(TOLERANCE, stalls_at) * (best.weight.norm() or path[0].norm()):
        status = "converged"
    elif last_step_size > stable and (losses.diff() > 0).any():
        status = "diverged"
        warn(f"Descent diverged: it bounces about the minimiser. Pass step_size < {stable:.4g}.")
    return replace(
        run,
        history=replace(run.history, distance=distance),
        status=status,
        minimiser=best,
        rate_measured=None if status == "diverged" else measured_rate(path),
        rate_predicted=rate,
    )


@torch.no_grad()  # torch.func differentiates all the same
def _minimiser_near(
    path: Tensor, loss_in: Callable[[torch.dtype], SampleLoss], steps: int
) -> Minimiser:
    """The minimiser towards which `path` leads, in float64 if the module's code allows it.

    The search may cost a few seconds, or about as much as `steps` of descent.

    Raises:
        NoMinimiser: With the reason, if there is none to report.
    """
    for dtype in (torch.float64, path.dtype):
        try:
            return _search(loss_in(dtype), path[-1].to(dtype), steps)
        except RuntimeError as error:
            failure = error
    raise NoMinimiser(f"torch.func cannot take this model's Hessian ({failure}).")


def _search(loss: SampleLoss, last: Tensor, steps: int) -> Minimiser:
    """L-BFGS from the `last` weights, then Newton's method in the directions that are not flat."""
    theta, eps = last.flatten(), torch.finfo(last.dtype).eps
    if not math.isclose(loss.at(theta), loss.at(theta), rel_tol=4 * eps):
        raise NoMinimiser("The loss is random, as with dropout; put such parts in eval().")
    passes, kept = 10 * len(theta) + 100, loss.numbers_kept()
    if passes > steps and passes * kept > QUICK:
        raise NoMinimiser(
            "The model is too large to analyse on this sample; "
            f"pass fewer prompts, or steps={passes} or more."
        )
    derivatives = jacrev(grad(loss.at), argnums=(0, 1), chunk_size=chunk_size(kept))
    theta = approach(loss.loss_and_gradient, theta, slope=1e-7)
    for _ in range(NEWTON_STEPS):
        value, gradient = loss.loss_and_gradient(theta)
        hessian, by_prompt = derivatives(theta, theta.new_ones(len(loss.wanted)))
        if not hessian.isfinite().all() or not hessian.any():
            break
        curvatures, axes = torch.linalg.eigh(hessian)
        largest, size = curvatures.abs().max(), theta.norm().clamp(min=1)
        curved = curvatures.abs() > eps**0.6 * largest  # 4e-10 in float64, 7e-5 in float32
        curvatures, axes = curvatures[curved], axes[:, curved]
        # Beside a valley of minimisers its direction is not yet flat, so the step is damped.
        inverse = axes / (curvatures.abs() + gradient.norm() / size) @ axes.T
        theta = theta - inverse @ gradient
        if gradient.norm() > eps**0.75 * largest * size:
            continue
        if curvatures[0] < 0:
            raise NoMinimiser(
                f"Descent leads to a saddle, where the Hessian has the eigenvalue "
                f"{curvatures[0]:.3g}; start from other weights."
            )
        stderr = (inverse @ by_prompt).norm(dim=1)  # the sandwich, as for the paper's layer
        if len(loss.wanted) < 5 * len(curvatures):
            stderr.fill_(math.inf)
        flat = len(theta) - len(curvatures)
        return Minimiser(theta.view_as(last), stderr.view_as(last), hessian, value, flat)
    raise NoMinimiser(
        "No minimiser was found near the last weights: the loss may fall for ever, or have no "
        "curvature or a kink there. Try more prompts, more steps or other first weights."
    )
