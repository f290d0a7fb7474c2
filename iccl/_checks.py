"""Check what a caller passes: its values, its size, and whether its methods are still ours."""

import inspect
import math
import numbers
import reprlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor, nn

ArrayLike = Any  # a nested list, a NumPy array or a tensor


def whole(name: str, value: Any, least: int = 1) -> int:
    """An integer that is at least `least`."""
    if isinstance(value, Tensor | np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        shown = reprlib.repr(value)
        raise TypeError(f"{name}={shown} is not an integer; pass an int of {least} or more.")
    if value < least:
        raise ValueError(f"{name}={value} is too small; pass {least} or more.")
    return int(value)


def _real(name: str, value: Any) -> float:
    if isinstance(value, Tensor | np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name}={reprlib.repr(value)} is not a number; pass a float.")
    return float(value)


def number(name: str, value: Any, low: float = 0, high: float = math.inf) -> float:
    """A finite number from `low` to `high`, both included."""
    found = _real(name, value)
    if not (math.isfinite(found) and low <= found <= high):
        wanted = f"of {low} or more" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name}={value} is out of range; pass a finite number {wanted}.")
    return found


def positive(name: str, value: Any) -> float:
    """A finite number above zero."""
    found = _real(name, value)
    if not 0 < found < math.inf:
        raise ValueError(f"{name}={value} is out of range; pass a finite number above 0.")
    return found


def choice(name: str, value: Any, options: Sequence[str]) -> str:
    """One of `options`."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name}={value!r} is unknown; pass one of {list(options)}.")
    return value


def instance(name: str, value: object, kind: type) -> None:
    """Refuse a `value` that is not a `kind`."""
    if not isinstance(value, kind):
        raise TypeError(f"{name} is a {type(value).__name__}; pass a {kind.__name__}.")


def device(value: str | torch.device, dtype: torch.dtype = torch.float32) -> torch.device:
    """A torch device that this machine has, and that has `dtype`: Apple's GPU lacks float64."""
    try:
        return torch.empty(0, device=value, dtype=dtype).device
    except (AssertionError, RuntimeError, ImportError, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"device={value!r} cannot be used ({reason}); pass 'cpu'.") from None


def accelerated(place: torch.device) -> bool:
    """Whether work is queued there, so that few large calls pay and reading a number stalls it."""
    return place.type != "cpu"


def _converted(name: str, value: ArrayLike) -> Tensor:
    try:
        found = np.array(value)
        if found.dtype == object:  # as from a DataFrame with nullable or mixed columns
            found = np.array(found.tolist())
        if found.dtype.kind in "biuf":
            kept = found.dtype in (np.float32, np.float64, np.int64)
            return torch.from_numpy(found if kept else found.astype(float))
    except (TypeError, ValueError, RuntimeError):
        pass
    raise TypeError(
        f"{name}={reprlib.repr(value)} is not a rectangular array of real numbers; "
        "pass a list, a NumPy array or a tensor."
    )


def _tensor(name: str, value: ArrayLike, axes: dict[str, int | None]) -> Tensor:
    """A real tensor with these axes, or with any if none is named."""
    is_real_tensor = isinstance(value, Tensor) and not value.is_complex()
    found = value if is_real_tensor else _converted(name, value)
    agrees = found.ndim == len(axes) and all(
        size > 0 and wanted in (None, size)
        for size, wanted in zip(found.shape, axes.values(), strict=True)
    )
    if axes and not agrees:
        wanted = ", ".join(
            axis if size is None else f"{axis}={size}" for axis, size in axes.items()
        )
        raise ValueError(
            f"{name} has shape {tuple(found.shape)}; pass shape ({wanted}), with no empty axis."
        )
    return found


def array(name: str, value: ArrayLike, /, **axes: int | None) -> Tensor:
    """A finite floating-point tensor with the named axes; a size of None is free."""
    found = _tensor(name, value, axes)
    if not found.is_floating_point():
        return found.double()
    if found.itemsize < 4:  # torch has no linear algebra in half precision
        found = found.float()
    if not math.isfinite(found.detach().sum()) and not found.isfinite().all():
        where = tuple((~found.isfinite()).nonzero()[0].tolist())
        raise ValueError(
            f"{name} holds {found[where].item()} at {where}; "
            "remove or replace NaN and infinite values."
        )
    return found


def own_copy(name: str, value: ArrayLike, /, **axes: int | None) -> Tensor:
    """A copy of such an `array`, in float64 on the CPU."""
    return array(name, value, **axes).detach().to("cpu", torch.float64, copy=True)


def labels(name: str, value: ArrayLike, classes: int, /, **axes: int | None) -> Tensor:
    """An integer tensor of labels from 0 to classes − 1."""
    found = _tensor(name, value, axes)
    codes = found.long()
    low, high = codes.aminmax()
    if int(low) < 0 or int(high) >= classes or (codes is not found and (codes != found).any()):
        bad = found[(codes < 0) | (codes >= classes) | (codes != found)][0].item()
        raise ValueError(f"{name} holds {bad:g}; number the classes 0 to {classes - 1}.")
    return codes


def probabilities(name: str, value: ArrayLike, /, **axes: int | None) -> Tensor:
    """An array that is not negative and sums to 1 over its last axis."""
    found = array(name, value, **axes)
    slack = 2e-2 if getattr(value, "dtype", None) is torch.bfloat16 else 1e-3
    if (found < 0).any() or ((found.sum(-1) - 1).abs() > slack).any():
        raise ValueError(
            f"{name} is not probabilities that sum to 1 over the last axis; "
            "if it is logits, return logits.softmax(-1)."
        )
    return found


def priors(name: str, value: ArrayLike, /, **axes: int | None) -> Tensor:
    """Two or more positive probabilities that sum to 1, in float64 on the CPU."""
    found = own_copy(name, value, **axes)
    if len(found) < 2 or found.min() <= 0 or abs(found.sum() - 1) > 1e-6:
        raise ValueError(
            f"{name}={reprlib.repr(found.tolist())} are no probabilities; "
            "pass two or more positive numbers that sum to 1."
        )
    return found / found.sum()


def covariance(value: ArrayLike | None, dim: int | None = None) -> Tensor:
    """A symmetric positive definite float64 matrix, from None, variances or a matrix."""
    if value is None and dim is not None:
        fits(f"dim={dim}", 3 * dim * dim, "use fewer dimensions")
        return torch.eye(dim, dtype=torch.float64)
    given = array("covariance", value).detach().cpu()
    shown = f"covariance={reprlib.repr(given[(slice(7),) * given.ndim].tolist())}"
    size = dim or (len(given) if given.ndim else 0)
    if size == 0 or given.shape not in ((size,), (size, size)):
        d = dim or "d"
        raise ValueError(
            f"{shown} has shape {tuple(given.shape)}; pass {d} variances or a {d}×{d} matrix."
        )
    fits(f"A covariance with dim={size}", 4 * size * size, "use fewer dimensions")
    matrix = given.double().diag() if given.ndim == 1 else given.double()
    scale = matrix.diagonal().abs().sqrt()
    if (
        (matrix - matrix.T).abs() > 1e-6 * torch.maximum(scale[:, None] * scale, matrix.abs())
    ).any():
        raise ValueError(f"{shown} is not symmetric; pass (A + A.T) / 2 if that is what you mean.")
    matrix = (matrix + matrix.T) / 2
    if torch.linalg.cholesky_ex(matrix).info:
        least = torch.linalg.eigvalsh(matrix)[0]
        raise ValueError(
            f"{shown} is not positive definite (least eigenvalue {least:.3g}); "
            "make every variance positive, or add a multiple of the identity."
        )
    return matrix


@cache
def memory_limit() -> int:
    """Bytes of memory: the machine's, or less under a container, as on Binder, or `ulimit`."""
    limit = psutil.virtual_memory().total
    for file in ("memory.max", "memory/memory.limit_in_bytes"):
        try:
            limit = min(limit, int(Path("/sys/fs/cgroup", file).read_text()))
        except (OSError, ValueError):
            continue
    if hasattr(psutil, "RLIMIT_AS") and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limit = min(limit, cap)
    return limit


def fits(request: str, floats: int, remedy: str) -> None:
    """Refuse a request that needs more float64 numbers than memory holds."""
    if 8 * floats > memory_limit():
        raise ValueError(
            f"{request} needs about {8 * floats / 1e9:,.1f} GB of memory and the limit here is "
            f"{memory_limit() / 1e9:,.1f} GB; {remedy}."
        )


#: Methods that say how an object is built or shown, and not what it computes.
_HARMLESS = {"__init__", "__repr__", "config", "extra_repr", "limit"}


def unchanged(thing: object, kind: type, *methods: str) -> bool:
    """Whether `thing` is a `kind` that still has these methods of it: by default, all of ours.

    A shortcut, such as a summary or a closed form, was written for the methods that its class had.
    It is taken only if no subclass, instance or hook has replaced one of them since.
    """
    if not isinstance(thing, kind):
        return False
    names = {*methods} or {
        name
        for cls in kind.__mro__
        if cls.__module__.startswith("iccl.")
        for name, member in vars(cls).items()
        if (inspect.isfunction(member) or isinstance(member, property)) and name not in _HARMLESS
    }
    if isinstance(thing, nn.Module) and "forward" in names:
        if thing._forward_hooks or thing._forward_pre_hooks:
            return False
        names.add("__call__")
    own = getattr(thing, "__dict__", {})
    return all(
        name not in own and getattr(type(thing), name, None) is getattr(kind, name, None)
        for name in names
    )


def stands_for(thing: object, shortcut: str, *methods: str) -> bool:
    """Whether `thing` has the attribute `shortcut`, and these methods as they were beside it."""
    if shortcut in getattr(thing, "__dict__", {}):
        return True
    author = next((cls for cls in type(thing).__mro__ if shortcut in vars(cls)), None)
    return author is not None and unchanged(thing, author, *methods)
