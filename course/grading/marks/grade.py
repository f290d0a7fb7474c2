"""Grade a folder: run what has changed, and bring the gradebook and the reports up to date."""

import hashlib
import math
import shutil
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from course import CourseError, MachineFault
from course.assignment import Assignment
from course.grading.collecting import class_list, tables
from course.grading.collecting.archive import Archive
from course.grading.collecting.attempts import Entry
from course.grading.collecting.downloads import collect
from course.grading.collecting.roster import Roster
from course.grading.collecting.submissions import Submission, in_text_cells
from course.grading.marks import state
from course.grading.marks.gradebook import Gradebook, Row
from course.grading.reports.feedback import feedback_name, feedback_text
from course.grading.reports.pages import write_pages
from course.grading.running import runner, sandbox
from course.grading.running.meter import Limits
from course.grading.running.outcome import Outcome
from iccl._files import write_atomically

#: Flags under which lost points may not be the student's fault.
DOUBTS = ("needs package", "passed for student", "other version", "code in text", "files left out")
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_ADVICE = {
    "crash": "Its feedback says what crashed.",
    "time limit": "Its feedback says what was too slow; --timeout allows more.",
    "memory limit": "Its feedback says what was too large; --memory allows more.",
    "disk limit": "It wrote too much to its folder.",
}


def newer_workbook(out: Path) -> Path | None:
    """Where marks end up when the spreadsheet saves the gradebook in its own format."""
    for copy in map(out.with_suffix, _WORKBOOKS):
        if out.is_file() and copy.exists() and copy.stat().st_mtime > out.stat().st_mtime:
            return copy
    return None


def say(line: str) -> None:
    """Print a line that holds students' text, which must not control the terminal."""
    print("".join(letter if letter.isprintable() else "?" for letter in line), flush=True)


class Grading:
    """One command's work on the gradebook ``out``, and on the folder of ``files`` beside it.

    ``options`` are the command's, of which it remembers the class list, encoding and penalty.
    After `update`, ``entries`` belong to the first ``rows``, and ``feedback`` is by submission.
    """

    def __init__(self, assignment: Assignment, files: Path, options: Namespace) -> None:
        self.assignment, self.files, self.options = assignment, files, options
        self.out: Path = options.gradebook
        self.settings = state.load(files / "state" / "roster.json")
        if options.roster:
            columns = dict(options.column)
            listed = class_list.read(options.roster, columns=columns, encoding=options.encoding)
            self.settings["students"] = [asdict(each) for each in listed]
            self.settings["source"] = str(options.roster.resolve())
        if options.penalty is not None:
            self.settings["penalty"] = options.penalty
        if options.encoding:  # the same spreadsheet will save it again
            self.settings["encoding"] = options.encoding
        self.roster = Roster([class_list.Student(**s) for s in self.settings.get("students", [])])
        self.archive = Archive(files / "kept", assignment)
        self.results = state.Results(files / "state", assignment)
        self.entries: list[Entry] = []
        self.rows: list[Row] = []
        self.outcomes: dict[str, Outcome] = {}
        self.feedback: dict[str, str] = {}
        self._latest, self._written = files / "history" / "latest.csv", b""

    def _read(self) -> Gradebook:
        """The gradebook as it is on disk, unless a failed save has taken marks from it."""
        if self.archive.work and self.out.exists() and not self.out.stat().st_size:
            raise CourseError(
                f"{self.out} is empty, as after a failed save. Save it again, or copy over it "
                f"{self.files / 'previous.csv'} or a file of {self._latest.parent}."
            )
        penalty, encoding = self.settings.get("penalty", ""), self.settings.get("encoding")
        book = Gradebook(self.out, self.assignment, self.roster, penalty=penalty, encoding=encoding)
        if lost := book.lacks(Gradebook(self._latest, self.assignment, self.roster)):
            raise CourseError(
                f"{self.out} has lost {len(lost)} rows with your entries, such as that of "
                f"{lost[0].label!r}. Save it again, or copy {self._latest} over it. "
                f"If you meant to drop them, delete {self._latest}."
            )
        return book

    def _save(self) -> None:
        """Write the gradebook. It is read again first, as marks may be saved while we grade."""
        book = self._read()
        if self.out.exists() and (content := self.out.read_bytes()) != self._written:
            stamp = hashlib.sha256(content).hexdigest()[:8]
            if not any(self._latest.parent.glob(f"*-{stamp}.csv")):
                name = f"{datetime.now():%Y-%m-%d-%H%M%S}-{stamp}.csv"
                write_atomically(self._latest.with_name(name), content)
        self.rows = book.update([self._scored(entry) for entry in self.entries])
        self._written = self.out.read_bytes()
        write_atomically(self._latest, self._written)

    def _scored(self, entry: Entry) -> Entry:
        submission, assignment = entry.submission, self.assignment
        outcome = self.outcomes.get(submission.name)
        if entry.status:  # its file is lost, so its row stands
            return entry
        if submission.problem:
            nothing = {q.name: 0.0 for q in assignment.automatic}
            return replace(entry, status=[submission.problem], points=nothing)
        if outcome is None:
            return replace(entry, status=["waiting"])
        points = {q.name: outcome.points(q) for q in assignment.automatic}
        failed = any(failure is not None for failure in outcome.failures.values())
        advice = {"graded": submission.details}  # by flag
        advice |= {incident: _ADVICE[incident] for incident in outcome.incidents}
        if names := ", ".join(outcome.missing):
            advice[f"needs package {names}"] = "Install what you trust, and grade again."
        if names := ", ".join(outcome.disputed):
            advice["passed for student"] = f"{names} passed the self-check when it was saved."
        if failed and submission.other_version:
            advice["other version"] = "It was handed out with other questions than these."
        if failed and (names := ", ".join(in_text_cells(submission, assignment))):
            advice["code in text"] = f"A Markdown or raw cell defines {names}. Read it there."
        if failed and submission.files_left_out:
            advice["files left out"] = "It may have needed them."
        submission = replace(submission, details=" ".join(advice.values()).strip())
        return replace(entry, submission=submission, status=list(advice), points=points)

    def _collect(self, folder: Path) -> list[Submission]:
        skip = {self.out.resolve(), self.files.resolve(), Path(self.settings.get("source", ""))}
        found = collect(folder, self.assignment, skip=skip, match=self.roster.match)
        if not found:
            raise CourseError(f"{folder} holds no submissions.")
        foreign = [each for each in found if each.problem == "wrong assignment"]
        if self.archive.work and len(foreign) > 2 and all(each.problem for each in found):
            raise CourseError(
                f"{folder} holds no notebook of {self.assignment.name}, so nothing is added. "
                f"Is it another assignment's download? {foreign[0].name}: {foreign[0].details}"
            )
        return found

    def update(self, folder: Path | None = None) -> None:
        """Add ``folder`` to what was graded before, and rewrite the gradebook and the reports."""
        book = self._read()  # refuse somebody else's file before anything is written
        found = self._collect(folder) if folder else []
        self.archive.adopt(book.recorded([*self.archive.work, *(each.name for each in found)]))
        if folder:
            self.archive.add(folder.resolve(), found, late=self.options.late)
        state.store(self.files / "state" / "roster.json", **self.settings)
        if self.out.exists():
            write_atomically(self.files / "previous.csv", self.out.read_bytes())
        if misread := book.misread():
            write_atomically(copy := self.files / "not-unicode.csv", self.out.read_bytes())
            tables.warn_of_guess(self.out, book.encoding, misread, f"copy {copy} over it")

        self.entries, waiting = self.archive.entries(), []
        for entry in self.entries:
            if not (entry.status or entry.submission.problem):
                # Today's limits are for today's folder, and take no points from an earlier one.
                today = entry.submission.name in self.archive.present
                given = Limits(self.options.timeout, self.options.memory) if today else None
                outcome, limits = self.results.get(entry.submission, given)
                if outcome:
                    self.outcomes[entry.submission.name] = outcome
                else:
                    waiting.append((entry, limits))
        if folder or waiting:
            tally = f"{len(waiting)} to grade, {len(self.outcomes)} unchanged"
            say(f"{len(self.entries)} submissions, from all folders so far: {tally}.")
        self._save()
        try:
            if waiting:
                self._run(waiting)
        finally:
            self._save()
            self._report()

    def _run(self, waiting: list[tuple[Entry, Limits]]) -> None:
        """Run these. One that the machine fails stays waiting, and does not hold up the others."""
        sources = [self.assignment.master, self.settings.get("source"), *self.archive.paths()]
        private = [self.out, self.options.assignments, *map(Path, filter(None, sources))]
        # A save costs as much as the class is large, so a large class is saved less often.
        save_every, faults = 1 + len(self.rows) // 10, []
        pool = ThreadPoolExecutor(math.ceil(self.options.workers))
        with sandbox.start(unconfined=self.options.unconfined, private=private) as box:

            def run(entry: Entry, limits: Limits) -> Entry:
                work = entry.submission
                try:
                    outcome = runner.run(work, self.assignment, limits, box)
                    self.results.put(work, limits, outcome)
                    self.outcomes[work.name] = outcome
                except MachineFault as fault:
                    faults.append(f"{work.name!r} was not graded: {fault}")
                return self._scored(entry)

            most = self.assignment.automatic_points
            try:
                running = [pool.submit(run, *each) for each in waiting]
                for count, future in enumerate(as_completed(running), 1):
                    entry = future.result()
                    if count % save_every == 0:
                        self._save()
                    score = f"{sum(entry.points.values()):g} / {most:g}, " if entry.points else ""
                    line = f"{entry.submission.name}: {score}{'; '.join(entry.status)}"
                    say(f"[{count}/{len(waiting)}] {line}")
            finally:
                box.stop.set()
                pool.shutdown(cancel_futures=True)
        if faults:
            raise MachineFault(f"{faults[0]} {len(faults)} still wait: run the command again.")

    def _report(self) -> None:
        """Write the feedback and the marking pages."""
        done = [
            (row, entry.submission, self.outcomes.get(entry.submission.name, Outcome()))
            for row, entry in zip(self.rows, self.entries, strict=False)
            if row.counts and "waiting" not in row.flags
        ]
        for path in self.files.glob(f"feedback/*-{'[0-9a-f]' * 6}.txt"):
            path.unlink()
        for row, work, outcome in done:
            text = feedback_text(row, work, outcome, self.assignment).encode(errors="replace")
            write_atomically(self.files / "feedback" / feedback_name(work.name), text)
            self.feedback[work.name] = text.decode()
        pages, earlier = self.files / "marking", self.files / "marking-earlier"
        if lost := sum(not (work.cells or work.problem) for _, work, _ in done):
            if pages.is_dir() and not earlier.exists():
                shutil.copytree(pages, earlier)
            say(f"{lost} notebooks have no copy, so their rows stand. Grade their folder again.")
        shown = [(row, work, outcome) for row, work, outcome in done if work.content or work.files]
        write_pages(pages, self.assignment, shown)


@contextmanager
def opened(assignment: Assignment, options: Namespace) -> Iterator[Grading]:
    """Work on the gradebook, as soon as no other command does."""
    out = options.gradebook
    if out.is_dir() or out.suffix.lower() in _WORKBOOKS:
        raise CourseError(f"the gradebook {out} must name a CSV file, such as gradebook.csv.")
    if options.column and not options.roster:
        raise CourseError("--column describes the class list. Give --roster too.")
    files = out.with_name(f"{out.stem}-files")
    lock = FileLock(files / "lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        say(f"Another command is using {out}. Waiting for it to finish.")
        held = lock.acquire()
    with held:
        yield Grading(assignment, files, options)


def grade(grading: Grading, folder: Path) -> None:
    """Add ``folder`` to the gradebook, and list the rows to look at."""
    unread = newer_workbook(grading.out)
    grading.update(folder)
    out, rows, files = grading.out, grading.rows, grading.files
    for row in rows:
        # A row that was added by hand has no status.
        if row["status"] not in ("graded", "") and "ignored" not in row.flags:
            who = row["submission"] or row.label
            say(f"Look at {who}: {row['status']}. {row['details']}".strip())
    seen = Counter(flag for row in rows for flag in row.flags)
    print(f"Wrote {out}: {', '.join(f'{count} {flag}' for flag, count in seen.items())}.")
    print(f"Answers to mark are in {files / 'marking'}, and feedback in {files / 'feedback'}.")
    if unread:
        print(f"Warning: marks in {unread} are not read. Save it as CSV over {out}, and run again.")
