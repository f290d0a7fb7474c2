"""The faults for which the build refuses a panel, each beside its mended form."""

import itertools
import re

import numpy as np
import pytest
import torch
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from booktools import ROOT
from booktools.figures import review
from iccl.figures import Control, _raster, log_axes, measured, panel, plane, slider, style

CORNER = (0.1, 0.92)  # under a legend at the upper left


def faults(axes):
    found = []
    _raster.rasterise(style.figure_of(axes), lambda figure: found.extend(review.faults(figure)))
    return "\n".join(found)


def square():
    return panel(xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[])  # ticks are slow to draw


COVERED = {
    "point": lambda ax: ax.plot(*CORNER, "o"),
    "scatter": lambda ax: ax.scatter(*CORNER),
    "line between its vertices": lambda ax: ax.plot([0, 1], [0.92, 0.92]),
    "error bar": lambda ax: measured(ax, [0.1], [0.5], [0.22]),
    "slider's marker": lambda ax: style.guide(ax.axvline(0.1, alpha=0.2)),
    "bar": lambda ax: ax.bar([0.3], [1], width=0.6),
    "label": lambda ax: ax.text(*CORNER, "here", fontsize=9),
    "contour": lambda ax: ax.contour([0, 1], [0, 1], [[0, 1], [0, 1]], [0.1], colors="k"),
}


@pytest.mark.parametrize("draw", COVERED.values(), ids=COVERED)
def test_a_legend_may_cover_nothing(draw):
    for where, expected in [({"loc": "upper left"}, "the legend covers"), ({"below": True}, "^$")]:
        ax = square()
        draw(ax)
        ax.plot([], [], label="a series")
        ax.legend(**where)
        assert re.match(expected, faults(ax))


def test_a_gap_in_a_line_is_not_covered():
    ax = square()
    ax.plot([0, 0.2, np.nan, 0.8, 1], [0.92] * 5, label="gap")
    ax.legend(loc="upper center")
    assert not faults(ax)


@pytest.mark.parametrize("unframed", [{"frameon": False}, {"framealpha": 0}, {"edgecolor": "none"}])
def test_a_legend_among_the_data_needs_its_frame(unframed):
    ax = square()
    ax.plot(0.9, 0.1, "o", label="a series")
    ax.legend(loc="upper left", **unframed)
    assert "read as data" in faults(ax)


OUTSIDE = {
    "point": lambda ax: measured(ax, [0.5, 0.6], [0.5, 1.1]),
    "curve": lambda ax: ax.plot([0, 1], [0.5, 2]),
    "scatter": lambda ax: ax.scatter([-0.1], [0.5]),
    "bar": lambda ax: ax.bar([0.5], [1.2], width=0.1),
    "level": lambda ax: ax.axhline(1.5),
    "infinity": lambda ax: ax.plot([0.5], [np.inf], "o"),
    "zero on a log axis": lambda ax: (ax.set_ylim(0.1, 1), log_axes(ax, "y"), ax.plot(0.5, 0, "o"))[
        2
    ],
}


@pytest.mark.parametrize("draw", OUTSIDE.values(), ids=OUTSIDE)
def test_only_a_guide_may_leave_the_axes(draw):
    draw(ax := square())
    assert "leaves the axes" in faults(ax)
    style.guide(draw(ax := square()))
    assert not faults(ax)


def test_every_frame_is_judged_and_the_faulty_one_is_named(monkeypatch):
    def draw(height):
        (ax := square()).plot([0, 1], [0, height / 2])
        return ax

    monkeypatch.setenv("ICCL_STATIC", "1")
    with pytest.raises(ValueError, match="(?s)leaves the axes.*frame at height: 3"):
        slider(draw, height=Control("height", [1, 2, 3]), alt="A line that rises with the slider.")


def test_the_ratio_is_wcags_and_the_filter_is_the_sites():
    white, black, grey = np.ones(3), np.zeros(3), np.array(to_rgb("#767676"))
    assert review.contrast(white, black) == pytest.approx(21)
    assert review.contrast(grey, white) == pytest.approx(4.54, abs=0.005)
    assert review.in_dark_mode(white) == pytest.approx(to_rgb("#121212"), abs=0.002)
    css = (ROOT / "booktools/static/figures.css").read_text(encoding="utf-8")
    assert re.search(r"filter: (invert.*?);", css)[1] in review.in_dark_mode.__doc__


def test_contrast_counts_transparency_and_the_tint_behind():
    (ax := square()).plot([0, 1], [0, 1], color=style.BLUE, alpha=0.3)
    assert "in dark mode" in faults(ax)
    for tinted in (False, True):
        ax = plane.plane()
        if tinted:
            plane.shade(ax, torch.tensor([0.0, 1.0]).expand(len(plane.GRID[0]), 2))
        ax.scatter([0], [0], color="#eeaa22")
        assert ("in dark mode" in faults(ax)) == tinted


def test_every_colour_stands_out_on_every_tint():
    colours = {*style.CLASS_COLOURS, *(look.colour for look in style.METHODS.values())}
    grounds = style.class_tint(np.eye(len(style.CLASS_COLOURS))[:6], strength=0.2)
    for colour, ground in itertools.product(colours, grounds):
        dark = [review.in_dark_mode(np.array(each)) for each in (to_rgb(colour), ground)]
        assert review.contrast(*dark) >= 3, colour


def test_a_figure_at_another_resolution_is_judged_as_it_is_drawn():
    figure = Figure((3.6, 2.7), dpi=50, layout="constrained")
    figure.add_subplot(title="a title", xlabel="x", ylabel="y")
    assert not faults(figure)
