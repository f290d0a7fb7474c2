"""The search: what it reads of a page, what it puts first, and how a reader meets it."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from playwright.sync_api import expect

from booktools import ROOT, checks
from booktools.search.records import read

QUERIES = tomllib.loads(Path(__file__).with_name("queries.toml").read_text(encoding="utf-8"))
QUESTIONS = Path(os.environ.get("QUESTIONS", Path(__file__).with_name("questions.toml")))
PAGE = r"""<section id="top"><h1><span class="section-number">3. </span>Descent
<a class="headerlink">#</a></h1><p>The <em>first rule</em> (FR) is &lt;b&gt;.</p>
<div class="cell"><details><summary>Show the code</summary>hidden()</details>
<div class="cell_output"><pre>0.123</pre>
<figure><script>draw()</script><figcaption>At \(\eta\).</figcaption></figure></div></div>
<table><tr><td>left</td><td>right</td></tr></table>
<div class="proof theorem" id="rate"><p class="admonition-title">
<span class="caption-number">Theorem 3.1 </span> (The rate)</p><section id="proof-content">
<p>It is</p><div class="math" id="rho"><span class="eqno">(3.2)</span>\[\rho\]</div></section></div>
<details class="fold fold-proof"><summary>Proof</summary><p>Expand.</p></details></section>"""
GLOSSARY = """<section id="glossary"><h2>Glossary</h2><table><tr><th>In this book</th></tr>
<tr><td>step size</td><td>see <a href="descent.html#step">(3.1)</a></td>
<td>learning rate; gain</td></tr>
<tr><td>pool</td><td>some tasks</td><td></td></tr></table></section>"""


def test_a_page_is_cut_into_records_of_what_a_reader_sees():
    found = read(PAGE, "a.html")
    assert [(r["url"], r["label"], r["title"], r["text"]) for r in found] == [
        (
            "a.html#top",
            "Chapter 3",
            "Descent",
            "The first rule (FR) is <b>. At \x02\\eta\x03. left · right ·",
        ),
        ("a.html#rate", "Theorem 3.1", "The rate", "It is \x02\\rho\x03"),
        ("a.html#rho", "Equation 3.2", "", "It is \x02\\rho\x03"),
        ("a.html#rate", "", "Proof of Theorem 3.1", "Expand."),
    ]
    assert found[0]["terms"] == ["first rule", "FR"] and found[1]["path"] == ["3. Descent"]


def test_a_glossary_entry_leads_to_where_its_term_is_taught():
    _, linked, unlinked = read(GLOSSARY, "chapters/notation.html")
    assert (linked["url"], linked["title"]) == ("chapters/descent.html#step", "step size")
    assert linked["terms"] == ["learning rate", "gain"]
    assert unlinked["url"] == "chapters/notation.html#glossary"  # as in a preview of one chapter


def records(site):
    script = (site / "search-records.js").read_text(encoding="utf-8")
    return json.loads(script[script.index("[") : script.rindex(";")])


@pytest.mark.slow
def test_a_second_build_keeps_changes_and_drops_records(tmp_path):
    def build(**pages):
        for name, words in pages.items():
            (tmp_path / f"{name}.rst").write_text(f"Title\n=====\n\n{words}\n", encoding="utf-8")
        command = [sys.executable, "-m", "sphinx", "-qW", "-C", str(tmp_path), str(tmp_path / "_")]
        options = ["-Dextensions=booktools.search", "-Dhtml_theme=sphinx_book_theme"]
        subprocess.run([*command, *options], cwd=ROOT, check=True)
        return [record["text"] for record in records(tmp_path / "_")]

    contents = ".. toctree::\n   :glob:\n\n   *"
    assert build(index=contents, a="kept", b="old", c="gone") == ["", "kept", "old", "gone"]
    (tmp_path / "c.rst").unlink()
    assert build(b="new") == ["", "kept", "new"]


@pytest.mark.slow
def test_every_record_has_its_anchor(site):
    found = records(site)
    links = [record["url"].split("#") for record in found if "#" in record["url"]]
    ids = {
        page: set(re.findall(r' id="([^"]+)"', (site / page).read_text(encoding="utf-8")))
        for page in {page for page, _ in links}
    }
    assert [(page, anchor) for page, anchor in links if anchor not in ids[page]] == []
    kinds = "section definition theorem proof equation exercise solution claim"
    kinds += " notation glossary api citation"
    assert {record["kind"] for record in found} == set(kinds.split())


@pytest.fixture(scope="module")
def page(browser, site):
    """The search page, opened from disk."""
    with checks.visit(browser, f"{site.as_uri()}/search.html?q=Hessian") as (page, errors):
        yield page
    assert errors == []


def first_three(page, queries):
    """Where each query's first three hits lead, as ``page#anchor`` or ``page``."""
    urls = "all => all.map((query) => searchBook(query).hits.slice(0, 3).map((h) => h.record.url))"
    return {
        query: [re.sub(r"^chapters/|\.html", "", url) for url in found]
        for query, found in zip(queries, page.evaluate(urls, list(queries)), strict=True)
    }


@pytest.mark.slow
def test_the_right_record_is_first(page):
    assert {
        query: places
        for query, places in first_three(page, QUERIES).items()
        if not (places and re.fullmatch(QUERIES[query], places[0]))
    } == {}


@pytest.mark.slow
def test_nine_questions_in_ten_find_their_chapter(page):
    """To score another file, set $QUESTIONS to its path, and pass ``-s`` to see the misses."""
    questions = tomllib.loads(QUESTIONS.read_text(encoding="utf-8"))
    missed = {
        question: places
        for question, places in first_three(page, questions).items()
        if not any(place.split("#")[0] in questions[question] for place in places)
    }
    print(f"\n{len(questions) - len(missed)} of {len(questions)}", *missed.items(), sep="\n")
    assert 10 * len(missed) <= len(questions)


@pytest.mark.slow
def test_a_record_with_every_word_does_not_hide_the_chapter(page):
    right = {
        "is the transformer better than LDA?": "lda",
        "what does W converge to": "finds-lda",
        "how many examples do I need in the prompt?": "finds-lda",
        "how many pre-training tasks are enough": "pretraining",
    }
    for question, places in first_three(page, right).items():
        assert right[question] in [place.split("#")[0] for place in places], question


@pytest.mark.slow
def test_a_slip_is_corrected_but_not_to_an_opposite(page):
    right = {"gradinet decsent": "gradient descent", "neighbors": "neighbours"}
    right |= dict.fromkeys(["unwhitened", "nonconvexity", "maximiser", "balanced"], "")
    instead = "all => all.map((query) => searchBook(query).instead)"
    assert page.evaluate(instead, list(right)) == list(right.values())


@pytest.mark.slow
def test_the_results_are_readable(page):
    field, hits = page.locator(".search-page input"), page.locator("#search-hits")
    field.fill("theorem 3.1")
    expect(hits.locator("a").first).to_contain_text("Theorem 3.1", timeout=30_000)
    expect(hits.locator("li").first.locator("mjx-container").first).to_be_visible()
    assert "\\" not in hits.text_content()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    field.fill("<i>qqqqzz")
    expect(page.locator("#search-status")).to_contain_text("“<i>qqqqzz”")


@pytest.mark.slow
def test_under_a_sub_path_the_button_leads_to_a_hit_and_back(browser, site_url):
    with checks.visit(browser, f"{site_url}/chapters/notation.html") as (page, errors):
        page.locator(".bd-header-article .search-button").tap()
        page.locator("#pst-search-dialog input").fill("gradebook")
        page.keyboard.press("Enter")
        page.locator("#search-hits a").first.tap()
        page.wait_for_url(re.compile(r"/a/book/chapters/instructors\.html#."))
        page.go_back()
        expect(page.locator("#search-hits mark").first).to_contain_text("gradebook")
    assert errors == []
