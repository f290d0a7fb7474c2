"""One look for every figure, with no change to matplotlib's global settings.

A figure is made of narrow panels, each a matplotlib figure of its own, which sit side by side on
a wide screen and stack on a phone. Colours start from Okabe and Ito's colour-blind-safe palette,
with its pale ones deepened to keep a contrast of 3:1 in dark mode.
"""

import functools
import math
import re
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cbook import flatten, normalize_kwargs
from matplotlib.colors import LinearSegmentedColormap, to_rgb
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from numpy.typing import ArrayLike

from iccl._runtime import check_switches

Drawn = TypeVar("Drawn")
Given = TypeVar("Given", bound=Axes)
Primitive = TypeVar("Primitive", bound=Callable[..., Any])

#: CSS pixels to an inch of figure on a phone, where 9 pt text is then 11.25 px.
PIXELS_PER_INCH = 90
#: Pixels of a picture to a CSS pixel.
DENSITY = 2
#: The widest panel, in inches, that a 375 px phone shows unshrunk.
PANEL_WIDTH = 3.6
SIZES = {
    "normal": (PANEL_WIDTH, 2.7),
    "short": (PANEL_WIDTH, 2.0),
    "tall": (PANEL_WIDTH, 3.5),
    "small": (1.78, 1.95),
}

INK, GREY, FAINT = "#24292f", "#6e7781", "#e8eaed"
BLUE, ORANGE, GREEN, RED = "#0072b2", "#c98500", "#009e73", "#cc3311"
PURPLE, SKY, WINE, OLIVE, INDIGO = "#c4699c", "#3a9fd8", "#882255", "#8a8a24", "#332288"

CLASS_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, INDIGO, RED, SKY, OLIVE, WINE, GREY)
CLASS_MARKERS = ("o", "^", "s", "D", "v", "P", "X", "<", ">", "p")
#: From class 0 through white to class 1; also for signed matrices.
DIVERGING = LinearSegmentedColormap.from_list("diverging", [BLUE, "#ffffff", ORANGE])
SEQUENTIAL = LinearSegmentedColormap.from_list("sequential", ["#f7fbff", SKY, BLUE, "#08204a"])


@dataclass(frozen=True)
class Look:
    """The colour and marker of one series."""

    colour: str
    marker: str


#: A family of methods shares a colour. In both linear families the marker says what is known
#: of the covariance: a square if it is given, a triangle if estimated, a diamond if learned.
METHODS = {
    "transformer": Look(BLUE, "o"),
    "Bayes rule": Look(INK, "*"),
    "LDA given Λ": Look(ORANGE, "s"),
    "LDA estimated": Look(RED, "^"),
    "LDA learned": Look("#8c5a00", "D"),
    "LDA, shrunk": Look(WINE, "v"),
    "least squares given Λ": Look(GREEN, "s"),
    "least squares estimated": Look("#117733", "^"),
    "least squares learned": Look("#2f9988", "D"),
    "logistic regression": Look(PURPLE, "v"),
    "kNN": Look(OLIVE, "X"),
    "SVC": Look(GREY, "P"),
    "squared-loss attention": Look(SKY, "h"),
    "3-layer": Look(INDIGO, "p"),
    "decoder": Look("#117733", "<"),
    "one-layer repair": Look("#aa4499", ">"),
    "two-step repair": Look(GREEN, "d"),
    "normalised layer": Look(GREEN, "P"),
    "posterior predictive": Look(WINE, "*"),
}
#: For series that are not one of the methods. None of these can be taken for a method.
_OTHERS = (
    Look(GREEN, "o"),
    Look(PURPLE, "s"),
    Look(INDIGO, "^"),
    Look(OLIVE, "D"),
    Look(SKY, "v"),
    Look(WINE, "P"),
    Look(GREY, "X"),
)
_ALIASES = {
    "oracle": "Bayes rule",
    "posterior": "Bayes rule",
    "one-layer": "transformer",
    "LDA": "LDA estimated",
    "LDA, Λ estimated": "LDA estimated",
    "LDA, Λ learned": "LDA learned",
    "shrinkage LDA": "LDA, shrunk",
    "least squares": "least squares estimated",
    "logistic": "logistic regression",
    "k-nearest neighbours": "kNN",
    "encoder": "3-layer",
    "two-step": "two-step repair",
}


def _key(name: str) -> frozenset[str]:
    """The words of a name that matter: ``LDA (estimated Λ)`` is ``LDA estimated``."""
    words = re.findall(r"[a-z0-9]+", name.lower())
    return frozenset(words) - {"lambda", "covariance", "the", "with"}


_LOOKS = {_key(name): value for name, value in METHODS.items()} | {
    _key(alias): METHODS[name] for alias, name in _ALIASES.items()
}


def look(name: str | int) -> Look:
    """The look of a method, by name, or of a class or other series, by number.

    Case and punctuation do not matter. An unknown name gets a look that depends on it alone.
    """
    if isinstance(name, str):
        return _LOOKS.get(_key(name)) or _OTHERS[zlib.crc32(name.encode()) % len(_OTHERS)]
    return Look(CLASS_COLOURS[name % len(CLASS_COLOURS)], CLASS_MARKERS[name % len(CLASS_MARKERS)])


class Panel(Axes):
    """Axes with the book's legend."""

    def legend(self, *args: Any, below: bool = False, **kwargs: Any) -> Legend:
        """As matplotlib's. ``below=True`` puts the legend under the panel, which grows to fit."""
        check_switches(below=below)
        options = {
            "fontsize": 9,
            "title_fontsize": 9,
            "edgecolor": "none" if below else "#afb8c1",  # unframed keys would read as data
            "framealpha": 1,
            "handlelength": 1.6,
            "handletextpad": 0.5,
            "labelspacing": 0.3,
            "columnspacing": 1.0,
            "borderpad": 0.2 if below else 0.35,
            "borderaxespad": 0.3,
        } | kwargs
        if not below:
            legend = super().legend(*args, **options)
            legend.get_frame().set_linewidth(0.6)
            return legend
        figure = figure_of(self)
        legend = figure.legend(*args, **{"loc": "outside lower center", "ncols": 2} | options)
        if legend.get_window_extent().width > figure.bbox.width:
            legend.remove()
            legend = figure.legend(*args, **options | {"loc": "outside lower center", "ncols": 1})
        figure.set_figheight(
            figure.get_figheight() + legend.get_window_extent().height / figure.dpi
        )
        return legend


def figure_of(drawing: Axes | Figure) -> Figure:
    """The figure that holds a panel."""
    if not isinstance(drawing, Axes | Figure):
        raise TypeError(f"expected the Axes that panel() returns, or a Figure, not {drawing!r}")
    return drawing if isinstance(drawing, Figure) else drawing.figure.figure


def figures_of(panels: Any) -> list[Figure]:
    """The figures that hold a panel, or panels in nested lists, each once."""
    return list(dict.fromkeys(map(figure_of, flatten([panels]))))


def as_array(values: Any) -> np.ndarray:
    """Numbers as an array, also from tensors that are on another device or carry a gradient."""
    if hasattr(values, "detach"):
        return values.detach().cpu().double().numpy()
    if isinstance(values, list | tuple):
        return np.array([as_array(each) if hasattr(each, "detach") else each for each in values])
    return np.asarray(values)


def _checked(ax: Given) -> Given:
    if not isinstance(ax, Axes):
        raise TypeError(
            f"ax is a {type(ax).__name__}; pass one matplotlib Axes, from panel() or plt.subplots()"
        )
    return ax


def takes_ax(primitive: Primitive) -> Primitive:
    """Let a function whose first argument is the axes take them as ``ax=`` instead."""

    @functools.wraps(primitive)
    def either(*args: Any, ax: Axes | None = None, **options: Any) -> Any:
        return primitive(*args if ax is None else (_checked(ax), *args), **options)

    return cast(Primitive, either)


def panel(
    xlabel: str = "",
    ylabel: str = "",
    *,
    title: str = "",
    size: Literal["normal", "short", "tall", "small"] = "normal",
    grid: bool | None = None,
    ax: Given | None = None,
    **settings: Any,
) -> Given | Panel:
    """New axes on a figure of their own, sized so that text of 9 pt is legible on a phone.

    Args:
        xlabel: A word and a symbol, such as ``"prompt length $N$"``.
        ylabel: Likewise.
        title: A few words above the panel.
        size: Two ``"small"`` panels fit across a phone; the others take its whole width.
        grid: Whether to draw faint grid lines. By default a new panel has them.
        ax: Axes of your own, to label and return instead. They keep their size and style.
        **settings: Passed to ``Axes.set``: ``xlim``, ``ylim``, ``aspect`` and so on.
    """
    if size not in SIZES:
        raise ValueError(f"size must be one of {', '.join(SIZES)}, not {size!r}")
    if grid is not None:
        check_switches(grid=grid)
    if ax is not None:
        _checked(ax)
        font: dict[str, Any] = {"fontsize": 9.5, "color": INK} if isinstance(ax, Panel) else {}
        for name, text in {"xlabel": xlabel, "ylabel": ylabel, "title": title}.items():
            if text:
                getattr(ax, f"set_{name}")(text, **font)
        ax.set(**settings)
        if grid is not None:
            ax.grid(grid)
        return ax
    figure = Figure(
        SIZES[size], dpi=DENSITY * PIXELS_PER_INCH, layout="constrained", facecolor="white"
    )
    FigureCanvasAgg(figure)
    axes = Panel(figure, 1, 1, 1, facecolor="white")
    figure.add_subplot(axes)
    axes.set_prop_cycle(color=CLASS_COLOURS)
    for side, spine in axes.spines.items():
        spine.set(visible=side in ("left", "bottom"), color=GREY, linewidth=0.6)
    axes.tick_params(which="both", labelsize=9, color=GREY, labelcolor="#4b535d", width=0.6, pad=2)
    axes.tick_params(length=3)
    axes.locator_params(nbins=3 if size == "small" else 5)
    axes.set_axisbelow(True)
    axes.grid(False)
    if grid or grid is None:
        axes.grid(color=FAINT, linewidth=0.6)
    axes.set_xlabel(xlabel, fontsize=9.5, color=INK)
    axes.set_ylabel(ylabel, fontsize=9.5, color=INK)
    axes.set_title(title, fontsize=9.5, color=INK)
    axes.set(**settings)
    return axes


def add_legend(axes: Axes, *, below: bool = False) -> None:
    """Name the series, on any axes. Only a :class:`Panel` grows to hold a legend `below`."""
    if isinstance(axes, Panel):
        axes.legend(below=below)
    else:
        axes.legend(fontsize="small")


def reserve_looks(axes: Axes, names: Iterable[str]) -> dict[str, Look]:
    """Give unknown names the spare looks in turn, avoiding the colours of the methods named.

    Returns every look that these axes have given out.
    """
    given: dict[str, Look] = vars(axes).setdefault("looks", {})
    known = {name: _LOOKS.get(_key(name)) for name in names}
    taken = {each.colour for each in known.values() if each}
    for name in known:
        if known[name] is None and name not in given:
            used = list(given.values())
            given[name] = min(_OTHERS, key=lambda each: (used.count(each), each.colour in taken))
    return given


def _series(axes: Axes, name: str | int | None) -> Look:
    """Like :func:`look`, but unknown names on the same axes differ."""
    if isinstance(name, str) and _key(name) not in _LOOKS:
        return reserve_looks(axes, [name])[name]
    return look(0 if name is None else name)


@takes_ax
def measured(
    axes: Axes,
    x: ArrayLike,
    y: ArrayLike,
    stderr: ArrayLike | None = None,
    *,
    name: str | int | None = None,
    joined: bool = False,
    **options: Any,
) -> ErrorbarContainer:
    """Draw measurements as points, with bars of two standard errors either side.

    Args:
        axes: The axes to draw on, which may be passed as ``ax=`` instead.
        x: The points' positions.
        y: The measurements.
        stderr: Their standard errors; None draws no bars.
        name: Picks the series' colour and marker and, if it is text, is the default label.
        joined: Add a thin line through the points.
        **options: Passed to ``Axes.errorbar``.
    """
    check_switches(joined=joined)
    series = _series(axes, name)
    defaults: dict[str, Any] = {
        "color": series.colour,
        "marker": series.marker,
        "markersize": 6 if series.marker == "*" else 4,
        "linestyle": "-" if joined else "none",
        "linewidth": 1,
        "elinewidth": 1,
        "label": name if isinstance(name, str) else None,
        "zorder": 3,
    }
    bars = None if stderr is None else 2 * as_array(stderr)
    options = defaults | normalize_kwargs(options, Line2D)
    return axes.errorbar(as_array(x), as_array(y), bars, **options)


@takes_ax
def theory(
    axes: Axes, x: ArrayLike, y: ArrayLike, *, name: str | int | None = None, **options: Any
) -> Line2D:
    """Draw the prediction `y` against `x` on `axes`, as a dashed line.

    It is dark, or in the colour of the series `name`. Other `options` go to ``Axes.plot``.
    """
    colour = INK if name is None else _series(axes, name).colour
    defaults: dict[str, Any] = {"color": colour, "linestyle": (0, (4, 2.5)), "linewidth": 1.2}
    return axes.plot(as_array(x), as_array(y), **defaults | normalize_kwargs(options, Line2D))[0]


def _log_label(value: float, _position: int | None = None) -> str:
    if 0.99e-3 <= value < 1e5:
        return f"{value:,g}"
    mantissa, exponent = f"{value:.1e}".split("e")
    power = "10" + str(int(exponent)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return power if mantissa == "1.0" else f"{float(mantissa):g}×{power}"


class _ReadableLog(LogLocator):
    """Ticks at 1, 2, 5 on a short range, at 1, 3 on a middling one and at decades on a long one."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        decades = abs(math.log10(vmax / vmin)) if min(vmin, vmax) > 0 else math.inf
        subs = (1, 2, 5) if decades < 1.7 else (1, 3) if decades < 2.5 else (1,)
        return LogLocator(subs=subs, numticks=7).tick_values(vmin, vmax)


@takes_ax
def log_axes(axes: Axes, which: Literal["x", "y", "xy"] = "xy") -> None:
    """Make axes logarithmic, with ticks that read 0.01, 300 or 10⁻⁶.

    `which` says whether that is the ``"x"`` axis of `axes`, the ``"y"`` axis, or both.
    """
    if which not in ("x", "y", "xy"):
        raise ValueError(f"which must be 'x', 'y' or 'xy', not {which!r}")
    for letter in which:
        axes.set(**{f"{letter}scale": "log"})
        axis = axes.xaxis if letter == "x" else axes.yaxis
        axis.set_major_locator(_ReadableLog())
        axis.set_major_formatter(FuncFormatter(_log_label))
        axis.set_minor_locator(NullLocator())


def log_panel(which: Literal["x", "y", "xy"], ax: Given | None, **settings: Any) -> Given | Panel:
    """A :func:`panel` with logarithmic axes, unless `settings` choose scales or ticks."""
    last = {key: settings.pop(key) for key in list(settings) if re.match("[xy](scale|tick)", key)}
    axes = panel(ax=ax, **settings)
    log_axes(axes, which)
    axes.set(**dict(sorted(last.items(), key=lambda item: "scale" not in item[0])))
    return axes


def class_tint(probabilities: ArrayLike, *, strength: float = 0.4) -> np.ndarray:
    """Pale RGB colours, (..., 3), that mix the class colours by ``probabilities``, (..., c)."""
    weights = as_array(probabilities).astype(float)
    colours = np.array([to_rgb(look(k).colour) for k in range(weights.shape[-1])])
    return np.clip(1 - strength * (1 - weights @ colours), 0, 1)


def guide(drawn: Drawn) -> Drawn:
    """Mark an artist, or a list of them, as no data: a reference slope, or faint context.

    The book's build lets a guide be faint and run off the axes. A legend still may not cover it.
    """
    for artist in flatten([drawn], lambda each: isinstance(each, Artist) or each is None):
        if artist is not None:
            artist.set_gid("guide")
    return drawn


def keep_colours(axes: Axes) -> None:
    """Keep the inside of ``axes`` out of dark mode's inversion, which reverses lightness.

    Axes that hold an image, a mesh or filled contours are kept without being asked.
    """
    axes.set_gid("keep-colours")
