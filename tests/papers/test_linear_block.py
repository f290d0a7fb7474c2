"""Linear regression in context: each fast route against a literal one."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

import iccl
from iccl.papers.linear_block import (
    GradientStep,
    LinearSelfAttention,
    LinearTransformerBlock,
    RegressionTasks,
    SoftmaxRegressor,
    bayes_ridge,
    best_attention,
    fit,
    gradient_flow,
    least_risk,
    optimal_step,
    risk,
    running_example,
    sampled_risk,
)
from iccl.sweeps import find
from iccl.training.run import TrainingWarning

CENTRED = running_example(1)
UNCENTRED = replace(CENTRED, input_mean=[1, 0.5, 0, -1])
GAMMA = 0.3 * np.tri(4)
MODELS = {
    "step": GradientStep(dim=4, start=[1, 0, -1, 2], preconditioner=GAMMA),
    "attention": LinearSelfAttention(dim=4, scale=0.5),
    "merged": LinearTransformerBlock(dim=4, merged=True, scale=0.5),
    "block": LinearTransformerBlock(dim=4, key_dim=2, value_dim=3, hidden_dim=7, scale=0.5),
    "no skip": LinearTransformerBlock(dim=4, skip=False, scale=0.5),
    "row": LinearTransformerBlock(dim=4, scratchpad="row", scale=0.5),
    "token": LinearSelfAttention(dim=4, scratchpad="token", scale=0.5),
    "learned": LinearSelfAttention(dim=4, scratchpad="learned", scale=0.5),
}


def close(a, b, tolerance=1e-10):
    torch.testing.assert_close(a, b, rtol=tolerance, atol=tolerance, check_dtype=False)


def test_the_block_is_the_formula_with_one_matrix_for_each_query():
    block, batch = MODELS["block"], CENTRED.sample(prompts=1, prompt_length=6, queries=3)
    K, Q, P, V, W1, W2 = (block.weights[f"W_{name}"] for name in "KQPV12")
    mask = torch.tensor([1.0] * 6 + [0]).double().diag()
    for query, answer in zip(batch.queries[0], block(*batch.inputs)[0], strict=True):
        E = torch.zeros(5, 7).double()
        E[:4, :6], E[4, :6], E[:4, 6] = batch.examples[0].T, batch.labels[0], query
        attended = E + P.T @ V @ E @ mask @ (E.T @ K.T @ Q @ E) / 6
        close(answer, (W2.T @ W1 @ attended)[-1, -1])


@pytest.mark.parametrize("tasks", [CENTRED, UNCENTRED], ids=["centred", "uncentred"])
@pytest.mark.parametrize("name", MODELS)
def test_exact_risk_is_the_literal_models(name, tasks):
    found = sampled_risk(MODELS[name], tasks, prompt_length=4, prompts=30_000)
    assert abs(found.mean - risk(MODELS[name], tasks, prompt_length=4)) < 5 * found.stderr
    assert found.stderr < 0.03 * found.mean


@pytest.mark.parametrize("name", ["step", "block", "row", "learned"])
def test_exact_risk_and_gradient_equal_quadrature_of_the_literal_model(name):
    """In one dimension with two examples, Gauss–Hermite integrates the literal loss exactly."""
    model = {
        "step": GradientStep(dim=1, start=[0.4], preconditioner=[[0.7]]),
        "block": LinearTransformerBlock(dim=1, scale=0.8),
        "row": LinearTransformerBlock(dim=1, scratchpad="row", scale=0.8),
        "learned": LinearSelfAttention(dim=1, scratchpad="learned", scale=0.8),
    }[name]
    tasks = RegressionTasks(
        dim=1, covariance=[4], input_mean=[0.5], task_mean=[1], task_covariance=[9], noise=0.5
    )
    nodes, weights = map(torch.tensor, np.polynomial.hermite_e.hermegauss(3))
    z = torch.cartesian_prod(*[nodes] * 6)
    share = torch.cartesian_prod(*[weights / weights.sum()] * 6).prod(1)
    w, x = 1 + 3 * z[:, :1], 0.5 + 2 * z[:, 1:4]
    answers = model(x[:, :2, None], w * x[:, :2] + 0.5 * z[:, 4:], x[:, 2:, None])
    literal = 0.25 + share @ (answers - w * x[:, 2:])[:, 0] ** 2
    fast, parameters = risk(model, tasks, prompt_length=2), list(model.parameters())
    close(fast, literal)
    close(torch.autograd.grad(fast, parameters), torch.autograd.grad(literal, parameters))


def test_an_infinite_risk_gets_no_finite_error_bar():
    """Least squares with as many examples as dimensions inverts a matrix that is near singular."""

    def least_squares(X, y, q):
        return (q @ torch.linalg.solve(X, y)[..., None])[..., 0]

    for seed in range(5):
        found = sampled_risk(least_squares, CENTRED, prompt_length=4, prompts=2000, seed=seed)
        assert found.stderr == np.inf
    exact = sampled_risk(least_squares, replace(CENTRED, noise=0), prompt_length=4, prompts=2000)
    assert exact.mean < 1e-20 and exact.stderr < 1e-20


def test_any_step_is_a_block():
    inputs = UNCENTRED.sample(prompts=20, prompt_length=3, queries=2).inputs
    close(LinearTransformerBlock.from_step(MODELS["step"])(*inputs), MODELS["step"](*inputs))


@pytest.mark.parametrize("tasks", [CENTRED, UNCENTRED], ids=["centred", "uncentred"])
def test_training_ends_at_the_closed_form(tasks):
    run, best = fit(MODELS["step"], tasks, prompt_length=7), optimal_step(tasks, prompt_length=7)
    assert run.status == "converged"
    close(run.model.state_dict(), best.state_dict(), 1e-5)
    assert risk(best, tasks, prompt_length=7).item() == pytest.approx(
        least_risk(tasks, prompt_length=7), rel=1e-12
    )
    # Short keys have local minima, so one of several starts must get there.
    starts = (LinearTransformerBlock(dim=4, key_dim=2, scale=0.3, seed=k) for k in range(4))
    ends = (fit(one, tasks, prompt_length=7, steps=300).history.loss[-1].item() for one in starts)
    assert pytest.approx(least_risk(tasks, prompt_length=7, key_dim=2), rel=1e-6) in ends


def test_the_optimal_step_includes_paper_e():
    tasks = RegressionTasks(dim=2, covariance=[[2, 0.5], [0.5, 1]])
    inverse = 1.1 * tasks.covariance + 0.3 * torch.eye(2).double()
    close(optimal_step(tasks, prompt_length=10).preconditioner @ inverse, torch.eye(2))


def test_one_task_without_noise_needs_no_step():
    tasks = RegressionTasks(dim=2, task_mean=[1, 2], task_covariance=[0, 0])
    assert least_risk(tasks, prompt_length=3) == 0
    assert risk(optimal_step(tasks, prompt_length=3), tasks, prompt_length=3) < 1e-20


@pytest.mark.parametrize("length", [2, 9])
def test_bayes_ridge_is_scikit_learns(length):
    tasks = replace(CENTRED, task_covariance=[2] * 4)
    batch = tasks.sample(prompts=1, prompt_length=length, queries=5)
    X, y, q = (t[0] for t in batch.inputs)
    ridge = Ridge(alpha=0.25 / 2, fit_intercept=False).fit(X, y - X @ tasks.task_mean)
    wanted = q @ (tasks.task_mean + torch.tensor(ridge.coef_))
    close(bayes_ridge(tasks)(*batch.inputs)[0], wanted)


@pytest.mark.parametrize("length", [2, 9])
def test_bayes_ridge_without_noise_fits_the_prompt(length):
    tasks = replace(CENTRED, noise=0, task_covariance=[1, 2, 3, 0])
    batch = tasks.sample(prompts=5, prompt_length=length)
    close(bayes_ridge(tasks)(batch.examples, batch.labels, batch.examples), batch.labels)


def test_the_flow_is_descent_with_small_steps():
    start = MODELS["step"]
    flowed = gradient_flow(start, UNCENTRED, prompt_length=5, times=[0, 0.01])
    stepped = fit(start, UNCENTRED, prompt_length=5, step_size=2.5e-5, steps=400).model
    close(flowed[0].state_dict(), start.state_dict())
    close(flowed[1].state_dict(), stepped.state_dict(), 3e-4)
    assert (stepped.preconditioner - start.preconditioner).norm() > 0.05


def test_the_search_finds_what_training_all_the_weights_finds():
    best = best_attention(CENTRED, prompt_length=10, starts=2)
    searched = risk(best, CENTRED, prompt_length=10).item()
    trained = fit(MODELS["attention"], CENTRED, prompt_length=10).history.loss[-1].item()
    assert searched == pytest.approx(trained, rel=1e-7)
    assert searched > least_risk(CENTRED, prompt_length=10) + 1 / 11


def test_divergence_is_reported_and_leaves_finite_weights():
    with pytest.warns(TrainingWarning, match="step_size"):
        run = fit(MODELS["block"], CENTRED, prompt_length=5, step_size=10, steps=50)
    assert run.status == "diverged"
    assert all(p.isfinite().all() for p in run.model.parameters())


def test_nothing_changes_its_inputs_or_the_global_generator():
    state, model = torch.get_rng_state(), LinearTransformerBlock(dim=4)
    fit(model, CENTRED, prompt_length=5, steps=3)
    fit(model, CENTRED, prompt_length=5, steps=3, optimizer=partial(torch.optim.Adam, lr=0.01))
    sampled_risk(SoftmaxRegressor(dim=4), CENTRED, prompt_length=5, prompts=4)
    close(model.state_dict(), LinearTransformerBlock(dim=4).state_dict(), 0)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("model", [*MODELS.values(), SoftmaxRegressor(dim=4, mlp=False, seed=3)])
def test_models_load_back_and_take_lists(model, tmp_path):
    inputs = CENTRED.sample(prompts=2, prompt_length=3).inputs
    iccl.save(model, tmp_path / "model.safetensors")
    loaded = iccl.load(tmp_path / "model.safetensors")
    close(loaded(*(t.tolist() for t in inputs)), model(*inputs), 1e-6)


def test_softmax_answers_ignore_the_order_and_the_other_queries():
    model = SoftmaxRegressor(dim=4).double()
    X, y, q = CENTRED.sample(prompts=3, prompt_length=6, queries=4).inputs
    close(model(X.flip(1), y.flip(1), q[:, :1]), model(X, y, q)[:, :1])


@pytest.mark.parametrize(
    ("call", "word"),
    [
        (lambda: RegressionTasks(dim=2, task_covariance=[1, -1]), "task_covariance"),
        (lambda: RegressionTasks(dim=2, task_covariance=[1, 1, 1]), "task_covariance"),
        (lambda: RegressionTasks(dim=2, task_mean=[1, np.nan]), "task_mean"),
        (lambda: RegressionTasks(dim=2, noise=-1), "noise"),
        (lambda: CENTRED.sample(prompts=10**12, prompt_length=5), "memory"),
        (lambda: LinearSelfAttention(dim=2, scratchpad=True), "scratchpad"),
        (lambda: LinearSelfAttention(dim=2, merged=True, key_dim=1), "key_dim"),
        (
            lambda: MODELS["block"](np.ones((1, 3, 4)), np.ones((1, 2)), np.ones((1, 1, 4))),
            "labels",
        ),
        (lambda: risk(GradientStep(dim=3), CENTRED, prompt_length=5), "dim=3"),
        (lambda: risk(GradientStep(dim=4).float(), CENTRED, prompt_length=5), "float64"),
        (lambda: risk(MODELS["step"], CENTRED, prompt_length=0), "prompt_length"),
        (lambda: risk(SoftmaxRegressor(dim=4), CENTRED, prompt_length=5), "sampled_risk"),
        (lambda: least_risk(iccl.GaussianMixtures(dim=2, classes=2), prompt_length=5), "tasks"),
        (lambda: gradient_flow(MODELS["step"], CENTRED, prompt_length=5, times=[2, 1]), "times"),
    ],
)
def test_bad_input_is_named(call, word):
    with pytest.raises((ValueError, TypeError), match=word):
        call()


def test_a_sweep_trains_and_stores_a_softmax_regressor(tmp_path):
    cell = {"name": "iccl.papers.linear_block.softmax:cell", "strength": 8, "mlp": False}
    train = {"prompt_length": 4, "steps": 30, "prompts": 16, "queries": 8, "step_size": 0.01}
    iccl.sweep({"seed": 0, "cell": cell, "train": train}, out=tmp_path)
    model, tasks = find(tmp_path, seed=0).model(), running_example(8)
    after, before = (
        sampled_risk(one, tasks, prompt_length=4, prompts=300).mean
        for one in (model, SoftmaxRegressor(dim=4, mlp=False))
    )
    assert after < 0.6 * before
