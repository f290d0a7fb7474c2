"""A user's torch module: a copy that owes the original nothing, and what training noted on it."""

import copy
import gc
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from types import CellType, FunctionType, ModuleType
from typing import Any, TypeVar

from torch import Tensor, nn

from iccl import _checks as check

Model = TypeVar("Model", bound=nn.Module)
Hook = Callable[[Tensor], Any]


def unwrapped(model: nn.Module) -> nn.Module:
    """The module that was given to ``torch.compile``, or else `model` itself."""
    return model.get_submodule("_orig_mod") if "_orig_mod" in model._modules else model


def provenance(model: nn.Module) -> dict[str, Any]:
    """What training has noted on `model`, as JSON. Copies, and ``iccl.save``, carry it along."""
    return vars(unwrapped(model)).setdefault("_iccl_provenance", {})


def inherit(model: nn.Module, notes: Mapping[str, Any]) -> None:
    """Add to a model's provenance, and have it centre its prompts if it was trained on such."""
    provenance(model).update(notes)
    inner = unwrapped(model)
    if notes.get("centre") and _centre not in inner._forward_pre_hooks.values():
        inner.register_forward_pre_hook(_centre, prepend=True, with_kwargs=True)


def take_over_centring(model: object) -> bool:
    """Stop `model` centring its prompts, and say whether it did: its caller must now do so."""
    if isinstance(model, nn.Module):
        for key, hook in model._forward_pre_hooks.items():
            if hook is _centre:
                del model._forward_pre_hooks[key], model._forward_pre_hooks_with_kwargs[key]
                return True
    return False


def _centre(model: nn.Module, args: Any, kwargs: Any) -> tuple[Any, dict[str, Any]]:
    """Subtract the examples' mean from the examples and the queries."""
    call = inspect.signature(model.forward).bind(*args, **kwargs)
    examples, labels, queries, *others = call.args
    x = check.array("examples", examples, prompts=None, length=None, dim=None)
    q = check.array("queries", queries, prompts=len(x), queries=None, dim=x.shape[-1])
    mean = x.mean(1, keepdim=True)
    return (x - mean, labels, q - mean.to(q), *others), call.kwargs


def independent_copy(model: Model) -> Model:
    """A deep copy of `model` that computes with its own weights alone.

    ``copy.deepcopy`` refuses a tensor that a forward pass left behind, such as an attention map.
    It also shares functions, so that a lambda over ``self`` would go on using the original, and it
    drops a parameter's attributes and gradient hooks.
    """
    attached = [_attached_to(parameter) for parameter in model.parameters()]
    held = list(_held_by((model, attached)))
    parts = {id(part) for part in (*model.modules(), *model.parameters(), *model.buffers())}
    closures = [
        thing
        for thing in held
        if isinstance(thing, FunctionType) and not parts.isdisjoint(map(id, _held_by(thing)))
    ]
    copies: dict[int, Any] = {id(function): _blank_twin(function) for function in closures}
    for thing in held:
        if isinstance(thing, nn.UninitializedBuffer):
            copies[id(thing)] = nn.UninitializedBuffer(device=thing.device, dtype=thing.dtype)  # type: ignore[call-arg]
        elif isinstance(thing, Tensor) and not thing.is_leaf:
            copies[id(thing)] = thing.detach().clone()
    try:
        duplicate, attached = copy.deepcopy((model, attached), copies)
    except (TypeError, RuntimeError) as error:
        raise TypeError(
            f"{type(model).__name__} cannot be copied ({error}); keep that outside the module."
        ) from None
    for function in closures:
        _fill_twin(function, copies)
    for parameter, extras in zip(duplicate.parameters(), attached, strict=True):
        _attach(parameter, *extras)

    originals = {id(parameter): name for name, parameter in model.named_parameters()}
    for thing in _held_by(duplicate, with_globals=True):
        if id(thing) in originals:
            raise TypeError(
                f"A copy of {type(model).__name__} would still use the original's "
                f"{originals[id(thing)]}, which one of its functions reaches from outside; "
                "make that function a method, and reach the layer through self."
            )
    return duplicate


def _attached_to(parameter: Tensor) -> tuple[dict[str, Any], list[Hook], list[Hook]]:
    """A parameter's own attributes, and its hooks before and after a gradient is accumulated."""
    before, after = parameter._backward_hooks or {}, parameter._post_accumulate_grad_hooks or {}
    return vars(parameter), list(before.values()), list(after.values())


def _attach(
    parameter: Tensor, attributes: dict[str, Any], before: list[Hook], after: list[Hook]
) -> None:
    vars(parameter).update(attributes)
    if parameter.requires_grad:
        for hook in before:
            parameter.register_hook(hook)
        for hook in after:
            parameter.register_post_accumulate_grad_hook(hook)


def _held_by(owner: object, *, with_globals: bool = False) -> Iterator[object]:
    """All that `owner` refers to, short of classes and Python modules."""
    seen: dict[int, object] = {}
    waiting: list[Any] = [owner]
    while waiting:
        thing = waiting.pop()
        if id(thing) in seen or isinstance(thing, type | ModuleType):
            continue
        seen[id(thing)] = thing
        yield thing
        if isinstance(thing, FunctionType):
            waiting += [thing.__closure__, thing.__defaults__, thing.__kwdefaults__]
            if with_globals:
                named = map(thing.__globals__.get, thing.__code__.co_names)
                waiting += [value for value in named if isinstance(value, nn.Module | Tensor)]
        elif not isinstance(thing, Tensor):
            waiting += gc.get_referents(thing)


def _blank_twin(function: FunctionType) -> FunctionType:
    """A function with the same code, that has captured nothing yet."""
    cells = tuple(CellType() for _ in function.__closure__ or ())
    twin = FunctionType(function.__code__, function.__globals__, function.__name__, None, cells)
    vars(twin).update(vars(function))
    return twin


def _fill_twin(function: FunctionType, copies: dict[int, Any]) -> None:
    """Let a function's twin capture the copies. What is no part of the model stays shared."""

    def copied(value: Any) -> Any:
        return copies.get(id(value), value)

    twin = copied(function)
    twin.__defaults__ = tuple(map(copied, function.__defaults__ or ()))
    twin.__kwdefaults__ = {k: copied(v) for k, v in (function.__kwdefaults__ or {}).items()}
    for cell, blank in zip(function.__closure__ or (), twin.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that was never assigned
            blank.cell_contents = copied(cell.cell_contents)
