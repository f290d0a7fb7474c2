"""The transformer's rivals, other than LDA: regression on the labels, and scikit-learn."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from iccl import _checks as check
from iccl._modules import inherit
from iccl._pooled import PooledRule, solve
from iccl._runtime import derive_seed, progress
from iccl.attention import OneLayerTransformer
from iccl.batches import Prompts, Summary, TaskLaw, chunks, draw
from iccl.predictors import Predictor

__all__ = [
    "LeastSquares",
    "PerPrompt",
    "SquaredLossAttention",
    "learn_covariance",
    "train_squared_loss",
]


def nearest_probabilities(scores: Tensor) -> Tensor:
    """The Euclidean projection of the last axis onto the simplex. It keeps the scores' order."""
    scores = scores - scores.amax(-1, keepdim=True)
    ranked = scores.sort(-1, descending=True).values
    sizes = torch.arange(1, scores.shape[-1] + 1).to(scores)
    level = ((ranked.cumsum(-1) - 1) / sizes).amax(-1, keepdim=True)
    return (scores - level).clamp(min=0)


class LeastSquares(PooledRule):
    r"""Linear regression of the one-hot labels on the examples, with an intercept.

    With :math:`f_k = n_k / M`, class k scores
    :math:`f_k + f_k (\hat\mu_k - \bar x)^\top \Sigma^{-1} (q - \bar x)`, where Σ is the examples'
    covariance: the spread of the class averages plus the spread within classes. The answer is the
    probability vector nearest to the scores, which for two classes is to clip them.

    A class that is absent from the prompt gets probability 0, so a prompt of one example gives its
    class probability 1. Where Σ is singular, as with fewer examples than dimensions, the fit is the
    one with the least slope, as in scikit-learn's ``LinearRegression`` after a ``StandardScaler``.
    So neither the columns' units nor the origin matter.

    Args:
        classes: The number of classes c.
        covariance: Λ, as variances or a matrix, to stand in for the spread within classes.
    """

    def _centred_logits(
        self, counts: Tensor, means: Tensor, queries: Tensor, scatter: Tensor | None
    ) -> Tensor:
        length = counts.sum(-1)
        shares = counts[:, None] / length[:, None, None]
        cross = means.mT * shares  # each label's covariance with x
        within: Any = self.covariance if scatter is None else scatter / length[:, None, None]
        most = torch.full_like(length, means.shape[-1]) if scatter is None else length - 1
        total = within + cross @ means
        slopes = solve(total, cross.mT, most, total.diagonal(0, 1, 2)).mT
        return nearest_probabilities(torch.where(shares > 0, shares + queries @ slopes, -1)).log()


class SquaredLossAttention(OneLayerTransformer):
    r"""The one-layer model read as a regression on the labels: :math:`1/c + \tilde S W q`.

    For two classes this is :math:`p^\top W q` as an estimate of the label ±1. The answer is the
    probability vector nearest to those scores. :func:`train_squared_loss` finds W, and the
    arguments are those of :class:`OneLayerTransformer`.
    """

    stored_as = "iccl.baselines:SquaredLossAttention"

    def summary_logits(
        self, counts: Tensor, sums: Tensor, queries: Tensor, **extras: Tensor
    ) -> Tensor:
        """The logarithms of the projected scores. The projection ignores a common shift."""
        return nearest_probabilities(super().summary_logits(counts, sums, queries)).log()


def _training_sample(
    tasks: TaskLaw, prompts: int, prompt_length: int, seed: int, extras: tuple[str, ...]
) -> Iterator[Summary]:
    """The fixed sample of `train`, with `extras`, which would alter the size of its chunks."""
    seed, start = derive_seed(check.whole("seed", seed, 0), "train"), 0
    options: dict[str, Any] = {"prompt_length": check.whole("prompt_length", prompt_length)}
    for batch in chunks(
        tasks, prompts=check.whole("prompts", prompts), seed=seed, needs=(), **options
    ):
        if extras and isinstance(batch, Summary):
            same = derive_seed(seed, start)
            batch = draw(tasks, prompts=len(batch), seed=same, needs=extras, **options)
        start += len(batch)
        if isinstance(batch, Prompts):
            batch = batch.to(dtype=torch.float64).summarise(extras=extras)
        yield batch if extras else batch.to(dtype=torch.float64)  # squares keep their precision


def learn_covariance(
    tasks: TaskLaw, *, prompt_length: int, seed: int = 0, prompts: int = 20_000
) -> Tensor:
    """Estimate Λ from the prompts on which :func:`iccl.train` descends with these arguments.

    It is their within-class scatter, pooled over prompts and classes, over its degrees of freedom.
    Pass it as the ``covariance`` of :class:`iccl.LDA` or :class:`LeastSquares`.

    Args:
        tasks: The tasks to train on.
        prompt_length: The training length N.
        seed: Fixes the sample.
        prompts: The size of the sample.
    """
    scatter, freedom = torch.zeros(()), 0.0
    for batch in _training_sample(tasks, prompts, prompt_length, seed, ("scatter",)):
        scatter = scatter + batch.extra("scatter").double().sum(0)
        freedom += float((batch.counts - 1).clamp(min=0).sum())
    if freedom < batch.dim:
        raise ValueError(
            f"prompts={prompts} with prompt_length={prompt_length} repeat a class {freedom:.0f} "
            f"times, too few to fix a covariance in {batch.dim} dimensions; raise either."
        )
    return (scatter + scatter.T) / (2 * freedom)


def train_squared_loss(
    tasks: TaskLaw, *, prompt_length: int, seed: int = 0, prompts: int = 20_000
) -> SquaredLossAttention:
    r"""Minimise :math:`\mathbb{E}\lVert 1/c + \tilde S W q - \pi \rVert^2` over W.

    The sample is the one on which :func:`iccl.train` descends with these arguments. The loss is
    quadratic, so its normal equations give the point at which descent would end. The arguments
    are those of :func:`learn_covariance`.
    """
    gram: Any = 0
    pull: Any = 0
    for batch in _training_sample(tasks, prompts, prompt_length, seed, ()):
        d, c = batch.dim, batch.classes
        check.fits(f"dim={d}", 3 * d**4 + len(batch) * c * d * d, "use fewer dimensions")
        S = batch.sums / batch.counts.sum(-1)[:, None, None]
        rows = (S - S.mean(1, keepdim=True))[..., None] * batch.queries[:, None]
        features = rows.reshape(-1, d * d)
        gram = gram + features.T @ features
        pull = pull + features.T @ (batch.posterior[:, 0] - 1 / c).reshape(-1, 1)
    factor, failed = torch.linalg.cholesky_ex(gram)
    if failed or prompts * (c - 1) < d * d:
        raise ValueError(f"prompts={prompts} do not fix the {d * d} entries of W; draw more.")
    weight = torch.cholesky_solve(pull, factor).view(d, d)
    model = SquaredLossAttention(dim=d, classes=c, weight=weight)
    inherit(model, getattr(tasks, "provenance", {}))
    return model


def _seeded_copy(name: str, estimator: Any, seed: int) -> Any:
    """An unfitted copy of a classifier, with `seed` for each ``random_state`` that is None."""
    from sklearn.base import BaseEstimator, clone, is_classifier

    if not isinstance(estimator, BaseEstimator) or not is_classifier(estimator):
        raise TypeError(
            f"{name}={estimator!r} is not a scikit-learn classifier; "
            "pass an instance of one, such as LogisticRegression()."
        )
    seeds = {
        option: seed
        for option, value in estimator.get_params().items()
        if option.split("__")[-1] == "random_state" and value is None
    }
    return clone(estimator).set_params(**seeds)


class PerPrompt(Predictor):
    """Any scikit-learn classifier, fitted afresh to each prompt.

    It is scored on ``predict_proba``, or on ``predict`` as a certainty if it has nothing else. A
    class that is absent from the prompt gets probability 0, so a prompt of one class needs no fit.

    Many estimators cannot fit a short prompt: one example a class, fewer examples than neighbours
    or than dimensions. If any fit fails, the call is refused, with the count and the reason.

    Args:
        estimator: An unfitted classifier or pipeline. It is copied.
        classes: The number of classes c.
        seed: Fills each ``random_state`` that the estimator leaves at None.
        fallback: Another classifier, for the prompts that `estimator` cannot fit. scikit-learn's
            ``DummyClassifier()`` answers with the class frequencies.

    Attributes:
        failed_fits: How many prompts the fallback has answered so far.
    """

    def __init__(
        self, estimator: Any, *, classes: int, seed: int = 0, fallback: Any = None
    ) -> None:
        super().__init__(classes=classes)
        seed = derive_seed(check.whole("seed", seed, 0), "estimator")
        self.estimator = _seeded_copy("estimator", estimator, seed)
        self.fallback = None if fallback is None else _seeded_copy("fallback", fallback, seed)
        self.failed_fits = 0

    def _answer(self, estimator: Any, x: np.ndarray, y: np.ndarray, q: np.ndarray) -> np.ndarray:
        from sklearn.base import clone

        present, codes = np.unique(y, return_inverse=True)
        found = np.zeros((len(q), self.classes))
        if len(present) == 1:
            found[:, present] = 1
        elif hasattr(fitted := clone(estimator).fit(x, codes), "predict_proba"):
            found[:, present] = fitted.predict_proba(q)
        else:
            found[np.arange(len(q)), present[fitted.predict(q)]] = 1
        if not (np.isfinite(found).all() and found.sum(-1).all()):
            raise ValueError(f"{estimator!r} gave NaN or zeros for probabilities")
        return found

    def logits(self, examples: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        """The logarithms of the estimator's probabilities, one prompt at a time."""
        from sklearn.exceptions import ConvergenceWarning

        xs, qs = (t.detach().cpu().double().numpy() for t in (examples, queries))
        ys, found = labels.cpu().numpy(), np.empty((*qs.shape[:2], self.classes))
        failed, cause = [], None
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            # Remarks on short prompts would come once for each; a failure to converge matters.
            warnings.simplefilter("ignore", UserWarning)
            warnings.simplefilter("ignore", RuntimeWarning)
            warnings.simplefilter("default", ConvergenceWarning)
            for i in progress(range(len(ys)), "Fitting"):
                try:
                    found[i] = self._answer(self.estimator, xs[i], ys[i], qs[i])
                except TypeError:  # scikit-learn's error for a bad option is a ValueError as well
                    raise
                except (ValueError, IndexError, ArithmeticError) as error:
                    failed.append(i)
                    cause = error
            if failed and self.fallback is None:
                raise ValueError(
                    f"{type(self.estimator).__name__} failed on {len(failed)} of {len(ys)} prompts "
                    f"of {ys.shape[1]} examples ({cause}); use longer prompts or other options, or "
                    "give PerPrompt a fallback= classifier to answer those prompts."
                ) from cause
            for i in failed:
                found[i] = self._answer(self.fallback, xs[i], ys[i], qs[i])
        self.failed_fits += len(failed)
        return torch.from_numpy(found).log().to(examples)
