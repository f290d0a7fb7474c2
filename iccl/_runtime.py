"""What needs no torch: seeds, the check of a boolean option, and a progress bar."""

import hashlib
import io
import os
import reprlib
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
_SHOWING: set[str] = set()  # the label of the bar on screen, if there is one


def derive_seed(seed: int, *names: object) -> int:
    """A 32-bit seed for the random stream that `names` pick out of `seed`.

    Different names give independent streams, as in ``derive_seed(seed, "test", length)``. Names
    are compared as text, so ``1`` and ``1.0`` differ.
    """
    digest = hashlib.sha256("/".join(map(str, (seed, *names))).encode()).digest()
    return int.from_bytes(digest[:4], "little")


def check_switches(**options: object) -> None:
    """Refuse all but True, False, 1 and 0, since Python takes a word such as "no" for true."""
    for name, value in options.items():
        if not isinstance(value, int | np.bool_) or value not in (True, False):
            raise TypeError(f"{name}={reprlib.repr(value)} is not a switch; pass True or False.")


def progress(items: Iterable[T], label: str, *, total: int | None = None) -> Iterator[T]:
    """Show a bar in a terminal or notebook once `items` take a second, unless ICCL_PROGRESS=0.

    Of nested loops only one shows a bar, and none is left when a loop ends, however it ends.
    """
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    in_notebook = hasattr(shell, "kernel")
    in_terminal = sys.stderr is not None and sys.stderr.isatty()
    if os.environ.get("ICCL_PROGRESS") == "0" or not (in_notebook or in_terminal):
        yield from items
        return
    total = len(items) if isinstance(items, Sized) else total
    bar, due = None, time.monotonic() + 1
    try:
        for done, item in enumerate(items, 1):
            yield item
            if bar is not None:
                bar.update()
            elif done != total and time.monotonic() > due and not _SHOWING:
                bar = _new_bar(in_notebook, desc=label, total=total, initial=done)
                _SHOWING.add(label)
    finally:
        if bar is not None:
            _SHOWING.discard(label)
            bar.close()


class _Line(io.StringIO):
    """One line of a notebook's output, which each write replaces.

    A widget would stay behind, as stale text or an error, in a page that cannot show it.
    """

    encoding = "utf-8"

    def __init__(self) -> None:
        from IPython.display import display

        super().__init__()
        self.handle = display({"text/plain": ""}, raw=True, display_id=True)

    def write(self, text: str) -> int:
        self.handle.update({"text/plain": text.strip()}, raw=True)
        return len(text)


def _new_bar(in_notebook: bool, **options: Any) -> Any:
    from tqdm import tqdm

    if in_notebook:
        return tqdm(**options, leave=False, file=_Line(), ncols=80, mininterval=0.25)
    return tqdm(**options, leave=False)
