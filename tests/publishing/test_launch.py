"""With a made-up address, every launch link leads to a file that the workflow publishes."""

import html
import os
import re
import shutil
import subprocess
import sys
from urllib.parse import unquote

import pytest
import yaml

from booktools import ROOT
from booktools.execution import cache_folder
from booktools.launch import launch_links
from course.setup_cell import SETTING, Repository, wheel_name

JOBS = yaml.safe_load((ROOT / ".github/workflows/publish.yml").read_bytes())["jobs"]
#: How each service spells a file on a branch, written out apart from the code under test.
SERVICES = {
    "Colab": "https://colab.research.google.com/github/made-up/book/blob/gh-pages/",
    "Binder": "https://mybinder.org/v2/gh/made-up/book/gh-pages?urlpath=lab/tree/",
    "raw": "https://raw.githubusercontent.com/made-up/book/gh-pages/",
    "Pages": "https://made-up.github.io/book/",
}


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    return subprocess.run(
        ["git", "-C", folder, *identity, *arguments], check=True, capture_output=True, text=True
    ).stdout


@pytest.fixture
def checkout(tmp_path):
    """A clone of a local repository that stands in for GitHub."""
    if sys.platform == "win32":
        pytest.skip("The workflow's script is for bash.")
    git(tmp_path, "init", "--bare", "--initial-branch=main", "origin")
    git(tmp_path, "clone", (tmp_path / "origin").as_uri(), "checkout")
    shutil.copy(ROOT / ".gitignore", checkout := tmp_path / "checkout")
    git(checkout, "add", ".")
    git(checkout, "commit", "-m", "Sources")
    git(checkout, "push", "origin", "HEAD:main")
    return checkout


def publish(checkout, scratch):
    """Run the workflow's own script, and list the branch that it pushed."""
    (step,) = (step for step in JOBS["publish"]["steps"] if step.get("id") == "branch")
    scratch.mkdir()
    environment = os.environ | {"RUNNER_TEMP": str(scratch), "GITHUB_SHA": "0" * 40}
    subprocess.run(
        ["bash", "-eo", "pipefail", "-c", step["run"]], cwd=checkout, env=environment, check=True
    )
    listing = git(checkout.parent / "origin", "ls-tree", "-rz", "--name-only", "gh-pages")
    return set(listing.strip("\0").split("\0"))


@pytest.mark.parametrize(
    "value",
    ["Ab-c/d.e", " Ab-c/d.e\n", "https://github.com/Ab-c/d.e/", "git@github.com:Ab-c/d.e.git"],
)
def test_the_setting_takes_what_people_paste(monkeypatch, value):
    monkeypatch.setenv(SETTING, value)
    assert Repository.from_environment().site_url("a b") == "https://ab-c.github.io/d.e/a%20b"


@pytest.mark.parametrize("value", ["book", "a/b/c", 'a/b"c', "https://example.org/a/b"])
def test_a_bad_setting_is_named(monkeypatch, value):
    monkeypatch.setenv(SETTING, value)
    with pytest.raises(ValueError, match=f"{SETTING}=.*OWNER/NAME"):
        Repository.from_environment()


def test_an_owners_own_site_has_no_sub_path():
    assert Repository("Me", "me.github.io").site_url("a") == "https://me.github.io/a"


def test_launch_buttons_appear_with_the_address(monkeypatch):
    assert "https:" not in launch_links("notebooks/a.ipynb", root="../")
    monkeypatch.setenv(SETTING, "made-up/book")
    assert re.findall('href="([^"]+)"', launch_links("notebooks/a.ipynb", root="../")) == [
        f"{prefix}notebooks/a.ipynb" for prefix in ("../", SERVICES["Colab"], SERVICES["Binder"])
    ]


def test_every_step_hands_on_the_built_site():
    paths = [s["with"].get("path") for job in JOBS.values() for s in job["steps"] if "with" in s]
    assert list(filter(None, paths)) == ["_build/html"] * 3


def test_publishing_again_keeps_old_wheels_and_nothing_else(checkout, tmp_path):
    site = checkout / "_build/html"
    for turn, files in enumerate([["old.html", "wheels/1.whl"], ["new.html", "wheels/2.whl"]]):
        shutil.rmtree(site, ignore_errors=True)
        for file in [*files, "binder/start", "wheels/same.whl"]:
            (site / file).parent.mkdir(parents=True, exist_ok=True)
            (site / file).write_text(f"turn {turn}")
        published = publish(checkout, tmp_path / f"scratch-{turn}")
    wheels = {"wheels/1.whl", "wheels/2.whl", "wheels/same.whl"}
    assert published == {".nojekyll", "binder/start", "new.html", *wheels}
    origin = tmp_path / "origin"
    assert git(origin, "show", "gh-pages:wheels/1.whl") == "turn 0"
    assert git(origin, "show", "gh-pages:wheels/same.whl") == "turn 0"
    assert (site / "wheels/same.whl").read_text() == "turn 0"  # Pages gets the same
    assert git(origin, "rev-list", "--count", "gh-pages") == "1\n"
    assert git(origin, "ls-tree", "-r", "--name-only", "main") == ".gitignore\n"


def test_a_branch_with_other_work_on_it_is_not_replaced(checkout, tmp_path):
    git(checkout, "push", "origin", "HEAD:refs/heads/gh-pages")
    (checkout / "_build/html/binder").mkdir(parents=True)
    (checkout / "_build/html/binder/start").touch()
    with pytest.raises(subprocess.CalledProcessError):
        publish(checkout, tmp_path / "scratch")
    assert git(tmp_path / "origin", "log", "--format=%s", "gh-pages") == "Sources\n"


@pytest.mark.slow
def test_every_launch_link_is_published(site, checkout, tmp_path):
    assert cache_folder(site.parent).is_dir(), "iccl has changed: run `make book` again."
    # The copy brings the executed chapters with it, so this build only writes pages.
    passing = shutil.ignore_patterns("*-journal")  # there while another test reads the database
    shutil.copytree(site.parent / "cache", checkout / "_build/cache", ignore=passing)
    if (runtime := site.parent / "runtime").is_dir():  # or the build would download it again
        shutil.copytree(runtime, checkout / "_build/runtime", symlinks=True)
    result = subprocess.run(
        [sys.executable, "-c", "from jupyter_book.cli.main import main; main()"]
        + ["build", ROOT, "--path-output", checkout],
        env=os.environ | {SETTING: "made-up/book"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert not re.search(r"^executed |Executing notebook", result.stdout, re.MULTILINE)
    published = publish(checkout, tmp_path / "scratch")
    assert {"index.html", "binder/environment.yml", f"wheels/{wheel_name()}"} <= published

    linked = {service: set() for service in SERVICES}
    for file in published:
        if file.endswith((".html", ".ipynb")) and not file.startswith("_"):
            text = html.unescape((checkout / "_build/html" / file).read_text(encoding="utf-8"))
            for link in re.findall(r"https://[^\s\"'<>)\\#]+", text):
                if re.search(r"research\.google\.com/github|mybinder\.org/v2|made-up", link):
                    service = next((s for s in SERVICES if link.startswith(SERVICES[s])), None)
                    assert service or link.startswith("https://github.com/made-up/book"), link
                    if service:
                        linked[service].add(unquote(link.removeprefix(SERVICES[service])))
    notebooks = {file for file in published if file.startswith("notebooks/")}
    assert notebooks and notebooks <= linked["Colab"] and notebooks <= linked["Binder"]
    assert f"wheels/{wheel_name()}" in linked["raw"]
    assert set().union(*linked.values()) - {""} <= published
