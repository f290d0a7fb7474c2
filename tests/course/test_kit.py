"""The kit from end to end: the build, the folder grader and the site."""

import csv
import html
import json
import os
import re
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager

import nbclient
import nbformat
import psutil
import pytest

import iccl
from booktools import ROOT
from course import master
from course.__main__ import main
from course.assignment import Assignment
from course.grading.reports.feedback import feedback_name
from tests.course.small import unwatched

pytestmark = pytest.mark.slow
MASTERS = master.find(master.MASTERS)
SEED = "a seed that only the tests use"
FIRST = "bayes-layer"
#: CPU seconds for a cell where a test needs one to overrun.
TIMEOUT = "1"
posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX signals or make")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("assignments")
    with unwatched():
        assert main(["build", "--out", str(folder), "--seed", SEED]) == 0
    return folder


@pytest.fixture(autouse=True)
def one_sandbox(sandbox, monkeypatch):
    """Commands in this process share a sandbox, which imports the libraries once."""

    @contextmanager
    def start(**options):
        yield sandbox
        sandbox.stop.clear()

    monkeypatch.setattr("course.grading.running.sandbox.start", start)


def load(built, name, view="autograder"):
    return json.loads((built / name / view / f"{name}.ipynb").read_text(encoding="utf-8"))


def changed(built, name, *edits):
    """The solution without its experiment, after each edit (function, old text, new text)."""
    notebook = load(built, name)
    for cell in notebook["cells"]:
        source = "".join(cell["source"])
        for function, old, new in edits:
            if f"def {function}(" in source:
                given, mark, answer = source.partition("# BEGIN SOLUTION")
                assert old in mark + answer
                source = given + (mark + answer).replace(old, new)
        cell["source"] = "" if "# Your experiment" in source else source
    return notebook


def added(notebook, *sources, at=5):
    cells = [{"cell_type": "code", "source": source} for source in sources]
    return notebook | {"cells": notebook["cells"][:at] + cells + notebook["cells"][at:]}


def hand_in(folder, **notebooks):
    (folder / "in").mkdir(exist_ok=True)
    for name, notebook in notebooks.items():
        (folder / "in" / f"{name}.ipynb").write_text(json.dumps(notebook), encoding="utf-8")


def arguments(built, name, folder):
    return [
        "grade",
        name,
        f"{folder}/in",
        "--out",
        f"{folder}/book.csv",
        "--assignments",
        str(built),
        *([] if sys.platform == "linux" else ["--unconfined"]),
    ]


def rows_of(folder):
    with (folder / "book.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["submission"].removesuffix(".ipynb"): row for row in csv.DictReader(file)}


def grade(built, name, folder, *options, **notebooks):
    hand_in(folder, **notebooks)
    assert main([*arguments(built, name, folder), *options]) == 0
    return rows_of(folder)


def feedback(folder, name):
    path = folder / "book-files" / "feedback" / feedback_name(f"{name}.ipynb")
    return path.read_text(encoding="utf-8")


def first_mistakes(name):
    """For each automatic question: its function, its first hint, and the edit that earns it."""
    found = {}
    for section in master.read(MASTERS[name]):
        for code in section.texts("tests"):

            def note(function, inputs, *, mistakes, question=section.name, **options):
                found[question] = (function.__name__, *next(iter(mistakes.items())))

            exec(
                "\n".join([*section.texts("code"), code]),
                {"grade_values": note, "grade_draws": note},
            )
    return found


@pytest.mark.parametrize("name", MASTERS)
def test_solution_earns_all_a_blank_none_and_each_mistake_loses(built, tmp_path, name):
    mistakes = first_mistakes(name)
    # Of any two questions, one of these has the earlier wrong and the later right.
    groups = ["q1 q2 q3", "q1 q4 q5", "q2 q4 q6"]
    edits = {question: (function, *edit) for question, (function, _, edit) in mistakes.items()}
    wrong = {group: changed(built, name, *map(edits.get, group.split())) for group in groups}
    notebooks = {"solution": load(built, name), "blank": load(built, name, "student")}
    rows = grade(built, name, tmp_path, "--timeout", "120", **notebooks, **wrong)
    assert {row["status"] for row in rows.values()} == {"graded"}
    assert rows["solution"]["score"] == rows["solution"]["max_score"] == "18"
    assert "Trouble" not in feedback(tmp_path, "solution")
    assert rows["blank"]["score"] == "0"
    assert len(mistakes) == 6
    for group in groups:
        assert [question for question in mistakes if rows[group][question] != "3"] == group.split()
        for question in group.split():
            assert f"Likely mistake: {mistakes[question][1]}" in feedback(tmp_path, group)
    plots = (tmp_path / "book-files" / "marking" / "q7.html").read_text(encoding="utf-8")
    assert ["<img" in part for part in plots.split("<article>")[1:]] == [False] * 4 + [True]


def test_notebooks_as_they_are_really_saved(built, tmp_path):
    clean = changed(built, FIRST)
    stripped = {"cells": [{k: cell[k] for k in ("cell_type", "source")} for cell in clean["cells"]]}
    magics = changed(built, FIRST)
    for cell in magics["cells"][4:]:
        if cell["cell_type"] == "code" and "import iccl" not in cell["source"]:
            lines = "%%time\n%pip install x\n!ls\n%matplotlib inline\nimport google.colab\n"
            cell["source"] = (lines + cell["source"]).replace("\n", "\r\n")
    huge = changed(built, FIRST)
    huge["cells"][4]["outputs"] = [{"output_type": "stream", "text": ["x" * 99 + "\n"] * 200_000}]
    pool = "import multiprocessing\ndef f(x): return x\nmultiprocessing.Pool(1).map(f, [1])"
    stubs = [
        "".join(c["source"])
        for c in load(built, FIRST, "student")["cells"]
        if c["cell_type"] == "code"
    ]
    rows = grade(
        built,
        FIRST,
        tmp_path,
        stripped=stripped,
        magics=magics,
        huge=huge,
        copied=clean | {"cells": clean["cells"] * 2},
        pool=added(clean, pool),
        spare_stubs=added(clean, *stubs, "def broken(:", "1 / 0", at=len(clean["cells"])),
        **{"Zoë O'Neil_LATE_12_34 (1)": clean},
    )
    assert [(row["score"], row["status"]) for row in rows.values()] == [("18", "graded")] * 7


def test_trouble_costs_only_the_question_it_touches(built, tmp_path, capfd):
    troubles = {
        "loop": "while True:\n        try: sum(range(10**12))\n        except BaseException: pass",
        "crash": "import os; os.abort()",
        "exit": "raise SystemExit",
        "input": "input()",
        "memory": "hoard = [np.ones(10**7) for _ in range(4)]; __import__('time').sleep(60)",
    }
    mark = "# BEGIN SOLUTION"
    notebooks = {k: changed(built, FIRST, ("embed_prompt", mark, v)) for k, v in troubles.items()}
    notebooks["cells"] = added(
        changed(
            built, FIRST, ("embed_prompt", "# END SOLUTION", "\nwhile True: print('x' * 9999)")
        ),
        *[
            "import os; os._exit(1)",
            "exit()",
            "input()",
            "import os; os.write(2, b'x' * 10**7)",
        ],
    )
    rows = grade(built, FIRST, tmp_path, "--timeout", TIMEOUT, "--memory", "250", **notebooks)
    assert {name: (row["score"], row["q4"], row["status"]) for name, row in rows.items()} == {
        "loop": ("15", "0", "graded; time limit"),
        "crash": ("15", "0", "graded; crash"),
        "exit": ("15", "0", "graded"),
        "input": ("15", "0", "graded"),
        "memory": ("15", "0", "graded; memory limit"),
        "cells": ("18", "3", "graded; crash; time limit"),
    }
    assert "--timeout" in rows["loop"]["details"] and "--memory" in rows["memory"]["details"]
    assert "xxxx" not in "".join(capfd.readouterr())


def test_feedback_repeats_no_hidden_input(built, tmp_path):
    telling = changed(
        built, FIRST, ("embed_prompt", "# BEGIN SOLUTION", "raise ValueError(x[0, 0])")
    )
    grade(built, FIRST, tmp_path, telling=telling)
    assignment = Assignment.load(built / FIRST / "autograder" / "assignment.json")
    written = "".join(
        path.read_text(encoding="utf-8") for path in tmp_path.glob("book-files/[fs]*/*")
    )
    for case in assignment.questions[3].cases:
        assert (str(case["inputs"][0][0][0]) in written) != case["hidden"]


@posix
def test_an_interrupted_run_resumes_and_grades_only_what_changed(built, tmp_path, capsys):
    clean = changed(built, FIRST)
    hand_in(tmp_path, a=clean, b=added(clean, "import time; time.sleep(99)"))
    command = [
        sys.executable,
        "-m",
        "course",
        *arguments(built, FIRST, tmp_path),
        "--timeout",
        "99",
    ]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if line.startswith("[1/2] a.ipynb: 18"))
        assert [row["status"] for row in rows_of(tmp_path).values()] == ["graded", "waiting"]
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 130
    assert grade(built, FIRST, tmp_path, b=clean)["b"]["score"] == "18"
    assert "1 to grade, 1 unchanged" in capsys.readouterr().out
    grade(built, FIRST, tmp_path)
    assert "0 to grade, 2 unchanged" in capsys.readouterr().out


@posix
def test_ctrl_c_at_the_start_and_a_progress_bar_leave_the_terminal_clean(built, tmp_path):
    hand_in(tmp_path, a=added(changed(built, FIRST), "from tqdm import tqdm; list(tqdm([1]))"))
    command = [sys.executable, "-m", "course", *arguments(built, FIRST, tmp_path)]
    with subprocess.Popen(
        command,
        cwd=ROOT,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        children = psutil.Process(process.pid).children
        # Wait until the libraries are being imported. A terminal signals the whole group.
        while not any(child.memory_info().rss > 40e6 for child in children()):
            assert process.poll() is None
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT)
        assert re.fullmatch("Stopped.*\n", process.communicate(timeout=60)[1])
    assert subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stderr == b""
    assert rows_of(tmp_path)["a"]["score"] == "18"


def test_a_student_notebook_runs_alone_in_jupyter(built, tmp_path):
    notebook = nbformat.read(built / FIRST / "student" / f"{FIRST}.ipynb", 4)
    assert f'version="{iccl.__version__}"' in notebook.cells[2].source
    notebook.cells.pop()  # the comparison with the package needs the answers
    answers = {
        "embed_prompt": "return np.c_[np.r_[x.T, [y]], np.r_[query, 0]]",
        "layer_probability": "return expit(queries @ W @ (y @ x) / len(y))",
    }
    for cell in notebook.cells:
        for function, answer in answers.items():
            if cell.source.startswith(f"def {function}("):
                cell.source = cell.source.replace("...", answer)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    printed = "".join(o.get("text", "") for cell in notebook.cells for o in cell.get("outputs", []))
    assert "q4 passes" in printed and printed.count("It returns nothing yet") == 4
    assert "Likely mistake: W is transposed" in printed


@pytest.mark.parametrize("name", MASTERS)
def test_the_comparison_with_the_package_runs(name, capsys):
    env = {}
    for section in master.read(MASTERS[name]):
        for code in section.texts("code", "ungraded"):
            exec(code.split("# Your experiment")[0], env)
    printed = [
        float(each) for each in re.findall(r"-?\d+\.?\d*(?:e-\d+)?", capsys.readouterr().out)
    ]
    half = len(printed) // 2
    ours, theirs = (
        (printed[-1:] * 3, printed[0:9:4])
        if name == "prompt-length"
        else (printed[half:], printed[:half])
    )
    assert ours and ours == pytest.approx(
        theirs, abs=0.2 if name in ("descent", "prompt-length") else 1e-6
    )


WITHOUT_LANDLOCK = """
import errno, runpy, pyseccomp
calls = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
calls.add_rule(pyseccomp.ERRNO(errno.ENOSYS), "landlock_create_ruleset")
calls.load()
runpy.run_module("course", run_name="__main__")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it stands in for an older Linux")
def test_without_landlock_the_command_refuses_and_names_a_way_on(built, tmp_path):
    hand_in(tmp_path, a=changed(built, FIRST))
    command = [sys.executable, "-c", WITHOUT_LANDLOCK, *arguments(built, FIRST, tmp_path)]
    refused = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert refused.returncode == 2 and re.search("(?s)no Landlock.*--unconfined", refused.stderr)
    subprocess.run([*command, "--unconfined"], cwd=ROOT, check=True)
    assert rows_of(tmp_path)["a"]["score"] == "18"


@posix
def test_make_clean_keeps_the_seed_and_the_builds(tmp_path):
    for name in ("assignments/seed.txt", "html/index.html", ".doctrees/page"):
        (tmp_path / "_build" / name).parent.mkdir(parents=True)
        (tmp_path / "_build" / name).touch()
    subprocess.run(["make", "-f", ROOT / "Makefile", "clean"], cwd=tmp_path, check=True)
    assert [path.name for path in (tmp_path / "_build").rglob("*")] == ["assignments", "seed.txt"]


@unwatched()
def test_a_private_master_is_used_and_flags_a_notebook_from_before_it(built, tmp_path):
    text = MASTERS[FIRST].read_text(encoding="utf-8")
    variant = text.replace("vote = y @ x / len(y)", "vote = 2 * y @ x / len(y)")
    variant = variant.replace("(3 points)", "(6 points)")
    (tmp_path / f"{FIRST}.md").write_text(variant, encoding="utf-8")
    out = tmp_path / "out"
    assert main(["build", "--masters", str(tmp_path), "--out", str(out)]) == 0
    notebooks = {"old": changed(built, FIRST), "blank": load(out, FIRST, "student")}
    rows = grade(out, FIRST, tmp_path, **notebooks, new=changed(out, FIRST))
    assert (rows["new"]["score"], rows["new"]["status"]) == ("36", "graded")
    assert (rows["old"]["score"], rows["old"]["status"]) == ("30", "graded; other version")
    assert (rows["blank"]["score"], rows["blank"]["status"]) == ("0", "graded")


def secrets(built):
    """The seed, hidden inputs, and the lines of solutions, rubrics and tests."""
    found = {SEED}
    kept = ROOT / "_build" / "assignments" / "seed.txt"
    found |= {
        seed for seed in [kept.exists() and kept.read_text().strip()] if seed and len(seed) > 12
    }
    for name, path in MASTERS.items():
        sections = master.read(path)
        private = [text for s in sections for text in s.texts("tests", "solution", "rubric")]
        for code in (text for s in sections for text in s.texts("code")):
            private += re.findall(r"(?s)# BEGIN SOLUTION(.*?)# END SOLUTION", code)
        # A hint is meant to be seen, and a short line may be anybody's.
        lines = {line.strip() for text in private for line in text.split("\n")}
        found |= {line for line in lines if len(line) > 55 and not line.startswith('"')}
        assignment = Assignment.load(built / name / "autograder" / "assignment.json")
        for case in (case for question in assignment.automatic for case in question.cases):
            found -= set(map(str.strip, case.get("observe", "").split("\n")))  # self-checks use it
            if case["hidden"]:
                found |= set(re.findall(r"\d\.\d{10,}", json.dumps(case["inputs"]))[:1])
    return found | {'"hidden":true'}


def readable(path):
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return "".join(
                archive.read(n).decode(errors="ignore")
                for n in archive.namelist()
                if n.endswith((".py", ".md", ".json", ".ipynb"))
            )
    text = re.sub(r"[A-Za-z0-9+/]{200,}", "", path.read_text(encoding="utf-8", errors="ignore"))
    if path.suffix == ".ipynb":
        return "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"]) + text
    return html.unescape(re.sub(r"<[^>]*>", "", text)) if path.suffix == ".html" else text


def leaks(paths, words):
    texts = ((path, readable(path)) for path in paths)
    return {(path.name, word) for path, text in texts for word in words if word in text}


def test_student_notebooks_hold_no_secret(built):
    words = secrets(built)
    assert sorted(path.name for path in built.glob("*/student/*")) == sorted(
        f"{n}.ipynb" for n in MASTERS
    )
    assert leaks(built.glob("*/student/*"), words | {"SOLUTION", "Rubric"}) == set()
    assert len(leaks(built.glob(f"{FIRST}/autograder/*"), words)) > 30  # so the search works


def test_the_site_links_the_student_notebooks_and_holds_no_secret(built):
    site = ROOT / os.environ.get("BUILD", "_build") / "html"
    page = (site / "chapters" / "instructors.html").read_text(encoding="utf-8")
    for name in MASTERS:
        assert f'href="../assignments/{name}.ipynb"' in page
        published = json.loads((site / "assignments" / f"{name}.ipynb").read_text(encoding="utf-8"))
        assert published["cells"][3:] == load(built, name, "student")["cells"][3:]
    binary = {".png", ".webp", ".jpg", ".woff", ".woff2", ".ttf", ".mo"}
    files = [p for p in site.rglob("*") if p.is_file() and p.suffix not in binary]
    assert not [path for path in files if "autograder" in str(path.relative_to(site))]
    assert leaks([p for p in files if "_static" not in p.parts], secrets(built)) == set()
