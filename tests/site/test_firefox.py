"""A short visit in Firefox: maths, dragging, dark mode and Back."""

import io

import numpy as np
import pytest
from PIL import Image

from booktools import ROOT

pytestmark = pytest.mark.slow
# Installed on Linux alone: on macOS it demands an older psutil than ours.
client = pytest.importorskip("marionette_driver")

CHECKS = (ROOT / "booktools" / "checks.js").read_text(encoding="utf-8")


def run(firefox, expression, *arguments):
    """The value of an expression in the page, once the page is at rest."""
    script = f"{CHECKS}; return window.checks.ready().then(() => {expression})"
    return firefox.execute_script(script, script_args=arguments, sandbox=None)


def centred(firefox, selector):
    element = firefox.find_element(client.By.CSS_SELECTOR, selector)
    run(firefox, "arguments[0].scrollIntoView({ block: 'center' })", element)
    return element


def drag(firefox, element, dx, dy):
    mouse = firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
    mouse.pointer_move(0, 0, origin=element).pointer_down()
    mouse.pointer_move(dx // 2, dy // 2, origin="pointer")
    mouse.pointer_move(dx - dx // 2, dy - dy // 2, origin="pointer").pointer_up().perform()


def pixels(firefox, element):
    shot = firefox.screenshot(element, format="binary", full=False)
    return np.asarray(Image.open(io.BytesIO(shot)).convert("L"), dtype=float)


def test_a_chapter_in_the_dark_with_dragging_and_back(firefox, site):
    firefox.navigate((site / "chapters" / "convergence.html").as_uri())
    assert run(firefox, "[...checks.maths(), ...checks.overflow(), ...checks.contrast()]") == []

    knob = centred(firefox, ".live-handle")
    before = knob.rect
    drag(firefox, knob, 60, -40)
    run(firefox, "null")
    moved = [knob.rect[axis] - before[axis] for axis in "xy"]
    assert moved == pytest.approx([60, -40], abs=2)

    panel = centred(firefox, ".iccl-slider .iccl-panel")
    before = pixels(firefox, panel)
    assert np.median(before) < 30
    slider = centred(firefox, ".iccl-control [type=range]")
    low = 2 * int(slider.get_property("value")) <= int(slider.get_property("max"))
    drag(firefox, slider, int(slider.rect["width"] / 2) * (1 if low else -1), 0)
    assert (pixels(firefox, panel) != before).any()

    centred(firefox, "details.fold-proof:not([open]) > summary").click()
    outward = "section:has(.fold-proof[open]) ~ section > p a[href*='.html#']"  # below that proof
    link = centred(firefox, outward)
    height = f'document.querySelector("{outward}").getBoundingClientRect().top'
    before = run(firefox, height)
    link.click()
    client.Wait(firefox, timeout=60).until(lambda _: "convergence.html" not in firefox.get_url())
    firefox.go_back()
    assert run(firefox, height) == pytest.approx(before, abs=2)


def test_a_mean_of_the_playground_follows_the_mouse(firefox, site):
    firefox.navigate((site / "chapters" / "index.html").as_uri())
    centred(firefox, ".live-switch input").click()  # frees the means from their ring
    knob = centred(firefox, ".live-plane .live-handle")
    before = knob.rect
    drag(firefox, knob, -50, -30)
    assert "Unequal norms" in run(firefox, "document.querySelector('.live-status').textContent")
    moved = [knob.rect[axis] - before[axis] for axis in "xy"]
    assert moved == pytest.approx([-50, -30], abs=2)
