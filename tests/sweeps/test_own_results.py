"""A sweep gives its own results: not another grid's, another cell's or the book's."""

import os
import shutil
import warnings
from pathlib import Path

import pandas as pd
import pytest
import torch

import iccl
from iccl.cli import main
from iccl.deep import pretrained
from iccl.sweeps import Outcome, find, find_all, table
from iccl.sweeps._store import BOOK

pytestmark = pytest.mark.filterwarnings("ignore::iccl.TrainingWarning", "ignore:.*cells run again")


def test_a_grid_that_runs_meanwhile_in_the_folder_changes_nothing(folder):
    Path("other.toml").write_text('cell = { name = "mine:probe", x = 7 }')

    def cell(k):
        if k == 2:  # what a second process leaves in the folder
            shutil.copytree("other", "out", dirs_exist_ok=True)
        return {"v": k}

    iccl.sweep("other.toml")
    frame = iccl.sweep({"cell": {"name": cell, "k": [1, 2, 3]}}, out="out")
    assert (
        list(frame.v) == list(table("out").v) == list(pd.read_csv("out/table.csv").v) == [1, 2, 3]
    )


def test_the_table_of_the_last_grid_is_gone_before_a_cell_runs(folder):
    iccl.sweep({"cell": lambda: {"v": 1}}, out="out")
    frame = iccl.sweep({"cell": lambda: {"there": os.path.exists("out/table.csv")}}, out="out")
    assert not frame.there[0]


def test_another_cells_files_are_not_served(folder, small):
    grid = small | {"seed": [0, 1]}
    frame = iccl.sweep(grid, out="out")
    first, second = find_all("out")
    weight = second.model().weight
    shutil.copy(first.checkpoint, second.checkpoint)
    for cell in (second, find("out", seed=1)):
        with pytest.raises(ValueError, match="has changed since it was written"):
            cell.model()
    shutil.copy(f"out/{first.id}.json", f"out/{second.id}.json")
    assert list(table("out").status) == ["done", "pending"]
    pd.testing.assert_frame_equal(iccl.sweep(grid, out="out"), frame)
    assert torch.equal(second.model().weight, weight)


def test_a_bare_name_is_the_books_and_is_refused_beside_a_folder_of_that_name(folder, small):
    with warnings.catch_warnings(action="error"):
        books, model = table("three-layers"), pretrained()
    own = iccl.sweep(small, out="three-layers")
    with pytest.raises(ValueError, match="pass './three-layers' for yours") as refusal:
        table("three-layers")
    assert repr(str(BOOK / "three-layers")) in str(refusal.value)
    pd.testing.assert_frame_equal(table(str(BOOK / "three-layers")), books)
    with warnings.catch_warnings(action="error"):
        assert torch.equal(pretrained().embed.weight, model.embed.weight)
        for path in ("./three-layers", Path("three-layers")):
            pd.testing.assert_frame_equal(table(path), own)


def test_one_function_has_one_score_however_it_reads_a_prompt(folder, small):
    weight = [[[2, 0], [0, 2]]]
    names = ("OneLayerTransformer", "LinearAttention")
    small["model"] = [{"name": name, "weight": weight} for name in names]
    small["train"]["steps"] = 0
    reduced, literal = iccl.sweep(small, out="out").error
    assert reduced == pytest.approx(literal, rel=1e-12)


def test_a_very_long_test_prompt_is_still_summarised(folder, small):
    small |= {"model": "LDA", "test": {"prompt_length": 10**10, "prompts": 10}}
    assert iccl.sweep(small, out="out").error[0] < 1e-3


def test_the_default_dtype_is_part_of_a_result(folder):
    grid = {"cell": lambda: {"bits": torch.finfo(torch.ones(1).dtype).bits}}
    try:
        torch.set_default_dtype(torch.float64)
        assert iccl.sweep(grid, out="out").bits[0] == 64
    finally:
        torch.set_default_dtype(torch.float32)
    assert iccl.sweep(grid, out="out").bits[0] == 32


def test_a_cell_leaves_nothing_behind_for_the_next(folder):
    def cell():
        found = {"cwd": os.getcwd(), "dtype": str(torch.get_default_dtype())}
        os.chdir("..")
        torch.set_default_dtype(torch.float64)
        return found | {"grad": torch.is_grad_enabled()}

    with torch.no_grad():
        iccl.sweep({"cell": cell, "seed": [0, 1]}, out="out")
    expected = [{"cwd": str(folder), "dtype": "torch.float32", "grad": True}]
    assert [cell.rows for cell in find_all("out")] == [expected] * 2


def test_a_model_with_nan_weights_has_diverged_and_keeps_its_rows(folder):
    def cell():
        model = torch.nn.Linear(1, 1)
        model.bias.data.fill_(torch.nan)
        return Outcome(rows=[{"v": 1}], model=model)

    iccl.sweep({"cell": cell}, out="out")
    found = find("out")
    assert (found.status, found.rows, found.checkpoint) == ("diverged", [{"v": 1}], None)


def test_an_undertrained_cell_warns_whenever_it_is_served(folder, capsys):
    Path("g.toml").write_text(
        'tasks = { dim = 2, classes = 2 }\nmodel = "OneLayerTransformer"\n'
        "train = { prompt_length = 50, steps = 60, step_size = [0.001, 0.3] }\ntest.prompts = 100"
    )
    for _ in range(2):
        with pytest.warns(iccl.TrainingWarning, match="1 of 2.*step_size=0.001: W is far") as seen:
            slow, fast = iccl.sweep("g.toml").error
        assert slow > 2 * fast and seen[0].filename == __file__
    with warnings.catch_warnings(action="default"):
        assert main(["sweep", "g.toml"]) == 0
    assert "warning: In 1 of 2 cells" in capsys.readouterr().err


def test_a_tilde_is_the_home_folder(folder, monkeypatch):
    (folder / "home").mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder / "home"))
    Path("home/g.toml").write_text('cell = { name = "mine:probe", x = 1 }')
    assert main(["sweep", "~/g.toml", "--out=~/out"]) == 0
    assert find("~/out").rows == find("home/out").rows and not Path("~").exists()
