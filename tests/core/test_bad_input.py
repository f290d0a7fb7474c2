import math
from types import SimpleNamespace

import pytest
import torch

import iccl

TASKS = iccl.GaussianMixtures(dim=2, classes=3)
MODEL = iccl.OneLayerTransformer(dim=2, classes=3)
X, Y, Q = [[[0, 1], [1, 0]]], [[0, 1]], [[[1, 1]]]


def train(**options):
    return iccl.train(TASKS, **{"prompt_length": 10} | options)


def error(predictor, **options):
    return iccl.inference_error(predictor, TASKS, **{"prompt_length": 5, "prompts": 9} | options)


CASES = {
    r"classes=1 .* 2 or more": lambda: iccl.GaussianMixtures(2, 1),
    r"dim=2.5 is not an integer": lambda: iccl.GaussianMixtures(2.5, 2),
    r"dim=True": lambda: iccl.GaussianMixtures(True, 2),
    r"covariance=\[1.0, 0.0\] is not positive": lambda: iccl.GaussianMixtures(2, 2, [1, 0]),
    r"least eigenvalue -1": lambda: iccl.GaussianMixtures(2, 2, [[1, 2], [2, 1]]),
    r"covariance=.* not symmetric": lambda: iccl.GaussianMixtures(2, 2, [[1, 0.5], [0, 1]]),
    r"shape \(3,\); pass 2 variances": lambda: iccl.GaussianMixtures(2, 2, [1, 2, 3]),
    r"covariance=2.0 has shape \(\)": lambda: iccl.GaussianMixtures(2, 2, 2),
    r"covariance holds nan at \(1,\)": lambda: iccl.GaussianMixtures(2, 2, [1, math.nan]),
    r"covariance='big' is not": lambda: iccl.GaussianMixtures(2, 2, "big"),
    r"priors=\[0.5, 0.6\]": lambda: iccl.FixedTask([[0], [1]], priors=[0.5, 0.6]),
    r"prompt_length=0 .* 1 or more": lambda: TASKS.sample(prompts=1, prompt_length=0),
    r"prompt_length=-1": lambda: TASKS.sample_summary(prompts=1, prompt_length=-1),
    r"seed=-1": lambda: TASKS.sample(prompts=1, prompt_length=1, seed=-1),
    r"limit here .* sample_summary": lambda: TASKS.sample(prompts=10**7, prompt_length=10**7),
    r"prompts=10+ needs .*mini-batch": lambda: train(prompts=10**13),
    r"dim=10000000 needs": lambda: iccl.GaussianMixtures(10**7, 2),
    r"dim=60 .* use_symmetry": lambda: iccl.train(
        iccl.GaussianMixtures(60, 2), prompt_length=9, steps=1
    ),
    r"examples has shape \(2, 2\)": lambda: MODEL(X[0], Y, Q),
    r"queries has shape \(1, 1, 3\).*dim=2": lambda: MODEL(X, Y, [[[1, 1, 1]]]),
    r"examples holds inf": lambda: MODEL([[[0, 1], [math.inf, 0]]], Y, Q),
    r"examples=.* not a rectangular": lambda: MODEL([[[0, 1], [1]]], Y, Q),
    r"labels holds -1; .* 0 to 2": lambda: MODEL(X, [[-1, 1]], Q),
    r"labels holds 0.5": lambda: MODEL(X, [[0.5, 1]], Q),
    r"weight has shape": lambda: iccl.OneLayerTransformer(dim=2, classes=2, weight=[1, 2]),
    r"embedding='binary'": lambda: iccl.LinearAttention(dim=2, classes=3, embedding="binary"),
    r"method='sgd' is unknown": lambda: train(method="sgd"),
    r"step_size=0 ": lambda: train(step_size=0),
    r"step_size=nan": lambda: train(step_size=math.nan),
    r"method='newton' takes no": lambda: train(method="newton", steps=3),
    r"use_symmetry=True is for": lambda: train(method="mini-batch", use_symmetry=True),
    r"device='nowhere'": lambda: train(device="nowhere"),
    r"optimizer is a SGD; pass a function": lambda: train(
        optimizer=torch.optim.SGD(MODEL.parameters())
    ),
    r"has nothing to train": lambda: train(model=iccl.LDA(classes=3)),
    r"tasks=None is not a task distribution": lambda: iccl.train(None, prompt_length=5),
    r"classes=2.* classes=3": lambda: error(iccl.LDA(classes=2)),
    r"is not a predictor": lambda: error("lda"),
    r"return logits.softmax": lambda: error(lambda x, y, q: torch.ones(len(x), 1, 3)),
    r"output has shape \(9, 3\)": lambda: error(lambda x, y, q: torch.ones(len(x), 3) / 3),
    r"no single number": lambda: train(loss=lambda logits, target: logits - target, steps=1),
    r"Hessian overflows": lambda: iccl.train(iccl.GaussianMixtures(1, 2, [1e200]), prompt_length=5),
    r"dim=9000000 needs": lambda: iccl.OneLayerTransformer(dim=9 * 10**6, classes=2),
    r"parameters prompts, prompt_length, seed": lambda: iccl.train(
        SimpleNamespace(sample=lambda n, length: None), prompt_length=5
    ),
    r"tuple with no queries": lambda: iccl.predict(MODEL, (X, Y, Q)),
    r"posterior is not probabilities": lambda: iccl.Prompts(
        examples=X, labels=Y, queries=Q, query_labels=[[0]], posterior=[[[-1, 3]]]
    ),
    r"prompts=1 ": lambda: error(MODEL, prompts=1),
}


@pytest.mark.parametrize("message", CASES)
def test_the_error_names_the_cause(message):
    with pytest.raises((ValueError, TypeError), match=message):
        CASES[message]()
