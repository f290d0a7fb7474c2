import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import softmax

import iccl

FULL = [[2.0, 0.6, 0.1], [0.6, 1.0, -0.3], [0.1, -0.3, 0.5]]


def same_law(a, b):
    """Kolmogorov-Smirnov on each column, at a level that chance reaches once in a million."""
    a, b = a.flatten(1).numpy(), b.flatten(1).numpy()
    tests = (stats.ks_2samp(*pair, method="asymp") for pair in zip(a.T, b.T, strict=True))
    return all(test.pvalue > 1e-6 / a.shape[1] for test in tests)


def features(summary):
    """Statistics that also tie the sums to the counts, the means and the query."""
    noise = summary.sums - summary.counts[..., None] * summary.means
    centres = summary.sums / summary.counts.clamp(min=1)[..., None]
    scatter = summary.extras["squares"] - summary.sums[..., None] * centres[..., None, :]
    parts = [summary.counts, summary.sums, noise @ noise.mT, summary.sums @ summary.queries.mT]
    i, j = torch.triu_indices(summary.dim, summary.dim)  # the matrices are symmetric
    parts += [scatter[..., i, j], summary.extras["squares"][..., i, j]]
    parts.append(torch.linalg.eigvalsh(scatter))
    return torch.cat([part.flatten(1) for part in parts], 1).round(decimals=8)


@pytest.mark.parametrize("classes, length", [(2, 1), (3, 6), (2, 40)])
def test_the_two_samplers_have_one_law(classes, length):
    tasks = iccl.GaussianMixtures(dim=3, classes=classes, covariance=FULL)
    size = {"prompts": 8000, "prompt_length": length}
    whole = features(tasks.sample(**size, seed=0).summarise(extras=["squares"]))
    assert same_law(whole, features(tasks.sample_summary(**size, seed=1, extras=["squares"])))
    noisier = iccl.GaussianMixtures(dim=3, classes=classes, covariance=1.3 * np.array(FULL))
    assert not same_law(whole, features(noisier.sample_summary(**size, seed=1, extras=["squares"])))


def test_means_follow_the_construction_by_random_rotations():
    means = iccl.GaussianMixtures(3, 3, FULL).sample(prompts=8000, prompt_length=1).means
    values, axes = np.linalg.eigh(FULL)
    root = axes * values**0.5 @ axes.T
    first = np.random.default_rng(1).standard_normal((8000, 3, 1))
    turns = stats.ortho_group.rvs(3, size=8000, random_state=2)
    literal = torch.tensor(np.stack([first, root @ turns @ np.linalg.solve(root, first)], 1))[
        ..., 0
    ]
    assert same_law(means[:, :2], literal)
    assert same_law(means[:, :2] @ means[:, :2].mT, literal @ literal.mT)
    norms = (means @ torch.tensor(np.linalg.inv(FULL)) * means).sum(-1)
    torch.testing.assert_close(norms, norms[:, :1].expand(-1, 3))


def test_posterior_is_bayes_rule_from_scipy_densities():
    means, priors = [[0, 1, 2], [1, 0, 0]], [0.2, 0.8]
    batch = iccl.FixedTask(means, covariance=FULL, priors=priors).sample(
        prompts=1, prompt_length=1, queries=50
    )
    logs = [stats.multivariate_normal(mean, FULL).logpdf(batch.queries[0]) for mean in means]
    np.testing.assert_allclose(batch.posterior[0], softmax(np.array(logs).T + np.log(priors), 1))


def test_query_labels_are_calibrated_to_the_posterior():
    batch = iccl.GaussianMixtures(3, 3, FULL).sample_summary(prompts=50_000, prompt_length=1)
    chance = batch.posterior.gather(-1, batch.query_labels[..., None])[:, 0, 0]
    gap = iccl.Estimate.of(chance - batch.posterior[:, 0].square().sum(-1))
    assert abs(gap.mean) < 5 * gap.stderr


def test_a_fixed_query_is_used_and_its_labels_follow_the_posterior():
    batch = iccl.FixedTask([[-1], [1]], query=[0.5]).sample(prompts=20_000, prompt_length=1)
    assert (batch.queries == 0.5).all()
    share = iccl.Estimate.of(batch.query_labels[:, 0])
    assert abs(share.mean - 1 / (1 + np.exp(-1))) < 5 * share.stderr


def test_shapes_and_seeds():
    tasks = iccl.GaussianMixtures(dim=4, classes=2)
    a, b, other = (tasks.sample(prompts=5, prompt_length=7, queries=3, seed=s) for s in (1, 1, 2))
    assert a.examples.shape == (5, 7, 4) and a.posterior.shape == (5, 3, 2)
    assert a.examples.dtype == torch.float64
    assert torch.equal(a.examples, b.examples) and not torch.equal(a.examples, other.examples)
    huge = tasks.sample_summary(prompts=5, prompt_length=10**12, queries=3, seed=1)
    assert torch.equal(huge.queries, a.queries)
    torch.testing.assert_close(huge.sums / 10**12, a.means / 2, atol=1e-4, rtol=0)
