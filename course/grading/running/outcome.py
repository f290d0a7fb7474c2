"""What came of running a notebook, in points and in words for its student."""

from dataclasses import dataclass, field

from course.assignment import Question
from course.checks import Case

# A hidden test's own message is never told, so this may be the only word of a limit.
_INCIDENTS = {
    "time limit": "Some of your code was stopped at the time limit.",
    "memory limit": "Some of your code was stopped at the memory limit.",
    "disk limit": "Some of your code was stopped at the limit on files.",
    "crash": "Some of your code crashed Python.",
}


@dataclass
class Outcome:
    """Keys are a case's "question/index" or a cell's number.

    A failure is None for a case that passed, and empty for a hidden one that did not.
    ``printed`` is a cell's output and its last value. ``missing`` names the packages that the
    notebook needed and the grader lacks. ``carried`` lists, for a question, the faulty functions
    of earlier questions that were replaced by the master's, so that it did not pay for them.
    ``disputed`` lists the questions whose self-check passed in the saved notebook and fails here.
    """

    failures: dict[str, str | None] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    plots: dict[str, list[str]] = field(default_factory=dict)
    incidents: list[str] = field(default_factory=list)
    printed: dict[str, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    carried: dict[str, list[str]] = field(default_factory=dict)
    disputed: list[str] = field(default_factory=list)

    def _results(self, question: Question) -> list[tuple[Case, str | None]]:
        return [(c, self.failures[f"{question.name}/{i}"]) for i, c in enumerate(question.cases)]

    def points(self, question: Question) -> float:
        return sum(case["points"] for case, failure in self._results(question) if failure is None)

    def self_check(self, question: Question) -> str:
        """Why the question's self-check failed; nothing if it passed."""
        public = (failure for case, failure in self._results(question) if not case["hidden"])
        return next(filter(None, public), "")

    def hidden_tests(self, question: Question) -> list[str]:
        """How many passed, and with whose functions."""
        failures = [failure for case, failure in self._results(question) if case["hidden"]]
        lines = [f"Hidden tests passed: {failures.count(None)} of {len(failures)}"]
        if names := self.carried.get(question.name):
            lines.append(
                f"Tested with a correct {' and '.join(names)} in place of yours, "
                "so that a mistake costs you only once."
            )
        return lines

    def trouble(self) -> list[str]:
        """What went wrong in running the notebook."""
        lines = [f"The grader lacks the package {name}." for name in self.missing]
        lines += [
            f"{name} passed its self-check in your saved notebook, but not here. It may need a "
            "GPU, a cell that you changed or deleted, or a file that you did not hand in."
            for name in self.disputed
        ]
        lines += [f"Cell {cell}: {self.errors[cell]}" for cell in sorted(self.errors, key=int)]
        return lines + [_INCIDENTS[incident] for incident in self.incidents]
