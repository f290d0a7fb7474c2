"""The gradebook: a CSV file that the grader and the instructor both write in.

Each row's last column, ``record``, notes what the grader put in that row. A cell that differs from
it was edited by hand, and is kept. So the file needs nothing beside it to keep its marks, and an
older copy saved over it does no harm.
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from course import CourseError
from course.assignment import Assignment, digest
from course.grading.collecting import attempts, tables
from course.grading.collecting.attempts import Entry
from course.grading.collecting.class_list import Student
from course.grading.collecting.roster import Roster, key
from course.grading.collecting.submissions import Submission
from course.grading.collecting.tables import Table, is_rounded, number, words
from iccl._files import check_format

FORMAT = 2
EXCUSED = "EX"
STALE = "changed since marked"
#: Flags that come from the other rows and the hand entries, and not from running the file.
_DERIVED = {STALE, "check marks", "late", "not on roster", "ambiguous name", *attempts.FLAGS}


def row_key(name: str) -> str:
    return digest(name)[:12]


def _id_stamp(student_id: str) -> str:
    return digest(key(student_id))[:6]


def same(a: float | None, b: float | None) -> bool:
    return a is not None and b is not None and abs(a - b) < 0.006  # a sheet may show two decimals


def _points_off(text: str, out_of: float) -> float | None:
    amount = number(text.strip().removesuffix("%") or "0")
    return amount * out_of / 100 if amount and text.strip().endswith("%") else amount


class Row(dict[str, str]):
    """A row's cells, by column. A column that it lacks reads as empty."""

    def __missing__(self, column: str) -> str:
        return ""

    @property
    def record(self) -> dict[str, str]:
        return dict(item.partition("=")[::2] for item in self["record"].split())

    @property
    def flags(self) -> list[str]:
        return [flag.strip() for flag in self["status"].split(";") if flag.strip()]

    @property
    def counts(self) -> bool:
        """Whether it speaks for its student. One that was added by hand does not."""
        return bool(self.record) and not {"superseded", "ignored", "old row"} & set(self.flags)

    @property
    def label(self) -> str:
        student = f"{self['name']} ({self['student_id']})" if self["student_id"] else ""
        return ", ".join(filter(None, [student.strip(), self["submission"]]))

    @property
    def typed(self) -> set[str]:
        """The marks and sums that were typed into it, as of its last update."""
        return {name for name, value in self.record.items() if value == "hand"} - {"id", "penalty"}

    @property
    def penalty(self) -> float:
        """The points that its penalty takes off. A percentage is of the points possible."""
        return _points_off(self["penalty"], number(self["max_total"]) or 0) or 0


class Gradebook:
    """The file as it stands on disk, and how to bring it up to date."""

    def __init__(
        self,
        path: Path,
        assignment: Assignment,
        roster: Roster,
        *,
        penalty: str = "",
        encoding: str | None = None,
    ) -> None:
        self.path, self.assignment, self.roster = path, assignment, roster
        self.most = {question.name: question.points for question in assignment.questions}
        self.most |= dict.fromkeys(["penalty", "total"], assignment.points)
        self.most["score"] = assignment.automatic_points
        self.late_penalty = _points_off(penalty, self.most["total"])
        if self.late_penalty is None or not 0 <= self.late_penalty <= self.most["total"]:
            raise CourseError(
                f"the penalty {penalty!r} must be points from 0 to {self.most['total']:g}, "
                "or a percentage such as 10%."
            )
        self.automatic = [question.name for question in assignment.automatic]
        self.manual = [question.name for question in assignment.manual]
        student = ["student_id", "name"] if roster.students else []
        self.columns = [
            *["submission", *student, "score", "max_score"],
            *["status", *(question.name for question in assignment.questions)],
            *["penalty", "total", "max_total", "comment", "counts", "details"],
        ]
        self.own: list[str] = []  # the columns that the instructor added
        self.delimiter, self.encoding = ",", "utf-8"
        self.old: list[Row] = []
        if path.exists() and path.stat().st_size:
            self._read(None if "utf" in (encoding or "").lower() else encoding)

    def _read(self, encoding: str | None) -> None:
        known = {words(name): name for name in [*self.columns, "record"]}
        table = tables.read(
            self.path, lambda header: len(set(map(words, header)) & set(known)), encoding=encoding
        )
        header = [known.get(words(cell), cell) for cell in table.header] if table else []
        if table is None or not {"submission", "status"} <= set(header):
            raise CourseError(
                f"{self.path} is not a gradebook: it has no columns 'submission' and 'status'. "
                "Put its header back, or choose another --gradebook."
            )
        records = [Row(zip(header, row, strict=True)).record for row in table.rows]
        format_1 = {record.get("format") for record in records if record} == {"1"}
        for index, name in enumerate(header):
            if format_1 and name in ("penalty", "counts"):
                name = header[index] = f"{table.header[index]} (yours)"
            if name in header[:index] or (not name and any(row[index] for row in table.rows)):
                header[index] = f"{name or 'column'} ({index + 1})"
        self.own = [name for name in header if name and name not in known.values()]
        self.delimiter, self.encoding = table.delimiter, table.encoding
        self.old = [Row(zip(header, row, strict=True)) for row in table.rows]
        for row, record in zip(self.old, records, strict=True):
            if "student_id" in row and self.roster.students:
                row["student_id"] = tables.plain_id(row["student_id"])
            if lost := [n for n in self.most if record.get(n) == "hand" and n not in header]:
                raise CourseError(f"{self.path} has lost its column {lost[0]!r}. Put it back.")
            check_format(self.path, int(number(record.get("format", "1")) or 0), FORMAT)
            if record.get("assignment", self.assignment.name) != self.assignment.name:
                raise CourseError(
                    f"{self.path} is the gradebook of {record['assignment']}. "
                    "Choose another --gradebook."
                )

    def misread(self) -> list[str]:
        """The entries whose letters depend on a guess at the file's encoding."""
        typed = [row[name] for row in self.old for name in ["comment", *self.own]]
        return [] if "utf" in self.encoding else [t for t in [*typed, *self.own] if not t.isascii()]

    def lacks(self, earlier: "Gradebook") -> list[Row]:
        """The rows of an earlier state that count and hold entries, and are not in this one."""
        known = {row.record.get("row") for row in self.old}
        gone = [row for row in earlier.old if row.record.get("row") not in known]
        return [row for row in gone if row.counts and earlier._by_hand(row)]

    def _format(self, value: float) -> str:
        text = f"{round(value, 4):g}"
        return text.replace(".", ",") if self.delimiter == ";" else text

    def _by_hand(self, old: Row) -> dict[str, str]:
        """The cells of a row that the instructor filled in or changed."""
        record = old.record
        hand = {name: old[name] for name in [*self.manual, "comment", "counts", *self.own]}
        sums = {"score": self.automatic, "total": ["score", *self.manual]}
        for name in [*self.automatic, "penalty", *sums]:
            value, written = number(old[name]), record.get(name, "")
            parts = sum(number(old[part]) or 0 for part in sums.get(name, []))
            parts = max(parts - old.penalty, 0) if name == "total" else parts
            summed = name in sums and written != "hand" and same(value, parts)
            if not (same(value, number(written)) or summed):
                hand[name] = old[name]
        typed = old["student_id"]
        if self.roster.students and _id_stamp(typed) != record.get("id") and not is_rounded(typed):
            hand["student_id"] = typed
        return {name: text for name, text in hand.items() if text}

    def recorded(self, names: list[str]) -> list[Entry]:
        """The submissions as their rows alone describe them, for when the files are gone.

        ``names`` are true spellings, which a spreadsheet's encoding may have spoilt.
        """
        entries, spelt = [], {row_key(name): name for name in names}
        for row in self.old:
            if row["submission"] and (record := row.record) and "old row" not in row.flags:
                status = [flag for flag in row.flags if flag not in _DERIVED] or ["graded"]
                problem = "" if status[0] in ("graded", "waiting") else status[0]
                name = spelt.get(record.get("row", ""), row["submission"])
                file, late = record.get("file", ""), "late" in row.flags
                found = Submission(name, fingerprint=file, problem=problem, late=late)
                points = {q: number(record.get(q, "")) for q in self.automatic}
                known = {q: value for q, value in points.items() if value is not None}
                entries.append(Entry(found, status, known))
        return entries

    def _student(self, work: Submission, old: Row, typed: bool) -> tuple[Student | None, str, str]:
        """Whose a submission is; or else a flag and what to do. Its id may have been ``typed``."""
        found = [] if typed else self.roster.whose(work)
        # Once the file is gone, only its row remembers the name that was written inside it.
        by_row = old["student_id"] and (typed or (len(found) != 1 and not work.cells))
        if by_row and (student := self.roster.with_id(old["student_id"])):
            found = [student]
        sole = found[0] if len(found) == 1 else None
        other = sole and not typed and self.roster.other_id(work, sole)
        if sole and not other:
            return sole, "", ""
        if found:
            choices = " or ".join(f"{each.name} ({each.id})" for each in found)
            choices += f", but bears the id {other}" if other else ""
            return None, "ambiguous name", f"It may be {choices}. Type its student_id."
        return None, "not on roster", "Type its student_id, or no under counts."

    def _mistyped(self, hand: dict[str, str]) -> dict[str, str]:
        """What is wrong with each entry that cannot be used."""
        wrong = {}
        for name in filter(hand.get, self.most):
            text, most = hand[name], self.most[name]
            mark = _points_off(text, most) if name == "penalty" else number(text)
            excused = name == "total" and text.upper() == EXCUSED
            if not excused and (mark is None or not 0 <= mark <= most):
                wrong[name] = f"{name} is {text!r}, not a mark from 0 to {most:g}."
        if hand.get("counts", "yes").lower() not in ("yes", "no"):
            wrong["counts"] = f"counts is {hand['counts']!r}, not yes or no."
        return wrong

    def _row(self, entry: Entry, old: Row, student: Student | None = None) -> Row:
        submission, hand, before = entry.submission, self._by_hand(old), old.record
        points = dict(entry.points)
        if submission.late and self.late_penalty:
            points["penalty"] = self.late_penalty
        if not before:  # its record was deleted, so only a difference from today's result counts
            fresh = points | {"score": sum(entry.points.values())}
            hand = {k: text for k, text in hand.items() if not same(number(text), fresh.get(k))}
        status, details = [*entry.status, "late" if submission.late else ""], [submission.details]
        if self.roster.students and student is None:
            student, flag, advice = self._student(submission, old, "student_id" in hand)
            status, details = [*status, flag], [*details, advice]
        row = Row({name: self._format(value) for name, value in points.items()} | hand)
        row["submission"] = submission.name
        row |= {f"max_{name}": self._format(self.most[name]) for name in ("score", "total")}
        if student:
            row |= {"student_id": student.id, "name": student.name}
        if wrong := self._mistyped(hand):
            status, details = [*status, "check marks"], [*details, *wrong.values()]

        computed = [*self.automatic, "score", "total"]
        file = submission.fingerprint[:8]
        marked = {name: number(hand[name]) for name in [*computed, *self.manual] if name in hand}
        unresolved = before.get("stale") == digest(marked)[:6] and STALE in old.flags
        if stale := bool(marked) and ((before.get("file") or file) != file or unresolved):
            status.append(STALE)
            details.append("The marks are for an earlier file. Change one, or delete this flag.")

        marks = [number(row[name]) for name in self.automatic]
        if "score" not in hand and None not in marks and not wrong.keys() & self.automatic:
            row["score"] = self._format(sum(filter(None, marks)))
        unmarked = "0" if submission.problem else ""  # there is nothing to mark
        marks = [number(row.get(name, unmarked)) for name in ["score", *self.manual]]
        if "total" not in hand and None not in marks and not wrong and not stale:
            row["total"] = self._format(max(sum(filter(None, marks)) - row.penalty, 0))

        # With the file gone, only the record knows a name that a spreadsheet has spoilt.
        gone = submission.name and not (submission.content or submission.files)
        identity = row_key(submission.name or f"missing {row['student_id']}")
        record = {
            "format": str(FORMAT),
            "assignment": self.assignment.name,
            "row": before.get("row", identity) if gone else identity,
            "file": file,
            "id": "hand" if "student_id" in hand else _id_stamp(row["student_id"]),
            **{
                name: "hand" if name in hand else row[name].replace(",", ".")
                for name in [*computed, "penalty"]
            },
            **{name: "hand" for name in self.manual if name in hand},
            **({"stale": digest(marked)[:6]} if stale else {}),
        }
        if overridden := [name for name in computed if name in hand]:
            details.append(f"Set by hand: {', '.join(overridden)}.")
        if "total" in hand and row.penalty:
            details.append("No penalty is taken off a total that was typed.")
        row["status"] = "; ".join(dict.fromkeys(filter(None, status)))
        row["details"] = " ".join(filter(None, details))[:2000]  # it may quote the student
        row["record"] = " ".join(f"{name}={value}" for name, value in record.items())
        return row

    def _set_aside(self, entries: list[Entry], rows: list[Row]) -> None:
        """Of each student's rows, flag those that do not count."""
        tried = [
            replace(entry, student=row["student_id"], counts=row["counts"].lower())
            for entry, row in zip(entries, rows, strict=True)
        ]
        for row, (flag, advice) in zip(rows, attempts.judge(tried), strict=True):
            if flag:
                row["status"] += f"; {flag}"
                row["details"] = f"{row['details']} {advice}".strip()
            if not row.counts and "total" not in row.typed:
                row["total"] = ""

    def _rows(self, entries: list[Entry]) -> list[Row]:
        """A row for each entry, in order, then the missing students and what is left over."""
        left = dict(enumerate(self.old))  # the old rows that no new one has taken, by place
        by_record, by_name, by_absent = (defaultdict[str, list[int]](list) for _ in range(3))
        for place, row in left.items():
            by_record[row.record.get("row", "")].append(place)
            by_name[row["submission"]].append(place)
            # A class list that is read again may give a student another of their ids.
            absent = row.record and not row["submission"] and row["student_id"]
            if absent and (student := self.roster.with_id(row["student_id"])):
                by_absent[student.id].append(place)

        def take(identity: str, otherwise: list[int]) -> Row:
            """The old row with this record, or else the one at these places."""
            places = [place for place in by_record[row_key(identity)] if place in left]
            found = [left.pop(place) for place in places or otherwise if place in left]
            if any(self._by_hand(row) not in ({}, self._by_hand(found[0])) for row in found[1:]):
                raise CourseError(
                    f"{self.path} has two rows for {identity}, with different marks. Delete one."
                )
            return found[0] if found else Row()

        rows = [self._row(e, take(e.submission.name, by_name[e.submission.name])) for e in entries]
        self._set_aside(entries, rows)
        present = {row["student_id"] for row in rows if row.counts}
        missing = {each.id: each for each in self.roster.students if each.id not in present}
        zeros = dict.fromkeys(self.automatic, 0.0)
        nothing = Entry(Submission("", problem="missing"), ["missing"], zeros)
        for student in missing.values():
            old = take(f"missing {student.id}", by_absent[student.id])
            rows.append(self._row(nothing, old, student))
        for old in left.values():
            if not old.record:  # the instructor added it
                rows.append(old)
            elif self._by_hand(old) or (old["submission"] and old["student_id"] in missing):
                rows.append(Row(old, status="old row"))
        return rows

    def update(self, entries: list[Entry]) -> list[Row]:
        """Write the file, with the rows of these entries first, and return all its rows."""
        rows = self._rows(entries)
        counted = {row["student_id"]: row for row in rows if row.counts and row["student_id"]}
        for other in (row for row in rows if not row.counts):
            row = counted.get(other["student_id"])
            if row and self._by_hand(other).keys() & {*self.most, "comment"}:
                where = other["submission"] or "the missing work"
                note = f"The entries in the row of {where} are not used."
                row["details"] = f"{row['details']} {note}".strip()
        header = [*self.columns, *self.own, "record"]
        body = [[row[name] for name in header] for row in rows]
        try:
            tables.write(self.path, Table(header, body, self.delimiter))
        except PermissionError:
            raise CourseError(
                f"{self.path} cannot be written. If a spreadsheet has it open, close it and run "
                "this again: what has been graded is saved."
            ) from None
        return rows
