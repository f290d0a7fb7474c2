"""``iccl.figures.assumptions``."""

from typing import Any

from iccl.figures.style import Panel

from .._chapter import experiments
from ..plots import assumptions as plots

__all__ = ["KINDS", "LAWS", "dial", "floor", "limit"]

LAWS = {
    name: plots.title(law)
    for name, law in experiments("assumptions").laws.items()
    if name != "intact"
}
KINDS = tuple(experiments("assumptions").worst)


def limit(kind: str, amount: float) -> list[Panel]:
    return plots.limit(kind, *experiments("assumptions").one_task(kind, amount))


def floor(data: dict[str, Any], law: str) -> Panel:
    found = data[law]
    errors = {
        M: {method: curve[i] for method, curve in found["error"].items()}
        for i, M in enumerate(found["lengths"])
    }
    return plots.floor(errors, found["floor"], title=LAWS[law], ylim=(0.0012, 0.5))


def dial(data: dict[str, Any], xlabel: str, *, log: bool = False) -> Panel:
    rows = [
        {"value": value} | {key: column[i] for key, column in data.items()}
        for i, value in enumerate(data["values"])
    ]
    return plots.dial(rows, xlabel, log=log)
