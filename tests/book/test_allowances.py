"""The higher-order terms that several claims' tolerances share."""

import numpy as np
import pytest
import torch

from iccl import Estimate, GaussianMixtures
from iccl.asymptotics import first_order_correction, trained_correction, two_class_expansion
from iccl_book.claims._shrinkage import NEXT_TERM
from iccl_book.claims._slopes import next_term, root_law, slope_allowance

LENGTHS = [25, 100, 400, 1600, 6400, 25_600, 102_400]
NOT_DIAGONAL = [[2, 1], [1, 2]]


def test_slope_allowance_is_reached_by_the_worst_errors():
    x, relative = np.array([1, 3, 10, 100]), np.array([0.04, 0.03, 0.02, 0.01])
    worst = np.polyfit(np.log(x), relative * [-1, -1, 1, 1], 1)[0]
    assert slope_allowance(x, relative) == pytest.approx(worst)


@pytest.mark.parametrize("kappa", [-4, 0, 2.5])
def test_the_errors_next_term_is_recovered_and_bounds_the_slopes_miss(kappa):
    curve = {M: Estimate(0.7 * (1 + kappa / M) / M**0.5, 0) for M in LENGTHS}
    assert next_term(curve[25], curve[100]) == pytest.approx(abs(kappa), abs=1e-12)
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
    G = trained_correction(tasks, prompt_length=N, prompts=600_000 // classes).matrix
    trained = N * tasks.covariance @ G
    size, missing = (torch.linalg.matrix_norm(one, 2) for one in (first, trained - first))
    assert NEXT_TERM / 6 < N * missing / size**2 < NEXT_TERM
