"""What a predictor is, and how to run any predictor on a batch."""

from collections.abc import Callable
from itertools import chain
from typing import Any, TypeGuard

import torch
from torch import Tensor, nn

from iccl import _checks as check
from iccl._checks import ArrayLike, stands_for, unchanged
from iccl.batches import Batch, Prompts, Summary, as_batch, class_statistics

AnyPredictor = Callable[[Tensor, Tensor, Tensor], ArrayLike]
SMALLEST_PROBABILITY = torch.finfo(torch.float32).tiny  # 0 counts as this, in any precision


class Predictor(nn.Module):
    """A map from examples, labels and queries to class probabilities.

    Any function with the signature of :meth:`forward` can be evaluated, and any torch module with
    it can be trained. Subclassing adds checks of the input and losses computed from logits:
    define :meth:`logits`, or see :class:`SummaryPredictor`. Without logits, a probability under
    1.2e-38 counts as that number in the loss, so a class that is ruled out costs 87 nats.

    Args:
        classes: The number of classes c. A prompt need not show them all.
        dim: The dimension d, if the predictor is tied to one.
    """

    stored_options: tuple[str, ...] = ("dim", "classes")

    def __init__(self, *, classes: int, dim: int | None = None) -> None:
        super().__init__()
        self.classes = check.whole("classes", classes, 2)
        self.dim = None if dim is None else check.whole("dim", dim)

    def logits(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        """Logits (prompts, queries, classes), from tensors that are already checked.

        The arguments are those of :meth:`Predictor.forward`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define logits.")

    def forward(self, examples: ArrayLike, labels: ArrayLike, queries: ArrayLike) -> Tensor:
        """Class probabilities (prompts, queries, classes).

        Args:
            examples: (prompts, length, dim).
            labels: Classes 0 to c − 1, (prompts, length).
            queries: (prompts, queries, dim).
        """
        x = check.array("examples", examples, prompts=None, length=None, dim=self.dim)
        P, N, d = x.shape
        y = check.labels("labels", labels, self.classes, prompts=P, length=N)
        q = check.array("queries", queries, prompts=P, queries=None, dim=d)
        x = x.to(**placement(self))
        return self.logits(x, y.to(x.device), q.to(x)).softmax(-1)

    def config(self) -> dict[str, Any]:
        """The arguments that rebuild this model, less its weights."""
        return {name: getattr(self, name) for name in self.stored_options}


class SummaryPredictor(Predictor):
    """A predictor that sees a prompt only through its summary, and so takes the fast path.

    Define :meth:`summary_logits`, and name in ``needs`` the extras of :class:`Summary` it takes.
    One that replaces ``logits`` or ``forward``, or has a forward hook, is given whole prompts.

    The arguments are those of :class:`Predictor`.
    """

    needs: tuple[str, ...] = ()

    def _extras(self) -> tuple[str, ...]:
        """The extras with which :meth:`summary_logits` agrees with this class's :meth:`logits`."""
        return self.needs

    def _needs_examples(self) -> bool:
        """Whether an option makes it read more of a prompt than any summary holds."""
        return False

    def summary_logits(
        self, counts: Tensor, sums: Tensor, queries: Tensor, **extras: Tensor
    ) -> Tensor:
        """Logits (prompts, queries, classes) from class counts and sums.

        Args:
            counts: Examples in each class, (prompts, classes).
            sums: The sum of each class's examples, (prompts, classes, dim).
            queries: (prompts, queries, dim).
            **extras: The statistics that ``needs`` names.
        """
        raise NotImplementedError(f"{type(self).__name__} must define summary_logits.")

    def logits(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        """Summarise the prompts, then predict."""
        counts, sums, extras = class_statistics(examples, labels, self.classes, self.needs)
        return self.summary_logits(counts, sums, queries, **extras)


class TruePosterior:
    """The oracle: the Bayes rule of the task itself, whatever the prompt holds.

    It alone sees the truth, so it runs on a batch, through :func:`predict`.
    """

    def __call__(self, examples: ArrayLike, labels: ArrayLike, queries: ArrayLike) -> Tensor:
        raise TypeError(
            "The true posterior cannot be computed from examples, labels and queries; "
            "call iccl.predict(iccl.TruePosterior(), batch)."
        )


def square_weight(name: str, value: ArrayLike | None, dim: int) -> nn.Parameter:
    """A d×d parameter in float64: a copy of `value`, or zero."""
    check.fits(f"dim={dim}", check.whole("dim", dim) ** 2, "use fewer dimensions")
    if value is None:
        return nn.Parameter(torch.zeros(dim, dim, dtype=torch.float64))
    given = check.array(name, value, rows=dim, columns=dim).detach()
    return nn.Parameter(given.double().clone(memory_format=torch.contiguous_format))


def placement(predictor: object) -> dict[str, Any]:
    """The device and floating-point type of a module's tensors; empty if it has none."""
    if isinstance(predictor, nn.Module):
        for tensor in chain(predictor.parameters(), predictor.buffers()):
            if tensor.is_floating_point():
                return {"device": tensor.device, "dtype": tensor.dtype}
    return {}


def _is_oracle(predictor: object) -> bool:
    return unchanged(predictor, TruePosterior)


def _has_logits(predictor: object) -> TypeGuard[Predictor]:
    """Whether its answer is the softmax of its `logits`."""
    return unchanged(predictor, Predictor, "forward")


def _reads_summaries(predictor: object) -> TypeGuard[SummaryPredictor]:
    if isinstance(predictor, SummaryPredictor) and predictor._needs_examples():
        return False
    return _has_logits(predictor) and stands_for(predictor, "_extras", "logits")


def needs_of(*predictors: object) -> tuple[str, ...] | None:
    """The extras with which a summary serves all the predictors; None if one needs examples."""
    readers = [one for one in predictors if not _is_oracle(one)]
    summarising = [one for one in readers if _reads_summaries(one)]
    if len(summarising) < len(readers):
        return None
    return tuple(sorted({name for one in summarising for name in one._extras()}))


def _check_agreement(predictor: object, batch: Batch) -> None:
    if isinstance(predictor, Predictor) and (
        predictor.classes != batch.classes or predictor.dim not in (None, batch.dim)
    ):
        raise ValueError(
            f"The predictor has classes={predictor.classes}, dim={predictor.dim} and the tasks "
            f"have classes={batch.classes}, dim={batch.dim}; make them agree."
        )


def batch_logits(predictor: AnyPredictor, batch: Batch) -> Tensor:
    """A predictor's logits on a batch that already has its placement."""
    _check_agreement(predictor, batch)
    if isinstance(batch, Summary) and _reads_summaries(predictor):
        extras = {name: batch.extra(name) for name in predictor._extras()}
        return predictor.summary_logits(batch.counts, batch.sums, batch.queries, **extras)
    if isinstance(batch, Prompts) and _has_logits(predictor):
        return predictor.logits(batch.examples, batch.labels, batch.queries)
    found = _probabilities(predictor, batch)
    return found.clamp(min=SMALLEST_PROBABILITY).log()


def _probabilities(predictor: AnyPredictor, batch: Batch) -> Tensor:
    if isinstance(predictor, type) or not callable(predictor):
        raise TypeError(
            f"predictor={predictor!r} is not a predictor; pass a model such as run.model, "
            "or a function of examples, labels and queries."
        )
    if not isinstance(batch, Prompts):
        raise TypeError("batch is a summary and this predictor reads examples; call tasks.sample.")
    _check_agreement(predictor, batch)
    P, Q, c = batch.posterior.shape
    # Copies, since a function that centres its examples in place would spoil them for the next.
    output = predictor(batch.examples.clone(), batch.labels.clone(), batch.queries.clone())
    in_training = isinstance(output, Tensor) and output.requires_grad and output.shape == (P, Q, c)
    if in_training and (check.accelerated(output.device) or output.isnan().any()):
        return output.to(batch.posterior)  # a check would stall the device; a NaN is divergence
    return check.probabilities("The predictor's output", output, prompts=P, queries=Q, classes=c)


def predict(predictor: AnyPredictor, batch: Batch) -> Tensor:
    """The probabilities (prompts, queries, classes) that `predictor` gives on a `batch`.

    The batch holds prompts or their summary. A module runs in evaluation mode, on its own device
    and without gradients. The answer has the batch's device and type.
    """
    batch = as_batch(batch)
    if _is_oracle(predictor):
        return batch.posterior.clone()
    parts = predictor.modules() if isinstance(predictor, nn.Module) else ()
    training = [part for part in parts if part.training]
    try:
        for part in training:
            part.training = False
        with torch.no_grad():
            placed = batch.to(**placement(predictor))
            device, dtype = batch.posterior.device, batch.posterior.dtype
            if _has_logits(predictor):  # moved first, since its own device may lack float64
                return batch_logits(predictor, placed).to(device).to(dtype).softmax(-1)
            return _probabilities(predictor, placed).to(device).to(dtype)
    finally:
        for part in training:
            part.training = True
