"""Back, Forward and reloading return to the reader's place, and links open folds."""

import pytest

pytestmark = pytest.mark.slow

#: The open folds, the sliders, and the height on screen of the last element that matches.
STATE = """async (selector) => {
  await checks.ready();
  await new Promise(requestAnimationFrame);
  const all = (selector) => [...document.querySelectorAll(`article ${selector}`)];
  return {
    folds: all("details").map((fold) => fold.open),
    sliders: [all(".iccl-control input").map((input) => [input.value, input.checked]),
      all(".iccl-slider img").map((image) => image.src.length)],
    top: all(selector).at(-1).getBoundingClientRect().top,
  };
}"""
#: What a live figure says and draws, and where its controls stand.
DRAWN = """async (figure) => {
  await checks.ready();
  const all = (selector) => [...figure.querySelectorAll(selector)];
  const controls = all("input").map((input) => [input.value, input.checked]);
  return [figure.innerText, controls, all("path").map((path) => path.getAttribute("d"))];
}"""
#: The task changes both before and after the training.
PLAYGROUND_KEYS = {
    ".live-shape .live-handle": "ArrowUp",
    ".live-train": "Enter",
    ".live-slider input": "ArrowRight",
    ".live-redraw": "Enter",
    ".live-switch input": "Space",
    ".live-plane .live-handle": "ArrowUp",
}
STEP_SIZE_KEYS = {".live-slider input": "ArrowLeft", ".live-handle": "ArrowUp"}
OUTWARD = "a.reference[href*='.html#']"
INWARD = "details.fold a.reference[href^='#']"


def stand_at(page, selector):
    """Opens any fold around the last such link, and scrolls the link to mid-screen."""
    link = page.locator(f"article {selector}").last
    for summary in link.locator("xpath=ancestor::details[not(@open)]/summary").all():
        summary.tap()
    link.evaluate("link => link.scrollIntoView({ block: 'center' })")
    return link, page.evaluate(STATE, selector)


def assert_returned(page, selector, before):
    after = page.evaluate(STATE, selector)
    assert (after["folds"], after["sliders"]) == (before["folds"], before["sliders"])
    assert after["top"] == pytest.approx(before["top"], abs=2)


def test_back_returns_from_another_page(open_on_phone, base):
    page, errors = open_on_phone(f"{base}/chapters/attention.html")
    page.locator("details.fold-proof:not([open]) > summary").first.tap()
    page.keyboard.press(page.evaluate("checks.aim(0)")[1])
    assert page.evaluate("checks.changed()")
    link, before = stand_at(page, OUTWARD)
    with page.expect_navigation():
        link.tap()
    page.go_back()
    assert_returned(page, OUTWARD, before)
    assert errors == []


@pytest.mark.parametrize(
    ("base", "name", "keys"),
    [("under a sub-path", "index", PLAYGROUND_KEYS), ("from disk", "convergence", STEP_SIZE_KEYS)],
    indirect=["base"],
)
def test_a_live_figure_survives_back_and_reload(open_on_phone, base, name, keys):
    page, errors = open_on_phone(f"{base}/chapters/{name}.html")
    figure = page.locator(".iccl-live")
    opening = figure.evaluate(DRAWN)
    for control, key in keys.items():
        figure.locator(control).first.press(key)
    before = figure.evaluate(DRAWN)
    assert before != opening
    page.goto(f"{base}/_static/favicon.svg")
    for come_back in (page.go_back, page.reload):
        come_back()
        assert figure.evaluate(DRAWN) == before
    figure.get_by_role("button", name="Reset").press("Enter")
    assert figure.evaluate(DRAWN) == opening
    assert errors == []


def test_back_forward_and_reload_within_a_page(open_on_phone, site):
    url = (site / "chapters" / "attention.html").as_uri()
    page, errors = open_on_phone(url)
    link, before = stand_at(page, INWARD)
    link.tap()
    target = page.evaluate(STATE, ":target")
    assert 0 < target["top"] < 150
    page.go_back()
    assert_returned(page, INWARD, before)
    page.go_forward()
    assert_returned(page, ":target", target)

    solution = page.locator("details.fold-solution:not([open])").first.get_attribute("id")
    page.goto(f"{url}#{solution}")
    assert page.locator(":target > p").first.is_visible()
    page.go_back()
    assert_returned(page, ":target", target)
    page.go_back()
    page.reload()
    assert_returned(page, INWARD, before)
    assert errors == []


def test_a_link_from_elsewhere_lands_on_its_fold_once_maths_is_typeset(open_on_phone, site):
    path = site / "chapters" / "attention.html"
    solution = path.read_text(encoding="utf-8").split('fold-solution" id="')[1].split('"')[0]
    page, _ = open_on_phone(f"{path.as_uri()}#{solution}")
    assert 0 < page.evaluate(STATE, ":target[open]")["top"] < 150
