"""Few-shot episodes from the rows of a data set, as a task law."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike

from iccl import Prompts


class Episodes:
    """A task law over the rows of a data set. ``law[rows]`` is the law over some of them.

    An episode has equally many examples of each class, and equally many other rows of each as
    queries. It is centred on its examples. The truth is unknown, so the posterior is the label.

    Args:
        X: (rows, dim).
        y: A label for each row. The attribute ``y`` numbers the sorted labels from 0.
        names: What to call the sorted labels, if not by their own text.
    """

    def __init__(self, X: ArrayLike, y: ArrayLike, names: Sequence[str] | None = None) -> None:
        self.X = np.asarray(X, dtype=float)
        labels, self.y = np.unique(np.asarray(y), return_inverse=True)
        self.names = [str(name) for name in (labels if names is None else names)]
        if self.X.ndim != 2 or self.y.shape != self.X.shape[:1]:
            raise ValueError(
                f"X has shape {self.X.shape} and y {self.y.shape}; pass (rows, dim) and (rows,)."
            )
        if len(labels) < 2:
            raise ValueError(f"y has the labels {labels.tolist()}; pass rows of two or more.")
        if len(self.names) != len(labels):
            raise ValueError(f"names={names!r} does not fit {len(labels)} labels; pass one each.")
        self.classes, self.dim = len(labels), self.X.shape[1]

    def __getitem__(self, rows: np.ndarray | slice) -> "Episodes":
        y = self.y[rows]
        return Episodes(self.X[rows], y, [self.names[k] for k in np.unique(y)])

    @property
    def title(self) -> str:
        """The classes in words: ``0 to 4``, or ``1, 3, 8``."""
        numbers = [int(name) for name in self.names if name.isdecimal()]
        if len(numbers) == self.classes > 2 and (np.diff(numbers) == 1).all():
            return f"{numbers[0]} to {numbers[-1]}"
        return ", ".join(self.names)

    def rows(self, *, prompts: int, shots: int, asked: int, seed: int) -> list[np.ndarray]:
        """Which rows are each episode's examples, and which its queries, class by class."""
        rng = np.random.default_rng(seed)
        members = [np.flatnonzero(self.y == k) for k in range(self.classes)]
        if shots + asked > (fewest := min(map(len, members))):
            raise ValueError(
                f"shots={shots} and asked={asked} exceed a class's {fewest} rows; pass fewer."
            )
        shuffled = [rng.permuted(np.tile(own, (prompts, 1)), axis=1) for own in members]
        parts = (slice(shots), slice(shots, shots + asked))
        return [np.hstack([own[:, part] for own in shuffled]) for part in parts]

    def sample(self, *, prompts: int, prompt_length: int, seed: int, queries: int = 1) -> Prompts:
        """Episodes, with the length and the queries rounded up to whole multiples of c."""
        c = self.classes
        shots, asked = -(-prompt_length // c), -(-queries // c)
        shown, hidden = self.rows(prompts=prompts, shots=shots, asked=asked, seed=seed)
        centre = self.X[shown].mean(1, keepdims=True)
        arrays = {
            "examples": self.X[shown] - centre,
            "labels": self.y[shown],
            "queries": self.X[hidden] - centre,
            "query_labels": self.y[hidden],
            "posterior": np.eye(c)[self.y[hidden]],
        }
        return Prompts(**{name: torch.from_numpy(value) for name, value in arrays.items()})

    def class_means(self) -> np.ndarray:
        """(classes, dim)."""
        return np.array([self.X[self.y == k].mean(0) for k in range(self.classes)])

    def residuals(self) -> np.ndarray:
        """Each row less its class's mean."""
        return self.X - self.class_means()[self.y]

    def gaussian_twin(self, *, rows: int, seed: int) -> "Episodes":
        """Gaussian classes of `rows` rows each, with these means and their pooled covariance."""
        means, root = self.class_means(), np.linalg.qr(self.residuals(), mode="r")
        y = np.repeat(np.arange(self.classes), rows)
        noise = np.random.default_rng(seed).standard_normal((len(y), len(root)))
        X = means[y] + noise @ root / np.sqrt(len(self.y) - self.classes)
        return Episodes(X, y, self.names)
