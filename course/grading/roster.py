"""Read a class list, and decide whose each submission is."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from course import CourseError
from course.grading import tables, workbooks
from course.grading.submissions import Submission
from course.grading.tables import Table, words

#: Headings that each kind of column goes by. Of several ids, the first kind here is reported.
_HEADINGS = {
    "id": r"(student|sis user|university|org defined|matriculation|matric)"
    r" ?(id|number|no|nr)( number)?|sid|id number|matrikelnummer",
    "other id": r"(user |canvas |moodle )?(id|uid|identifier|number)",
    "login": r"(sis )?login( id)?|user ?name|net ?id",
    "email": r"(student )?e ?mail( address)?",
    "name": r"(student |full )?name|student|fullname|studentname",
    "first": r"(first|given) ?names?|first|forenames?|vorname|prenom",
    "last": r"(last|family) ?name|last|surname|nachname|nom",
}
_IDENTIFIERS = ("id", "other id", "login", "email")
_NOT_STUDENTS = {"points possible", "test student", "student test", "total", "average"}


@dataclass(frozen=True)
class Student:
    """``aliases`` are all of the student's identifiers: ids, logins and e-mail names.

    ``columns`` is the student's whole row of the class list, by heading.
    """

    id: str
    name: str
    aliases: list[str]
    columns: dict[str, str] = field(default_factory=dict)


def _columns(header: list[str]) -> dict[str, list[int]]:
    found = {
        kind: [i for i, cell in enumerate(header) if re.fullmatch(pattern, words(cell))]
        for kind, pattern in _HEADINGS.items()
    }
    return {kind: indices for kind, indices in found.items() if indices}


def _recognised(header: list[str]) -> int:
    return len(_columns(header))


def _table(path: Path, encoding: str | None) -> Table | None:
    """The class list. In a workbook, it is on the sheet with the best header."""
    if not (workbooks.is_workbook(path.read_bytes()) or path.suffix.lower() == ".xlsx"):
        return tables.read(path, _recognised, encoding=encoding)
    found = {
        title: table
        for title, rows in workbooks.sheets(path).items()
        if (table := tables.find(rows, _recognised))
    }
    found = {title: table for title, table in found.items() if table.rows} or found
    title = max(found, key=lambda title: _recognised(found[title].header), default="")
    if others := ", ".join(repr(each) for each in found if each != title):
        print(f"Warning: the class list is read from the sheet {title!r} of {path}, not {others}.")
    return found.get(title)


def read(
    path: Path, *, columns: Mapping[str, str] | None = None, encoding: str | None = None
) -> list[Student]:
    if not path.is_file():
        raise CourseError(f"there is no roster {path}. Give the class list as .xlsx or CSV.")
    table = _table(path, encoding)
    if table is None:
        raise CourseError(
            f"{path} has no header that names the students. Give it one such as "
            "'Student ID, Name' or 'Email, First name, Last name'."
        )
    found = _columns(table.header)
    found |= {kind: [table.header.index(heading)] for kind, heading in (columns or {}).items()}
    students: dict[str, Student] = {}
    for row in table.rows:
        cells = {kind: [row[i] for i in indices if row[i]] for kind, indices in found.items()}
        first, last, whole = (" ".join(cells.get(k, [])[:1]) for k in ("first", "last", "name"))
        name = " ".join((f"{first} {last or whole}" if first else whole or last).split())
        known = [each for kind in _IDENTIFIERS for each in cells.get(kind, [])]
        known = [re.sub(r"^(\d+)[.,]0+$", r"\1", each.lstrip("'")) for each in known]
        alone = len(row) > 1 and not any(row[1:])  # perhaps a remark, and not a student
        note = alone and re.search(r"^#|:| " if known else r"^#|:", row[0])
        if not words(name + "".join(known)) or note or {words(name), words(row[0])} & _NOT_STUDENTS:
            continue
        aliases = [each.split("@")[0] for each in known]
        student = Student(
            [*known, name][0], name, aliases, dict(zip(table.header, row, strict=True))
        )
        if tables.is_rounded(student.id):
            raise CourseError(
                f"{path}: the spreadsheet has rounded the id of {name} to {student.id}. "
                "Format the column as text, put the ids in again, and save the list."
            )
        if students.setdefault(student.id, student).name != name:
            raise CourseError(
                f"{path}: {students[student.id].name} and {name} share the id {student.id}. "
                "Give each student their own."
            )
    if not students:
        raise CourseError(f"{path} has a header but no students.")
    return list(students.values())


_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "ı": "i"})


def _runs(text: str) -> list[str]:
    """Runs of letters or of digits."""
    plain = words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)).translate(_LETTERS)
    return re.findall(r"[^\W\d]+|\d+", plain)


def _tokens(text: str) -> list[str]:
    """Spreadsheets drop leading zeros, so those do not count."""
    return [f"#{run.lstrip('0')}" if run.isdigit() else run for run in _runs(text)]


def key(text: str) -> str:
    return "".join(_tokens(text))


def _spellings(student: Student) -> dict[str, str]:
    """Each way in which a file's name may show this student, and what kind of evidence that is."""
    found = {key(alias): "id" for alias in student.aliases if len(alias) >= 3}
    last, comma, first = student.name.partition(",")
    name = f"{first} {last}" if comma else student.name
    bare = re.sub(r"[^A-Za-z ]", "", name)  # some course sites drop accented letters altogether
    long = name.translate(str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"}))
    for form in {name, long, bare if len(bare) > 6 else name}:
        parts = [key(part) for part in form.split()]
        orders = [parts[i:] + parts[:i] for i in range(len(parts))]
        orders += [parts[:1] + parts[-1:], parts[-1:] + parts[:1]] if len(parts) > 2 else []
        found |= {"".join(order): "name" for order in orders}
    return found


class Roster:
    def __init__(self, students: list[Student]) -> None:
        self.students = students
        self._index: dict[str, list[tuple[int, str]]] = {}
        for number, student in enumerate(students):
            for spelling, kind in _spellings(student).items():
                self._index.setdefault(spelling, []).append((number, kind))

    def match(self, text: str) -> list[Student]:
        """The students best supported by a file's name: none, one, or several that tie."""
        runs, tokens = _runs(text), _tokens(text)
        spans = [(a, b) for a in range(len(tokens)) for b in range(a + 1, len(tokens) + 1)]
        spans = [(a, b) for a, b in spans if "".join(tokens[a:b]) in self._index]
        # The 2 of "hw2" is not the student 002.
        spans = [(a, b) for a, b in spans if not re.fullmatch(r"\d\d?", "".join(runs[a:b]))]
        # "Ann Lee" inside "Mary Ann Lee" is no evidence.
        spans = [(a, b) for a, b in spans if sum(c <= a and b <= d for c, d in spans) == 1]
        evidence = {each for a, b in spans for each in self._index["".join(tokens[a:b])]}
        votes = Counter(number for number, _ in evidence)
        return [self.students[n] for n in sorted(votes) if votes[n] == max(votes.values())]

    def whose(self, submission: Submission) -> list[Student]:
        """The students best supported by all that is known of a submission."""
        found = self.match(submission.name)
        return (
            found if len(found) == 1 else self.match(f"{submission.name} / {submission.signature}")
        )

    def with_id(self, text: str) -> Student | None:
        found = [each for each in self.students if key(text) in map(key, [each.id, *each.aliases])]
        exact = [each for each in found if each.id == text]
        return (exact or found)[0] if len(exact or found) == 1 else None
