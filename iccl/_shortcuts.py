"""When a shortcut may stand in for an object's own methods. Laws and models share one rule.

A shortcut, such as a summary or a closed form, was written for the methods that its class had. It
is taken only if no subclass, instance or hook has replaced one of them since.
"""

import inspect

from torch import nn

#: Methods that say how an object is built or shown, and not what it computes.
_HARMLESS = {"__init__", "__repr__", "config", "extra_repr", "limit"}


def unchanged(thing: object, kind: type, *methods: str) -> bool:
    """Whether `thing` is a `kind` that still has these methods of it: by default, all of ours."""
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
