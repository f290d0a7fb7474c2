"""The asymptotic formulas, against autograd, one another and simulation."""

import math

import numpy as np
import pytest
import torch
from scipy.stats import foldnorm

import iccl
from iccl import asymptotics
from iccl.asymptotics import (
    first_order_correction,
    leading_error,
    trained_correction,
    two_class_expansion,
)
from iccl.training.symmetry import eigenspaces

COVARIANCE = torch.tensor([[2.0, 1.0, 0.0], [1.0, 2.0, 0.5], [0.0, 0.5, 1.0]]).double()


def drawn(tasks, count, seed=0):
    """The tasks and queries that `first_order_correction` averages over."""
    parts = asymptotics._draws(tasks, count, seed, asymptotics.GROUPS)
    return (torch.cat(part) for part in zip(*parts, strict=True))


def logit_covariance(means, h, covariance):
    """N times the covariance of the logits S W q for W q = c h, entry by entry."""
    c = means.shape[1]
    same, z = torch.eye(c).double(), (means * h[:, None]).sum(-1)
    noise = (h @ covariance * h).sum(-1)[:, None, None] * same / c
    return c**2 * (noise + (same / c - 1 / c**2) * z[:, :, None] * z[:, None])


def test_logit_covariance_is_that_of_whole_prompts():
    task = iccl.FixedTask([[1, 0, 2], [0, -1, 1], [2, 2, 0]], covariance=COVARIANCE)
    summary = task.sample(prompts=100_000, prompt_length=4).summarise()
    h = torch.tensor([[0.5, -1.0, 0.3]]).double()
    z = 3 * summary.sums / 4 @ h[0]
    expected = logit_covariance(task.means[None], h, COVARIANCE)[0]
    assert torch.allclose(4 * z.T.cov(), expected, atol=0.03 * float(expected.max()))


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_correction_is_a_newton_step_on_the_penalised_limit_loss(classes):
    tasks = iccl.GaussianMixtures(3, classes, COVARIANCE)
    (means, q), basis = drawn(tasks, 500), eigenspaces(COVARIANCE)

    def parts(theta):
        h = q @ (COVARIANCE.inverse() + (theta[:, None, None] * basis).sum(0)).T
        z = (means * h[:, None]).sum(-1)
        p = z.softmax(-1)
        J = p.diag_embed() - p[:, :, None] * p[:, None]
        return z.logsumexp(-1).mean(), (J * logit_covariance(means, h, COVARIANCE)).sum() / 1000

    zero = torch.zeros(3).double()
    H = torch.autograd.functional.hessian(lambda t: parts(t)[0], zero)
    push = torch.autograd.functional.jacobian(lambda t: parts(t)[1], zero)
    expected = -(torch.linalg.solve(H, push)[:, None, None] * basis).sum(0)
    assert torch.allclose(first_order_correction(tasks, draws=500).matrix, expected)


def test_two_classes_solve_the_binary_equation():
    tasks = iccl.GaussianMixtures(3, 2, COVARIANCE)
    G = first_order_correction(tasks, draws=500).matrix
    means, q = drawn(tasks, 500)
    mu, u, v = means[:, 1] - means[:, 0], means.sum(1), q @ COVARIANCE.inverse()

    def dot(x, y):
        return (x * y).sum(-1, keepdim=True)

    p = dot(mu, v).sigmoid()
    first, second = p * (1 - p), p * (1 - p) * (1 - 2 * p)
    left = (first * dot(mu @ G, q) * mu).T @ q
    w = 4 * dot(q, v) + dot(u, v) ** 2
    right = -(first * (4 * q + dot(u, v) * u) + second * w * mu / 2).T @ q
    basis = eigenspaces(COVARIANCE)
    assert torch.allclose((basis * left).sum((1, 2)), (basis * right).sum((1, 2)))


def test_standard_error_is_the_spread_over_seeds(monkeypatch):
    monkeypatch.setattr(asymptotics, "GROUPS", 20)
    tasks = iccl.GaussianMixtures(2, 3, [1, 3])
    found = [first_order_correction(tasks, draws=4000, seed=seed) for seed in range(30)]
    spread = torch.stack([one.matrix.diagonal() for one in found]).std(0)
    stated = torch.stack([one.stderr.diagonal() for one in found]).mean(0)
    assert ((spread / stated).log().abs() < 0.5).all()


@pytest.mark.parametrize(("dim", "noise"), [(2, 1), (5, 4), (5, 0.5), (12, 1)])
def test_quadrature_agrees_with_monte_carlo(dim, noise):
    found = first_order_correction(iccl.GaussianMixtures(dim, 2, [noise] * dim), draws=200_000)
    first, _ = two_class_expansion(dim=dim, noise=noise)
    assert abs(first / noise - found.matrix[0, 0]) < 5 * found.stderr[0, 0]


@pytest.mark.parametrize(("dim", "noise"), [(2, 0.05), (100, 0.05), (2, 1000), (100, 1000)])
def test_quadrature_has_converged_at_the_corners_of_its_range(dim, noise, monkeypatch):
    coarse, nodes = two_class_expansion(dim=dim, noise=noise), asymptotics._nodes
    monkeypatch.setattr(asymptotics, "_nodes", lambda count, end: nodes(2 * count, end))
    assert coarse == pytest.approx(two_class_expansion(dim=dim, noise=noise), rel=1e-3)


def test_second_term_is_that_of_the_loss_with_a_gaussian_logit():
    means, q = drawn(iccl.GaussianMixtures(3, 2, [4] * 3), 100_000)
    a = ((means[:, 1] - means[:, 0]) * q).sum(-1, keepdim=True) / 4
    w = (q * q).sum(-1, keepdim=True) + (means.sum(1) * q).sum(-1, keepdim=True) ** 2 / 16
    nodes, weights = map(torch.from_numpy, np.polynomial.hermite_e.hermegauss(5))

    def correction(N):
        z, beta = a + (w / N).sqrt() * nodes, 1.0
        for _ in range(4):
            p = (beta * z).sigmoid()
            beta -= ((p - a.sigmoid()) * z @ weights).sum() / (p * (1 - p) * z**2 @ weights).sum()
        return N * float(beta - 1)

    second = (correction(5000) - correction(10_000)) * 10_000
    assert second == pytest.approx(two_class_expansion(dim=3, noise=4)[1], rel=0.08)


def test_leading_error_of_two_classes_is_the_folded_normal():
    means = torch.tensor([[1.0, 0.0, 2.0], [0.3, 1.0, -0.5]]).double()
    norms = (means @ COVARIANCE.inverse() * means).sum(-1, keepdim=True).sqrt()
    means, q = means / norms, torch.tensor([0.4, -1.0, 2.0]).double()
    W = 1.9 * COVARIANCE.inverse() + 0.05 * torch.ones(3, 3).triu()
    mu, u, Wq = means[1] - means[0], means.sum(0), W @ q
    a = mu @ COVARIANCE.inverse() @ q
    b, v = mu @ Wq / 2 - a, math.sqrt((Wq @ COVARIANCE @ Wq + (u @ Wq) ** 2 / 4) / 900)
    expected = float(a.sigmoid() * (-a).sigmoid()) * foldnorm.mean(abs(float(b)) / v, scale=v)
    task = iccl.FixedTask(means, covariance=COVARIANCE, query=q)
    found = leading_error(W, task, prompt_length=900, draws=2)
    assert (found.mean, found.stderr) == pytest.approx((expected, 0))


@pytest.mark.parametrize("classes", [2, 6])
@pytest.mark.parametrize("length", [10**6, 10**12])
def test_leading_error_agrees_with_simulation(classes, length):
    tasks = iccl.GaussianMixtures(3, classes, COVARIANCE)
    W = classes * COVARIANCE.inverse() + 0.002 * torch.ones(3, 3).triu()
    model = iccl.OneLayerTransformer(dim=3, classes=classes, weight=W)
    measured = iccl.inference_error(model, tasks, prompt_length=length, prompts=50_000)
    formula = leading_error(W, tasks, prompt_length=length, draws=50_000)
    assert abs(measured.mean - formula.mean) < 5 * math.hypot(measured.stderr, formula.stderr)


def test_a_leading_error_that_few_draws_carry_gets_more_draws_or_a_wide_bar(monkeypatch):
    monkeypatch.setattr(asymptotics, "SAMPLE", 300)
    tasks, W = iccl.GaussianMixtures(20, 2), 2 * torch.eye(20)
    truth, few, grown = (
        leading_error(W, tasks, prompt_length=10**8, draws=draws) for draws in (30_000, 300, None)
    )
    assert few.stderr >= 1 / 300
    assert abs(grown.mean - truth.mean) < 5 * grown.stderr < grown.mean


def test_a_zero_query_has_no_error():
    task = iccl.FixedTask([[1, 0], [0, 1]], query=[0, 0])
    assert leading_error(torch.eye(2), task, prompt_length=5, draws=2).mean == 0


@pytest.mark.parametrize("classes", [2, 4])
def test_training_on_long_prompts_finds_the_first_order_correction(classes):
    tasks, N = iccl.GaussianMixtures(3, classes, COVARIANCE), 10**7
    G = trained_correction(tasks, prompt_length=N, prompts=40_000)
    G1 = first_order_correction(tasks, draws=40_000)
    assert ((N * G.matrix - G1.matrix).abs() < 5 * G1.stderr.hypot(N * G.stderr)).all()
    assert G.entry(0, 1) == iccl.Estimate(float(G.matrix[0, 1]), float(G.stderr[0, 1]))
    assert G.entry(0, 0).stderr < -G.entry(0, 0).mean / 10


def test_a_sample_fitted_in_parts_states_its_spread_over_seeds(monkeypatch):
    monkeypatch.setattr(asymptotics, "MOST_ROWS", 2000)  # four parts
    tasks = iccl.GaussianMixtures(2, 2)
    found = [
        trained_correction(tasks, prompt_length=50, prompts=4000, seed=seed).entry(0, 0)
        for seed in range(30)
    ]
    spread, stated = np.std([G.mean for G in found]), np.mean([G.stderr for G in found])
    assert abs(math.log(spread / stated)) < 0.4


def test_trained_correction_agrees_with_one_plain_fit(monkeypatch):
    monkeypatch.setattr(asymptotics, "MOST_ROWS", 50_000)
    tasks, N = iccl.GaussianMixtures(2, 2, [[2, 1], [1, 2]]), 1000
    run = iccl.train(tasks, prompt_length=N, method="newton", use_symmetry=True, prompts=200_000)
    for prompts in (3000, 50_000):  # one part, and two
        G = trained_correction(tasks, prompt_length=N, seed=1, prompts=prompts)
        gap = G.matrix - (run.weight / 2 - tasks.covariance.inverse())
        assert (gap.abs() < 5 * G.stderr.hypot(run.weight_stderr / 2)).all()


PAPER, UNEQUAL = iccl.GaussianMixtures(2, 2), iccl.UnequalNorms(2, 2)
LOPSIDED = iccl.FixedTask([[1, 0], [0, 1]], priors=[0.9, 0.1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: first_order_correction(UNEQUAL), "tasks=UnequalNorms"),
        (lambda: first_order_correction(PAPER, draws=10), "draws=10"),
        (lambda: first_order_correction(iccl.GaussianMixtures(400, 2), draws=100), "in doubt"),
        (lambda: first_order_correction(iccl.GaussianMixtures(20, 2), draws=300), "in doubt"),
        (lambda: trained_correction(UNEQUAL, prompt_length=9), "tasks=UnequalNorms"),
        (lambda: trained_correction(PAPER, prompt_length=0), "prompt_length=0"),
        (lambda: trained_correction(PAPER, prompt_length=9, prompts=0), "prompts=0"),
        (lambda: trained_correction(PAPER, prompt_length=9, prompts=1e5), "prompts=100000.0"),
        (lambda: trained_correction(PAPER, prompt_length=9, seed=-1), "seed=-1"),
        (lambda: two_class_expansion(dim=1), "dim=1"),
        (lambda: two_class_expansion(dim=5, noise=0), "noise=0"),
        (lambda: leading_error(torch.eye(2), UNEQUAL, prompt_length=9), "tasks=UnequalNorms"),
        (lambda: leading_error(torch.eye(2), LOPSIDED, prompt_length=9), "priors"),
        (lambda: leading_error(torch.eye(3), PAPER, prompt_length=9), "weight has shape"),
        (lambda: leading_error(torch.eye(2), PAPER, prompt_length=0), "prompt_length=0"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
