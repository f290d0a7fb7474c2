"""A resolved doctree as Markdown that Jupyter, Colab and GitHub all display."""

from __future__ import annotations

import base64
import html
import mimetypes
import posixpath
import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

from docutils import nodes
from sphinx.application import Sphinx

from booktools.notebooks import tex
from course.setup_cell import Repository
from iccl.figures._text import to_unicode


@dataclass(frozen=True)
class Code:
    """The code cell at ``index`` in the source, under the title of the fold that holds it."""

    index: int
    fold: str = ""


@dataclass(frozen=True)
class Answer:
    """An exercise's code to complete, and the JSON of the cases that check it."""

    code: str
    cases: str


Block = str | Code | Answer

_SILENT = (nodes.Invisible, nodes.system_message, nodes.meta, nodes.transition, nodes.label)
_FOLDED = {"dropdown", "toggle", "sd-dropdown"}


def _escape(text: str) -> str:
    text = re.sub(r"[\\`*$<]|&(?=#?\w+;)|\](?=\()|(?<!\w)_|_(?!\w)", r"\\\g<0>", text)
    return text.replace("\n", " ")


def _marked(text: str, mark: str) -> str:
    """Emphasis, with the marks against the words as Markdown requires."""
    return re.sub(r"\S(?:.*\S)?", lambda match: f"{mark}{match[0]}{mark}", text, count=1)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _runs(blocks: Iterable[Block]) -> Iterator[Block]:
    """Join neighbouring prose. Code stays apart, since no box or fold can span two cells."""
    for is_prose, run in groupby(blocks, lambda block: isinstance(block, str)):
        if is_prose:
            yield "\n\n".join(map(str, run))
        else:
            yield from run


def _quoted(blocks: Iterable[Block]) -> Iterator[Block]:
    for run in _runs(blocks):
        if isinstance(run, str):
            run = "\n".join(f"> {line}".rstrip() for line in run.split("\n"))
        yield run


class Page:
    """Translates one page, and notes the works that it cites on the way."""

    def __init__(self, app: Sphinx, docname: str) -> None:
        self.app, self.docname = app, docname
        domain: Any = app.env.domains.get("cite")
        self.citations = {c.citation_id: c for c in domain.citations} if domain else {}
        self.cited: set[str] = set()

    def url(self, uri: str) -> str:
        """Where a link on the page leads from any folder; nowhere, if the site has no address."""
        if urlsplit(uri).scheme:
            return uri
        repository = Repository.from_environment()
        page = self.app.builder.get_target_uri(self.docname)
        return urljoin(repository.site_url(page), uri) if repository else ""

    def image(self, uri: str) -> str:
        """An image's address, or the image itself if the site has none."""
        if uri not in self.app.env.images:
            return self.url(uri)
        published = "../" * self.docname.count("/") + f"_images/{self.app.env.images[uri][1]}"
        content = base64.b64encode(Path(self.app.srcdir, uri).read_bytes()).decode()
        return self.url(published) or f"data:{mimetypes.guess_type(uri)[0]};base64,{content}"

    def inline(self, node: nodes.Node) -> str:
        if isinstance(node, nodes.Text):
            return _escape(node.astext())
        assert isinstance(node, nodes.Element)
        if isinstance(node, _SILENT) and not node.children:
            return ""
        if isinstance(node, nodes.math):
            return f"${tex.one_line(node.astext())}$"
        if isinstance(node, nodes.literal):
            text = node.astext().replace("\n", " ")
            fence, pad = _fence(text, 1), " " if "`" in text else ""
            return f"{fence}{pad}{text}{pad}{fence}"
        if isinstance(node, nodes.raw):
            plain = re.fullmatch(r"</?(br|kbd|sub|sup|s)\s*/?>\s*", node.astext())
            return node.astext().strip() if plain else ""
        if isinstance(node, nodes.image):
            return f"![{_escape(node.get('alt', ''))}](<{self.image(node['uri'])}>)"
        text = "".join(map(self.inline, node.children))
        if isinstance(node, nodes.strong | nodes.emphasis):
            return _marked(text, "**" if isinstance(node, nodes.strong) else "*")
        if isinstance(node, nodes.superscript | nodes.footnote_reference):
            return f"<sup>{text}</sup>"
        if isinstance(node, nodes.subscript):
            return f"<sub>{text}</sub>"
        if isinstance(node, nodes.reference):
            uri = node.get("refuri", "")
            page, _, anchor = uri.partition("#")
            if (anchor := node.get("refid", anchor)) in self.citations and self._is_citation(node):
                self.cited.add(anchor)
            elif page and page != posixpath.basename(self.app.builder.get_target_uri(self.docname)):
                target = self.url(uri).replace(" ", "%20").replace("(", "%28").replace(")", "%29")
                return f"[{text}]({target})" if target else text
            # Anything else is in this notebook, where anchors do not survive; its name finds it.
        return text

    def _is_citation(self, node: nodes.reference) -> bool:
        """Citations have automatic ids such as ``id3``, which other pages use for other things."""
        page, _, anchor = node.get("refuri", "").partition("#")
        home = self.citations[node.get("refid", anchor)].bibliography_key.docname
        if not page:
            return bool(home == self.docname)
        return bool(page == self.app.builder.get_relative_uri(self.docname, home))

    def _count(self, node: nodes.Element, kind: str) -> str:
        numbers = self.app.env.toc_fignumbers.get(self.docname, {}).get(kind, {})
        return ".".join(map(str, numbers.get(node["ids"][0], ()))) if node["ids"] else ""

    def number(self, node: nodes.Element) -> str:
        """The name that the site gives a numbered element, such as "Theorem 4.1"."""
        domain: Any = self.app.env.get_domain("std")
        kind = domain.get_enumerable_node_type(node)
        number = self._count(node, kind)
        if "realtype" in node:
            return f"{node['realtype'].title()} {number}".strip()
        return (self.app.config.numfig_format[kind] % number).strip() if number else ""

    def blocks(self, children: Iterable[nodes.Node], level: int = 0) -> Iterator[Block]:
        for node in children:
            yield from filter(None, self.block(node, level))

    def block(self, node: nodes.Node, level: int) -> Iterator[Block]:
        if isinstance(node, _SILENT):
            return
        if not isinstance(node, nodes.Element):
            yield self.inline(node).strip()
        elif node.get("nb_element") == "cell_code":
            yield Code(node["cell_index"])
            for figure in node.findall(nodes.figure):  # the reader's kernel draws the picture
                yield from self.blocks(c for c in figure.children if isinstance(c, nodes.caption))
        elif "cases" in node:
            yield Answer(node["code"], node["cases"])
        elif isinstance(node, nodes.section):
            yield from self.blocks(node.children, level + 1)
        elif isinstance(node, nodes.title) and isinstance(node.parent, nodes.section):
            yield f"{'#' * min(level, 6)} {self.inline(node).strip()}"
        elif isinstance(node, nodes.title | nodes.caption):
            yield f"{_marked(self.number(node.parent), '**')} {self.inline(node)}".strip()
        elif isinstance(node, nodes.rubric | nodes.term):
            yield _marked(self.inline(node), "**")
        elif isinstance(node, nodes.math_block):
            yield self.equation(node)
        elif isinstance(node, nodes.literal_block):
            fence, language = _fence(node.astext(), 3), node.get("language", "")
            language = "" if language in ("default", "none") else language
            yield f"{fence}{language}\n{node.astext().rstrip()}\n{fence}"
        elif isinstance(node, nodes.raw):
            return  # scripts and layout for the site
        elif isinstance(node, nodes.TextElement | nodes.image) and not self._is_fold(node):
            yield from self.paragraph(node, level)
        elif isinstance(node, nodes.bullet_list | nodes.enumerated_list):
            yield from self.items(node, level)
        elif isinstance(node, nodes.tgroup):
            yield self.table(node)
        elif isinstance(node, nodes.footnote):
            mark = "".join(label.astext() for label in node.findall(nodes.label))
            yield f"<sup>{mark}</sup> " + "\n\n".join(map(str, self.blocks(node.children)))
        elif isinstance(node, nodes.block_quote):
            yield from _quoted(self.blocks(node.children, level))
        elif node.tagname != "proof_node" and (
            isinstance(node, nodes.Admonition | nodes.topic | nodes.sidebar) or self._is_fold(node)
        ):
            yield from self.box(node, level)
        elif "toctree-wrapper" not in node["classes"]:
            yield from self.blocks(node.children, level)

    @staticmethod
    def _is_fold(node: nodes.Element) -> bool:
        return bool(_FOLDED & set(node["classes"]))

    def paragraph(self, node: nodes.Element, level: int) -> Iterator[Block]:
        """A paragraph, split around any equation or other block that stands inside it."""
        children = [node] if isinstance(node, nodes.image) else node.children
        for is_inline, run in groupby(children, lambda n: isinstance(n, nodes.Text | nodes.Inline)):
            if is_inline:
                text = "".join(map(self.inline, run)).strip()
                text = re.sub(r"^(\d+)([.)] )", r"\1\\\2", text)
                yield re.sub(r"^(#|>|[-+] )", r"\\\1", text)
            else:
                yield from self.blocks(run, level)

    def equation(self, node: nodes.math_block) -> str:
        number = str(node.get("number") or "")
        if number and self.app.config.numfig and self.app.config.math_numfig:
            number = self._count(node, "displaymath")
        return tex.display(node.astext(), number=number, wrap=not node.get("nowrap"))

    def items(self, node: nodes.Element, level: int) -> Iterator[Block]:
        rendered = []
        for number, item in enumerate(node.children, node.get("start", 1)):
            marker = f"{number}. " if isinstance(node, nodes.enumerated_list) else "- "
            text = "\n\n".join(map(str, self.blocks(item.children, level)))
            rendered.append(marker + textwrap.indent(text, " " * len(marker)).lstrip())
        yield ("\n\n" if any("\n" in item for item in rendered) else "\n").join(rendered)

    def table(self, node: nodes.tgroup) -> str:
        def bars(match: re.Match[str]) -> str:  # a bare | would end the column
            if not match[1]:
                return match[0].replace("|", r"\|")
            spaced = re.sub(r"\|(?=[A-Za-z])", "| ", match[0])
            return spaced.replace(r"\|", r"\Vert").replace("|", r"\vert")

        def cell(entry: nodes.Node) -> str:
            text = "<br>".join(map(str, self.blocks(entry.children))).replace("\n", " ")
            return re.sub(r"`[^`]*`|\\\$|(\$[^$]+\$)|\|", bars, text)

        rows = [[cell(entry) for entry in row.children] for row in node.findall(nodes.row)]
        width = max(map(len, rows))
        if node.next_node(nodes.thead) is None:
            rows.insert(0, [""] * width)
        rows.insert(1, ["---"] * width)
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)

    def box(self, node: nodes.Element, level: int) -> Iterator[Block]:
        """A theorem, proof, exercise, solution or note: quoted, or folded where the site folds."""
        body = list(node.children)
        heading = nodes.inline()
        if body and (isinstance(body[0], nodes.title) or body[0].tagname == "dropdown_title"):
            heading.extend(child.deepcopy() for child in body.pop(0).children)
        name = self.number(node)
        is_proof = node.parent is not None and node.parent.tagname == "proof_node"
        if not name and not heading.children and not is_proof:
            name = "Details" if isinstance(node, nodes.container) else node.tagname.title()
        blocks = list(self.blocks(body, level))
        if not self._is_fold(node):
            title = _marked(f"{name} {self.inline(heading).strip()}".strip(), "**")
            yield from _quoted(filter(None, [title, *blocks]))
            return

        if is_proof:  # sphinx-proof puts the word in the first paragraph, not in a title
            name = "Proof sketch" if "sketch" in node["classes"] else "Proof"
            if blocks and isinstance(blocks[0], str):
                blocks[0] = blocks[0].removeprefix("Proof.").lstrip()
        summary = " ".join(f"{name} {self._summary(heading)}".split())
        for index, run in enumerate(_runs(filter(None, blocks))):
            if isinstance(run, Code):
                yield replace(run, fold=run.fold or to_unicode(html.unescape(summary)))
            else:
                title = f"{summary}, continued" if index else summary
                yield f"<details>\n<summary><b>{title}</b></summary>\n\n{run}\n\n</details>"

    def _summary(self, node: nodes.Node) -> str:
        """A title inside an HTML tag, where maths is typeset but Markdown is not."""
        if isinstance(node, nodes.Text):
            return html.escape(node.astext(), quote=False)
        if isinstance(node, nodes.math):
            return self.inline(node).replace("<", r"\lt ")
        return "" if isinstance(node, nodes.raw) else "".join(map(self._summary, node.children))

    def references(self) -> Iterator[Block]:
        """The works cited so far, in the bibliography's order and format."""
        from pybtex_docutils import Backend

        cited = [c.formatted_entry for key, c in self.citations.items() if key in self.cited]
        labelled = getattr(self.app.config, "bibtex_reference_style", "") in ("label", "super")
        if cited:
            yield "## References"
        for entry in cited:
            label = f"[{_escape(entry.label)}] " if labelled else ""
            yield label + self.inline(Backend().paragraph(entry)).strip()
