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

import numpy as np
from IPython.display import display
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb

from iccl.figures import _notebook, show, style
from iccl.figures.display import is_static, is_text_only, medium

from . import _stills

__all__ = ["playground", "step_size"]

_STILL_NOTE = "<p><em>A still picture.</em> Run the cell to steer it.</p>"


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

    def markup(self, *, name: str, meanwhile: str) -> str:
        """HTML that needs nothing else. It shows `meanwhile` until its script has run."""
        return (
            f'<style>{_read("live.css")}</style><div data-live="{name}">{meanwhile}</div>'
            f'<script type="module">{self.module}\n'
            f"mount('[data-live=\"{name}\"]', render, {json.dumps(self.settings)});</script>"
        )

    def show(self) -> None:
        figures = style.figures_of(self.still(self.opening))
        if is_static():
            words = f"<noscript>This figure needs JavaScript. {html.escape(self.alt)}</noscript>"
            body = self.markup(name=self.scripts[-1], meanwhile=words)
            medium().scripted(body, figures, alt=self.alt, note=self.still_caption)
        elif is_text_only():
            show(*figures, alt=self.alt)
        else:
            output = _notebook.picture(figures, self.alt)
            still = output["text/html"] + _STILL_NOTE
            output["text/html"] = self.markup(name=uuid.uuid4().hex, meanwhile=still)
            display(output, raw=True)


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
        "seed": 38,  # the most typical of 101 prompts, by the rule in tests/site/typical.js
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
        "shareOfFastest": 0.9,  # the step size, over the one that converges fastest
        "trainingLength": 100,
        "seed": 14,  # the most typical of 101 samples, by the rule in tests/site/typical.js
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


def playground() -> None:
    """Train one layer of linear attention in the page, and compare it with LDA on your own task."""
    _PLAYGROUND.show()


def step_size() -> None:
    """Gradient descent on the two-class loss, as the step size and the conditioning change."""
    _STEP_SIZE.show()
