"""The notebooks of the built book: plain, complete, and runnable against the published wheel."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
import yaml

from booktools import ROOT, pages
from booktools.execution import cache_folder
from booktools.launch import wheel_name

pytestmark = pytest.mark.slow


def is_executable(name):
    source = ROOT / "chapters" / f"{name}.md"
    text = source.read_text(encoding="utf-8") if source.exists() else ""
    return text.startswith("---") and "{code-cell}" in text


CHAPTERS = [name for name in pages() if is_executable(name)]


def read(site, name):
    return nbformat.read(site / "notebooks" / f"{name}.ipynb", 4)


def prose(site, name):
    return "\n\n".join(c.source for c in read(site, name).cells if c.cell_type == "markdown")


def test_every_executable_chapter_has_a_notebook(site):
    assert CHAPTERS
    assert sorted(path.stem for path in (site / "notebooks").iterdir()) == sorted(CHAPTERS)


@pytest.mark.parametrize("name", CHAPTERS)
def test_no_myst_or_macro_is_left(site, name, myst_residue):
    text = prose(site, name)
    assert myst_residue(text) == {}
    config = yaml.safe_load((ROOT / "_config.yml").read_text(encoding="utf-8"))["sphinx"]["config"]
    macros = config.get("mathjax3_config", {}).get("tex", {}).get("macros", {})
    assert not set(re.findall(r"\\([A-Za-z]+)", text)) & set(macros)


@pytest.mark.parametrize("name", CHAPTERS)
def test_equations_have_the_numbers_of_the_page(site, name):
    page = (site / "chapters" / f"{name}.html").read_text(encoding="utf-8")
    numbers = re.findall(r'<span class="eqno">\(([^)]+)\)', page)
    assert re.findall(r"\\tag\{([\d.]+)\}", prose(site, name)) == numbers


@pytest.mark.parametrize("name", CHAPTERS)
def test_links_into_the_book_lead_somewhere(site, name):
    for link in re.findall(
        r"\]\(<?((?:\.\./|https://[\w-]+\.github\.io/)[^)>]+)", prose(site, name)
    ):
        address = urlsplit(link)
        inside = re.search(r"(chapters|_images|_downloads|assignments|notebooks)/.*", address.path)
        if address.scheme and not inside:
            continue  # somebody else's site
        target = site / unquote(inside[0]) if inside else site / "notebooks" / address.path
        assert target.is_file(), link
        assert not address.fragment or f'id="{address.fragment}"' in target.read_text("utf-8"), link


@pytest.fixture(scope="module")
def executions(request, site, new_reader, tmp_path_factory):
    """Starts the selected notebooks, two at a time, each on a machine that lacks the package."""
    claims = tmp_path_factory.mktemp("claims")  # a copy, so the build's own results stay its own
    if (built := cache_folder(site.parent) / "claims").is_dir():
        shutil.copytree(built, claims, dirs_exist_ok=True)

    def execute(name, reader):
        shutil.copy(site / "wheels" / wheel_name(), reader.home)
        notebook = read(site, name)
        notebook.cells.append(nbformat.v4.new_code_cell("import iccl; print(iccl.__file__)"))
        return reader, reader.execute(notebook, ICCL_CLAIMS_CACHE=str(claims))

    selected = [
        item.callspec.params["name"]
        for item in request.session.items
        if "executions" in item.fixturenames
    ]
    pool, futures = ThreadPoolExecutor(2), {}

    def result(name):
        # Under xdist every worker sees every item, so each runs only what it is asked for.
        for other in [name] if "PYTEST_XDIST_WORKER" in os.environ else selected:
            if other not in futures:
                futures[other] = pool.submit(execute, other, new_reader())
        return futures[name].result()

    yield result
    pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize("name", CHAPTERS)
def test_notebook_runs_against_the_wheel(executions, name, myst_residue):
    reader, notebook = executions(name)
    assert notebook.cells[0].outputs[0].text.startswith("Installing ")
    assert notebook.cells[-1].outputs[0].text.strip() == str(reader.packages / "iccl/__init__.py")
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            assert myst_residue(output.get("data", {}).get("text/markdown", "")) == {}
