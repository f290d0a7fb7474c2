"""Text with ``$maths$``, for places that typeset none: Colab's widgets, and screen readers."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import Any

#: Splits a text so that the odd parts are its ``$maths$`` and its code in backticks.
MATHS_OR_CODE = re.compile(r"(\$[^$\s](?:[^$]*[^$\s])?\$|`[^`]+`)")

_SCRIPT = re.compile(r"(?<!\\)([_^])\s*((?:\\[A-Za-z]+)?\{(?:[^{}]|\{[^{}]*\})*\}|\\[A-Za-z]+|.)")
#: What pylatexenc would drop.
_SYMBOLS = dict.fromkeys(["|", "Vert", "lVert", "rVert"], "‖") | {"top": "⊤", "lt": "<", "gt": ">"}
_SIGNS = {"=": "equals", "/": "over", "+": "plus", "-": "minus", "√": "root", "\u0302": "hat"}
_POWERS = {"*": "star", "⊤": "transposed", "2": "squared", "-1": "inverse"}


@cache
def _converter() -> Any:
    from pylatexenc import latex2text

    context = latex2text.get_default_latex_context_db()
    macros = [latex2text.MacroTextSpec(name, symbol) for name, symbol in _SYMBOLS.items()]
    context.add_context_category("iccl", macros=macros, prepend=True)
    return latex2text.LatexNodes2Text(context, strict_latex_spaces="based-on-source")


@cache
def _small(mark: str) -> dict[str, str]:
    """The characters that Unicode has as subscripts (``_``) or superscripts (``^``)."""
    found = {"*": "*", ",": ","}
    for character in map(chr, range(0xB2, 0x2C80)):
        kind, *plain = unicodedata.decomposition(character).split() or [""]
        if kind == {"_": "<sub>", "^": "<super>"}[mark] and len(plain) == 1:
            found[chr(int(plain[0], 16))] = character
    return found | {"-": found["−"]} | ({"⊤": found["T"]} if mark == "^" else {})


def _convert(text: str, script: Callable[[str, str], str], finish: Callable[[str], str]) -> str:
    def maths(tex: str) -> str:
        tex = _SCRIPT.sub(lambda match: f"{{{script(match[1], maths(match[2]))}}}", tex)
        try:
            return str(_converter().latex_to_text(re.sub(r"\\[dt]frac", r"\\frac", tex)))
        except (LookupError, ValueError):  # malformed, which is no reason to lose the figure
            return tex

    parts = MATHS_OR_CODE.split(text)
    parts[1::2] = [finish(maths(p[1:-1])) if p[0] == "$" else p[1:-1] for p in parts[1::2]]
    return " ".join("".join(parts).split())


def to_unicode(text: str) -> str:
    r"""``text`` in plain characters: ``$\|\mu_0\|$`` becomes ‖μ₀‖."""

    def script(mark: str, body: str) -> str:
        small = _small(mark)
        if set(body) <= set(small):
            return "".join(small[character] for character in body)
        return f"{small['(']}{body}{small[')']}"

    return _convert(text, script, str.strip)


def to_words(text: str) -> str:
    r"""``text`` as it is read aloud: ``$\|\mu_0\|$`` becomes "norm of mu sub 0"."""

    def script(mark: str, body: str) -> str:
        return f" sub {body} " if mark == "_" else f" {_POWERS.get(body, f'to the {body}')} "

    def word(character: str) -> str:
        name = unicodedata.name(character, "").lower().replace("lamda", "lambda")
        if greek := re.fullmatch(r"greek .*?(\w+)", name.removesuffix(" symbol")):
            return f" {greek[1]} "
        return f" {_SIGNS[character]} " if character in _SIGNS else character

    def finish(maths: str) -> str:
        maths = re.sub("‖(.*?)‖", r" norm of \1 ", unicodedata.normalize("NFKD", maths))
        return "".join(map(word, maths)).strip()

    return _convert(text, script, finish)
