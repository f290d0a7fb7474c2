"""With no options, `train` returns W* or refuses. With options, it does exactly as it is told."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import iccl
from iccl.training import full_batch, precise
from iccl.training.rare_prompts import RarePrompts

without_warning = pytest.mark.filterwarnings("error")
train = partial(iccl.train, prompt_length=100)
STRETCHED = iccl.GaussianMixtures(2, 2, [0.1, 10])


@without_warning
def test_it_descends_where_descent_gets_there():
    tasks = iccl.GaussianMixtures(2, 2)
    run = train(tasks)
    assert (run.method, run.prompts, run.use_symmetry) == ("full-batch", 20_000, False)
    assert torch.equal(run.history.weight, full_batch(tasks, prompt_length=100).history.weight)


def test_the_way_to_the_gradient_step_is_short():
    tasks, package, entered = iccl.GaussianMixtures(2, 2), Path(iccl.__file__).parent, set()
    sys.setprofile(lambda frame, event, _: event == "call" and entered.add(frame.f_code))
    try:
        iccl.train(tasks, prompt_length=100)
    finally:
        sys.setprofile(None)
    ours = {code for code in entered if Path(code.co_filename).is_relative_to(package)}
    assert len({code.co_filename for code in ours}) <= 12
    assert 0 < len({code for code in ours if not code.co_name.startswith("<")}) <= 50


# The first entry of W*, from separate runs of plain Monte Carlo.
@pytest.mark.parametrize(
    ("tasks", "first_entry"),
    [
        (iccl.GaussianMixtures(20, 3), 2.18),
        (iccl.GaussianMixtures(20, 2), 1.598),
        (STRETCHED, 8.87),
    ],
)
@without_warning
def test_elsewhere_it_chooses_and_says_so(tasks, first_entry, monkeypatch):
    monkeypatch.setattr(precise, "AIM", 0.01)  # a quarter of the prompts
    run = train(tasks)
    assert (run.method, run.use_symmetry, run.status) == ("newton", True, "converged")
    assert float(run.weight[0, 0]) == pytest.approx(first_entry, rel=0.05)


@without_warning
def test_a_sample_that_descent_solves_is_not_taken_if_it_is_far_from_the_population():
    tasks = iccl.GaussianMixtures(5, 3)
    run, plain = train(tasks, prompt_length=1), train(tasks, prompt_length=1, prompts=20_000)
    assert (run.method, plain.method) == ("newton", "full-batch")
    assert run.minimiser.relative_error() < plain.minimiser.relative_error() / 5


@without_warning
def test_another_law_gets_a_larger_sample_and_no_symmetry():
    run = train(iccl.FlippedLabels(2, 2, [0.1, 10], rate=0))
    assert (run.method, run.use_symmetry) == ("newton", False)
    assert 20_000 < run.prompts <= 400_000
    assert float(run.weight[0, 0]) == pytest.approx(8.87, rel=0.05)


@pytest.mark.parametrize("length", [1, 30, 10**7])
def test_rare_prompts_are_weighted_back_to_the_plain_loss(length):
    tasks = iccl.GaussianMixtures(2, 3, [[0.5, 0.3], [0.3, 1]])
    layer = iccl.OneLayerTransformer(dim=2, classes=3, weight=[[4, 0], [-1, 2]])
    size = {"prompts": 40_000, "prompt_length": length, "queries": 2, "seed": 0}
    rare, plain = RarePrompts(tasks).sample(**size), tasks.sample_summary(**size)

    def losses(batch):
        return -(batch.posterior * iccl.predict(layer, batch).log()).sum(-1)

    weighted = iccl.Estimate.of((rare.weights * losses(rare)).mean(1))
    for gap in (
        weighted - iccl.Estimate.of(losses(plain).mean(1)),
        iccl.Estimate.of(rare.weights.mean(1)) - 1,
    ):
        assert abs(gap.mean) < 5 * gap.stderr
    objective, W = iccl.Objective(rare), layer.weight.detach()
    assert objective.loss(W) == pytest.approx(weighted.mean)
    nudge = torch.tensor([[1e-6, 0], [0, 0]], dtype=torch.float64)
    for value, slope in (
        (objective.loss, objective.gradient(W)[0, 0]),
        (objective.gradient, objective.hessian(W)[0].view(2, 2)),
    ):
        difference = (value(W + nudge) - value(W - nudge)) / 2e-6
        np.testing.assert_allclose(difference, slope, atol=1e-7)


@pytest.mark.slow
@without_warning
def test_in_a_hundred_dimensions_the_sampling_error_is_the_spread_over_seeds():
    runs = [train(iccl.GaussianMixtures(100, 3), seed=seed) for seed in range(6)]
    entries = torch.stack([run.weight[0, 0] for run in runs])
    errors = torch.stack([run.weight_stderr[0, 0] for run in runs])
    assert ((entries - entries.mean()).abs() < 4 * errors).all()
    assert (errors < 0.1 * entries).all()


def test_a_minimiser_that_a_few_prompts_decide_has_no_error_bar():
    with pytest.warns(iccl.TrainingWarning, match="or even its sampling error"):
        run = train(
            iccl.GaussianMixtures(50, 3), method="newton", use_symmetry=True, prompts=20_000
        )
    assert run.weight_stderr.isinf().all()


@without_warning
def test_a_sample_that_leaves_the_weight_loose_grows_past_the_usual_size(monkeypatch):
    monkeypatch.setattr(precise, "_affordable_prompts", lambda *_: 3000)
    tasks = iccl.GaussianMixtures(12, 3, np.geomspace(0.1, 10, 12))
    run = train(tasks)
    assert run.prompts == 12_000 and run.minimiser.relative_error() < 0.1
    assert train(iccl.GaussianMixtures(12, 3)).prompts == 3000


def test_what_cannot_be_found_is_refused(monkeypatch):
    monkeypatch.setattr(precise, "_affordable_prompts", lambda *_: 8000)
    with pytest.raises(ValueError, match=r"W\* cannot be found: 8,000 prompts"):
        train(iccl.FixedTask([[50, 0], [-50, 0]]), target="labels")
    with pytest.raises(ValueError, match="no steps to watch"):
        train(STRETCHED, watch=iccl.Watch(STRETCHED, prompt_length=9, steps=[0, 10]))


def test_a_separable_sample_is_refused_as_soon_as_some_weight_separates_it(monkeypatch):
    hessians, hessian = [], iccl.Objective._hessian
    monkeypatch.setattr(iccl.Objective, "_hessian", lambda *a: hessians.append(1) or hessian(*a))
    with pytest.raises(ValueError, match="separable"):
        train(iccl.FixedTask([[9, 1], [-9, 1]]), method="newton", prompts=500, target="labels")
    assert len(hessians) == 1


@without_warning
def test_a_start_from_which_descent_would_not_arrive_still_gives_the_minimiser():
    tasks = iccl.GaussianMixtures(2, 2)
    near, far = (train(tasks, prompts=2000, start=size * np.eye(2)) for size in (3, 1e6))
    assert (near.method, far.method) == ("full-batch", "newton")
    np.testing.assert_allclose(far.weight, near.weight, atol=0.1)


@pytest.mark.filterwarnings("ignore::iccl.TrainingWarning")
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"prompts": 3000}, {"prompts": 3000, "method": "newton"}),
        ({"prompts": 3000, "use_symmetry": False}, {"use_symmetry": False, "method": "newton"}),
        ({"prompts": 300, "method": "full-batch"}, {"method": "full-batch", "status": "stopped"}),
        ({"steps": 7}, {"steps": 7, "prompts": 20_000, "use_symmetry": False}),
        ({"prompts": 300, "step_size": 0.01}, {"step_size": 0.01, "method": "full-batch"}),
    ],
)
def test_what_is_named_is_what_runs(options, expected):
    run = train(STRETCHED, **options)
    assert {name: getattr(run, name) for name in expected} == expected


def test_a_short_run_of_a_large_weight_gets_the_same_verdict_on_its_sample():
    with pytest.warns(iccl.TrainingWarning, match="sample is too small"):
        run = train(iccl.GaussianMixtures(21, 3, [9] * 21), steps=2, prompts=1500)
    sample = run.minimiser
    assert run.steps == 2 and run.history.distance[0] == sample.weight.norm()
