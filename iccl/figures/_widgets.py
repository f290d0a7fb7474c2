"""A slider under a kernel: ipywidgets, and a still for any page that cannot show them.

The kernel cannot know whether the page has the widgets' extension, nor whether the notebook will
be read with no kernel. So the still is an output of its own, and the widget hides it on appearing.
"""

import html
from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets

from iccl.figures._raster import Picture
from iccl.figures._untex import to_unicode
from iccl.figures.display import panels_html, still_bundle

ADVICE = (
    "To get the controls, save the notebook, reload this page and run the cell again. If they "
    "stay away, first run <code>pip install ipywidgets</code> where Jupyter itself is installed."
)
#: In JupyterLab, the output after the still, while it only says that the widget cannot be found.
_MISSING = ".jp-OutputArea-child:has(.iccl-still) + .jp-OutputArea-child:not(:has(.iccl-panels))"


class Steered(ipywidgets.VBox):
    """A picture over a widget for each ``Control``. ``draw`` takes the index of each value."""

    def __init__(
        self, draw: Callable[[list[int]], list[Picture]], controls: Sequence[Any], alt: str
    ) -> None:
        opening = draw([control.opening for control in controls])
        picture = ipywidgets.HTML()
        inputs = [
            (ipywidgets.SelectionSlider if control.numeric else ipywidgets.ToggleButtons)(
                options=[(to_unicode(text), text) for text in control.texts],
                index=control.opening,
                description=to_unicode(control.label),
                style={"description_width": "initial"},
                layout={"width": "min(100%, 36em)"},
                **({"continuous_update": False} if control.numeric else {}),
            )
            for control in controls
        ]
        super().__init__([picture, *inputs])
        name = f"iccl-still-{self.model_id}"
        # In JupyterLab only this cell's still goes: another tab may hold a copy of the notebook.
        mine = f".{name}:not(.jp-OutputArea *), .jp-OutputArea:has(.widget-html) .{name}"

        def put(pictures: list[Picture]) -> None:
            picture.value = f"{panels_html(pictures, alt)}<style>{mine}{{display:none}}</style>"

        put(opening)
        for each in inputs:
            each.observe(lambda _: put(draw([one.index for one in inputs])), names="index")
        # A page with no extension hangs up. Once reloaded, it must not get controls that are dead.
        self.comm.on_close(lambda _: self.close())

        state = to_unicode("; ".join(f"{c.label}: {c.texts[c.opening]}" for c in controls))
        self.still = still_bundle(opening, alt)
        self.still["text/html"] = (
            f'<div class="iccl-still {name}">{self.still["text/html"]}'
            f"<p><em>A still picture, at {html.escape(state)}.</em> {ADVICE}</p></div>"
            f"<style>{_MISSING}{{display:none}}</style>"
        )

    def __repr__(self) -> str:
        return ""  # what a page with no extension prints under the still
