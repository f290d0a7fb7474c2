"""The language models' stored answers, and the command that remakes them.

``python -m iccl_book.answers`` runs the experiments of ``language.md`` on the real models, through
the adapter that the page shows, and writes ``answers.json``. An answer is filed under a digest of
the model's name, the texts and the labels, so no other question can be given it.
"""

import argparse
import hashlib
import json
import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from iccl._files import write_atomically
from iccl._runtime import progress

from ._cells import Experiments
from ._chapter import cells

FILE = Path(__file__).with_name("answers.json")
ADAPTER = "ask_model"
RESULTS = ("maps", "shuffled", "logits")
INSTALL = "`pip install transformers`, or this package's extra `language`"

Adapter = Callable[[str, list[str], Sequence[str]], np.ndarray]


class NotStored(ImportError):
    """A question needs the real model, and ``transformers`` is not installed."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]  # what a notebook shows in place of a traceback


def key(name: str, texts: Sequence[str], labels: Sequence[str]) -> str:
    """The digest under which one call of the adapter is filed."""
    return hashlib.sha256(json.dumps([name, list(texts), list(labels)]).encode()).hexdigest()[:24]


def adapter_version() -> str:
    """A digest of the adapter's source on the page."""
    page = cells("language")
    text = page.page.read_text(encoding="utf-8-sig").splitlines()
    parts = [page.definitions[name] for name in sorted(page.behind([ADAPTER]))]
    source = [text[part.lineno - 1 : part.end_lineno] for part in parts]
    return hashlib.sha256(json.dumps(source).encode()).hexdigest()[:24]


@cache
def stored() -> dict[str, Any]:
    """The file: its ``answers``, and the ``adapter``, ``models`` and ``versions`` behind them."""
    return json.loads(FILE.read_text())


@cache
def _page_is_current() -> bool:
    return stored()["adapter"] == adapter_version()


def _made_the_file(adapter: Adapter) -> bool:
    """Whether this is the page's adapter, unedited since it gave the stored answers."""
    if not _page_is_current() or getattr(adapter, "__name__", "") != ADAPTER:
        return False
    page = cells("language")
    if adapter.__code__.co_filename == str(page.page):  # read from the page, with no kernel
        return True
    return _were_run(tuple(adapter.__globals__.get("_ih", ())))


@cache
def _were_run(history: tuple[str, ...]) -> bool:
    return cells("language").were_run([ADAPTER], history)


def recall(adapter: Adapter, name: str, texts: list[str], labels: Sequence[str]) -> np.ndarray:
    """``adapter(name, texts, labels)``, read from the file if it holds this very call."""
    answer = stored()["answers"].get(key(name, texts, labels))
    if answer is not None and _made_the_file(adapter):
        return np.array(answer)
    try:
        return adapter(name, texts, labels)
    except ModuleNotFoundError as error:
        if error.name != "transformers":
            raise
    changed = "model, prompts or wording" if answer is None else "adapter"
    raise NotStored(
        f"The book has no stored answer from {name} for your {changed}. Undo the change, or ask "
        f"the real model: install {INSTALL}, and run all cells. That downloads the model."
    )


def _provenance(name: str) -> dict[str, str]:
    """The revision of a model, and a digest of its weights if they are in one file."""
    from huggingface_hub import snapshot_download

    folder = Path(name)
    if not folder.is_dir():
        folder = Path(snapshot_download(name, allow_patterns=["config.json", "model.safetensors"]))
    found = {"revision": folder.name}
    if (weights := folder / "model.safetensors").exists():
        with weights.open("rb") as file:
            found["weights_sha256"] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def _origin(names: Sequence[str]) -> dict[str, Any]:
    return {
        "format": 1,
        "adapter": adapter_version(),
        "models": {name: _provenance(name) for name in names},
        "versions": {one: version(one) for one in ("transformers", "tokenizers", "torch", "numpy")},
    }


def _run(ask: Callable[..., np.ndarray]) -> Experiments:
    """The page's experiments, run with `ask` in place of `recall`."""
    page = Experiments(cells("language"), 0)
    page._globals["recall"] = ask
    page._results["rules"] = {}  # the layer and LDA ask no language model anything
    for result in RESULTS:
        getattr(page, result)
    return page


def questions() -> tuple[Adapter, list[tuple[str, list[str], Sequence[str]]]]:
    """The page's adapter, and the arguments of every call that the page makes to it."""
    calls = []

    def note(_: Adapter, name: str, texts: list[str], labels: Sequence[str]) -> np.ndarray:
        calls.append((name, texts, labels))
        return np.zeros((len(texts), len(labels)))

    return getattr(_run(note), ADAPTER), calls


def _write(path: Path, record: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(record, separators=(",", ":")) + "\n")


def _earlier(path: Path) -> dict[str, Any]:
    """The record that `remake` left at `path`, if any. Any other file is refused."""
    if not path.exists():
        return {}
    try:
        record = json.loads(path.read_bytes())
    except ValueError:
        record = None
    if not isinstance(record, dict) or not {"models", "answers"} <= record.keys():
        raise FileExistsError(f"{path} is not a file of answers; move it, or choose another --out.")
    return record


def remake(path: Path) -> None:
    """Ask the real models all that the page asks, and write their answers to `path`.

    An interrupted run goes on from its ``.partial`` file, if that has the same origin.
    """
    partial = path.with_suffix(".partial")
    _earlier(path)  # refuses before the work
    earlier = _earlier(partial)
    adapter, calls = questions()
    origin = _origin(list(dict.fromkeys(name for name, _, _ in calls)))
    known = earlier.pop("answers", {})
    answers = known if earlier == origin else {}
    for call in progress(calls, "Passes"):
        if key(*call) not in answers:
            answer = adapter(*call).astype(float)
            if not np.isfinite(answer).all():
                raise ValueError(
                    f"{call[0]} gave an answer that is not finite; {path} is as it was."
                )
            answers[key(*call)] = answer.round(4).tolist()
            _write(partial, origin | {"answers": answers})
    _write(path, origin | {"answers": {key(*call): answers[key(*call)] for call in calls}})
    if partial != path:
        partial.unlink(missing_ok=True)


def main(arguments: Sequence[str] | None = None) -> int:
    """The command."""
    parser = argparse.ArgumentParser(
        prog="python -m iccl_book.answers",
        description="Remake the language models' stored answers. It downloads the models.",
    )
    parser.add_argument("--out", type=Path, default=FILE, help="default: the book's own file")
    out = parser.parse_args(arguments).out
    if out.is_dir() or not out.parent.is_dir():
        parser.error(f"--out {out} must name a file in a folder that exists")
    if find_spec("transformers") is None:
        parser.error(f"this runs the real models; install {INSTALL}")
    try:
        remake(out)
    except FileExistsError as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
