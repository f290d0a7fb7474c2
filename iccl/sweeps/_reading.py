"""Read a sweep back: as a tidy table, or cell by cell."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from iccl._files import as_path, csv_text, write_atomically
from iccl._generators import forked
from iccl.storage import load
from iccl.sweeps._store import BOOK, Damaged, Record, Store, verified
from iccl.sweeps._values import canonical, plain, remedy

if TYPE_CHECKING:
    from pandas import DataFrame

Folder = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True, eq=False)
class StoredCell:
    """A finished cell.

    Attributes:
        id: The name of its files.
        block: The block that it was found in.
        seed: The grid's seed.
        settings: Every setting, under the table's names, such as ``"model.depth"``.
        status: ``"done"``, ``"diverged"``, or ``"stale"`` if the last sweep found that something
            on which it depends had changed, and did not get to run it again.
        rows: Its results: one dictionary for each test, or a cell function's rows.
        loss: The training loss at each step, to six digits; empty if there is none.
        versions: The libraries that made it.
        seconds: The wall-clock time that it took to train.
        checkpoint: The file of its weights, if it has any.
        sha256: The digest that this file had when the rows were made.
    """

    id: str
    block: str
    seed: int
    settings: dict[str, Any]
    status: str
    rows: list[dict[str, Any]] = field(repr=False)
    loss: Tensor = field(repr=False)
    versions: dict[str, str] = field(repr=False)
    seconds: float = field(repr=False)
    checkpoint: Path | None = field(repr=False)
    sha256: str | None = field(default=None, repr=False)

    def model(self, *, model: nn.Module | None = None) -> nn.Module:
        """The trained model, on the CPU. For your own class, `model` is an instance to copy."""
        if self.checkpoint is None:
            raise ValueError(f"Cell {self.id} trained no model; its results are in rows.")
        if self.sha256:
            verified(self.checkpoint, self.sha256)
        with forked():  # a constructor may draw the weights that are replaced
            return load(self.checkpoint, model=model).eval()


def book_grids() -> dict[str, Path]:
    """The grids of the book's stored results, by name."""
    return {path.stem: path for path in sorted(BOOK.glob("*.toml"))}


def _open(results: Folder) -> Store:
    """A bare name means the book's grid, so chapters read the same results in any folder."""
    folder = as_path(results)
    if isinstance(results, str) and results in book_grids():
        if (folder / "index.json").exists() and folder.resolve() != (BOOK / results).resolve():
            raise ValueError(
                f"{results!r} names both the book's results and your folder {folder.resolve()}; "
                f"pass './{results}' for yours, or {str(BOOK / results)!r} for the book's."
            )
        folder = BOOK / results
    if folder.suffix == ".toml":
        folder = folder.with_suffix("")
    if not (folder / "index.json").is_file():
        raise FileNotFoundError(
            f"{folder} holds no sweep; run it first, or pass the folder that a sweep wrote or "
            f"the name of one of the book's grids, {list(book_grids())}."
        )
    return Store(folder)


def _rows(record: Record, entry: Record) -> list[Record]:
    """A row for each of the entry's tests, or a cell function's own rows."""
    rows = [
        record.get("chose", {})
        | {"test.law": law, "test.prompt_length": int(length)}
        | record["scores"][key]
        for name, key in entry["trials"].items()
        for law, _, length in [name.rpartition("@")]
    ]
    return rows + record["rows"]


def table(results: Folder) -> "DataFrame":
    """The tidy table of a sweep, finished or not.

    There is a row for each cell, test distribution and test length, and a column for each setting.
    A cell whose ``status`` is ``"failed"``, ``"pending"`` or ``"stale"`` has one row, with no
    results.

    Args:
        results: The folder that a sweep wrote, or the name of one of the book's grids.
    """
    store = _open(results)
    return table_of(store, store.grid()["entries"])


def table_of(store: Store, entries: list[Record], *, skip_damaged: bool = False) -> "DataFrame":
    """The table of these entries."""
    import pandas as pd

    rows, groups = [], ["seed", "cell", "tasks", "model", "train"]
    names = dict.fromkeys(name for entry in entries for name in entry["settings"])
    columns = ["block", "id", *sorted(names, key=lambda n: groups.index(n.split(".")[0])), "status"]
    for entry in entries:
        head = {"block": entry["block"], "id": entry["id"]} | entry["settings"]
        try:
            record = store.finished(entry)
        except Damaged:
            if not skip_damaged:
                raise
            record = None
        if record and record["status"] != "stale":
            for row in _rows(record, entry) or [{}]:
                own = {f"result.{k}" if k in columns else k: v for k, v in row.items()}
                rows.append(head | {"status": record["status"]} | own)
        elif store.log(entry["id"]).exists():
            message = store.log(entry["id"]).read_text("utf-8").split("\n\n")[0]
            rows.append(head | {"status": "failed", "failure": message})
        else:
            rows.append(head | {"status": "stale" if record else "pending"})
    columns = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    flat = [
        {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in row.items()}
        for row in rows
    ]
    return pd.DataFrame(flat, columns=columns)


def _as_text(value: Any) -> str:
    """An apostrophe stops a spreadsheet from running text as a formula."""
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else str(value)


def write_csv(frame: "DataFrame", path: Path) -> None:
    """Write a table that pandas and spreadsheets both read; Excel needs the byte-order mark."""
    rows = [frame.columns, *frame.to_numpy(object, na_value="")]
    text = csv_text([list(map(_as_text, row)) for row in rows])
    write_atomically(path, text.encode("utf-8-sig", errors="replace"))


def _column(word: str, entries: list[Record]) -> str:
    """The setting that a full or bare name means."""
    names = list(dict.fromkeys(name for entry in entries for name in entry["settings"]))
    meant = [word] if word in names else [n for n in names if n.partition(".")[2] == word]
    if not meant:
        bare = dict.fromkeys(name.rpartition(".")[2] for name in names)
        raise ValueError(f"{word!r} is not a setting here; {remedy(word, ['block', *bare])}")
    if len(meant) > 1:
        raise ValueError(f"{word!r} could be any of {meant}; pass **{{{meant[0]!r}: value}}.")
    return meant[0]


def _matching(store: Store, wanted: dict[str, Any]) -> list[Record]:
    """The entries of the grid that ran last, or failing that of any other that has run here."""
    last = store.grid()["entries"]
    try:
        return _select(store, last, wanted)
    except ValueError:
        others = [entry for grid in store.other_grids().values() for entry in grid["entries"]]
        return _select(store, last + others, wanted)


def _select(store: Store, entries: list[Record], wanted: dict[str, Any]) -> list[Record]:
    entries = [
        entry | {"settings": {"block": entry["block"], "id": entry["id"]} | entry["settings"]}
        for entry in entries
    ]
    for word in sorted(wanted, key=lambda word: word != "block"):
        name, value = _column(word, entries), plain(word, wanted[word])
        having = [entry for entry in entries if name in entry["settings"]]
        is_name = name in ("tasks", "model", "cell")
        entries = [
            entry
            for entry in having
            if canonical(held := entry["settings"][name]) == canonical(value)
            or (is_name and held.rpartition(":")[2] == str(value).rpartition(":")[2])
        ]
        if not entries:
            seen = dict.fromkeys(repr(entry["settings"][name]) for entry in having)
            raise ValueError(
                f"No cell in {store.folder} has {wanted}; pass {word} as one of {', '.join(seen)}."
            )
    return entries


def _stored(store: Store, entries: list[Record]) -> list[StoredCell]:
    cells: dict[str, StoredCell] = {}
    for entry in entries:
        if entry["id"] not in cells and (record := store.finished(entry)):
            cells[entry["id"]] = StoredCell(
                id=entry["id"],
                block=entry["block"],
                seed=entry["settings"]["seed"],
                settings={k: v for k, v in entry["settings"].items() if k not in ("block", "id")},
                rows=_rows(record, entry),
                loss=torch.tensor(record["loss"], dtype=torch.float64),
                checkpoint=store.checkpoint(entry["id"]) if record["sha256"] else None,
                status=record["status"],
                versions=record["versions"],
                seconds=record["seconds"],
                sha256=record["sha256"],
            )
    return list(cells.values())


def find_all(results: Folder, /, **settings: Any) -> list[StoredCell]:
    """The finished cells that have these settings, in the grid's order.

    They are sought in the grid that ran last and, if it has none, in the folder's other grids.

    Args:
        results: The folder that a sweep wrote, or the name of one of the book's grids.
        **settings: Columns of the table, such as ``block``, ``seed`` or ``model``. An option goes
            by its bare name (``depth=3``) unless two tables have it (``**{"model.dim": 5}``).
    """
    store = _open(results)
    return [cell for cell in _stored(store, _matching(store, settings)) if cell.status != "stale"]


def find(results: Folder, /, **settings: Any) -> StoredCell:
    """The one cell that has these settings. The arguments are those of :func:`find_all`."""
    store = _open(results)
    entries = _matching(store, settings)
    if (count := len({entry["id"] for entry in entries})) > 1:
        raise ValueError(
            f"{count} cells in {store.folder} have {settings}; they differ in "
            f"{', '.join(name for name in varying(entries) if name != 'id')}. "
            "Pass more settings, or call find_all."
        )
    if not (cells := _stored(store, entries)):
        raise ValueError(
            f"The cell with {settings} in {store.folder} has failed or not run; run the sweep."
        )
    return cells[0]


def varying(entries: list[Record]) -> list[str]:
    """The settings that take more than one value among the entries that have them."""
    values: dict[str, set[str]] = {}
    for entry in entries:
        for name, value in entry["settings"].items():
            values.setdefault(name, set()).add(canonical(value))
    return [name for name, seen in values.items() if len(seen) > 1]
