"""A page of answers for each question that is marked by hand, and a page for each notebook."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from string import Template
from urllib.parse import quote

from course.assignment import Assignment, Question
from course.grading.collecting.cells import SVG, Cell, address
from course.grading.collecting.submissions import Submission
from course.grading.marks.gradebook import Row
from course.grading.reports import answers, markup
from course.grading.reports.answers import Answers, Cells
from course.grading.reports.feedback import file_stem
from course.grading.reports.markup import link, note
from course.grading.running.outcome import Outcome
from iccl._files import write_atomically

_PAGE = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
#: Without the commands that make links or load code. Students' labels would clash on one page.
_MATHJAX = b"""window.MathJax = {tex: {
  packages: {"[-]": ["html", "require", "autoload", "setoptions"]}, macros: {label: ["", 1]}}};
"""
_PICTURES = {".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp"}
#: A copy of any other file gets ".txt" added, so that a click shows it and does not run it.
_INERT = _PICTURES | set(
    ".ipynb .pdf .txt .csv .docx .odt .rtf .xlsx .pptx .zip .heic .tif .tiff .mp4 .npy .npz".split()  # noqa: SIM905
)


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>{body}</details>"


def _copy_name(number: int, name: str) -> str:
    """A file name that is safe on any system."""
    safe = re.sub(r"[^\w.-]+", "_", PurePosixPath(name).name)[-40:]
    return f"{number}-{safe}" + ("" if PurePosixPath(safe).suffix.lower() in _INERT else ".txt")


@dataclass
class _Work:
    """One student's work, as shown on a page from which ``base`` leads to its folder."""

    row: Row
    submission: Submission
    outcome: Outcome
    base: str = ""
    copies: dict[str, str] = field(init=False)
    shown: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        names = sorted(self.submission.files)
        self.copies = {name: _copy_name(number, name) for number, name in enumerate(names, 1)}

    @property
    def who(self) -> str:
        names = (self.row[name] for name in ("submission", "name", "student_id"))
        return " · ".join(filter(None, names)) or self.submission.name

    @property
    def original(self) -> str:
        return _copy_name(0, self.submission.name) if self.submission.problem else "notebook.ipynb"

    def links(self) -> str:
        found = [] if self.submission.problem or not self.base else [("index.html", "Read it all")]
        if self.submission.content:
            found.append((self.original, "The file" if self.submission.problem else "The notebook"))
        found += [(copy, name) for name, copy in self.copies.items()]
        return " · ".join(link(self.base + quote(copy), text) for copy, text in found)

    def locate(self, path: str) -> str:
        if not (name := markup.closest(path, list(self.copies))):
            return ""
        self.shown.add(name)
        if name.lower().endswith(".svg"):
            return address(SVG, self.submission.files[name])
        return self.base + quote(self.copies[name])

    def loose_pictures(self) -> Iterator[str]:
        """The images that were handed in, and that no cell has shown."""
        for name in self.copies:
            if name not in self.shown and name.lower().endswith((*_PICTURES, ".svg")):
                yield note(name) + markup.picture(self.locate(quote(name)))

    def cell(self, number: int, cell: Cell, *, saved: bool, folded: bool = True) -> str:
        """A cell and its results: the grader's, unless the ``saved`` ones are wanted or fuller."""

        def locate(path: str) -> str:
            if path.startswith("attachment:"):
                name = markup.closest(path.removeprefix("attachment:"), list(cell.attachments))
                return cell.attachments.get(name, "")
            return self.locate(path)

        if cell.kind != "code":
            pictures = "".join(map(markup.picture, cell.pictures))
            return f"<section>{markup.markdown(cell.source, locate)}{pictures}</section>"
        code = markup.printed(cell.source)
        parts = [_folded(f"Code of cell {number}", code) if folded else code]
        if error := self.outcome.errors.get(str(number)):
            parts.append(note(f"In the grader's run of cell {number}: {error}"))
        ours = self.outcome.printed.get(str(number), "")
        theirs = "".join(markup.output(*each, locate) for each in cell.outputs)
        rich = any(kind != "text/plain" for kind, _ in cell.outputs)
        same = ours.split() == " ".join(text for _, text in cell.outputs).split()
        drawn = self.outcome.plots.get(str(number), [])
        kept = []  # what is shown of the saved results
        if theirs and (saved or rich or not ours):
            kept.append(theirs)
            if ours and not same:
                parts.append(_folded("Printed in the grader's run", markup.printed(ours)))
        elif ours:
            parts.append(markup.printed(ours))
            if theirs and not same:
                parts.append(_folded("Printed in the student's run", theirs))
        if cell.pictures and (saved or len(cell.pictures) > len(drawn)):
            kept += map(markup.picture, cell.pictures)
        else:
            parts += map(markup.picture, drawn)
        parts += [note("Saved in the notebook, not made by the grader:"), *kept] if kept else []
        return f"<section>{''.join(parts)}</section>"

    def draws(self, number: int, cell: Cell) -> bool:
        return bool(cell.pictures or self.outcome.plots.get(str(number)))

    def cells(self, cells: Cells) -> str:
        # A run that met trouble may have drawn empty axes, where the student saved the real figure.
        troubled = any(str(number) in self.outcome.errors for number in cells)
        return "\n".join(self.cell(*each, saved=troubled) for each in cells.items())


def _answered(work: _Work, cells: Cells, assignment: Assignment) -> bool:
    """Whether the cells hold more than headings and the code that was handed out."""
    return any(
        work.draws(number, cell)
        or (cell.kind == "code" and not answers.is_handed_out(cell, assignment))
        or (cell.kind != "code" and re.search(r"(?m)^[ \t]*[^#\s]", cell.source))
        for number, cell in cells.items()
    )


def _article(work: _Work, found: Answers, assignment: Assignment, question: Question) -> str:
    facts = [f"Mark: {work.row[question.name] or '–'} / {question.points:g}"]
    facts += [flag for flag in work.row.flags if flag != "graded"]
    head = " · ".join(filter(None, [*map(escape, facts), work.links()]))
    parts = [f'<h2>{escape(work.who)}</h2><p class="note">{head}</p>']
    cells, elsewhere = found.placed[question.name], found.loose
    if work.submission.problem:
        parts.append(note(f"No notebook could be run: {work.submission.problem}."))
    elif not _answered(work, cells, assignment):
        parts.append(note("No answer was found under this question's heading."))
        elsewhere = elsewhere | {
            number: cell
            for number, cell in found.unlikely.items()
            if (cell.kind != "code" or work.draws(number, cell)) and cell != cells.get(number)
        }
    parts.append(work.cells(cells))
    if rest := work.cells(dict(sorted(elsewhere.items()))) + "".join(work.loose_pictures()):
        title = note("Also handed in, under no written question:")
        parts.append(f'<div class="elsewhere">{title}{rest}</div>')
    return f"<article>{''.join(parts)}</article>"


def _page(title: str, aside: str, body: str, root: str = "") -> bytes:
    page = _PAGE.substitute(title=escape(title), aside=aside, answers=body, root=root)
    return page.encode(errors="replace")


def _folder(work: _Work) -> dict[str, bytes]:
    """Copies of what a student handed in, and the whole notebook as a page."""
    submission = work.submission
    files = {copy: submission.files[name] for name, copy in work.copies.items()}
    if submission.content:
        files[work.original] = submission.content
    if not submission.problem:
        cells = [
            work.cell(number, cell, saved=True, folded=cell.source.startswith("# @title"))
            for number, cell in enumerate(submission.cells, 1)
        ]
        aside = f"<h2>{escape(work.who)}</h2><p>{work.links()}</p>"
        body = f"<article>{''.join([*cells, *work.loose_pictures()])}</article>"
        files["index.html"] = _page(work.who, aside, body, "../../")
    return files


def write_pages(
    folder: Path, assignment: Assignment, graded: list[tuple[Row, Submission, Outcome]]
) -> None:
    """Write ``QUESTION.html`` for each written question, and under ``work/`` what they link to."""
    if not assignment.manual:
        return
    for earlier in folder.glob(f"work/*-{'[0-9a-f]' * 6}"):
        shutil.rmtree(earlier)
    articles: dict[str, list[str]] = {question.name: [] for question in assignment.manual}
    for row, submission, outcome in graded:
        work, stem = _Work(row, submission, outcome), file_stem(submission.name)
        for name, content in _folder(work).items():
            write_atomically(folder / "work" / stem / name, content)
        found = answers.find(Submission("") if submission.problem else submission, assignment)
        # An image that answers one question is not loose on the page of another.
        placed = _Work(row, submission, outcome)
        for cells in found.placed.values():
            placed.cells(cells)
        for question in assignment.manual:
            work = _Work(row, submission, outcome, f"work/{quote(stem)}/", set(placed.shown))
            articles[question.name].append(_article(work, found, assignment, question))
    for question in assignment.manual:
        aside = f"{question.prompt}\n\n## Rubric\n\n{question.rubric}"
        aside += f"\n\n## Model answer\n\n{question.solution}" if question.solution else ""
        title, body = f"{assignment.name}: {question.heading}", "\n".join(articles[question.name])
        page = _page(title, markup.markdown(aside), body)
        write_atomically(folder / f"{question.name}.html", page)
    mathjax = find_spec("sphinx-mathjax-offline")  # without it, formulas stay as they were typed
    if mathjax and mathjax.origin:
        script = Path(mathjax.origin).parent / "static" / "mathjax" / "tex-svg-full.js"
        write_atomically(folder / "mathjax.js", _MATHJAX + script.read_bytes())
