"""Batches of prompts, whole or summarised, and how to draw them from any task distribution."""

import copy
import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import torch
from torch import Tensor

from iccl import _checks as check
from iccl._checks import stands_for
from iccl._runtime import derive_seed, progress

CHUNK = 2**21  # numbers in one chunk of a large sample: 16 MB


def chunk_size(numbers_each: int, *, budget: int = CHUNK) -> int:
    """How many items of `numbers_each` numbers to handle at once, within a `budget` of numbers."""
    return max(1, budget // numbers_each)


def in_pieces(function: Callable[..., Tensor], size: int, *tensors: Tensor) -> Tensor:
    """`function` of the `tensors`, applied to `size` of their rows at a time."""
    pieces = zip(*(tensor.split(size) for tensor in tensors), strict=True)
    return torch.cat([function(*piece) for piece in pieces])


@dataclass(kw_only=True, eq=False)
class Batch:
    """The queries of a batch and the truth about them, which no predictor but the oracle sees."""

    queries: Tensor
    query_labels: Tensor
    posterior: Tensor
    means: Tensor | None = None

    def __post_init__(self) -> None:
        self.queries = check.array("queries", self.queries, prompts=None, queries=None, dim=None)
        P, Q, d = self.queries.shape
        self.posterior = check.probabilities(
            "posterior", self.posterior, prompts=P, queries=Q, classes=None
        )
        c = check.whole("classes", self.classes, 2)
        self.query_labels = check.labels("query_labels", self.query_labels, c, prompts=P, queries=Q)
        if self.means is not None:
            self.means = check.array("means", self.means, prompts=P, classes=c, dim=d)

    def __len__(self) -> int:
        return len(self.queries)

    @property
    def dim(self) -> int:
        """The dimension d."""
        return self.queries.shape[-1]

    @property
    def classes(self) -> int:
        """The number of classes c."""
        return self.posterior.shape[-1]

    def to(
        self, device: str | torch.device | None = None, dtype: torch.dtype | None = None
    ) -> Self:
        """The same batch on another `device`, or in another floating-point `dtype`."""
        return self._map(
            lambda t: t.to(device=device, dtype=dtype if t.is_floating_point() else None)
        )

    def _map(self, change: Callable[[Tensor], Tensor]) -> Self:
        """The batch with `change` applied to each of its tensors."""
        changed = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                setattr(changed, name, change(value))
            elif name == "extras":
                setattr(changed, name, {key: change(extra) for key, extra in value.items()})
        return changed


@dataclass(kw_only=True, eq=False)
class Summary(Batch):
    """Prompts reduced to their class counts and sums, which is all that one layer sees.

    Attributes:
        counts: Examples in each class, (prompts, classes).
        sums: The sum of each class's examples, (prompts, classes, dim).
        extras: Further statistics by name. ``"squares"`` is each class's sum of
            :math:`x x^\\top`, (prompts, classes, dim, dim). ``"scatter"`` is the sum of
            :math:`r r^\\top` over the residuals from the class averages, (prompts, dim, dim),
            which keeps its digits far from the origin.

    ``queries``, ``query_labels``, ``posterior`` and ``means`` are as in :class:`Prompts`.
    """

    counts: Tensor
    sums: Tensor
    extras: dict[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        axes = {"prompts": len(self), "classes": self.classes}
        self.sums = check.array("sums", self.sums, **axes, dim=self.dim).to(self.queries.dtype)
        self.counts = check.array("counts", self.counts, **axes).to(self.queries.dtype)

    def extra(self, name: str) -> Tensor:
        """One of the ``extras``. A scatter that was not drawn is worked out from the squares."""
        if name in self.extras:
            return self.extras[name]
        if name == "scatter" and "squares" in self.extras:
            return scatter_from_squares(self.counts, self.sums, self.extras["squares"])
        raise ValueError(f"batch has extras={tuple(self.extras)}; draw it with extras={(name,)}.")


@dataclass(kw_only=True, eq=False)
class Prompts(Batch):
    """Whole prompts. Lists and NumPy arrays are accepted, and held as tensors.

    Attributes:
        examples: (prompts, length, dim).
        labels: The examples' classes, 0 to c − 1, (prompts, length).
        queries: (prompts, queries, dim).
        query_labels: The queries' classes, (prompts, queries).
        posterior: The distribution's true class probabilities, (prompts, queries, classes).
        means: Each task's class means, (prompts, classes, dim), if the distribution has them.
    """

    examples: Tensor
    labels: Tensor

    def __post_init__(self) -> None:
        super().__post_init__()
        x = check.array("examples", self.examples, prompts=len(self), length=None, dim=self.dim)
        y = check.labels("labels", self.labels, self.classes, prompts=len(x), length=x.shape[1])
        self.examples, self.labels = x.to(self.queries.dtype), y

    def summarise(self, *, extras: Sequence[str] = ()) -> Summary:
        """The counts and sums of these very prompts, and any `extras`."""
        counts, sums, more = class_statistics(self.examples, self.labels, self.classes, extras)
        truth = {name: getattr(self, name) for name in Batch.__dataclass_fields__}
        return Summary(counts=counts, sums=sums, extras=more, **truth)


def class_statistics(
    examples: Tensor, labels: Tensor, classes: int, extras: Sequence[str] = ()
) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
    """Each class's count, sum and named `extras`."""
    P, N, d = examples.shape
    kept = sum(classes if name == "squares" else 1 for name in extras)
    matrices = 6 + 2 * kept if extras else 0  # of d×d, with those that a solve then needs
    check.fits(
        f"A summary of {P:,} prompts with dim={d} and classes={classes}",
        P * (classes * N + matrices * d * d),
        "pass fewer prompts or columns, or use iccl.InContextClassifier, which suits wide data",
    )
    member = (labels[:, None] == torch.arange(classes, device=labels.device)[:, None]).to(examples)
    counts, sums = member.sum(-1), member @ examples
    more = {}
    for name in extras:
        if check.choice("extras", name, ["squares", "scatter"]) == "squares":
            squares = [(member[:, k, :, None] * examples).mT @ examples for k in range(classes)]
            more[name] = torch.stack(squares, 1)
        else:
            residuals = examples - member.mT @ (sums / counts.clamp(min=1)[..., None])
            more[name] = residuals.mT @ residuals
    return counts, sums, more


def scatter_from_squares(counts: Tensor, sums: Tensor, squares: Tensor) -> Tensor:
    """The scatter within classes as a difference, with a warning if rounding has taken it."""
    total, sums = squares.double().sum(1), sums.double()
    scatter = total - sums.mT @ (sums / counts.clamp(min=1)[..., None])
    rounding = 8 * torch.finfo(squares.dtype).eps * total.diagonal(0, 1, 2)
    spread, repeats = scatter.diagonal(0, 1, 2), counts.amax(-1) > 1
    if (spread[repeats].sum(0) < 100 * rounding[repeats].sum(0)).any():
        warnings.warn(
            "A column's mean is so large beside its spread that the squares have lost the spread; "
            "centre the data.",
            stacklevel=2,
        )
    kept = spread > rounding
    return scatter * (kept[:, None] & kept[..., None])


class TaskLaw(Protocol):
    """Any object with this ``sample`` method is a task distribution.

    It returns :class:`Prompts`, or any object with the same attributes.
    It may also offer ``sample_summary``, with the same arguments, as a fast path that returns a
    :class:`Summary`, and list in ``extras`` the further statistics that this method draws when
    it is passed ``extras=(...)``. ``queries`` is passed only when it is not 1. A subclass that
    replaces ``sample`` alone is sampled by that method, and not by the summaries that it inherits.
    """

    def sample(self, *, prompts: int, prompt_length: int, seed: int, queries: int = 1) -> Prompts:
        """Draw `prompts` tasks, and for each `prompt_length` examples and `queries` queries.

        The same `seed` must give the same prompts.
        """
        ...


def draw(
    tasks: TaskLaw,
    *,
    prompts: int,
    prompt_length: int,
    seed: int,
    queries: int = 1,
    needs: Sequence[str] | None = None,
) -> Prompts | Summary:
    """One batch: a summary with the extras in `needs` if `tasks` draws one, else whole prompts."""
    if isinstance(tasks, type) or not callable(getattr(tasks, "sample", None)):
        raise TypeError(
            f"tasks={tasks!r} is not a task distribution; pass an object with a sample method, "
            "such as iccl.GaussianMixtures(dim=5, classes=3)."
        )
    options: dict[str, Any] = {"prompts": prompts, "prompt_length": prompt_length, "seed": seed}
    if queries != 1:
        options["queries"] = queries
    kind: type[Prompts] | type[Summary] = Prompts
    method = tasks.sample
    if (
        needs is not None
        and set(needs) <= set(getattr(tasks, "extras", ()))
        and getattr(tasks, "sample_summary", None)
        and stands_for(tasks, "sample_summary", "sample")
    ):
        kind, method = Summary, tasks.sample_summary  # type: ignore[attr-defined]
        if needs:
            options["extras"] = tuple(needs)
    try:
        batch = method(**options)
    except TypeError as error:
        try:
            inspect.signature(method).bind(**options)
        except TypeError:
            raise TypeError(
                f"tasks={tasks!r} cannot be sampled ({error}); "
                f"give that method the parameters {', '.join(options)}."
            ) from None
        raise
    return batch if isinstance(batch, Batch) else as_batch(batch, kind)


def as_batch(batch: Any, kind: type[Prompts] | type[Summary] = Prompts) -> Prompts | Summary:
    """`batch` itself, or a checked `kind` from any object with its attributes."""
    if isinstance(batch, Prompts | Summary):
        return batch
    names = kind.__dataclass_fields__
    found = {name: getattr(batch, name) for name in names if hasattr(batch, name)}
    if missing := [name for name in names if name not in (*found, "means", "extras")]:
        raise TypeError(
            f"The batch is a {type(batch).__name__} with no {', '.join(missing)}; "
            f"make it an iccl.{kind.__name__}, as tasks.sample returns."
        )
    return kind(**found)


def chunks(
    tasks: TaskLaw,
    *,
    prompts: int,
    prompt_length: int,
    seed: int,
    queries: int = 1,
    needs: Sequence[str] | None = None,
) -> Iterator[Prompts | Summary]:
    """A sample of any size, drawn as in `draw` in pieces of about `CHUNK` numbers."""
    options: dict[str, Any] = {"prompt_length": prompt_length, "queries": queries, "needs": needs}
    one = draw(tasks, prompts=1, seed=seed, **options)
    c, d = one.classes, one.dim
    if needs and d > max(32, prompt_length):  # a d×d extra would be larger than the prompt itself
        needs = options["needs"] = None
        one = draw(tasks, prompts=1, seed=seed, **options)
    numbers = (c + d) * (queries + (prompt_length if isinstance(one, Prompts) else 0))
    numbers += c * d * (2 + (d if needs else 0))
    size = max(1, CHUNK // numbers)  # each piece has its own seed, so this decides every result
    for start in progress(range(0, prompts, size), "Prompts"):
        count = min(size, prompts - start)
        yield draw(tasks, prompts=count, seed=derive_seed(seed, start), **options)
