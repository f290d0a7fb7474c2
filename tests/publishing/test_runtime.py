"""What the build does for Python in the page, and the Python that runs there."""

import importlib.util
import json
import re
import shutil
import sys
from types import SimpleNamespace

import nbformat
import pytest

from booktools.runnable import runtime
from booktools.runnable.exercises import questions
from course import checks


@pytest.fixture
def optional(monkeypatch):
    monkeypatch.delenv("ICCL_REQUIRE_RUNTIME", raising=False)


def test_without_npm_the_build_says_so_and_leaves_no_runtime(
    optional, monkeypatch, tmp_path, capsys
):
    monkeypatch.setenv("PATH", "")
    (tmp_path / "part-old.js").touch()
    runtime.publish(tmp_path, cache=tmp_path / "cache")
    assert "npm is not installed" in capsys.readouterr().out
    assert {path.name: path.stat().st_size for path in tmp_path.iterdir()} == {
        "cell.js": 0,
        "cell.css": 0,
    }
    monkeypatch.setenv("ICCL_REQUIRE_RUNTIME", "1")
    with pytest.raises(runtime.Unavailable):
        runtime.publish(tmp_path, cache=tmp_path / "cache")


@pytest.mark.slow
@pytest.mark.parametrize(("pin", "complaint"), [(1, "EINTEGRITY"), (2, "DO NOT MATCH THE HASHES")])
def test_a_download_with_another_digest_is_refused(monkeypatch, tmp_path, pin, complaint):
    pins = [tmp_path / path.name for path in runtime.PINS]
    for source, copy in zip(runtime.PINS, pins, strict=True):
        shutil.copy(source, copy)
    text = pins[pin].read_text(encoding="utf-8")
    start = re.search(r'(?s)sha256:|node_modules/pyodide".*?sha512-', text).end()
    pins[pin].write_text(f"{text[:start]}0000{text[start + 4 :]}", encoding="utf-8")
    monkeypatch.setattr(runtime, "PINS", pins)
    monkeypatch.setenv("ICCL_REQUIRE_RUNTIME", "1")
    with pytest.raises(runtime.Unavailable, match=complaint):
        runtime.publish(tmp_path / "site", cache=tmp_path / "cache")
    assert not list((tmp_path / "cache").iterdir()) and not (tmp_path / "site").exists()


@pytest.mark.slow
def test_in_a_notebook_an_exercise_checks_itself(site, capsys):
    notebooks = [nbformat.read(path, 4) for path in site.glob("notebooks/*.ipynb")]
    cells = [cell.source for each in notebooks for cell in each.cells if cell.cell_type == "code"]
    for function, (section, _) in questions().items():
        (place,) = [i for i, source in enumerate(cells) if f"def {function}(" in source]
        names = {}
        exec(f"{cells[place - 1]}\n{cells[place]}", names)
        assert "returns nothing yet" in capsys.readouterr().out
        exec(f"{section.texts('code')[0]}\ncheck_answer()", names)
        assert capsys.readouterr().out == f"{function} passes its checks.\n"


@pytest.fixture
def run(monkeypatch):
    """The page's way of running code, on this Python."""

    def load(name):
        spec = importlib.util.spec_from_file_location(name, runtime.HERE / "browser" / f"{name}.py")
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module

    pyplot = load("pyplot")
    monkeypatch.setitem(sys.modules, "checks", checks)
    monkeypatch.setitem(sys.modules, "matplotlib", SimpleNamespace(pyplot=pyplot))
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", pyplot)
    page = load("run")
    return lambda code, cases="": json.loads(page.run(code, cases))


@pytest.mark.parametrize(
    ("code", "line", "words"),
    [
        ("x = 1\ny = (", 2, "SyntaxError"),
        ("x = 1\n  y = 2", 2, "IndentationError"),
        ("def f():\n    f()\nf()", 2, "RecursionError"),
        ("\nraise SystemExit", 2, "SystemExit"),
        ("raise ValueError('x' * 10**6)", 1, "ValueError"),
        ("import matplotlib.pyplot as plt\nplt.imshow([[1]])", 2, "The page has no 'imshow'"),
        ("import matplotlib.pyplot as plt\nplt.plot([1], [1, 2])", 2, "x has 1 values"),
        ("import matplotlib.pyplot as plt\nplt.plot(range(10**5))", 2, "20,000 points"),
        ("import matplotlib.pyplot as plt\nplt.subplots(99, 99)", 2, "8 panels"),
        ("import matplotlib.pyplot as plt\nplt.scatter([1], [2], c=[0])", 2, "each group"),
        ("import matplotlib.pyplot as plt\nplt.ylim(bottom=0)", 2, "two numbers"),
        ("import matplotlib.pyplot as plt\nplt.ylim(0, None)", 2, "two numbers"),
        ("import matplotlib.pyplot as plt\nplt.legend(['a'])", 2, "its own label="),
        ("x = input()", 1, "cannot ask for input"),
    ],
)
def test_an_error_points_at_the_readers_line(run, code, line, words):
    result = run(code)
    assert (result["outcome"], result["line"]) == ("error", line)
    assert words in result["error"] and len(result["error"]) <= 4000


def test_a_run_knows_no_name_of_the_last(run):
    assert run("x = 1")["outcome"] == "done"
    assert "NameError" in run("x")["error"]


def test_a_run_prints_as_if_it_were_the_first(run, capsys):
    run("import io, sys, numpy as np\nsys.stdout = io.StringIO()\nnp.set_printoptions(precision=1)")
    run("import numpy as np\nprint(np.array([0.125]))")
    assert capsys.readouterr().out == "[0.125]\n"


@pytest.mark.parametrize(
    ("style", "colour", "look"),
    [
        ("'orange'", "orange", "joined"),
        ("'tab:green'", "green", "joined"),
        ("'rd:'", "C4", "marked joined dashed"),
        ("'r', color='blue', marker=None", "blue", "joined"),
        ("color=None", "C0", "joined"),
        ("'C2.'", "C2", "marked"),
        ("c='red', marker='o'", "red", "marked joined"),
        ("marker='o', ls=''", "C0", "marked"),
        ("marker='o', linestyle='none'", "C0", "marked"),
    ],
)
def test_a_line_has_the_style_that_was_asked_for(run, style, colour, look):
    (panel,) = run(f"import matplotlib.pyplot as plt\nplt.plot([1, 2], {style})")["panels"]
    (line,) = panel["series"]
    assert line["colour"] == colour
    assert [name for name in ("marked", "joined", "dashed") if line[name]] == look.split()


def test_an_answer_that_raises_is_shown_its_line(run):
    _, cases = questions()["counted_layer"]
    result = run("def counted_layer(*_):\n    x = 1\n    return y", json.dumps(cases))
    assert (result["outcome"], result["line"]) == ("wrong", 3)


def test_plots_have_the_points_that_matplotlib_would_draw(run):
    first, second, third = run(
        "import numpy as np, matplotlib.pyplot as plt\n"
        "plt.plot([[1, 2], [3, np.nan]], 'k--'); plt.xlabel('t'); plt.ylim(0, 5); plt.show()\n"
        "plt.scatter([5], [6], s=3, color='red')\n"
        "figure, axes = plt.subplots(2, 2)\n"
        "axes[1, 0].loglog([1, 10], [2, 20], 'o-', label='a'); axes[1, 0].set_title('b')"
    )["panels"]
    assert [line["points"] for line in first["series"]] == [
        [[0, 1], [1, 3]],
        [[0, 2], [None, None]],
    ]
    assert (first["xlabel"], first["ylim"], first["series"][0]["dashed"]) == ("t", [0, 5], True)
    (dots,), (line,) = second["series"], third["series"]
    assert (dots["points"], dots["colour"], dots["joined"]) == ([[5, 6]], "red", False)
    assert (third["title"], third["xscale"], line["marked"], line["joined"]) == ("b", "log", 1, 1)
