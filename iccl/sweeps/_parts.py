"""A task distribution, model or cell function with its options, checked against its signature."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from iccl.sweeps._imports import Importer, Target, label, target_of
from iccl.sweeps._values import canonical, check_keys, plain

# The arguments that the sweep itself passes, to an object that names them.
SUPPLIED = {
    "model": ("dim", "classes", "seed"),
    "cell": ("seed", "device", "tasks", "model", "train"),
}
_KINDS = {"int": "an integer", "float": "a number", "str": "text", "bool": "true or false"}


@dataclass(frozen=True)
class Part:
    """What to call and with what. `source` is a fingerprint, and `held` an object with no file."""

    target: Target
    options: dict[str, Any]
    defaults: dict[str, Any]
    parameters: tuple[str, ...]
    source: str | None
    held: Callable[..., Any] | None
    packages: frozenset[str]
    files: tuple[str, ...]

    def identity(self) -> dict[str, Any]:
        """The name and options, less defaults: spelling one out does not make a new cell."""
        return {"name": label(self.target)} | without_defaults(self.options, self.defaults)

    def settings(self, key: str) -> dict[str, Any]:
        """The name and every option, defaults included, as columns of a table."""
        options = self.defaults | self.options
        return {key: label(self.target)} | {f"{key}.{k}": v for k, v in options.items()}

    def texts(self) -> list[str]:
        """The text among the options and in the code that may name a file for a user's code."""
        values = (self.defaults | self.options).values()
        items = [item for value in values for item in (value if type(value) is list else [value])]
        return [item for item in [*items, *self.files] if isinstance(item, str) and self.source]

    def call(self, importer: Importer, **offered: Any) -> Any:
        """Call the object with its options, and with those of `offered` that it names."""
        function = self.held
        if function is None:
            function, source, *_ = importer.find(self.target)
            if source != self.source:
                raise ValueError(
                    f"The code of {self.target} is not what it was when the sweep began; "
                    "run the sweep again, with the same copy on every worker."
                )
        wanted = {name: value for name, value in offered.items() if name in self.parameters}
        return function(**wanted | plain("options", self.options))


def without_defaults(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The options that differ from their defaults."""
    usual = {name: canonical(value) for name, value in defaults.items()}
    return {name: value for name, value in options.items() if canonical(value) != usual.get(name)}


def _parameters(function: Callable[..., Any]) -> tuple[dict[str, inspect.Parameter], bool]:
    """The parameters that can be passed by keyword, and whether any other keyword is taken."""
    every = inspect.signature(function).parameters
    named = {k: p for k, p in every.items() if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    return named, any(p.kind is p.VAR_KEYWORD for p in every.values())


def _typed(name: str, value: Any, annotation: Any) -> Any:
    """`value`, checked and converted if its annotation is made of int, float, str and bool."""
    value = plain(name, value)
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    kinds = [kind for kind in text.split(" | ") if kind != "None"]
    if "list[int]" in kinds and len(kinds) > 1:  # one length, or several to mix
        if isinstance(value, list):
            return [_typed(name, each, int) for each in value]
        kinds.remove("list[int]")
    if not kinds or not set(kinds) <= set(_KINDS) or (value is None and "None" in text):
        return value
    kind = type(value).__name__
    if kind in kinds:
        return value
    if kind == "int" and "float" in kinds:
        return float(value)
    if kind == "float" and "int" in kinds and value.is_integer():
        return int(value)
    raise TypeError(f"{name}={value!r} has the wrong type; write {_KINDS[kinds[0]]}.")


def checked_options(key: str, function: Callable[..., Any], given: Mapping[str, Any]) -> dict:
    """The options for `function`, with no unknown key and no wrong type."""
    named, takes_any = _parameters(function)
    if not takes_any:
        check_keys(key, given, named)
    kinds = {name: parameter.annotation for name, parameter in named.items()}
    return {name: _typed(f"{key}.{name}", value, kinds.get(name)) for name, value in given.items()}


def inherit(
    parent: Mapping[str, Any], law: Mapping[str, Any], importer: Importer
) -> dict[str, Any]:
    """`law`, with those options of the `parent` distribution that it takes too."""
    options = {key: value for key, value in parent.items() if key != "name"}
    name = law.get("name", parent["name"])
    named, takes_any = _parameters(importer.find(target_of(name)).function)
    left = {key: value for key, value in options.items() if not takes_any and key not in named}
    checked_options("tasks", importer.find(target_of(parent["name"])).function, left)
    return {key: value for key, value in parent.items() if key not in left} | dict(law)


def make_part(key: str, table: Mapping[str, Any], importer: Importer) -> Part:
    """The part that one table with no axes describes."""
    if "name" not in table:
        raise ValueError(f"{key} has no name; give it a name in iccl, or 'module:object'.")
    target = target_of(table["name"])
    function, source, packages, files = importer.find(target)
    options = checked_options(key, function, {k: v for k, v in table.items() if k != "name"})
    named, _ = _parameters(function)
    defaults = {}
    for name, parameter in named.items():
        if name in SUPPLIED.get(key, ()):
            continue
        if parameter.default is not parameter.empty:
            with suppress(TypeError):
                defaults[name] = plain(name, parameter.default)
        elif name not in options:
            raise ValueError(f"{key}.{name} is missing; {label(target)} needs it.")
    held = None if isinstance(target, str) and not target.startswith("__main__:") else function
    part = Part(target, options, defaults, tuple(named), source, held, packages, files)
    if source is None and key not in SUPPLIED:  # our tasks are cheap, so check their values now
        try:
            part.call(importer)
        except ValueError as error:
            message = f"{key}: {error}"
            if isinstance(options.get("covariance"), int | float):
                message += " In a grid a list is an axis, so write [[...]] for variances."
            raise ValueError(message) from None
    return part
