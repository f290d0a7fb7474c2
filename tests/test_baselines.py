"""The classical rivals, against scikit-learn, closed forms and general-purpose solvers."""

import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import iccl
from iccl import baselines, batches
from iccl.figures.comparison import by_length, plot_by_length

COVARIANCE = torch.tensor([[2.0, 0.6, 0.0], [0.6, 1.0, -0.3], [0.0, -0.3, 0.5]]).double()
TASKS = iccl.GaussianMixtures(3, 3, COVARIANCE)


def project(scores):
    """The nearest probability vector, by finding its threshold as a root."""

    def one(row):
        level = brentq(lambda t: (row - t).clip(0).sum() - 1, row.min() - 1, row.max(), xtol=1e-14)
        return (row - level).clip(0)

    return np.apply_along_axis(one, -1, scores)


def each_prompt(batch):
    return zip(batch.examples.numpy(), batch.labels.numpy(), batch.queries.numpy(), strict=True)


@pytest.mark.parametrize(
    ("dim", "classes", "length"),
    [(5, 3, 100), (5, 2, 12), (5, 3, 1), (5, 3, 2), (5, 4, 5), (5, 3, 6), (20, 3, 6), (1, 5, 4)],
)
def test_least_squares_is_linear_regression_on_one_hot_labels(dim, classes, length):
    batch = iccl.GaussianMixtures(dim, classes).sample(prompts=10, prompt_length=length, queries=3)
    scores = [
        make_pipeline(StandardScaler(), LinearRegression()).fit(x, np.eye(classes)[y]).predict(q)
        for x, y, q in each_prompt(batch)
    ]
    found = iccl.predict(iccl.LeastSquares(classes=classes), batch)
    np.testing.assert_allclose(found, project(np.stack(scores)), atol=1e-7)


def test_least_squares_ignores_constant_and_repeated_columns():
    batch, model = TASKS.sample(prompts=20, prompt_length=30), iccl.LeastSquares(classes=3)

    def pad(x):
        return torch.cat([x, x[..., :1], torch.full_like(x[..., :1], 7.3)], -1)

    padded = model(pad(batch.examples), batch.labels, pad(batch.queries))
    torch.testing.assert_close(padded, iccl.predict(model, batch))


def test_least_squares_given_the_prompts_own_scatter_is_plain_least_squares():
    batch = TASKS.sample(prompts=1, prompt_length=40, queries=20)
    x, y, _ = next(each_prompt(batch))
    residuals = x - np.stack([x[y == k].mean(0) for k in range(3)])[y]
    informed = iccl.LeastSquares(classes=3, covariance=residuals.T @ residuals / len(x))
    plain = iccl.predict(iccl.LeastSquares(classes=3), batch)
    torch.testing.assert_close(iccl.predict(informed, batch), plain)


def or_frequencies(estimator):
    return iccl.PerPrompt(estimator, classes=3, fallback=DummyClassifier())


SHORT_PROMPT_PREDICTORS = {
    "least squares": iccl.LeastSquares(classes=3),
    "least squares given": iccl.LeastSquares(classes=3, covariance=[1] * 8),
    "svd": or_frequencies(LinearDiscriminantAnalysis()),
    "eigen": or_frequencies(LinearDiscriminantAnalysis(solver="eigen")),
    "neighbours": or_frequencies(KNeighborsClassifier()),
    "naive Bayes": or_frequencies(GaussianNB()),
    "calibrated": or_frequencies(CalibratedClassifierCV(SVC(), ensemble=False, cv=2)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SHORT_PROMPT_PREDICTORS)
@pytest.mark.parametrize("labels", [[2], [2, 2, 2], [0, 2], [0, 2, 2, 0, 2, 0]])
@pytest.mark.parametrize("noise", [0, 1])
def test_short_prompts_get_probabilities_and_an_absent_class_gets_none(name, labels, noise):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 8))[labels] + noise * rng.normal(size=(len(labels), 8))
    found = SHORT_PROMPT_PREDICTORS[name](x[None], [labels], rng.normal(size=(1, 4, 8)))
    torch.testing.assert_close(found.sum(-1), torch.ones(1, 4).double())
    assert (found[..., sorted({0, 1, 2} - set(labels))] == 0).all()


def test_per_prompt_is_a_loop_over_the_estimator():
    batch = TASKS.sample(prompts=5, prompt_length=40, queries=3)
    estimator = make_pipeline(StandardScaler(), LogisticRegression())
    found = iccl.predict(iccl.PerPrompt(estimator, classes=3), batch)
    assert not hasattr(estimator[-1], "coef_")
    wanted = [estimator.fit(x, y).predict_proba(q) for x, y, q in each_prompt(batch)]
    np.testing.assert_allclose(found, wanted, atol=1e-12)


@pytest.mark.parametrize("length", [12, 20])
def test_failed_fits_are_counted_and_never_scored_under_the_estimators_name(length):
    batch, qda = TASKS.sample(prompts=20, prompt_length=length), QuadraticDiscriminantAnalysis()
    counts = batch.summarise().counts
    fails = ((counts > 0) & (counts <= 3)).any(-1)  # such a class has a singular covariance
    assert 0 < fails.sum() < 20
    with pytest.raises(ValueError, match=f"Analysis failed on {fails.sum()} of 20 prompts"):
        iccl.predict(iccl.PerPrompt(qda, classes=3), batch)
    asked = or_frequencies(qda)
    found = iccl.predict(asked, batch)[:, 0]
    assert asked.failed_fits == fails.sum()
    assert torch.equal(found.isclose(counts / length).all(-1), fails)


def test_per_prompt_falls_back_when_asked_and_takes_hard_predictions():
    prompt = [[[0.0], [0.1], [0.2], [5.0]]], [[0, 0, 0, 2]], [[[5.0]]]
    too_few = or_frequencies(KNeighborsClassifier(5))(*prompt)
    np.testing.assert_allclose(too_few, [[[0.75, 0, 0.25]]])
    assert iccl.PerPrompt(SVC(C=100), classes=3)(*prompt).tolist() == [[[0, 0, 1]]]


def test_per_prompt_is_seeded_by_argument():
    batch, state = TASKS.sample(prompts=2, prompt_length=30, queries=20), np.random.get_state()  # noqa: NPY002
    a, b, c = (
        iccl.predict(iccl.PerPrompt(RandomForestClassifier(3), classes=3, seed=seed), batch)
        for seed in (0, 0, 1)
    )
    assert torch.equal(a, b) and not torch.equal(a, c)
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002


def test_per_prompt_reports_a_faulty_estimator():
    batch = TASKS.sample(prompts=2, prompt_length=30)
    with pytest.raises(ValueError, match="'C' parameter"):
        iccl.predict(or_frequencies(LogisticRegression(C=-1)), batch)
    for wrong in (LogisticRegression, LinearRegression(), "svc"):
        with pytest.raises(TypeError, match="estimator=.*classifier"):
            iccl.PerPrompt(wrong, classes=3)
    with pytest.raises(TypeError, match="fallback=True"):
        iccl.PerPrompt(SVC(), classes=3, fallback=True)


def test_learned_covariance_is_unbiased_even_on_short_prompts():
    learned = baselines.learn_covariance(TASKS, prompt_length=3, prompts=50_000)
    freedom = 50_000 * 3 * (2 / 3) ** 3  # examples less classes present
    variances = COVARIANCE.diagonal()
    stderr = ((COVARIANCE**2 + variances.outer(variances)) / freedom).sqrt()
    assert ((learned - COVARIANCE).abs() < 5 * stderr).all()
    with pytest.raises(ValueError, match="prompt_length=1"):
        baselines.learn_covariance(TASKS, prompt_length=1)


def test_rivals_learn_from_the_very_prompts_that_train_uses(monkeypatch):
    monkeypatch.setattr(batches, "CHUNK", 20_000)  # several chunks
    run = iccl.train(TASKS, prompt_length=20, seed=3, prompts=3000, method="newton")
    sample = list(baselines._training_sample(TASKS, 3000, 20, 3, ("squares",)))
    assert len(sample) > 1
    torch.testing.assert_close(iccl.Objective(sample).solve().weight, run.weight)


def test_squared_loss_weight_has_its_closed_form():
    d, c, N = 5, 3, 20
    A = d * (d + 2) + (c - 1) * (d + 2) + c * d
    w = d * c / (A * (1 + (c - 1) / N) + 2 * d * c * c / N)
    tasks = iccl.GaussianMixtures(d, c)
    found = iccl.Estimate.of(
        [
            baselines.train_squared_loss(tasks, prompt_length=N, seed=seed).weight.trace().item()
            / d
            for seed in range(12)
        ]
    )
    assert abs(found.mean - w) < 5 * found.stderr < 0.03 * w


def test_squared_loss_is_where_autograd_ends(tmp_path):
    def loss(logits, target):
        return (logits - logits.mean(-1, keepdim=True) + 1 / 3 - target).square().sum(-1).mean()

    sample = {"prompt_length": 20, "prompts": 500, "seed": 1}
    run = iccl.train(TASKS, loss=loss, optimizer=torch.optim.LBFGS, steps=10, **sample)
    model = baselines.train_squared_loss(TASKS, **sample)
    torch.testing.assert_close(model.weight.detach(), run.weight, atol=1e-3, rtol=0)

    batch = TASKS.sample_summary(prompts=10, prompt_length=20)
    raw = run.model.summary_logits(batch.counts, batch.sums, batch.queries).detach().numpy()
    iccl.save(model, tmp_path / "layer.safetensors")
    found = iccl.predict(iccl.load(tmp_path / "layer.safetensors"), batch)
    np.testing.assert_allclose(found, project(raw), atol=0.01)


@pytest.mark.parametrize("score", ["error", "accuracy"])
def test_by_length_draws_what_compare_measures(score):
    predictors = {"LDA": iccl.LDA(classes=3), "oracle": iccl.TruePosterior()}
    ax = by_length(predictors, TASKS, lengths=np.array([40, 10]), score=score, prompts=50, seed=2)
    wanted = [
        getattr(iccl.compare(predictors, TASKS, prompt_length=M, prompts=50, seed=2), score)["LDA"]
        for M in (10, 40)
    ]
    np.testing.assert_allclose(ax.containers[0][0].get_ydata().tolist(), [e.mean for e in wanted])
    assert ax.get_yscale() == "linear"  # the oracle's error of zero must stay in view


def test_a_new_name_does_not_take_a_drawn_methods_colour():
    names = ["mine", "transformer", "LDA given Λ", "yours"]
    ax = plot_by_length([10], dict.fromkeys(names, [iccl.Estimate(0.1, 0.01)]))
    assert len({series[0].get_color() for series in ax.containers}) == len(names)


def test_by_length_refuses_bad_input():
    predictors = {"LDA": iccl.LDA(classes=3)}
    for name, value in [("lengths", []), ("lengths", 100), ("lengths", [0]), ("score", "loss")]:
        with pytest.raises(ValueError, match=name):
            by_length(predictors, TASKS, **{name: value})
    with pytest.raises(ValueError, match="one for each"):
        plot_by_length([1, 2], {"LDA": [iccl.Estimate(1, 0)]})
