"""The live figures as widgets, in a real JupyterLab."""

import json
import os
import secrets
import subprocess
import sys
import time

import nbformat
import pytest

pytestmark = pytest.mark.slow

FIGURES = ["playground", "step_size"]


def settle(page):
    page.locator(".iccl-live[aria-busy=true]").first.wait_for(state="detached")


@pytest.fixture
def lab_url(tmp_path):
    """A JupyterLab on loopback, and the address of a notebook in it that holds both figures."""
    cells = [f"from iccl_book.live import {name}\n{name}()" for name in FIGURES]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "live.ipynb")
    folders = ["JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"]
    token = secrets.token_hex()
    environment = os.environ | {name: str(tmp_path / name) for name in folders}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    options += ["--LabApp.expose_app_in_browser=True", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.news_url=None"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options],
        cwd=tmp_path,
        env=environment | {"ICCL_STATIC": "0", "JUPYTER_TOKEN": token},
    ) as server:
        try:
            while not (found := list(tmp_path.glob("*/jpserver-*-open.html"))):
                assert server.poll() is None, "JupyterLab did not start"
                time.sleep(0.2)
            port = json.loads(next(found[0].parent.glob("jpserver-*.json")).read_text())["port"]
            yield f"http://127.0.0.1:{port}/lab/tree/live.ipynb?token={token}"
        finally:
            server.terminate()


def test_both_figures_are_working_widgets_in_jupyterlab(browser, lab_url):
    with browser.new_context(viewport={"width": 1200, "height": 1600}) as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.goto(lab_url)
        page.wait_for_function(
            """window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel
               ?.status === "idle" """
        )
        page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => {})")
        for index, name in enumerate(["Test length", "Step size"]):
            figure = page.locator(".iccl-live").nth(index)
            figure.wait_for()
            settle(page)
            before = figure.locator(".live-pair").screenshot()
            figure.get_by_role("slider", name=name).press("Home")
            settle(page)
            assert figure.locator(".live-pair").screenshot() != before

        mean = page.get_by_label("Mean of class 0").first
        before = mean.get_attribute("aria-label")
        mean.press("ArrowDown")
        settle(page)
        assert mean.get_attribute("aria-label") != before
        assert mean.evaluate("knob => knob === document.activeElement")

        page.evaluate(
            "jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})"
        )
        page.wait_for_function(
            "getComputedStyle(document.querySelector('.iccl-live')).color === 'rgb(255, 255, 255)'"
        )
