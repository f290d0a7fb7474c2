"""Turn a cell into statements that need neither IPython nor packages that the grader lacks."""

import ast
import contextlib
import copy
import re
import sys
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

_HANDLERS = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}


class Absent:
    """Stands for what an import could not find. It can be named, and raises when it is used."""

    def __init__(self, error: ImportError) -> None:
        self.__error = error

    def __getattr__(self, name: str) -> "Absent":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def _annotation(self, other: object) -> "Absent":
        return self

    def __call__(self, *arguments: object, **options: object) -> Any:
        raise self.__error

    __getitem__ = __or__ = __ror__ = _annotation
    __iter__ = __bool__ = __call__


def missing_package(error: BaseException | None) -> str | None:
    """The package whose absence is behind this error, if there is one."""
    while error is not None and not isinstance(error, ModuleNotFoundError):
        error = error.__context__
    name = (error.name or "").split(".")[0] if error else ""
    # Only Colab can have its package, google, so that absence is no news.
    return name if name and name != "google" and name not in sys.modules else None


def _timed(node: ast.AST) -> list[ast.stmt]:
    """The code that this call of %time or %prun wraps, if it is one."""
    match node:
        case ast.Call(
            ast.Attribute(attr="run_line_magic"),
            [ast.Constant("time" | "prun"), ast.Constant(str(code))],
        ):
            return ast.parse(re.sub(r"^(\s*--?[a-z][\w-]*\s+(?=\w))*\s*", "", code)).body
    return []


class _Magics(ast.NodeTransformer):
    """Put timed code in its magic's place, where it shares a function's local variables."""

    def visit_Expr(self, node: ast.Expr) -> Any:
        return _timed(node.value) or self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        match _timed(node):
            case [ast.Expr(value)]:
                return value
        return self.generic_visit(node)


def _lenient(node: ast.Import | ast.ImportFrom, *, handled: bool) -> list[ast.stmt]:
    """An import of one name at a time, which asks the worker for any that it cannot find."""
    if isinstance(node, ast.ImportFrom) and node.module == "__future__":
        return [node]
    lines = []
    for alias in node.names:
        name = alias.asname or alias.name.split(".")[0]
        single = copy.copy(node)
        single.names = [alias]
        target = "" if name == "*" else f"{name} = "
        lines.append(f"try: {ast.unparse(single)}")
        lines.append(f"except ImportError: {target}__absent__({name!r}, {handled})")
    return ast.parse("\n".join(lines)).body


def _handles_imports(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or bool(_HANDLERS & set(re.findall(r"\w+", ast.dump(handler.type))))


class _Imports(ast.NodeTransformer):
    """Let the imports beside one that fails go ahead, and the student's own fallback too."""

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> Any:
        return _lenient(node, handled=False)

    visit_ImportFrom = visit_Import

    def visit_Try(self, node: ast.Try) -> Any:
        handler = next(filter(_handles_imports, node.handlers), None)
        if handler is None:
            return self.generic_visit(node)
        body, node.body = node.body, []
        self.generic_visit(node)
        node.body = body
        imports = [each for each in body if isinstance(each, ast.Import | ast.ImportFrom)]
        handler.body[:0] = [line for each in imports for line in _lenient(each, handled=True)]
        return node


def parse(source: str) -> list[ast.stmt]:
    """A cell's statements. Shell commands and most magics become calls of ``get_ipython()``."""
    source = re.sub(r"(?m)^[ \t]*%%(time|timeit|capture|prun)\b.*", "", source)
    try:
        return ast.parse(source).body
    except SyntaxError:
        return _Magics().visit(ast.parse(TransformerManager().transform_cell(source))).body


def salvage(source: str) -> list[ast.stmt]:
    """The sound statements of a cell that has a syntax error."""
    body = []
    for part in re.split(r"(?m)^(?=[^\s#)\]}])(?!(?:else|elif|except|finally)\b)", source):
        with contextlib.suppress(Exception):
            body += parse(part)
    return body


def binds(statement: ast.stmt) -> set[str]:
    """The names that it gives a value, if it is a definition or an assignment."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    match statement:
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
            return {node.id for node in ast.walk(target) if isinstance(node, ast.Name)}
    return set()


def forgiving(statement: ast.stmt, env: dict[str, Any]) -> ast.Module:
    """The statement, made to survive absent packages. Their decorators, such as a jit, go."""

    def present(decorator: ast.expr) -> bool:
        root = re.split(r"\W", ast.unparse(decorator))[0]
        return not isinstance(env.get(root), Absent)

    for node in ast.walk(statement):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            node.decorator_list = list(filter(present, node.decorator_list))
    return _Imports().visit(ast.Module([statement], []))


def only_defines(statement: ast.stmt) -> bool:
    """Whether it is an import, a definition or a constant, none of which does much work."""
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        return not any(isinstance(node, ast.Call) for node in ast.walk(statement))
    return isinstance(statement, ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom)


def is_skipped(statement: ast.stmt, env: dict[str, Any]) -> bool:
    """Whether it is the kit's own set-up, or a spare copy of a stub that would spoil an answer."""
    match statement:
        case ast.Expr(ast.Call(ast.Name("_install_iccl"))) | ast.FunctionDef(name="self_check"):
            return True
        case ast.FunctionDef(name=name, body=body):
            blank = all(isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant) for s in body)
            return blank and name in env
    return False
