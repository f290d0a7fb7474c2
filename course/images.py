"""Put a master's images into its text, since a student gets one file and Colab no attachments."""

import base64
import html
import mimetypes
import re
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt

from course import CourseError

_ADDRESS = re.compile(r"(?i)https?://|//|data:")
_SOURCE = re.compile(r"""(?is)(<!--.*?-->)|(<img\b[^>]*?\ssrc\s*=\s*)("[^"]*"|'[^']*'|[^\s>]+)""")
#: What may follow ![text]: a target in round brackets, or the name of one.
_TARGET = r"(?:\((?:[^()]|\([^()]*\))*\)|\[[^]]*\])?"


def _address(source: str, master: Path) -> str:
    if _ADDRESS.match(source):
        return source
    name = unquote(source).replace("\\", "/")
    file, kind = master.parent / name, mimetypes.guess_type(name)[0] or ""
    if not file.is_file():
        raise CourseError(f"{master}: the image {name!r} is missing. It should be at {file}.")
    if not kind.startswith("image/"):
        raise CourseError(f"{master}: a notebook cannot show {name!r}. Save it as PNG or JPEG.")
    return f"data:{kind};base64,{base64.b64encode(file.read_bytes()).decode()}"


def _tag(master: Path, match: re.Match[str]) -> str:
    comment, start, source = match.groups()
    return comment or '{}"{}"'.format(start, _address(html.unescape(source.strip("\"'")), master))


def embed(text: str, master: Path, parsed: dict[str, Any]) -> str:
    """``text`` with data addresses for its files. ``parsed`` has the master's link definitions."""
    done = ""
    for block in MarkdownIt().parse(text, parsed):
        for token in block.children or [block]:
            old = re.escape(token.content)
            if token.type == "image":
                old = rf"!\[{old}\]{_TARGET}"
                new = f"![{token.content}]({_address(str(token.attrs['src']), master)})"
            elif token.type in ("html_inline", "html_block"):
                old = old.replace("\\\n", r"\s*")  # the parser drops a list's indent
                new = _SOURCE.sub(partial(_tag, master), token.content)
            elif token.type in ("code_inline", "fence"):  # pass it, lest it be taken for an image
                new = token.content
            else:
                continue
            if found := re.search(old, text):
                done += text[: found.start()] + (found[0] if new == token.content else new)
                text = text[found.end() :]
    return done + text
