"""Feedback for a student, in plain text. Every number in it adds up, or is said not to be final."""

import re

from course.assignment import Assignment, Question, digest
from course.grading.collecting.submissions import Submission
from course.grading.collecting.tables import number
from course.grading.marks.gradebook import EXCUSED, STALE, Row, same
from course.grading.running.outcome import Outcome

Marks = dict[str, float | None]
_CHECKING = "being checked by your instructor"


def file_stem(submission: str) -> str:
    """A name that is safe on any system, and is this submission's alone."""
    readable = re.sub(r"[^\w-]+", "_", submission.removesuffix(".ipynb")).strip("_-")
    return f"{readable[:50] or 'submission'}-{digest(submission)[:6]}"


def feedback_name(submission: str) -> str:
    return f"{file_stem(submission)}.txt"


def _being_checked(row: Row) -> bool:
    return bool({"check marks", STALE} & set(row.flags))


def _sum(marks: Marks, questions: list[Question]) -> float | None:
    points = [marks[question.name] for question in questions]
    return None if None in points else sum(filter(None, points))


def _summary(row: Row, marks: Marks, assignment: Assignment) -> list[str]:
    """The sums of a row whose entries are all valid."""
    score, most = number(row["score"]) or 0, assignment.points
    automatic = assignment.automatic_points
    added, written = _sum(marks, assignment.automatic), _sum(marks, assignment.manual)
    lines = [f"Automatic points: {score:g} / {automatic:g}"]
    if added is not None and not same(score, added):
        lines[0] += f", adjusted by your instructor from {added:g}"
    if assignment.manual and written is not None:
        lines.append(f"Written answers: {written:g} / {most - automatic:g}")
    if row["total"].upper() == EXCUSED:
        return [*lines, "Total: excused"]
    total, off = number(row["total"]), row.penalty
    earned = None if written is None else score + written
    if total is not None and (earned is None or not same(total, max(earned - off, 0))):
        return [*lines, f"Total: {total:g} / {most:g}, set by your instructor in place of the sum"]
    if off:
        floor = ", but a total is never below 0" if earned is not None and off > earned else ""
        lines.append(f"Penalty: {off:g} off the total{floor}")
    return [*lines, "Total: not complete yet" if total is None else f"Total: {total:g} / {most:g}"]


def _heading(question: Question, submission: Submission) -> str:
    """That of the question which this one replaced, if the notebook still has it."""
    earlier = question.cases[0].get("instead", {}).get("heading") if question.cases else None
    kept = earlier and any(earlier in cell.source for cell in submission.cells)
    return earlier if earlier and kept else question.heading


def _question(question: Question, row: Row, mark: float | None, outcome: Outcome) -> list[str]:
    """A question's points, and what its tests found if they ran."""
    tested = outcome.points(question) if question.cases and outcome.failures else None
    if mark is None and _being_checked(row):
        points = _CHECKING
    elif mark is None:
        points = "not marked separately" if row["total"] else "not marked yet"
    else:
        points = f"{mark:g} / {question.points:g}"
        if tested is not None and not same(mark, tested):
            points += f", adjusted by your instructor from the {tested:g} that the tests gave"
        elif tested is None and question.cases and question.name in row.typed:
            points += ", given by your instructor"
    if tested is None:
        return [f"Points: {points}"]
    lines = [f"Points: {points}", *outcome.hidden_tests(question)]
    if failure := outcome.self_check(question):
        free = ", which cost no points" if same(mark, question.points) else ""
        lines += [f"The self-check failed{free}.", *(f"  {line}" for line in failure.split("\n"))]
    return lines


def _trouble(row: Row, outcome: Outcome) -> list[str]:
    lines = outcome.trouble()
    if "other version" in row.flags:
        lines.append("Your notebook was handed out with other questions than these tests are for.")
    if "code in text" in row.flags:
        lines.append("Some of your code is in a Markdown or raw cell.")
    if lines and same(number(row["score"]), number(row["max_score"])):
        lines.append("None of this cost you automatic points.")
    title = "Trouble in running the notebook (cells are counted from the top)"
    return ["", title, *(f"  {line}" for line in lines)] if lines else []


def feedback_text(
    row: Row, submission: Submission, outcome: Outcome, assignment: Assignment
) -> str:
    """Plain text for the student. Of the hidden tests it tells only how many passed."""
    late, problem = " (late)" if "late" in row.flags else "", submission.problem
    lines = [f"Feedback on {assignment.name}", f"Submission: {submission.name}{late}"]
    if row["name"]:
        lines.append(f"Student: {row['name']} ({row['student_id']})")
    marks: Marks = {question.name: None for question in assignment.questions}
    if _being_checked(row):
        lines.append(f"Total: {_CHECKING}")
    else:
        marks = {name: number(row[name] or ("0" if problem else "")) for name in marks}
        lines += _summary(row, marks, assignment)
    if row["comment"]:
        lines.append(f"Comment: {row['comment']}")
    if problem and not row.typed:
        return "\n".join([*lines, "", f"This could not be graded: {problem}.", ""])
    if problem:
        lines += ["", f"The tests could not run ({problem}), so it is marked by hand."]
    for question in assignment.questions:
        # Where only a sum was typed for a file that did not run, zeros would belie it.
        if not problem or question.name in row.typed or not row.typed & {"score", "total"}:
            lines += ["", _heading(question, submission)]
            lines += [f"  {e}" for e in _question(question, row, marks[question.name], outcome)]
    return "\n".join([*lines, *_trouble(row, outcome), ""])
