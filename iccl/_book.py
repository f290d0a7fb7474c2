"""The one place where the library reaches the book, which it looks up by name and on demand."""

import importlib
import importlib.util
import pkgutil
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

#: Modules that version 0.1 had in ``iccl`` and that are now the book's. A star is a chapter.
_MOVED = {
    "iccl.figures.live": "iccl_book.live",
    "iccl.figures.ledger": "iccl_book.ledger",
    "iccl.figures.*": "iccl_book.released.*",
    "iccl.claims.*": "iccl_book.claims.*",
}


def claim_modules() -> list[ModuleType]:
    """The modules that hold the book's claims."""
    package = importlib.import_module("iccl_book.claims")
    names = [entry.name for entry in pkgutil.iter_modules(package.__path__)]
    return [importlib.import_module(f"{package.__name__}.{n}") for n in names if n[0] != "_"]


class Aliases:
    """An import hook that serves a moved module under its released name."""

    @classmethod
    def install(cls) -> None:
        """Join the finders, last, so that only names which ``iccl`` lacks come here."""
        if not any(isinstance(finder, cls) for finder in sys.meta_path):
            sys.meta_path.append(cls())

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        package, _dot, last = name.rpartition(".")
        home = _MOVED.get(name, _MOVED.get(f"{package}.*", "")).replace("*", last)
        if home and not last.startswith("_") and importlib.util.find_spec(home):
            return ModuleSpec(name, self, loader_state=home)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)
