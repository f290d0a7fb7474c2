"""One drawing function, three readers: widgets with a kernel, frames on the site, a PDF still."""

import html
import itertools
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from importlib.resources import files
from typing import Any

from IPython.display import display
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from iccl.figures import _raster
from iccl.figures._untex import to_words
from iccl.figures.display import (
    cell_text,
    check_alt,
    describe,
    draw_checked,
    is_static,
    is_text_only,
    panels_html,
    publish,
    show_caption,
    to_html,
)
from iccl.figures.style import figure_of

Draw = Callable[..., Axes | Figure | Sequence[Axes | Figure]]

MOST_FRAMES = 120
MOST_BYTES = 1_200_000
#: What a 375 × 667 phone leaves for a figure and its controls, in CSS pixels.
PHONE_WIDTH, PHONE_HEIGHT, CONTROL_HEIGHT = 330, 610, 52


@dataclass(frozen=True)
class Control:
    """One parameter of a :func:`slider`. Numbers give a slider; words or booleans give buttons.

    Attributes:
        label: A word and a symbol, such as ``"prompt length $N$"``.
        values: The positions. In the built book a continuous quantity needs nine or more.
        start: The opening value; the nearest position is taken. By default, the middle number
            or the first word.
        format: The format of floats in the read-out.
    """

    label: str
    values: Iterable[Any]
    _: KW_ONLY
    start: Any = None
    format: str = ".3g"

    def __post_init__(self) -> None:
        values = tuple(each.item() if hasattr(each, "item") else each for each in self.values)
        object.__setattr__(self, "values", values)
        texts = self.texts
        if not self.label.strip():
            raise ValueError("label is empty: name the quantity with a word and a symbol")
        strict = is_static()  # in a notebook, a reader may cut an experiment down to one value
        if len(set(texts)) < max(1 + strict, len(texts)):
            raise ValueError(
                f"the values of {self.label!r} read {texts}: give two or more that differ, "
                "or a finer format"
            )
        if strict and self.numeric and len(values) < 9 and float in map(type, values):
            raise ValueError(
                f"{self.label!r} has {len(values)} values: a continuous quantity needs nine or "
                "more (or pass words, to get buttons)"
            )
        if self.start is not None and not (
            not strict or min(values) <= self.start <= max(values)
            if self.numeric
            else self.start in values
        ):
            raise ValueError(f"start={self.start!r} is outside the values of {self.label!r}")

    @property
    def texts(self) -> list[str]:
        """What each position reads."""
        return [cell_text(value, self.format) for value in self.values]

    @property
    def numeric(self) -> bool:
        """Whether this is a slider, not a row of buttons."""
        return all(type(value) in (int, float) for value in self.values)

    @property
    def opening(self) -> int:
        """The index of the opening value."""
        values = list(self.values)
        if self.start is None:
            return len(values) // 2 if self.numeric else 0
        if self.start in values:
            return values.index(self.start)
        return min(range(len(values)), key=lambda index: abs(values[index] - self.start))


def slider(draw: Draw, /, *, alt: str, caption: str = "", **controls: Control) -> None:
    """Show a figure that the reader steers.

    Under a kernel the controls are ipywidgets. On the site they switch between frames drawn
    ahead, one for each combination of values. The PDF shows the opening frame, as does a notebook
    that cannot show widgets. A script or a terminal prints its description.

    Args:
        draw: Takes one keyword for each control and returns a new panel, or several. Fix the
            axis limits, so that the data moves and the axes stay.
        alt: What the figure shows and how it changes, for a reader who cannot see it.
        caption: The figure's one message. It may hold ``$maths$``.
        **controls: A :class:`Control` for each argument of ``draw``.
    """
    alt = check_alt(alt)
    if not controls:
        raise ValueError("slider needs a control: pass name=Control(label, values), or use show")
    for name, control in controls.items():
        if not isinstance(control, Control):
            raise TypeError(f"{name} must be a Control(label, values), not {control!r}")
    if is_static():
        _publish_frames(draw, controls, alt, caption)
    elif is_text_only():
        opening = {name: list(each.values)[each.opening] for name, each in controls.items()}
        call = f"draw({', '.join(f'{name}={value!r}' for name, value in opening.items())})"
        _figures(draw, controls, [each.opening for each in controls.values()])  # it must work
        describe(alt, caption, call)
    else:
        from iccl.figures._widgets import Steered

        def pictures(position: list[int]) -> list[_raster.Picture]:
            return list(map(_raster.rasterise, _figures(draw, controls, position)))

        widget = Steered(pictures, list(controls.values()), alt)
        display(widget.still, raw=True)
        display(widget)
        show_caption(caption)


def _figures(draw: Draw, controls: Mapping[str, Control], position: Iterable[int]) -> list[Figure]:
    pairs = zip(controls.items(), position, strict=True)
    drawn = draw(**{name: list(control.values)[index] for (name, control), index in pairs})
    if drawn is None:
        raise TypeError("draw returned None: it must return the panel, or panels, that it drew")
    panels = [drawn] if isinstance(drawn, Axes | Figure) else drawn
    return list(dict.fromkeys(map(figure_of, panels)))


def _margins_depend_on(figure: Figure) -> list[Any]:
    return [tuple(figure.get_size_inches())] + [
        (a.get_xlim(), a.get_ylim(), a.get_xlabel(), a.get_ylabel(), len(a.get_title().split("\n")))
        + (bool(a.get_title()),)
        for a in figure.axes
    ]


def _draw_like(figure: Figure, model: Figure) -> _raster.Picture:
    """Draw a frame in the opening frame's layout where it can: that is faster, and holds still."""
    if len(figure.axes) == 1 and _margins_depend_on(figure) == _margins_depend_on(model):
        figure.set_layout_engine("none")
        figure.axes[0].set_position(model.axes[0].get_position(original=True))
    return draw_checked(figure)


def _check_fits_a_phone(pictures: Sequence[_raster.Picture], controls: int) -> None:
    height, row_height, room = CONTROL_HEIGHT * controls, 0, 0
    for width, panel_height in (picture.size for picture in pictures):
        if width > room:
            height, row_height, room = height + row_height, 0, PHONE_WIDTH
        row_height, room = max(row_height, panel_height), room - width
    if height + row_height > PHONE_HEIGHT:
        raise ValueError(
            f"this figure and its controls are {height + row_height} px tall on a phone, which has "
            f"{PHONE_HEIGHT}: use fewer panels, or size='short' or 'small'"
        )


def _control_html(control: Control) -> str:
    label, texts = to_html(control.label), control.texts
    name = html.escape(to_words(control.label))
    if not control.numeric:
        buttons = "".join(
            f'<label><input type="radio" name="choice" value="{index}" '
            f'aria-label="{html.escape(to_words(text))}"'
            f"{' checked' * (index == control.opening)}><span>{to_html(text)}</span></label>"
            for index, text in enumerate(texts)
        )
        return (
            f'<form class="iccl-control" role="radiogroup" aria-label="{name}" autocomplete="off">'
            f'<span>{label}</span><span class="iccl-choices">{buttons}</span></form>'
        )
    return (
        f'<label class="iccl-control"><span>{label}</span><input type="range" min="0" '
        f'max="{len(texts) - 1}" value="{control.opening}" aria-label="{name}" autocomplete="off">'
        f'<span class="iccl-value">{html.escape(texts[control.opening])}</span></label>'
    )


def _state(controls: Mapping[str, Control], position: Iterable[int]) -> str:
    pairs = zip(controls.values(), position, strict=True)
    return "; ".join(f"{control.label}: {control.texts[index]}" for control, index in pairs)


def _publish_frames(draw: Draw, controls: Mapping[str, Control], alt: str, caption: str) -> None:
    counts = [len(control.texts) for control in controls.values()]
    if math.prod(counts) > MOST_FRAMES:
        raise ValueError(
            f"these controls make {math.prod(counts)} frames, and the limit is {MOST_FRAMES}: "
            "give them fewer values, or split the figure"
        )
    opening = tuple(control.opening for control in controls.values())
    models = _figures(draw, controls, opening)
    first = [draw_checked(figure) for figure in models]
    _check_fits_a_phone(first, len(controls))

    numbers: dict[bytes, int] = {}  # a panel that a control leaves unchanged is stored once
    stored: list[list[str] | int] = []  # an integer stands for that panel of the opening frame
    for index, picture in enumerate(first):
        if numbers.setdefault(picture.digest, len(stored)) == len(stored):
            stored.append(index)
    frames = []
    for position in itertools.product(*map(range, counts)):
        pictures = first
        if position != opening:
            figures = _figures(draw, controls, position)
            if len(figures) != len(models):
                raise ValueError("draw must return the same number of panels for all values")
            try:
                pictures = list(map(_draw_like, figures, models))
            except ValueError as error:
                error.add_note(f"In the frame at {_state(controls, position)}.")
                raise
        for picture in pictures:
            if numbers.setdefault(picture.digest, len(stored)) == len(stored):
                stored.append([picture.uri, picture.kept_region])
        frames.append([numbers[picture.digest] for picture in pictures])

    texts = [control.texts for control in controls.values()]
    data = json.dumps({"pictures": stored, "frames": frames, "texts": texts}).replace(
        "<", "\\u003c"
    )
    if len(data) > MOST_BYTES:
        raise ValueError(
            f"the frames take {len(data):,} bytes, and the limit is {MOST_BYTES:,}: "
            "use fewer values, panels or scattered points"
        )
    script = files("iccl.figures").joinpath("sliders.js").read_text(encoding="utf-8")
    body = (
        f'<div class="iccl-slider">{panels_html(first, alt)}<div class="iccl-controls">'
        f"{''.join(map(_control_html, controls.values()))}</div>"
        f'<script type="application/json">{data}</script><script>{script}</script></div>'
    )
    note = f"(Interactive on the site. Shown here at {_state(controls, opening)}.)"
    publish(body, _raster.still(first), alt=alt, caption=caption, note=note)
