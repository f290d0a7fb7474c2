import json
import re
import subprocess
import sys
from unittest.mock import Mock

import pytest
from matplotlib.image import imread

import iccl
from iccl.cli import main

QUICK = ["train", "--classes", "2", "--variances", "1,3", "--prompts", "4000"]


@pytest.fixture(autouse=True)
def small_tests(monkeypatch):
    monkeypatch.setattr("iccl.cli.train.TEST_LENGTHS", (10, 100))
    monkeypatch.setattr("iccl.evaluation.SAMPLE", 1000)


def test_json_is_alone_on_stdout_and_out_holds_the_same_run(tmp_path, capsys):
    assert main([*QUICK, "--seed", "3", "--json", "--out", str(tmp_path / "a b")]) == 0
    report = json.loads(capsys.readouterr().out)
    assert list(report) == [
        *("settings", "status", "warnings", "steps", "step_size", "weight", "weight_stderr"),
        *("rate_measured", "rate_predicted", "errors"),
    ]
    assert list(report["errors"][0]) == [
        "prompt_length",
        "transformer",
        "lda_given",
        "lda_estimated",
    ]
    run = iccl.train(iccl.GaussianMixtures(2, 2, [1, 3]), prompt_length=100, prompts=4000, seed=3)
    assert report["weight"] == run.weight.tolist() and report["rate_measured"] == run.rate_measured
    assert json.loads((tmp_path / "a b/report.json").read_text()) == report
    assert iccl.load(tmp_path / "a b/model.safetensors").weight.tolist() == report["weight"]
    assert imread(tmp_path / "a b/figure.png").std() > 0


@pytest.mark.parametrize(
    "method, rates", [("full-batch", True), ("newton", False), ("mini-batch", False)]
)
def test_the_text_report(method, rates, capsys):
    steps = [] if method == "newton" else ["--steps", "50"]
    assert main(["train", "--dim", "2", "--method", method, "--prompts", "500", *steps]) == 0
    text = capsys.readouterr().out
    assert "LDA given" in text and ("predicted" in text) == rates


def test_the_report_says_what_was_chosen(capsys):
    assert main(["train", "--classes", "2", "--variances", "0.1,10"]) == 0
    assert re.search(r"Newton's .* prompts, with the symmetry", capsys.readouterr().out)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_only_a_finished_run_replaces_an_earlier_one(capsys, tmp_path, monkeypatch):
    assert main([*QUICK, "--out", str(tmp_path)]) == 0
    earlier, _ = contents(tmp_path), capsys.readouterr()

    assert (
        main([*QUICK, "--step-size", "500", "--steps", "20", "--json", "--out", str(tmp_path)]) == 1
    )
    printed = capsys.readouterr()
    assert json.loads(printed.out)["status"] == "diverged" and "is kept" in printed.err

    with monkeypatch.context() as patch:
        patch.setattr("iccl.figures.report.training_report", Mock(side_effect=KeyboardInterrupt))
        assert main([*QUICK, "--steps", "1", "--out", str(tmp_path)]) == 130
    assert contents(tmp_path) == earlier

    assert main([*QUICK, "--seed", "1", "--out", str(tmp_path)]) == 0
    assert iccl.describe(tmp_path / "model.safetensors")["notes"]["seed"] == 1


@pytest.mark.parametrize("name", ["figure.png", "report.json", "model.safetensors"])
def test_a_file_of_the_users_own_is_not_replaced(name, tmp_path, capsys):
    (tmp_path / name).write_text("[1]")
    assert main([*QUICK, "--out", str(tmp_path)]) == 2
    assert name in capsys.readouterr().err and contents(tmp_path) == {name: b"[1]"}


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--classes", "1"], "classes=1"),
        (["--dim", "3", "--variances", "1,2"], "2 values and --dim is 3"),
        (["--variances", "1,nan"], "nan"),
        (["--prompt-length", "0"], "prompt_length=0"),
        (["--out", __file__], "cannot be written"),
    ],
)
def test_bad_flags_exit_with_2(flags, message, capsys):
    assert main(["train", *flags]) == 2
    printed = capsys.readouterr()
    assert message in printed.err and not printed.out


def loaded_by(code):
    probe = f"import sys; {code}; print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", probe], text=True).split()


@pytest.mark.slow
def test_help_loads_no_torch_and_the_core_loads_no_figures():
    assert "torch" not in loaded_by("import iccl.cli; iccl.cli.parser().format_help()")
    everything = loaded_by("from iccl import *; import iccl.claims; iccl.claims.ledger()")
    assert "torch" in everything and "iccl.figures" not in everything
