"""Run ruff on the chapters' cells: ``python -m booktools.lint [NAME ...]``."""

import subprocess
import sys
import tempfile
from pathlib import Path

import jupytext

from booktools import ROOT, pages

#: A chapter imports a name where it explains it, and names a loop's step as the equation does.
ALLOWED = "E402,I001,B007"


def main(names: list[str]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        for name in names or pages():
            source = ROOT / "chapters" / f"{name}.md"
            if "{code-cell}" in source.read_text(encoding="utf-8-sig"):
                jupytext.write(jupytext.read(source, fmt="md:myst"), Path(folder, f"{name}.ipynb"))
        options = ["--no-cache", "--config", str(ROOT / "pyproject.toml"), "--ignore", ALLOWED]
        return subprocess.call([sys.executable, "-m", "ruff", "check", *options], cwd=folder)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
