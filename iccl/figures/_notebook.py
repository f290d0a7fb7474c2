"""Figures and tables under a kernel. A slider is ipywidgets, with a still to fall back on.

The kernel cannot know whether the page has the widgets' extension, nor whether the notebook will
be read with no kernel. So the still is an output of its own, and the widget hides it on appearing.
"""

import base64
import html
from collections.abc import Sequence

import ipywidgets
from IPython.display import display
from matplotlib.figure import Figure

from iccl.figures._raster import png, rasterise, sheet
from iccl.figures._tables import Table
from iccl.figures._text import to_markdown, to_unicode
from iccl.figures.sliders import Control, Frames
from iccl.figures.style import DENSITY

ADVICE = (
    "To get the controls, save the notebook, reload this page and run all cells. If they stay "
    "away, first run <code>pip install ipywidgets</code> where Jupyter itself is installed."
)
#: In JupyterLab, the output after the still, while it only says that the widget cannot be found.
_MISSING = ".jp-OutputArea-child:has(.iccl-still) + .jp-OutputArea-child:not(:has(.iccl-picture))"


def picture(figures: Sequence[Figure], alt: str) -> dict[str, str]:
    """Panels as a notebook's output, which needs no extension, script or kernel."""
    image = sheet(map(rasterise, figures))
    encoded = base64.b64encode(png(image)).decode()
    tag = (
        f'<img class="iccl-picture" src="data:image/png;base64,{encoded}" alt="{html.escape(alt)}" '
        f'width="{image.width // DENSITY}" style="max-width:100%">'
    )
    return {"text/html": tag, "image/png": encoded, "text/plain": alt}


def _input(control: Control) -> ipywidgets.Widget:
    settings = {
        "options": [(to_unicode(text), text) for text in control.texts],
        "index": control.opening,
        "description": to_unicode(control.label),
        "style": {"description_width": "initial"},
        "layout": {"width": "min(100%, 36em)"},
    }
    if control.numeric:
        return ipywidgets.SelectionSlider(**settings, continuous_update=False)
    return ipywidgets.ToggleButtons(**settings)


class _Steered(ipywidgets.VBox):
    """A picture over a widget for each control."""

    def __init__(self, frames: Frames, alt: str) -> None:
        opening = picture(frames.figures(frames.opening), alt)
        shown, inputs = ipywidgets.HTML(), list(map(_input, frames.controls.values()))
        super().__init__([shown, *inputs])
        name = f"iccl-still-{self.model_id}"
        # In JupyterLab only this cell's still goes: another tab may hold a copy of the notebook.
        own_still = f".{name}:not(.jp-OutputArea *), .jp-OutputArea:has(.widget-html) .{name}"
        hide_still = f"<style>{own_still}{{display:none}}</style>"
        shown.value = opening["text/html"] + hide_still

        def redraw(_change: object) -> None:
            figures = frames.figures([each.index for each in inputs])
            shown.value = picture(figures, alt)["text/html"] + hide_still

        for each in inputs:
            each.observe(redraw, names="index")
        # A page with no extension hangs up. Once reloaded, it must not get controls that are dead.
        self.comm.on_close(lambda _: self.close())

        state = html.escape(to_unicode(frames.state(frames.opening)))
        self.still = opening | {
            "text/html": f'<div class="iccl-still {name}">{opening["text/html"]}'
            f"<p><em>A still picture, at {state}.</em> {ADVICE}</p></div>"
            f"<style>{_MISSING}{{display:none}}</style>"
        }

    def __repr__(self) -> str:
        return ""  # what a page with no extension prints under the still


def _show_caption(caption: str) -> None:
    if caption:  # as Markdown: Colab typesets no maths in HTML or widgets
        display({"text/markdown": to_markdown(caption), "text/plain": caption}, raw=True)


def show(figures: Sequence[Figure], alt: str, caption: str) -> None:
    display(picture(figures, alt), raw=True)
    _show_caption(caption)


def slider(frames: Frames, alt: str, caption: str) -> None:
    widget = _Steered(frames, alt)
    display(widget.still, raw=True)
    display(widget)
    _show_caption(caption)


def table(table: Table) -> None:
    display(table.output(), raw=True)
