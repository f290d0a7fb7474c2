"""A Sphinx extension that replaces Sphinx's search by one of sections, theorems and claims.

Each page leaves its records beside the doctrees as it is written, and the end of the build joins
them into one script. The browser ranks them with neither fetch nor modules, and so works from disk.
"""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sphinx.search
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.builders.html import StandaloneHTMLBuilder
from sphinx.config import Config

from booktools.search.records import Record, read

HERE = Path(__file__).parent
STEMMERS = Path(sphinx.search.__file__).parent / "minified-js"


def _configure(app: Sphinx, config: Config) -> None:
    stemmer = [str(STEMMERS / f"{name}-stemmer.js") for name in ("base", "porter")]
    config.html_static_path = [*config.html_static_path, str(HERE / "static"), *stemmer]
    config.templates_path = [str(HERE / "templates"), *config.templates_path]


def _start(app: Sphinx) -> None:
    if app.builder.name != "html":
        return
    assert isinstance(app.builder, StandaloneHTMLBuilder)
    app.builder.search = False
    app.connect("doctree-resolved", _anchor_symbols)
    app.connect("html-page-context", _keep_records)
    app.connect("html-collect-pages", _write_search)


def _anchor_symbols(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    """Give an anchor to each row of a table whose first column is headed "Symbol"."""
    heads = [
        head for head in doctree.findall(nodes.thead) if head.astext().split()[:1] == ["Symbol"]
    ]
    rows = [row for head in heads for row in head.parent[-1].findall(nodes.row)]
    for number, row in enumerate(rows, 1):
        row["ids"].append(f"symbol-{number}")


def _kept(app: Sphinx, docname: str) -> Path:
    return Path(app.doctreedir, "search", f"{docname}.json")


def _keep_records(
    app: Sphinx, pagename: str, template: str, context: dict[str, Any], doctree: Any
) -> None:
    if doctree is not None:
        path = _kept(app, pagename)
        path.parent.mkdir(parents=True, exist_ok=True)
        records = read(context["body"], app.builder.get_target_uri(pagename))
        path.write_text(json.dumps(records), encoding="utf-8")


def _write_search(app: Sphinx) -> Iterator[tuple[str, dict[str, Any], str]]:
    records: list[Record] = []
    for docname in app.env.collect_relations():  # in reading order
        if _kept(app, docname).exists():  # `make chapter` may write only one page
            records += json.loads(_kept(app, docname).read_text(encoding="utf-8"))
    claims: dict[str, Record] = {}  # a card is in its chapter, and again in the ledger
    records = [r for r in records if r["kind"] != "claim" or claims.setdefault(r["label"], r) is r]
    chapters = {r["url"].split("#")[0]: r["path"][:1] for r in records if r["kind"] == "section"}
    for entry in (r for r in records if r["kind"] == "glossary"):  # shown under its term's chapter
        entry["path"] = chapters.get(entry["url"].split("#")[0], [])
    script = f"const SEARCH_RECORDS = {json.dumps(records, separators=(',', ':'))};\n"
    Path(app.outdir, "search-records.js").write_text(script, encoding="utf-8")
    yield "search", {"records_version": _digest(script.encode())}, "search.html"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:8]


def setup(app: Sphinx) -> dict[str, Any]:
    # A change to how pages are read makes Sphinx write them all again.
    app.add_config_value("search_reader", _digest((HERE / "records.py").read_bytes()), "html")
    app.connect("config-inited", _configure)
    app.connect("builder-inited", _start)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
