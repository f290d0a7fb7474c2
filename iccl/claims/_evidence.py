"""Measurements set against predictions, and the tolerance between them."""

import json
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from typing import Any

import numpy as np

from iccl import _checks as check
from iccl._runtime import check_switches
from iccl.estimate import Estimate

STANDARD_ERRORS = 5
WIDE_MARGIN = 2  # a control must miss by this many tolerances


@dataclass(frozen=True)
class Comparison:
    """One measured number against one predicted number.

    The tolerance is five standard errors plus `allowance`. ``"="``, ``"<="`` and ``">="`` may miss
    by the tolerance; ``"<"`` and ``">"`` must clear the prediction by it.

    Args:
        name: What is measured, in words.
        measured: A number, or an :class:`iccl.Estimate`, which brings its standard error.
        relation: ``"="``, ``"<"``, ``"<="``, ``">"`` or ``">="``.
        expected: The prediction, a number or an independent estimate.
        stderr: The standard error of the difference, beyond what the estimates bring.
        allowance: The size of the higher-order term that the prediction leaves out.
        because: Where the allowance comes from.
        beyond: True for a point outside the range that the claim's caveat names. If only such
            comparisons miss, the claim is qualified.
    """

    name: str
    measured: Any
    relation: str
    expected: Any
    _: KW_ONLY
    stderr: float = 0.0
    allowance: float = 0.0
    because: str = ""
    beyond: bool = False

    def __post_init__(self) -> None:
        check.choice("relation", self.relation, ["=", "<", "<=", ">", ">="])
        check_switches(beyond=self.beyond)
        stderr = check.number("stderr", self.stderr)
        for side in ("measured", "expected"):
            value = getattr(self, side)
            if isinstance(value, Estimate):
                stderr = math.hypot(stderr, value.stderr)
                value = value.mean
            object.__setattr__(self, side, check.number(f"{self.name}: {side}", value, -math.inf))
        object.__setattr__(self, "stderr", stderr)
        object.__setattr__(self, "allowance", check.number("allowance", self.allowance))
        if self.allowance and not self.because:
            raise ValueError(
                f"allowance={self.allowance} has no reason; state its term in because=."
            )

    @property
    def tolerance(self) -> float:
        """Five standard errors plus the allowance."""
        return STANDARD_ERRORS * self.stderr + self.allowance

    @property
    def miss(self) -> float:
        """How far the measurement is on the wrong side of the prediction."""
        gap = self.measured - self.expected
        return {"=": abs(gap), "<": gap, ">": -gap}[self.relation[0]]

    @property
    def passes(self) -> bool:
        """Whether the measurement bears the prediction out."""
        if self.relation in ("<", ">"):
            return self.miss < -self.tolerance
        return self.miss <= self.tolerance

    @property
    def rejected(self) -> bool:
        """Whether it misses by more than twice the tolerance, as a control must."""
        return self.miss > WIDE_MARGIN * self.tolerance

    def against(self, name: str, expected: float) -> "Comparison":
        """The same measurement and tolerance against a wrong prediction, as a control.

        `name` names the control, and `expected` is the wrong prediction.
        """
        return replace(self, name=name, expected=expected, beyond=False)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What an experiment returns.

    Attributes:
        comparisons: The checks that decide the verdict.
        controls: Near misses, such as a wrong exponent or a wrong model, put to the same check.
        data: The measurements: numbers, text and estimates, in lists and in dictionaries with
            text keys. Arrays and tensors become lists.
    """

    comparisons: Sequence[Comparison]
    controls: Sequence[Comparison]
    data: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if all(one.beyond for one in self.comparisons) or not self.controls:
            raise ValueError("Evidence needs a comparison within the claim's range, and a control.")
        names = [one.name for one in self.comparisons]
        if len(set(names)) < len(names):
            raise ValueError(f"comparisons repeat a name in {names}; give each its own.")

    def to_json(self) -> str:
        """The evidence as text."""

        def plain(value: Any) -> Any:
            return asdict(value) if isinstance(value, Comparison | Estimate) else value.tolist()

        parts = {"comparisons": self.comparisons, "controls": self.controls, "data": self.data}
        return json.dumps(parts, default=plain)

    def plain(self) -> "Evidence":
        """A copy whose data are JSON values and estimates, as they are when read from a cache."""
        return self.from_json(self.to_json())

    @classmethod
    def from_json(cls, text: str) -> "Evidence":
        """The inverse of `to_json`."""
        raw = json.loads(
            text, object_hook=lambda o: Estimate(**o) if o.keys() == {"mean", "stderr"} else o
        )
        return cls(
            comparisons=[Comparison(**one) for one in raw["comparisons"]],
            controls=[Comparison(**one) for one in raw["controls"]],
            data=raw["data"],
        )


def slope(x: Sequence[float], y: Sequence[Estimate]) -> Estimate:
    """The least-squares slope of log abs(y) against log x.

    `x` holds positive numbers, and `y` an independent estimate for each.
    """
    if len(x) != len(y) or len(set(x)) < 2 or min(x) <= 0 or not all(one.mean for one in y):
        raise ValueError(
            f"x={list(x)} gives no slope; pass two or more positive x, each with a non-zero y."
        )
    centred = np.log(x) - np.log(x).mean()
    weights = centred / (centred @ centred)
    means, errors = np.array([(one.mean, one.stderr) for one in y]).T
    return Estimate(
        float(weights @ np.log(abs(means))), float(np.linalg.norm(weights * errors / means))
    )
