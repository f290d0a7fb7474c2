import json
import re
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import Mock

import pytest

from course.__main__ import main
from course.assignment import Assignment, Question
from course.grading.collecting import class_list
from course.grading.collecting.roster import Roster
from course.grading.reports import pages
from course.grading.running import runner
from course.grading.running.outcome import Outcome
from tests.course import classroom
from tests.course.classroom import A, B, type_in
from tests.course.small import run, sandbox, small, small_build  # noqa: F401 (fixtures)

CANVAS = """Student,ID,SIS User ID,SIS Login ID,Section
    Points Possible,,,,
"Lovelace, Ada",501,00123,alovelace,A
"Noether, Émmy",502,00124,enoether,A
"Lee, Ann",503,00125,alee,A
"Lee, Mary Ann",504,00126,mlee,A
"Lee, Ann",505,00127,alee2,B
"""


@pytest.fixture
def listed(tmp_path):
    """A class list as Canvas exports it, saved as roster.csv."""
    (tmp_path / "roster.csv").write_text(CANVAS, encoding="utf-8")
    return Roster(class_list.read(tmp_path / "roster.csv"))


@pytest.fixture
def toy():
    """Two automatic questions and a written one, made without a master."""

    def question(number, function=None):
        cases = [{"function": function, "hidden": True, "points": 3}] if function else []
        heading = f"Question {number}: Part {number} (3 points)"
        return Question(f"q{number}", heading, 3, cases, f"## {heading}", "- Right: 3", "")

    questions = [question(1, "first"), question(2, "second"), question(3)]
    handed_out = [q.prompt for q in questions] + ["_Type your answer here, replacing this text._"]
    return Assignment("toy", questions, [q.heading for q in questions], handed_out, [], "", "")


@pytest.fixture(scope="session")
def notebook():
    """The JSON of a notebook with these cells. One that starts with "md:" is Markdown."""

    def make(*sources):
        cells = [
            {
                "cell_type": "markdown" if source.startswith("md:") else "code",
                "source": source.removeprefix("md:").splitlines(keepends=True),
            }
            for source in sources
        ]
        return json.dumps({"cells": cells}, indent=1, ensure_ascii=False)

    return make


@pytest.fixture
def runs(monkeypatch):
    """The runs so far. A notebook passes, unless its code says "return 0" or imports something."""
    seen = []

    def stand_in(submission, assignment, limits, started):
        seen.append(submission.name)
        code = submission.cells[0].source + submission.cells[1].source
        slow = "slow" in code and limits.seconds < 60
        return Outcome(
            {"q1/0": None, "q2/0": "" if "return 0" in code or slow else None},
            incidents=["time limit"] if slow else [],
            missing=[name for name in re.findall(r"import (\w+)", code) if not Path(name).exists()],
            disputed=["q2"] if "cuda" in code else [],
        )

    monkeypatch.setattr(runner, "run", stand_in)
    monkeypatch.setattr("course.grading.running.sandbox.start", lambda **_: nullcontext(Mock()))
    return seen


@pytest.fixture
def course(tmp_path, monkeypatch, toy, runs):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pages, "find_spec", lambda name: None)  # no copy of MathJax
    Path("built/toy/autograder").mkdir(parents=True)
    Path("built/toy/autograder/assignment.json").write_text(toy.to_json())
    Path("class.csv").write_text(classroom.CANVAS)
    return lambda verb, *rest: main([verb, "toy", *rest, "--assignments", "built"])


@pytest.fixture
def hand_in(toy, notebook):
    def write(path, answer="", code="", name=""):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        cells = [f"md:Name: {name}", f"def first(): ...\n{code}", f"md:{toy.manual[0].prompt}"]
        text = notebook(*cells, f"md:{answer or 'Answer in ' + Path(path).name[:8]}")
        Path(path).write_text(text, encoding="utf-8")

    return write


@pytest.fixture
def marked(course, hand_in):
    """A and B have handed in and been marked, and C is missing."""
    hand_in(f"in/{A}", "Answer of A")
    hand_in(f"in/{B}", "Answer of B", "return 0")
    assert course("grade", "in", "--roster", "class.csv") == 0
    type_in({A: {"q3": "2.5", "comment": "``` <b>Good</b>"}, B: {"q3": "1"}})
