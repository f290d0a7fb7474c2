"""Fixtures for tests that need a browser or the built book (in $BUILD, by default _build)."""

import functools
import os
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from booktools import ROOT, checks


@pytest.fixture(scope="module")
def browser():
    """Playwright's headless Chromium. Its event loop must not outlive the module."""
    if checks.find_chromium() is None:
        pytest.skip("neither Chromium nor Chrome is installed")
    with checks.chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    """Headless Firefox, on a system that prefers dark pages."""
    client = pytest.importorskip("marionette_driver")
    path = shutil.which("firefox-esr") or shutil.which("firefox")
    if path is None:
        pytest.skip("Firefox is not on PATH")
    folder = str(tmp_path_factory.mktemp("firefox"))
    prefs = {"layout.css.prefers-color-scheme.content-override": 0}
    driver = client.marionette.Marionette(
        bin=path,
        app="fxdesktop",
        port=0,
        headless=True,
        prefs=prefs,
        workspace=folder,
        gecko_log=folder,
    )
    driver.start_session({"timeouts": {"script": 120_000}})
    yield driver
    driver.cleanup()


@pytest.fixture(scope="session")
def site():
    """The folder of the built site."""
    folder = ROOT / os.environ.get("BUILD", "_build") / "html"
    if not (folder / "index.html").exists():
        pytest.fail(f"there is no site in {folder}: run `make book` first")
    return folder


@pytest.fixture(scope="session")
def site_url(site):
    """The site served on loopback under a sub-path, as GitHub Pages serves it."""

    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            inside = path.startswith("/a/book/")
            return super().translate_path(path.removeprefix("/a/book") if inside else "/missing")

        def log_message(self, *_):
            pass

    handler = functools.partial(Handler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/a/book"
        server.shutdown()


@pytest.fixture(params=["from disk", "under a sub-path"])
def base(request, site, site_url):
    return site.as_uri() if request.param == "from disk" else site_url


@pytest.fixture(scope="module")
def shared_phone(browser):
    with checks.phone(browser) as phone:
        yield phone


@pytest.fixture
def open_on_phone(shared_phone):
    """Loads an address in the module's one tab, since a new tab costs more than most pages."""
    page, errors = shared_phone
    errors.clear()

    def load(url):
        checks.load(page, url)
        return page, errors

    return load
