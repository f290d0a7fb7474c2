"""Every claim of the book reaches its stated verdict, and rejects its controls.

The higher-order terms that several tolerances share are checked here too.
"""

from pathlib import Path

import pytest
import torch

from iccl import Estimate, GaussianMixtures
from iccl.asymptotics import first_order_correction, two_class_expansion
from iccl.claims import ledger
from iccl.claims._ledger import result_of
from iccl_book.claims._main_path import LENGTHS, next_term, root_law
from iccl_book.claims._shrinkage import NEXT_TERM, NOT_DIAGONAL, trained_correction

CHAPTERS = Path(__file__).parents[1] / "chapters"


@pytest.mark.slow
@pytest.mark.parametrize("id", ledger())
def test_verdict_is_as_stated_and_controls_are_rejected(id):
    result = result_of(id, 0)
    assert result.as_stated, result
    assert all(control.rejected for control in result.evidence.controls), result


@pytest.mark.parametrize("claim", ledger().values(), ids=ledger())
def test_its_chapter_runs_it_and_the_claims_page_collects_it(claim):
    assert f'check("{claim.id}")' in (CHAPTERS / f"{claim.chapter}.md").read_text(encoding="utf-8")
    assert f'cards("{claim.chapter}")' in (CHAPTERS / "claims.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("kappa", [-4, 0, 2.5])
def test_the_errors_next_term_is_recovered_and_bounds_the_slopes_miss(kappa):
    curve = [Estimate(0.7 * (1 + kappa / M) / M**0.5, 0) for M in LENGTHS]
    assert next_term(*curve[:2]) == pytest.approx(abs(kappa), abs=1e-12)
    found = root_law("slope", curve)
    assert found.allowance / 2 - 1e-12 <= found.miss <= found.allowance + 1e-12


@pytest.mark.parametrize("dim", [2, 5])
def test_quadrature_bears_out_the_bound_on_the_next_term_of_g(dim):
    first, second = two_class_expansion(dim=dim)
    assert NEXT_TERM / 3 < second / first**2 < NEXT_TERM


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dim", "classes", "covariance"),
    [(5, 3, None), (5, 10, None), (2, 2, NOT_DIAGONAL), (2, 3, NOT_DIAGONAL)],
)
def test_training_bears_out_the_bound_on_the_next_term_of_g(dim, classes, covariance):
    # On prompts this short the next term is about a tenth of the first, well clear of the noise.
    tasks, N = GaussianMixtures(dim, classes, covariance), 100 * classes
    first = tasks.covariance @ first_order_correction(tasks, draws=200_000).matrix
    trained = N * tasks.covariance @ trained_correction(tasks, N, 600_000 // classes, 0)[0]
    size, missing = (torch.linalg.matrix_norm(one, 2) for one in (first, trained - first))
    assert NEXT_TERM / 6 < N * missing / size**2 < NEXT_TERM
