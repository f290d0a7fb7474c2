"""Find the object that a grid names, with a fingerprint of the code behind it."""

import ast
import importlib
import importlib.util
import inspect
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import CodeType
from typing import Any

import iccl
from iccl.results.values import digest, remedy

Target = str | Callable[..., Any]  # a name, or an object that has none, as in a notebook

_imported: dict[str, object] = {}  # each module that was named, and the files it was made from


def search_path(*first: Path) -> tuple[str, ...]:
    """Where a user's modules may be: `first`, the working folder, and sys.path less libraries."""
    library = Path(sysconfig.get_path("stdlib"))
    folders = (Path(entry).resolve() for entry in [*map(str, first), "", *sys.path])
    return tuple(
        dict.fromkeys(
            str(folder)
            for folder in folders
            if folder.is_dir()
            and not folder.is_relative_to(library)
            and not {"site-packages", "dist-packages"} & set(folder.parts)
        )
    )


@contextmanager
def importing_from(folders: Sequence[str]) -> Iterator[None]:
    """Make `folders` importable. No bytecode is cached, since it can hide a quick edit."""
    before = sys.path[:], sys.dont_write_bytecode
    sys.path[:0], sys.dont_write_bytecode = folders, True
    try:
        yield
    finally:
        sys.path[:], sys.dont_write_bytecode = before


def target_of(value: Any) -> Target:
    """The ``module:object`` of an object that can be imported again, or else the value itself."""
    if isinstance(value, str):
        return value
    if not (inspect.isclass(value) or inspect.isfunction(value)):
        raise TypeError(
            f"name={value!r} names nothing; write a name such as 'GaussianMixtures' or "
            "'module:object', or in Python pass a class or function."
        )
    if value.__module__ == "__main__" or "<" in value.__qualname__:
        return value
    return f"{value.__module__}:{value.__qualname__}"


def label(target: Target) -> str:
    """The name in tables and identities. Ours omit the module, so that they are free to move."""
    if not isinstance(target, str):
        return f"{target.__module__}:{target.__qualname__}"
    module, _, name = target.rpartition(":")
    return name if _is_ours(module) else target


def resolve(target: Target, folders: Sequence[str]) -> tuple[Callable[..., Any], str | None]:
    """The object, and a fingerprint of its code unless it is ours. An edited module is reloaded."""
    if not isinstance(target, str):
        return target, digest(_instructions(target))
    module, colon, name = target.rpartition(":")
    if not colon and name not in iccl.__all__:
        raise ValueError(
            f"{target!r} is not a name in iccl (write your own as 'module:object'); "
            + remedy(name, [known for known in iccl.__all__ if known[0].isupper()])
        )
    module = module or "iccl"
    if not all(word.isidentifier() for word in module.split(".")) or module.endswith(".py"):
        raise ValueError(f"{target!r} is not 'module:object'; for laws.py write 'laws:{name}'.")
    try:
        sources = _sources(module, folders)
        if sources and _imported.get(module) != (sys.modules.get(module), sources):
            for key in sources:
                sys.modules.pop(key, None)
            importlib.invalidate_caches()
        with importing_from(folders):
            home = importlib.import_module(module)
        _imported[module] = home, sources
    except (Exception, SystemExit) as error:
        raise ValueError(
            f"{target!r} cannot be imported ({type(error).__name__}: {error}); the module must "
            "run, and be beside the grid, in the working folder or installed."
        ) from error
    try:
        found: Any = reduce(getattr, name.split("."), home)
    except AttributeError:
        public = [known for known in dir(home) if not known.startswith("_")]
        raise ValueError(f"{module} has no {name!r}; {remedy(name, public)}") from None
    if not callable(found):
        raise TypeError(f"{target!r} is a {type(found).__name__}; name a class or a function.")
    if _is_ours(module):
        return found, None
    if module == "__main__":
        return found, digest(_instructions(found))
    if not sources and str(getattr(home, "__file__", "")).endswith(".py"):  # an installed module
        return found, digest(_text(Path(str(home.__file__))))
    return found, digest({key: text for key, (_, text) in sources.items()})


def _is_ours(module: str) -> bool:
    return module.split(".")[0] in ("", "iccl")


def _text(path: Path) -> str:
    return importlib.util.decode_source(path.read_bytes())  # without a BOM or carriage returns


def _sources(module: str, folders: Sequence[str]) -> dict[str, tuple[Path, str]]:
    """The file and text of a user's module, and of each module in `folders` that it imports."""
    found: dict[str, tuple[Path, str]] = {}
    waiting, seen = [module], set()
    while waiting:
        name = waiting.pop()
        top = name.split(".")[0]
        if name in seen or _is_ours(name) or top in (*sys.stdlib_module_names, "__main__"):
            continue
        seen.add(name)
        parent = name.rpartition(".")[0]
        waiting.append(parent)
        stems = [os.path.join(folder, *name.split(".")) for folder in folders]
        files = (Path(stem + end) for stem in stems for end in ("/__init__.py", ".py"))
        if (path := next(filter(Path.is_file, files), None)) is None:
            continue
        found[name] = path, _text(path)
        package = name if path.name == "__init__.py" else parent
        for node in ast.walk(ast.parse(found[name][1], path)):
            if isinstance(node, ast.Import):
                waiting += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                waiting += [f"{base}.{alias.name}" for alias in node.names]
    return found


def _instructions(item: Any) -> Any:
    """What a class or function with no file does: its bytecode and its constants."""
    if isinstance(item, CodeType):
        return [item.co_code.hex(), list(item.co_names), _instructions(item.co_consts)]
    if inspect.isfunction(item):
        held = [cell.cell_contents for cell in item.__closure__ or ()]
        defaults = [item.__defaults__, list((item.__kwdefaults__ or {}).values())]
        return _instructions([item.__code__, defaults, [v for v in held if not callable(v)]])
    if inspect.isclass(item):
        return {
            f"{cls.__name__}.{name}": _instructions(member)
            for cls in item.__mro__
            if cls.__module__ == item.__module__
            for name, member in vars(cls).items()
            if inspect.isfunction(member) or not name.startswith("_")
        }
    if isinstance(item, tuple | list):
        return [_instructions(part) for part in item]
    return repr(item) if isinstance(item, int | float | str) else None
