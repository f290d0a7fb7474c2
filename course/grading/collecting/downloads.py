"""Sort a folder's files into submissions, by what a course site's names and indices say."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import yaml

from course import CourseError
from course.assignment import Assignment
from course.grading.collecting import extras, sites
from course.grading.collecting.files import NO_NOTEBOOK, SCRATCH, File, walk
from course.grading.collecting.sites import SITES, Origin
from course.grading.collecting.submissions import ASK, Submission, unused_name
from course.grading.collecting.tables import decode, some

#: For each folder of a Gradescope export: when it came, and its students' ids and names.
Exported = dict[str, tuple[int, list[tuple[str, str]]]]


def _gradescope(index: File) -> Exported:
    try:  # this loader keeps every value as text, and so an id's leading zeros
        return {
            "/".join([*index.parts[:-1], folder]): (
                sites.moment(said.get(":created_at", "")),
                [
                    (each.get(":sid", ""), f"{each.get(':name', '')}, {each.get(':email', '')}")
                    for each in said[":submitters"]
                ],
            )
            for folder, said in yaml.load(decode(index.read())[0], yaml.CBaseLoader).items()
        }
    except (yaml.YAMLError, AttributeError, KeyError, TypeError):
        raise CourseError(
            f"{index.path} is damaged, and it alone says whose each submission is. "
            "Export the submissions from Gradescope again."
        ) from None


def _origin(file: File, exported: Exported) -> Origin | None:
    for depth in range(1, len(file.parts) + 1):
        if (entry := "/".join(file.parts[:depth])) in exported:
            inside = "/".join(file.parts[depth:])
            return Origin("gradescope", "", "", entry, inside, exported[entry][0])
    return sites.origin(file.path)


def _set_origins(files: list[File], exported: Exported, assignment: str) -> None:
    names = defaultdict(set)
    for file in files:
        if origin := _origin(file, exported):
            file.origin = origin
            names[file.student].add(origin.name)
    # Names such as hw_1_7701_x and ada_1_2_x only look like Canvas's, where an id has one name.
    for file in files:
        if file.origin and file.origin.site == "canvas":
            unnamed = file.origin.name and not extras.personal(file.origin.name, assignment)
            if unnamed or len(names[file.student]) > 1:
                file.origin = None


def _senders(file: File, beside: list[File], exported: Exported) -> list[tuple[str, str]]:
    """The site's id and name for whoever handed a file in: one student, or each of a group."""
    if file.origin is None:
        return [("", "")]
    if file.origin.entry in exported:
        return exported[file.origin.entry][1] or [("", "")]
    notes = (decode(each.read())[0] for each in beside if each.is_receipt and each.size > 0)
    named = re.match(r"Name: *(.*\S)", next(notes, ""))
    return [(file.origin.id, named[1] if named else file.origin.name)]


def _looks_like_work(file: File) -> bool:
    return bool(file.submission and re.search(r"(?i)\.(ipynb|zip)", file.submission.name))


def _rows(
    found: list[File], assignment: str, match: extras.Match | None
) -> Iterator[tuple[File, list[File]]]:
    """What gets a row, each with the files that came with it."""
    notebooks = [each for each in found if each.is_notebook and not each.scratch]
    # On a site, scratch work must not pass for a resubmission.
    sound = {(each.student, each.late) for each in notebooks if each.origin and not each.problem}
    scratch = {e for e in notebooks if e.problem in SCRATCH and (e.student, e.late) in sound}
    notebooks = [each for each in notebooks if each not in scratch]
    owners = extras.Owners(notebooks, assignment, match)
    rows: dict[File, list[File]] = {each: [] for each in notebooks}
    alone = defaultdict[object, list[File]](list)
    for file in (each for each in found if each not in rows):
        theirs = owners.of(file)
        for notebook in theirs:
            rows[notebook].append(file)
        if not theirs:
            alone[file.student or owners.entry(file)].append(file)
    for group in alone.values():  # a student who handed in only other files
        group.sort(key=lambda each: (each.is_receipt, not _looks_like_work(each)))
        first, name = group[0], owners.entry(group[0])
        if not (first.submission and (first.path == name or _looks_like_work(first))):
            problem, details = ("not a notebook", ASK) if first.path == name else NO_NOTEBOOK
            first.submission = Submission(name, problem=problem, details=details)
        rows[first] = group
    return ((each, rows[each]) for each in found if each in rows)


def collect(
    folder: Path, assignment: Assignment, *, skip: set[Path], match: extras.Match | None = None
) -> list[Submission]:
    """Every submission in a folder, each with a name of its own. ``skip`` lists resolved paths.

    ``match`` gives the students whom a path names, which helps to tell whose a loose file is.
    """
    everything, exported = list(walk(folder, folder, assignment, skip)), Exported()
    for file in everything:
        if file.parts[-1] == SITES["gradescope"].index:
            exported |= _gradescope(file)
    _set_origins(everything, exported, assignment.name)
    origins = (file.origin for file in everything if file.origin)
    indices = {(*each.entry.split("/")[:-1], SITES[each.site].index) for each in origins}
    everything = [file for file in everything if file.parts not in indices]
    found: dict[str, Submission] = {}
    for row, beside in _rows(everything, assignment.name, match):
        assert row.submission
        files, left = extras.gather(row, [each for each in beside if each.size >= 0])
        site = row.origin.site if row.origin else ""
        work = replace(row.submission, files=files, site=site, attempt=row.attempt, late=row.late)
        if left:
            details = f"{work.details} Left out, as too large or unreadable: {some(left, 3)}."
            work = replace(work, details=details.strip(), files_left_out=True)
        for number, (site_id, owner) in enumerate(_senders(row, beside, exported)):
            spelt = f"{work.name} ({owner})" if number else work.name
            base = unicodedata.normalize("NFC", spelt.encode(errors="backslashreplace").decode())
            name = unused_name(base, found)  # two spellings of an accent, or twice in a zip
            found[name] = replace(work, name=name, site_id=site_id, owner=owner)
    return list(found.values())
