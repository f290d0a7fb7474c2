"""Claims keep their verdicts on draws that strain the way they are measured."""

import pytest

from iccl.claims import check

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("claim", "seed"),
    [
        pytest.param("best-brute-force", 5503, id="a prompt that 32 tasks explain"),
        pytest.param("deep-ceiling", 5509, id="long prompts on which LDA leads by little"),
        pytest.param("heads-linear-convergence", 5302, id="a descent that slows down late"),
        pytest.param("heads-needed", 5201, id="as many heads for N = 16 as for N = 4"),
    ],
)
def test_a_claim_keeps_its_verdict(claim, seed):
    result = check(claim, seed=seed)
    assert result.as_stated, str(result)
