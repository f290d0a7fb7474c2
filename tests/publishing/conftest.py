import copy
import functools
import http.server
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import threading
import venv
from dataclasses import dataclass
from pathlib import Path

import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from booktools import ROOT
from booktools.execution import FASTER, KERNEL_OPTIONS
from booktools.launch import build_wheel
from course.setup_cell import SETTING, setup_cell, wheel_name

MYST = {
    "directive": r"(```|:::)+\s*\{|^\W*:::",
    "role": r"\{[a-z:-]+\}`",
    "option": r"^[> ]*:[a-z-]+:( |$)",
    "target": r"^\([\w:.-]+\)=$",
    "equation label": r"\$\$ *\([\w:.-]+\) *$|\\label\{|\\eqref\{",
    "comment or cell break": r"^(% |\+\+\+)",
    "link to a source": r"\]\((#|(?!https?:)[^)]*\.md\b)|\[\]\(",
}


@pytest.fixture(autouse=True)
def no_repository(monkeypatch):
    monkeypatch.delenv(SETTING, raising=False)


@pytest.fixture(scope="session")
def myst_residue():
    def find(markdown):
        # A page may show MyST on purpose, in a listing.
        text = re.sub(r"^(`{3,})\w+\n.*?^\1$", "", markdown, flags=re.MULTILINE | re.DOTALL)
        found = {name: re.search(pattern, text, re.MULTILINE) for name, pattern in MYST.items()}
        return {name: match[0] for name, match in found.items() if match}

    return find


@pytest.fixture(scope="session")
def site():
    site = ROOT / os.environ.get("BUILD", "_build") / "html"
    assert (site / "notebooks").is_dir(), "Run `make book` first."
    return site


@pytest.fixture(scope="session")
def installed(site, new_reader):
    """A reader to whom a notebook's first cell has just given the site's wheel."""
    reader = new_reader()
    shutil.copy(site / "wheels" / wheel_name(), reader.home)
    first = reader.execute(new_notebook(cells=[new_code_cell(setup_cell())])).cells[0]
    assert first.outputs[0].text.startswith("Installing ")
    assert reader.imported_from() == str(reader.packages / "iccl/__init__.py")
    return reader


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    built = build_wheel(folder, stamp=folder / "stamp")
    assert built.name == wheel_name()
    return built


@pytest.fixture(scope="session")
def project_copy():
    """Copies what pip needs to build the package."""

    def copy(target):
        for name in ("iccl", "chapters"):
            shutil.copytree(
                ROOT / name, target / name, ignore=shutil.ignore_patterns("__pycache__")
            )
        for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
            shutil.copy(ROOT / name, target)
        return target

    return copy


@pytest.fixture(scope="session")
def serve():
    """Serves a folder on loopback, and gives its address and the list of paths requested."""
    servers = []

    def start(folder):
        requests = []

        class Handler(http.server.SimpleHTTPRequestHandler):
            def log_message(self, *args):
                requests.append(self.path)

        handler = functools.partial(Handler, directory=folder)
        servers.append(server := http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}", requests

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@dataclass(frozen=True)
class Reader:
    """A reader's machine: every library but iccl, no checkout in sight, and no package index."""

    prefix: Path
    packages: Path
    home: Path

    @property
    def environment(self):
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("PYTHON", "PIP_", "ICCL_", "JUPYTER", "VIRTUAL_ENV"))
        }
        return inherited | {
            "PATH": f"{self.prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PIP_COMPILE": "0",
            "PIP_NO_CACHE_DIR": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "JUPYTER_DATA_DIR": str(self.prefix / "jupyter"),
            "no_proxy": "127.0.0.1",
            **FASTER,
        }

    def run(self, *arguments, program="python", check=True, **variables):
        result = subprocess.run(
            [self.prefix / "bin" / program, *arguments],
            cwd=self.home,
            env=self.environment | variables,
            capture_output=True,
            text=True,
        )
        assert not (check and result.returncode), result.stdout + result.stderr
        return result

    def execute(self, notebook, **variables):
        client = NotebookClient(copy.deepcopy(notebook), timeout=600, **KERNEL_OPTIONS)
        client.create_kernel_manager().kernel_spec.argv[0] = str(self.prefix / "bin/python")
        return client.execute(cwd=self.home, env=self.environment | variables)

    def imported_from(self):
        code = "import importlib.util as u; s = u.find_spec('iccl'); print(s.origin if s else '')"
        return self.run("-c", code).stdout.strip()


@pytest.fixture(scope="session")
def new_reader(tmp_path_factory):
    """Makes virtual environments that borrow our libraries, so torch is not reinstalled."""
    if sys.platform == "win32":
        pytest.skip("Borrowing them needs symbolic links.")
    libraries = tmp_path_factory.mktemp("libraries") / "site-packages"
    libraries.mkdir()  # under another name, a sweep would take these for the reader's own code
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "iccl" not in entry.name:
            (libraries / entry.name).symlink_to(entry)

    def make(*, only_pip=False):
        folder = tmp_path_factory.mktemp("reader")
        prefix = folder / ".venv"
        venv.create(prefix, symlinks=True)
        packages = prefix / f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
        if only_pip:
            (packages / "pip").symlink_to(libraries / "pip")
        else:
            (packages / "libraries.pth").write_text(f"{libraries}\n")
        (folder / "home").mkdir()
        reader = Reader(prefix, packages, folder / "home")
        assert reader.imported_from() == ""
        return reader

    return make
