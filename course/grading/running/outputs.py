"""Record what a notebook prints and draws, for the marking pages."""

import base64
import contextlib
import io
import re
from collections.abc import Iterator
from typing import Any

from matplotlib import pyplot
from matplotlib.figure import Figure

#: The most that is kept: characters and figures of a cell, and characters of all the figures.
CHARACTERS, FIGURES, ALL_FIGURES = 20_000, 40, 30_000_000


class Outputs(io.TextIOBase):
    """Serves as the notebook's ``sys.stdout``, ``display`` and ``pyplot.show``."""

    encoding = "utf-8"

    def __init__(self, *, drawing: bool) -> None:
        self._head = self._tail = ""
        self._plots: list[str] = []
        self._drawn: list[Any] = []
        self._muted, self._room = False, ALL_FIGURES if drawing else 0

    def fileno(self) -> int:
        return 1

    def write(self, text: str) -> int:
        if not self._muted:
            room = CHARACTERS // 2 - len(self._head)
            self._head += text[:room]
            self._tail += text[room:]
            if len(self._tail) > CHARACTERS:
                self._tail = "\n[…]\n" + self._tail[-CHARACTERS // 4 :]
        return len(text)

    def _draw(self, figure: Any) -> None:
        if self._muted or not figure.axes or self._room <= 0 or len(self._plots) == FIGURES:
            return
        picture, dpi = io.BytesIO(), min(80, 1200 / max(figure.get_size_inches()))
        with contextlib.suppress(Exception):  # one bad label must not lose the other figures
            figure.savefig(picture, format="png", dpi=dpi, bbox_inches="tight")
            encoded = base64.b64encode(picture.getvalue()).decode()
            self._room -= len(encoded)
            if self._room > 0:
                self._plots.append(encoded)

    def show(self) -> None:
        """Keep the open figures and close them, as the end of a notebook's cell does."""
        if not self._muted:
            for figure in map(pyplot.figure, pyplot.get_fignums()):
                if figure not in self._drawn:
                    self._draw(figure)
            pyplot.close("all")

    def display(self, *values: Any, **options: object) -> None:
        for value in values:
            if isinstance(value, Figure):
                self._draw(value)
                self._drawn.append(value)
            elif type(value).__name__ in ("Markdown", "Latex", "Math"):
                self.write(f"{value.data}\n")
            elif not re.match(r"[\[(]*<[^>]* at 0x", text := repr(value)):  # such as a plot's lines
                self.write(f"{text}\n")

    @contextlib.contextmanager
    def muted(self) -> Iterator[None]:
        """Discard what is printed and drawn meanwhile, which is no cell's own output."""
        before, self._muted = set(pyplot.get_fignums()), True
        try:
            yield
        finally:
            self._muted = False
            for number in set(pyplot.get_fignums()) - before:
                pyplot.close(number)

    def take(self) -> tuple[str, list[str]]:
        """The text and the figures, as PNG in base 64, since the last call."""
        taken = self._head + self._tail, self._plots
        self._head, self._tail, self._plots, self._drawn = "", "", [], []
        return taken
