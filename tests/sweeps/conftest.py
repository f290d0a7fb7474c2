import sys

import pytest

import iccl

# A user's module. Files in the folder steer it, so that a test need not edit its code.
MODULE = """
import os
import time
from pathlib import Path

import numpy as np
import torch

import iccl
from iccl.sweeps import Outcome

HERE = Path(__file__).parent


class Law:
    def __init__(self, size: int = 2):
        self.paper = iccl.GaussianMixtures(size, 2)

    def sample(self, **options):
        return self.paper.sample(**options)


class Net(torch.nn.Module):
    def __init__(self, dim, classes, dropout: float = 0.0, longest: int = 100):
        super().__init__()
        self.classes, self.longest = classes, longest
        self.map = torch.nn.Sequential(torch.nn.Dropout(dropout), torch.nn.Linear(dim, dim))

    def forward(self, examples, labels, queries):
        if examples.shape[1] > self.longest:
            raise ValueError("too long")
        if self.training:
            with open(HERE / "steps", "a") as file:
                file.write(".")
                if (HERE / "interrupt").exists() and file.tell() > 15:
                    raise KeyboardInterrupt
        y = torch.nn.functional.one_hot(labels, self.classes).to(examples)
        return (self.map(queries) @ (examples.mT @ y) / y.shape[1]).softmax(-1)


def probe(x, seed):
    with open(HERE / "calls", "a") as file:
        file.write(f"{x}\\n")
    if (HERE / f"fail-{x}").exists():
        raise RuntimeError(f"no luck with {x}")
    if (HERE / f"crash-{x}").exists():
        os._exit(9)
    if (HERE / f"wait-{x}").exists():
        (HERE / f"waiting-{x}").write_text(str(os.getpid()))
        time.sleep(120)
    return {"given": seed, "draw": torch.rand(()), "legacy": np.random.rand(), "x": x}


def regress(seed, train, slope: float = 2.0):
    model = torch.nn.Linear(1, 1, bias=False)
    x = torch.linspace(-1, 1, 9)[:, None]
    history, _ = iccl.training.descent.optimise(
        model,
        lambda t: (model(x) - slope * x).square().mean(),
        steps=train.steps,
        optimizer=train.optimizer,
        scheduler=train.scheduler,
    )
    rows = [{"fit": model.weight.item(), "mean": iccl.Estimate(1.0, 0.5)}]
    return Outcome(rows=rows, model=model, loss=history.loss)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with the user's module `mine` in it."""
    (tmp_path / "mine.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    sys.modules.pop("mine", None)


@pytest.fixture
def checkpoint_every_ten(monkeypatch):
    """Unfinished cells keep every tenth step, in place of every hundredth."""
    monkeypatch.setitem(iccl.Checkpoint.__init__.__kwdefaults__, "every", 10)


@pytest.fixture
def calls(folder):
    """The values that `mine:probe` has been called with since this was last asked."""

    def taken():
        file = folder / "calls"
        found = file.read_text().split() if file.exists() else []
        file.unlink(missing_ok=True)
        return sorted(found)

    return taken


@pytest.fixture
def small():
    return {
        "tasks": {"dim": 2, "classes": 2},
        "model": "OneLayerTransformer",
        "train": {"prompt_length": 8, "steps": 3, "prompts": 4, "queries": 2},
        "test": {"prompts": 10, "queries": 2},
    }
