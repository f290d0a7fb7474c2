"""Read a master: a Markdown file that holds an assignment, its solutions and its tests."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt

from course import CourseError, images

MASTERS = Path(__file__).parent / "masters"
FENCES = {"python": "code", "python tests": "tests", "python ungraded": "ungraded"}
PRIVATE = ("solution", "rubric")
_QUESTION = re.compile(r"Question (\d+)[.:] *(.+?) *\((\d+(?:\.\d+)?) points?\)")
_REPLACES = re.compile(r"(?i)Replaces: *(.+)")


@dataclass(frozen=True)
class Block:
    """A stretch of a master. Its kind is "text", or a value of FENCES or of PRIVATE."""

    kind: str
    text: str
    line: int


@dataclass(frozen=True)
class Section:
    """What stands under one heading. Only a question has a name, such as "q1".

    ``replaced`` is the question that earlier notebooks have in this place. Students never see it.
    """

    heading: str
    name: str = ""
    title: str = ""
    points: float = 0
    blocks: list[Block] = field(default_factory=list)
    replaced: "Section | None" = None

    def texts(self, *kinds: str) -> list[str]:
        return [block.text for block in self.blocks if block.kind in kinds]


def find(folder: Path) -> dict[str, Path]:
    """The masters in a folder, by name."""
    if not folder.is_dir():
        raise CourseError(f"there is no folder {folder}. Copy {MASTERS} to start your own masters.")
    paths = [path for path in sorted(folder.glob("*.md")) if not path.name.startswith(".")]
    found = {path.stem: path for path in paths if path.stem.lower() != "readme"}
    if not found:
        raise CourseError(f"{folder} has no master (NAME.md). Copy one from {MASTERS}.")
    for name, path in found.items():
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise CourseError(f"{path}: name a master with letters, digits and hyphens only.")
    return found


def blanked(code: str) -> str:
    """The code with ``...`` for each solution, be it a marked block or one marked line."""
    code = re.sub(r"(?ms)^([ \t]*)# BEGIN SOLUTION.*?# END SOLUTION[ \t]*", r"\1...", code)
    return re.sub(r"(?m)^([ \t]*(?:\w[\w., ]*= *(?!=))?).*# ?SOLUTION.*", r"\1...", code)


def _section(heading: str, where: str) -> Section:
    if match := _QUESTION.fullmatch(heading):
        return Section(heading, f"q{match[1]}", match[2], float(match[3]))
    if re.match(r"question *\d", heading, re.IGNORECASE):
        raise CourseError(f"{where}: write this heading as '## Question 1: Title (4 points)'.")
    if heading.lower().rstrip("s:") in PRIVATE or _REPLACES.match(heading):
        raise CourseError(f"{where}: write '### {heading}', or students would see what follows.")
    return Section(heading)


def read(path: Path) -> list[Section]:
    """Split a master at its headings and fences, and refuse whatever might reveal an answer."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise CourseError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    parsed: dict[str, Any] = {}
    tokens = MarkdownIt().disable("lheading").parse("\n".join(lines), parsed)
    sections, kind, done = [Section("")], "text", 0

    def add(block: Block) -> None:
        (sections[-1].replaced or sections[-1]).blocks.append(block)

    def prose(until: int) -> None:
        if text := "\n".join(lines[done:until]).strip():
            add(Block(kind, images.embed(text, path, parsed), done + 1))

    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        if token.map is None:
            continue
        start, end = token.map
        where, info = f"{path}, line {start + 1}", " ".join(token.info.split())
        if token.type == "heading_open" and following and token.tag in ("h1", "h2"):
            prose(start)
            sections.append(_section(following.content, where))
            kind, done = "text", start
        elif token.type == "heading_open" and following:
            word, last = following.content.lower(), sections[-1]
            old = _REPLACES.match(following.content)
            if bool(last.name) != bool(word in PRIVATE or old) or last.replaced:
                raise CourseError(
                    f"{where}: '### Solution', '### Rubric' and, last, '### Replaces: Title' "
                    "belong in a question, which can have no other subheading."
                )
            if old:
                prose(start)
                earlier = _section(last.heading.replace(last.title, old[1], 1), where)
                sections[-1], kind, done = replace(last, replaced=earlier), "text", end
            elif word in PRIVATE:
                prose(start)
                kind, done = word, end
        elif token.type == "fence" and info not in ("text", "math"):
            if info not in FENCES:
                choices = ", ".join(f"```{each}" for each in [*FENCES, "text"])
                raise CourseError(f"{where}: ```{info} is not one of {choices}.")
            if kind == "text" or info != "python":  # code in a model answer is part of its prose
                prose(start)
                add(Block(FENCES[info], token.content.rstrip(), start + 2))
                done = end
    prose(len(lines))
    _validate(path, sections)
    return [section for section in sections if section.blocks]


def _validate(path: Path, sections: list[Section]) -> None:
    names = [section.name for section in sections if section.name]
    if not names:
        raise CourseError(f"{path} has no heading such as '## Question 1: Title (4 points)'.")
    for section in sections:
        where = f"{path}, under '{section.heading}'"
        if names.count(section.name) > 1:
            raise CourseError(f"{where}: another question has this number. Renumber one.")
        if bool(section.texts("tests")) + bool(section.texts("rubric")) != bool(section.name):
            raise CourseError(
                f"{where}: a question needs either a ```python tests block or a '### Rubric', "
                "and other sections can have neither."
            )
        if section.replaced and not (section.texts("tests") and section.replaced.texts("tests")):
            raise CourseError(f"{where}: it and the question that it replaces both need tests.")
        for text in section.texts("code", "ungraded", "text"):
            marks = re.findall(r"(?im)#\s*(?:begin|end)[ _]*solution.*", text)
            pairs = ["# BEGIN SOLUTION", "# END SOLUTION"] * (len(marks) // 2)
            in_prose = marks and text in section.texts("text")
            if in_prose or [mark.rstrip() for mark in marks] != pairs:
                raise CourseError(
                    f"{where}: put each solution in a ```python block, between the lines "
                    "'# BEGIN SOLUTION' and '# END SOLUTION', spelt just so."
                )
