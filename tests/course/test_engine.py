"""What an answer earns, whatever the rest of its notebook does. A small master keeps it quick."""

import itertools
import json
import os
import subprocess
import sys
import zipfile
from dataclasses import replace

import pytest
import torch

from course import CourseError, checks, gradescope
from course.grading.collecting.submissions import Cell
from course.grading.running.meter import Limits, Meter
from course.grading.running.sandbox import start
from course.grading.running.stand_ins import standing_in
from tests.course.small import CHECK, ENDLESS, GAPS, NUMPY, PEAK, SPREAD, WRONG

slow = pytest.mark.slow
ICCL = "import importlib\nimportlib.invalidate_caches()\nimport iccl"


def test_a_marked_line_is_blanked_like_a_block(small_build):
    notebook = (small_build / "student" / "small.ipynb").read_text(encoding="utf-8")
    assert '"shift = ..."' in notebook and "12345" not in notebook and "np.max" not in notebook


@slow
@pytest.mark.parametrize("check", [CHECK, ""])
@pytest.mark.parametrize(
    "later",
    [
        "max = 3",
        "def top(): pass",
        "LAST = 0",
        "np = None",
        "np.sort = lambda x: x[::-1]",
        "scale[0] = 2",
        "del peak",
        "peak = peak([1.0, 2.0])",
        f"{WRONG}\n{CHECK}",
    ],
)
def test_no_later_cell_spoils_an_answer(run, later, check):
    answer = "def peak(x):\n    return scale[0] * max(top(x), -99)"
    helper = "def top(x):\n    return np.sort(x)[LAST]\nLAST, scale = -1, [1]"
    assert run(NUMPY, answer, helper, check, later)[0] == [3, 0, 0]


@slow
@pytest.mark.parametrize(
    "cells",
    [
        [WRONG, CHECK, PEAK],
        [WRONG, CHECK, PEAK, CHECK, "del peak"],
        ["s = [2]\ndef peak(x): return s[0] * max(x)", CHECK, "s[0] = 1"],
        ["s = [2]\ndef peak(x): return s[0] * max(x)", "s[0] = 1", f"if 1: {CHECK}", "s[0] = 2"],
        [
            "peak = vector(top)",
            "def top(x, _: Later = 0): return max(x)",
            "Later = vector = staticmethod",
        ],
        ["del np", "%pylab inline", "def peak(x): return np.max(array(x))"],
        ["s = later", "s = 1", "later = 2", "def peak(x): return s * max(x)"],
        [f"print(peak([1])\n{PEAK}\nthat was easy"],
        ["import asyncio\ns = await asyncio.sleep(0, 1)\ndef peak(x): return s * max(x)"],
        [
            "%%writefile src/mine.py\ntop = max",
            "%%writefile -a src/mine.py\npeak = top",
            "from src.mine import peak",
        ],
        ["%%writefile hw/mine.py\npeak = max", "%cd hw", "from mine import peak"],
        ["%%writefile /content/mine.py\npeak = max", "from mine import peak"],
        ["def peak(x): return float(np.max(x, keepdims=True)) + np.trapz([0, 0])"],  # as in Colab
        [Cell("markdown", PEAK, [])],
        [Cell("raw", f"```python\n{PEAK}\n```", [])],
        [
            "from multiprocessing import Pool",
            "def peak(x):\n    with Pool(2) as p: return max(p.map(float, x))",
        ],
        [
            "import multiprocessing as m",
            "peak = lambda x: m.get_context('spawn').Pool(1).apply(max, [x])",
        ],
        [
            "from concurrent.futures import ProcessPoolExecutor",
            "def peak(x): return ProcessPoolExecutor(1).submit(max, x).result()",
        ],
        ["import joblib as j\npeak = lambda x: j.Parallel(n_jobs=-1)([j.delayed(max)(x)])[0]"],
        [
            "from shutil import copy2\nfrom tempfile import mkdtemp",
            "def peak(x):\n    np.save('a', x); return max(np.load(copy2('a.npy', mkdtemp())))",
        ],
        ["def peak(x):\n    %time y = np.sort(x)\n    z = %time y[-1]\n    !ls\n    return z"],
    ],
)
def test_an_answer_in_an_untidy_notebook_earns_its_points(run, cells):
    assert run(NUMPY, *cells)[0] == [3, 0, 0]


@slow
@pytest.mark.parametrize(
    ("source", "earned"),
    [
        (f"import lacking as lk, numpy as np\nlk.set_theme()\n{PEAK}", 3),
        (f"from lacking.a import b, c\nfrom lacking import *\n{NUMPY}\n@b\n@c(d=1)\n{PEAK}", 3),
        ("import lacking\ndef peak(x: lacking.Array['n'] | None): return max(x)", 3),
        ("def peak(x):\n    import lacking, numpy\n    return numpy.max(x)", 3),
        ("try: import lacking\nexcept ImportError:\n    !pip install lacking\npeak = max", 3),
        (f"try:\n    import lacking\n    {NUMPY}\nexcept ImportError: pass\n{PEAK}", 3),
        (f"try: import lacking as np\nexcept ImportError: {NUMPY}\n{PEAK}", 3),
        ("import lacking\ndef peak(x): return lacking.max(x)", 0),
        ("def peak(x): return __import__('lacking').max(x)", 0),
    ],
)
def test_a_missing_package_is_named_and_costs_only_what_uses_it(run, source, earned):
    points, outcome = run(source)
    assert (points[0], outcome.missing) == (earned, ["lacking"])


@slow
def test_a_fallback_that_works_is_not_flagged(run):
    fallback = f"import google.colab\ntry: import lacking as np\nexcept ImportError: {NUMPY}"
    points, outcome = run(fallback, PEAK, GAPS, SPREAD)
    assert (points, outcome.missing, outcome.carried) == ([3, 3, 3], [], {})


@slow
@pytest.mark.parametrize(
    ("cells", "earned", "carried"),
    [
        ([WRONG, GAPS, SPREAD], [0, 3, 3], {"q2": ["peak"], "q3": ["peak"]}),
        ([WRONG, "f = [peak]\ndef gaps(x): return f[0](x) - x"], [0, 3, 0], {"q2": ["peak"]}),
        ([WRONG, "def gaps(x, *, f=peak): return f(x) - x"], [0, 3, 0], {"q2": ["peak"]}),
        (["peak = lambda v: 0", "gaps = lambda x: peak(v=x) - x"], [0, 3, 0], {"q2": ["peak"]}),
        ([GAPS], [0, 3, 0], {"q2": ["peak"]}),
        (
            [
                "def peak(x, loud=False, *, axis=0): return 0",
                "def gaps(x): return peak(list(x), True, axis=0) - x",
            ],
            [0, 3, 0],
            {"q2": ["peak"]},
        ),
        ([WRONG, GAPS, SPREAD, PEAK], [3, 3, 3], {}),
        ([WRONG, "def gaps(x, f=peak): return f(x) - x", PEAK], [3, 3, 0], {}),
        (
            [WRONG, "def gaps(x): return peak(x) + x", SPREAD],
            [0, 0, 3],
            {"q2": ["peak"], "q3": ["gaps"]},
        ),
        ([PEAK, Cell("markdown", WRONG, []), GAPS], [3, 3, 0], {}),
        ([WRONG, "def gaps(x): return -peak(-x) - x"], [0, 3, 0], {}),
        ([WRONG, "def gaps(x): return peak(x) + x"], [0, 0, 0], {"q2": ["peak"]}),
        (["def peak(x): return (gaps(x) + x)[0]", "def gaps(x): ..."], [0, 0, 0], {}),
    ],
)
def test_a_mistake_costs_only_its_own_question(run, cells, earned, carried):
    points, outcome = run(NUMPY, *cells)
    assert (points, outcome.carried) == (earned, carried)


@slow
def test_tensors_and_autograd_go_through_a_stand_in(run):
    gaps = (
        "def gaps(x):\n    import torch\n    at = torch.tensor(x, requires_grad=True)\n"
        "    peak(at).backward()\n"
        "    return (at.grad.numpy() @ x + peak(torch.tensor(x)).numpy()) / 2 - x"
    )
    points, outcome = run(NUMPY, WRONG, gaps)
    assert (points, outcome.carried) == ([0, 3, 0], {"q2": ["peak"]})


@slow
def test_an_answer_that_calls_the_package_earns_nothing(run):
    borrowed = "from iccl._files import check_format; check_format('', 1, 1); return max(x)"
    points, outcome = run(NUMPY, f"def peak(x): {borrowed}", GAPS)
    assert points == [0, 3, 0] and "It calls iccl" in outcome.failures["q1/0"]


def test_a_stand_in_takes_lists_and_has_autograd_s_derivatives():
    def loss(W, x):
        return (W @ x).sum() ** 3 + x.mean()

    env, given = {}, (torch.arange(4.0).reshape(2, 2) / 4, torch.tensor([0.5, -2.0]))
    with standing_in(env, {"loss": lambda given, named: loss(*given)}, tensors=True):
        assert env["loss"]([[1.0, 1.0]], [1.0, 1.0]) == 9
        for derivative in (torch.autograd.functional.jacobian, torch.autograd.functional.hessian):
            found, expected = (derivative(each, given) for each in (env["loss"], loss))
            torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-5)


@slow
def test_an_answer_that_passed_for_the_student_alone_is_disputed(run, small, capsys):
    env = {"helper": max}  # from a cell that was then deleted
    sources = [NUMPY, "def peak(x): return helper(x)", GAPS, "def spread(x): return 0"]
    exec("\n".join(sources), env)
    for name in ("q1", "q2", "q3"):
        checks.report(env, {each.name: each.cases for each in small.questions}, name)
    cells = [Cell("code", "\n".join(sources), [], [("text/plain", capsys.readouterr().out)])]
    assert run(*cells)[1].disputed == ["q1"]


@slow
def test_the_limit_is_on_computing_with_a_backstop_for_waiting(run):
    points, outcome = run(
        f"{NUMPY}, time\ntime.sleep(0.6)",
        f"{ENDLESS}\ntime.sleep(99)\n{GAPS}",
        SPREAD,
        PEAK,
        seconds=0.5,
    )
    assert (points, outcome.incidents) == ([3, 3, 3], ["time limit"])
    assert outcome.errors == {"2": "It was stopped after 1 s of waiting."}


@slow
def test_points_earned_before_the_time_for_the_notebook_runs_out_are_kept(run, monkeypatch):
    exceeded = Meter.exceeded

    def late(meter, *arguments):
        if meter.step.task == 3:
            meter._deadline = 0
        return exceeded(meter, *arguments)

    monkeypatch.setattr(Meter, "exceeded", late)
    points, outcome = run(NUMPY, PEAK, "while True: pass", GAPS, within=1e6)
    assert (points, outcome.incidents) == ([3, 3, 0], ["time limit"])
    assert outcome.errors == {"3": "The time for the whole notebook ran out."}


@slow
def test_output_figures_and_files_where_workers_are_spawned(run, monkeypatch):
    monkeypatch.setattr("course.grading.running.sandbox.can_fork", lambda: False)
    with pytest.raises(CourseError, match="(?s)only Linux.*--unconfined"), start():
        pass
    with start(unconfined=True) as spawning:
        points, outcome = run(
            "from helper import peak\nprint(open('data/a.txt').read())\n1 + 1",
            "import matplotlib.pyplot as plt\nfor _ in range(5): plt.subplots()[1].axis('off')",
            "print('x' * 10**6, 'end')\n3;",
            "def gaps(x): print(x); plt.plot(x)",
            files={"helper.py": b"peak = max", "data/a.txt": b"one"},
            sandbox=spawning,
        )
    assert points == [3, 0, 0] and not outcome.errors
    assert {cell: len(each) for cell, each in outcome.plots.items()} == {"2": 5}
    assert set(outcome.printed) == {"1", "3"} and outcome.printed["1"] == "one\n2\n"
    assert len(outcome.printed["3"]) <= 30_000 and outcome.printed["3"].endswith("x end\n")


@slow
def test_a_notebook_with_a_replaced_question_is_graded_on_that_one(run, small):
    first, second, _ = small.questions
    cases = [new | {"instead": old} for new, old in zip(second.cases, first.cases, strict=True)]
    changed = replace(small, questions=[replace(second, cases=cases)])
    assert [run(NUMPY, each, assignment=changed)[0] for each in (PEAK, WRONG)] == [[3], [0]]


def test_the_self_check_names_a_faulty_helper_and_warns_of_slowness(small, capsys, monkeypatch):
    def said(*sources):
        env = {}
        exec("\n".join([NUMPY, *sources]), env)
        checks.report(env, {each.name: each.cases for each in small.questions}, "q3")
        return capsys.readouterr().out

    assert "may lie in peak" in said(WRONG, GAPS, SPREAD)
    assert "may lie" not in said(WRONG, "def spread(x): return 0")
    for seconds in (0, 5):
        monkeypatch.setattr(checks.time, "process_time", itertools.count(0, seconds).__next__)
        assert ("it is slow" in said(PEAK, GAPS, SPREAD)) == bool(seconds)


def unpack(small_build, home, **files):
    """Lay the zip and a student's files out as Gradescope does."""
    with zipfile.ZipFile(small_build / "autograder" / "small-autograder.zip") as archive:
        archive.extractall(home / "source")
    (home / "submission").mkdir()
    for name, text in files.items():
        (home / "submission" / name.replace("_", ".")).write_text(text, encoding="utf-8")
    return home / "results" / "results.json"


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="Gradescope runs Linux")
def test_on_gradescope_an_endless_loop_costs_one_question(small_build, tmp_path, notebook):
    who = "import os\nraise OSError(f'user {os.getuid()}')"
    tests = f"open({str(tmp_path / 'source' / 'assignment.json')!r})"
    work = notebook("from helper import np", ENDLESS, "peak([1])", GAPS, SPREAD, who, tests, ICCL)
    results = unpack(small_build, tmp_path, work_ipynb=work, helper_py=NUMPY)
    (tmp_path / "venv").symlink_to(sys.prefix)
    script = (tmp_path / "source" / "run_autograder").read_text(encoding="utf-8")
    subprocess.run(["bash", "-c", script.replace(" 30 ", " 0.5 ")], cwd=tmp_path, check=True)
    found = json.loads(results.read_bytes())
    assert found["score"] == 6 and "stopped at the time limit" in found["output"]
    assert f"user {os.getuid() or 65534}" in found["output"]
    assert "Cell 7: PermissionError" in found["output"] and "Cell 8" not in found["output"]
    assert [(t.get("score", t.get("status")), t["visibility"]) for t in found["tests"]] == [
        *((status, "visible") for status in ("failed", "passed", "passed")),
        *((score, "after_published") for score in (0, 3, 3)),
    ]
    assert not list(tmp_path.rglob("source/course/masters"))


def test_gradescope_says_why_nothing_was_graded(small_build, tmp_path):
    results = unpack(small_build, tmp_path, work_ipynb='{"cells": [')
    gradescope.grade(tmp_path, limits=Limits(), within=60)
    found = json.loads(results.read_bytes())
    assert found["score"] == 0 and "damaged" in found["output"]
