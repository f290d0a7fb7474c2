"""What the build tells the graders about an assignment, stored as assignment.json."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from course import PROJECT, CourseError, checks

FORMAT = 2
BUILT = PROJECT / "_build" / "assignments"


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Question:
    """An automatic question has cases. One that is marked by hand has a rubric.

    ``code`` is the master's code from the last automatic question to this one.
    """

    name: str
    heading: str
    points: float
    cases: list[dict[str, Any]]
    prompt: str
    rubric: str
    solution: str
    code: str = ""


@dataclass(frozen=True)
class Assignment:
    """``handed_out`` is the text of the student notebook's cells; no grader runs ``ungraded``."""

    name: str
    questions: list[Question]
    headings: list[str]
    handed_out: list[str]
    ungraded: list[str]
    master: str
    master_digest: str

    @property
    def automatic(self) -> list[Question]:
        return [question for question in self.questions if question.cases]

    @property
    def manual(self) -> list[Question]:
        return [question for question in self.questions if not question.cases]

    @property
    def points(self) -> float:
        return sum(question.points for question in self.questions)

    @property
    def automatic_points(self) -> float:
        return sum(question.points for question in self.automatic)

    @property
    def tested(self) -> set[str]:
        """The names that a student must define."""
        return checks.names([case for question in self.questions for case in question.cases])

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)})

    @classmethod
    def load(cls, path: Path) -> "Assignment":
        try:
            stored = json.loads(path.read_text(encoding="utf-8"))
            if stored.pop("format") == FORMAT:
                return cls(**stored | {"questions": [Question(**q) for q in stored["questions"]]})
        except (ValueError, KeyError, TypeError):
            pass
        raise CourseError(f"{path} is damaged or from another release. Build the assignment again.")
