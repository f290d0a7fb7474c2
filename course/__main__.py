"""Build the assignments, grade a folder of submissions, or export the marks."""

import argparse
import contextlib
import os
import signal
import sys
from pathlib import Path

from course import CourseError, master
from course.assignment import BUILT, Assignment, digest
from iccl._files import NewerFormat


def _positive(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < float("inf"):
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")


def _column(text: str) -> tuple[str, str]:
    kind, _, heading = text.partition("=")
    if not (kind and heading):
        raise argparse.ArgumentTypeError(f"{text!r} is not KIND=HEADING, such as 'id=Roll No'")
    return kind.strip().lower(), heading.strip()


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is no encoding, as cp1250 is") from None
    return name


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)  # what grading and exporting both take
    add = shared.add_argument
    add("name", metavar="NAME", help="the assignment")
    add("--gradebook", "--out", type=Path, default="gradebook.csv", help="default: %(default)s")
    add("--roster", type=Path, metavar="FILE", help="a class list, as .xlsx or CSV; remembered")
    kinds = "the class list's heading for id, name, first, last, email or login; repeatable"
    add("--column", type=_column, action="append", default=[], metavar="KIND=HEADING", help=kinds)
    add("--encoding", type=_encoding, help="of a class list or gradebook that is not Unicode")
    add("--assignments", type=Path, default=BUILT, metavar="DIR", help="where `build` wrote")
    add("--unconfined", action="store_true", help="let submissions run with your own permissions")
    add("--workers", type=_positive, default=2, help="submissions at a time (default: 2)")

    parser = argparse.ArgumentParser(prog="python -m course", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("build", help="write notebooks and Gradescope zips").add_argument
    add("names", nargs="*", metavar="NAME", help="which masters to build (default: all)")
    add("--masters", type=Path, default=master.MASTERS, metavar="DIR", help="your own masters")
    add("--out", type=Path, default=BUILT, metavar="DIR", help="default: _build/assignments")
    add("--seed", help="any text; decides the hidden inputs (default: $COURSE_SEED, or the last)")

    grade = commands.add_parser("grade", parents=[shared], help="add a folder to the gradebook")
    add = grade.add_argument
    add("folder", type=Path, metavar="FOLDER", help="notebooks, zips, or a folder per student")
    add("--late", action=argparse.BooleanOptionalAction, help="the folder's newest files are late")
    add("--penalty", metavar="POINTS", help="what late work loses, such as 3 or 10%%; remembered")
    add("--timeout", type=_positive, default=30, help="CPU seconds a cell or test (default: 30)")
    add("--memory", type=_positive, default=2000, help="megabytes a submission (default: 2000)")

    export = commands.add_parser("export", parents=[shared], help="write marks for a course site")
    export.set_defaults(penalty=None)
    add = export.add_argument
    add("site", type=str.lower, choices=["canvas", "moodle"], help="the course site")
    add("--title", metavar="TEXT", help="the assignment's name on Canvas (default: NAME)")
    add("--out-of", type=_positive, metavar="POINTS", help="scale the marks to this maximum")
    add("--skip-missing", action="store_true", help="give no mark for missing work, instead of 0")
    return parser


def _build(masters: Path, names: list[str], out: Path, seed: str | None) -> None:
    found = master.find(masters)
    if unknown := [name for name in names if name not in found]:
        choices = ", ".join(found)
        raise CourseError(f"{masters} has no master {unknown[0]!r}. Choose from {choices}.")
    from course.build import build, course_seed

    seed = course_seed(seed or os.environ.get("COURSE_SEED"), out)
    for name in names or found:
        built = build(found[name], out, seed=seed)
        automatic, by_hand = built.automatic_points, built.points - built.automatic_points
        print(f"{out / name}: {automatic:g} automatic points and {by_hand:g} by hand", flush=True)


def _assignment(name: str, built: Path, gradebook: Path) -> Assignment:
    path = built / name / "autograder" / "assignment.json"
    if not path.exists():
        known = master.find(master.MASTERS)
        if name not in known:
            names = {*known, *(each.parts[-3] for each in built.glob("*/autograder/*.json"))}
            raise CourseError(
                f"there is no assignment {name!r}. Choose from {', '.join(sorted(names))}, "
                "or first run `python -m course build --masters DIR`."
            )
        if gradebook.exists():  # other questions or another seed would change its marks
            raise CourseError(
                f"{gradebook} exists, but {built} has no build of {name}. Build it again with the "
                "same masters and seed, or give --assignments."
            )
        print(f"{name} has not been built, so it is built now from {known[name]}.")
        _build(master.MASTERS, [name], built, None)
    assignment = Assignment.load(path)
    source = Path(assignment.master)
    if source.is_file() and digest(source.read_bytes().hex()) != assignment.master_digest:
        print(f"Warning: {source} has changed. Build it again to grade with the changes.")
    return assignment


def _grade_or_export(given: argparse.Namespace) -> int:
    from course.grading.marks.export import export
    from course.grading.marks.grade import grade, opened

    if given.command == "export" and not given.gradebook.is_file():
        raise CourseError(f"there is no {given.gradebook}. Grade first, or give --gradebook.")
    if given.command == "grade" and not given.folder.is_dir():
        raise CourseError(f"{given.folder} is not a folder. If it is a zip file, unzip it first.")
    assignment = _assignment(given.name, given.assignments, given.gradebook)
    with opened(assignment, given) as grading:
        if given.command == "export":
            return 1 if export(grading, given.site) else 0
        grade(grading, given.folder)
    return 0


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    given = parser.parse_args(arguments)
    try:
        if given.command == "build":
            _build(given.masters.expanduser(), given.names, given.out, given.seed)
            return 0
        return _grade_or_export(given)
    except (CourseError, NewerFormat, OSError) as error:
        print(f"{parser.prog}: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped. What was finished is saved: run the command again.", file=sys.stderr)
        return 130


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    sys.exit(main())
