"""Few-shot episodes from the rows of a data set, as a task distribution."""

import math

import numpy as np
import pandas as pd
import torch
from numpy.random import Generator
from sklearn.utils.validation import check_array, column_or_1d

from iccl import _checks as check
from iccl._checks import ArrayLike
from iccl._runtime import check_switches
from iccl.batches import Prompts
from iccl.real_data.tables import check_finite, encode, labelled, numeric


class Episodes:
    """A task distribution over your own labelled rows.

    An episode has exactly the examples and queries that are asked for, each in random order, and
    uses no row twice. Its classes share the examples equally, and so the queries; what does not
    divide goes to classes chosen at random. So a class needs its share of both, rounded up.

    The true posterior is unknown, and the query's label stands in for it. An inference error is
    then one less the probability given to that label. All episodes reuse the same rows, so test on
    a second distribution over other rows, or other classes.

    Args:
        X: (rows, dim), as an array, a tensor or a DataFrame. It is copied.
        y: A label for each row, as text or whole numbers.
        classes: Draw this many of the labels for each episode; by default all of them. Each
            episode numbers its classes at random, so that a model can learn their meaning only
            from the prompt.
        centre: Subtract the mean of each episode's examples from them and from its queries. A
            model that is trained on such episodes does the same to every prompt from then on. By
            default the rows are left as they are.

    Attributes:
        X: The rows, in float64.
        labels: The labels, sorted.
        y: Each row's place in ``labels``.
        classes: The number of classes c in an episode.
        dim: The dimension d.
    """

    def __init__(
        self, X: ArrayLike, y: ArrayLike, *, classes: int | None = None, centre: bool = False
    ) -> None:
        check_switches(centre=centre)
        columns = list(X.columns) if isinstance(X, pd.DataFrame) else None
        X, y = numeric(X), labelled(y)
        if np.ndim(X) != 2 or np.shape(y) not in [np.shape(X)[:1], (np.shape(X)[0], 1)]:
            raise ValueError(
                f"X has shape {np.shape(X)} and y {np.shape(y)}; pass (rows, dim) and (rows,)."
            )
        self.X = check_array(X, dtype=np.float64, order="C", copy=True, ensure_all_finite=False)
        check_finite(self.X, columns)
        self.labels, self.y, self._counts = encode(column_or_1d(y))
        if (found := len(self.labels)) < 2:
            raise ValueError(f"y has the labels {self.labels.tolist()}; pass rows of two or more.")
        self.classes = found if classes is None else check.whole("classes", classes, 2)
        if self.classes > found:
            raise ValueError(f"classes={classes} and y has {found} labels; pass {found} or fewer.")
        self.dim, self.centre = self.X.shape[1], bool(centre)
        self._by_class = np.argsort(self.y, kind="stable")
        self._starts = self._counts.cumsum() - self._counts

    @property
    def provenance(self) -> dict[str, bool]:
        """What a model that is trained on these episodes keeps of them."""
        return {"centre": True} if self.centre else {}

    def __repr__(self) -> str:
        sizes = f"{len(self.X):,} rows, {self.dim} columns, {len(self.labels)} labels"
        return f"{type(self).__name__}(<{sizes}>, classes={self.classes}, centre={self.centre})"

    def sample(
        self, *, prompts: int, prompt_length: int, seed: int = 0, queries: int = 1
    ) -> Prompts:
        """Draw `prompts` episodes, each of `prompt_length` examples and `queries` queries.

        `seed` fixes the rows that are drawn.
        """
        P, N = check.whole("prompts", prompts), check.whole("prompt_length", prompt_length)
        Q, c = check.whole("queries", queries), self.classes
        if (needed := math.ceil(N / c) + math.ceil(Q / c)) > self._counts.min():
            k = self._counts.argmin()
            raise ValueError(
                f"prompt_length={N} and queries={Q} need {needed} rows of each class, and class "
                f"{self.labels.tolist()[k]!r} has {self._counts[k]}; pass fewer, or drop the class."
            )
        floats = P * ((N + Q) * self.dim + Q * c + 16 * c * needed)
        check.fits(f"prompts={P} with prompt_length={N}", floats, "pass fewer prompts")
        rows, labels = self.draw_rows(np.random.default_rng(check.whole("seed", seed, 0)), P, N, Q)
        examples, asked = self.X[rows[:, :N]], self.X[rows[:, N:]]
        if self.centre:
            mean = examples.mean(1, keepdims=True)
            examples -= mean
            asked -= mean
        truth = torch.tensor(labels[:, N:])
        return Prompts(
            examples=torch.from_numpy(examples),
            labels=torch.tensor(labels[:, :N]),
            queries=torch.from_numpy(asked),
            query_labels=truth,
            posterior=torch.nn.functional.one_hot(truth, c).double(),
        )

    def draw_rows(
        self, rng: Generator, prompts: int, prompt_length: int, queries: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each episode's row numbers and their classes, both (prompts, examples + queries)."""
        c = self.classes
        chosen = _distinct(rng, np.full(prompts, len(self.labels)), c)
        shots, asked = math.ceil(prompt_length / c), math.ceil(queries / c)
        places = _distinct(rng, self._counts[chosen].ravel(), shots + asked).reshape(prompts, c, -1)
        members = self._by_class[self._starts[chosen][..., None] + places]

        # Deal the places to the classes in turn, from a random order of them, and then shuffle.
        rows, labels, episode = [], [], np.arange(prompts)[:, None]
        for first, count in [(0, prompt_length), (shots, queries)]:
            turn, seat = np.divmod(_distinct(rng, np.full(prompts, count), count), c)
            labels.append(_distinct(rng, np.full(prompts, c), c)[episode, seat])
            rows.append(members[episode, labels[-1], first + turn])
        return np.hstack(rows), np.hstack(labels)


def _distinct(rng: Generator, sizes: np.ndarray, count: int) -> np.ndarray:
    """For each size, `count` different numbers below it, in random order.

    The cost does not grow with the sizes: a small range is shuffled, and in a large one the few
    repeats are drawn again.
    """
    found, small = np.empty((len(sizes), count), dtype=np.int64), sizes <= 4 * count
    if small.any():
        keys = rng.random((small.sum(), sizes[small].max()))
        keys[np.arange(keys.shape[1]) >= sizes[small, None]] = np.inf
        found[small] = keys.argsort(1)[:, :count]
    left = np.flatnonzero(~small)
    found[left] = rng.integers(sizes[left, None], size=(len(left), count))
    while len(left):
        order = found[left].argsort(1, kind="stable")
        which, rank = np.nonzero(np.diff(found[left[:, None], order]) == 0)
        found[left[which], order[which, rank + 1]] = rng.integers(sizes[left[which]])
        left = left[np.unique(which)]
    return found
