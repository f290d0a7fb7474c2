import warnings
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

import iccl
from iccl.training import objective as objective_module
from iccl.training.descent import measured_rate

pytestmark = pytest.mark.filterwarnings("error")
SMALL = iccl.GaussianMixtures(dim=2, classes=3)

# classes, variances, N, diagonal of W* (± 0.003), errors at M = 100 and 1600; from a separate
# Monte Carlo run of 1.2 million prompts.
REFERENCE = [
    (2, [1] * 5, 20, [1.198], "0.0651", "0.0523"),
    (2, [1] * 5, 100, [1.733], "0.0426", "0.0169"),
    (2, [1] * 5, 1000, [1.968], "0.0410", "0.0105"),
    (2, [1, 3], 100, [1.700, 0.589], "0.0458", "0.0197"),
    (2, [1] * 20, 100, [1.598], "0.0066", "0.0019"),
    (3, [1] * 5, 100, [2.406], "0.0863", "0.0389"),
    (10, [1] * 5, 100, [5.024], "0.303", "0.214"),
]


@pytest.mark.slow
@pytest.mark.parametrize("classes, variances, length, diagonal, short, long", REFERENCE)
def test_reference_weights_and_errors(classes, variances, length, diagonal, short, long):
    tasks = iccl.GaussianMixtures(len(variances), classes, variances)
    run = iccl.train(tasks, prompt_length=length, method="newton", use_symmetry=True)
    np.testing.assert_allclose(run.weight.diag()[: len(diagonal)], diagonal, rtol=0.01)
    model = iccl.OneLayerTransformer(
        dim=tasks.dim, classes=classes, weight=np.eye(tasks.dim) * diagonal
    )
    for test_length, printed in ((100, short), (1600, long)):
        error = iccl.inference_error(model, tasks, prompt_length=test_length, prompts=50_000)
        rounding = 0.5 * 10.0 ** (2 - len(printed))
        assert abs(error.mean - float(printed)) < 5 * error.stderr + rounding


@pytest.mark.parametrize("row", [row for row in REFERENCE if len(row[1]) <= 5])
def test_descent_converges_at_the_predicted_rate(row):
    classes, variances, length, diagonal = row[:4]
    tasks = iccl.GaussianMixtures(len(variances), classes, variances)
    run = iccl.train(tasks, prompt_length=length, prompts=4000)
    assert run.status == "converged" and not run.history.weight[0].any()
    assert 1 - run.rate_measured == pytest.approx(1 - run.rate_predicted, rel=0.01)
    wanted = torch.eye(len(variances)) * torch.tensor(diagonal)
    assert ((run.weight - wanted).abs() < 5 * run.weight_stderr + 0.003).all()


def test_derivatives_match_autograd():
    batch = SMALL.sample(prompts=50, prompt_length=8, queries=2)
    S, W = batch.summarise().sums / 8, torch.tensor([[1.0, 0.3], [-0.5, 2.0]]).double()
    labels = nn.functional.one_hot(batch.query_labels).double()
    for target, y in (("posterior", batch.posterior), ("labels", labels)):

        def loss(W, y=y):
            return -(y * (batch.queries @ W.T @ S.mT).log_softmax(-1)).sum(-1).mean()

        objective = iccl.Objective(batch, target=target)
        assert objective.loss(W) == pytest.approx(float(loss(W)))
        torch.testing.assert_close(objective.gradient(W), torch.func.grad(loss)(W))
        hessian = torch.autograd.functional.hessian(loss, W).reshape(4, 4)
        torch.testing.assert_close(objective.hessian(W), hessian)
        value, gradient = objective_module.mini_batch_gradient(batch.summarise(), W, target)
        assert value == pytest.approx(float(loss(W)))
        torch.testing.assert_close(gradient, torch.func.grad(loss)(W))


def test_binary_minimiser_is_logistic_regression_and_smoothness_is_the_formula(monkeypatch):
    batch = iccl.GaussianMixtures(3, 2).sample_summary(prompts=3000, prompt_length=20)
    p, q = (batch.sums[:, 1] - batch.sums[:, 0]) / 20, batch.queries[:, 0]
    X = (p[:, :, None] * q[:, None]).flatten(1).numpy()
    warnings.filterwarnings("ignore", "'C' was deprecated")  # its successor is too new to rely on
    fit = LogisticRegression(C=1e12, fit_intercept=False, tol=1e-10).fit(
        X, batch.query_labels[:, 0]
    )
    objective = iccl.Objective(batch, target="labels")
    np.testing.assert_allclose(objective.solve().weight.flatten(), fit.coef_[0], atol=1e-4)
    bound = np.linalg.eigvalsh(X.T @ X / 3000)[-1] / 4
    assert objective.smoothness() == pytest.approx(bound)
    monkeypatch.setattr(objective_module, "MOST_PARAMETERS", 1)  # the route for a large d
    assert objective.smoothness() == pytest.approx(bound, rel=1e-5)


@pytest.mark.parametrize("options", [{}, {"queries": 4}, {"use_symmetry": True}])
def test_reported_sampling_error_is_the_spread_over_seeds(options):
    train = partial(iccl.train, SMALL, prompt_length=100, method="newton", prompts=1500, **options)
    runs = [train(seed=seed) for seed in range(60)]
    spread = torch.stack([run.weight.diag() for run in runs]).std(0)
    reported = torch.stack([run.weight_stderr.diag() for run in runs]).mean(0)
    np.testing.assert_allclose(spread, reported, rtol=4 / np.sqrt(2 * 59))


def test_symmetry_and_control_variate_keep_the_minimiser():
    tasks = iccl.GaussianMixtures(2, 3, [[1.0, 0.4], [0.4, 1.5]])
    solve = partial(iccl.train, tasks, prompt_length=100_000, method="newton", prompts=100_000)
    plain, quiet = solve(seed=1), solve(use_symmetry=True, control_variate=True)
    assert ((plain.weight - quiet.weight).abs() < 5 * plain.weight_stderr).all()
    # Its noise is of order 1/N, where the plain gradient's is of order 1/√N.
    assert (quiet.weight_stderr < solve(use_symmetry=True).weight_stderr / 3).all()


@pytest.mark.parametrize("step_size", [100, 1e306])
@pytest.mark.parametrize(
    "how", [{}, {"method": "mini-batch"}, {"loss": lambda z, y: (z - y).square().mean()}]
)
def test_divergence_is_reported_and_nothing_is_nan(step_size, how):
    with pytest.warns(iccl.TrainingWarning, match="diverged"):
        run = iccl.train(
            SMALL, prompt_length=50, prompts=500, steps=200, step_size=step_size, **how
        )
    assert run.status == "diverged" and run.rate_measured is None
    assert run.weight.isfinite().all() and run.history.loss.isfinite().all()


def test_a_separable_sample_is_reported():
    tasks = iccl.GaussianMixtures(5, 2)
    with pytest.warns(iccl.TrainingWarning, match="no single minimiser"):
        run = iccl.train(tasks, prompt_length=100, prompts=30, target="labels", method="full-batch")
    assert run.minimiser is None and run.status == "stopped"
    with pytest.raises(ValueError, match="separable"):
        iccl.train(tasks, prompt_length=100, prompts=30, target="labels", method="newton")


def test_mini_batch_descent_on_drawn_labels_reaches_the_reference():
    run = iccl.train(iccl.GaussianMixtures(5, 2), prompt_length=100, method="mini-batch", steps=500)
    assert float(run.weight.diag().mean()) == pytest.approx(1.733, rel=0.03)


def test_rate_of_a_known_path():
    path = 1 + 0.8 ** torch.arange(300.0).double()[:, None, None]  # ends at rounding error
    assert measured_rate(path) == pytest.approx(0.8, rel=1e-3)


def test_autograd_on_the_literal_layer_takes_the_same_steps():
    class Whole:  # a law with no fast path
        def sample(self, prompts, prompt_length, seed):
            return SMALL.sample(prompts=prompts, prompt_length=prompt_length, seed=seed)

    options = {"prompt_length": 8, "prompts": 2000, "steps": 5, "step_size": 1.0}
    literal = iccl.LinearAttention(dim=2, classes=3)
    slow = iccl.train(Whole(), model=literal, method="full-batch", **options)
    fast = iccl.train(Whole(), **options)
    torch.testing.assert_close(slow.weight, fast.weight)
    torch.testing.assert_close(slow.history.loss, fast.history.loss)
    assert not literal.weight.any()


def test_another_optimiser_finds_the_same_minimiser():
    lbfgs = partial(torch.optim.LBFGS, line_search_fn="strong_wolfe")
    run = iccl.train(SMALL, prompt_length=50, prompts=4000, steps=5, optimizer=lbfgs)
    best = iccl.train(SMALL, prompt_length=50, prompts=4000, method="newton")
    torch.testing.assert_close(run.weight, best.weight, atol=1e-3, rtol=0)


class Kernel(nn.Module):
    def __init__(self):
        super().__init__()
        self.sharpness, self.dropout = nn.Parameter(torch.zeros(())), nn.Dropout(0.1)

    def forward(self, examples, labels, queries):
        scores = self.dropout(-self.sharpness * torch.cdist(queries, examples))
        return scores.softmax(-1) @ nn.functional.one_hot(labels, 3).float()


def test_a_plain_module_trains_reproducibly_and_leaves_the_global_generator():
    state = torch.get_rng_state()
    a, b = (
        iccl.train(SMALL, prompt_length=30, prompts=64, steps=100, model=Kernel()) for _ in "ab"
    )
    assert torch.equal(a.history.loss, b.history.loss) and torch.equal(state, torch.get_rng_state())
    scores = iccl.compare(
        {"after": a.model, "before": Kernel()}, SMALL, prompt_length=30, prompts=2000
    )
    gap = scores.error_gap["after", "before"]
    assert gap.mean < -5 * gap.stderr
