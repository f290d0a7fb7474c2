"""The little of ``matplotlib.pyplot`` that the page can draw. It describes panels for plots.js."""

import re
from textwrap import shorten
from typing import Any

import numpy as np

MOST_PANELS, MOST_POINTS, MOST_SERIES = 8, 20_000, 50
LETTERS = {"b": "C0", "g": "C2", "r": "C4", "m": "C3", "y": "C1", "c": "teal", "k": "black"}
SYMBOLS = {"s": "square", "^": "triangle", "D": "diamond", "*": "star", "+": "cross"}
SETTINGS = ("title", "xlabel", "ylabel", "xlim", "ylim", "xscale", "yscale")
PANELS: list["Axes"] = []


def _lacking(what: str) -> AttributeError:
    return AttributeError(
        f"The page has no {what}. It draws with figure, subplots, plot, scatter, semilogx, "
        "semilogy and loglog, with labels, titles and limits. The notebook has all of matplotlib."
    )


def _ignore(*args: Any, **options: Any) -> None:
    """The page lays out each panel by itself."""


def _look(form: str, options: dict[str, Any], number: int) -> dict[str, Any]:
    """How to draw a panel's line of this number, from a format such as "k--" and the options."""
    in_form = re.search(r"[a-z]{3,}(:[a-z]+)?|#\w+|C\d|[bgrmyck]", form)
    colour = in_form[0] if in_form else f"C{number}"
    form = form.replace(colour, "")
    options = {name: value for name, value in options.items() if value is not None}
    colour = options.get("color", options.get("c", colour))
    if not isinstance(colour, str):
        raise _lacking("colours from numbers, so plot each group of points by itself")
    marked = re.search(r"[osx+*^v<>Ddph]|(?<!-)\.", form)
    marker = marked[0] if marked else options.get("marker")
    line = options.get("linestyle", options.get("ls", form if marked else form or "-"))
    return {
        "colour": LETTERS.get(colour, colour.removeprefix("tab:")),
        "marked": bool(marker),
        "symbol": SYMBOLS.get(str(marker), "circle"),
        "joined": bool(re.search(r"-|:|solid|dash|dot", line)),
        "dashed": bool(re.search(r"--|-\.|:|dash|dot", line)),
    }


class Axes:
    """One panel. It also stands for its figure."""

    grid = tight_layout = staticmethod(_ignore)

    def __init__(self) -> None:
        if len(PANELS) == MOST_PANELS:
            raise ValueError(f"The page draws {MOST_PANELS} panels at most.")
        PANELS.append(self)
        self.series: list[dict[str, Any]] = []
        self.title = self.xlabel = self.ylabel = ""
        self.xscale = self.yscale = "linear"
        self.xlim = self.ylim = None
        self.shown = False

    def __repr__(self) -> str:
        return "<Axes>"

    def __getattr__(self, name: str) -> Any:
        setting = name.removeprefix("set_")
        if setting not in SETTINGS:
            raise _lacking(repr(name))
        return lambda *values, **_: self.set(**{setting: values[0] if len(values) == 1 else values})

    def set(self, **settings: Any) -> None:
        for name, value in settings.items():
            if name in ("title", "xlabel", "ylabel"):
                room = 80 if name == "title" else 44  # only a title wraps
                setattr(self, name, shorten(str(value), room, placeholder="…"))
            elif name in ("xlim", "ylim"):
                if np.shape(value) != (2,) or None in value:
                    raise _lacking(f"automatic end for {name}, so give it two numbers")
                setattr(self, name, [float(limit) for limit in np.asarray_chkfinite(value)])
            elif name in ("xscale", "yscale") and value in ("linear", "log"):
                setattr(self, name, value)
            else:
                raise _lacking(f"{name}={value!r}")

    def legend(self, *labels: Any, **options: Any) -> None:
        if labels or "labels" in options:
            raise _lacking("list of labels, so give each plot its own label=")

    def plot(self, *data: Any, label: str = "", **options: Any) -> None:
        *arrays, form = data if isinstance(data[-1], str) else (*data, "")
        if len(arrays) > 2:
            raise _lacking("plot of several pairs at once")
        y = np.atleast_1d(arrays[-1]).astype(float)
        x = np.ravel(arrays[0]).astype(float) if len(arrays) == 2 else np.arange(len(y))
        if len(x) != len(y):
            raise ValueError(f"x has {len(x)} values, and y has {len(y)}.")
        for column in np.column_stack([y]).T:
            drawn = sum(len(series["points"]) for series in self.series)
            if drawn + len(column) > MOST_POINTS or len(self.series) == MOST_SERIES:
                raise ValueError(f"A panel holds {MOST_POINTS:,} points in {MOST_SERIES} lines.")
            points = np.column_stack([x, column]).astype(object)
            points[~np.isfinite(x + column)] = None  # a gap in the line
            series = {"points": points.tolist(), "label": str(label)[:80]}
            self.series.append(series | _look(form, options, len(self.series)))

    def scatter(self, x: Any, y: Any, **options: Any) -> None:
        self.plot(np.ravel(x), np.ravel(y), "o", **options)

    def semilogx(self, *data: Any, **options: Any) -> None:
        self.xscale = "log"
        self.plot(*data, **options)

    def semilogy(self, *data: Any, **options: Any) -> None:
        self.yscale = "log"
        self.plot(*data, **options)

    def loglog(self, *data: Any, **options: Any) -> None:
        self.xscale = self.yscale = "log"
        self.plot(*data, **options)


def figure(*args: Any, **options: Any) -> Axes:
    return Axes()


def subplots(nrows: int = 1, ncols: int = 1, **options: Any) -> tuple[Axes, Any]:
    panels = np.fromiter((Axes() for _ in range(nrows * ncols)), dtype=object)
    return panels[0], panels.reshape(nrows, ncols).squeeze()[()]


def gca() -> Axes:
    return PANELS[-1] if PANELS and not PANELS[-1].shown else Axes()


def show() -> None:
    for panel in PANELS:
        panel.shown = True


def __getattr__(name: str) -> Any:
    """Functions such as ``plot`` and ``xlabel``, which act on the latest panel."""
    method = f"set_{name}" if name in SETTINGS else name
    if name.startswith("_") or not (name in SETTINGS or hasattr(Axes, name)):
        raise _lacking(repr(name))
    return lambda *values, **options: getattr(gca(), method)(*values, **options)
