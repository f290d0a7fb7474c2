"""Every page in the table of contents, as a reader's browser meets it."""

import shutil
import subprocess

import pytest
import yaml
from playwright.sync_api import expect

from booktools import ROOT, checks, pages

pytestmark = pytest.mark.slow

PARTS = yaml.safe_load((ROOT / "_toc.yml").read_text(encoding="utf-8"))["parts"]
CONFIG = yaml.safe_load((ROOT / "_config.yml").read_text(encoding="utf-8"))["sphinx"]["config"]
MAIN_PATH = [entry["file"] for entry in PARTS[0]["chapters"]]
#: These only sum up the other chapters, or derive their results.
SUPPORTING = [
    f"chapters/{name}" for name in ("theorems", "one-screen", "expansions", "five-papers")
]
TEACHING = [
    entry["file"]
    for part in PARTS
    if part.get("numbered")
    for entry in part["chapters"]
    if entry["file"] not in SUPPORTING
]


def problems_of(page, errors):
    return {check: found for check, found in checks.in_browser(page, errors).items() if found}


@pytest.mark.parametrize("name", [name for name in pages() if f"chapters/{name}" not in MAIN_PATH])
def test_page_in_a_browser(open_on_phone, site, name):
    assert problems_of(*open_on_phone((site / "chapters" / f"{name}.html").as_uri())) == {}


@pytest.mark.parametrize("name", pages())
def test_page_has_no_dead_link_and_is_light(site, name):
    path = site / "chapters" / f"{name}.html"
    assert checks.dead_links(path) + checks.too_heavy(path) == []


@pytest.mark.parametrize("file", TEACHING)
def test_teaching_chapter_has_a_slider(site, file):
    assert 'class="iccl-slider"' in (site / f"{file}.html").read_text(encoding="utf-8")


def test_the_main_path_in_a_browser_is_also_short_and_shows_little_code(open_on_phone, site):
    heights, lines = {}, {}
    for file in MAIN_PATH:
        page, errors = open_on_phone((site / f"{file}.html").as_uri())
        heights[file], lines[file] = checks.extent(page)
        assert problems_of(page, errors) == {}, file
    assert max(heights.values()) <= 12_000, heights
    assert lines.pop("chapters/one-screen") > 20  # that page is there to show its code
    assert sum(lines.values()) <= 200, lines


def test_folds_and_the_colour_switch_work_by_keyboard(open_on_phone, site):
    page, _ = open_on_phone((site / "chapters" / "convergence.html").as_uri())
    page.locator(".theme-switch-button").press("Enter")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.evaluate("localStorage.clear()")  # later tests share this tab
    proof = page.locator("details.fold-proof:not([open]) > summary").first.element_handle()
    proof.press("Enter")
    assert proof.evaluate("summary => summary.nextElementSibling.checkVisibility()")

    fold = page.locator("details.experiment").first
    line, code = fold.locator("summary"), fold.locator("pre")
    assert "=" in line.inner_text() and not code.is_visible()
    line.press("Enter")
    expect(code).to_be_visible()
    page.emulate_media(media="print")
    assert line.is_visible() and not code.is_visible()  # an experiment prints as its line
    assert ".judge(" not in page.locator("article").text_content()


@pytest.mark.parametrize(("old", "new"), CONFIG["redirects"].items())
def test_a_page_that_has_gone_leads_to_its_heir(open_on_phone, site, base, old, new):
    assert (site / "chapters" / new).is_file()
    page, errors = open_on_phone("about:blank")
    page.route(f"{base}/chapters/{new}", lambda route: route.fulfill(body=""), times=1)  # is quick
    page.goto(f"{base}/{old}.html#exercises", wait_until="commit")
    page.wait_for_url(f"{base}/chapters/{new}#exercises")
    assert errors == []


def test_the_front_door_leads_to_the_phone_menu_and_a_chapter(open_on_phone, base):
    page, errors = open_on_phone("about:blank")
    page.goto(f"{base}/index.html")
    page.wait_for_url("**/chapters/index.html")
    link = page.locator(f'.bd-links a[href="{pages()[1]}.html"]')
    expect(link).not_to_be_in_viewport()
    page.locator("button.primary-toggle").tap()
    link.tap()
    page.wait_for_url(f"**/{pages()[1]}.html")
    page.evaluate("checks.ready()")
    assert page.locator("article mjx-container").count() > 0
    assert checks.in_page(page, "maths") == []
    assert errors == []


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_a_first_print_is_whole_and_light_and_leaves_the_screen_as_it_was(browser, site):
    with checks.visit(browser, (site / "chapters" / "convergence.html").as_uri()) as (page, errors):
        checks.arrange(page, checks.WIDE, dark=True, unfold=".experiment")
        state = """[document.documentElement.dataset.theme,
            document.querySelectorAll(".fold:not([open])").length]"""
        before = page.evaluate(state)
        assert before[0] == "dark" and before[1] > 0
        page.evaluate(f"addEventListener('beforeprint', () => window.printed = {state})")
        page.evaluate("document.querySelector('article').append('The very last line.')")
        text = subprocess.check_output(["pdftotext", "-", "-"], input=page.pdf(format="A4"))
        assert b"The very last line." in text
        assert page.evaluate("printed") == ["light", 0]
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")
        assert page.evaluate(state) == before
        assert errors == []
