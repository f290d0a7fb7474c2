"""A result as terminal text, as a card on a page, and as Markdown for the PDF."""

import os
import re
import textwrap
from html import escape
from typing import Any

SOURCES = {
    "A": "Shen et al.",
    "B": "Huang et al.",
    "C": "Yang et al.",
    "D": "Zhang, Wu and Bartlett",
    "E": "Zhang, Frei and Bartlett",
    "book": "this book",
}
_SYMBOLS = {"=": "=", "<": "<", ">": ">", "<=": "≤", ">=": "≥"}
#: A notebook has none of the site's colours, so the text itself tells the verdicts apart.
_MARKS = {"holds": "✓", "qualified": "△", "inconclusive": "?", "fails": "✗"}
Judged = Any  # a Result, whose module imports this one


def _rows(result: Judged) -> list[tuple[str, ...]]:
    evidence = result.evidence
    judged = [
        (one.name, one, "passes" if one.passes else "✗ misses") for one in evidence.comparisons
    ]
    judged += [
        (f"Control: {one.name}", one, "rejected" if one.rejected else "✗ not rejected")
        for one in evidence.controls
    ]
    return [
        (
            name,
            f"{one.measured:.4g}",
            f"{_SYMBOLS[one.relation]} {one.expected:.4g}",
            f"{one.tolerance:.2g}",
            word,
        )
        for name, one, word in judged
    ]


def _statement(result: Judged) -> str:
    claim = result.claim
    return f"{claim.statement} Caveat: {claim.caveat}" if claim.caveat else claim.statement


def _revision(result: Judged) -> str:
    return f"Revised after its run: {result.claim.revised}" if result.claim.revised else ""


def _verdict(result: Judged) -> str:
    return f"{result.verdict} at your settings" if result.note else result.verdict


def _heading(result: Judged, name: str) -> str:
    return f"{_MARKS[result.verdict]} {name} ({_source(result)}): {_verdict(result)}"


def _source(result: Judged) -> str:
    return SOURCES[result.claim.source]


def _html(words: str) -> str:
    """Escaped text, in which a symbol such as λ_min has its subscript."""
    return re.sub(r"(\b\w|[‖|])_(\w{1,3})\b", r"\1<sub>\2</sub>", escape(words, quote=False))


def text(result: Judged) -> str:
    """The verdict, the statement and one line for each comparison."""
    expected = result.as_stated or result.note
    surprise = "" if expected else f", BUT THE BOOK STATES {result.claim.stated}"
    lines = [_heading(result, result.claim.id) + surprise]
    for words in (_statement(result), _revision(result), result.note):
        lines += textwrap.wrap(words, 96, initial_indent="  ", subsequent_indent="  ")
    lines += ["    {}: {} {} (tolerance {}), {}".format(*row) for row in _rows(result)]
    return "\n".join(lines)


def _literal(words: str) -> str:
    return re.sub(r"([\\`*_\[\]<>&$|#])", r"\\\1", words)


def markdown(result: Judged, *, in_ledger: bool = False) -> str:
    """The verdict, the statement and the first comparison. The ledger adds any revision."""
    heading = _literal(_heading(result, f"Claim {result.claim.id}"))
    first = _literal("{}: measured {}, predicted {}, tolerance {}.".format(*_rows(result)[0]))
    remark = _literal(_revision(result)) if in_ledger else result.note
    return f"**{heading}.** {_literal(_statement(result))} *{first}* {remark}".strip()


def card(
    result: Judged,
    *,
    in_ledger: bool = False,
    link: str = "See it in the ledger",
    address: str = "",
) -> str:
    """HTML with the evidence folded. The ledger adds any revision.

    In the built book the evidence ends with `link`, to `address` or else to the ledger's card.
    """
    claim, anchor = result.claim, f"claim-{result.claim.id}"
    head = "".join(
        f"<th>{word}</th>" for word in ("Check", "Measured", "Predicted", "Tolerance", "Result")
    )
    body = "".join(
        "<tr>" + "".join(f"<td>{_html(cell)}</td>" for cell in row) + "</tr>"
        for row in _rows(result)
    )
    reasons = dict.fromkeys(
        one.because.rstrip(".") for one in result.evidence.comparisons if one.because
    )
    plus = f", plus: {'; '.join(reasons)}" if reasons else ""
    linked = claim.chapter and os.environ.get("ICCL_STATIC") == "1"
    address = address or f"claims.html#{anchor}"
    onward = f' <a href="{escape(address)}">{escape(link)}</a>.' if linked else ""
    remark = _revision(result) if in_ledger else result.note
    aside = f"<p><em>{_html(remark)}</em></p>" if remark else ""
    seed = "" if result.note else f"Seed {result.seed}. "
    tag = "mark" if result.verdict == "fails" else "strong"  # browsers highlight a mark unasked
    verdict = f'<{tag} class="verdict">{_MARKS[result.verdict]} {_verdict(result)}</{tag}>'
    return (
        f'<div class="claim claim-{result.verdict}" id="{escape(anchor)}">'
        f"<p>{verdict} {_html(_statement(result))}</p>{aside}"
        f"<details{' open' if result.note else ''}><summary>Our evidence for "
        f"<code>{escape(claim.id)}</code>, a claim of {_source(result)}</summary>"
        f"<p>{_html(claim.prediction)}</p>"
        f'<div style="overflow-x: auto" tabindex="0"><table><thead><tr>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table></div>"
        f"<p><small>{seed}A tolerance is five standard errors, if the "
        f"measurement has any{escape(plus)}.{onward}"
        "</small></p></details></div>"
    )
