"""The one-screen cell in Chromium, beside native NumPy."""

import time
from collections.abc import Iterator

from benchmarks.measure import Row, seconds
from booktools import ROOT, checks
from iccl_book._cells import Experiments
from iccl_book._chapter import cells

SITE = ROOT / "_build" / "html"
PAGE = SITE / "chapters" / "one-screen.html"


def can_run() -> bool:
    """Whether the site was built with Python in the page, and there is a browser to open it."""
    return (SITE / "python" / "cell.js").exists() and checks.find_chromium() is not None


def rows() -> Iterator[Row]:
    """The table's rows. The page is timed from the click to its plots; NumPy draws none."""
    with checks.chromium() as browser, checks.visit(browser, PAGE.as_uri()) as (page, _):

        def in_the_page() -> None:
            page.evaluate("""async () => {
                const box = document.querySelector(".runnable");
                box.querySelector("[name=run]").click();
                while (!box.dataset.outcome) await new Promise(requestAnimationFrame);
            }""")

        start = time.perf_counter()
        in_the_page()
        yield "The one-screen cell in Chromium, first run", f"{time.perf_counter() - start:.1f} s"
        there, here = seconds(in_the_page, lambda: Experiments(cells("one-screen"), 0).errors)
    yield (
        "The same, later runs, beside native NumPy",
        f"{there / here:.1f}× the time ({there:.2f} s)",
    )
