"""A master of three one-line questions, each built on the last, and fixtures that grade on it."""

import contextlib
import sys

import pytest

from course.assignment import Assignment
from course.build import build
from course.grading.collecting.cells import Cell
from course.grading.collecting.submissions import Submission
from course.grading.running import runner
from course.grading.running.meter import Limits
from course.grading.running.sandbox import start

QUESTION = """
## Question {number}: {name} (3 points)

```python
def {name}(x):
    # BEGIN SOLUTION
    return {solution}
    # END SOLUTION
```

```python tests
grade_values({name}, lambda rng, n: (rng.normal(size=n),), public=[dict(n=2)], hidden=[dict(n=5)])
```
"""
SOLUTIONS = {"peak": "np.max(x)", "gaps": "peak(x) - x", "spread": "np.max(gaps(x))"}
NUMPY = "import numpy as np"
PEAK, GAPS, SPREAD = (f"def {name}(x):\n    return {code}" for name, code in SOLUTIONS.items())
WRONG = "def peak(x):\n    return np.min(x)"
ENDLESS = "def peak(x):\n    while True: pass"
CHECK = 'self_check("q1")'


@contextlib.contextmanager
def unwatched():
    """As before a notebook imports iccl. From then on every call is watched, which is slow."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delitem(sys.modules, "iccl")
        yield


@pytest.fixture(scope="session")
def small_build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    text = f"# Small\n\n```python\n{NUMPY}\nshift = 12345  # SOLUTION\n```\n" + "".join(
        QUESTION.format(number=number, name=name, solution=solution)
        for number, (name, solution) in enumerate(SOLUTIONS.items(), 1)
    )
    (folder / "small.md").write_text(text, encoding="utf-8")
    build(folder / "small.md", folder, seed="any")
    return folder / "small"


@pytest.fixture(scope="session")
def small(small_build):
    return Assignment.load(small_build / "autograder" / "assignment.json")


@pytest.fixture(scope="module")
def sandbox():
    with start(unconfined=sys.platform != "linux") as started:
        yield started


@pytest.fixture
def run(small, sandbox):
    """Gives the points for each question, and the outcome."""

    def run(*sources, assignment=small, files=None, seconds=30, sandbox=sandbox, **options):
        cells = [each if isinstance(each, Cell) else Cell("code", each, []) for each in sources]
        submission = Submission("a", cells, files=files or {})
        outcome = runner.run(submission, assignment, Limits(seconds), sandbox, **options)
        return [outcome.points(each) for each in assignment.automatic], outcome

    return run
