import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestCentroid

from iccl import InContextClassifier
from iccl_book._chapter import experiments
from iccl_book.episodes import Episodes


@pytest.fixture(scope="module")
def page():
    return experiments("real-data")


@pytest.mark.parametrize("name", ["digits", "wine", "breast cancer"])
def test_no_query_is_among_its_episodes_examples(page, name):
    law = page.sets[name]
    shown, asked = law.rows(prompts=30, shots=20, asked=25, seed=0)
    for examples, queries in zip(shown, asked, strict=True):
        assert len({*examples, *queries}) == len(examples) + len(queries)
        assert set(np.bincount(law.y[examples])) == {20}
        assert set(np.bincount(law.y[queries])) == {25}


def test_pretraining_sees_the_digits_0_to_4_and_testing_the_rest(page):
    X, y = load_digits(return_X_y=True)
    np.testing.assert_array_equal(page.new.X, X[y >= 5])
    scatter = sum(np.cov(X[y == k].T) * ((y == k).sum() - 1) for k in range(5))
    np.testing.assert_allclose(
        page.learned_covariance(page.old, 0), scatter / ((y < 5).sum() - 5), atol=1e-9
    )


@pytest.mark.filterwarnings("ignore:self.within_class_std_dev_")
def test_nearest_centroid_decides_as_scikit_learns(page):
    batch = page.new.sample(prompts=1, prompt_length=25, queries=200, seed=0)
    X, y, queries = (t[0].numpy() for t in (batch.examples, batch.labels, batch.queries))
    ours = page.methods(X, y, None)["nearest centroid"].fit(X, y)
    np.testing.assert_array_equal(
        ours.predict(queries), NearestCentroid().fit(X, y).predict(queries)
    )


def test_calibration_error_does_not_let_bins_cancel(page):
    # Confidence 0.95 is right half the time, and 0.55 always: gaps of +0.45 and −0.45.
    probabilities = np.array([[[0.95, 0.05], [0.55, 0.45]]] * 2)
    found = page.by_episode(probabilities, np.array([[0, 0], [1, 0]]))
    assert found["calibration error"].mean() == pytest.approx(0.45)
    assert found["overconfidence"].mean() == pytest.approx(0)
    assert found["accuracy"].tolist() == [1, 0.5]


def test_shape_statistics_of_gaussians(page):
    y = np.repeat([0, 1], 20_000)
    X = np.random.default_rng(0).standard_normal((len(y), 3)) + 5 * y[:, None]
    np.testing.assert_allclose(page.gap_and_kurtosis(Episodes(X, y)), [0, 1], atol=0.03)
    wide = X * np.sqrt(1 + 2 * y[:, None])  # variances 1 and 3 are ½ either side of the pooled 2
    np.testing.assert_allclose(page.gap_and_kurtosis(Episodes(wide, y)), [0.5, 1], atol=0.03)


def test_a_gaussian_twin_has_the_means_and_one_pooled_covariance(page):
    law = page.sets["wine"]
    twin, pooled = law.gaussian_twin(rows=40_000, seed=0), np.cov(law.residuals().T, ddof=3)
    white = np.linalg.inv(np.linalg.cholesky(pooled)).T
    np.testing.assert_allclose((twin.class_means() - law.class_means()) @ white, 0, atol=0.025)
    for k in range(3):
        np.testing.assert_allclose(np.cov((twin.X[twin.y == k] @ white).T), np.eye(13), atol=0.035)


def test_heavy_tails_widen_the_gap_between_equal_covariances(page):
    y, rng = np.repeat([0, 1], 300), np.random.default_rng(0)
    light = rng.standard_normal((len(y), 20))
    heavy = light / np.sqrt(rng.chisquare(5, (len(y), 1)))
    narrow, wide = (page.gap_and_kurtosis(Episodes(X, y))[0] for X in (light, heavy))
    assert wide > 1.25 * narrow


def test_the_held_out_half_shares_no_image_with_the_seen_half(page):
    seen, held, whole = (
        {row.tobytes() for row in law.X}
        for law in (page.seen, page.tests["held-out half"], page.old)
    )
    assert not seen & held
    assert seen | held == whole
    assert not whole & {row.tobytes() for row in page.new.X}


def test_the_quick_gains_are_the_classifiers(page):
    law = page.new
    batch = law.sample(prompts=4, prompt_length=25, queries=100, seed=3)
    arrays = [t.numpy() for t in (batch.examples, batch.labels, batch.queries, batch.query_labels)]

    def score(rule, shrinkage):
        covariance = page.learned_covariance(page.old, shrinkage)
        model = InContextClassifier(rule=rule, covariance=covariance)
        return np.array([model.fit(X, y).score(q, k) for X, y, q, k in zip(*arrays, strict=True)])

    half, none = score("two-step", 0.5), score("two-step", 1)
    np.testing.assert_allclose(
        page.gains(page.old, law, episodes=4, seed=3),
        [half - score("paper", 0.5), score("two-step", 0.01) - none, half - none],
    )


def test_some_of_the_rows_keep_the_names_of_their_classes(page):
    assert (page.old.title, page.new.title) == ("0 to 4", "5 to 9")
    some, _ = page.split(page.digits, (8, 1, 3))
    assert (some.title, some.classes, set(some.y)) == ("1, 3, 8", 3, {0, 1, 2})
    assert page.sets["breast cancer"][::2].title == "malignant, benign"


@pytest.mark.parametrize(
    ("y", "names", "message"),
    [([0, 1], None, "shape"), ([7, 7, 7], None, "two or more"), ([0, 1, 1], ["a"], "one each")],
)
def test_episodes_refuse_labels_that_do_not_fit(y, names, message):
    with pytest.raises(ValueError, match=message):
        Episodes(np.eye(3), y, names)
