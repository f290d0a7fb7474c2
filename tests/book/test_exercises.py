"""The exercises that the pages check accept other routes, and agree with the package."""

import functools
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import expit, logsumexp, softmax
from sklearn import covariance as estimators

import iccl
from course import cases, master

MASTER = Path(__file__).parents[2] / "chapters" / "exercises" / "master.md"
close = functools.partial(np.testing.assert_allclose, rtol=1e-7, atol=1e-9)


@pytest.fixture(scope="module")
def checks():
    found = cases.generate(MASTER, master.read(MASTER), None)
    return {each[0]["function"]: each for _, each in found}


@pytest.fixture(scope="module")
def solutions():
    env = {}
    exec("\n".join(text for each in master.read(MASTER) for text in each.texts("code")), env)
    return env


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def draw_averages(means, covariance, counts, prompts, rng):
    examples = [
        rng.multivariate_normal(m, covariance, (n, prompts))
        for m, n in zip(means, counts, strict=True)
    ]
    return np.stack([each.mean(0) for each in examples], axis=1)


def softmax_logit(x, y, W, q):
    keys, values, query = (torch.tensor(each).double() for each in (x, y[:, None], [list(W @ q)]))
    return torch.nn.functional.scaled_dot_product_attention(query, keys, values, scale=1)


def key_query_gradients(K, Q, p, q, target):
    def loss(K, Q):
        z = p @ K.T @ Q @ q
        return -target * np.log(expit(z)) - (1 - target) * np.log(expit(-z))

    nudges = 1e-6 * np.eye(K.size).reshape(*K.shape, *K.shape)
    for_K = [[(loss(K + E, Q) - loss(K - E, Q)) / 2e-6 for E in row] for row in nudges]
    for_Q = [[(loss(K, Q + E) - loss(K, Q - E)) / 2e-6 for E in row] for row in nudges]
    return for_K, for_Q


def curvature_along(S, q, W, V):
    logits = [S @ (W + t * V) @ q for t in (-1e-4, 0, 1e-4)]
    return np.diff([logsumexp(z) - z[0] for z in logits], 2) / 1e-8


def logit_error(means, covariance, W, q, M):
    votes = np.array([-means[0], means[1]]) @ W @ q  # the mean vote of each class
    variance = votes.var() + q @ W.T @ covariance @ W @ q
    distances = [(q - mean) @ np.linalg.inv(covariance) @ (q - mean) for mean in means]
    return votes.mean() - (distances[0] - distances[1]) / 2, (variance / M) ** 0.5


def shrunk_covariance(x, labels, c, amount):
    scatter = sum(sum(labels == k) * np.cov(x[labels == k].T, ddof=0) for k in range(c))
    return estimators.shrunk_covariance(scatter / (len(x) - c), amount)


def correction_size(W, covariance, c):
    return max(map(abs, np.linalg.solve(covariance, covariance @ W - c * np.eye(len(W))).flat)) / c


def counted_layer(counts, sums, q, W):
    logits = np.zeros(counts.shape)
    for prompt, k in np.argwhere(counts):
        logits[prompt, k] = sums[prompt, k] @ W @ q[prompt] / counts[prompt, k] / counts.shape[1]
    return logits


OTHER_ROUTES = [
    draw_averages,
    softmax_logit,
    key_query_gradients,
    curvature_along,
    logit_error,
    shrunk_covariance,
    correction_size,
    counted_layer,
]


def test_every_exercise_accepts_another_route(checks):
    answers = {answer.__name__: answer for answer in OTHER_ROUTES}
    assert answers.keys() == checks.keys()
    for name, each in checks.items():
        assert not any(cases.failure(answers, case) for case in each), name


def test_the_code_fits_a_phone():
    code = "\n".join(text for each in master.read(MASTER) for text in each.texts("code"))
    assert max(map(len, code.splitlines())) <= 72


def test_the_derivatives_against_the_package(solutions, rng):
    K, Q, V = rng.normal(size=(3, 2, 2))
    sample = iccl.GaussianMixtures(2, 2).sample_summary(prompts=1, prompt_length=9)
    S, q, W = sample.sums[0].numpy() / 9, sample.queries[0, 0].numpy(), K.T @ Q
    loss, target = iccl.Objective(sample), sample.posterior[0, 0, 1].item()
    gradient, hessian = loss.gradient(torch.tensor(W)).numpy(), loss.hessian(torch.tensor(W))
    found = solutions["key_query_gradients"](K, Q, S[1] - S[0], q, target)
    close(found, [Q @ gradient.T, K @ gradient])
    close(solutions["curvature_along"](S, q, W, V), V.ravel() @ hessian.numpy() @ V.ravel())


def test_the_bias_and_noise_against_the_package_s_prompts(solutions, rng):
    means, covariance = np.array([[2.0, 1], [1, 2]]), np.array([[1, 0.5], [0.5, 1]])
    W, q, prompts = rng.normal(size=(2, 2)), np.array([1, -0.4]), 20_000
    task = iccl.FixedTask(means, covariance=covariance, query=q)
    sample = task.sample_summary(prompts=prompts, prompt_length=10)
    answers = iccl.predict(iccl.OneLayerTransformer(dim=2, classes=2, weight=W), sample)
    misses = (answers.logit() - sample.posterior.logit())[:, 0, 1]
    b, v = solutions["logit_error"](means, covariance, W, q, 10)
    close([misses.mean(), misses.std()], [b, v], atol=5 * v / prompts**0.5)


def test_the_shrunk_covariance_is_that_of_the_package_s_lda(solutions, rng):
    x, labels, q = rng.normal(size=(8, 3)), np.arange(8) % 3, rng.normal(size=(4, 3))
    given = iccl.LDA(classes=3, covariance=solutions["shrunk_covariance"](x, labels, 3, 0.25))
    prompt = x[None], labels[None], q[None]
    close(given(*prompt), iccl.LDA(classes=3, shrinkage=0.25)(*prompt))


def test_on_equal_counts_the_counted_layer_is_the_package_s_layer(solutions, rng):
    x, q, W = rng.normal(size=(1, 6, 2)), rng.normal(size=(1, 2)), rng.normal(size=(2, 2))
    logits = solutions["counted_layer"](np.full((1, 3), 2), x[:, :3] + x[:, 3:], q, W)
    layer = iccl.LinearAttention(dim=2, classes=3, weight=W)
    close(softmax(logits), layer(x, [[0, 1, 2] * 2], q[None])[0].detach())
