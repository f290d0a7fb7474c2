"""`iccl claims`, which runs a chapter's cells without a kernel, finds what the built page shows.

That costs a further run of the experiments, so only the quick chapters are tried at every commit.
"""

import pytest

from booktools import ROOT
from booktools.execution import cache_folder
from iccl.claims import ledger

QUICK = {"prompts", "attention", "one-screen", "linear-regression"}
PAGES = [
    pytest.param(page, marks=[] if page in QUICK else pytest.mark.release)
    for page in sorted({claim.chapter for claim in ledger().values()})
]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)  # one test a page, so that its experiments run once
def test_the_command_agrees_with_the_page(page, same_numbers):
    for claim in (claim for claim in ledger().values() if claim.chapter == page):
        file = cache_folder(ROOT / "_build") / "claims" / f"{claim.id}.0.{claim.version}.json"
        same_numbers(claim.run().evidence.to_json(), file.read_text(encoding="utf-8"))
