"""Find the submissions in a folder and read them, however they were saved."""

import ast
import contextlib
import hashlib
import io
import json
import os
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from course.assignment import Assignment
from course.grading.cells import Cell, read_cell
from course.grading.tables import decode

LARGEST_FILE = 500_000_000
_LITTER = {"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini"}
_VERSION = re.compile(r"# Version of the questions: (\w+)")
_MARKER = re.compile(r"Self-checks for the assignment (\S+)")


@dataclass(frozen=True)
class Submission:
    """One row of the gradebook. It has cells, or else a ``problem`` and its ``details``.

    ``content`` is the file as it came, and ``files`` is what came with it, by path from the
    notebook. The rest is what the course ``site`` says: its id for the student, the ``owner`` in
    words, and an ``attempt`` that is larger for the same student's later work, or 0 if unknown.
    """

    name: str
    cells: list[Cell] = field(default_factory=list)
    fingerprint: str = ""
    problem: str = ""
    details: str = ""
    other_version: bool = False
    content: bytes = field(default=b"", repr=False)
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    site: str = ""
    site_id: str = ""
    owner: str = ""
    attempt: int = 0
    late: bool = False

    @property
    def signature(self) -> str:
        """What the student wrote after "Name:" and "Student ID:"."""
        text = "\n".join(cell.source for cell in self.cells[:6] if cell.kind != "code")
        found = re.findall(r"(?im)^\W*(?:name|student id)\W*?:(.*)", text)
        return " / ".join(filter(None, (each.strip(" *_") for each in found)))


def _functions(sources: list[str]) -> set[str]:
    return {name for text in sources for name in re.findall(r"(?m)^\s*(?:def +)?(\w+) *[(=]", text)}


def _graded_names(assignment: Assignment) -> set[str]:
    names = set()
    for case in (case for question in assignment.automatic for case in question.cases):
        if "function" in case:
            names.add(case["function"])
        else:
            test = ast.parse(case["source"]).body[-1]
            names |= {node.arg for node in ast.walk(test) if isinstance(node, ast.arg)}
    return names


def read_notebook(name: str, content: bytes, assignment: Assignment) -> Submission:
    """Read the JSON directly: a notebook that fails its schema still has code worth grading."""
    found = Submission(name, fingerprint=hashlib.sha256(content).hexdigest(), content=content)
    if not content.strip(b" \t\r\n\0\xef\xbb\xbf"):
        return replace(found, problem="empty file", details="The file has nothing in it.")
    text, _ = decode(content)
    try:
        cells = [read_cell(cell) for cell in json.loads(text, strict=False)["cells"]]
    except (ValueError, RecursionError):
        if text.lstrip().startswith("{"):
            details = "The notebook breaks off or is damaged. Ask for it again."
            return replace(found, problem="truncated or damaged file", details=details)
        return replace(found, problem="not a notebook", details="Ask for the .ipynb file.")
    except (KeyError, TypeError, AttributeError):
        return replace(found, problem="not a notebook", details="It is JSON, but has no cells.")
    if not any(cell.source.strip() for cell in cells):
        return replace(found, problem="empty notebook", details="Its cells have nothing in them.")
    code = [cell.source for cell in cells if cell.kind == "code"]
    marked = _MARKER.findall("\n".join(code))
    wanted = _graded_names(assignment)
    needed = len(wanted) / 2 if marked else 0
    if assignment.name not in marked and len(wanted & _functions(code)) <= needed:
        details = f"It is {marked[0]}." if marked else f"It has no function of {assignment.name}."
        return replace(found, cells=cells[:6], problem="wrong assignment", details=details)
    theirs, ours = (_VERSION.findall("\n".join(each)) for each in (code, assignment.handed_out))
    return replace(
        found, cells=cells, other_version=bool(theirs and ours and ours[0] not in theirs)
    )


def _is_litter(part: str) -> bool:
    return part in _LITTER or part.startswith((".", "~$"))


def _is_receipt(path: Path) -> bool:
    """Blackboard puts a note, NAME_attempt_DATE.txt, beside the files NAME_attempt_DATE_*."""
    return bool(re.search(r"_attempt_[\d-]+\.txt$", path.name)) and any(
        each.name.startswith(f"{path.stem}_") for each in path.parent.iterdir()
    )


def _member_name(member: zipfile.ZipInfo) -> str:
    """Some archivers write UTF-8 without setting the flag that says so."""
    if not member.flag_bits & 0x800:
        with contextlib.suppress(UnicodeEncodeError):
            return decode(member.filename.encode("cp437"), legacy="cp437")[0]
    return member.filename


def _unzip(name: str, content: bytes, assignment: Assignment, depth: int) -> list[Submission]:
    found = []
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.infolist():
                path = PurePosixPath(_member_name(member).replace("\\", "/"))
                wanted = ".ipynb" in path.name.lower() or path.suffix.lower() == ".zip"
                if wanted and not any(_is_litter(part) for part in path.parts if part != ".."):
                    with archive.open(member) as file:
                        inner = file.read(LARGEST_FILE + 1)
                    found += _read(f"{name}/{path}", inner, assignment, depth + 1)
    except Exception as error:  # each kind of damage, and a password, raises its own exception
        details = f"The zip file cannot be read ({error}). Ask for it again."
        return [Submission(name, problem="truncated or damaged file", details=details)]
    # Scratch work beside a student's one notebook needs no row. In a class's zip, everything does.
    work = [each for each in found if each.problem not in ("wrong assignment", "empty notebook")]
    if len(work) == 1 and not work[0].problem:
        found = work
    if not found:
        return [Submission(name, problem="not a notebook", details="The zip holds no notebook.")]
    return [replace(found[0], name=name)] if len(found) == 1 else found


def _read(name: str, content: bytes, assignment: Assignment, depth: int = 0) -> list[Submission]:
    if len(content) > LARGEST_FILE:
        details = f"It is over {LARGEST_FILE // 10**6} MB. Ask for it with its outputs cleared."
        return [Submission(name, problem="file too large", details=details)]
    if content.startswith(b"PK") and depth < 3:
        return _unzip(name, content, assignment, depth)
    return [read_notebook(name, content, assignment)]


def _entry(path: Path, folder: Path, assignment: Assignment, skip: set[Path]) -> list[Submission]:
    """The submissions in one file, or in one folder and all below it."""
    name = path.relative_to(folder).as_posix()
    try:
        if not path.is_dir():
            if not path.is_file():
                raise OSError("It is a broken link or a special file.")
            with path.open("rb") as file:
                return _read(
                    name, file.read(min(path.stat().st_size, LARGEST_FILE + 1)), assignment
                )
        found = list(_children(path, folder, assignment, skip))
    except OSError as error:
        return [Submission(name, problem="unreadable", details=str(error))]
    # A report or a data file in a student's folder is no submission of its own.
    files = [each for each in found if each.cells or re.search(r"(?i)\.(ipynb|zip)", each.name)]
    return files or [Submission(name, problem="no notebook", details="The folder holds none.")]


def _children(
    path: Path, folder: Path, assignment: Assignment, skip: set[Path]
) -> Iterator[Submission]:
    for child in sorted(path.iterdir()):
        target = Path(os.path.realpath(child))
        loops = child.is_symlink() and path.resolve().is_relative_to(target)
        if not (_is_litter(child.name) or _is_receipt(child) or loops or target in skip):
            yield from _entry(child, folder, assignment, skip)


def collect(folder: Path, assignment: Assignment, *, skip: set[Path]) -> list[Submission]:
    """Every submission in a folder, each with a name of its own. ``skip`` lists resolved paths."""
    found: dict[str, Submission] = {}
    for submission in _children(folder, folder, assignment, skip):
        spelt = submission.name.encode(errors="backslashreplace").decode()
        name = base = unicodedata.normalize("NFC", spelt)
        copy = 1
        while name in found:  # two spellings of an accent, or one name twice in a zip
            copy += 1
            name = f"{base} ({copy})"
        found[name] = replace(submission, name=name)
    return list(found.values())
