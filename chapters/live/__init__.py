"""Two figures that are computed in the reader's browser.

Each is one ES module, which the output mounts itself, in a notebook as in the built book. So it
needs no kernel and no extension. The PDF, and a notebook that runs no script, get a still.
"""

import html
import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import anywidget
import numpy as np
import traitlets
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb

from iccl.figures import _raster, display, style

from . import _stills

__all__ = ["playground", "step_size"]


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _shades(colour: str) -> list[str]:
    """A colour darkened for light themes and lightened for dark, to 3:1 on any class's tint."""
    linear = np.array(to_rgb(colour)) ** 2.2
    weights = np.array([0.2126, 0.7152, 0.0722])  # of the channels in a colour's luminance
    darker = linear * min(1, 0.14 / (linear @ weights))
    vivid = linear * np.clip(0.34 / (linear @ weights), 1, 1 / linear.max())
    lighter = 1 - (1 - vivid) * min(1, (1 - 0.34) / (1 - vivid @ weights))
    return [to_hex(tuple(shade.clip(0, 1) ** (1 / 2.2))) for shade in (darker, lighter)]


@dataclass(frozen=True)
class _Live:
    """A live figure: its scripts in order, the state it opens in, and how to draw its still."""

    scripts: tuple[str, ...]
    opening: dict[str, Any]
    still: Callable[[dict[str, Any]], list[Axes]]
    alt: str
    still_caption: str

    @property
    def module(self) -> str:
        return "\n".join(map(_read, self.scripts))

    @property
    def settings(self) -> dict[str, Any]:
        # Darkened, the book's fifth colour would pass for its first.
        tints = [style.look(k).colour for k in (0, 1, 2, 3, 5)]
        return {
            "label": self.alt,
            "opening": self.opening,
            "classTints": tints,
            "classColours": [_shades(colour) for colour in tints],
            "colours": {
                "transformer": _shades(style.look("transformer").colour),
                "lda": _shades(style.look("LDA given Λ").colour),
            },
        }

    def markup(self, settings: dict[str, Any], *, name: str, meanwhile: str) -> str:
        """HTML that needs nothing else: the module, given a stand-in for anywidget's model."""
        return (
            f'<style>{_read("live.css")}</style><div data-live="{name}">{meanwhile}</div>'
            f'<script type="module">{self.module}\n'
            f"mount('[data-live=\"{name}\"]', render, {json.dumps(settings)});</script>"
        )

    def pictures(self, opening: dict[str, Any]) -> list[_raster.Picture]:
        return [display.draw_checked(style.figure_of(axes)) for axes in self.still(opening)]

    def output(self, settings: dict[str, Any]) -> dict[str, str]:
        """A notebook's output: a still, until the script replaces it."""
        bundle = display.still_bundle(self.pictures(settings["opening"]), self.alt)
        still = f"{bundle['text/html']}<p><em>A still picture.</em> Run the cell to steer it.</p>"
        return bundle | {"text/html": self.markup(settings, name=uuid.uuid4().hex, meanwhile=still)}

    def show(self) -> anywidget.AnyWidget | None:
        if display.is_static():
            words = f"<noscript>This figure needs JavaScript. {html.escape(self.alt)}</noscript>"
            body = self.markup(self.settings, name=self.scripts[-1], meanwhile=words)
            still = _raster.still(self.pictures(self.opening))
            display.publish(body, still, alt=self.alt, note=self.still_caption)
            return None
        output = self.output

        class LiveFigure(anywidget.AnyWidget):
            """A widget inside other widgets. Alone it is HTML, as the page may lack anywidget."""

            _esm = self.module
            _css = _read("live.css")
            settings = traitlets.Dict(self.settings).tag(sync=True)
            _ipython_display_ = None  # ipywidgets 7 would show the widget through this

            def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
                return output(self.settings), {}

        return LiveFigure()


_PLAYGROUND = _Live(
    scripts=("mixtures.js", "controls.js", "plane.js", "playground.js"),
    opening={
        "classes": 3,
        "trainingLength": 500,
        "testLength": 500,
        "spreads": [1.25, 0.6],  # Λ's standard deviations, along axes turned by `tilt` radians
        "tilt": 0.5,
        "norm": 1.9,  # the means' Λ⁻¹-weighted norm; once whitened, the first is at angle `phase`
        "phase": 1.25,
        "seed": 1,  # of the test prompt; the training sample has seed 0
        "prompts": 1500,
        "steps": 2000,
    },
    still=_stills.playground,
    alt="A trained one-layer transformer and LDA classify the plane from the same prompt of "
    "Gaussian examples. As the figure opens, with equal norms and a long prompt, both draw nearly "
    "the Bayes rule’s boundaries.",
    still_caption="A trained layer and LDA read the same prompt. Their boundaries (solid) lie "
    "near the Bayes rule’s (dashed). On the site you can move the means and train the layer.",
)

_STEP_SIZE = _Live(
    scripts=("mixtures.js", "controls.js", "step_size.js"),
    opening={
        "variance": 5,
        "multiple": 2**3,  # the step size, in units of 1/ℓ
        "trainingLength": 100,
        "prompts": 1000,
        "steps": 240,
    },
    still=_stills.step_size,
    alt="Gradient descent crosses the contours of the loss to its minimiser. On a log scale, its "
    "distance to the minimiser ends up falling with the slope that the Hessian predicts, "
    "unless the step is too long.",
    still_caption="Descent on one sample’s loss, for two classes. The distance to the minimiser "
    "falls at the rate that the Hessian predicts (dashed). On the site you can change the step.",
)


def playground() -> anywidget.AnyWidget | None:
    """Train one layer of linear attention in the page, and compare it with LDA on your own task.

    Call it as the last line of a cell. It returns a widget, or writes the built book's figure.
    """
    return _PLAYGROUND.show()


def step_size() -> anywidget.AnyWidget | None:
    """Gradient descent on the two-class loss, as the step size and the conditioning change.

    Call it as the last line of a cell. It returns a widget, or writes the built book's figure.
    """
    return _STEP_SIZE.show()
