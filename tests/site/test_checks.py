"""The checks of the site must be able to fail: each one catches a page made to break it."""

import pytest

from booktools import checks

pytestmark = pytest.mark.slow

BROKEN = """<!doctype html><meta charset="utf-8"><div class="bd-header-article"></div><article>
<span class="math">\\(x\\)</span> <p>raw $x^2$</p> <p style="color:#eee">faint</p>
<a href="gone.html">a</a> <a href="#nowhere">b</a> <a href="/page.html">c</a>
<details><summary>Proof</summary><div style="width:600px">wide</div></details>
<div style="width:20px;overflow:hidden">unbreakable</div>
<div style="overflow-x:auto"><table width="600"><tr><td>method<td>result</table></div>
<figure><div class="iccl-slider" style="height:900px">
<span class="iccl-panel"><img src="data:," alt="plot" width="324" style="display:block;width:99px">
</span><small style="font-size:9px">tiny</small>
<div class="iccl-control" aria-label="dead"><input type="range"></div></div></figure>
<details class="fold"><summary>Solution</summary><p style="font-family:Late">x</details>
<img src="data:," style="filter:invert(1)">
</article><button style="position:fixed;inset:0;width:100%;height:100%">Back to top</button>
<style>article {color: grey} @font-face {font-family: Late; src: url(late.woff)}</style>
<script>undefinedFunction()</script>"""


def test_each_check_catches_its_fault(browser, tmp_path):
    path = tmp_path / "page.html"
    path.write_text(BROKEN + " " * checks.MOST_BYTES, encoding="utf-8")
    with checks.visit(browser, path.as_uri()) as (page, errors):
        found = checks.in_browser(page, errors)
    found |= {"links": checks.dead_links(path), "size": checks.too_heavy(path)}
    expected = {
        "maths": ["not typeset", "raw markup"],
        "overflow": ["scrolls sideways", "runs off", "clipped"],
        "outOfView": ["a column is out of view", "scrolls with no sign"],
        "legibility": ["shrunk", "under 11 px"],
        "sliderFit": ["900 px tall"],
        "labels": ["no real alt text", "no label"],
        "contrast": ["faint"],
        "controls": ["by keyboard", "by touch"],
        "dark": ["ignores the colour scheme"],
        "covered": ["floats over", "covered"],
        "paper": ["not black", "inverted", "left closed", "navigation", "too wide"],
        "late": ["late.woff"],
        "console": ["undefinedFunction"],
        "links": ["gone.html", "#nowhere", "/page.html"],
        "size": ["the limit"],
    }
    for check, faults in expected.items():
        assert [fault for fault in faults if fault not in " ".join(found[check])] == [], check


def test_only_loopback_counts_as_inside():
    assert checks.OUTSIDE.search("https://fonts.example/a.css")
    assert checks.OUTSIDE.search("http://127.0.0.1.example/a.css")
    assert not checks.OUTSIDE.search("http://127.0.0.1:8000/a.css")
