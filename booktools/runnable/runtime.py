"""Fetch Pyodide, NumPy, the editor and the chart library, and publish them with our scripts.

npm and pip check each download against the digests in package-lock.json and numpy.txt.
"""

import base64
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from sphinx.errors import SphinxError

from booktools import write_if_changed
from course import checks
from course.assignment import digest

HERE = Path(__file__).parent
FOLDER = "python"
PINS = [HERE / name for name in ("package.json", "package-lock.json", "numpy.txt")]
WHEEL_FOR = ["--python-version=3.14", "--platform=pyemscripten_2026_0_wasm32"]
PYODIDE = [
    "pyodide.mjs",
    "pyodide.asm.mjs",
    "pyodide.asm.wasm",
    "pyodide-lock.json",
    "python_stdlib.zip",
]
#: A page on disk may load scripts and nothing else. A script reports no progress until it ends,
#: so the runtime comes in many, of this many characters.
PART = 1_000_000


class Unavailable(SphinxError):
    category = "Python in the page could not be built"


def _run(folder: Path, *command: str) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Unavailable(f"`{' '.join(command)}` failed:\n{done.stderr.strip()}")


def _downloads(npm: str, cache: Path) -> Path:
    """The folder that holds node_modules and the wheel. It exists only once it is whole."""
    folder = cache / digest([pin.read_text(encoding="utf-8") for pin in PINS])[:16]
    if folder.is_dir():
        return folder
    print("Fetching Python for the page, about 25 MB.", flush=True)
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        partial = Path(scratch, "partial")
        partial.mkdir()
        for pin in PINS:
            shutil.copy(pin, partial)
        quietly = ["--no-audit", "--no-fund", "--fetch-retries=1"]
        _run(partial, npm, "ci", "--ignore-scripts", "--include=dev", *quietly)
        wheel = ["--require-hashes", "--no-deps", "--requirement=numpy.txt", *WHEEL_FOR]
        _run(partial, sys.executable, "-m", "pip", "download", *wheel)
        partial.rename(folder)
    return folder


def _bundle(npm: str, downloads: Path) -> Path:
    """Join our scripts and styles with the libraries that they import, and return their folder."""
    shutil.copytree(HERE / "browser", downloads / "browser", dirs_exist_ok=True)
    esbuild = [npm, "exec", "--no", "--", "esbuild", "--bundle", "--minify", "--outdir=bundled"]
    _run(downloads, *esbuild, "browser/cell.js")
    _run(downloads, *esbuild, "browser/plots.js", "--format=esm")
    return downloads / "bundled"


def _parts(paths: list[Path]) -> dict[str, bytes]:
    """Scripts that together hold these files. Their names change when the files do."""
    packed = {path.name: gzip.compress(path.read_bytes(), 6, mtime=0) for path in paths}
    text = json.dumps({name: base64.b64encode(data).decode() for name, data in packed.items()})
    pieces = [json.dumps(text[start : start + PART]) for start in range(0, len(text), PART)]
    return {
        f"part-{digest(piece)[:12]}.js": f"document.currentScript.receive({piece});\n".encode()
        for piece in pieces
    }


def _licences(downloads: Path) -> bytes:
    ours = sorted((HERE / "licences").glob("*.txt"))
    theirs = sorted((downloads / "node_modules").glob("**/LICENSE*"))
    named = [(path.stem, path) for path in ours] + [(path.parent.name, path) for path in theirs]
    texts = [f"==== {name} ====\n\n{path.read_text(encoding='utf-8')}" for name, path in named]
    return "\n\n".join([*texts, _wheel_licences(downloads)]).encode()


def _wheel_licences(downloads: Path) -> str:
    with zipfile.ZipFile(next(downloads.glob("*.whl"))) as wheel:
        names = [name for name in wheel.namelist() if ".dist-info/licenses/" in name]
        return "\n\n".join(f"==== {name} ====\n\n{wheel.read(name).decode()}" for name in names)


def _files(cache: Path) -> dict[str, bytes]:
    npm = shutil.which("npm")
    if npm is None:
        raise Unavailable("npm is not installed. It comes with Node.js.")
    downloads = _downloads(npm, cache)
    bundled = _bundle(npm, downloads)
    pyodide = [downloads / "node_modules" / "pyodide" / name for name in PYODIDE]
    ours = [HERE / "browser" / name for name in ("worker.js", "run.py", "pyplot.py")]
    parts = _parts(
        [*pyodide, *downloads.glob("*.whl"), bundled / "plots.js", Path(checks.__file__), *ours]
    )
    names = f"window.pythonParts = {json.dumps(list(parts))};\n".encode()
    return parts | {
        "cell.js": names + (bundled / "cell.js").read_bytes(),
        "cell.css": (bundled / "cell.css").read_bytes(),
        "licences.txt": _licences(downloads),
    }


def publish(folder: Path, *, cache: Path) -> None:
    """Leave the runtime alone in ``folder``, or else an empty script and a message."""
    try:
        files = _files(cache)
    except Unavailable as error:
        if os.environ.get("ICCL_REQUIRE_RUNTIME") == "1":
            raise
        print(f"{error}\nSo code cannot be run in the pages, which point to their notebooks.")
        files = {"cell.js": b"", "cell.css": b""}
    for stale in folder.glob("*"):
        if stale.name not in files:
            stale.unlink()
    for name, content in files.items():
        write_if_changed(folder / name, content)
