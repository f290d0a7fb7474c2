"""Each chapter outside the build: its claims as the command runs them, and its released notebooks.

`released/VERSION.json` holds the code cells of every page of that release, which never change.
"""

import json
import warnings
from pathlib import Path

import pytest

from booktools import ROOT
from booktools.execution import cache_folder
from iccl.claims import Evidence, _ledger, ledger

pytestmark = pytest.mark.slow

RELEASES = [
    json.loads(path.read_text(encoding="utf-8"))
    for path in sorted(Path(__file__).with_name("released").glob("*.json"))
]
PAGES = sorted({claim.chapter for claim in ledger().values()}.union(*RELEASES))


def numbers(evidence):
    return [
        (one.measured, one.expected, one.tolerance)
        for one in (*evidence.comparisons, *evidence.controls)
    ]


@pytest.mark.parametrize("page", PAGES)  # one test a page, so that its experiments run once
def test_the_command_agrees_with_the_page_and_saved_notebooks_run(page, monkeypatch, tmp_path):
    monkeypatch.setenv("ICCL_CLAIMS_CACHE", str(cache_folder(ROOT / "_build") / "claims"))
    for claim in (claim for claim in ledger().values() if claim.chapter == page):
        on_the_page = Evidence.from_json(_ledger._file(claim, 0).read_text(encoding="utf-8"))
        assert numbers(claim.run().evidence) == [
            pytest.approx(row, rel=1e-6, abs=1e-12) for row in numbers(on_the_page)
        ], claim.id

    monkeypatch.chdir(tmp_path)
    for cells in (release[page] for release in RELEASES if page in release):
        names = {"__name__": "__main__"}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            for number, cell in enumerate(cells):
                exec(compile(cell, f"{page}, cell {number}", "exec"), names)
        assert not [one.message for one in caught if issubclass(one.category, UserWarning)]
