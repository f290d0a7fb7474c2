"""Python in the page, as a reader uses it, in Chromium and Firefox, from disk and over HTTP."""

import re

import pytest
import yaml
from playwright.sync_api import expect

from booktools import ROOT, checks
from booktools.runnable.exercises import questions
from course.master import blanked

pytestmark = pytest.mark.slow

PARTS = yaml.safe_load((ROOT / "_toc.yml").read_text(encoding="utf-8"))["parts"]
MAIN_PATH = [entry["file"] for entry in PARTS[0]["chapters"]]
#: Puts code in a box's editor, presses Run, and waits for the end.
SUBMIT = """async ([id, code]) => {
    const box = document.getElementById(id);
    const editor = box.querySelector("textarea");
    editor.value = code ?? editor.value;
    editor.dispatchEvent(new Event("input"));
    localStorage.clear(); // later tests share this browser
    box.querySelector("[name=run]").click();
    while (!box.dataset.outcome) await new Promise((resume) => setTimeout(resume, 20));
    return {
        code: editor.value,
        outcome: box.dataset.outcome,
        status: box.querySelector("[role=status]").textContent,
        text: box.querySelector(".runnable-output pre").textContent,
        built: box.querySelector(".stream pre")?.textContent,
        lines: [...box.querySelectorAll("[aria-label=line] path")].map((p) => p.getAttribute("d")),
    };
}"""
CELL = "runnable-1"


@pytest.fixture(params=["Chromium", "Firefox"])
def visit(request):
    """Opens an address, and returns a function that runs code in one of its boxes."""
    if request.param == "Chromium":
        page, errors = request.getfixturevalue("open_on_phone")("about:blank")
        go, submit = page.goto, lambda *job: page.evaluate(SUBMIT, job)
    else:
        firefox, errors = request.getfixturevalue("firefox"), []
        script = f"return ({SUBMIT})(arguments)"
        go, submit = (
            firefox.navigate,
            lambda *job: firefox.execute_script(script, job, sandbox=None),
        )

    def open_page(url):
        go(url)
        return submit

    open_page.browser = request.param
    yield open_page
    assert errors == []


def test_the_cell_gives_the_books_numbers_and_an_edit_changes_them(visit, base):
    submit = visit(f"{base}/chapters/one-screen.html")
    first = submit(CELL, None)
    assert first["status"].startswith("Done")
    assert first["text"].split() == first["built"].split() and "predicted" in first["text"]
    assert len(first["lines"]) == 4

    edited = submit(CELL, first["code"].replace("N=100,", "N=1_000_000,"))
    found, ideal = edited["text"].splitlines()[1].split("|")
    assert float(found.split()[0]) == pytest.approx(float(ideal.split()[0]), abs=0.02)
    assert len(edited["lines"]) == 4 and not set(edited["lines"][::2]) & set(first["lines"])


def mistakes(section):
    """Each hint of a question, with the solution that has that mistake."""
    listed = {}

    def note(*_, mistakes, **settings):
        listed.update(mistakes)

    (code,), (tests,) = section.texts("code"), section.texts("tests")
    exec(f"{code}\n{tests}", {"grade_values": note, "grade_draws": note})
    given, solution = code.split("# BEGIN SOLUTION")
    return {hint: given + solution.replace(*edit) for hint, edit in listed.items()}


@pytest.mark.parametrize("file", MAIN_PATH)
def test_an_exercise_accepts_its_solution_and_names_each_mistake(visit, file, site, site_url):
    (function,) = re.findall(r"{checked-exercise} (\w+)", (ROOT / f"{file}.md").read_text("utf-8"))
    section, _ = questions()[function]
    # What one browser opens from disk, the other gets over HTTP.
    from_disk = MAIN_PATH.index(file) % 2 == (visit.browser == "Firefox")
    submit = visit(f"{site.as_uri() if from_disk else site_url}/{file}.html")
    box, (solution,) = f"answer-{function}", section.texts("code")

    untouched = submit(box, None)
    assert untouched["code"] == blanked(solution) and "returns nothing yet" in untouched["text"]
    assert submit(box, solution)["outcome"] == "right"
    assert len(mistakes(section)) >= 3
    for hint, code in mistakes(section).items():
        result = submit(box, code)
        assert result["outcome"] == "wrong" and f"Likely mistake: {hint}" in result["text"]


def test_a_readers_visit_by_keyboard(browser, site_url):
    with checks.phone(browser) as (page, errors):
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        checks.load(page, f"{site_url}/chapters/one-screen.html")
        box = page.locator(f"#{CELL}")
        editor, status = box.get_by_label("Python code"), box.get_by_role("status")
        output, built = box.get_by_label("Output"), box.locator(".cell_output").first
        original = editor.input_value()

        def button(name):
            return box.get_by_role("button", name=name, exact=True)

        def run(code, ending):
            editor.fill(code)
            editor.press("Shift+Enter")
            expect(status).to_have_text(re.compile(ending), timeout=90_000)
            return output.text_content()

        # Tab passes through the editor, until the reader has begun to edit.
        editor.focus()
        page.keyboard.press("Tab")
        expect(button("Run")).to_be_focused()
        editor.press("ControlOrMeta+a")
        page.keyboard.type("if True:\nx = 1\n")
        page.keyboard.press("Tab")
        assert editor.input_value() == "if True:\n    x = 1\n        "
        assert box.locator(".token.keyword").inner_text() == "if"
        page.keyboard.press("Escape")
        expect(button("Run")).to_be_focused()
        expect(built).to_be_hidden()
        assert not [url for url in requests if "/python/part-" in url]

        # A lost connection is reported, and the next run tries again.
        page.route("**/part-*", lambda route: route.abort(), times=1)
        run("1", "could not be loaded")
        errors.clear()
        held = []
        page.route("**/part-*", lambda route: held.append(route), times=1)
        editor.press("Shift+Enter")
        page.wait_for_function("document.querySelector('.runnable progress').value > 0.5")
        expect(box.get_by_role("progressbar")).to_be_visible()
        editor.fill("2")  # so the run's verdict is not about the code in view
        held[0].continue_()
        expect(output).to_have_text("1", timeout=90_000)
        expect(status).to_have_text("Edited, and not yet run.")

        run("for _ in range(1900): print('<img src=x>', end='')\nwhile True: pass", "Running")
        expect(output).to_contain_text("The rest of the output is not shown.", timeout=30_000)
        button("Stop").press("Enter")
        expect(status).to_have_text("Stopped.")
        assert len(output.text_content()) < 20_100 and not output.locator("*").count()

        said = run("import numpy as np\ndef f():\n    return np.linalg.inv([1])\nf()", "Error")
        assert "LinAlgError" in said and "numpy/" not in said and "run.py" not in said
        assert "inv" in box.locator(".runnable-fault").inner_text()
        button("Go to line 3").press("Enter")
        assert editor.evaluate("area => area.value.slice(area.selectionStart)").startswith("    re")
        assert "The notebook has" in run("import torch", "Error")

        drawing = "import matplotlib.pyplot as plt\nplt.plot([1, 3], label='<b>b</b>')"
        run(drawing, "Done")
        expect(output).to_have_css("white-space", "pre")  # a table keeps its rows on a phone
        assert box.locator(".runnable-plots figcaption").inner_text() == "<b>b</b>"
        checks.arrange(page, checks.PHONE, dark=True)
        assert checks.in_page(page, "contrast") + checks.in_page(page, "overflow") == []

        page.reload()
        assert editor.input_value() == drawing
        expect(built).to_be_hidden()
        button("Reset").tap()
        assert editor.input_value() == original
        expect(built).to_be_visible()
        button("Undo reset").tap()
        assert editor.input_value() == drawing
        button("Reset").tap()
        editor.press("ControlOrMeta+z")
        assert editor.input_value() == drawing
        button("Reset").tap()
        page.reload()
        assert editor.input_value() == original
        assert errors == []


def test_without_the_script_a_box_is_code_and_a_link_to_the_notebook(browser, site):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto((site / "chapters" / "one-screen.html").as_uri())
        box = page.locator(f"#{CELL}")
        assert "def train(" in box.locator("pre").first.inner_text()
        assert box.get_by_role("link").get_attribute("href") == "../notebooks/one-screen.ipynb"


def test_the_site_has_the_licences(site):
    text = (site / "python" / "licences.txt").read_text(encoding="utf-8")
    for part in ("pyodide", "python", "emscripten", "prism-code-editor", "plot", "d3"):
        assert f"==== {part} ====" in text
    assert "NumPy Developers" in text and "Mozilla Public License" in text
