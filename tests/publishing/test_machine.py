"""The machines that are refused are those for which the pins have no wheels."""

import csv
import sys
from importlib.metadata import distribution

import pytest
import yaml

from booktools import ROOT, machine

LINUX = {"python": "3.11", "system": "Linux", "processor": "x86_64", "release": "2.28"}
MAC = {"system": "Darwin", "processor": "arm64", "release": "14.0"}
WINDOWS = {"system": "Windows", "processor": "win-amd64", "release": ""}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({}, ""),
        ({"python": "3.14", "processor": "aarch64", "release": "2.41"}, ""),
        ({"python": "3.10"}, "not 3.10"),
        ({"python": "3.15"}, "not 3.15"),
        ({"release": "2.9"}, "glibc 2.9"),
        ({"release": ""}, "glibc absent"),
        (MAC, ""),
        (MAC | {"release": "13.7.1"}, "macOS 13.7.1"),
        (MAC | {"processor": "x86_64", "python": "3.9"}, "on x86_64"),  # no other Python would help
        (WINDOWS | {"prefix": "C" * 72}, ""),
        (WINDOWS | {"prefix": "C" * 73}, "73 characters"),
        (WINDOWS | {"processor": "win-arm64"}, "win-arm64"),
        (WINDOWS | {"processor": "win32"}, "win32"),
    ],
)
def test_a_refusal_names_its_cause(change, named):
    found = machine.fault(**LINUX | change)
    assert named in found and bool(found) == bool(named)


def test_a_refusal_points_to_colab(monkeypatch):
    monkeypatch.setattr("platform.python_implementation", lambda: "PyPy")
    with pytest.raises(SystemExit, match=rf"(?s)not PyPy 3\.{sys.version_info[1]}.*Colab"):
        machine.check()


def test_the_longest_prefix_leaves_room_for_torch():
    record = csv.reader(distribution("torch").read_text("RECORD").splitlines())
    paths = [f"/Lib/site-packages/{path}".replace("+cpu", "") for path, *_ in record]
    sources = [path for path in paths if "__pycache__" not in path]
    assert machine.LONGEST_PREFIX + max(map(len, sources)) <= 259
    assert machine.LONGEST_PREFIX + max(path.rindex("/") for path in sources) <= 247


def test_the_workflow_tries_both_ends_of_the_range():
    workflow = yaml.safe_load((ROOT / ".github/workflows/test.yml").read_bytes())
    tried = workflow["jobs"]["fast"]["strategy"]["matrix"]["python"]
    assert tried == [machine.PYTHONS[0], machine.PYTHONS[-1]]
