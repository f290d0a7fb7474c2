import gc
import json

import pytest

gc.set_threshold(100_000)  # by default, a tenth of the time goes on searching torch's objects

#: Files go to the workers in this order, so that no long one is left to run alone at the end.
LONGEST_FIRST = ("tests/publishing", "tests/site", "tests/book", "tests/course", "")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [item.nodeid.startswith(f) for f in LONGEST_FIRST].index(True))
    gc.freeze()  # all that is imported by now stays, so no later collection need search it


@pytest.fixture(scope="session")
def same_numbers():
    """Asserts that two runs of a claim, as JSON, found the same."""

    def numbers(text):
        evidence = json.loads(text)
        rows = [*evidence["comparisons"], *evidence["controls"]]
        return [row[key] for row in rows for key in ("measured", "expected", "stderr", "allowance")]

    def check(one, other):
        assert numbers(one) == pytest.approx(numbers(other), rel=1e-6, abs=1e-12)

    return check
