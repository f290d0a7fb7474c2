"""Sphinx extension: each executable chapter as a notebook that needs no MyST support."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode, v4
from sphinx.application import Sphinx
from sphinx.util import logging

from booktools import write_if_changed
from booktools.launch import notebook_path, source_notebook
from booktools.notebooks.markdown import Answer, Block, Code, Page
from course import checks
from course.setup_cell import setup_cell

logger = logging.getLogger(__name__)

_HIDING_TAGS = {"hide-input", "hide-cell", "remove-input", "remove-cell"}
_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
_CHECK = """\
# @title The exercise's check (run this first)
def check_answer():
    import json

    checks = {{"__name__": "checks"}}
    exec(_CHECKER, checks)
    checks["report_exercise"](globals(), json.loads(_CASES))


_CHECKER = r'''{checker}'''
_CASES = {cases!r}"""


def _folded(source: str) -> NotebookNode:
    """A code cell that JupyterLab and Colab both show as its first line alone."""
    return v4.new_code_cell(
        source, metadata={"cellView": "form", "jupyter": {"source_hidden": True}}
    )


def _code_cell(cell: NotebookNode, fold: str = "") -> NotebookNode:
    tags = {tag.replace("_", "-") for tag in cell.metadata.get("tags", [])}
    if "skip-execution" in tags:  # the book did not run it, and neither should "Run all"
        return v4.new_markdown_cell(f"```python\n{cell.source}\n```")
    if not fold and not tags & _HIDING_TAGS:
        result = v4.new_code_cell(cell.source)
    elif cell.source.startswith("%%"):  # a cell magic must stay on the first line
        result = _folded(cell.source)
    else:
        result = _folded(f"# @title {fold or 'Supporting code'}\n{cell.source}")
    if kept := sorted(tags & {"raises-exception", "experiment", "parameters"}):
        result.metadata.tags = kept
    return result


def _answer_cells(answer: Answer) -> list[NotebookNode]:
    checker = Path(checks.__file__).read_text(encoding="utf-8")
    return [
        _folded(_CHECK.format(checker=checker, cases=answer.cases)),
        v4.new_code_cell(f"{answer.code}\n\n\ncheck_answer()"),
    ]


def _cells(blocks: list[Block], source: NotebookNode) -> Iterator[NotebookNode]:
    """A Markdown cell for each stretch of prose, and every code cell of the source, in order."""
    waiting = {i: cell for i, cell in enumerate(source.cells) if cell.cell_type == "code"}
    prose: list[str] = []
    for block in [*blocks, Code(len(source.cells))]:
        if prose and (not isinstance(block, str) or block.startswith("#")):
            yield v4.new_markdown_cell("\n\n".join(prose))
            prose = []
        if isinstance(block, str):
            prose.append(block)
            continue
        if isinstance(block, Answer):
            yield from _answer_cells(block)
            continue
        # A cell that the page leaves out is not in the doctree, but later cells may need it.
        for index in [index for index in waiting if index <= block.index]:
            yield _code_cell(waiting.pop(index), block.fold if index == block.index else "")


def _export(app: Sphinx, docname: str, source: NotebookNode) -> bytes:
    with logging.suppress_logging():  # writing the page has already reported its faults
        doctree = app.env.get_and_resolve_doctree(docname, app.builder)
    page = Page(app, docname)
    blocks = list(page.blocks(doctree.children))
    blocks += page.references()
    cells = [_folded(setup_cell()), *_cells(blocks, source)]
    for index, cell in enumerate(cells):
        cell.id = f"cell-{index}"  # nbformat's own ids are random
    return f"{nbformat.writes(v4.new_notebook(cells=cells, metadata=_METADATA))}\n".encode()


def _write_notebooks(app: Sphinx, error: Exception | None) -> None:
    """Export every chapter, changed or not: its numbers and references come from other files."""
    if error is not None or app.builder.name != "html":
        return
    written: dict[Path, str] = {}
    for docname in sorted(app.env.found_docs):
        if (source := source_notebook(app, docname)) is None:
            continue
        path = Path(app.outdir, notebook_path(docname))
        if path in written:
            raise ValueError(f"{written[path]} and {docname} both make {path.name}; rename one.")
        write_if_changed(path, _export(app, docname, source))
        written[path] = docname
    for stale in set(Path(app.outdir, "notebooks").glob("*.ipynb")) - set(written):
        stale.unlink()
    logger.info(f"exported {len(written)} notebooks")


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("build-finished", _write_notebooks)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
