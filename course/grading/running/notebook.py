"""Run a notebook's cells in a worker, statement by statement.

Each step is announced before it is taken, so the grader knows what to leave out if the worker dies.
"""

import __future__

import ast
import asyncio
import builtins
import contextlib
import importlib
import inspect
import sys
import types
from pathlib import Path
from typing import Any

from IPython import display
from matplotlib import pyplot

from course.grading.running import statements
from course.grading.running.answers import Answers
from course.grading.running.link import Link
from course.grading.running.outputs import Outputs


class _Shell:
    """Stands in for IPython. Shell commands and magics do nothing, unless they hold code."""

    def __init__(self, env: dict[str, Any]) -> None:
        self.env = env

    def run_line_magic(self, name: str, line: str) -> None:
        if name == "run":
            script = next(word for word in line.split() if not word.startswith("-"))
            exec(Path(script.strip("'\"")).with_suffix(".py").read_bytes(), self.env)
        elif name == "pylab":
            exec("import matplotlib, numpy; from pylab import *; from numpy import *", self.env)

    def run_cell_magic(self, name: str, line: str, body: str) -> None:
        if name in ("writefile", "file"):
            *options, target = line.split()
            path = Path(target.strip("'\""))
            if not path.resolve().is_relative_to(Path.cwd()):  # such as Colab's /content
                path = Path(path.name)
            path.parent.mkdir(parents=True, exist_ok=True)  # `!mkdir` has not made it
            sys.path.append(str(path.parent.resolve()))  # nor has `%cd` gone there
            mode = "a" if {"-a", "--append"} & set(options) else "w"
            with path.open(mode, encoding="utf-8") as file:
                file.write(body)
            importlib.invalidate_caches()

    def __getattr__(self, name: str) -> Any:
        return lambda *arguments, **options: []


def _no_input(prompt: object = "") -> str:
    raise EOFError("nobody is there to answer input() during grading")


class Notebook:
    """Runs cells as Jupyter would, except that an error ends only its own statement.

    ``names`` are the variables that each question tests. Figures are drawn only if ``drawing``.
    """

    def __init__(self, link: Link, names: dict[str, set[str]], *, drawing: bool) -> None:
        sys.modules["__main__"] = module = types.ModuleType("__main__")
        self.env, self.send, self.flags = vars(module), link.send, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        #: Statements that came before a name that they need: that name, and where they stand.
        self.early: list[tuple[str | None, ast.stmt, int, int]] = []
        sys.stdout = self.outputs = outputs = Outputs(drawing=drawing)
        self.answers = Answers(link, self.env, names, outputs)
        # A function, since matplotlib sets an attribute on it when it loads a backend.
        vars(pyplot)["show"] = lambda *arguments, **options: outputs.show()
        vars(display)["display"] = outputs.display
        vars(builtins).update(
            input=_no_input,
            display=outputs.display,
            get_ipython=lambda: _Shell(self.env),
            self_check=self.answers.self_check,
            __absent__=self._absent,
        )

    def run(self, cells: dict[int, str], cuts: dict[int, list[int]]) -> None:
        """``cuts`` gives, for a cell that killed an earlier worker, the statements where it did.

        From the first of those on, only the cell's other definitions run.
        """
        for number, source in cells.items():
            self._run_cell(number, source, cuts.get(number, []))
        self.answers.after("end", last=True)

    def _complain(self, error: BaseException) -> None:
        self.send(error=f"{type(error).__name__}: {error}"[:300])
        self.send(missing=statements.missing_package(error))

    def _absent(self, name: str, handled: bool) -> Any:
        """Called while a failed import is handled. Returns what ``name`` is to be."""
        error = sys.exception()
        assert isinstance(error, ImportError)
        if handled:
            self.send(optional=statements.missing_package(error))
        else:
            self._complain(error)
        return self.env.get(name, statements.Absent(error))

    def _execute(self, statement: ast.stmt, number: int, index: int, *, shown: bool) -> None:
        self.send(cell=number, statement=index)
        try:
            where = f"cell {number}"
            if shown and isinstance(statement, ast.Expr):
                code = compile(ast.Expression(statement.value), where, "eval", self.flags)
            else:
                code = compile(statements.forgiving(statement, self.env), where, "exec", self.flags)
            self.flags |= code.co_flags & __future__.annotations.compiler_flag
            value = eval(code, self.env)
            if code.co_flags & inspect.CO_COROUTINE:
                value = asyncio.run(value)
            if value is not None and value is not Ellipsis:
                self.outputs.display(value)
        except BaseException as error:
            self._complain(error)
            if isinstance(error, NameError) and error.name not in self.env:
                self.early.append((error.name, statement, number, index))

    def _catch_up(self, place: int) -> None:
        """Make the definitions that were waiting for this cell, unless others took their names."""
        while ready := next((each for each in self.early if each[0] in self.env), None):
            self.early.remove(ready)
            name, statement, number, index = ready
            if statements.binds(statement) - self.env.keys():
                with self.outputs.muted():
                    self._execute(statement, number, index, shown=False)
                self.answers.after(f"{place}/{name}/{number}/{index}", changed=True)

    def _run_cell(self, number: int, source: str, cuts: list[int]) -> None:
        self.send(cell=number, statement=-1)
        try:
            body = [] if -1 in cuts else statements.parse(source)
        except Exception as error:
            self._complain(error)
            body = statements.salvage(source)
        for index, statement in enumerate(body):
            cut = cuts and index >= cuts[0] and not statements.only_defines(statement)
            if cut or index in cuts or statements.is_skipped(statement, self.env):
                continue
            shown = statement is body[-1] and not source.rstrip().endswith(";")
            self._execute(statement, number, index, shown=shown)
            match statement:
                case ast.Expr(ast.Call(ast.Name("self_check"))):
                    self.answers.after(f"{number}/{index}")
                case _:
                    self.answers.after(f"{number}/{index}", changed=True)
        self.send(cell=number, statement=len(body))
        with contextlib.suppress(Exception):
            if len(body) not in cuts:
                self.outputs.show()
            pyplot.close("all")
        printed, plots = self.outputs.take()
        self.send(printed=printed)
        for plot in plots:
            self.send(plot=plot)
        self._catch_up(number)
