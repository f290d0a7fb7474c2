"""Cut a page's HTML into the records that the search lists."""

import re
from html.entities import html5
from typing import TypedDict
from urllib.parse import urljoin

from bs4 import BeautifulSoup, NavigableString, Tag

#: Most of a page's tags are in its cells' code, which is cheaper to cut than to parse.
CELL_CODE = re.compile(r'<div class="highlight-ipython3.*?</pre></div>\s*</div>', re.DOTALL)
UNREAD = {"headerlink", "toctree-wrapper", "verdict", "fn-bracket", "eqno", "launch-links"}
BLOCKS = {"p", "div", "li", "dt", "dd", "figcaption", "summary", "section", "br"}
HEADINGS = ["h1", "h2", "h3", "h4", "h5", "h6"]
#: Formulas stay as TeX between these two characters, and the results page typesets them.
OPEN, CLOSE = "\x02", "\x03"


class Record(TypedDict):
    kind: str
    url: str
    #: What the book calls it: "Theorem 3.1", a claim's id, a dotted name or a symbol.
    label: str
    title: str
    #: Its chapter and section.
    path: list[str]
    #: The terms that it sets in italics, a statement's operators, or a glossary's other names.
    terms: list[str]
    text: str


def _classes(tag: Tag) -> set[str]:
    return set(tag.get_attribute_list("class"))


def _words(node: object) -> str:
    if not isinstance(node, Tag):
        return str(node) if type(node) is NavigableString else ""
    classes = _classes(node)
    if classes & UNREAD or node.name in ("script", "style", "svg"):
        return ""
    if "math" in classes:
        tex = "".join(map(_words, node.children)).strip()
        tex = re.sub(r"^\\[(\[]|\\[)\]]$", "", tex).strip()
        return f"{OPEN}{tex}{CLOSE}" if node.name == "span" else f" {OPEN}{tex}{CLOSE} "
    if "cell" in classes:
        return "".join(map(_words, node.find_all("figcaption")))
    if node.name == "pre":
        return f" {' · '.join(filter(None, node.text.splitlines()))} · "
    if node.name == "tr":
        return f" {' · '.join(filter(None, map(text, node.find_all(['td', 'th']))))} · "
    inside = "".join(map(_words, node.children))
    if node.name == "figcaption":  # the output of a cell, whose maths is not marked up
        inside = re.sub(r"\\\((.+?)\\\)", rf"{OPEN}\1{CLOSE}", inside, flags=re.DOTALL)
    return f" {inside} " if node.name in BLOCKS else inside


def text(*parts: Tag | None) -> str:
    """What a reader sees of ``parts``, but for code cells and all their output except captions."""
    return " ".join(" ".join(map(_words, parts)).split())


def _take(box: Tag, selector: str) -> str:
    found = box.select_one(selector)
    return text(found.extract()) if found else ""


def _terms(box: Tag) -> list[str]:
    """Short phrases in italics, and any abbreviation that follows one in brackets."""
    terms = []
    for phrase in box.find_all("em"):
        if len((term := text(phrase)).split()) <= 4 and term[-1:] not in ".:?":
            terms += [term, *re.findall(r"^ \(([A-Z]+)\)", _words(phrase.next_sibling))]
    return terms


def _symbols(cell: Tag) -> list[str]:
    """The formulas of a cell that are one letter, such as η, bare or with a subscript or a star."""
    letter = r"(\\?)([A-Za-z]+)(?:\^(\*)|_\w|_{\\\w+})?(?:\(\w\))?"
    found = re.findall(f"{OPEN}{letter}{CLOSE}", text(cell))
    return [(html5.get(f"{name};", name) if slash else name) + star for slash, name, star in found]


def _kind(tag: Tag) -> str | None:
    classes = _classes(tag)
    if tag.name == "section":
        return "section" if tag.find(HEADINGS, recursive=False) else None
    if tag.name == "tr":
        if tag.td and tag.find_parent(id="glossary"):
            return "glossary"
        return "notation" if str(tag.get("id")).startswith("symbol-") else None
    if tag.name == "dl":
        return "api" if "py" in classes else None
    if tag.name == "details":
        return next((kind for kind in ("proof", "solution") if f"fold-{kind}" in classes), None)
    if "proof" in classes:
        return "definition" if "definition" in classes else "theorem"
    if "math" in classes:
        return "equation" if tag.find(class_="eqno") else None
    if "claim" in classes and tag.find(class_="verdict"):
        return "claim"
    return next((kind for kind in ("exercise", "citation") if kind in classes), None)


def _describe(kind: str, box: Tag) -> tuple[str, str, list[str], str]:
    """The label, title, terms and text of ``box``, which no longer holds other records."""
    label, title, terms = "", "", []
    if kind == "section":
        heading = box.find_all(HEADINGS, recursive=False)[0].extract()
        number = _take(heading, ".section-number").rstrip(".")
        label = number and f"{'Chapter' if heading.name == 'h1' else 'Section'} {number}"
        title, terms = text(heading), _terms(box)
    elif kind in ("definition", "theorem", "exercise"):
        label = _take(box, ".admonition-title .caption-number")
        title = re.sub(r"^\((.*)\)$", r"\1", _take(box, ".admonition-title"))
        terms = _terms(box) + re.findall(r"\\operatorname{(\w+)}", text(box))
    elif kind == "claim":
        label = str(box["id"]).removeprefix("claim-")
        *paragraphs, _small_print = box.find_all("p")
        return label, title, terms, text(*paragraphs)
    elif kind == "notation":
        symbol, *others = box.find_all("td")
        code = text(*others[1:])
        return text(symbol), text(*others[:1]), _symbols(symbol), code and f"In code: {code}"
    elif kind == "glossary":
        title, meaning, names = map(text, box.find_all("td"))
        terms = re.split("[,;] ", names) if names else []
        return label, title, terms, f"{meaning}. Elsewhere: {names}." if names else f"{meaning}."
    elif kind == "api":
        label = str(box.find_all("dt")[0].extract().get("id", ""))
    elif kind == "citation":
        _take(box, ".label")
        authors, *rest = re.split(r"(?<!\b[A-Z])\. ", text(box), maxsplit=2)
        return label, "".join(rest[:1]), re.split(",? and |, ", authors), text(box)
    else:
        title = _take(box, "summary")
    return label, title, terms, text(box)


def read(body: str, url: str) -> list[Record]:
    """The records of the page at ``url``, in order. Only equations repeat another's text."""
    page = BeautifulSoup(CELL_CODE.sub("", body), "html.parser")
    candidates = page.find_all(["section", "div", "details", "dl", "tr"])
    boxes = [(kind, tag) for tag in candidates if (kind := _kind(tag))]
    records = []
    for kind, box in boxes:
        sections = [tag for tag in box.find_parents("section") if _kind(tag)]
        path = [text(tag.find(HEADINGS, recursive=False)) for tag in reversed(sections)]
        anchored = box.find_all("dt")[0] if kind == "api" else box
        anchor = next((tag["id"] for tag in (anchored, *sections) if tag.get("id")), "")
        record = Record(
            kind=kind, url=f"{url}#{anchor}", label="", title="", path=path, terms=[], text=""
        )
        if kind == "equation":
            number = re.findall(r"\((.+)\)", box.find_all(class_="eqno")[0].text)[0]
            record["label"] = f"Equation {number}"
            record["text"] = text(box.find_previous_sibling("p"), box, box.find_next_sibling("p"))
        elif kind == "glossary" and (links := box.find_all("a")):
            record["url"] = urljoin(url, str(links[-1]["href"]))  # where its term is taught
        records.append(record)
    for record, (kind, box) in reversed(list(zip(records, boxes, strict=True))):  # inner ones first
        if kind != "equation":
            found = _describe(kind, box.extract())
            record["label"], record["title"], record["terms"], record["text"] = found
    _name_folds(records)
    return records


def _name_folds(records: list[Record]) -> None:
    """Name each proof and solution after the statement before it, and link a proof to that."""
    statement = None
    for record in records:
        if record["kind"] in ("section", "theorem", "exercise"):
            statement = record if record["kind"] != "section" else None
        elif record["kind"] == "solution" and statement:
            record["title"] += f" to {statement['label']}"
        elif record["kind"] == "proof" and statement:
            record["title"] += f" of {statement['label']}"
            record["url"] = statement["url"]
