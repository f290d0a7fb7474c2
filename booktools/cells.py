"""A Sphinx extension that folds each experiment to one line, and shows a card without its call."""

import ast
import re
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator
from sphinx.writers.latex import LaTeXTranslator

from iccl_book._cells import statements

Functions = dict[str, ast.FunctionDef]
#: What one line holds on a wide screen. Further calls and settings wait inside the fold.
MOST_CHARACTERS = 84
#: A line that is too long breaks before a setting, a loop or another statement.
BREAKS = re.compile(r"(?<=,) (?=\w+=)| (?=for )|(?<=;) (?!…)")


class experiment(nodes.General, nodes.Element):
    """An experiment's code, and in ``line`` what is shown in its place."""


def _defaults(function: ast.FunctionDef) -> dict[str, ast.expr]:
    spec = function.args
    with_default = spec.args[len(spec.args) - len(spec.defaults) :]
    pairs = zip(with_default + spec.kwonlyargs, spec.defaults + spec.kw_defaults, strict=True)
    return {one.arg: value for one, value in pairs if value is not None and one.arg != "seed"}


def _spell_out(call: ast.Call, function: ast.FunctionDef) -> None:
    """Add to `call` the defaults that it leaves to `function`."""
    given: set[str | None] = {one.arg for one in function.args.args[: len(call.args)]}
    given |= {keyword.arg for keyword in call.keywords}
    for name, value in _defaults(function).items():
        if name not in given and ast.unparse(value) != "None":
            call.keywords.append(ast.keyword(name, value))


def _calls(statement: ast.stmt, functions: Functions) -> list[ast.Call]:
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    return [call for call in calls if ast.unparse(call.func) in functions]


def _with_settings(statement: ast.Assign | ast.Expr, functions: Functions) -> str:
    """A setting as it is assigned, or else a result's call with all its settings."""
    calls = _calls(statement, functions)
    for call in calls:
        _spell_out(call, functions[ast.unparse(call.func)])
    return ast.unparse(statement.value if calls else statement)


def _one_by_one(
    statement: ast.Assign | ast.Expr, functions: Functions
) -> list[ast.Assign | ast.Expr]:
    """A tuple or dictionary of calls, as a statement for each."""
    match statement.value:
        case ast.Tuple(elts=values) | ast.Dict(values=values) if _calls(statement, functions):
            return [ast.Expr(value) for value in values]
    return [statement]


def summary(source: str, functions: Functions) -> str:
    """What stands for a cell: its settings and calls, or else its definitions or imports."""
    body = ast.parse(source).body
    steps = [one for one in body if isinstance(one, ast.Assign | ast.Expr)]
    if not steps:
        defined = [one.name for one in body if isinstance(one, ast.FunctionDef | ast.ClassDef)]
        return f"defines {', '.join(defined)}" if defined else "imports"
    steps = [one for step in steps for one in _one_by_one(step, functions)]
    texts = {step: _with_settings(step, functions) for step in steps}
    first, *others = sorted(steps, key=lambda step: not _calls(step, functions))
    kept, room = {first}, MOST_CHARACTERS - len(texts[first])
    for step in others:
        if len(texts[step]) <= room:
            kept.add(step)
            room -= len(texts[step])
    line = "; ".join(texts[step] for step in steps if step in kept)
    return line if len(kept) == len(steps) else f"{line}; …"


def only_judges(source: str) -> bool:
    """Whether a cell does nothing but ask for a card."""
    if ".judge(" not in source:  # other cells may hold magics, which are not Python
        return False
    match ast.parse(source).body:
        case [ast.Expr(ast.Call(ast.Attribute(attr="judge")))]:
            return True
    return False


def _fold_cells(app: Sphinx, doctree: nodes.document) -> None:
    page = Path(app.env.doc2path(app.env.docname))
    functions = {one.name: one for one in statements(page) if isinstance(one, ast.FunctionDef)}
    for code in list(doctree.findall(nodes.container)):
        if code.get("nb_element") != "cell_code_source" or code.parent.get("hide_mode"):
            continue
        cell, source = code.parent, code.astext()
        tags = cell["cell_metadata"].get("tags", [])
        if "experiment" in tags and "show-input" not in tags:
            fold = experiment(line=summary(source, functions))
            cell.replace(code, fold)
            fold.append(code)
        elif only_judges(source):
            cell.remove(code)


def _open_html(writer: HTML5Translator, node: experiment) -> None:
    calls = " ".join(f"<span>{writer.encode(part)}</span>" for part in BREAKS.split(node["line"]))
    line = f"<summary><span>Experiment</span> <code>{calls}</code></summary>"
    writer.body.append(f'<details class="experiment">{line}')


def _close_html(writer: HTML5Translator, node: experiment) -> None:
    writer.body.append("</details>")


def _write_latex(writer: LaTeXTranslator, node: experiment) -> None:
    calls = writer.encode(node["line"])
    writer.body.append(f"\n\\bookexperiment{{{calls}}}\n")
    raise nodes.SkipNode


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_node(experiment, html=(_open_html, _close_html), latex=(_write_latex, None))
    app.connect("doctree-read", _fold_cells)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
