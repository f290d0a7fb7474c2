"""The build, on a book of three short pages with a stand-in for the package."""

import shutil
import subprocess
import sys

import pytest
import yaml

from booktools import ROOT, pdf, preview
from booktools.execution import cache_folders, package_hash

FRONT = "---\nfile_format: mystnb\nkernelspec: {name: python3, display_name: Python 3}\n---\n"
TOC = """format: jb-book
root: chapters/index
parts:
  - caption: The only part
    numbered: 1
    chapters: [{file: chapters/claims}, {file: chapters/one}]
"""
CACHE = "import os, pathlib, time\ncache = pathlib.Path(os.environ['ICCL_CLAIMS_CACHE'])\n"


def chapter(code, text=""):
    return f"{FRONT}# A title\n\n{text}\n\n```{{code-cell}} ipython3\n{code}\n```\n"


@pytest.fixture
def book(tmp_path):
    for name in ("booktools", "course", "iccl/figures"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "iccl/_files.py", tmp_path / "iccl")
    config = yaml.safe_load((ROOT / "_config.yml").read_text(encoding="utf-8"))
    extensions = config["sphinx"]["local_extensions"]
    for name in (*preview.WHOLE_BOOK, "booktools.runnable"):  # the last would download its runtime
        del extensions[name]
    (tmp_path / "chapters").mkdir()
    files = {
        "_config.yml": yaml.safe_dump(config),
        "_toc.yml": TOC,
        "iccl/__init__.py": "WORD = 'apple'",
        "chapters/references.bib": "",
        "chapters/index.md": "# The book\n\n## Who it is for\n\nSee {doc}`one`.\n",
        "chapters/claims.md": chapter(CACHE + "print((cache / 'word').read_text().upper())"),
        "chapters/one.md": chapter(
            f":tags: [experiment]\n{CACHE}import iccl\ntime.sleep(1)\n"
            "(cache / 'word').write_text(iccl.WORD)"
        ),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path


def run(book, *command):
    result = subprocess.run(
        command, cwd=book, capture_output=True, encoding="utf-8", errors="replace"
    )
    return result.returncode, result.stdout + result.stderr


def build(book, *options):
    program = "from jupyter_book.cli.main import main; main()"
    return run(book, sys.executable, "-c", program, "build", ".", "-q", *options)


def edit(path, old, new):
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "seen"),
    [
        ("iccl/model.safetensors", True),
        ("chapters/claims/lda.py", True),
        ("iccl/__pycache__/a.pyc", False),
        ("chapters/lda.md", False),  # a page's own cells are the cache's key
        ("chapters/lda.ipynb", False),
    ],
)
def test_the_hash_sees_modules_and_stored_results_alone(tmp_path, name, seen):
    (tmp_path / name).parent.mkdir(parents=True)
    hashes = {package_hash(tmp_path)}
    for text in ("one", "two"):
        (tmp_path / name).write_text(text)
        hashes.add(package_hash(tmp_path))
    assert len(hashes) == (3 if seen else 1)


def test_only_a_builds_own_folders_count_as_old_caches(tmp_path):
    for name in ("0123456789abcdef/claims", "fedcba9876543210/photos", "sixteen-letters!/claims"):
        (tmp_path / name).mkdir(parents=True)
    assert cache_folders(tmp_path) == [tmp_path / "0123456789abcdef"]


def test_the_log_of_tex_is_read_for_what_a_reader_would_miss():
    log = (
        "Missing character: There is no ☃ in font Pagella!\n"
        "Overfull \\hbox (3.5pt too wide) in paragraph at lines 1--2\n"
        "Overfull \\hbox (120.0pt too wide) detected at line 9\n"
    )
    assert pdf.problems_in(log) == log.splitlines()[::2]


@pytest.mark.slow
def test_only_what_changed_is_executed_and_the_claims_come_last(book):
    claims, one = (book / f"_build/html/chapters/{name}.html" for name in ("claims", "one"))
    status, log = build(book, "-W")
    assert (status, log.count("executed ")) == (0, 2), log
    assert "APPLE" in claims.read_text(encoding="utf-8")

    edit(book / "chapters/one.md", "A title", "A better title")
    status, log = build(book, "-W")
    assert (status, log.count("executed ")) == (0, 0), log
    assert "A better title" in one.read_text(encoding="utf-8")

    # Rebuilding one chapter must not make the others look fresh.
    edit(book / "iccl/__init__.py", "apple", "quince")
    edit(book / "chapters/one.md", "better", "best")
    status, log = run(book, sys.executable, "-m", "booktools.preview", "one")
    assert (status, log.count("executed ")) == (0, 1), log
    assert "A best title" in one.read_text(encoding="utf-8")
    status, log = build(book, "-W")
    assert (status, log.count("executed ")) == (0, 1), log
    assert "QUINCE" in claims.read_text(encoding="utf-8")

    # The Claims page follows a chapter's experiments.
    edit(book / "chapters/one.md", "(iccl.WORD)", "(iccl.WORD + 's')")
    status, log = build(book, "-W")
    assert (status, log.count("executed ")) == (0, 2), log
    assert "QUINCES" in claims.read_text(encoding="utf-8")

    # A chapter that the built book does not know yet goes into a preview.
    (book / "chapters/new.md").write_text("# New")
    edit(book / "_toc.yml", "- file: chapters/one", "- file: chapters/one\n  - file: chapters/new")
    status, log = run(book, sys.executable, "-m", "booktools.preview", "new")
    assert status == 0, log
    assert (book / "_build/preview/html/chapters/new.html").exists()


@pytest.mark.slow
def test_a_warning_and_an_error_each_fail_even_a_plain_build(book):
    (book / "chapters/one.md").write_text(chapter("import warnings; warnings.warn('careful')"))
    (book / "chapters/index.md").write_text(chapter("1 / 0"))
    (book / "chapters/claims.md").write_text("# Claims")
    status, log = build(book)
    assert (status != 0, log.count("FAILED ")) == (True, 2), log
    assert "UserWarning: careful" in log and "ZeroDivisionError" in log


@pytest.mark.slow
def test_a_figure_with_no_alt_text_fails_even_a_plain_build(book):
    (book / "chapters/one.md").write_text(chapter("import matplotlib.pyplot as p; p.plot([1, 2])"))
    (book / "chapters/claims.md").write_text("# Claims")
    status, log = build(book)
    assert status != 0 and "no alt text" in log


@pytest.mark.slow
def test_a_preview_needs_no_other_page(book):
    (book / "chapters/index.md").unlink()
    (book / "chapters/claims.md").write_text(chapter("1 / 0", "(elsewhere)=\n## Broken"))
    edit(book / "chapters/one.md", "# A title", "# A title\n\n{ref}`elsewhere`, {ref}`nowhere`")
    status, log = run(book, sys.executable, "-m", "booktools.preview", "one")
    assert status == 0, log
    assert "nowhere" in log
    assert "elsewhere" not in log


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("xelatex") and shutil.which("pdftotext")), reason="needs TeX")
def test_the_pdf_keeps_proofs_captions_tables_numbers_and_symbols(book):
    code = """:tags: [hide-input]
from iccl.figures import *
slider(lambda n: panel(), n=Control("length", [1, 2]), alt="An empty pair of axes, twice.",
       caption="A caption.")
table([{"method": "a_b & 5%", "error": -0.25}])
print("Λ ≤ √μ ᵀ")"""
    text = (
        "```{prf:theorem}\n:label: thm\nΛ⁻¹ ≈ ‖μ‖\n```\n\n"
        "```{prf:proof}\n:class: dropdown\nA folded argument for {prf:ref}`thm`.\n```"
    )
    for tags, source in {
        "experiment": "def power(*, base=2):\n    return pow(base, 3)\n\neight = power()",
        "experiment, show-input": "taught = 1",
        "experiment, remove-cell": "unseen = 1",
    }.items():
        text += f"\n\n```{{code-cell}} ipython3\n:tags: [{tags}]\n{source}\n```"
    (book / "chapters/one.md").write_text(chapter(code, text), encoding="utf-8")
    (book / "chapters/claims.md").write_text("# Claims")
    status, log = build(book, "-W", "--builder", "latex")
    assert status == 0, log
    assert pdf.typeset(book / "_build/latex") == []
    words = " ".join(run(book, "pdftotext", "_build/latex/book.pdf", "-")[1].split())
    for part in ("A folded argument for Theorem 2.1", "A caption.", "a_b & 5%", "−0.25", "Λ ≤ √μ"):
        assert part in words
    assert "Experiment power(base=2) taught = 1" in words
    assert not any(word in words for word in ("import", "return", "unseen"))
    assert len(run(book, "pdfimages", "-list", "_build/latex/book.pdf")[1].splitlines()) == 3
