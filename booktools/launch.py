"""Sphinx extension: the repository's address, the launch links, and the published wheel.

The built site is also the content of the repository's ``gh-pages`` branch, which is where Colab
and Binder read it. So one path, relative to the site's root, names a file for all three services.
"""

import hashlib
import html
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

from myst_nb.core.read import create_nb_reader
from nbformat import NotebookNode
from sphinx.application import Sphinx
from sphinx.config import Config

from booktools import ROOT, write_if_changed
from course.setup_cell import Repository, wheel_name


def launch_links(path: str, *, root: str) -> str:
    """HTML buttons for the notebook at ``path``, on a page that reaches the site by ``root``."""
    buttons = [("Download notebook", root + quote(path), " download")]
    if repository := Repository.from_environment():
        buttons.append(("Open in Colab", repository.colab_url(path), ""))
        buttons.append(("Open in Binder", repository.binder_url(path), ""))
        how = "its first cell downloads and installs it"
    else:  # the notebook cannot fetch the package, so the reader needs that too
        buttons.append(("Download package", f"{root}wheels/{wheel_name()}", " download"))
        how = "put both files in one folder, and the first cell installs it"
    links = " ".join(
        f'<a class="sd-btn sd-btn-outline-primary sd-px-2 sd-py-1 sd-mb-1" '
        f'style="font-size:.85rem" href="{html.escape(href)}"{attribute}>{label}</a>'
        for label, href, attribute in buttons
    )
    note = f"The notebook needs the book’s package: {how}."
    return (
        f'<p class="launch-links d-print-none">{links} '
        f'<small class="launch-note" style="display:block">{note}</small></p>'
    )


def notebook_path(docname: str) -> str:
    return f"notebooks/{PurePosixPath(docname).name}.ipynb"


def source_notebook(app: Sphinx, docname: str) -> NotebookNode | None:
    """A page's source as a notebook, or ``None`` if it has no code to execute."""
    if docname not in app.env.found_docs:
        return None
    env: Any = app.env
    path = env.doc2path(docname)
    text = Path(path).read_text(encoding="utf-8-sig")
    reader = create_nb_reader(str(path), env.myst_config, env.mystnb_config, text)
    if reader is None:
        return None
    notebook = reader.read(text)
    return notebook if any(cell.cell_type == "code" for cell in notebook.cells) else None


def package_files(project: Path) -> list[Path]:
    """The files of the library and of the book that the wheel holds, relative to the project."""
    found = [*(project / "iccl").rglob("*"), *(project / "chapters").rglob("*")]
    return sorted(
        file
        for file in (path.relative_to(project) for path in found if path.is_file())
        if file.suffix not in (".ipynb", ".bib")
        and not any(part.startswith((".", "__pycache__")) for part in file.parts)
    )


def fingerprint(project: Path, files: list[Path]) -> str:
    """A hash of the names and the contents of these files of the project."""
    digest = hashlib.sha256()
    for file in files:
        content = (project / file).read_bytes()
        digest.update(file.as_posix().encode() + hashlib.sha256(content).digest())
    return digest.hexdigest()


def build_wheel(folder: Path, *, stamp: Path, project: Path = ROOT) -> Path:
    """Leave the project's wheel alone in ``folder``. ``stamp`` remembers what it was made from."""
    files = [*map(Path, ("pyproject.toml", "README.md", "LICENSE")), *package_files(project)]
    state = fingerprint(project, files).encode()
    existing = list(folder.glob("*.whl"))
    if len(existing) == 1 and stamp.is_file() and stamp.read_bytes() == state:
        return existing[0]

    # Build from a copy: setuptools litters its source, and would pack stale files from `build/`.
    with tempfile.TemporaryDirectory() as scratch:
        for file in files:
            write_if_changed(Path(scratch, file), (project / file).read_bytes())
        result = subprocess.run(
            [sys.executable, "-m", "build", "--wheel", "--no-isolation"],
            cwd=scratch,
            env=os.environ | {"SOURCE_DATE_EPOCH": "315532800"},  # same sources, same bytes
            capture_output=True,
            text=True,
            errors="replace",
        )
        if result.returncode:
            raise RuntimeError(f"The wheel did not build:\n{result.stdout}{result.stderr}")
        (built,) = Path(scratch, "dist").glob("*.whl")
        wheel = folder / built.name
        write_if_changed(wheel, built.read_bytes())
    for stale in set(existing) - {wheel}:
        stale.unlink()
    write_if_changed(stamp, state)
    return wheel


def _configure(app: Sphinx, config: Config) -> None:
    # Sphinx rewrites every page, and executes none, when a value registered for "html" changes.
    config.launch_fingerprint = launch_links("", root="")
    if repository := Repository.from_environment():
        config.html_theme_options.update(repository_url=repository.url, use_repository_button=True)


def _add_links(
    app: Sphinx, pagename: str, template: str, context: dict[str, Any], doctree: object
) -> None:
    if doctree is not None and source_notebook(app, pagename) is not None:
        links = launch_links(notebook_path(pagename), root="../" * pagename.count("/"))
        context["body"] = context["body"].replace("</h1>", f"</h1>\n{links}", 1)


def _publish(app: Sphinx, error: Exception | None) -> None:
    if error is None and app.builder.name == "html":
        site = Path(app.outdir)
        build_wheel(site / "wheels", stamp=Path(app.doctreedir, "wheel.sha256"))
        shutil.copytree(ROOT / "binder", site / "binder", dirs_exist_ok=True)


def setup(app: Sphinx) -> dict[str, Any]:
    app.setup_extension("booktools.downloads")
    app.add_config_value("launch_fingerprint", "", "html")
    app.connect("config-inited", _configure)
    app.connect("html-page-context", _add_links)
    app.connect("build-finished", _publish)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
