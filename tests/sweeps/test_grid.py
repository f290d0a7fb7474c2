"""Reading a grid, and what makes two cells the same."""

import hashlib
import math
import re
from dataclasses import asdict

import numpy as np
import pytest
import torch

import iccl
from iccl.cli import main
from iccl.sweeps import Training
from iccl.sweeps._plan import Plan

TEXT = """\
# Λ is the identity
seed = [0, 1]
tasks = { dim = 2, classes = [2, 3] }
model = "OneLayerTransformer"

[train]
prompt_length = 8
"""


def cells(grid):
    return [entry.cell for entry in Plan.of(grid, "unused", None).entries]


def ids(grid):
    return [cell.id for cell in cells(grid)]


def nested(depth):
    value = 1
    for _ in range(depth):
        value = [value]
    return value


def test_identity_is_fixed_for_good(small):
    text = (
        '{"model":{"name":"OneLayerTransformer"},"seed":0,'
        '"tasks":{"classes":2,"dim":2,"name":"GaussianMixtures"},'
        '"train":{"prompt_length":8,"prompts":4,"queries":2,"steps":3}}'
    )
    assert ids(small) == [hashlib.sha256(text.encode()).hexdigest()[:16]]
    # A default is left out of the identity, so changing one would rerun every stored cell.
    defaults = [None, 1500, 32, 32, 1e-3, 0.1, "cosine", 0.01, 1, "posterior"]
    assert list(asdict(Training()).values())[:10] == defaults


@pytest.mark.parametrize(
    "change",
    [
        {"tasks": {"classes": 2.0, "dim": np.int64(2)}},
        {"tasks": {"name": "iccl.tasks:GaussianMixtures", "dim": [2, 2], "classes": 2}},
        {"model": iccl.OneLayerTransformer, "seed": 0.0, "format": 1},
        {"test": {"prompt_length": [1, 2]}},
        {"blocks": {"any name": {"train": {"clip": 1, "decay": "cosine"}}}},
    ],
)
def test_another_spelling_is_the_same_cell(small, change):
    assert ids(small | change) == ids(small)


def test_a_grid_that_grows_keeps_its_cells(small):
    grown = small | {"seed": range(2), "train": small["train"] | {"clip": [1, 2]}}
    assert len(set(ids(grown))) == 4
    assert set(ids(small)) < set(ids(grown))


def test_untyped_values_keep_their_meaning(folder):
    found = cells({"cell": {"name": "mine:probe", "x": [1, 1.0, True, "1", [1]]}})
    assert [repr(cell.parts["cell"].options["x"]) for cell in found] == ["1", "True", "'1'", "[1]"]


def test_blocks_lay_their_tables_over_the_top_level(folder, small):
    grid = small | {
        "tasks": {"name": "FlippedLabels", "dim": 2, "classes": 2, "rate": 0.1},
        "model": {"name": "mine:Net", "dropout": 0.5},
        "blocks": {
            "a": {"model": {"longest": 9}, "tasks": [{"dim": 3}, {"name": "UnequalNorms"}]},
            "b": {"model": "LDA", "tasks": {"covariance": [[1, 4]]}},
        },
    }
    first, second, third = (cell.description()["settings"] for cell in cells(grid))
    assert (first["tasks.dim"], first["tasks.rate"]) == (3, 0.1)
    assert (first["model.dropout"], first["model.longest"]) == (0.5, 9)
    assert (second["tasks"], second["tasks.dim"]) == ("UnequalNorms", 2)
    assert "tasks.rate" not in second and "model.dropout" not in third
    assert third["tasks.covariance"] == [1, 4]


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_from_windows_reads_the_same(tmp_path, encoding, ending):
    (tmp_path / "unix.toml").write_bytes(TEXT.encode())
    (tmp_path / "windows.toml").write_bytes(TEXT.replace("\n", ending).encode(encoding))
    assert len(ids(tmp_path / "unix.toml")) == 4
    assert ids(tmp_path / "windows.toml") == ids(tmp_path / "unix.toml")


def test_another_encoding_is_named(tmp_path, capsys):
    path = tmp_path / "grid.toml"
    path.write_bytes(f'{TEXT.replace("Λ", "It")}\n[blocks."Dvořák"]\n'.encode("cp1250"))
    with pytest.raises(ValueError, match="not UTF-8 text.*--encoding"):
        iccl.sweep(path)
    with pytest.raises(ValueError, match="encoding='czech' is unknown"):
        iccl.sweep(path, encoding="czech")
    assert main(["sweep", str(path), "--list", "--encoding", "cp1250"]) == 0
    assert "Dvořák" in capsys.readouterr().out


@pytest.mark.parametrize("depth", [100, 5000])
def test_a_file_with_too_many_brackets_is_named(tmp_path, depth):
    option = f"covariance = {'[' * depth}1{']' * depth}, dim"
    (tmp_path / "deep.toml").write_text(TEXT.replace("dim", option), "utf-8")
    with pytest.raises(ValueError, match="deep.toml.*nested too deeply"):
        iccl.sweep(tmp_path / "deep.toml")


@pytest.mark.parametrize(("size", "message"), [(60, "or is cut short"), (0, "is empty")])
def test_a_truncated_file_is_named(tmp_path, size, message):
    (tmp_path / "cut.toml").write_bytes(TEXT.encode()[:size])
    with pytest.raises(ValueError, match=f"cut.toml.*{message}"):
        iccl.sweep(tmp_path / "cut.toml")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seeds": [0]}, "unknown key 'seeds'; did you mean 'seed'?"),
        ({"train": {"prompt_lenght": 8}}, "did you mean 'prompt_length'?"),
        ({"tasks": {"dim": 2, "clases": 2}}, "did you mean 'classes'?"),
        ({"test": {"law": {}}}, "did you mean 'laws'?"),
        ({"blocks": {"b": {"modle": "LDA"}}}, "block 'b': the block has the unknown key 'modle'"),
        ({"model": "OneLayerTransfomer"}, "did you mean 'OneLayerTransformer'?"),
        ({"model": "mine:Nett"}, "did you mean 'Net'?"),
        ({"model": "absent:Net"}, "No module named 'absent'"),
        ({"model": "mine.py:Net"}, "is not 'module:object'"),
        ({"model": {"dropout": 0}}, "model has no name"),
        ({"model": [lambda: 1, lambda: 2]}, "two different objects"),
        ({"model": {"name": "mine:Net", "dropout": "0.1"}}, "model.dropout='0.1' has the wrong"),
        ({"tasks": {"dim": 2.5, "classes": 2}}, "tasks.dim=2.5 has the wrong type"),
        ({"tasks": {"dim": True, "classes": 2}}, "tasks.dim=True has the wrong type"),
        ({"tasks": {"dim": 2}}, "tasks.classes is missing"),
        ({"tasks": {"dim": 2, "classes": 2, "covariance": [1, 4]}}, "write [[...]]"),
        ({"train": {"steps": 3}}, "train.prompt_length is missing"),
        ({"train": {"prompt_length": 8, "warmup": 100}}, "train.warmup=100.0 is out of range"),
        ({"train": 8}, "train=8 is not a table"),
        ({"seed": []}, "seed=[] is an axis with no values"),
        ({"seed": "0"}, "seed='0' is not an integer"),
        ({"seed": range(200_000)}, "200,000 cells"),
        ({"seed": range(10**9)}, "1,000,000,000 cells"),
        ({"seed": range(0, 10**30, 10)}, "keep a grid to 100,000"),
        ({"tasks": {"dim": range(1, 10**9), "classes": 2}}, "999,999,999 cells"),
        ({"tasks": {"dim": np.arange(10**6), "classes": 2}}, "1,000,000 cells"),
        ({"test": {"prompt_length": range(1, 10**9)}}, "999,999,999 rows"),
        ({"blocks": {k: {"seed": range(90_000)} for k in range(200)}}, "180,000 cells"),
        ({"seed": range(2000), "test": {"prompt_length": range(1, 1001)}}, "2,000,000 rows"),
        ({"tasks": {"dim": 2, "classes": 2, "covariance": nested(5000)}}, "nested too deeply"),
        ({"train": nested(5000)}, "nested too deeply"),
        ({"name": 1}, "name=1 is not text"),
        ({"train": {"prompt_length": 8, "checkpoint": "a"}}, "unknown key 'checkpoint'"),
        ({"tasks": {"dim": 2, "classes": 2, "covariance": [range(10**9)]}}, "cannot be recorded"),
        ({"test": {"laws": ["UnequalNorms"]}}, "give each entry a label"),
        ({"blocks": [{}]}, "[blocks.NAME]"),
        ({"cell": {"name": "mine:probe", "x": 1}}, "mine:probe makes no use of model"),
        ({"format": 2, "novelty": 1}, "newer format 2"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(folder, small, change, message):
    with pytest.raises((TypeError, ValueError), match=re.escape(message)):
        iccl.sweep(small | change, out="out")
    assert not (folder / "out").exists()


@pytest.mark.parametrize(
    ("decay", "after_warmup"),
    [
        ("cosine", [math.cos(math.pi * k / 8) ** 2 for k in range(4)]),
        ("linear", [1, 0.75, 0.5, 0.25]),
        ("none", [1, 1, 1, 1]),
    ],
)
def test_the_schedule(decay, after_warmup):
    training = Training(steps=8, warmup=0.5, step_size=1, decay=decay)
    optimizer = training.optimizer([torch.nn.Parameter(torch.zeros(1))])
    schedule, steps = training.scheduler(optimizer), []
    for _ in range(8):
        steps.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        schedule.step()
    assert steps == pytest.approx([0.25, 0.5, 0.75, 1, *after_warmup])
