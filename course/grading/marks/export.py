"""Write marks and feedback as a course site takes them back.

Canvas: lib/gradebook_importer.rb, and infer_comment_context_from_filename in its Assignment model.
Moodle: mod/assign/feedback/offline and file, and grade/import/csv.
"""

import json
import re
import zipfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from io import BytesIO
from itertools import zip_longest
from pathlib import PurePosixPath

from course import CourseError
from course.assignment import Assignment
from course.grading.collecting import sites, tables
from course.grading.collecting.class_list import Student
from course.grading.collecting.roster import Roster, key
from course.grading.collecting.sites import SITES
from course.grading.collecting.submissions import Submission
from course.grading.collecting.tables import Table, number, words
from course.grading.marks.grade import DOUBTS, Grading, newer_workbook, say
from course.grading.marks.gradebook import EXCUSED, STALE, Row
from course.grading.reports.feedback import feedback_name
from iccl._files import write_atomically

_UNMATCHED = {"not on roster", "ambiguous name"}
_UNSETTLED = {"waiting", "duplicate", "check marks", STALE, *_UNMATCHED}
_CLASS_LIST = {
    "canvas": "the export of Canvas's gradebook",
    "moodle": "this assignment's grading worksheet, in English,",
}
_UPLOAD = {
    "canvas": "Grades > Import, and then the assignment's Re-Upload Submissions",
    "moodle": '"Upload grading worksheet", and then "Upload multiple feedback files in a zip"',
}
#: Moodle's worksheet skips a grade of 0. It takes this one, and stores five decimals of it.
_MOODLE_ZERO = "0.000001"


@dataclass(frozen=True)
class _Mark:
    """A row that counts. ``site_id`` is what the site calls its student, if that is known."""

    row: Row
    submission: Submission
    student: Student
    site_id: str
    text: str = ""

    def listed(self, heading: str) -> str:
        """The student's entry in the class list, under a heading that fits this pattern."""
        cells = self.student.columns.items()
        return next((text for name, text in cells if re.fullmatch(heading, words(name))), "")

    @property
    def accepted(self) -> bool:
        return self.row["counts"].lower() == "yes"

    @property
    def absent(self) -> bool:
        """Whether it is a 0 for missing work, which the instructor has not confirmed."""
        return "missing" in self.row.flags and not (self.row.typed or self.accepted)


def _zipped(files: Mapping[str, bytes]) -> bytes:
    packed = BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def _plain(name: str) -> str:
    """Both sites split a file's name at underscores and look for numbers, so this has neither."""
    return "-".join(re.findall(r"[a-z]+", words(name)))[:40] or "student"


def _canvas_table(marks: list[_Mark], title: str, out_of: str) -> Table:
    # Only the heading "TITLE (ID)" or the exact title finds the assignment without asking.
    named = rf"{re.escape(words(title))} \d+"
    found = [each for each in marks[0].student.columns if re.fullmatch(named, words(each))]
    rows = [["Points Possible", "", "", "", "", out_of]]
    for mark in marks:
        # An id of the wrong kind matches nobody, and Canvas then tries the name.
        ours = "" if mark.site_id else mark.student.id
        sis = tables.plain_id(mark.listed("sis user id")) or ours
        login, section = mark.listed("sis login id"), mark.listed("section")
        rows.append([mark.student.name, mark.site_id, sis, login, section, mark.text])
    heading = found[0] if len(found) == 1 else title
    return Table(["Student", "ID", "SIS User ID", "SIS Login ID", "Section", heading], rows)


def _canvas_file(mark: _Mark, text: str) -> dict[str, bytes]:
    """Canvas hangs it on the student's own file and gives it that name, so it is of that kind."""
    said = sites.origin(mark.submission.name)
    if not (said and said.attempt and (said.site, said.id) == ("canvas", mark.site_id)):
        return {}
    stem = f"{_plain(mark.student.name)}_{mark.site_id}_{said.attempt}_feedback"
    kind = PurePosixPath(said.entry).suffix.lower()
    if kind.startswith(".zip"):
        return {f"{stem}.zip": _zipped({"feedback.txt": text.encode()})}
    if not (kind.startswith(".ipynb") or mark.submission.cells):
        return {}
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    source = f"{fence}text\n{text.rstrip()}\n{fence}".splitlines(keepends=True)
    cells = [{"cell_type": "markdown", "metadata": {}, "source": source}]
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    return {f"{stem}.ipynb": json.dumps(notebook, indent=1, ensure_ascii=False).encode()}


def _moodle_table(marks: list[_Mark], title: str, out_of: str) -> Table:
    theirs = marks[0].listed("maximum grade")
    if number(theirs) not in (None, number(out_of)):
        raise CourseError(
            f"Moodle marks this out of {theirs}, and the gradebook out of {out_of}. "
            f"Give --out-of {theirs}, or change it in Moodle and give a new worksheet as --roster."
        )
    # Moodle passes over a mark that was changed there after this time.
    now = datetime.now(UTC).isoformat(timespec="seconds")
    header = ["Identifier", "Full name", "Grade", "Maximum Grade", "Last modified (grade)"]
    rows = []
    for mark in marks:
        grade = _MOODLE_ZERO if mark.text == "0" else mark.text
        rows.append([f"Participant {mark.site_id}", mark.student.name, grade, out_of, now])
    # The gradebook's own import gives a row with no address to the student in the row above.
    if all(emails := [mark.listed("e ?mail( address)?") for mark in marks]):
        header.append("Email address")
        rows = [[*row, email] for row, email in zip(rows, emails, strict=True)]
    return Table(header, rows)


def _moodle_file(mark: _Mark, text: str) -> dict[str, bytes]:
    name, given = mark.student.name, mark.site_id
    if sites.moodle_group(mark.student.columns):  # only the download has the group's number
        if mark.submission.site != "moodle":
            return {}
        name, given = mark.submission.owner, mark.submission.site_id
    return {f"{_plain(name)}_{given}_assignsubmission_file_/feedback.txt": text.encode()}


_WRITERS = {"canvas": (_canvas_table, _canvas_file), "moodle": (_moodle_table, _moodle_file)}


def _marks(grading: Grading, site: str) -> list[_Mark]:
    students = {each.id: each for each in grading.roster.students}
    marks, by_group = [], {}
    for row, entry in zip_longest(grading.rows, grading.entries):
        if not row.counts:
            continue
        work = entry.submission if entry else Submission("")
        student = students.get(row["student_id"], Student("", work.owner or work.name, []))
        # A Moodle folder that does not bear the student's name may have a group's number.
        theirs = SITES[site].personal or student in grading.roster.match(work.owner)
        sent_by = work.site_id if work.site == site and theirs else ""
        site_id = SITES[site].id_in(student.columns) or sent_by
        mark = _Mark(row, work, student, site_id)
        group = key(sites.moodle_group(student.columns))
        if group and work.site == "moodle" and group == key(work.owner):
            by_group[group] = mark
        elif mark.absent and (shared := by_group.get(group)):  # the missing rows come last
            status = f"{shared.row['status']}; the group's mark"
            row = Row(shared.row, student_id=student.id, name=student.name, status=status)
            mark = replace(mark, row=row, submission=shared.submission)
        marks.append(mark)
    return marks


def _doubt(mark: _Mark, assignment: Assignment) -> str:
    """Why a row's total is not yet the student's mark."""
    row, status = mark.row, mark.row.flags
    if _UNSETTLED & set(status):
        return f"{row['status']}. {row['details']}"
    if not row["total"]:
        unmarked = [q.name for q in assignment.questions if not row[q.name]]
        return f"no mark for {', '.join(unmarked)}. {row['details']}"
    overruled = row.typed - {q.name for q in assignment.manual}
    in_doubt = row["score"] != row["max_score"] and any(f.startswith(DOUBTS) for f in status)
    unjudged = (in_doubt and not overruled) or (mark.submission.problem and not row.typed)
    if unjudged and not mark.accepted:
        advice = f"To accept its total of {row['total']}, type yes under counts."
        return f"{row['status']}. {row['details']} {advice}"
    return ""


def _doubtful_zeros(marks: list[_Mark], rows: list[Row], roster: Roster) -> dict[str, str]:
    """By student's id: why a missing student may have handed in after all."""
    unused = [row for row in rows if not row.counts and row["counts"].lower() != "no"]
    reasons = {row["student_id"]: "another row has their work or marks." for row in unused}
    for_all = ""
    for mark in marks:
        work, student = mark.submission, mark.student
        for signer in roster.match(work.signature):
            reasons[signer.id] = f"{work.name} bears their name."
        if _UNMATCHED & set(mark.row.flags):
            for_all = "a file that matches nobody may be theirs."
        # Canvas gives a member's mark to the whole group, so a 0 could replace the real one.
        named = work.site == "canvas" and work.owner and student.name
        if named and student not in roster.match(work.owner):
            for_all = for_all or f"{work.name} is under another name, perhaps their group's."
    return {each.id: reasons.get(each.id, for_all) for each in roster.students}


def _obstacle(mark: _Mark, site: str, site_ids: Counter[str], names: Counter[str]) -> str:
    """Why a mark might reach the wrong student. The counts are of the whole class."""
    work, name, class_list = mark.submission, key(mark.student.name), _CLASS_LIST[site]
    if mark.site_id and site_ids[mark.site_id] > 1:
        return f"another row has the site's id {mark.site_id} too. Check their student_id."
    named = work.site == site == "moodle" and key(work.owner) == name
    if named and work.site_id != mark.site_id and not mark.accepted:
        return (
            f"their number is {work.site_id} in the download, and {mark.site_id} on the class "
            f"list. Give {class_list} as --roster, or type yes under counts."
        )
    by_name = site == "canvas" and mark.student.id and names[name] == 1
    if not (mark.site_id or by_name):
        return f"the site's id for this student is not known. Give {class_list} as --roster."
    if mark.row["total"].upper() == EXCUSED and site == "moodle":
        return "excused, which must be entered on the site."
    return ""


def _note(mark: _Mark) -> str:
    """What the instructor should know of a mark that does go out."""
    notes = [flag for flag in mark.row.flags if flag != "graded"]
    if mark.row.penalty and "total" not in mark.row.typed:
        notes.append(f"penalty {mark.row.penalty:g}")
    if not mark.site_id:
        notes.append("matched on the site by student_id or name")
    return "; ".join(filter(None, [*notes, mark.row["details"].removesuffix(".")]))


def _settled(grading: Grading, site: str) -> tuple[list[_Mark], list[str]]:
    """The marks that can go out, and a line for each student who is left out."""
    marks, ready, left_out = _marks(grading, site), [], []
    zeros = _doubtful_zeros(marks, grading.rows, grading.roster)
    site_ids = Counter(mark.site_id for mark in marks)
    names = Counter(key(mark.student.name) for mark in marks)
    for mark in marks:
        reason = _doubt(mark, grading.assignment) or _obstacle(mark, site, site_ids, names)
        if mark.absent and (doubt := zeros[mark.student.id]):
            reason = f"missing, but {doubt} Type their total, or give --skip-missing."
        if mark.absent and grading.options.skip_missing:
            say(f"Note: {mark.row.label} gets no mark: missing.")
        elif reason:
            left_out.append(f"{mark.row.label}: {reason}")
        else:
            ready.append(mark)
    for row in grading.rows:
        if not row["record"] and row["student_id"]:
            advice = "Put the student on the roster, and the marks in the row that this gives."
            left_out.append(f"{row.label}: a row that was added by hand. {advice}")
    return ready, left_out


def export(grading: Grading, site: str) -> int:
    """Add up the gradebook, and write the settled marks and their feedback for ``site``.

    Return how many are not settled. These get no line, as Canvas takes a blank to erase a mark.
    """
    title, out_of = grading.options.title or grading.assignment.name, grading.options.out_of
    table, packed = grading.files / site / "marks.csv", grading.files / site / "feedback.zip"
    for earlier in (table, packed):  # so that a refusal leaves nothing out of date to upload
        earlier.unlink(missing_ok=True)
    if copy := newer_workbook(grading.out):
        raise CourseError(
            f"{copy} is newer than {grading.out}, and its marks are not read. "
            f"Save it as CSV over {grading.out}, or move it away."
        )
    grading.update()
    settled, left_out = _settled(grading, site)
    most = grading.assignment.points
    (as_table, as_file), scale = _WRITERS[site], out_of or most
    ready, files = [], dict[str, bytes]()
    for mark in settled:
        total = number(mark.row["total"])
        text = EXCUSED if total is None else f"{round(total * scale / most, 2):g}"
        ready.append(replace(mark, text=text))
        if note := _note(mark):
            say(f"Note: {mark.row.label} gets {text}: {note}.")
        if feedback := grading.feedback.get(mark.submission.name):
            feedback += f"\nOn the course site: {text} / {out_of:g}\n" if out_of else ""
            if found := as_file(mark, feedback):
                files |= found
            else:
                path = grading.files / "feedback" / feedback_name(mark.submission.name)
                say(f"Note: send {path} to {mark.student.name} yourself.")
    for line in left_out:
        say(f"Left out {line}".strip())
    if not ready:
        raise CourseError("no mark is ready to upload.")

    tables.write(table, as_table(ready, title, f"{scale:g}"))
    print(f"Wrote {table}: {len(ready)} marks out of {scale:g}; {len(left_out)} still to settle.")
    if files:
        write_atomically(packed, _zipped(files))
        print(f"Wrote {packed}: feedback for {len(files)}.")
    print(f"On the site it must be worth {scale:g} points. There, use {_UPLOAD[site]}.")
    return len(left_out)
