"""Read and write tables as spreadsheets do."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

from bs4 import UnicodeDammit

from course import CourseError
from course.grading.collecting import workbooks
from iccl._files import csv_text, write_atomically

MOST_ROWS, MOST_COLUMNS = 50_000, 1000
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


@dataclass(frozen=True)
class Table:
    """A header, and under it the rows that are not blank, each as long as the header."""

    header: list[str]
    rows: list[list[str]]
    delimiter: str = ","
    encoding: str = "utf-8"


@lru_cache(maxsize=4096)  # finding a header asks about the same cells many times
def words(text: str) -> str:
    """A heading without its case, accents and punctuation."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return " ".join(re.findall(r"[^\W_]+", plain.casefold()))


def some(texts: Iterable[str], most: int = 8) -> str:
    shown = [repr(text) for text in texts]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if shown[most:] else "")


def number(text: str) -> float | None:
    """A mark as someone types it, with a decimal point or comma; None if it is not one."""
    text = unicodedata.normalize("NFKC", text).strip().replace("−", "-")
    if re.fullmatch(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d\d?)?", text):
        return float(text.replace(",", "."))
    return None


def is_rounded(text: str) -> bool:
    """Whether a spreadsheet has turned a long id into something like 1.23E+11."""
    return bool(re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", text))


def plain_id(text: str) -> str:
    """An id without the decimals that a spreadsheet gave it. 7.000 may be seven thousand."""
    return re.sub(r"^(\d+)[.,](?!000$)0+$", r"\1", text)


def decode(content: bytes, *, legacy: str = "cp1252") -> tuple[str, str]:
    """The text of a file, and its encoding: Unicode if it can be, or else ``legacy``.

    Detectors that go by the letters' statistics misread short files. Latin-1 fits any bytes, so
    with it last the library never turns to one.
    """
    if not content.strip(b"\xef\xbb\xbf\xff\xfe"):  # the library takes no text for a failure
        return "", "utf-8"
    found = UnicodeDammit(content, [json.detect_encoding(content), legacy, "latin-1"])
    return found.unicode_markup or "", found.original_encoding or "utf-8"


def warn_of_guess(path: Path, encoding: str, examples: list[str], remedy: str) -> None:
    print(
        f"Warning: {path} was not saved as Unicode, so it is read as {encoding}, which gives "
        f"{examples[:3]}. If that is wrong, {remedy}, and name its encoding: --encoding cp1250 is "
        "Central European."
    )


def _unescape(cell: str) -> str:
    cell = re.sub(r'^="(.*)"$', r"\1", unicodedata.normalize("NFC", cell).strip())
    return cell[1:] if cell.startswith("'") and cell.lstrip("' ").startswith(_FORMULA) else cell


def find(lines: Iterable[list[str]], recognised: Callable[[list[str]], int]) -> Table | None:
    """The table from its header on. That is the early line with the most ``recognised`` cells."""
    filled = list(islice(filter(any, lines), MOST_ROWS + 1))
    if len(filled) > MOST_ROWS or any(any(line[MOST_COLUMNS:]) for line in filled):
        raise CourseError(f"a table may have {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns.")
    rows = [row for line in filled if any(row := list(map(_unescape, line[:MOST_COLUMNS])))]
    header = max(rows[:30], key=recognised, default=None)
    if header is None or not recognised(header):
        return None
    body = [row for row in rows[rows.index(header) + 1 :] if row != header]
    width = max(len(row) for row in [header, *body])
    header, *body = [row + [""] * (width - len(row)) for row in [header, *body]]
    return Table(header, body)


def read(
    path: Path, recognised: Callable[[list[str]], int], *, encoding: str | None = None
) -> Table | None:
    """Read a CSV file, with the delimiter that gives the best header.

    ``encoding`` is that of a file which is not Unicode.
    """
    content = path.read_bytes()
    if workbooks.is_workbook(content):
        raise CourseError(f"{path} is a workbook. In the spreadsheet, save it as CSV.")
    text, found = decode(content)
    try:
        if encoding and not found.startswith("utf"):
            text, found = content.decode(encoding), encoding
    except UnicodeError:
        raise CourseError(f"{path} is not in {encoding}. Name another --encoding.") from None
    text = text.replace("\0", "").lstrip("\ufeff").rstrip("\x1a")

    def lines(delimiter: str) -> Iterable[list[str]]:
        file = io.StringIO(text, newline="")
        return csv.reader(file, delimiter=delimiter, skipinitialspace=True)

    def fit(delimiter: str) -> int:
        try:
            table = find(islice(filter(any, lines(delimiter)), 30), recognised)
        except csv.Error:
            return 0
        return recognised(table.header) if table else 0

    delimiter = max(",;\t|", key=fit)
    try:
        table = find(lines(delimiter), recognised)
    except csv.Error as error:
        raise CourseError(f"{path} cannot be read ({error}). Is a quotation mark open?") from None
    return table and replace(table, delimiter=delimiter, encoding=found)


def _escape(cell: str) -> str:
    """Keep a spreadsheet from taking text for a formula."""
    risky = cell.lstrip("' ").startswith(_FORMULA) and number(cell) is None
    return f"'{cell}" if risky else cell


def write(path: Path, table: Table) -> None:
    """Write UTF-8, with the byte-order mark that Excel needs if there is anything but ASCII."""
    rows = [[_escape(cell) for cell in row] for row in [table.header, *table.rows]]
    text = csv_text(rows, table.delimiter)
    encoding = "utf-8" if text.isascii() else "utf-8-sig"
    write_atomically(path, text.encode(encoding, errors="replace"))
