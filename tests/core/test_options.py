"""An option of `train` does what it says and no more, and a run says when it cannot be trusted."""

import json
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler

import iccl
from iccl import _checks, cli, deep

TASKS = iccl.GaussianMixtures(2, 2)
train = partial(iccl.train, TASKS, prompt_length=50)
NEUTRAL = [
    {"clip": 1e9},
    {"scheduler": partial(lr_scheduler.LambdaLR, lr_lambda=lambda t: 1)},
    {"queries": 1, "device": "cpu", "seed": 0, "control_variate": False},
]


@pytest.mark.filterwarnings("ignore::iccl.TrainingWarning")
@pytest.mark.parametrize(
    "how",
    [
        {},
        {"steps": 20, "step_size": 0.5},
        {"steps": 20, "use_symmetry": True},
        {"steps": 20, "method": "mini-batch"},
        {"steps": 20, "method": "mini-batch", "step_size": 0.5},
        {"steps": 5, "model": iccl.LinearAttention(dim=2, classes=2)},
        {"steps": 5, "loss": lambda z, y: (z - y).square().mean()},
    ],
    ids=lambda how: "-".join(how),
)
def test_an_option_at_a_neutral_value_changes_nothing(how):
    plain = train(prompts=300, **how)
    for neutral in NEUTRAL:
        other = train(prompts=300, **how, **neutral)
        assert torch.equal(plain.weight, other.weight), neutral
        for name in ("status", "steps", "step_size", "rate_measured", "rate_predicted"):
            assert getattr(plain, name) == getattr(other, name), neutral


def test_a_clip_and_a_schedule_that_bind_are_torchs_own():
    schedule = partial(lr_scheduler.StepLR, step_size=3, gamma=0.5)
    options = {"prompts": 2000, "steps": 12, "clip": 0.1, "scheduler": schedule}
    ours = train(step_size=2.0, **options).weight
    theirs = train(optimizer=partial(torch.optim.SGD, lr=2.0), **options).weight
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-6)  # torch adds 1e-6 to the norm
    assert (ours - train(prompts=2000, steps=12, step_size=2.0).weight).norm() > 0.1


def test_a_fading_step_does_not_hide_divergence():
    fading = partial(lr_scheduler.CosineAnnealingLR, T_max=50)
    with pytest.warns(iccl.TrainingWarning, match="diverged with step_size=2000"):
        run = train(
            prompts=500,
            steps=50,
            step_size=2000.0,
            scheduler=partial(lr_scheduler.StepLR, step_size=25, gamma=1e-6),
        )
    assert run.status == "diverged" and run.history.loss[-1] > run.history.loss[0]
    assert train(prompts=2000, steps=50, scheduler=fading).status == "stopped"


def test_a_schedule_that_ends_before_the_run_keeps_its_last_step():
    cycle = partial(lr_scheduler.OneCycleLR, max_lr=1, total_steps=5)
    assert train(prompts=2000, steps=9, scheduler=cycle).steps == 9


@pytest.mark.parametrize(
    "options", [{"prompts": 2}, {"prompts": 5}, {"prompts": 1, "use_symmetry": True}]
)
@pytest.mark.parametrize("method", ["newton", "full-batch"])
def test_many_queries_of_a_few_prompts_give_no_error_bar(method, options):
    with pytest.warns(iccl.TrainingWarning, match="too small"):
        run = train(queries=500, method=method, **options)
    assert run.weight_stderr.isinf().all()


def test_the_command_reports_no_error_bar_as_null(capsys):
    arguments = ["train", "--dim", "2", "--classes", "2", "--prompts", "15", "--method", "newton"]
    assert cli.main([*arguments, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["weight_stderr"] is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options",
    [{"steps": 2}, {"steps": 50, "step_size": 0.01}, {"steps": 2, "start": 20 * np.eye(2)}],
)
def test_unfinished_descent_on_fresh_prompts_warns(options):
    with pytest.warns(iccl.TrainingWarning, match="do not converge"):
        train(method="mini-batch", **options)
    done = train(method="mini-batch", steps=200)
    train(method="mini-batch", steps=2, step_size=0.1, start=done.weight, seed=1)


@pytest.mark.filterwarnings("error")
def test_the_default_optimiser_warns_of_an_unfinished_layer():
    with pytest.warns(iccl.TrainingWarning, match="far from its minimiser"):
        layer = train(model=iccl.OneLayerTransformer(dim=2, classes=2), steps=20).model
    train(model=layer, steps=400, seed=1)


def test_a_model_that_is_trained_again_on_one_seed_meets_new_batches():
    seeds = []
    law = SimpleNamespace(sample=lambda **size: seeds.append(size["seed"]) or TASKS.sample(**size))

    def batches_met(model, **options):
        seeds.clear()
        run = iccl.train(law, model=model, prompt_length=5, prompts=4, steps=3, **options)
        return run.model, set(seeds[1:5])  # the first draw only finds d and c

    untrained = iccl.LinearAttention(dim=2, classes=2)
    once, first = batches_met(untrained)
    twice, second = batches_met(once)
    _, third = batches_met(twice)
    assert len(first | second | third) == 12
    assert batches_met(untrained)[1] == first and batches_met(once)[1] == second
    assert batches_met(once, seed=1)[1] == batches_met(untrained, seed=1)[1]


WIDE = np.ones((1, 20, 10**5))
TOO_LARGE = {
    "full-batch encoder": lambda: iccl.train(
        TASKS, prompt_length=100, model=deep.Encoder(dim=2, classes=2), method="full-batch"
    ),
    "mini-batch encoder": lambda: iccl.train(
        TASKS, prompt_length=100, model=deep.Encoder(dim=2, classes=2), prompts=10**5
    ),
    "least squares": lambda: iccl.LeastSquares(classes=2)(WIDE, [[0, 1] * 10], WIDE),
    "LDA's variances": lambda: iccl.LDA(classes=2, covariance=WIDE[0, 0]),
    "a law's variances": lambda: iccl.GaussianMixtures(10**5, 3, WIDE[0, 0]),
    "symmetry": lambda: iccl.Objective(
        iccl.GaussianMixtures(700, 2).sample_summary(prompts=1, prompt_length=1),
        symmetry=np.linspace(1, 2, 700),
    ),
}


@pytest.mark.parametrize("attempt", TOO_LARGE.values(), ids=TOO_LARGE)
def test_what_cannot_fit_is_refused_with_a_remedy(attempt, monkeypatch):
    monkeypatch.setattr(_checks, "memory_limit", lambda: 2 * 10**9)
    with pytest.raises(ValueError, match=r"GB; (pass|use) "):
        attempt()


def test_what_can_fit_needs_no_matrix_for_each_class_or_for_variances(monkeypatch):
    monkeypatch.setattr(_checks, "memory_limit", lambda: 10**7)
    X, y = np.random.default_rng(0).normal(size=(1, 1000, 200)), np.arange(1000)[None] % 100
    assert iccl.LDA(classes=100)(X, y, X[:, :1]).shape == (1, 1, 100)
    X, y = np.eye(10, 8000), np.arange(10) % 2
    assert iccl.InContextClassifier(covariance=np.ones(8000)).fit(X, y).score(X, y) == 1
