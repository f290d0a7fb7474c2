"""A Sphinx extension for code that the reader edits and runs in the page.

The page holds ordinary code and a pointer to its notebook. A script, which is empty if the build
had no npm, puts an editor in their place.
"""

from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx

from booktools.runnable import runtime
from booktools.runnable.exercises import CheckedExercise


def _tags(cell: nodes.Element) -> list[str]:
    return cell.get("cell_metadata", {}).get("tags", [])


def _wrap_cells(app: Sphinx, doctree: nodes.document) -> None:
    """Box each runnable cell with the next, which shows its plots in the book's style."""
    cells = [cell for cell in doctree.findall(nodes.container) if "runnable" in _tags(cell)]
    for number, cell in enumerate(cells, 1):
        for image in list(cell.findall(nodes.image)):
            forms = image.parent.parent
            forms.parent.remove(forms)
        following = cell.next_node(descend=False, siblings=True)
        box = nodes.container(classes=["runnable"], ids=[f"runnable-{number}"])
        cell.parent.replace(cell, box)
        box.append(cell)
        if isinstance(following, nodes.Element) and "runnable-plots" in _tags(following):
            following.parent.remove(following)
            box.append(following)


def _boxes(doctree: nodes.document) -> list[nodes.container]:
    return [box for box in doctree.findall(nodes.container) if "runnable" in box["classes"]]


def _point_to_notebook(app: Sphinx, doctree: nodes.document) -> None:
    exported = "booktools.notebooks" in app.extensions  # a preview has no notebooks
    address = f"../notebooks/{Path(app.env.docname).name}.ipynb" if exported else "#"
    link = f'<a href="{address}" download>this page’s notebook</a>'
    note = f'<p class="runnable-note d-print-none"><small>Run this code in {link}.</small></p>'
    for box in _boxes(doctree):
        box.append(nodes.raw("", note, format="html"))


def _add_script(
    app: Sphinx, pagename: str, template: str, context: dict[str, Any], doctree: Any
) -> None:
    if doctree is not None and _boxes(doctree):
        folder = "../" * pagename.count("/") + runtime.FOLDER
        context["metatags"] += (
            f'<link rel="stylesheet" href="{folder}/cell.css">\n'
            f'<script defer src="{folder}/cell.js"></script>\n'
        )


def _publish(app: Sphinx, error: Exception | None) -> None:
    if error is None and app.builder.name == "html":
        site = Path(app.outdir)
        runtime.publish(site / runtime.FOLDER, cache=site.parent / "runtime")


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_directive("checked-exercise", CheckedExercise)
    app.connect("doctree-read", _wrap_cells, priority=300)  # before the images are collected
    app.connect("doctree-read", _point_to_notebook)
    app.connect("html-page-context", _add_script)
    app.connect("build-finished", _publish)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
