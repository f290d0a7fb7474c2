"""The marking pages show the whole of an answer, and feedback agrees with itself."""

import base64
import io
import itertools
import re
from dataclasses import replace
from urllib.parse import unquote

import pytest
from bs4 import BeautifulSoup
from PIL import Image

from course.assignment import Assignment, Question
from course.grading.collecting import tables
from course.grading.collecting.attempts import Entry
from course.grading.collecting.cells import Cell, read_cell
from course.grading.collecting.roster import Roster
from course.grading.collecting.submissions import Submission
from course.grading.marks.gradebook import Gradebook, Row
from course.grading.reports.feedback import feedback_text
from course.grading.reports.pages import write_pages
from course.grading.running.outcome import Outcome

CODE = "## Question 1: Add (4 points)\n\nWrite a function that adds."
PLOT = "## Question 2: Two plots (3 points)\n\nPlot the rate.\n\n$$\nx = y + 1000000\n$$"
SETUP = "sample = draw(1000)\n# Your experiment goes here.\n..."
WHY = "## Question 3: Safe, or fast? (3 points)\n\nExplain which step is the best."
BLANK = "_Type your answer here, replacing this text._"
END = "## Compare with the package\n\nThis part is not graded."
HANDED_OUT = ["**Name:**", CODE, PLOT, SETUP, WHY, BLANK, END, "compare(with_the_package)"]
CASES = [{"hidden": hidden, "points": 2 * hidden} for hidden in (False, True, True)]
HEADINGS = [text.split("\n")[0][3:] for text in (CODE, PLOT, WHY, END)]
QUESTIONS = [
    Question("q1", HEADINGS[0], 4, CASES, CODE, "", ""),
    Question("q2", HEADINGS[1], 3, [], PLOT, "- Labelled: 3", ""),
    Question("q3", HEADINGS[2], 3, [], WHY, "- Right: 3", ""),
]
ASSIGNMENT = Assignment("toy", QUESTIONS, HEADINGS, HANDED_OUT, [], "", "")
Image.new("RGB", (3, 2)).save(_file := io.BytesIO(), "png")
PNG = _file.getvalue()
ENCODED = base64.b64encode(PNG).decode()
HOSTILE = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"


def prose(source, **stored):
    return read_cell({"cell_type": "markdown", "source": source, **stored})


def code(source, *outputs):
    return read_cell({"cell_type": "code", "source": source, "outputs": list(outputs)})


def work(changes=(), more=(), **fields):
    """The handed-out notebook, with cells replaced by others or by none, and more at the end."""
    cells = []
    for text in HANDED_OUT:
        same = code(text) if text in (SETUP, HANDED_OUT[-1]) else prose(text)
        cells += dict(changes).get(text, [same])
    return Submission("a.ipynb", [*cells, *more], **fields)


@pytest.fixture
def pages(tmp_path, monkeypatch):
    """Gives a submission's article on the pages of q2 and q3."""
    monkeypatch.setattr("course.grading.reports.pages.find_spec", lambda name: None)

    def write(submission, outcome=None):
        row = Row(submission=submission.name)
        write_pages(tmp_path, ASSIGNMENT, [(row, submission, outcome or Outcome())])
        files = (tmp_path / f"{name}.html" for name in ("q2", "q3"))
        return [BeautifulSoup(file.read_bytes(), "html.parser").article for file in files]

    return write


def test_an_untouched_notebook_has_no_answers(pages):
    for article in pages(work({"**Name:**": [prose("**Name:** Student A")]})):
        assert "No answer was found" in article.text and not article.select(".elsewhere")
        assert not re.search("Type your|Explain|Plot the|1000000|not graded", article.text)


@pytest.mark.parametrize(
    ("changes", "more"),
    [
        ({BLANK: [prose("MINE")]}, []),
        ({BLANK: [prose(f"{BLANK}\nMINE")]}, []),
        ({WHY: [prose(f"{WHY}\nMINE")]}, []),
        ({WHY: [prose(f"{WHY}\n\nMINE\n\n{END}")], END: [], BLANK: []}, []),
        ({WHY: [prose("## My thoughts\n\n" + WHY.split("\n")[-1])], BLANK: [prose("MINE")]}, []),
        ({WHY: [prose("### Q3")], BLANK: [prose("MINE")]}, []),
        ({WHY: [prose("# 3.")], BLANK: [prose("MINE")]}, []),
        ({WHY: [prose("**Safe or fast**")], BLANK: [prose("MINE")]}, []),
        ({WHY: [], BLANK: [prose(f"{BLANK}\n\nMINE")]}, []),
        ({BLANK: [code(SETUP), prose("### Question 1 again"), prose("MINE")]}, []),
        ({}, [prose("**Answer to question 3.** MINE")]),
        ({}, [code("# Q3\nprint('MINE')")]),
    ],
)
def test_an_answer_reaches_its_own_question(pages, changes, more):
    plots, why = pages(work(changes, more))
    assert "MINE" in why.text and "No answer" not in why.text and not why.select(".elsewhere")
    assert "MINE" not in plots.text and "No answer" in plots.text
    assert "Explain which" not in why.text


@pytest.mark.parametrize(
    ("changes", "more"),
    [
        ({BLANK: [prose("See below.")]}, [prose("MINE")]),
        ({}, [code("print('MINE')")]),
        ({}, [prose("Q2: a line."), prose("MINE")]),
        ({CODE: [prose(CODE), prose("MINE")]}, []),
    ],
)
def test_an_answer_under_no_question_is_still_shown(pages, changes, more):
    assert "MINE" in pages(work(changes, more))[1].select_one(".elsewhere").text


def test_naming_another_question_takes_nothing_from_this_one(pages):
    _, why = pages(work({BLANK: [prose("Question 2 showed it.\n\nSo MINE."), prose("And MORE.")]}))
    assert all(word in why.text for word in ("showed", "MINE", "MORE"))


@pytest.mark.parametrize(
    ("drawn", "errors", "shown"),
    [(6, {}, "drawn"), (6, {"4": "NameError"}, "image"), (4, {}, "image")],
)
def test_every_figure_is_shown_once(pages, drawn, errors, shown):
    cell = code("plot()", *[{"data": {"image/png": ENCODED, "text/plain": "<Figure>"}}] * 6)
    outcome = Outcome(errors=errors, plots={"4": ["data:drawn"] * drawn})
    article, _ = pages(work({SETUP: [cell]}), outcome)
    assert [image["src"][5:10] for image in article("img")] == [shown] * 6


def test_printed_output_and_tables_are_shown(pages):
    table = (
        "<style>p {}</style><table><tr><th colspan=2>rate<tr><td>0.5</td><td>a&lt;b</td></table>"
    )
    outputs = [
        {"text": ["10%\r", "\x1b[1m100%\n"]},
        {"data": {"text/html": table, "text/plain": "plain"}},
        {"data": {"text/latex": "$x^2$"}},
        {"data": {"image/svg+xml": ["<svg/>"]}},
        {"data": {"application/vnd.plotly.v1+json": {}}},
        {"ename": "ValueError", "evalue": "oops"},
        None,
    ]
    cells = [code("a()", *outputs), code("b()", {"text": "then"})]
    article, _ = pages(work({SETUP: cells}), Outcome(printed={"5": "best step 2.48"}))
    assert [cell.text for cell in article.table(["th", "td"])] == ["rate", "0.5", "a<b"]
    assert article.img["src"].startswith("data:image/svg+xml;base64,")
    for text in ("100%", r"\(x^2\)", "interactive", "ValueError: oops", "best step 2.48", "then"):
        assert text in article.text
    assert not re.search(r"10%|\x1b|plain|p \{", article.text)


@pytest.mark.parametrize(
    "text",
    [
        "![](figs/my%20plot.png)",
        "![a](./figs/My%20Plot.PNG)",
        '<center><img src="/content/my plot.png" width=400></center>',
        r"<img src='C:\Users\a\figs\my plot.png'>",
        "The photo is in the zip.",
    ],
)
def test_an_image_beside_the_notebook_is_shown(pages, tmp_path, text):
    _, article = pages(work({BLANK: [prose(text)]}, files={"figs/my plot.png": PNG}))
    (image,) = article("img")
    assert (tmp_path / unquote(image["src"])).read_bytes() == PNG


def test_pasted_images_are_shown_and_absent_ones_are_named(pages):
    pasted = {name: {"image/png": ENCODED} for name in ("a b.png", "unplaced.png")}
    text = f"![](attachment:a%20b.png) ![](data:image/png;base64,{ENCODED}) ![](gone.png)"
    _, article = pages(work({BLANK: [prose(text, attachments=pasted)]}))
    assert [image["src"] for image in article("img")] == [f"data:image/png;base64,{ENCODED}"] * 3
    assert "gone.png was not handed in" in article.text


def test_links_lead_to_the_notebook_and_to_inert_copies_of_its_files(pages, tmp_path):
    files = {"report.pdf": b"%PDF", "old/report.pdf": b"%PDF old", "CON?.html": HOSTILE.encode()}
    _, article = pages(work(content=b"{}", files=files))
    targets = {link.text: tmp_path / unquote(link["href"]) for link in article("a")}
    assert "Write a function" in targets.pop("Read it all").read_text(encoding="utf-8")
    assert {text: path.read_bytes() for text, path in targets.items()} == files | {
        "The notebook": b"{}"
    }
    assert targets["CON?.html"].name == "1-CON_.html.txt"
    _, article = pages(Submission("b.pdf", problem="not a notebook", content=b"%PDF"))
    assert list(tmp_path.glob("work/*/*")) == [tmp_path / article.a["href"]]
    assert article.a["href"].endswith(".pdf")


@pytest.mark.parametrize("as_output", [False, True])
@pytest.mark.parametrize(
    ("html", "shown", "cells"),
    [
        ("<table><tr><td>is x<![y z] true?</td></tr></table>", "is x<![y z] true?", 1),
        ("<table>" + "<tr><td>1<td>2<td>MINE" * 200 + "</table>", "MINE", 600),
        ("<table><tr><td>MINE", "MINE", 1),
        ("<table>" + "<b>" * 3000 + "MINE</table>", "MINE", 0),
        ("<table><tr><td>MINE" * 6000, "characters are left out", 0),
    ],
    ids=["marked section", "no </td>", "no </table>", "deep", "long"],
)
def test_html_of_any_quality_is_shown(pages, html, shown, cells, as_output):
    cell = code("show()", {"data": {"text/html": html}}) if as_output else prose(html)
    _, article = pages(work({BLANK: [cell]}))
    assert shown in article.text and len(article("td")) == cells


def hostile():
    text = (
        f"{HOSTILE} [a](javascript:alert(1)) [b](data:image/svg+xml,x) ![](https://example.invalid)"
        f"\n\n<table onclick=x><tr><td>{HOSTILE}$c^2$</td></tr></table>\n\n"
        "As $a<b$,\n\\begin{align}\na*b*c \\\\ d<e\n\\end{align}"
    )
    kinds = ("text/html", "text/markdown", "text/plain", "image/svg+xml", "application/javascript")
    cells = [prose(text), code(HOSTILE, *({"data": {kind: HOSTILE}} for kind in kinds))]
    cells.append(Cell("code", "", ['data:"><script>']))
    files = {f"{HOSTILE}.svg": HOSTILE.encode()}
    return replace(work({BLANK: cells}, files=files), name=f"{HOSTILE}.ipynb")


def test_a_student_s_html_stays_text(pages, tmp_path):
    _, article = pages(hostile(), Outcome(errors={"7": HOSTILE}, printed={"7": HOSTILE}))
    (whole,) = tmp_path.glob("work/*/index.html")
    for part in (article, BeautifulSoup(whole.read_bytes(), "html.parser").article):
        assert not part("script") and "<script>window.ran" in part.text
        assert {name for tag in part(True) for name in tag.attrs} <= {"class", "href", "src", "alt"}
        assert all(image["src"].startswith("data:") for image in part("img"))
        assert all(link["href"].startswith(("work/", "https:")) for link in part("a", href=True))
        assert all(tex in part.text for tex in (r"\(a<b\)", r"\(c^2\)", r"a*b*c \\ d<e"))


@pytest.mark.slow
def test_in_a_browser_formulas_are_set_and_nothing_runs(tmp_path):
    from booktools.checks import chromium

    equation = prose("\\begin{align}\\label{a} x\\end{align} ![](p.png)")
    link = prose(r"$\href{javascript:window.ran=1}{x}$")
    works = [hostile(), work({BLANK: [equation, equation, link]}, files={"p.png": PNG})]
    write_pages(tmp_path, ASSIGNMENT, [(Row(), each, Outcome()) for each in works])
    with chromium() as browser:
        page = browser.new_page()
        page.goto((tmp_path / "q3.html").as_uri())
        page.evaluate("MathJax.startup.promise")
        assert page.locator("mjx-container").count() == 6
        assert page.locator("[data-mjx-error], mjx-container a").count() == 0
        assert page.locator("img").last.evaluate("image => image.naturalWidth") == 3
        assert page.evaluate("window.ran") is None


RUNS = {
    "right": Outcome(dict.fromkeys(["q1/0", "q1/1", "q1/2"])),
    "slow": Outcome(
        {"q1/0": "It was stopped.", "q1/1": "", "q1/2": None},
        incidents=["time limit"],
        missing=["numba"],
        carried={"q1": ["helper"]},
        disputed=["q1"],
    ),
    "lost": Outcome(),
    "unreadable": Outcome(),
}


def told(path, run, *entries, fingerprint="a"):
    """The row and the feedback for each set of entries, typed into a real gradebook."""
    problem = "empty file" if run == "unreadable" else ""
    points = {"q1": {"slow": 2, "unreadable": 0}.get(run, 4)}
    found = [Submission(f"{'x' * n}.ipynb", [], "a", problem) for n in range(1, len(entries) + 1)]

    def update():
        graded = [Entry(each, [problem or "graded"], points) for each in found]
        return Gradebook(path, ASSIGNMENT, Roster([])).update(graded)

    rows = [row | typed for row, typed in zip(update(), entries, strict=True)]
    header = sorted({"comment", *(name for row in rows for name in row)})
    body = [[row.get(name, "") for name in header] for row in rows]
    tables.write(path, tables.Table(header, body, ","))
    found = [replace(each, fingerprint=fingerprint) for each in found]
    return [
        (row, feedback_text(row, each, RUNS[run], ASSIGNMENT))
        for row, each in zip(update(), found, strict=True)
    ]


@pytest.mark.parametrize(
    ("run", "fingerprint"), [("slow", "a"), ("unreadable", "a"), ("right", "replaced")]
)
def test_feedback_adds_up_whatever_was_typed(tmp_path, run, fingerprint):
    choices = {
        "q1": [None, "1", "77.5"],
        "q2": [None, "2,5", "77.5"],
        "q3": ["3"],
        "score": [None, "3.5"],
        "penalty": [None, "90%", "77.5"],
        "total": [None, "9.25", "77.5"],
    }
    entries = [
        {name: text for name, text in zip(choices, texts, strict=True) if text}
        for texts in itertools.product(*choices.values())
    ]
    results = told(tmp_path / "book.csv", run, *entries, fingerprint=fingerprint)
    for typed, (row, text) in zip(entries, results, strict=True):
        assert "77.5" not in text
        lines = re.findall(r"(?m)^([A-Z][a-z ]+): ([\d.]+) (.*)", text)
        said = {name.split()[0]: (float(value), rest) for name, value, rest in lines}
        marks = [float(mark) for mark in re.findall(r"  Points: ([\d.]+) /", text)]
        if "could not be graded" in text:
            assert typed.keys() <= {"penalty"} and not any(marks)
        if "Total" in said:
            total, how = said["Total"]
            assert total == float(row["total"]) and "not marked yet" not in text
            assert "not final" not in text
            if "set by" not in how:
                earned = said["Automatic"][0] + said["Written"][0]
                assert total == max(earned - said.get("Penalty", [0])[0], 0)
        else:
            assert not row.get("total") or "total" in typed
        if len(marks) == 3 and "Automatic" in said:
            assert (said["Automatic"][0] == marks[0]) != ("adjusted" in said["Automatic"][1])
            assert said["Written"][0] == sum(marks[1:])
        if fingerprint == "replaced":
            assert not re.search(r"2\.5|3\.5|9\.25", text)


@pytest.mark.parametrize(
    ("run", "typed", "said"),
    [
        ("slow", {"q1": "4"}, "Points: 4 / 4, adjusted by your instructor from the 2 that"),
        ("slow", {"q1": "4"}, "None of this cost you automatic points"),
        ("slow", {}, "lacks the package numba"),
        ("slow", {}, "a correct helper in place of yours"),
        ("slow", {}, "stopped at the time limit"),
        ("slow", {}, "q1 passed its self-check in your saved notebook, but not here"),
        ("lost", {"q1": "1"}, "Points: 1 / 4, given by your instructor"),
        ("right", {"q2": "three"}, "Points: being checked"),
        ("right", {"q2": "3", "q3": "2", "penalty": "10%"}, "1 off the total\nTotal: 8 / 10\n"),
        ("right", {"total": "EX"}, "Total: excused"),
        ("unreadable", {}, "could not be graded: empty file"),
        ("unreadable", {"q1": "3"}, "Points: 3 / 4, given by your instructor"),
    ],
)
def test_feedback_says_where_a_mark_came_from(tmp_path, run, typed, said):
    ((_, text),) = told(tmp_path / "book.csv", run, typed)
    assert said in text


def test_feedback_names_the_question_that_the_student_was_given():
    earlier = "Question 1: Subtract (4 points)"
    cases = [case | {"instead": {"heading": earlier}} for case in CASES]
    changed = replace(ASSIGNMENT, questions=[replace(QUESTIONS[0], cases=cases)])
    for heading in (earlier, HEADINGS[0]):
        submission = work({CODE: [prose(f"## {heading}")]})
        assert f"\n{heading}\n" in feedback_text(Row(q1="4"), submission, RUNS["right"], changed)
