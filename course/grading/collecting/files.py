"""List all that is in a folder, through subfolders and zips, and read what may be a notebook."""

import contextlib
import io
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

from course.assignment import Assignment
from course.grading.collecting import sites
from course.grading.collecting.submissions import ASK, TOO_LARGE, Submission, read_notebook
from course.grading.collecting.tables import decode

LARGEST_NOTEBOOK, LARGEST_ZIP = 100_000_000, 500_000_000
#: The bytes that are taken out of one zip: this many, and so many times the zip's own size.
UNPACKED_BYTES, UNPACKED_TIMES = 200_000_000, 20
SCRATCH = ("wrong assignment", "empty notebook")
NO_NOTEBOOK = ("no notebook", f"The folder holds none. {ASK}")
_LITTER = {"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini"}


@dataclass(eq=False)
class File:
    """A file by its ``path`` through folders and zips. Its size is -1 if it cannot be read.

    ``submission`` is what it would be as one. Most files in a zip are not read to see.
    """

    path: str
    size: int = -1
    read: Callable[[], bytes] = bytes
    submission: Submission | None = None
    is_notebook: bool = False  # or it was meant to be one
    scratch: bool = False
    origin: sites.Origin | None = None

    def take_as(self, submission: Submission) -> "File":
        name = self.parts[-1].lower()
        broken = submission.problem != "not a notebook" and (".ipynb" in name or ".zip" in name)
        self.is_notebook = bool(submission.cells) or name.endswith(".ipynb") or broken
        self.submission = submission if self.is_notebook else replace(submission, content=b"")
        return self

    def refuse(self, problem: str, details: str) -> "File":
        return self.take_as(Submission(self.path, problem=problem, details=details))

    @cached_property
    def parts(self) -> tuple[str, ...]:
        return tuple(self.path.split("/"))

    @cached_property
    def source(self) -> str:
        return "\n".join(cell.source for cell in self.submission.cells) if self.submission else ""

    @property
    def problem(self) -> str:
        return self.submission.problem if self.submission else ""

    @property
    def student(self) -> tuple[str, str] | None:
        return (self.origin.site, self.origin.id or self.origin.entry) if self.origin else None

    @property
    def attempt(self) -> int:
        return self.origin.attempt if self.origin else 0

    @property
    def late(self) -> bool:
        return bool(self.origin and self.origin.late)

    @property
    def is_receipt(self) -> bool:
        return sites.is_receipt(self.origin)

    def mentions(self, file: "File") -> bool:
        name = file.parts[-1]
        if "." in name and (name in self.source or name.replace(" ", "%20") in self.source):
            return True
        imported = rf"(import|from) {re.escape(name.removesuffix('.py'))}\b"
        return name.endswith(".py") and bool(re.search(imported, self.source))


def _is_litter(part: str) -> bool:
    return part in _LITTER or part.startswith((".", "~$"))


def _member_name(member: zipfile.ZipInfo) -> str:
    """Some archivers write UTF-8 without setting the flag that says so."""
    if not member.flag_bits & 0x800:
        with contextlib.suppress(UnicodeEncodeError):
            return decode(member.filename.encode("cp437"), legacy="cp437")[0]
    return member.filename


@dataclass
class _Reader:
    """Reads one file on disk. It may take ``left`` more bytes out of it, if it is a zip."""

    assignment: Assignment
    left: int

    def read(self, file: File, depth: int = 0) -> list[File]:
        largest = LARGEST_ZIP if ".zip" in file.parts[-1].lower() else LARGEST_NOTEBOOK
        if file.size > largest:
            details = f"It is over {largest // 10**6} MB. Unzip it, or have its outputs cleared."
            return [file.refuse(TOO_LARGE, details)]
        content = file.read()
        if content.startswith(b"PK") and depth < 3:
            return self._unzip(file, content, depth)
        return [file.take_as(read_notebook(file.path, content, self.assignment))]

    def _unpack(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
        self.left -= member.file_size
        if self.left < 0:
            raise ValueError("it unpacks to too much")
        with archive.open(member) as file:
            return file.read(member.file_size)

    def _members(self, file: File, archive: zipfile.ZipFile, depth: int) -> Iterator[File]:
        for member in archive.infolist():
            name = _member_name(member).replace("\\", "/")
            path = PurePosixPath(name)
            if name.endswith("/") or any(_is_litter(part) for part in path.parts if part != ".."):
                continue
            unpack = partial(self._unpack, archive, member)
            inner = File(f"{file.path}/{path}", member.file_size, unpack)
            wanted = ".ipynb" in path.name.lower() or path.suffix.lower() == ".zip"
            yield from self.read(inner, depth + 1) if wanted else [inner]

    def _unzip(self, file: File, content: bytes, depth: int) -> list[File]:
        try:
            found = list(self._members(file, zipfile.ZipFile(io.BytesIO(content)), depth))
        except Exception as error:  # each kind of damage, and a password, raises its own exception
            if self.left >= 0:
                details = f"The zip file cannot be read ({error}). Ask for it again."
                return [file.refuse("truncated or damaged file", details)]
        if self.left < 0:
            return [file.refuse(TOO_LARGE, "It unpacks to too much. Unzip a whole download.")]
        read = [each for each in found if each.submission and not each.scratch]
        whole_class = not depth and any(sites.origin(e.path[len(file.path) :]) for e in found)
        if not read and not whole_class:
            return [file.refuse("not a notebook", "The zip holds no notebook.")]
        # A zip with one notebook, besides scratch work, gives its own name to the row.
        work = [each for each in read if each.problem not in SCRATCH]
        if len(read) == 1 or (len(work) == 1 and not work[0].problem):
            (one,) = work or read
            assert one.submission
            one.submission = replace(one.submission, name=file.path)
            for each in found:
                each.scratch = each is not one
        return found


def walk(path: Path, folder: Path, assignment: Assignment, skip: set[Path]) -> Iterator[File]:
    """All that is in ``path``, at any depth, named from ``folder``."""
    for child in sorted(path.iterdir()):
        name, target = child.relative_to(folder).as_posix(), Path(os.path.realpath(child))
        loops = child.is_symlink() and path.resolve().is_relative_to(target)
        if _is_litter(child.name) or loops or target in skip:
            continue
        try:
            if child.is_dir():
                inside = list(walk(child, folder, assignment, skip))
                yield from inside or [File(name).refuse(*NO_NOTEBOOK)]
            elif child.is_file():
                file = File(name, child.stat().st_size, child.read_bytes)
                allowance = UNPACKED_BYTES + UNPACKED_TIMES * file.size
                yield from _Reader(assignment, allowance).read(file)
            else:
                raise OSError("It is a broken link or a special file.")
        except OSError as error:
            yield File(name).refuse("unreadable", str(error))
