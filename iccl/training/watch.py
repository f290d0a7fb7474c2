"""A test to run while a model trains."""

from collections.abc import Iterable
from typing import Any

from iccl import _checks as check
from iccl.batches import TaskLaw
from iccl.estimate import Estimate
from iccl.evaluation import inference_error
from iccl.predictors import AnyPredictor
from iccl.training.checkpoint import fingerprint_of_law


class Watch:
    """Measure the inference error at chosen steps, for ``run.history.test_error``.

    Every step meets the same test prompts, and watching does not change the run.

    Args:
        tasks: The tasks to test on.
        prompt_length: The test length M.
        steps: The steps at which to test, such as ``range(0, 2001, 100)``. 0 is the start, and
            those that the run does not reach are left out.
        seed: Fixes the prompts.
        prompts: How many to draw.
        queries: Queries for each prompt.
    """

    def __init__(
        self,
        tasks: TaskLaw,
        *,
        prompt_length: int,
        steps: Iterable[int],
        seed: int = 0,
        prompts: int = 2000,
        queries: int = 1,
    ) -> None:
        if not isinstance(steps, Iterable) or isinstance(steps, str):
            raise TypeError(f"steps={steps!r} is not a list; pass one such as range(0, 2001, 100).")
        self.tasks, self.steps = tasks, frozenset(check.whole("steps", t, 0) for t in steps)
        if not self.steps:
            raise ValueError(f"steps={steps!r} lists none; pass some, such as [0, 100, 1000].")
        self._sizes = {
            "prompt_length": check.whole("prompt_length", prompt_length),
            "seed": check.whole("seed", seed, 0),
            "prompts": check.whole("prompts", prompts, 2),
            "queries": check.whole("queries", queries),
        }

    def __call__(self, model: AnyPredictor, **sizes: int) -> Estimate:
        """The model's error. `sizes` replace those that the watch was made with."""
        return inference_error(model, self.tasks, **self._sizes | sizes)

    def facts(self, until: int) -> dict[str, Any]:
        """What decides the errors before step `until`, by which a checkpoint knows this watch."""
        law = fingerprint_of_law(self.tasks, self._sizes["prompt_length"])
        return self._sizes | law | {"at": sorted(t for t in self.steps if t < until)}


def try_out(watch: Watch, model: AnyPredictor) -> None:
    """Try a watch on two prompts, so that it fails before the training and not during it."""
    if not isinstance(watch, Watch):
        raise TypeError(
            f"watch={watch!r} is not a Watch; pass iccl.Watch(tasks, prompt_length=100, "
            "steps=range(0, 2001, 100))."
        )
    watch(model, prompts=2)
