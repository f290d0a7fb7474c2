"""Run the reader's code inside the page, and check it if it answers an exercise."""

import ast
import json
import linecache
import sys
import time
import traceback
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import checks
import numpy as np
from matplotlib.pyplot import PANELS  # type: ignore[attr-defined]  # it is our pyplot.py

FILE = "your code"
LONGEST_ERROR = 4000
WHAT_THERE_IS = "The page has NumPy and a little of pyplot. The notebook has the other libraries."


def _no_input(prompt: str = "") -> str:
    raise RuntimeError("The page cannot ask for input. Write the value in the code.")


def _execute(code: str) -> dict[str, Any]:
    """Run the code with no earlier names, and print a last expression as a notebook does."""
    linecache.cache[FILE] = (len(code), None, code.splitlines(keepends=True), FILE)
    names = {"__name__": "__main__", "input": _no_input}
    module = ast.parse(code, FILE)
    last = module.body[-1] if module.body else None
    if isinstance(last, ast.Expr):
        module.body.pop()
    exec(compile(module, FILE, "exec"), names)
    if isinstance(last, ast.Expr):
        sys.displayhook(eval(compile(ast.Expression(last.value), FILE, "eval"), names))
    return names


def _described(error: BaseException) -> dict[str, Any]:
    """The error with the reader's own lines alone, and the number of the last of them."""
    if isinstance(error, ModuleNotFoundError):
        error.__notes__ = [WHAT_THERE_IS]
    trace = traceback.TracebackException.from_exception(error)
    trace.stack[:] = [frame for frame in trace.stack if frame.filename == FILE]
    line = trace.stack[-1].lineno if trace.stack else None
    if isinstance(error, SyntaxError) and error.filename == FILE:
        line = error.lineno
    return {"error": "".join(trace.format(chain=False))[:LONGEST_ERROR], "line": line}


def _result(code: str, cases: str) -> dict[str, Any]:
    try:
        names = _execute(code)
        if not cases:
            return {"outcome": "done"}
        failure = checks.report_exercise(names, json.loads(cases))
    except BaseException as error:
        return {"outcome": "error"} | _described(error)
    if failure is None:
        return {"outcome": "right"}
    raised = failure.__context__  # by the reader's function
    return {"outcome": "wrong", "line": _described(raised)["line"] if raised else None}


def run(code: str, cases: str) -> str:
    """What came of the code, as JSON. ``cases`` is JSON too, and empty outside an exercise."""
    PANELS.clear()
    start = time.perf_counter()
    # Whatever the code does to these settings ends with its run.
    with redirect_stdout(sys.stdout), redirect_stderr(sys.stderr), np.printoptions():
        result = {"error": ""} | _result(code, cases)
    seconds = time.perf_counter() - start
    panels = [vars(panel) for panel in PANELS if panel.series]
    return json.dumps(result | {"seconds": seconds, "panels": panels})
