"""Read a class list. Nobody on it is dropped or merged without a word."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from course import CourseError
from course.grading.collecting import tables, workbooks
from course.grading.collecting.sites import SITES
from course.grading.collecting.tables import Table, some, words

#: Headings that each kind of column goes by. Of several ids, the first kind here is reported.
_HEADINGS = {
    "id": r"(student|sis user|university|org ?defined|matriculation|matric)"
    r" ?(id|number|no|nr)( number)?|sid|id ?(number|nummer)|matrikel ?(nummer|nr)"
    r"|(roll|reg|registration|enroll?ment|candidate) ?(id|number|no)"
    r"|numero (d identification|(d )?etudiant|de id)",
    "other id": r"(user |canvas |moodle )?(id|uid|identifier|number)|identifiant|identificador",
    "login": r"(sis )?login( id)?|user ?name|net ?id|anmeldename|benutzername"
    r"|nom d utilisateur|nombre de usuario",
    "email": r"(student )?e ?mail( add?resse?| address)?|(adresse de )?courriel"
    r"|adresse (e ?)?mail|(direccion de )?correo( electronico)?",
    "name": r"(student |full )?name|student|fullname|studentname|vollstandiger name"
    r"|nom complet|nombre completo",
    "first": r"(first|given) ?names?|first|forenames?|vorname|prenom|nombre",
    "last": r"(last|family) ?name|last|surname|nachname|nom( de famille)?|apellidos?( s)?",
}
MOST_STUDENTS, LARGEST_LIST = 20_000, 20_000_000
_KINDS = [kind for kind in _HEADINGS if kind != "other id"]
_IDENTIFIERS = ("id", "other id", "login", "email", "possible id")
#: A number as a spreadsheet shows it with separators.
_GROUPED = r"\d{1,3}([,.'\s]\d{3})+"
#: What a column under an unknown heading holds in most rows, if it is of this kind.
_CONTENTS = {
    "email": r"[^\s@]+@[^\s@]+",
    "id": r"(?!\d+[-/]\d\d?[-/]\d+$)(?=.*\d)[#']?\w[\w/-]{2,}([.,]0+)?|\d[.,]\d+E\+\d+|" + _GROUPED,
}
_CANVAS_ROWS = {"points possible", "test student", "student test", "manual posting", "muted"}
_SUMMARIES = {"total", "average"}
_BLANKS = {"", "n a", "nan", "none", "null", "div 0", "ref", "value"}
_HOW = f"--column KIND=HEADING, where KIND is one of {', '.join(_KINDS)}"

Columns = dict[str, list[int]]


@dataclass(frozen=True)
class Student:
    """``aliases`` are all of the student's identifiers: ids, logins and e-mail names.

    ``columns`` is the student's whole row of the class list, by heading.
    """

    id: str
    name: str
    aliases: list[str]
    columns: dict[str, str] = field(default_factory=dict)


def _heading(text: str) -> str:
    return words(re.sub("[#№]|(?<=[Nn])[°º]", " number ", text)) if words(text) else ""


def _columns(header: list[str], named: Mapping[str, str]) -> Columns:
    """The places of each kind of column. One that the instructor named is of that kind alone."""
    plain = [_heading(cell) for cell in header]
    chosen = {
        kind: [i for i, cell in enumerate(header) if cell == heading.strip()][:1]
        or [i for i, cell in enumerate(plain) if cell and cell == _heading(heading)][:1]
        for kind, heading in named.items()
    }
    free = [i for i in range(len(header)) if [i] not in chosen.values()]
    found = {
        kind: [i for i in free if re.fullmatch(pattern, plain[i])]
        for kind, pattern in _HEADINGS.items()
    }
    if "name" in named:
        found["first"] = found["last"] = []
    if "id" in named:
        found["other id"] += found["id"]
    return {kind: places for kind, places in (found | chosen).items() if places}


def _table(path: Path, named: Mapping[str, str], encoding: str | None) -> Table | None:
    """The class list. In a workbook, it is on the sheet with the best header."""

    def recognised(header: list[str]) -> int:
        found = _columns(header, named)
        known = {words(header[i]) for places in found.values() for i in places}
        if known == {"student"} and any(cell.isdigit() or "@" in cell for cell in header):
            return 0  # somebody's role, under a header that is not known
        return len(found) + len(_HEADINGS) * len(found.keys() & named.keys())

    if not (workbooks.is_workbook(path.read_bytes()) or path.suffix.lower() == ".xlsx"):
        return tables.read(path, recognised, encoding=encoding)
    found = {
        title: table
        for title, rows in workbooks.sheets(path, tables.MOST_ROWS).items()
        if (table := tables.find(rows, recognised))
    }
    found = {title: table for title, table in found.items() if table.rows} or found
    title = max(found, key=lambda title: recognised(found[title].header), default="")
    if others := ", ".join(repr(each) for each in found if each != title):
        print(f"Warning: the class list is read from the sheet {title!r} of {path}, not {others}.")
    return found.get(title)


def _student(header: list[str], row: list[str], columns: Columns) -> Student:
    cells = {kind: [row[i] for i in places if row[i]] for kind, places in columns.items()}
    first, last, whole = (" ".join(cells.get(k, [])[:1]) for k in ("first", "last", "name"))
    name = " ".join((f"{first} {last or whole}" if first else whole or last).split())
    known = [each.lstrip("'#") for kind in _IDENTIFIERS for each in cells.get(kind, [])]
    known = [tables.plain_id(each) for each in known if words(each) not in _BLANKS]
    aliases = [each.split("@")[0] for each in known]
    aliases += [re.sub(r"\D", "", each) for each in known if re.fullmatch(_GROUPED, each)]
    # Moodle's worksheet says "Participant 3301", or "Teilnehmer/in3301", where a folder says 3301.
    numbered = r"(?i)(?:participante?|teilnehmer\D{0,4}|[^\W\d]{5,} ) ?(\d+)"
    aliases += [found[1] for each in known if (found := re.fullmatch(numbered, each))]
    by_heading: dict[str, str] = {}
    for heading, cell in zip(header, row, strict=True):
        by_heading.setdefault(heading, cell)
    by_heading.pop("", None)
    return Student([*known, name][0], name, aliases, by_heading)


def _is_student(student: Student, row: list[str]) -> bool:
    alone = len(row) > 1 and not any(row[1:])  # perhaps a remark, and not a student
    remark = alone and re.search(r":| " if student.aliases else r"^#|:", row[0])
    other = {words(student.name), words(row[0])} & (_CANVAS_ROWS | _SUMMARIES)
    no_id = SITES["canvas"].id_in(student.columns) == "" and not student.aliases
    return bool(words(student.id)) and not (remark or other or no_id)


def _by_content(table: Table, columns: Columns) -> Columns:
    """The columns under unknown headings that hold an id or an address for each student."""
    rows = {tuple(r) for r in table.rows if _is_student(_student(table.header, r, columns), r)}
    rows = {row for row in rows if sum(map(bool, row)) > 1}
    used = {i for places in columns.values() for i in places}
    found: Columns = {}
    for i in range(len(table.header)):
        cells = [row[i] for row in rows if words(row[i]) not in _BLANKS]
        for kind, pattern in _CONTENTS.items():
            fit = sum(bool(re.fullmatch(pattern, cell)) for cell in cells)
            if i not in used and len(set(cells)) == len(cells) and fit > len(rows) / 2:
                found.setdefault(kind, [i])
    return found


def _distinct(path: Path, listed: list[Student]) -> list[Student]:
    """One for each person. Only a shared identifier shows that two rows are the same person."""
    students, repeats = dict[str, Student](), Counter[str]()
    for student in listed:
        if tables.is_rounded(student.id):
            raise CourseError(
                f"{path}: the spreadsheet has rounded the id of {student.name} to {student.id}. "
                "Format the column as text, put the ids in again, and save the list."
            )
        other = students.setdefault(student.id, student)
        if other is student:
            continue
        if not student.aliases:
            repeats[other.id] += 1
            student = replace(student, id=f"{other.id} ({repeats[other.id] + 1})")
            students[student.id] = student
            print(
                f"Warning: {path} has no id to tell its rows for {student.name!r} apart, so one is "
                f"called {student.id!r}. Name a column of ids with --column id=HEADING."
            )
            continue
        differ = some(k for k, text in student.columns.items() if text != other.columns[k])
        if (other.name, other.aliases) != (student.name, student.aliases):
            raise CourseError(
                f"{path}: {other.name} and {student.name} share the id {student.id}, and differ in "
                f"{differ}. Give each student their own, or name another --column id=HEADING."
            )
        print(
            f"Warning: {path} lists {student.name!r} ({student.id}) again"
            f"{f', with another {differ}' if differ else ''}. The first row is used."
        )
    return list(students.values())


def _report(path: Path, table: Table, columns: Columns, students: list[Student]) -> None:
    """Say how the list was read, and what in it may have been misread."""
    shown = columns | {"id": columns.get("id", []) + columns.get("other id", [])}
    said = [
        f"{kind} from {some(table.header[i] for i in shown[kind])}"
        for kind in [*_KINDS, "possible id"]
        if shown.get(kind)
    ]
    print(f"{path} lists {len(students)} students: {'; '.join(said)}.")
    used = {i for places in columns.values() for i in places}
    if unused := some(cell for i, cell in enumerate(table.header) if cell and i not in used):
        print(f"Not used: {unused}. To choose, pass {_HOW}.")
    width = max(i for i, cell in enumerate(table.header) if cell) + 1
    if long := some(table.delimiter.join(row) for row in table.rows if any(row[width:])):
        print(f"Warning: these rows of {path} have more cells than its header: {long}.")
    if "name" not in columns and len(columns.keys() & {"first", "last"}) < 2 and unused:
        print(f"Warning: no full names were found in {path}.")


def read(
    path: Path, *, columns: Mapping[str, str] | None = None, encoding: str | None = None
) -> list[Student]:
    """The students of a CSV file or a workbook. ``columns`` names headings, as {"id": "Roll"}."""
    named = columns or {}
    if unknown := named.keys() - _KINDS:
        raise CourseError(f"there is no kind of column {some(unknown)}. Pass {_HOW}.")
    if not path.is_file():
        raise CourseError(f"there is no roster {path}. Give the class list as .xlsx or CSV.")
    too_large = f"a class list may have {MOST_STUDENTS:,} students and {LARGEST_LIST // 10**6} MB."
    if path.stat().st_size > LARGEST_LIST:
        raise CourseError(f"{path} is too large: {too_large}")
    table = _table(path, named, encoding)
    if table is None:
        raise CourseError(
            f"{path} has no header that names the students. Give it one such as "
            f"'Student ID, Name' or 'Email, First name, Last name', or pass {_HOW}. "
            "If its headings are not in Latin letters, it may need --encoding too."
        )
    if len(table.rows) > MOST_STUDENTS:
        raise CourseError(f"{path} is too long: {too_large}")
    found = _columns(table.header, named)
    if absent := some(heading for kind, heading in named.items() if kind not in found):
        headings = some(filter(None, table.header), 20)
        raise CourseError(f"{path} has no column {absent}. Its headings are {headings}.")
    guessed = _by_content(table, found)
    if found.keys() & set(_IDENTIFIERS) and (places := guessed.pop("id", None)):
        # It may be a telephone number, so it is never reported in the place of a known identifier.
        guessed |= {} if "id" in found else {"possible id": places}
    found = guessed | found
    listed, dropped = [], []
    for row in table.rows:
        for cell in (row[i] for places in found.values() for i in places):
            if re.search(rf"[\r\n].*{re.escape(table.delimiter)}", cell):
                raise CourseError(
                    f"{path}: a quotation mark at {cell[:30]!r} is not closed, "
                    "and hides the students after it. Remove it or close it."
                )
        student = _student(table.header, row, found)
        if _is_student(student, row):
            listed.append(student)
        elif words("".join(row)) and not {words(student.name), *map(words, row)} & _CANVAS_ROWS:
            dropped.append(table.delimiter.join(filter(None, row)))
    if not listed:
        raise CourseError(f"{path} has a header but no students.")
    students = _distinct(path, listed)
    if any(words(row[0]) == "points possible" for row in table.rows):
        # It is Canvas's export, which omits the logins for a teacher who may not see them.
        students = [replace(s, columns={"SIS Login ID": ""} | s.columns) for s in students]
    _report(path, table, found, students)
    if dropped:
        print(f"Warning: these rows of {path} are not taken for students: {some(dropped, 20)}.")
    guessed_letters = [text for s in students for text in (s.name, s.id) if not text.isascii()]
    if guessed_letters and not encoding and "utf" not in table.encoding:
        tables.warn_of_guess(path, table.encoding, guessed_letters, "give it again")
    return students
