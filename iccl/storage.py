"""Models on disk, as safetensors with a format version. Nothing is pickled."""

import importlib
import inspect
import json
import math
import os
import warnings
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.parameter import is_lazy

import iccl
from iccl._files import as_path, check_format, checksum, write_atomically
from iccl._modules import independent_copy, inherit, provenance, take_over_centring, unwrapped
from iccl._tensor_files import digest_of, pack, unpack

FORMAT = 1
_COMPILED = "torch._dynamo.eval_frame:OptimizedModule"  # the wrapper that torch.compile returns


class Unreadable(ValueError):
    """A file is damaged, or is not a saved model."""


@cache
def version_of(library: str) -> str:
    """A library's version when it was first asked for, since an upgrade needs a new process."""
    return metadata.version(library)


def library_versions() -> dict[str, str]:
    """The versions that a stored result depends on."""
    return {"iccl": iccl.__version__, "torch": version_of("torch"), "numpy": version_of("numpy")}


def save(
    model: nn.Module, path: str | os.PathLike[str], *, notes: Mapping[str, Any] | None = None
) -> None:
    """Write a torch module's weights, whole or not at all.

    Args:
        model: One of this package's models, or a module of your own.
        path: The file, usually ``NAME.safetensors``. Only a saved model is replaced.
        notes: Anything that JSON can hold, such as the seed; :func:`describe` reads it back.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"model is a {type(model).__name__}; pass a torch module, such as run.model."
        )
    path, model = as_path(path), unwrapped(model)
    _check_replaceable(path)
    tensors, extra_state = _state(model)
    if broken := not_finite(model):
        raise ValueError(
            f"The model's weights hold NaN or infinity, first in {broken[0]}; train it again, "
            "with a smaller step."
        )
    configs = _configs(model)
    header = {
        "format": FORMAT,
        "model": _kind(model),
        "config": configs.pop("", None),
        "versions": library_versions(),
        "notes": _as_json(dict(notes or {})),
        "sha256": digest_of(tensors),
        "inner_configs": configs,
        "attributes": _attributes(model),
        "layout": _layout(tensors),
    }
    if extra_state:
        header["extra_state"] = extra_state
    if provenance(model):
        header["provenance"] = _as_json(provenance(model))
    header["header_sha256"] = checksum(header)
    write_atomically(path, safetensors.torch.save(tensors, {"iccl": json.dumps(header)}))


def _check_replaceable(path: Path) -> None:
    """Only a saved model may be replaced, or an empty file such as ``tempfile`` makes."""
    if path.is_dir() or not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    try:
        notes = _header(path).get("notes", {})
    except (FileNotFoundError, Unreadable):
        raise FileExistsError(
            f"{path} is not a saved model and would be replaced; name another file, or delete it."
        ) from None
    if "cell_seed" in notes and path.stem == notes.get("id"):
        raise FileExistsError(f"{path} holds the weights of a sweep's cell; name another file.")


def _state(model: nn.Module) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Copies of the model's tensors, and as JSON whatever else ``get_extra_state`` has given."""
    tensors, others = {}, {}
    for key, value in model.state_dict().items():
        name = _uncompiled(key)
        if not isinstance(value, Tensor):
            others[name] = value
        elif is_lazy(value):
            raise ValueError(f"{name} is lazy and has no values yet; call the model once first.")
        elif value.layout != torch.strided or value.is_quantized or value.is_meta:
            raise TypeError(
                f"{name} is not a dense tensor of numbers; convert it, or use torch.save."
            )
        else:
            tensors[name] = value.detach().cpu().contiguous().clone()
    extra_state = {}
    for name, value in others.items():
        try:
            extra_state[name] = pack(value, tensors)
        except TypeError as error:
            raise TypeError(f"{name} cannot be saved. {error}") from None
    return tensors, extra_state


def not_finite(model: nn.Module) -> list[str]:
    """The tensors that show divergence: any with NaN, and those that training made infinite.

    A constant may be infinite on purpose, as an attention mask is.
    """
    found = []
    for name, held in model.state_dict(keep_vars=True).items():
        if isinstance(held, Tensor) and not is_lazy(held) and held.layout == torch.strided:
            is_trained = held.requires_grad or name.endswith(("running_mean", "running_var"))
            if held.isnan().any() or (is_trained and held.isinf().any()):
                found.append(name)
    return found


def _uncompiled(name: str) -> str:
    """The name that a tensor or a part has when nothing is compiled."""
    return ".".join(word for word in name.split(".") if word != "_orig_mod")


def _parts(model: nn.Module) -> dict[str, Any]:
    """The model's parts by name, with each compiled one unwrapped. The whole is named ""."""
    return {_uncompiled(name): part for name, part in model.named_modules()}


def _kind(model: nn.Module) -> str:
    """A model of ours names its public class, which outlives any move between files."""
    cls = (model.cls_to_become if isinstance(model, LazyModuleMixin) else None) or type(model)
    return vars(cls).get("stored_as") or f"{cls.__module__}:{cls.__qualname__}"


def _configs(model: nn.Module) -> dict[str, Any]:
    """The config of each part that is one of our models or a subclass."""
    ours = {name: part for name, part in _parts(model).items() if hasattr(part, "stored_as")}
    return _as_json({name: part.config() for name, part in ours.items()})


def _attributes(model: nn.Module) -> dict[str, Any]:
    """Each part's class and hooks, and the plain arguments that it keeps under their own names."""
    found: dict[str, Any] = {}
    for name, part in _parts(model).items():
        if isinstance(part, LazyModuleMixin):  # its class and sizes change when it is first called
            continue
        arguments = _arguments(type(part)) - {"seed"}
        own = {k: v for k, v in vars(part).items() if k in arguments and _is_simple(v)}
        own["class"] = type(part).__name__
        own["forward hooks"] = len(part._forward_hooks) + len(part._forward_pre_hooks)
        found |= {f"{name}.{key}".lstrip("."): value for key, value in own.items()}
    return _as_json(found)


def _arguments(cls: type) -> set[str]:
    """The names that the constructors of `cls` and of its parents take."""
    names: set[str] = set()
    for parent in cls.__mro__:
        if inspect.isfunction(constructor := vars(parent).get("__init__")):
            names.update(inspect.signature(constructor).parameters)
    return names


def _is_simple(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_simple, value))
    if isinstance(value, float):
        return not math.isnan(value)
    return value is None or isinstance(value, int | str)


def _layout(tensors: Mapping[str, Tensor]) -> str:
    """The SHA-256 of the names, types and shapes, which say how the bytes are to be read."""
    return checksum({name: [str(t.dtype), *t.shape] for name, t in tensors.items()})


def _as_json(value: Any) -> Any:
    """`value` as it will be read back."""
    return json.loads(json.dumps(value, default=_plain))


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"notes holds {value!r}; pass numbers, text, arrays, lists and dicts.")
    return value.tolist()


def describe(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A saved model's ``format``, ``model``, ``config``, ``versions``, ``notes`` and ``sha256``.

    `path` is a file that :func:`save` wrote.
    """
    header = _header(as_path(path))
    sealed = {key: value for key, value in header.items() if key != "header_sha256"}
    if "header_sha256" in header and header["header_sha256"] != checksum(sealed):
        raise ValueError(f"{path} has a damaged header, which fails its checksum; copy it again.")
    return header


def _header(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file; pass the path of a saved model.")
    try:
        with safetensors.safe_open(os.fspath(path), "pt") as file:
            header = json.loads((file.metadata() or {})["iccl"])
        found_format = int(header["format"])
    except safetensors.SafetensorError as error:
        raise Unreadable(
            f"{path} is truncated or is not a safetensors file ({error}); copy or save it again."
        ) from None
    except (KeyError, TypeError, ValueError):
        raise Unreadable(f"{path} has no iccl header; pass a file that iccl wrote.") from None
    check_format(path, found_format, FORMAT)
    return header


def load(path: str | os.PathLike[str], *, model: nn.Module | None = None) -> nn.Module:
    """Read a model that :func:`save` wrote, onto the CPU.

    Args:
        path: The file.
        model: For a module of your own, an instance to copy and fill. A file never causes code
            from outside this package to be imported. Another class is refused, and so are other
            options for a model of ours. Any other difference that can be seen gives a warning.
    """
    if model is not None and not isinstance(model, nn.Module):
        raise TypeError(f"model={model!r} is not a torch module; pass an instance of one.")
    path = as_path(path)
    header = describe(path)
    model = _rebuild(path, header) if model is None else independent_copy(model).cpu()
    _check_model(path, header, model)
    tensors = safetensors.torch.load(path.read_bytes())  # opened by Python, so that a sweep sees it
    if any(tensor.isnan().any() for tensor in tensors.values()):
        raise ValueError(f"{path} is damaged: its weights hold NaN; copy or save it again.")
    sums = {"sha256": digest_of(tensors), "layout": _layout(tensors)}
    if any(header.get(key, found) != found for key, found in sums.items()):
        raise ValueError(f"{path} is damaged: its weights fail their checksum; copy it again.")
    try:
        _fill(model, tensors, header.get("extra_state", {}))
    except RuntimeError as error:
        raise ValueError(
            f"{path} does not fit the model; pass the one it was saved from. {error}"
        ) from None
    take_over_centring(unwrapped(model))  # the file alone says whether the model centres prompts
    provenance(model).clear()
    inherit(model, header.get("provenance", {}))
    if changes := _differences(header.get("attributes", {}), _attributes(model)):
        warnings.warn(
            f"{path} was saved from a model that may compute something else: {changes}. "
            "Pass model= built as that one was.",
            stacklevel=2,
        )
    return model


def _fill(model: nn.Module, tensors: dict[str, Tensor], extra_state: dict[str, Any]) -> None:
    """Load a file's state, in its own precision. Tied weights stay tied."""
    state: dict[str, Any] = {_uncompiled(name): tensor for name, tensor in tensors.items()}
    if extra_state:  # its own tensors are numbered
        state = {name: tensor for name, tensor in state.items() if not name.isdecimal()}
        state |= {name: unpack(value, tensors) for name, value in extra_state.items()}
    first_names: dict[int, str] = {}
    for key, held in model.state_dict(keep_vars=True).items():
        if _uncompiled(key) in state:
            state[key] = saved = state.pop(_uncompiled(key))
            if isinstance(held, Tensor) and isinstance(saved, Tensor):
                held.data = held.data.to(saved.dtype)
                first = first_names.setdefault(id(held), key)
                if first != key and not torch.equal(state[first], saved):
                    raise RuntimeError(f"The model ties {key} to {first}, and the file does not.")
    model.load_state_dict(state)


def _check_model(path: Path, header: dict[str, Any], model: nn.Module) -> None:
    """Refuse another class or config: the weights might fit, and would mean something else."""
    saved, given = str(header.get("model")), _kind(unwrapped(model))
    if saved != _COMPILED and not _same_class(saved, given):
        raise ValueError(
            f"{path} holds a {saved} and model is a {given}; pass the class it was saved from. To "
            "move weights between classes, use load_state_dict(safetensors.torch.load_file(path))."
        )
    configs = header.get("inner_configs", {}) | {"": header.get("config") or {}}
    for name, config in _configs(model).items():
        if changes := _differences(configs.get(name, {}), config):
            raise ValueError(
                f"{path} does not fit {name or 'the model'}: {changes}; build it as it was saved."
            )


def _same_class(*kinds: str) -> bool:
    """A class may have moved within iccl, between a notebook and a file, or with its file."""
    names = {kind.replace(":", ".").rpartition(".")[2] for kind in kinds}
    modules = [kind.partition(":")[0].split(".") for kind in kinds]
    homes = {"iccl" if module[0] == "iccl" else module[-1] for module in modules}
    if "iccl" not in homes:
        homes -= {"__main__", "__mp_main__"}
    return len(names) == 1 and len(homes) <= 1


def _differences(saved: Mapping[str, Any], given: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{key} was {value!r} and is {given[key]!r}"
        for key, value in saved.items()
        if given.get(key, value) != value
    )


def _rebuild(path: Path, header: dict[str, Any]) -> nn.Module:
    kind = str(header.get("model"))
    module, _, name = kind.partition(":")
    if module.split(".")[0] != "iccl" or header.get("config") is None:
        raise ValueError(f"{path} holds a {kind}; build one and call iccl.load(path, model=it).")
    try:
        cls: Any = getattr(importlib.import_module(module), name, None)
    except ImportError:
        cls = None
    if getattr(cls, "stored_as", None) != kind:
        raise ValueError(f"{path} holds a {kind}, which this iccl does not have; upgrade iccl.")
    try:
        return cls(**header["config"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} has a damaged header ({error}); copy or save it again.") from None
