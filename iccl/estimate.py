"""A measured number with its standard error."""

import math
from dataclasses import dataclass

from iccl import _checks as check
from iccl._checks import ArrayLike


@dataclass(frozen=True)
class Estimate:
    """A Monte Carlo `mean` and its standard error, `stderr`.

    Estimates add, subtract, multiply and divide, with numbers and with each other. The standard
    error is to first order, and takes two estimates to be independent: for two predictors on the
    same prompts, use the paired gaps of :class:`Scores`.
    """

    mean: float
    stderr: float

    @classmethod
    def of(cls, values: ArrayLike) -> "Estimate":
        """The mean of two or more independent `values`."""
        found = check.array("values", values, values=None).detach().double()
        count = check.whole("len(values)", len(found), 2)
        return cls(float(found.mean()), float(found.std()) / math.sqrt(count))

    def __add__(self, other: "Estimate | float") -> "Estimate":
        other = _estimate(other)
        return Estimate(self.mean + other.mean, math.hypot(self.stderr, other.stderr))

    def __mul__(self, other: "Estimate | float") -> "Estimate":
        other = _estimate(other)
        stderr = math.hypot(self.stderr * other.mean, other.stderr * self.mean)
        return Estimate(self.mean * other.mean, stderr)

    def __truediv__(self, other: "Estimate | float") -> "Estimate":
        other = _estimate(other)
        ratio = self.mean / other.mean
        return Estimate(ratio, math.hypot(self.stderr, ratio * other.stderr) / abs(other.mean))

    def __neg__(self) -> "Estimate":
        return Estimate(-self.mean, self.stderr)

    def __sub__(self, other: "Estimate | float") -> "Estimate":
        return self + -other

    def __rsub__(self, other: float) -> "Estimate":
        return -self + other

    def __rtruediv__(self, other: float) -> "Estimate":
        return _estimate(other) / self

    __radd__, __rmul__ = __add__, __mul__

    def __format__(self, spec: str) -> str:
        if not spec and 1e-9 < self.stderr < 5e-5 <= abs(self.mean):  # show the error's first digit
            spec = f".{-math.floor(math.log10(self.stderr))}f"
        spec = spec or (".1e" if 0 < max(abs(self.mean), self.stderr) < 5e-5 else ".4f")
        return f"{self.mean:{spec}} ± {self.stderr:{spec}}"

    def __str__(self) -> str:
        return format(self)


def _estimate(value: Estimate | float) -> Estimate:
    return value if isinstance(value, Estimate) else Estimate(float(value), 0.0)
