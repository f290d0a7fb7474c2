"""Figures and tables for the built book, where no kernel will answer.

``iccl.figures`` hands its work to this package while ``ICCL_STATIC=1``. Each output carries HTML
for the site, and a PNG and Markdown for the PDF. A figure that is not legible is refused.
"""

import base64
from collections.abc import Sequence
from functools import cache

from IPython.display import display
from matplotlib.backends import backend_agg
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser

from booktools.figures.pictures import Picture, panels_html
from booktools.figures.review import reviewed
from booktools.figures.sliders import slider_html
from booktools.figures.text import to_html
from iccl.figures._raster import png, sheet
from iccl.figures._tables import Table
from iccl.figures._text import to_markdown
from iccl.figures.sliders import Frames

# A parser remembers the formulas that it has set, but matplotlib makes a new one for every panel.
# With one for them all, the frames of a slider do not parse the same labels again.
backend_agg.MathTextParser = cache(MathTextParser)  # type: ignore[misc, assignment]


def _caption_html(caption: str) -> str:
    return f"<figcaption>{to_html(caption)}</figcaption>" if caption else ""


def _publish(body: str, still: Sequence[Picture], alt: str, caption: str, note: str = "") -> None:
    """Emit `body` for the site. The PDF gets the `still`, and adds the `note` to its caption."""
    output = {
        "text/html": f'<figure class="iccl-figure">{body}{_caption_html(caption)}</figure>',
        "image/png": base64.b64encode(png(sheet(picture.image for picture in still))).decode(),
        "text/plain": alt,
    }
    if caption or note:
        output["text/markdown"] = to_markdown(f"{caption} {note}")
    display(output, raw=True)


def show(figures: Sequence[Figure], alt: str, caption: str) -> None:
    pictures = list(map(reviewed, figures))
    _publish(panels_html(pictures, alt), pictures, alt, caption)


def slider(frames: Frames, alt: str, caption: str) -> None:
    body, opening = slider_html(frames, alt)
    note = f"(Interactive on the site. Shown here at {frames.state(frames.opening)}.)"
    _publish(body, opening, alt, caption, note)


def scripted(body: str, still: Sequence[Figure], *, alt: str, note: str) -> None:
    """A figure that a script in `body` draws. The PDF shows the `still`, above the `note`."""
    _publish(body, list(map(reviewed, still)), alt, "", note)


def table(table: Table) -> None:
    sides = ["right" if numeric else "left" for numeric in table.numeric]

    def row_html(row: list[str], tag: str) -> str:
        cells = (
            f'<{tag} style="text-align:{side}">{to_html(text)}</{tag}>'
            for side, text in zip(sides, row, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    head, *rows = table.cells
    body = "".join(row_html(row, "td") for row in rows)
    markup = (
        '<figure class="iccl-table"><div class="iccl-scroll" tabindex="0"><table>'
        f"<thead>{row_html(head, 'th')}</thead><tbody>{body}</tbody>"
        f"</table></div>{_caption_html(table.caption)}</figure>"
    )
    display(table.output() | {"text/html": markup}, raw=True)
