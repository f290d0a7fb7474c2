"""What one run of the grader leaves for the next."""

import json
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from course import CourseError, checks
from course.assignment import Assignment, digest
from course.grading.collecting.submissions import Submission
from course.grading.marks.gradebook import FORMAT, row_key
from course.grading.running.meter import Limits
from course.grading.running.outcome import Outcome
from course.grading.running.runner import ENGINE
from iccl._files import check_format, write_atomically


def load(path: Path) -> dict[str, Any]:
    """A file of the state, which is empty if it is absent."""
    try:
        stored = json.loads(path.read_bytes())
        version = int(stored["format"])
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, TypeError):
        raise CourseError(
            f"{path} is damaged. Delete it, and grade again with your --roster and --penalty."
        ) from None
    check_format(path, version, FORMAT)
    return stored


def store(path: Path, **content: Any) -> None:
    write_atomically(path, json.dumps({"format": FORMAT, **content}))


class Results:
    """The outcome of each submission, kept so that it runs again only if something has changed."""

    def __init__(self, folder: Path, assignment: Assignment) -> None:
        self.folder = folder
        cases = [(q.name, q.cases, q.code) for q in assignment.automatic]
        checker = Path(checks.__file__).read_text(encoding="utf-8")
        self.tests = digest(cases, assignment.ungraded, checker, ENGINE)

    def _path(self, submission: Submission) -> Path:
        return self.folder / f"{row_key(submission.name)}.json"

    def get(self, submission: Submission, limits: Limits | None) -> tuple[Outcome | None, Limits]:
        """The outcome if it still holds, and the limits: those given, or else its last run's."""
        try:
            stored = load(self._path(submission))
        except CourseError:  # running it again mends that
            stored = {}
        last_limits = Limits(**stored.get("limits", {}))
        limits = limits or last_limits
        if (stored.get("contents"), stored.get("tests")) != (submission.contents, self.tests):
            return None, limits
        outcome = Outcome(**stored["outcome"])
        installed = any(name.isidentifier() and find_spec(name) for name in outcome.missing)
        other_limits = outcome.incidents and limits != last_limits
        return None if installed or other_limits else outcome, limits

    def put(self, submission: Submission, limits: Limits, outcome: Outcome) -> None:
        known = {"contents": submission.contents, "tests": self.tests, "limits": asdict(limits)}
        store(self._path(submission), **known, outcome=asdict(outcome))
