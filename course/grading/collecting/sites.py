"""How the course sites differ, in their downloads and their class lists."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from dateutil import parser

from course.grading.collecting.tables import plain_id


@dataclass(frozen=True)
class Site:
    """``pattern`` fits the name of a student's file or folder. Its groups are those of `Origin`.

    A ``personal`` id is one that class lists hold too. Other ids only tell namesakes apart.
    A class list with all the headings ``listed`` is the site's own: the first holds the id, after
    ``prefix``. ``index`` is a file about the whole download.
    """

    pattern: str
    personal: bool = False
    listed: tuple[str, ...] = ()
    prefix: str = ""
    index: str = ""

    def id_in(self, columns: Mapping[str, str]) -> str | None:
        """The id in a row of this site's own class list; None in a row of any other list."""
        cells = {heading.casefold(): text for heading, text in columns.items()}
        if not self.listed or not set(self.listed) <= set(cells):
            return None
        text = plain_id(cells[self.listed[0]])
        return text.removeprefix(self.prefix) if text.startswith(self.prefix) else None


SITES = {
    # The number is a participant's in this assignment alone, or else a group's.
    "moodle": Site(
        r"(?P<name>.*)_(?P<id>\d+)_assignsubmission_[a-z]+(_(?P<file>.*))?",
        listed=("identifier",),
        prefix="Participant ",
    ),
    # The assignment's title comes first. If it has a "_", its end stays in the id.
    "blackboard": Site(
        r"[^_]*_(?P<name>(?P<id>.+?))_attempt_(?P<time>\d{4}(-\d\d){5})(_(?P<file>.+)|\.txt)",
        personal=True,
    ),
    "brightspace": Site(
        r"(?P<id>\d+)-\d+ ?- (?P<name>.+?) - (?P<time>[^-]*\d{4}(-\d\d-)?[^-]*?)( - (?P<file>.+))?",
        index="index.html",
    ),
    # A date after a name, as in ada_2026_11_05.ipynb, is not a pair of ids. A name keeps its
    # accents and vowel signs, which are no letters to Python.
    "canvas": Site(
        r"((?P<name>([a-z0-9_]|[^\0-\x7f])+?)_)??(?P<late>LATE_|late_)?(?!20\d\d_\d\d?_)"
        r"(?P<id>(?(name)[1-9]\d*|anon_[^\W_]{5}))_"
        r"((?P<attempt>[1-9]\d*)_|(?=(text|link)\.html$))(?P<file>.+)",
        personal=True,
        listed=("id", "sis login id", "section"),
    ),
    # Its names say nothing: the index has each folder's students.
    "gradescope": Site(r"(?!)", personal=True, index="submission_metadata.yml"),
}


@dataclass(frozen=True)
class Origin:
    """What a path in a download says. ``entry`` is the path as far as the part that says it.

    ``file`` is the path as the student gave it. ``attempt`` is larger for later work: Canvas's id
    of the file, or a time as YYYYMMDDhhmmss, or 0 if there is neither.
    """

    site: str
    id: str
    name: str
    entry: str
    file: str
    attempt: int = 0
    late: bool = False


def is_receipt(origin: Origin | None) -> bool:
    """Blackboard puts a note, NAME_attempt_DATE.txt, beside the files NAME_attempt_DATE_*."""
    return bool(origin and origin.site == "blackboard" and not origin.file)


def moodle_group(columns: Mapping[str, str]) -> str:
    """A student's group, which Moodle's worksheet has only for a group assignment."""
    return columns.get("Group", "") if SITES["moodle"].id_in(columns) else ""


def unnumbered(file: str) -> str:
    """A file's name without the number that Canvas adds when it comes again."""
    return re.sub(r"-\d+(\.\w+)$", r"\1", file)


def moment(text: str) -> int:
    """A time as YYYYMMDDhhmmss; 0 if it is not in digits or English."""
    if digits := re.match(r"\d{4}(\D\d\d){5}", text):
        return int(re.sub(r"\D", "", digits[0]))
    try:  # a file's name cannot hold the colon of 9:26 PM
        clock = re.sub(r"(?i) (\d\d?)[_.]?(\d\d)(\s?[AP]M)?$", r" \1:\2\3", text)
        return int(f"{parser.parse(clock, ignoretz=True):%Y%m%d%H%M%S}")
    except (ValueError, OverflowError):
        return 0


def origin(path: str) -> Origin | None:
    """Read the first part of a path, such as a submission's name, that a course site made."""
    parts = path.split("/")
    for depth, part in enumerate(parts, 1):
        for name, site in SITES.items():
            if found := re.fullmatch(site.pattern, part):
                said = found.groupdict("")
                entry = "/".join(parts[:depth])
                file = "/".join(filter(None, [said["file"], *parts[depth:]]))
                attempt = moment(said["time"]) if "time" in said else int(said.get("attempt") or 0)
                late = bool(said.get("late"))
                return Origin(name, said["id"], said["name"], entry, file, attempt, late)
    return None
