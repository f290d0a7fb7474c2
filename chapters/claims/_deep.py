"""Statistics over training seeds, for the judges and the plots of the chapters on deep models.

Scores are kept as a table with a row for each training seed and a column for each test prompt.
A method that is not trained has one row, and a model that is not stored has none. A vector counts
as one row. Tables from the same prompts subtract to paired gaps.
"""

import math
from collections.abc import Sized

import torch
from torch import Tensor

from iccl import Estimate
from iccl.claims import Comparison

from .._chapter import needs

Tables = dict[str, Tensor]  # by method
Grid = dict[tuple[int, int, int], Tables]  # by c, N and M
Curves = dict[str, dict[int, Tensor]]  # by method, then by M
Depths = tuple[dict[int, Tensor], Tables]  # the encoders by depth, and their baseline

#: Why the claims about stored models count as revised.
DESCRIPTION = "No theorem predicts this: we chose its words and thresholds after seeing the models."


def need_stored(*results: Sized) -> None:
    """Refuse to judge results that are empty for want of a stored model."""
    needs(all(map(len, results)), "a trained model that is not stored")


def pooled(table: Tensor) -> Estimate:
    """A table's mean, with a standard error that counts both prompts and training seeds."""
    need_stored(table)
    table = torch.atleast_2d(table)
    between = Estimate.of(table.mean(1)).stderr if len(table) > 1 else 0
    within = Estimate.of(table.mean(0))
    return Estimate(within.mean, math.hypot(within.stderr, between))


def ratio(top: Tensor, bottom: Tensor) -> Estimate:
    """The ratio of two tables' means, with its paired standard error to first order."""
    need_stored(top, bottom)
    needs(top.shape[-1] == bottom.shape[-1], "equally many prompts in the results that it compares")
    value = float(top.mean() / bottom.mean())
    return Estimate(value, pooled(top - value * bottom).stderr / float(bottom.mean()))


def below(name: str, lower: Tensor, higher: Tensor, factor: float = 1) -> Comparison:
    """The check that one table's mean is less than `factor` times another's."""
    return Comparison(name, ratio(lower, higher), "<", factor)


def averaged(table: Tensor) -> Tensor:
    """The runs' mean as one row, for a check on these very runs, whose spread is then no noise."""
    need_stored(table)
    return table.mean(0, keepdim=True)
