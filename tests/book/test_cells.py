"""Reading a chapter's experiments, running them without a kernel, and judging them in one."""

import ast
import dataclasses
import sys
import warnings

import jupytext
import pytest
from IPython.core.interactiveshell import InteractiveShell

from booktools import ROOT, pages
from booktools.cells import summary
from iccl.claims import Comparison, Evidence
from iccl.claims._ledger import _file
from iccl_book import _chapter, ledger
from iccl_book._cells import Cells, Experiments, statements

SETTINGS = "calls = []\nsize = 2\n"
EXPERIMENTS = """
def square(x, *, power=2, seed=0):
    calls.append(x)
    return {"value": x**power, "seed": seed}


def broken():
    raise RuntimeError("never asked for")


first = square(size)
second, third = square(first["value"]), 1
unused = broken()
"""


def cell(code, options=":tags: [experiment]\n\n"):
    return f"```{{code-cell}} ipython3\n{options}{code}\n```\n\n"


@pytest.fixture
def page(tmp_path):
    path = tmp_path / "demo.md"
    path.write_text("# Demo\n\n" + cell(SETTINGS) + cell("1 / 0", "") + cell(EXPERIMENTS))
    return path


@pytest.fixture
def claim(page, monkeypatch):
    monkeypatch.setattr(_chapter, "cells", lambda name: Cells(page))
    monkeypatch.setenv("ICCL_CLAIMS_CACHE", str(page.parent / "cache"))

    @_chapter.Chapter("demo").claim("demo", source="book", statement="It is 16.", prediction="16.")
    def sixteen(second):
        _chapter.needs(second["value"] > 0, "a positive value")
        main = Comparison("value", second["value"], "=", 16)
        return Evidence(comparisons=[main], controls=[main.against("eight", 8)], data=second)

    yield sixteen
    _chapter._latest.cache_clear()


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it
    shell = InteractiveShell.instance()

    def run(*cells):
        for code in cells:
            shell.run_cell(code, store_history=True)
        return shell.user_ns

    yield lambda old="", new="": run("not Python!", *(
        code.replace(old, new) for code in (SETTINGS, EXPERIMENTS.replace("unused = broken()", ""))
    ))  # fmt: skip
    InteractiveShell.clear_instance()


@pytest.mark.parametrize("name", pages())
def test_the_cells_are_those_that_jupytext_reads(name):
    path = ROOT / "chapters" / f"{name}.md"
    read = (
        jupytext.read(path, fmt="md:myst").cells if "{code-cell}" in path.read_text("utf-8") else []
    )
    tagged = [cell for cell in read if "experiment" in cell.metadata.get("tags", [])]
    assert not any("hide-input" in cell.metadata["tags"] for cell in tagged), "It folds by itself."
    expected = [ast.dump(one) for cell in tagged for one in ast.parse(cell.source).body]
    assert list(map(ast.dump, statements(path))) == expected


@pytest.mark.parametrize(
    ("options", "count"),
    [
        (':tags: [other, "experiment"]\n', 1),
        ("---\nmystnb:\n  a: b\ntags:\n  - experiment\n---\n", 1),
        (":tags: [no-experiment]\n", 0),
        ("# tags: [experiment]\n", 0),
    ],
)
def test_tags_as_editors_save_them(page, options, count):
    page.write_bytes(cell("x = 1", options).replace("\n", "\r\n").encode("utf-8-sig"))
    assert len(statements(page)) == count


def test_a_result_is_computed_once_when_asked_for_with_the_seed(page):
    found = Experiments(Cells(page), 7)
    assert found.calls == []
    assert (found.second, found.third, found.first["value"]) == ({"value": 16, "seed": 7}, 1, 4)
    assert found.calls == [2, 4]
    with pytest.raises(AttributeError, match="demo.md defines 'fourth'"):
        _ = found.fourth


def test_an_error_points_at_the_line_of_the_page(page):
    with pytest.raises(RuntimeError) as caught:
        _ = Experiments(Cells(page), 0).unused
    last = caught.traceback[-1]
    assert last.path == page and "never asked for" in page.read_text().splitlines()[last.lineno]


def test_a_name_is_defined_once(page):
    page.write_text(cell("x = 1") + cell("x = 2"))
    with pytest.raises(ValueError, match="'x' twice"):
        Cells(page)


def test_an_edit_to_the_page_reaches_the_verdict_and_the_cache(claim, page):
    assert claim.run(seed=3).data == {"value": 16, "seed": 3} and claim.run().verdict == "holds"
    before = _file(claim, 0)
    page.write_text(
        page.read_text().replace("# Demo", "# Other words").replace("= 2\n", "= 2  # c\n")
    )
    assert _file(claim, 0) == before
    page.write_text(page.read_text().replace("x**power", "x * power"))
    assert _file(claim, 0) != before and claim.run(seed=1).verdict == "fails"


@pytest.mark.parametrize("edit", [("", ""), ("never asked for", "beside the point")])
def test_the_books_own_results_give_the_books_card(claim, notebook, edit):
    result = claim.judge(notebook(*edit)["second"])
    assert result.report() == claim.run().report() and "your settings" not in result._repr_html_()
    assert _file(claim, 0).exists()


@pytest.mark.parametrize(
    ("edit", "verdict"),
    [
        (("size = 2", "size = 3"), "fails"),
        (("power=2", "power=3"), "fails"),
        (("square(size)", "square(size, seed=1)"), "holds"),
    ],
)
def test_a_card_says_that_the_settings_are_a_readers(claim, notebook, edit, verdict):
    with warnings.catch_warnings(action="error"):
        result = claim.judge(notebook(*edit)["second"])
    for shown in (repr(result), result._repr_html_(), result._repr_markdown_()):
        assert f"{verdict} at your settings" in shown and "set for the chapter's defaults" in shown
        assert "value" in shown and "Seed 0" not in shown
    assert not _file(claim, 0).exists()


@pytest.mark.parametrize(("wrong", "verdict"), [(8, "holds"), (16, "inconclusive")])
def test_a_judge_may_yield_its_comparisons_and_controls(claim, wrong, verdict):
    def yielding(second):
        yield _chapter.Control(Comparison("wrong", second["value"], "=", wrong))
        yield Comparison("value", second["value"], "=", 16)

    made = _chapter.Chapter("demo").claim("demo", source="book", statement="16.", prediction="16.")
    result = made(yielding).run()
    assert result.verdict == verdict
    assert [one.name for one in result.evidence.comparisons] == ["value"]


def test_other_results_are_judged_or_refused_in_words(claim, notebook):
    notebook()
    assert "holds at your settings" in repr(claim.judge({"value": 16}))
    assert repr(claim.judge({"value": -1})).endswith("settings.\nIt needs a positive value.")
    assert "needs a result for 'value'" in repr(claim.judge({}))
    with pytest.raises(TypeError, match="demo judges second"):
        claim.judge()


@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("y = f(x)", "f(x, rate=0.1, N=100)"),
        ("y, z = f(x, 2, N=5, seed=3)", "f(x, 2, N=5, seed=3)"),
        ("y = {n: f(x, N=n) for n in (1, 2)}", "{n: f(x, N=n, rate=0.1) for n in (1, 2)}"),
        ("import a\nx = a.Tasks(5)\ny = f(x, 2)", "x = a.Tasks(5); f(x, 2, N=100)"),
        (f"x = {list(range(99))}\ny = f(x, 2)", "f(x, 2, N=100); …"),
        ("y = {'a': f(x, 2), 'b': f(z, 3)}", "f(x, 2, N=100); f(z, 3, N=100)"),
        ("def g(): ...\nclass H: ...", "defines g, H"),
    ],
    ids=range(7),
)
def test_a_folded_experiment_shows_its_calls_and_settings(code, line):
    (f,) = ast.parse("def f(x, rate=0.1, *, N=100, other=None, seed=0): ...").body
    assert summary(code, {"f": f}) == line


@pytest.mark.parametrize(
    ("options", "revised", "address", "in_full"),
    [
        ("", "", "demo.html#claim-demo", False),
        ("", "It was 8.", "demo.html#claim-demo", True),
        (":tags: [remove-cell]\n\n", "", "demo.html", True),
    ],
)
def test_the_ledger_adds_what_the_chapter_leaves_out(
    claim, page, monkeypatch, options, revised, address, in_full
):
    page.write_text(page.read_text() + cell("claims.sixteen.judge(second)", options))
    claim, shown = dataclasses.replace(claim, revised=revised), {}
    monkeypatch.setenv("ICCL_STATIC", "1")
    monkeypatch.setattr(ledger, "ledger", lambda: {"demo": claim})
    monkeypatch.setattr(ledger, "check", lambda id: claim.run())
    monkeypatch.setattr(ledger, "display", lambda bundle, raw: shown.update(bundle))
    ledger.cards("demo")
    assert f'href="{address}"' in shown["text/html"]
    assert ("It is 16." in shown["text/markdown"]) == in_full
    assert all(("It was 8." in form) == bool(revised) for form in shown.values())
    assert "It was 8." not in claim.run()._repr_html_()
