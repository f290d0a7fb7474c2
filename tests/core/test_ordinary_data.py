"""Ordinary data get the right answer: in any units, at any offset, in float32, among noise."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split

import iccl
from iccl.baselines import learn_covariance, nearest_probabilities

MEANS = np.array([[0, 0.0], [2, 0], [0, 2]])
SETS = ["iris", "wine", "breast_cancer", "digits"]
POOLED = [iccl.LDA, iccl.LeastSquares]


def data(name):
    return getattr(datasets, f"load_{name}")(return_X_y=True)


def answers(kind, X, y):
    """Fitted to the even rows, and asked about the odd ones."""
    if kind is iccl.InContextClassifier:
        return kind().fit(X[::2], y[::2]).predict_proba(X[1::2])
    return kind(classes=y.max() + 1)(X[None, ::2], y[None, ::2], X[None, 1::2])[0].numpy()


@pytest.mark.parametrize("kind", [*POOLED, iccl.InContextClassifier])
@pytest.mark.parametrize("name", SETS)
def test_units_offsets_and_float32_change_nothing(kind, name):
    X, y = data(name)
    X = X[:, np.ptp(X[::2], axis=0) > 0].astype("f4").astype("f8")
    rng, right = np.random.default_rng(0), answers(kind, X, y)
    units = 10.0 ** rng.integers(-8, 9, X.shape[1])
    for changed in (X * units, X + 1e6 * X.std(0), X.astype("f4")):
        np.testing.assert_allclose(answers(kind, changed, y), right, atol=1e-5)


@pytest.mark.parametrize("kind", POOLED)
def test_constant_and_repeated_columns_change_nothing_in_any_units(kind):
    X, y = data("wine")
    padded = np.c_[X, np.full(len(X), 0.1), 3 * X[:, 0]] * 10.0 ** (np.arange(15) % 9 - 4)
    np.testing.assert_allclose(answers(kind, padded, y), answers(kind, X, y), atol=1e-6)


@pytest.mark.parametrize("kind", [*POOLED, iccl.InContextClassifier])
@pytest.mark.parametrize("shots", [1, 2, 4, 5])
def test_with_fewer_examples_than_columns_units_change_nothing(kind, shots):
    X, y = data("wine")
    rows = np.concatenate([np.flatnonzero(y == k)[: 2 * shots] for k in range(3)])
    X, y = np.c_[X, y, np.ones(len(y))][rows], y[rows]
    units = 10.0 ** np.random.default_rng(0).integers(-8, 9, X.shape[1])
    np.testing.assert_allclose(answers(kind, (X + 7) * units, y), answers(kind, X, y), atol=1e-7)


def test_least_squares_in_float32_far_from_the_origin_is_linear_regression():
    X, y = data("iris")
    X = (X + 2000).astype("f4")
    scores = (
        LinearRegression().fit(X[::2].astype("f8"), np.eye(3)[y[::2]]).predict(X[1::2].astype("f8"))
    )
    right = nearest_probabilities(torch.tensor(scores))
    np.testing.assert_allclose(answers(iccl.LeastSquares, X, y), right, atol=1e-6)


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("kind", POOLED)
@pytest.mark.parametrize(("offset", "unit"), [(1e8, 1), (0, 1e-4), (1e6, 1e6)])
def test_a_law_in_other_units_has_the_same_error(kind, given, offset, unit):
    def error(offset, units):
        task = iccl.FixedTask((MEANS + offset) * units, covariance=units**2)
        rule = kind(classes=3, covariance=units**2 if given else None)
        return iccl.inference_error(rule, task, prompt_length=100, prompts=500).mean

    assert error(offset, np.array([unit, 1 / unit])) == pytest.approx(
        error(0, np.ones(2)), rel=1e-5
    )


def test_the_learned_covariance_ignores_an_offset():
    near, far = (
        learn_covariance(iccl.FixedTask(MEANS + offset), prompt_length=100, prompts=500)
        for offset in (0, 1e8)
    )
    torch.testing.assert_close(far, near)
    torch.testing.assert_close(near, torch.eye(2).double(), atol=0.03, rtol=0)


def test_squares_that_have_lost_the_spread_are_not_used_in_silence():
    task = iccl.FixedTask(MEANS + 1e8)
    batch = task.sample_summary(prompts=50, prompt_length=100, extras=["squares"])
    with pytest.warns(UserWarning, match="centre the data"):
        iccl.predict(iccl.LDA(classes=3), batch)


@pytest.mark.parametrize("noise", [0, 50, 150])
@pytest.mark.parametrize("name", SETS)
def test_among_noise_columns_the_classifier_keeps_up_with_shrinkage_lda(name, noise):
    rivals = [iccl.InContextClassifier(), LinearDiscriminantAnalysis("lsqr", "auto")]
    (X, y), scores = data(name), []
    for split in range(min(10, 4000 // len(X))):  # a larger set needs fewer
        wide = np.c_[X, np.random.default_rng(split).normal(size=(len(X), noise))]
        seen, new, labels, truth = train_test_split(
            wide, y, test_size=0.5, stratify=y, random_state=split
        )
        scores.append([one.fit(seen, labels).score(new, truth) for one in rivals])
    ours, theirs = np.mean(scores, 0)
    assert ours > theirs - 0.015


@pytest.mark.parametrize("gap", [10, 100, 1e6])
@pytest.mark.parametrize(("rows", "columns"), [(40, 200), (200, 50)])
def test_one_column_that_separates_the_classes_is_found(gap, rows, columns):
    y = np.arange(rows + 1000) % 2
    X = np.random.default_rng(0).normal(size=(len(y), columns))
    X[:, 0] += gap * y
    assert iccl.InContextClassifier().fit(X[:rows], y[:rows]).score(X[rows:], y[rows:]) > 0.995


@pytest.mark.parametrize("base", [0, 5.5])
@pytest.mark.parametrize("strays", [[5], [0], [0, 1, 2]])
def test_a_few_strays_in_a_constant_column_change_nothing(base, strays):
    y = np.arange(240) % 2
    X = np.random.default_rng(0).normal(size=(240, 4)) + 1.5 * y[:, None]
    X[:40, 3] = base
    clean = iccl.InContextClassifier(temperature=1).fit(X[:40], y[:40]).predict_proba(X[40:])
    X[strays, 3] += 1e-7
    found = iccl.InContextClassifier(temperature=1).fit(X[:40], y[:40]).predict_proba(X[40:])
    np.testing.assert_allclose(found, clean, atol=1e-12)


def test_a_column_that_marks_a_small_class_is_kept():
    y = np.r_[np.zeros(38, int), 1, 1]
    X = np.c_[np.random.default_rng(0).normal(size=40), y]
    assert iccl.InContextClassifier().fit(X, y).score(X, y) == 1


def test_the_classifier_takes_tensors_that_need_a_gradient():
    X, y = data("iris")
    tensor = torch.tensor(X, requires_grad=True)
    found = iccl.InContextClassifier().fit(tensor, torch.tensor(y)).predict_proba(tensor)
    np.testing.assert_array_equal(found, iccl.InContextClassifier().fit(X, y).predict_proba(X))


def test_in_sparse_data_rare_columns_are_the_signal():
    X, y = np.eye(40).repeat(3, 0), (np.arange(40) % 2).repeat(3)
    assert iccl.InContextClassifier().fit(X, y).score(X, y) == 1


@pytest.mark.filterwarnings("ignore:A column's mean is so large")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("extra", ["squares", "scatter"])
@pytest.mark.parametrize("kind", POOLED)
def test_a_constant_column_changes_nothing_in_a_summary(kind, extra, dtype):
    batch = iccl.FixedTask(MEANS).sample(prompts=50, prompt_length=60)
    x, q = (torch.nn.functional.pad(t, (0, 1), value=0.1) for t in (batch.examples, batch.queries))
    padded = replace(batch, examples=x, queries=q, means=None).to(dtype=dtype)
    found = iccl.predict(kind(classes=3), padded.summarise(extras=[extra])).double()
    torch.testing.assert_close(found, iccl.predict(kind(classes=3), batch), atol=1e-4, rtol=0)
