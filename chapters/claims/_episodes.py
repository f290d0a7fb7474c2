"""Few-shot episodes on the data sets that ship with scikit-learn, and the methods to compare."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch

from iccl._runtime import derive_seed
from iccl.batches import Prompts
from iccl.evaluation import Estimate

SETS = ("digits", "wine", "breast cancer")
SHOTS = (1, 5, 20)
RULES = {"paper's rule": "paper", "one-layer repair": "one-layer", "two-step repair": "two-step"}
BINS = 10


@dataclass(frozen=True, eq=False)
class Episodes:
    """A task law over the rows of a data set, with classes numbered from 0.

    An episode has equally many examples of each class, and equally many other rows of each as
    queries. It is centred on its examples. The truth is unknown, so the posterior is the label.
    """

    X: np.ndarray
    y: np.ndarray

    def rows(self, *, prompts: int, shots: int, asked: int, seed: int) -> list[np.ndarray]:
        """Which rows are each episode's examples, and which its queries."""
        rng = np.random.default_rng(seed)
        members = [np.flatnonzero(self.y == k) for k in np.unique(self.y)]
        if shots + asked > min(map(len, members)):
            raise ValueError(f"shots={shots} and asked={asked} exceed a class's rows; pass fewer.")
        shuffled = [rng.permuted(np.tile(own, (prompts, 1)), axis=1) for own in members]
        parts = (slice(shots), slice(shots, shots + asked))
        return [np.hstack([own[:, part] for own in shuffled]) for part in parts]

    def sample(self, *, prompts: int, prompt_length: int, seed: int, queries: int = 1) -> Prompts:
        """Episodes, with the length and the queries rounded up to whole multiples of c."""
        c = self.y.max() + 1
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

    def only(self, kept: np.ndarray | slice) -> "Episodes":
        """The law over some of the rows, with the classes that remain numbered from 0."""
        return Episodes(self.X[kept], np.unique(self.y[kept], return_inverse=True)[1])

    def class_means(self) -> np.ndarray:
        """(classes, dim)."""
        return np.array([self.X[self.y == k].mean(0) for k in np.unique(self.y)])

    def residuals(self) -> np.ndarray:
        """Each row less its class's mean."""
        return self.X - self.class_means()[self.y]

    def gaussian_twin(self, *, rows: int, seed: int) -> "Episodes":
        """Gaussian classes of `rows` rows each, with these means and their pooled covariance."""
        means, root = self.class_means(), np.linalg.qr(self.residuals(), mode="r")
        y = np.repeat(np.arange(len(means)), rows)
        noise = np.random.default_rng(seed).standard_normal((len(y), len(root)))
        return Episodes(means[y] + noise @ root / np.sqrt(len(self.y) - len(means)), y)


@cache
def data_set(name: str) -> Episodes:
    """``"digits"`` is 5 to 9, for testing, and ``"training digits"`` is 0 to 4.

    Alternate rows of the latter are the ``"seen half"`` and the ``"held-out half"``.
    """
    from sklearn import datasets

    if name in ("seen half", "held-out half"):
        return data_set("training digits").only(slice(int(name == "held-out half"), None, 2))
    if name in ("wine", "breast cancer"):
        load = datasets.load_wine if name == "wine" else datasets.load_breast_cancer
        return Episodes(*load(return_X_y=True))
    X, y = datasets.load_digits(return_X_y=True)
    own = {"digits": y >= 5, "training digits": y < 5}[name]
    return Episodes(X[own], y[own] % 5)


def learned_covariance(shrinkage: float = 0.5, source: Episodes | None = None) -> np.ndarray:
    """The pooled covariance of five digits (by default 0 to 4), shrunk towards a sphere."""
    pooled = np.cov((source or data_set("training digits")).residuals().T, ddof=5)
    return (1 - shrinkage) * pooled + shrinkage * pooled.diagonal().mean() * np.eye(len(pooled))


def centroid_variance(X: np.ndarray, y: np.ndarray) -> float:
    """One variance for all columns: within the classes, or overall at one example a class."""
    freedom = len(y) - len(set(y))
    return float((Episodes(X, y).residuals() ** 2).sum(0).mean() / freedom if freedom else X.var())


def _methods(X: np.ndarray, y: np.ndarray, covariance: np.ndarray | None) -> dict[str, Any]:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import LogisticRegression

    from iccl.classifier import InContextClassifier

    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    return {
        **{n: InContextClassifier(rule=rule, covariance=covariance) for n, rule in RULES.items()},
        "nearest centroid": InContextClassifier(covariance=[centroid_variance(X, y)] * X.shape[1]),
        # scikit-learn's LDA refuses one example a class.
        "shrinkage LDA": lda if len(y) > len(set(y)) else InContextClassifier(),
        "logistic regression": LogisticRegression(max_iter=1000),
    }


@cache
def answers(name: str, shots: int, seed: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each method's probabilities on the same 60 episodes, and the queries' labels."""
    from sklearn import config_context

    law = data_set(name)
    c, own = int(law.y.max()) + 1, derive_seed(seed, name, shots)
    batch = law.sample(prompts=60, prompt_length=c * shots, queries=c * 25, seed=own)
    covariance = learned_covariance() if name == "digits" else None
    found: dict[str, list[np.ndarray]] = {}
    episodes = zip(batch.examples.numpy(), batch.labels.numpy(), batch.queries.numpy(), strict=True)
    with config_context(skip_parameter_validation=True):
        for X, y, queries in episodes:
            if name != "digits":  # pixels share a unit, and these columns do not
                scale = np.where(np.ptp(X, axis=0) > 0, X.std(0), 1)
                X, queries = X / scale, queries / scale
            for method, estimator in _methods(X, y, covariance).items():
                found.setdefault(method, []).append(estimator.fit(X, y).predict_proba(queries))
    return {method: np.array(p) for method, p in found.items()}, batch.query_labels.numpy()


def by_episode(probabilities: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Scores of each episode, whose means are the scores of all the queries together.

    The calibration error sorts all queries into bins by confidence, and adds up the bins' gaps
    between confidence and accuracy. An episode's part is its share of those gaps.
    """
    right, confidence = probabilities.argmax(-1) == labels, probabilities.max(-1)
    excess, bins = confidence - right, np.minimum((BINS * confidence).astype(int), BINS - 1)
    signs = np.sign(np.bincount(bins.ravel(), excess.ravel(), BINS))
    return {
        "accuracy": right.mean(1),
        "overconfidence": excess.mean(1),
        "calibration error": (signs[bins] * excess).mean(1),
    }


def scores(name: str, shots: int, seed: int) -> dict[str, dict[str, np.ndarray]]:
    """By method and score, one number for each episode."""
    found, labels = answers(name, shots, seed)
    return {method: by_episode(p, labels) for method, p in found.items()}


def contest(seed: int) -> dict[str, Any]:
    """For figures: ``[set][method][score]`` is a list of estimates over `SHOTS`."""
    table: dict[str, Any] = {}
    for name in SETS:
        rounds = [scores(name, shots, seed) for shots in SHOTS]
        table[name] = {
            method: {s: [Estimate.of(one[method][s]) for one in rounds] for s in first}
            for method, first in rounds[0].items()
        }
    return table


def whiten(residuals: np.ndarray) -> np.ndarray:
    """A matrix that maps rows to coordinates in which these residuals have covariance I."""
    _, lengths, axes = np.linalg.svd(residuals, full_matrices=False)
    kept = lengths > 1e-9 * lengths[0]
    return axes[kept].T / lengths[kept] * np.sqrt(len(residuals))


def shape_statistics(law: Episodes) -> np.ndarray:
    """How far the classes' covariances are from the pooled one, and Mardia's kurtosis.

    Both ignore the choice of coordinates. The kurtosis is over its mean for a Gaussian sample.
    """
    residuals = law.residuals()
    white, found = residuals @ whiten(residuals), []
    for k in np.unique(law.y):
        own = white[law.y == k]
        n, d = own.shape
        standard = own @ whiten(own)
        r = standard.shape[1]
        kurtosis = ((standard**2).sum(1) ** 2).mean() / (r * (r + 2) * (n - 1) / (n + 1))
        found.append([np.linalg.norm(own.T @ own / n - np.eye(d)) / np.sqrt(d), kurtosis])
    return np.mean(found, 0)
