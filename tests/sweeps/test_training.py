"""A cell that resumes within its training, Newton's method in a grid, and mixed lengths."""

import pytest
import torch

import iccl
from iccl.sweeps import Training, find
from iccl.sweeps._plan import Plan

pytestmark = pytest.mark.filterwarnings("ignore::iccl.TrainingWarning")


@pytest.fixture
def interrupted(folder, small, checkpoint_every_ten):
    """A grid whose one cell was interrupted near step 15 of 16, with step 10 saved."""
    grid = small | {"model": {"name": "mine:Net", "dropout": 0.2}}
    grid["train"] = small["train"] | {"steps": 16}
    (folder / "interrupt").touch()
    with pytest.raises(KeyboardInterrupt):
        iccl.sweep(grid, out="out")
    (folder / "interrupt").unlink()
    (folder / "steps").unlink()
    return grid


def steps_taken(folder):
    return len((folder / "steps").read_text())


def test_an_interrupted_cell_resumes_to_the_same_weights(interrupted, folder):
    resumed = iccl.sweep(interrupted, out="out")
    assert 6 < steps_taken(folder) < 15
    assert resumed.equals(iccl.sweep(interrupted, out="whole"))
    files = [next((folder / name).glob("*.safetensors")) for name in ("out", "whole")]
    assert files[0].read_bytes() == files[1].read_bytes()
    assert list(find("out").loss) == list(find("whole").loss)
    assert not list(folder.glob("*/*.running"))


@pytest.mark.parametrize("change", ["fresh", "edited", "damaged"])
def test_a_state_that_cannot_be_trusted_is_dropped(interrupted, folder, change):
    if change == "edited":
        (folder / "mine.py").write_text((folder / "mine.py").read_text() + "\nNEW = 1\n")
    if change == "damaged":
        next(folder.glob("out/*.running")).write_bytes(b"half")
    table = iccl.sweep(interrupted, out="out", fresh=change == "fresh")
    assert list(table["status"]) == ["done"] and steps_taken(folder) > 16
    assert not list(folder.glob("out/*.running"))


def test_a_cell_whose_state_another_sweep_is_using_runs_without_it(interrupted, folder):
    tasks, tables = iccl.GaussianMixtures(2, 2), []
    (state,) = folder.glob("out/*.running")
    state.unlink()

    def loss(logits, targets):  # while this run holds the file
        if not tables:
            tables.append(iccl.sweep(interrupted, out="out"))
        return logits.square().mean()

    iccl.train(tasks, prompt_length=2, prompts=2, steps=1, loss=loss, checkpoint=state)
    assert tables[0].equals(iccl.sweep(interrupted, out="whole"))


def test_the_default_table_gives_the_layers_minimiser(folder, small):
    grid = small | {"tasks": {"dim": 2, "classes": 2, "covariance": [[1, 3]]}}
    grid["train"] = {"prompt_length": 100}
    iccl.sweep(grid, out="out")
    W = find("out").model().weight.detach()
    best = torch.tensor([1.700, 0.589]).diag().to(W)  # from 1.2 million prompts
    assert (W - best).norm() < 0.05 * best.norm()


def test_the_literal_layer_gets_what_train_finds_and_the_table_says_how(folder, small):
    grid = small | {"model": "LinearAttention", "train": {"prompt_length": 8}}
    row = iccl.sweep(grid, out="out").iloc[0]
    cell = find("out")
    seed = iccl.describe(cell.checkpoint)["notes"]["cell_seed"]
    run = iccl.train(iccl.GaussianMixtures(2, 2), prompt_length=8, seed=seed)
    assert type(cell.model()) is iccl.LinearAttention
    assert torch.allclose(cell.model().weight, run.weight)
    assert (row["train.method"], row["chose.method"]) == ("auto", run.method)
    assert (row["chose.prompts"], row["chose.use_symmetry"]) == (run.prompts, run.use_symmetry)
    assert "train.steps" not in row


@pytest.mark.parametrize(
    "named", [{"steps": 1500}, {"step_size": 0.001}, {"prompts": 32}, {"method": "adamw"}]
)
def test_a_table_that_says_how_to_train_is_obeyed_even_at_the_defaults(small, named):
    (entry,) = Plan.of(small | {"train": {"prompt_length": 8} | named}, "unused", None).entries
    assert entry.cell.training == Training(prompt_length=8, method="adamw")


def test_newton_trains_one_layer_beside_a_deep_model(folder, small):
    newton = {"method": "newton", "use_symmetry": True, "sample": 20_000, "prompt_length": 100}
    blocks = {"deep": {"model": "iccl.deep:Encoder"}, "layer": {"train": newton}}
    grid = small | {"tasks": {"dim": 5, "classes": 2}, "blocks": blocks}
    table = iccl.sweep(grid, out="out")
    assert list(table["status"]) == ["done", "done"]
    W = find("out", model="OneLayerTransformer").model().weight.detach()
    assert torch.allclose(
        W, 1.733 * torch.eye(5).to(W), atol=0.03
    )  # 1.2 million prompts give 1.733
    longer = iccl.sweep(grid | {"train": small["train"] | {"steps": 4}}, out="out")
    assert list(longer["id"] == table["id"]) == [False, True]


@pytest.mark.parametrize(
    ("model", "train", "message"),
    [
        ("iccl.deep:Encoder", {"method": "newton"}, "cannot train Encoder"),
        ("iccl.deep:Encoder", {"method": "auto"}, "cannot train Encoder"),
        ("OneLayerTransformer", {"method": "Newton"}, "train.method='Newton' is unknown"),
        ("OneLayerTransformer", {"use_symmetry": True}, "are for train.method = 'newton'"),
        ("OneLayerTransformer", {"prompt_length": [[8, 0]]}, "prompt_length=0 is too small"),
    ],
)
def test_a_bad_way_of_training_is_refused_before_anything_runs(
    folder, small, model, train, message
):
    with pytest.raises(ValueError, match=message):
        iccl.sweep(small | {"model": model, "train": small["train"] | train}, out="out")
    assert not (folder / "out").exists()


def test_a_wrapped_list_of_lengths_is_one_mixed_run(folder, small):
    small["train"]["prompt_length"] = [8.0, [4, 16.0]]
    table = iccl.sweep(small, out="out")
    assert list(table["train.prompt_length"]) == [8, "[4, 16]"]
    assert list(table["test.prompt_length"]) == [8, 16] and set(table["status"]) == {"done"}
