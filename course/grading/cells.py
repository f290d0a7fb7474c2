"""A cell of a handed-in notebook, with what it showed."""

from dataclasses import dataclass
from typing import Any

_LARGEST_PICTURE = 4_000_000


@dataclass(frozen=True)
class Cell:
    """``pictures`` are the saved plots or pasted images, as data addresses."""

    kind: str
    source: str
    pictures: list[str]


def _text(value: Any) -> str:
    text = "".join(map(str, value)) if isinstance(value, list) else str(value or "")
    text = text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")
    return text.encode(errors="replace").decode()


def read_cell(stored: dict[str, Any]) -> Cell:
    bundles = [output.get("data") or {} for output in stored.get("outputs") or []]
    bundles += (stored.get("attachments") or {}).values()
    source = _text(stored.get("source"))
    pictures = [
        f"data:{kind};base64,{''.join(_text(bundle[kind]).split())}"
        for bundle in bundles
        for kind in ("image/png", "image/jpeg")
        if kind in bundle
    ]
    kept = [picture for picture in pictures if len(picture) < _LARGEST_PICTURE][:4]
    return Cell(str(stored.get("cell_type")), source, kept)
