"""Every public boolean option refuses what is no boolean: Python would take "no" for true."""

import inspect
import pkgutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import iccl
from iccl import deep, figures
from iccl.papers import linear_block
from iccl.sweeps import Training

TASKS = iccl.GaussianMixtures(2, 2)
#: A good value for each argument that has no default.
REQUIRED = {
    **{"dim": 2, "classes": 2, "width": 2, "heads": 1, "prompt_length": 5, "steps": 1},
    **{"tasks": TASKS, "model": iccl.OneLayerTransformer(dim=2, classes=2), "predictors": {}},
    **{"X": np.eye(2), "x": [0, 1], "y": [0, 1], "axes": None, "lengths": [], "series": {}},
    **{"name": "n", "measured": 1, "relation": "=", "expected": 1, "runs": {}, "grid": {}},
    **{"loss_at": None, "optimizer": torch.optim.Adam, "tokens": None, "length": 1},
}


def switches():
    lines = (Path(__file__).parents[1] / "public.txt").read_text("utf-8").splitlines()
    names = [line.partition("(")[0] for line in lines if "(" in line]
    public = {name: pkgutil.resolve_name(name) for name in names if name != "iccl.Run"}  # a result
    public["SoftmaxBlock.forward"] = deep.SoftmaxBlock(width=2, heads=1).forward
    public["Panel.legend"] = figures.panel().legend
    for name, function in public.items():
        every = inspect.signature(function).parameters.values()
        named = [one for one in every if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
        needed = [one.name for one in named if one.default is one.empty]
        for one in named:
            if one.annotation in (bool, bool | None):
                call = partial(function, **{key: REQUIRED[key] for key in needed})
                yield pytest.param(call, one.name, id=f"{name}-{one.name}")


@pytest.mark.parametrize(("call", "option"), list(switches()))
def test_an_option_refuses_what_is_no_boolean(call, option):
    for value in ("no", 2):
        with pytest.raises(TypeError, match=f"{option}={value!r} is not a switch"):
            call(**{option: value})


def test_numpys_booleans_are_booleans():
    assert Training(mixed_precision=np.True_).mixed_precision


def test_a_model_that_was_saved_with_0_for_false_still_opens(tmp_path):
    block = linear_block.LinearTransformerBlock(dim=2, skip=0)
    iccl.save(block, tmp_path / "block.safetensors")
    assert not iccl.load(tmp_path / "block.safetensors").skip
