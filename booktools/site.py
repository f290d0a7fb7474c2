"""A Sphinx extension for the site's look: styles, folded proofs and solutions, and alt text."""

import re
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.errors import SphinxError
from sphinx.locale import admonitionlabels
from sphinx.writers.html5 import HTML5Translator
from sphinx_exercise.nodes import solution_node
from sphinx_proof.nodes import proof_node

STATIC = Path(__file__).parent / "static"
STYLES = ("fonts/fonts.css", "page.css", "boxes.css", "figures.css", "print.css")
SCRIPTS = ("page.js", "place.js", "print.js")
#: Thebe's scripts throw an error on every page. Native folds and boxes.css replace the others.
UNWANTED = re.compile(r"thebe|toggle|\bproof\.css|\bexercise\.css", re.IGNORECASE)


class AltTextError(SphinxError):
    category = "A figure has no alt text"


def _configure(app: Sphinx, config: Config) -> None:
    config.html_static_path = [*config.html_static_path, str(STATIC)]
    config.html_favicon = str(STATIC / "favicon.svg")
    config.html_theme_options["back_to_top_button"] = False  # it floats over the controls
    config.python_use_unqualified_type_names = True  # Evidence, without its private module
    for name, listeners in app.events.listeners.items():
        app.events.listeners[name] = [
            each for each in listeners if not each.handler.__module__.startswith("sphinx_thebe")
        ]


def _drop_unwanted_assets(
    app: Sphinx, pagename: str, template: str, context: dict[str, Any], doctree: Any
) -> None:
    for key in ("script_files", "css_files"):
        context[key][:] = [
            asset
            for asset in context[key]
            if not UNWANTED.search(f"{asset.filename} {asset.attributes.get('body', '')}")
        ]


def _fold(
    writer: HTML5Translator,
    node: nodes.Element,
    kind: str,
    title: list[nodes.Node],
    body: list[nodes.Node],
) -> None:
    """Write ``body`` as a native disclosure box, closed if ``node`` has the class ``dropdown``."""
    ids = "".join(f' id="{writer.attval(name)}"' for name in node["ids"][:1] if name != "proof")
    state = "" if "dropdown" in node["classes"] else " open"
    writer.body.append(f'<details class="fold fold-{kind}"{ids}{state}><summary>')
    for child in title:
        child.walkabout(writer)
    writer.body.append("</summary>")
    for child in body:
        child.walkabout(writer)
    writer.body.append("</details>")
    raise nodes.SkipNode


def take_proof_title(proof: nodes.Element) -> str:
    """Remove the "Proof." that sphinx-proof puts in the first line, and return the box's title."""
    first = next(proof.findall(nodes.Text))
    first.parent.replace(first, nodes.Text(str(first).removeprefix("Proof.").lstrip()))
    return "Proof sketch" if "sketch" in proof["classes"] else "Proof"


def _visit_proof(writer: HTML5Translator, node: nodes.Element) -> None:
    box = next(node.findall(nodes.admonition))
    _fold(writer, box, "proof", [nodes.Text(take_proof_title(box))], box.children)


def _visit_solution(writer: HTML5Translator, node: nodes.Element) -> None:
    body = [each for section in node.children[1:] for each in section.children]
    _fold(writer, node, "solution", [nodes.Text("Solution")], body)


def _visit_admonition(writer: HTML5Translator, node: nodes.Element, name: str = "") -> None:
    if "dropdown" not in node["classes"]:
        HTML5Translator.visit_admonition(writer, node, name)
    elif name:  # a note, a hint or the like, which has no title of its own
        _fold(writer, node, "aside", [nodes.Text(admonitionlabels[name])], node.children)
    else:
        _fold(writer, node, "aside", list(node[0].children), node.children[1:])


def _require_alt_text(app: Sphinx, doctree: nodes.document) -> None:
    for image in doctree.findall(nodes.image):
        bundle = image.parent.parent if image.parent.get("mime_type") else None
        forms = {form.get("mime_type"): form for form in bundle.children} if bundle else {}
        if "text/html" in forms and "text/plain" in forms:  # a still from iccl.figures
            image["alt"] = forms["text/plain"].astext()
        if len(image.get("alt", "").split()) < 6:
            raise AltTextError(
                f"{app.env.docname}, line {image.line}: describe the image in six words or more. "
                "In a code cell, pass the figure to iccl.figures.show(..., alt=...)."
            )


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("config-inited", _configure)
    app.connect("doctree-read", _require_alt_text)
    app.connect("html-page-context", _drop_unwanted_assets, priority=900)
    app.add_node(proof_node, override=True, html=(_visit_proof, None))
    app.add_node(solution_node, override=True, html=(_visit_solution, None))
    app.add_node(nodes.admonition, override=True, html=(_visit_admonition, None))
    for name in STYLES:
        app.add_css_file(name, priority=900)
    for name in SCRIPTS:
        app.add_js_file(name)
    app.set_html_assets_policy("always")  # captions hold maths that Sphinx does not see
    return {"parallel_read_safe": True, "parallel_write_safe": True}
