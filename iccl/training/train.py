"""`train`: choose the sample and the loop that the options ask for."""

import warnings
from contextlib import closing
from functools import partial

import torch
from torch import nn

from iccl import _checks as check
from iccl._checks import ArrayLike
from iccl.attention import OneLayerTransformer
from iccl.batches import TaskLaw, draw
from iccl.predictors import placement
from iccl.tasks import is_the_papers
from iccl.training import fixed
from iccl.training.descent import Optimizer, Scheduler, Steps
from iccl.training.objective import Objective, check_size, spaces_of
from iccl.training.run import Run, TrainingWarning
from iccl.training.stepwise import (
    Loss,
    Source,
    by_autograd,
    cross_entropy,
    on_fresh_prompts,
    undertrained,
)


def train(
    tasks: TaskLaw,
    *,
    prompt_length: int,
    seed: int = 0,
    method: str | None = None,
    prompts: int | None = None,
    queries: int = 1,
    steps: int | None = None,
    step_size: float | None = None,
    target: str | None = None,
    start: ArrayLike | None = None,
    use_symmetry: bool = False,
    control_variate: bool = False,
    model: nn.Module | None = None,
    loss: Loss | None = None,
    optimizer: Optimizer | None = None,
    scheduler: Scheduler | None = None,
    clip: float | None = None,
    device: str | torch.device | None = None,
) -> Run:
    """Train on prompts from `tasks`: by default, the paper's model by gradient descent from zero.

    A :class:`TrainingWarning` says when descent diverges or is too slow, or when the sample is too
    small to fix W, and what to pass instead.

    Args:
        tasks: Any task law.
        prompt_length: The training length N.
        seed: Fixes every random number of the run. To continue a run, by `model` or `start`, pass
            another seed, or it meets the same batches again.
        method: ``"full-batch"`` descends on one fixed sample and ``"newton"`` solves it.
            ``"mini-batch"`` draws fresh prompts at every step, and is the default with `model`.
        prompts: The size of the sample (20,000) or of a mini-batch (512). Newton with the
            symmetry takes 2,400,000 / c up to d = 5, and fewer above it, down to 20,000.
        queries: Queries for each prompt.
        steps: The most steps to take. By default the paper's model descends on a fixed sample
            until it converges, and anything else takes 2,000 steps.
        step_size: The step of plain descent. The default is the theorem's 1/ℓ, which on
            mini-batches falls to zero over the second half of the run.
        target: ``"posterior"`` or the drawn ``"labels"``. The default is labels if you ask for
            ``method="mini-batch"``, and otherwise the posterior.
        start: The first W, d×d; zero by default.
        use_symmetry: Keep W a multiple of the identity on each eigenspace of Λ, as the
            population's minimiser is. This removes most of the sampling error. It and
            `control_variate` are for :class:`GaussianMixtures`, and not for a subclass that
            changes how prompts are drawn.
        control_variate: Cancel the gradient's leading noise, to resolve W* − cΛ⁻¹ at large N.
        model: Another torch module that maps examples, labels and queries to probabilities.
            A copy of it is trained.
        loss: A function of logits and target probabilities, both (prompts, queries, classes),
            that returns one number; or torch's own cross-entropy.
        optimizer: A function of the parameters, such as ``partial(torch.optim.AdamW, lr=1e-3)``.
            With a `model` or `loss` and no `step_size`, the default is Adam at 0.01.
        scheduler: A function of the optimiser that returns a schedule for its step.
        clip: The largest norm of a gradient. Neither it nor `scheduler` changes the method.
        device: Where to compute; by default where `model` is, or on the CPU.
    """
    custom = any(option is not None for option in (model, loss, optimizer))
    for name, given in {"loss": loss, "optimizer": optimizer, "scheduler": scheduler}.items():
        if given is not None and not callable(given):
            raise TypeError(
                f"{name} is a {type(given).__name__}; pass a function, such as "
                "optimizer=lambda parameters: torch.optim.Adam(parameters, lr=0.01)."
            )
    if target is None:
        target = "labels" if method == "mini-batch" else "posterior"
    if method is None:
        method = "full-batch" if model is None else "mini-batch"
    check.choice("method", method, ["full-batch", "mini-batch", "newton"])
    prompt_length, seed = check.whole("prompt_length", prompt_length), check.whole("seed", seed, 0)
    one = draw(tasks, prompts=1, prompt_length=prompt_length, seed=seed, needs=())
    d, c = one.dim, one.classes
    if prompts is None and method == "newton" and use_symmetry and is_the_papers(tasks):
        prompts = max(20_000, 60_000_000 // (c * max(d, 5) * max(_spaces(tasks.covariance), 5)))
    if prompts is None:
        prompts = 512 if method == "mini-batch" else 20_000
    steps = None if steps is None else check.whole("steps", steps, 0)
    step_size = None if step_size is None else check.positive("step_size", step_size)
    how = Steps(steps, step_size, scheduler, None if clip is None else check.positive("clip", clip))
    source = Source(
        tasks,
        check.whole("prompts", prompts),
        prompt_length,
        check.whole("queries", queries),
        seed,
        check.choice("target", target, ["posterior", "labels"]),
        check.device(placement(model).get("device", "cpu") if device is None else device),
    )

    if model is not None and start is not None:
        raise ValueError("start applies to the default model only; set the weights of your model.")
    if method == "newton" and (custom or how.given):
        raise ValueError(
            "method='newton' takes no steps, step_size, scheduler, clip, model, loss or optimizer; "
            "leave them out, or pass method='full-batch'."
        )
    for name, wanted in {"use_symmetry": use_symmetry, "control_variate": control_variate}.items():
        if wanted and (custom or method == "mini-batch" or not is_the_papers(tasks)):
            raise ValueError(
                f"{name}=True is for the default model and loss on a fixed sample of "
                "GaussianMixtures, drawn as that class draws them; leave it out."
            )
    W = torch.zeros(d, d) if start is None else check.array("start", start, rows=d, columns=d)
    W = W.detach().to(source.device, torch.float64)

    if custom:
        if optimizer is not None and step_size is not None:
            raise ValueError(f"step_size={step_size} is for plain descent; set the optimizer's lr.")
        usual = partial(torch.optim.SGD if step_size else torch.optim.Adam, lr=step_size or 0.01)
        run, concerns = by_autograd(
            source,
            OneLayerTransformer(dim=d, classes=c, weight=W) if model is None else model,
            fresh=method == "mini-batch",
            how=how,
            loss=cross_entropy if loss is None else loss,
            optimizer=optimizer or usual,
        )
        if optimizer is None and loss is None:
            concerns += undertrained(run, tasks, prompt_length, seed)
    elif method == "mini-batch":
        run, concerns = on_fresh_prompts(source, c, W, how)
    else:
        objective = _objective(source, d, c, use_symmetry, control_variate)
        symmetric = is_the_papers(tasks) and objective.parameters == d * d > 1
        if method == "newton":
            run, concerns = fixed.newton(objective, c, W, symmetric=symmetric)
        else:
            run, concerns = fixed.full_batch(objective, c, W, how, symmetric=symmetric)
    for concern in concerns:
        warnings.warn(concern, TrainingWarning, stacklevel=2)
    return run


def _spaces(covariance: ArrayLike) -> int:
    """The number of Λ's eigenspaces, which is the number of parameters under the symmetry."""
    return int(spaces_of(torch.linalg.eigvalsh(covariance))[-1]) + 1


def _objective(source: Source, d: int, c: int, symmetry: bool, control_variate: bool) -> Objective:
    """The loss on the fixed sample, which is refused before it is drawn if it is too large."""
    covariance: ArrayLike = getattr(source.tasks, "covariance", None)
    width = _spaces(covariance) if symmetry else d
    check_size(
        width if symmetry else d * d, d, symmetric=is_the_papers(source.tasks) and not symmetry
    )
    floats = 2 * source.prompts * source.queries * (c + 2) * (width + 1)
    check.fits(f"prompts={source.prompts}", floats, "use fewer prompts, or method='mini-batch'")
    with closing(source.sample(source.prompts, ())) as sample:
        return Objective(
            sample,
            target=source.target,
            symmetry=covariance if symmetry else None,
            control_variate=covariance if control_variate else None,
        )
