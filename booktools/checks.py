"""What every built page must satisfy. Each check returns a list of problems, in words."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

from playwright.sync_api import (
    Browser,
    ConsoleMessage,
    Page,
    Request,
    Route,
    ViewportSize,
    sync_playwright,
)

PHONE = ViewportSize(width=375, height=667)
WIDE = ViewportSize(width=1360, height=900)
PAPER = ViewportSize(width=680, height=1000)  # A4, inside the margins of print.css
DESK = ViewportSize(width=1400, height=900)  # where a page's height is measured
MOST_BYTES = 2_000_000
OUTSIDE = re.compile(r"^(https?|wss?)://(?!127\.0\.0\.1[:/])")


def find_chromium() -> str | None:
    names = (
        *("chromium", "chromium-browser", "google-chrome", "chrome"),
        "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
        r"C:\Program Files\Google\Chrome\Application\chrome.exe",
    )
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def chromium() -> Iterator[Browser]:
    """Headless Chromium or Chrome, found on PATH or where macOS and Windows install it."""
    path = find_chromium()
    if path is None:
        raise FileNotFoundError(
            "Install Chrome, or Chromium (`apt install chromium`): found neither"
        )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield browser
        browser.close()


@contextmanager
def phone(browser: Browser) -> Iterator[tuple[Page, list[str]]]:
    """A blank tab on a phone. The list gathers console errors and failed or outside requests."""
    errors: list[str] = []

    def refuse(route: Route) -> None:
        errors.append(f"outside request: {route.request.url}")
        route.abort()

    def note_error(message: ConsoleMessage) -> None:
        if message.type == "error":
            errors.append(message.text)

    with browser.new_context(viewport=PHONE, has_touch=True, reduced_motion="reduce") as context:
        context.route(OUTSIDE, refuse)
        context.add_init_script(path=Path(__file__).with_name("checks.js"))
        page = context.new_page()
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda error: errors.append(f"script error: {error}"))
        page.on("console", note_error)
        yield page, errors


def load(page: Page, url: str) -> None:
    """Open ``url`` in a tab from :func:`phone`, whatever it showed before, and let it settle."""
    page.goto("about:blank")
    page.set_viewport_size(PHONE)
    page.emulate_media(media="null", color_scheme="light")
    page.goto(url)
    page.evaluate("checks.ready()")


@contextmanager
def visit(browser: Browser, url: str) -> Iterator[tuple[Page, list[str]]]:
    """Open ``url`` on a new :func:`phone`."""
    with phone(browser) as (page, errors):
        load(page, url)
        yield page, errors


def arrange(page: Page, size: ViewportSize, *, dark: bool = False, unfold: str = "details") -> None:
    """Set the screen and its colour scheme, and open the folds that match ``unfold`` alone."""
    page.set_viewport_size(size)
    page.emulate_media(color_scheme="dark" if dark else "light")
    page.evaluate(
        """async (unfold) => {
            for (const fold of document.querySelectorAll("article details"))
                fold.open = fold.matches(unfold);
            document.body.offsetHeight;
            await document.fonts.ready;
            for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
            for (const each of document.getAnimations()) each.cancel();
        }""",
        unfold,
    )


def in_page(page: Page, check: str) -> list[str]:
    """Run one check of checks.js."""
    return list(dict.fromkeys(page.evaluate(f"checks.{check}()")))[:8]


def extent(page: Page) -> tuple[int, int]:
    """The page's height in pixels on a desktop, and its lines of code, with every fold closed."""
    arrange(page, DESK, unfold=":not(*)")
    return page.evaluate("[document.documentElement.scrollHeight, checks.openCode()]")


def dead_controls(page: Page) -> list[str]:
    """Controls of sliders that leave their picture as it was, by keyboard or by touch."""
    problems = []
    for index in range(page.locator(".iccl-control").count()):
        label, key = page.evaluate("index => checks.aim(index)", index)
        page.keyboard.press(key)
        keyboard, spot = page.evaluate("[checks.changed(), checks.spot()]")
        page.touchscreen.tap(*spot)
        touch = page.evaluate("checks.changed()")
        if not keyboard:
            problems.append(f"{label!r} changes nothing by keyboard")
        if not touch:
            problems.append(f"{label!r} changes nothing by touch")
    return problems


class _Tags(HTMLParser):
    """A page's ids, addresses and images. Building no tree keeps this quick."""

    def __init__(self) -> None:
        super().__init__()
        self.ids: set[str | None] = set()
        self.addresses: list[str] = []
        self.images: set[str] = set()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        found = dict(attrs)
        self.ids.add(found.get("id"))
        if address := found.get("href") or found.get("src"):
            self.addresses.append(address)
            if tag == "img":
                self.images.add(address)


@cache
def _parse(path: Path) -> _Tags:
    tags = _Tags()
    tags.feed(path.read_text(encoding="utf-8"))
    return tags


def dead_links(path: Path) -> list[str]:
    """Links within the site that lead to no file, to no anchor, or out of a sub-path."""
    problems = []
    for address in dict.fromkeys(_parse(path).addresses):
        parts = urlsplit(address)
        if parts.scheme in ("http", "https", "mailto", "data"):
            continue
        target = (path.parent / unquote(parts.path)).resolve() if parts.path else path
        if parts.scheme or address.startswith("/") or not target.is_file():
            problems.append(f"dead link: {address}")
        elif parts.fragment and unquote(parts.fragment) not in _parse(target).ids:
            problems.append(f"dead anchor: {address}")
    return problems


def too_heavy(path: Path) -> list[str]:
    """A problem if the page's own HTML and images reach 2 MB."""
    images = [path.parent / each for each in _parse(path).images if not urlsplit(each).scheme]
    size = sum(each.stat().st_size for each in [path, *images] if each.exists())
    if size < MOST_BYTES:
        return []
    return [f"the page is {size:,} bytes; the limit is {MOST_BYTES:,}"]


def on_paper(page: Page) -> list[str]:
    """What would spoil the page in print, with its proofs and solutions closed beforehand."""
    page.evaluate(
        """() => {
            for (const fold of document.querySelectorAll("details.fold")) fold.open = false;
            dispatchEvent(new Event("beforeprint"));
            document.body.hidden = true;  // so that it is laid out once, not after each change
        }"""
    )
    page.emulate_media(media="print")
    page.set_viewport_size(PAPER)
    page.evaluate("document.body.hidden = false")
    return in_page(page, "paper")


def in_browser(page: Page, errors: list[str]) -> dict[str, list[str]]:
    """Every check that needs a browser, by name. It uses up a page from :func:`visit`."""
    late: list[str] = []

    def note_late(request: Request) -> None:
        """What only an open fold asks for arrives after a first print has counted its pages."""
        if request.resource_type in ("font", "image"):
            late.append(f"loads too late for a print: {request.url}")

    page.on("request", note_late)
    # No check reads the screen, and painting it in software is slow.
    page.evaluate("document.body.style.opacity = 0")
    arrange(page, PHONE)
    names = (
        *("maths", "overflow", "outOfView", "legibility"),
        *("sliderFit", "labels", "contrast", "covered"),
    )
    found = {name: in_page(page, name) for name in names}
    found["controls"] = dead_controls(page)
    arrange(page, WIDE, dark=True)
    found["dark"] = in_page(page, "contrast")
    found["wide"] = in_page(page, "overflow")
    found["paper"] = on_paper(page)
    page.remove_listener("request", note_late)
    return found | {"late": late, "console": errors}
