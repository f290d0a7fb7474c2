"""Claims keep their verdicts on draws that strain the way they are measured."""

import pytest

from iccl.claims import check
from iccl_book._chapter import cells, experiments
from iccl_book.claims import best

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("claim", "seed"),
    [
        pytest.param("deep-ceiling", 5509, id="long prompts on which LDA leads by little"),
        pytest.param("heads-linear-convergence", 5302, id="a descent that slows down late"),
        pytest.param("heads-needed", 5201, id="as many heads for N = 16 as for N = 4"),
    ],
)
def test_a_claim_keeps_its_verdict(claim, seed):
    result = check(claim, seed=seed)
    assert result.as_stated, str(result)


def test_brute_force_drops_a_prompt_that_32_tasks_explain():
    size = 5, 3, 2
    found, by_rule = experiments("best").brute_force(*size, prompts=4, seed=5503)
    assert len(found) == 3 * 3  # three of the four prompts, with three classes each
    result = best.brute_force.judge({size: (found, by_rule)})
    assert result.as_stated, str(result)


def test_the_chapter_counts_the_prompts_that_brute_force_drops():
    forced = experiments("best").forced
    kept = sum(len(found) // classes for (_, classes, _), (found, _) in forced.items())
    page = cells("best").page.read_text(encoding="utf-8")
    assert f"drops {36 - kept} of the 36 prompts" in page
