"""`sweep`: run the cells that are left, and keep each as it finishes."""

import logging
import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from iccl import _checks as check
from iccl._runtime import check_switches, progress
from iccl.sweeps import _workers
from iccl.sweeps._plan import Grid, Plan, Verdict
from iccl.sweeps._reading import table_of, write_csv
from iccl.sweeps._store import Result
from iccl.training.run import TrainingWarning

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger("iccl.sweeps")


def sweep(
    grid: Grid,
    *,
    out: str | os.PathLike[str] | None = None,
    blocks: str | Sequence[str] | None = None,
    workers: int = 1,
    scheduler: str | None = None,
    device: str = "cpu",
    fresh: bool = False,
    reuse: bool = False,
    prune: bool = False,
    encoding: str | None = None,
) -> "DataFrame":
    """Run the cells of a grid that are not finished yet, and return its table.

    A cell that fails is marked in the table's ``status`` and runs again next time. A warning says
    so, and the other cells go on. The cells' own warnings are given at the end, also on resuming.

    A cell whose code, data files or environment variables have changed runs again, and its old
    files are set aside. If a trained cell had other libraries or another device, the sweep stops
    and says what changed: pass `fresh` or `reuse`.

    Args:
        grid: A TOML file, or a dictionary of the same shape.
        out: The folder for the cells and ``table.csv``; for ``NAME.toml``, ``NAME`` beside it.
        blocks: The names of the blocks to run; all by default.
        workers: How many cells to run at once, each on one thread. Results do not depend on it.
        scheduler: The address of a Dask scheduler, to run on its workers.
        device: Where each cell computes, such as ``"cuda"``.
        fresh: First delete the stored cells of these blocks.
        reuse: Keep the cells that had other libraries or another device.
        prune: Afterwards delete the cells that only earlier versions of this grid had.
        encoding: That of the grid's file, if it is neither UTF-8 nor UTF-16.
    """
    check_switches(fresh=fresh, reuse=reuse, prune=prune)
    plan = Plan.of(grid, out, blocks, encoding=encoding)
    workers, device = check.whole("workers", workers), str(device)
    if scheduler is None:
        check.device(device)
    elif workers != 1:
        raise ValueError(f"workers={workers} has no effect on a Dask cluster; leave it out.")
    store, titles, failed = plan.store, plan.titles, []
    with ExitStack() as stack:
        client = None if scheduler is None else stack.enter_context(_workers.connect(scheduler))
        stored = plan.review(device, fresh=fresh, reuse=reuse, client=client)
        due = {id: verdict for id, verdict in stored.items() if id in titles and verdict.reasons}
        if doubtful := [verdict for verdict in due.values() if verdict.remedy == "ask"]:
            raise ValueError(
                f"{len(doubtful)} trained cells in {store.folder} may be stale: {_why(doubtful)}. "
                "Nothing was changed, and iccl.sweeps.table still reads them. To keep them pass "
                "reuse=True (--reuse), and to train again fresh=True (--fresh)."
            )
        store.start(plan.name, plan.listing(stored))
        if fresh:
            store.remove(titles)
        if due:
            aside = store.set_aside({id: verdict.record for id, verdict in due.items()})
            warnings.warn(
                f"{len(due)} of {len(titles)} cells run again, since {_why(due.values())}. "
                f"The old ones are kept in {aside}.",
                stacklevel=2,
            )
        jobs = plan.jobs(device, stored)
        log.info("%s: %d of %d cells to run.", store.folder, len(jobs), len(titles))
        results = _workers.on_dask(jobs, client) if client else _workers.locally(jobs, workers)
        stack.enter_context(closing(results))
        try:
            for count, result in enumerate(progress(results, "Cells", total=len(jobs)), 1):
                store.keep(result)
                log.info("[%d/%d] %s: %s", count, len(jobs), titles[result.id], _news(result))
                if result.failure is not None:
                    failed.append(result)
            if jobs:  # something may have changed while they ran
                stored = plan.review(device, reuse=reuse, client=client)
        finally:
            entries = plan.listing(stored)
            frame = table_of(store, entries, skip_damaged=True)
            store.start(plan.name, entries)  # again, in case another grid has run meanwhile
            write_csv(frame, store.folder / "table.csv")
    kept = store.prune(plan.name, entries) if prune else 0
    if kept and plan.name is None:
        warnings.warn(
            f"Pruning kept {kept} cells that may be another grid's. Give a dictionary the key "
            "'name', so that its versions are known to be one grid.",
            stacklevel=2,
        )
    _warn(plan, stored, failed)
    return frame


def _warn(plan: Plan, stored: dict[str, Verdict], failed: list[Result]) -> None:
    """Give the cells' own warnings, and say which have no results."""
    said, total = defaultdict(list), len(plan.titles)
    for id, title in plan.titles.items():
        if id in stored and not stored[id].remedy:
            for text in stored[id].record["warnings"]:
                said[text].append(title)
    for text, cells in said.items():
        where = f"In {len(cells)} of {total} cells, first in {cells[0]}"
        warnings.warn(f"{where}: {text}", TrainingWarning, stacklevel=3)
    if failed:
        warnings.warn(
            f"{len(failed)} of {total} cells failed and will run again next time. "
            f"The first is in {plan.store.log(failed[0].id)}: {failed[0].failure}",
            stacklevel=3,
        )
    elif stale := [verdict for verdict in stored.values() if verdict.reasons]:
        warnings.warn(
            f"The table leaves out {len(stale)} stale cells: {_why(stale)}.", stacklevel=3
        )


def _why(verdicts: Iterable[Verdict]) -> str:
    reasons = list(dict.fromkeys(reason for verdict in verdicts for reason in verdict.reasons))
    more = f"; and {len(reasons) - 5} more" if len(reasons) > 5 else ""
    return "; ".join(reasons[:5]) + more


def _news(result: Result) -> str:
    if result.failure is not None:
        return f"failed. {result.failure}"
    return " ".join([f"{result.record['status']}.", *result.record["warnings"]])
