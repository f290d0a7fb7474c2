"""Show figures and tables in a notebook, on the static site and in the PDF.

While the book is built (``ICCL_STATIC=1``) an output carries HTML for the site, and a PNG and
Markdown for the PDF.
"""

import base64
import html
import math
import numbers
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import display
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from iccl.figures import _raster, _review
from iccl.figures._untex import MATHS_OR_CODE
from iccl.figures.style import figure_of


def is_static() -> bool:
    """Whether outputs are being made for the built book, where no kernel will answer."""
    return os.environ.get("ICCL_STATIC") == "1"


def is_text_only() -> bool:
    """Whether this is a script or a terminal, which can show no picture."""
    shell = get_ipython()
    kinds = [kind.__name__ for kind in type(shell).__mro__]
    return not is_static() and (shell is None or "TerminalInteractiveShell" in kinds)


def describe(alt: str, caption: str, panels: str) -> None:
    """Print what a figure would show, and how to save `panels`, the code that makes them."""
    advice = f'To see it outside a notebook: iccl.figures.save_pdf("figure.pdf", {panels})'
    print(*filter(None, [f"Figure: {alt}", caption, advice]), sep="\n")


def to_html(text: str) -> str:
    """``text`` as HTML: escaped, but for its ``$maths$`` and its code in backticks."""
    parts = [html.escape(part) for part in MATHS_OR_CODE.split(" ".join(text.split()))]
    parts[1::2] = [
        rf'<span class="math notranslate nohighlight">\({part[1:-1]}\)</span>'
        if part[0] == "$"
        else f"<code>{part[1:-1]}</code>"
        for part in parts[1::2]
    ]
    return "".join(parts)


def to_markdown(text: str) -> str:
    """``text`` as Markdown: escaped, but for its ``$maths$`` and its code in backticks."""
    parts = MATHS_OR_CODE.split(" ".join(text.split()))
    parts[::2] = [re.sub(r"([\\`*_{}\[\]<>#$&!~])", r"\\\1", part) for part in parts[::2]]
    return "".join(parts)


def check_alt(alt: str) -> str:
    """``alt`` on one line, or a ValueError if it is too short to describe a figure."""
    if not isinstance(alt, str) or len(alt.split()) < 6:
        raise ValueError(
            f"alt must tell a reader who cannot see the figure what it shows, not {alt!r}: "
            "write a sentence of six words or more"
        )
    return " ".join(alt.split())


def publish(body: str, still: bytes, *, alt: str, caption: str = "", note: str = "") -> None:
    """Emit one figure of the built book.

    Args:
        body: The figure's HTML, for the site.
        still: A PNG, for the PDF, at 180 pixels to the inch.
        alt: What the figure shows.
        caption: Its message, which may hold ``$maths$``.
        note: Added to the caption in the PDF alone, to say which state the still shows.
    """
    legend = f"<figcaption>{to_html(caption)}</figcaption>" if caption else ""
    bundle = {
        "text/html": f'<figure class="iccl-figure">{body}{legend}</figure>',
        "image/png": base64.b64encode(still).decode(),
        "text/plain": check_alt(alt),
    }
    if caption or note:
        bundle["text/markdown"] = to_markdown(f"{caption} {note}")
    display(bundle, raw=True)


def panels_html(pictures: Sequence[_raster.Picture], alt: str) -> str:
    """Panels in a row that wraps. They are read out as one image."""
    tags = []
    for index, picture in enumerate(pictures):
        width, height = picture.size
        text = html.escape(alt) if index == 0 else f"Panel {index + 1} of the same figure."
        tags.append(
            f'<span class="iccl-panel" style="--width:{width};--kept:{picture.kept_region}">'
            f'<img src="{picture.uri}" width="{width}" height="{height}" alt="{text}"></span>'
        )
    roomy = sum(picture.size[0] for picture in pictures) <= 500  # a desktop may enlarge these
    return f'<div class="iccl-panels{" iccl-roomy" * roomy}">{"".join(tags)}</div>'


def draw_checked(figure: Figure) -> _raster.Picture:
    """Draw a panel. While the book is built, refuse it if it has a fault that a program can see."""
    return _raster.rasterise(figure, _review.refuse if is_static() else None)


def still_bundle(pictures: Sequence[_raster.Picture], alt: str) -> dict[str, str]:
    """Panels as a notebook's output, which needs no extension, script or kernel."""
    encoded = base64.b64encode(_raster.still(pictures)).decode()
    return {"text/html": panels_html(pictures, alt), "image/png": encoded, "text/plain": alt}


def show_caption(caption: str) -> None:
    """Show a caption in a notebook, as Markdown: Colab typesets no maths in HTML or widgets."""
    if caption:
        display({"text/markdown": to_markdown(caption), "text/plain": caption}, raw=True)


def show(*panels: Axes | Figure, alt: str, caption: str = "") -> None:
    """Show panels as one figure: side by side where they fit, stacked on a phone.

    A script or a terminal prints the figure's description instead.

    Args:
        *panels: What :func:`~iccl.figures.style.panel` returned.
        alt: What the figure shows, in plain words, for a reader who cannot see it.
        caption: The figure's one message. It may hold ``$maths$``.
    """
    alt = check_alt(alt)
    if not panels:
        raise ValueError("show needs at least one panel: pass the Axes that panel() returned")
    figures = dict.fromkeys(map(figure_of, panels))
    if is_text_only():
        describe(alt, caption, "ax" if len(figures) == 1 else "*panels")
        return
    pictures = [draw_checked(figure) for figure in figures]
    if is_static():
        publish(panels_html(pictures, alt), _raster.still(pictures), alt=alt, caption=caption)
    else:
        display(still_bundle(pictures, alt), raw=True)
        show_caption(caption)


def cell_text(value: Any, format: str = ".3g") -> str:
    """A value as a reader wants it: grouped digits, a true minus sign, ``mean ± stderr``."""
    if isinstance(getattr(value, "stderr", None), numbers.Real):
        if not value.stderr:  # every sample agreed
            return cell_text(value.mean, format)
        if format.endswith("g") and 1e-5 <= value.stderr < 1:  # end both at the error's first digit
            format = f".{-math.floor(math.log10(value.stderr))}f"
        if format.endswith("f") and float(f"{value.stderr:{format}}"):
            return f"{cell_text(value.mean, format)} ± {value.stderr:{format}}"
        return f"{cell_text(value.mean, format)} ± {cell_text(value.stderr, '.2g')}"
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        whole = isinstance(value, int) or (format.endswith("g") and 999.5 <= abs(value) < 1e7)
        text = f"{value:,.0f}" if whole else f"{value + 0.0:{format}}".removesuffix(".")  # no −0
        return re.sub(r"e\+?(-?)0*(?=\d)", r"e\1", text).replace("-", "−")
    return str(value)


def _column_format(column: list[Any], format: str) -> str:
    """``format``, made to keep trailing zeros if it rounds some value of the column."""
    if not re.fullmatch(r"\.\d+g", format):
        return format
    plain = [each.item() if getattr(each, "ndim", None) == 0 else each for each in column]
    floats = [each for each in plain if isinstance(each, float)]
    exact = all(math.isclose(float(f"{each:{format}}"), each, rel_tol=1e-7) for each in floats)
    return format if exact else f"#{format}"


def _header_and_rows(rows: Any, columns: Sequence[str] | None) -> tuple[list[Any], list[list[Any]]]:
    if hasattr(rows, "itertuples"):  # a DataFrame, whose index is shown unless it only counts
        if any(rows.index.names) or rows.index.dtype.kind != "i":
            rows = rows.reset_index(names=[name or "" for name in rows.index.names])
        return list(columns or rows.columns), [list(row) for row in rows.itertuples(index=False)]
    if isinstance(rows, Mapping):
        return list(columns or rows), [list(row) for row in zip(*rows.values(), strict=True)]
    rows = list(rows)
    if rows and isinstance(rows[0], Mapping):
        names = list(columns or rows[0])
        return names, [[row.get(name) for name in names] for row in rows]
    if columns is None:
        raise ValueError("columns is None: name the columns, or pass dicts or a DataFrame")
    return list(columns), [list(row) for row in rows]


def _markdown_cell(text: str) -> str:
    """A bare bar would end the column, and in maths an escaped one is a norm."""
    parts = MATHS_OR_CODE.split(text)
    parts[1::2] = [
        part.replace(r"\|", r"\Vert{}").replace("|", r"\vert{}") if part[0] == "$" else part
        for part in parts[1::2]
    ]
    return to_markdown("".join(parts)).replace("|", r"\|")


def table(
    rows: Iterable[Any],
    *,
    columns: Sequence[str] | None = None,
    caption: str = "",
    format: str = ".3g",
) -> None:
    """Show a small table, which scrolls in its own box on a phone and reaches the PDF.

    A script or a terminal prints it as aligned text.

    Args:
        rows: A list of dicts, a dict of columns, a DataFrame, or a list of rows with ``columns``.
            Text is escaped, but may hold ``$maths$``. An estimate shows as mean ± standard error.
        columns: The headings.
        caption: The table's one message.
        format: The format of floats.
    """
    names, values = _header_and_rows(rows, columns)
    for row in values:
        if len(row) != len(names):
            raise ValueError(f"rows must have one value for each of {names}, but one is {row!r}")
    formats = [_column_format([row[k] for row in values], format) for k in range(len(names))]
    cells = [list(map(cell_text, row, formats)) for row in [names, *values]]
    numeric = [
        all(re.match(r"[−+-]?\.?\d|$", row[column]) for row in cells[1:])
        for column in range(len(names))
    ]
    if is_text_only():
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            padded = zip(row, numeric, widths, strict=True)
            print("  ".join(t.rjust(w) if n else t.ljust(w) for t, n, w in padded).rstrip())
        if caption:
            print(caption)
        return

    def html_row(row: list[str], tag: str) -> str:
        sides = ["right" if number else "left" for number in numeric]
        return "".join(
            f'<{tag} style="text-align:{side}">{to_html(text)}</{tag}>'
            for side, text in zip(sides, row, strict=True)
        )

    body = "".join(f"<tr>{html_row(row, 'td')}</tr>" for row in cells[1:])
    legend = f"<figcaption>{to_html(caption)}</figcaption>" if caption else ""
    lines = [list(map(_markdown_cell, row)) for row in cells]
    lines.insert(1, ["--:" if number else ":--" for number in numeric])
    bundle = {
        "text/markdown": "".join(f"| {' | '.join(line)} |\n" for line in lines)
        + f"\n{to_markdown(caption)}",
        "text/plain": "\n".join("\t".join(row) for row in cells),
    }
    if is_static():
        bundle["text/html"] = (
            '<figure class="iccl-table"><div class="iccl-scroll" tabindex="0"><table>'
            f"<thead><tr>{html_row(cells[0], 'th')}</tr></thead><tbody>{body}</tbody>"
            f"</table></div>{legend}</figure>"
        )
    display(bundle, raw=True)
