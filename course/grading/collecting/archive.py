"""A copy of the work in every folder that has been graded into one gradebook.

So a folder of late work adds to the earlier ones, which may by then be gone. No copy is
ever deleted.
"""

import contextlib
import json
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields, replace
from io import BytesIO
from pathlib import Path

from course.assignment import Assignment, digest
from course.grading.collecting import sites
from course.grading.collecting.attempts import Entry, author
from course.grading.collecting.submissions import Submission, read_notebook, unused_name
from course.grading.marks import state
from course.grading.marks.gradebook import row_key
from iccl._files import write_atomically

_NO_COPY = (FileNotFoundError, zipfile.BadZipFile)
_FACTS = [
    each.name for each in fields(Submission) if each.name not in ("cells", "content", "files")
]


@dataclass(frozen=True)
class _Work:
    """A file: its name in its folder, the run in which it came, and digests of those beside it."""

    original: str
    fingerprint: str
    arrived: int = 0
    signature: str = ""
    notebook: bool = True
    late: bool = False
    beside: list[str] | None = None


@dataclass(frozen=True)
class _Folder:
    """``rows`` names its work in the gradebook. The path is empty if it was never recorded.

    A ``closed`` one holds work that other work has replaced, and no folder is ever taken for it.
    """

    path: str
    rows: list[str]
    closed: bool = False


def _rows_of(folders: Iterable[_Folder]) -> set[str]:
    return {row for folder in folders for row in folder.rows}


def _by_name(submission: Submission) -> Submission:
    """With what its name says, for want of its file."""
    if not (said := sites.origin(submission.name)):
        return submission
    late = submission.late or said.late
    return replace(submission, site=said.site, site_id=said.id, attempt=said.attempt, late=late)


def _author(name: str) -> str:
    return author(_by_name(Submission(name)), name)


class Archive:
    """``work`` is every file ever seen, by its row's name. ``present`` is today's folder."""

    def __init__(self, home: Path, assignment: Assignment) -> None:
        self.home, self.assignment = home, assignment
        index = state.load(home / "index.json")
        self.work = {name: _Work(**each) for name, each in index.get("work", {}).items()}
        self.folders = [_Folder(**each) for each in index.get("folders", [])]
        self.recorded: dict[str, Entry] = {}
        self.present: dict[str, Submission] = {}

    def adopt(self, recorded: list[Entry]) -> None:
        """Take the gradebook's word for the rows that the index does not know."""
        self.recorded = {entry.submission.name: entry for entry in recorded}
        unknown = {
            each.name: _Work(each.name, each.fingerprint, notebook=not each.problem, late=each.late)
            for each in (entry.submission for entry in recorded)
            if each.name not in self.work
        }
        if unknown:
            self.work |= unknown
            self.folders.append(_Folder("", list(unknown)))

    def _is_same(self, folder: _Folder, path: Path, found: list[Submission]) -> bool:
        """Whether ``path`` is this folder, perhaps moved, and not other work put in its place.

        A moved folder is the same while at least half of its notebooks are unchanged.
        """
        here = folder.path == str(path)
        if folder.closed or (folder.path and not here and Path(folder.path).is_dir()):
            return False
        fingerprints = {each.name: each.fingerprint[:8] for each in found}
        work = [self.work[row] for row in folder.rows]
        notebooks = [each for each in work if each.notebook] or work
        unchanged = sum(fingerprints.get(each.original) == each.fingerprint for each in notebooks)
        all_there = here and all(each.original in fingerprints for each in work)
        return all_there or 2 * unchanged >= len(notebooks)

    def _row_for(
        self, new: _Work, own_files: set[str], namesakes: list[str], replaceable: list[str]
    ) -> str:
        """The row that has this file, or the one whose file it overwrote, or else a new one.

        ``own_files`` are the digests of the files that came with no other notebook.
        """
        unchanged = [row for row in namesakes if self.work[row].fingerprint == new.fingerprint]
        nothing_new = [
            row
            for row in unchanged
            if (beside := self.work[row].beside) is None or own_files <= set(beside)
        ]
        if same := nothing_new or [row for row in unchanged if row in replaceable]:
            old = self.work[same[0]]
            beside = sorted({*(old.beside or []), *(new.beside or [])})
            self.work[same[0]] = replace(new, arrived=old.arrived, late=old.late, beside=beside)
            return same[0]
        free = [r for r in replaceable if len({self.work[r].signature, new.signature} - {""}) < 2]
        row = free[-1] if free else unused_name(new.original, self.work)
        self.work[row] = new
        return row

    def _mark_late(self, path: Path, run: int, *, late: bool | None) -> None:
        """Only a folder's newest files are late, as a second download also holds the others."""
        newest = max(self.work[row].arrived for row in self.present)
        elsewhere = _rows_of(each for each in self.folders if each.path != str(path))
        for row in self.present:
            came_last = self.work[row].arrived == (run if row in elsewhere else newest)
            if late is False or (late and came_last):
                self.work[row] = replace(self.work[row], late=late)
        flagged = sum(self.work[row].late for row in elsewhere & self.present.keys())
        if flagged and late is None and str(path) not in self.paths():
            print(
                f"Warning: {flagged} of these came first in a folder graded with --late, and stay "
                "late. If all of this folder was on time, grade it again with --no-late."
            )

    def paths(self) -> list[str]:
        return [folder.path for folder in self.folders]

    def add(self, path: Path, found: list[Submission], *, late: bool | None = None) -> None:
        """Take in a folder. If it has been here before, what it has since lost stops counting."""
        found = [  # work with no notebook, such as a scan, is known by its other files
            replace(e, fingerprint=e.contents) if e.files and not e.fingerprint else e
            for e in found
        ]
        others = [each for each in self.folders if not self._is_same(each, path, found)]
        elsewhere = _rows_of(others)
        only_here = _rows_of(self.folders) - elsewhere
        run = 1 + max((work.arrived for work in self.work.values()), default=0)
        copies = Counter(text for each in found for text in set(each.digests.values()))
        rows_by_name, late_authors = defaultdict(list), set()
        for row, work in self.work.items():
            rows_by_name[work.original].append(row)
        for each in found:
            is_late, namesakes = late or each.late, rows_by_name[each.name]
            # Late work never overwrites what was on time.
            replaceable = [r for r in namesakes if r in only_here]
            replaceable = [r for r in replaceable if self.work[r].late or not is_late]
            beside = list(each.digests.values())
            new = _Work(each.name, each.fingerprint[:8], run, each.signature, not each.problem)
            own_files = {text for text in beside if copies[text] == 1}
            row = self._row_for(replace(new, beside=beside), own_files, namesakes, replaceable)
            if is_late and self.work[row].arrived == run:
                late_authors.add(_author(each.name))
            # A second download lacks a file that the instructor added to the first.
            kept = self._copy(row) if row in elsewhere else None
            files = kept.files | each.files if kept else each.files
            self.present[row] = replace(each, name=row, files=files)
            self._keep(self.present[row])
        self._mark_late(path, run, late=late)
        # Work that gave way to a file of its name, or to late work, was not taken out.
        names = {each.name for each in found}
        gone = {row: self.work[row].original for row in only_here - self.present.keys()}
        if replaced := [r for r, n in gone.items() if n in names or _author(n) in late_authors]:
            others.append(_Folder("", sorted(replaced), closed=True))
        self.folders = [*others, _Folder(str(path), list(self.present))]
        state.store(
            self.home / "index.json",
            work={row: asdict(work) for row, work in self.work.items()},
            folders=[asdict(each) for each in self.folders],
        )

    def _path(self, row: str) -> Path:
        return self.home / f"{row_key(row)}.zip"

    def _keep(self, submission: Submission) -> None:
        facts = {name: getattr(submission, name) for name in _FACTS}
        stamp = digest(facts, submission.contents).encode()
        path, packed = self._path(submission.name), BytesIO()
        with contextlib.suppress(*_NO_COPY), zipfile.ZipFile(path) as copy:
            if copy.comment == stamp:
                return
            earlier = f"{path.stem}-{copy.comment[:8].decode()}.zip"
            write_atomically(self.home / "replaced" / earlier, path.read_bytes())
        with zipfile.ZipFile(packed, "w") as copy:
            copy.comment = stamp
            copy.writestr("submission.json", json.dumps([facts, list(submission.files)]))
            copy.writestr("notebook.ipynb", submission.content)
            for number, content in enumerate(submission.files.values()):
                copy.writestr(f"files/{number}", content)
        write_atomically(path, packed.getvalue())

    def _copy(self, row: str) -> Submission | None:
        try:
            with zipfile.ZipFile(self._path(row)) as copy:
                facts, names = json.loads(copy.read("submission.json"))
                files = {name: copy.read(f"files/{number}") for number, name in enumerate(names)}
                content = copy.read("notebook.ipynb")
        except _NO_COPY:
            return None
        return replace(read_notebook(row, content, self.assignment), **facts, files=files)

    def entries(self) -> list[Entry]:
        """All the work that counts. Only an entry whose file is lost has a status yet."""
        entries, counted = [], _rows_of(self.folders)
        for row in (row for row in self.work if row in counted):
            kept, work = self.present.get(row) or self._copy(row), self.work[row]
            if entry := Entry(kept, [], {}) if kept else self.recorded.get(row):
                found = kept or _by_name(entry.submission)
                entry = replace(entry, submission=replace(found, late=found.late or work.late))
                entries.append(replace(entry, arrived=work.arrived, original=work.original))
        return entries
