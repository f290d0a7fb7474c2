"""Read a grid, check it, and expand its axes into cells."""

import json
import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

from iccl import _checks as check
from iccl._files import check_format
from iccl.attention import LinearAttention, OneLayerTransformer
from iccl.sweeps._cell import Cell, Trial
from iccl.sweeps._imports import Importer, label, target_of
from iccl.sweeps._parts import Part, checked_options, inherit, make_part
from iccl.sweeps._recipe import Training
from iccl.sweeps._values import check_keys, plain
from iccl.training.source import checked_lengths

FORMAT = 1
MOST_CELLS = 100_000
MOST_ROWS = 1_000_000
KEYS = ("seed", "tasks", "model", "train", "test", "cell")

Table = Mapping[str, Any]


@dataclass(frozen=True)
class Entry:
    """A cell's place in a grid. Blocks may share a cell and test it differently."""

    block: str
    cell: Cell
    trials: tuple[Trial, ...]


def read(path: Path, *, encoding: str | None = None) -> dict[str, Any]:
    """A TOML file, in UTF-8 or UTF-16 unless `encoding` names another."""
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file; pass the path of a TOML grid.")
    data = path.read_bytes()
    encoding = encoding or json.detect_encoding(data)
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
        return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is unknown; name one such as 'cp1252'.") from None
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding.upper()} text; save it again as UTF-8, or name its "
            "encoding, as in --encoding cp1252."
        ) from None
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply; remove some brackets.") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML, or is cut short: {error}.") from None


def expand(grid: Table, importer: Importer, where: str) -> list[Entry]:
    """Every cell of every block, in order. An error names `where` the grid came from."""
    place, entries = where, []
    try:
        if not grid:
            raise ValueError("the grid is empty; give it tasks, a model and how to train.")
        check_format("the grid", _whole("format", grid.get("format", FORMAT)), FORMAT)
        check_keys("the grid", grid, (*KEYS, "blocks", "name", "format"))
        if not isinstance(grid.get("name", ""), str):
            raise TypeError(f"name={grid['name']!r} is not text; write name = 'my study'.")
        shared = {key: grid[key] for key in KEYS if key in grid}
        blocks = grid.get("blocks")
        if blocks is not None and not (isinstance(blocks, Mapping) and blocks):
            raise TypeError("blocks is not a table of named blocks; start each with [blocks.NAME].")
        if not blocks:
            blocks, shared = {"main": shared}, {}
        cells = rows = 0
        for name, block in blocks.items():  # counted first, since making the cells takes time
            place = f"{where}, block {name!r}" if "blocks" in grid else where
            check_keys("the block", block, KEYS)
            count, tests = _size(shared, block)
            cells, rows = cells + count, rows + count * tests
            if cells > MOST_CELLS or rows > MOST_ROWS:
                raise ValueError(
                    f"the axes make {cells:,} cells and {rows:,} rows; keep a grid to "
                    f"{MOST_CELLS:,} cells and {MOST_ROWS:,} rows."
                )
        for name, block in blocks.items():
            place = f"{where}, block {name!r}" if "blocks" in grid else where
            entries += _block(str(name), shared, block, importer)
    except RecursionError:
        raise ValueError(f"{place} is nested too deeply; remove some brackets.") from None
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{place}: {error}") from error.__cause__
    return entries


def _whole(name: str, value: Any, least: int = 1) -> int:
    value = plain(name, value)
    exact = isinstance(value, float) and value.is_integer()
    return check.whole(name, int(value) if exact else value, least)


def _axis(name: str, value: Any) -> Any:
    """The values of an axis. A range or an array stays as it is, since it may be huge."""
    if not isinstance(value, list | tuple | range) and not getattr(value, "ndim", 0):
        return [value]
    if not len(value[:1]):
        raise ValueError(f"{name}=[] is an axis with no values; give it one or more.")
    return value


def _length(axis: Any) -> int:
    """As `len`, which overflows on a huge range."""
    return axis.index(axis[-1]) + 1 if isinstance(axis, range) else len(axis)


def _size(shared: Table, block: Table) -> tuple[int, int]:
    """How many cells a block has at most, and how many tests each has."""
    cells = _length(_axis("seed", block.get("seed", shared.get("seed", 0))))
    for level, key in product((shared, block), ("tasks", "model", "train", "cell")):
        cells *= sum(math.prod(map(_length, _axes(key, table))) for table in _tables(key, level))
    test = _test(shared, block, 1)
    lengths = _length(_axis("test.prompt_length", test["prompt_length"]))
    return cells, (1 + len(test["laws"])) * lengths


def _table(key: str, value: Any) -> Table:
    if isinstance(value, Mapping):
        return value
    if key != "train" and (isinstance(value, str) or callable(value)):
        return {"name": value}
    raise TypeError(f"{key}={value!r} is not a table; write {key} = {{ key = value }}.")


def _tables(key: str, level: Table) -> list[Table]:
    """The table or the list of tables under `key`, in a block or at the top level."""
    return [_table(key, one) for one in _axis(key, level.get(key, {}))]


def _axes(key: str, table: Table) -> list[Any]:
    return [_axis(f"{key}.{name}", value) for name, value in table.items()]


def _points(key: str, level: Table) -> list[dict[str, Any]]:
    """The tables with no axes that those under `key` stand for."""
    return [
        dict(zip(table, values, strict=True))
        for table in _tables(key, level)
        for values in product(*_axes(key, table))
    ]


def _merged(key: str, shared: Table, block: Table, importer: Importer) -> list[dict[str, Any]]:
    """The block's points laid over the top level's. Another model starts from no options."""
    found = []
    for base, own in product(_points(key, shared), _points(key, block)):
        names = {label(target_of(table["name"])) for table in (base, own) if "name" in table}
        if key == "tasks":
            found.append(inherit({"name": "GaussianMixtures"} | base, own, importer))
        else:
            found.append(own if len(names) > 1 else base | own)
    return found


def _training(table: Table) -> tuple[Training, Training]:
    """What a ``train`` table means for any model, and for the paper's layer.

    The layer's W* is found as by `train`, unless the table says anything of how to train.
    """
    check_keys("train", table, [f.name for f in fields(Training) if f.name != "checkpoint"])
    training = Training(**checked_options("train", Training, table))
    if set(table) <= {"prompt_length", "target"}:
        return training, replace(training, method="auto")
    return training, training


def _block(name: str, shared: Table, block: Table, importer: Importer) -> list[Entry]:
    both = {**shared, **block}
    if "model" not in both and "cell" not in both:
        raise ValueError("there is no model; add one, such as model = 'OneLayerTransformer'.")
    seeds = [_whole("seed", seed, 0) for seed in _axis("seed", both.get("seed", 0))]

    def choices(key: str) -> list[Any]:
        tables = _merged(key, shared, block, importer)
        if key == "train":
            return [_training(table) for table in tables]
        return [make_part(key, table, importer) for table in tables]

    entries: dict[str, Entry] = {}
    if "cell" in both:
        for function in choices("cell"):
            keys = [key for key in ("tasks", "model", "train") if key in function.parameters]
            if unused := set(block) - {*keys, "seed", "cell"}:
                raise ValueError(
                    f"{label(function.target)} makes no use of {min(unused)}; remove it."
                )
            for values, seed in product(product(*map(choices, keys)), seeds):
                parts = {"cell": function} | dict(zip(keys, values, strict=True))
                training, _ = parts.pop("train", (None, None))
                cell = Cell(seed, parts, training)
                entries.setdefault(cell.id, Entry(name, cell, ()))
        return list(entries.values())

    laws, models, trainings = choices("tasks"), choices("model"), choices("train")
    for tasks in laws:
        trials = cache(partial(_trials, shared, block, tasks, importer))
        for model, (for_any, for_the_layer) in product(models, trainings):
            function = importer.find(model.target).function
            is_the_layer = function in (OneLayerTransformer, LinearAttention)
            training = for_the_layer if is_the_layer else for_any
            if training.prompt_length is None:
                raise ValueError("train.prompt_length is missing; give the training length.")
            if training.method != "adamw" and not is_the_layer:
                raise ValueError(
                    f"train.method = {training.method!r} cannot train {label(model.target)}; "
                    "set it in a block whose model is 'OneLayerTransformer'."
                )
            longest = max(checked_lengths("train.prompt_length", training.prompt_length))
            for seed in seeds:
                cell = Cell(seed, {"tasks": tasks, "model": model}, training)
                entries.setdefault(cell.id, Entry(name, cell, trials(longest)))
    return list(entries.values())


def _test(shared: Table, block: Table, length: int) -> Table:
    """The block's ``test`` table, for a model whose longest training prompt has this `length`."""
    test: dict[str, Any] = {"prompt_length": length, "prompts": 1000, "queries": 16, "laws": {}}
    for level in (shared, block):
        check_keys("test", level.get("test", {}), test)
        test |= level.get("test", {})
    if not isinstance(test["laws"], Mapping):
        raise TypeError(
            f"test.laws={test['laws']!r} is not a table; give each entry a label, as in "
            "laws = { norms = 'UnequalNorms' }."
        )
    if "train" in test["laws"]:
        raise ValueError("test.laws.train is the training distribution's label; choose another.")
    return test


def _trials(
    shared: Table, block: Table, tasks: Part, importer: Importer, length: int
) -> tuple[Trial, ...]:
    test, laws = _test(shared, block, length), {"train": tasks}
    for name, law in test["laws"].items():
        key = f"test.laws.{name}"
        table = inherit({"name": tasks.target} | tasks.options, _table(key, law), importer)
        laws[str(name)] = make_part(key, table, importer)
    key = "test.prompt_length"
    lengths = dict.fromkeys(_whole(key, M) for M in _axis(key, test["prompt_length"]))
    prompts = _whole("test.prompts", test["prompts"], 2)
    queries = _whole("test.queries", test["queries"])
    return tuple(Trial(k, law, M, prompts, queries) for k, law in laws.items() for M in lengths)
