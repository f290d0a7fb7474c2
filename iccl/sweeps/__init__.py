"""Run a grid of experiments, keep every finished cell, and read the results back."""

from iccl.results.reading import StoredCell, find, find_all, table
from iccl.sweeps._sweep import sweep
from iccl.training.recipe import Outcome, Training

__all__ = ["Outcome", "StoredCell", "Training", "find", "find_all", "sweep", "table"]
