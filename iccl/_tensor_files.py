"""Saved models and checkpoints are safetensors files with a JSON header. Both need these."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor


def digest_of(tensors: Mapping[str, Tensor]) -> str:
    """The SHA-256 of the tensors' bytes, in the order of their names."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def pack(value: Any, tensors: dict[str, Tensor]) -> Any:
    """`value` as JSON, with its tensors moved to `tensors`."""
    if isinstance(value, Tensor):
        name = str(len(tensors))
        tensors[name] = value.detach().cpu().contiguous().clone()
        return {"tensor": name}
    if isinstance(value, dict):
        return {"dict": [[pack(k, tensors), pack(v, tensors)] for k, v in value.items()]}
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [pack(v, tensors) for v in value]}
    if isinstance(value, np.ndarray | np.generic):
        return {"numpy": [value.tolist(), value.dtype.name]}
    if value is None or isinstance(value, int | float | str):
        return value
    raise TypeError(
        f"The state of the model or optimiser holds a {type(value).__name__}, which a file "
        "cannot; keep it as tensors, numbers, text, lists and dicts."
    )


def unpack(value: Any, tensors: Mapping[str, Tensor]) -> Any:
    """The value that :func:`pack` was given."""
    if not isinstance(value, dict):
        return value
    ((kind, held),) = value.items()
    if kind == "tensor":
        return tensors[held]
    if kind == "numpy":
        return np.array(*held)[()]
    if kind == "dict":
        return {unpack(k, tensors): unpack(v, tensors) for k, v in held}
    return {"list": list, "tuple": tuple}[kind](unpack(v, tensors) for v in held)
