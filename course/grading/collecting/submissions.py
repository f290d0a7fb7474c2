"""A submission, and how to read its notebook, however it was saved."""

import hashlib
import json
import re
from collections.abc import Container
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, count

from course.assignment import Assignment, digest
from course.grading.collecting import sites
from course.grading.collecting.cells import Cell, read_cell
from course.grading.collecting.tables import decode

MOST_CELLS = 2000
TOO_LARGE = "file too large"
ASK = "Ask for the .ipynb file, or mark it by hand."
_VERSION = re.compile(r"# Version of the questions: (\w+)")
_DEFINED = re.compile(r"(?m)^[ \t]*(?:def +)?(\w+) *[(=]")
_MARKER = re.compile(r"Self-checks for the assignment (\S{1,80})")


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
    files_left_out: bool = False

    @cached_property
    def digests(self) -> dict[str, str]:
        """Of each of its files but the receipt, which a site may rewrite."""
        return {
            name: hashlib.sha256(data).hexdigest()
            for name, data in self.files.items()
            if not sites.is_receipt(sites.origin(name))
        }

    @property
    def contents(self) -> str:
        """A digest of the notebook and its files."""
        return digest(self.fingerprint, self.digests)

    @property
    def signature(self) -> str:
        """What the student wrote after "Name:" and "Student ID:"."""
        text = "\n".join(cell.source for cell in self.cells[:6] if cell.kind != "code")
        found = re.findall(r"(?im)^[^\w\n]*(?:name|student id)[^\w\n]*?:(.*)", text)
        return " / ".join(filter(None, (each.strip(" *_") for each in found)))


def unused_name(name: str, taken: Container[str]) -> str:
    numbered = chain([name], (f"{name} ({number})" for number in count(2)))
    return next(each for each in numbered if each not in taken)


def in_text_cells(submission: Submission, assignment: Assignment) -> list[str]:
    """The functions of the assignment that the student defines in a Markdown or raw cell."""
    given = set(assignment.handed_out)
    texts = [c.source for c in submission.cells if c.kind != "code" and c.source not in given]
    return sorted(assignment.tested & set(re.findall(r"\bdef +(\w+) *\(", "\n".join(texts))))


def read_notebook(name: str, content: bytes, assignment: Assignment) -> Submission:
    """Read the JSON directly: a notebook that fails its schema still has code worth grading."""
    found = Submission(name, fingerprint=hashlib.sha256(content).hexdigest(), content=content)
    if not content.strip(b" \t\r\n\0\xef\xbb\xbf"):
        return replace(found, problem="empty file", details="The file has nothing in it.")
    text, _ = decode(content)
    try:
        stored = json.loads(text, strict=False)["cells"]
        if len(stored) > MOST_CELLS:
            return replace(found, problem=TOO_LARGE, details=f"It has over {MOST_CELLS:,} cells.")
        cells = [read_cell(cell) for cell in stored]
    except (ValueError, RecursionError):
        if text.lstrip().startswith("{"):
            details = "The notebook breaks off or is damaged. Ask for it again."
            return replace(found, problem="truncated or damaged file", details=details)
        return replace(found, problem="not a notebook", details=ASK)
    except (KeyError, TypeError, AttributeError):
        return replace(found, problem="not a notebook", details="It is JSON, but has no cells.")
    if not any(cell.source.strip() for cell in cells):
        return replace(found, problem="empty notebook", details="Its cells have nothing in them.")
    code = [cell.source for cell in cells if cell.kind == "code"]
    marked = _MARKER.findall("\n".join(code))
    defined = _DEFINED.findall("\n".join(cell.source for cell in cells))
    needed = len(assignment.tested) / 2 if marked else 0
    if assignment.name not in marked and len(assignment.tested & set(defined)) <= needed:
        details = f"It is {marked[0]}." if marked else f"It has no function of {assignment.name}."
        return replace(found, cells=cells[:6], problem="wrong assignment", details=details)
    theirs, ours = (_VERSION.findall("\n".join(each)) for each in (code, assignment.handed_out))
    return replace(
        found, cells=cells, other_version=bool(theirs and ours and not set(ours) & set(theirs))
    )
