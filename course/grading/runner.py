"""Run one submission under limits on time and memory.

A step that overruns or crashes takes its process with it. The notebook then starts again in a
fresh process and folder without that step, so the questions that it does not touch still score.
"""

import contextlib
import json
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from typing import Any

import psutil

from course import CourseError
from course.assignment import Assignment
from course.grading.submissions import Submission
from course.grading.worker import Job, work

#: Raised when a notebook may earn other marks than before, so that stored outcomes are redone.
ENGINE = 2
#: Seconds for a worker to start, which on the first occasion includes importing the libraries.
_START = 300
_BOOKKEEPING = threading.Lock()  # multiprocessing's list of children is not safe across threads


@dataclass(frozen=True)
class Limits:
    """Seconds for each cell and each test, and megabytes for the whole process."""

    seconds: float = 30
    megabytes: float = 2000


@dataclass
class Outcome:
    """What came of a run. Keys are a case's "question/index" or a cell's number.

    A failure is None for a case that passed, and empty for a hidden one that did not.
    ``printed`` is a cell's output and its last value. ``missing`` names the packages that the
    notebook needed and the grader lacks. ``carried`` lists, for a question, the faulty functions
    of other questions that were replaced by the master's, so that it did not pay for them.
    """

    failures: dict[str, str | None] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    plots: dict[str, list[str]] = field(default_factory=dict)
    incidents: list[str] = field(default_factory=list)
    printed: dict[str, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    carried: dict[str, list[str]] = field(default_factory=dict)


def _context() -> Any:
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["course.grading.preload"])
    return context


def _family(pid: int) -> list[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    return []


def _megabytes(pid: int) -> float:
    total = 0
    for process in _family(pid):
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 1e6


def _kill(pid: int) -> None:
    for process in _family(pid):
        with contextlib.suppress(psutil.Error):
            process.kill()
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


def _listen(
    connection: Any, process: Any, outcome: Outcome, limits: Limits, stop: threading.Event
) -> tuple[str, dict[str, Any]]:
    """Record a worker's messages. Return what ended it early, if anything, and its last step."""
    step: dict[str, Any] = {}
    deadline, next_look = time.monotonic() + _START, 0.0
    while not stop.is_set():
        try:
            message = json.loads(connection.recv_bytes()) if connection.poll(0.05) else {}
        except (EOFError, OSError, ValueError):
            return "crash", step
        if "finished" in message:
            return "", step
        if "cell" in message or "case" in message:
            if "case" in message or message["cell"] != step.get("cell"):
                deadline = time.monotonic() + limits.seconds
            step = message
        elif "error" in message:
            outcome.errors.setdefault(str(step["cell"]), message["error"])
        elif message.get("plots"):
            outcome.plots[str(step["cell"])] = message["plots"]
        elif "failure" in message:
            outcome.failures[step["case"]] = message["failure"]
        if not message and time.monotonic() > deadline:
            return "time limit", step
        if step and time.monotonic() > next_look:
            next_look = time.monotonic() + 0.1
            if _megabytes(process.pid) > limits.megabytes:
                return "memory limit", step
    raise KeyboardInterrupt


def _attempt(
    job: Job, outcome: Outcome, limits: Limits, stop: threading.Event
) -> tuple[str, dict[str, Any]]:
    context = _context()
    with _BOOKKEEPING:
        ours, theirs = context.Pipe()
        process = context.Process(target=work, args=(job, theirs))
        process.start()
        theirs.close()
    try:
        return _listen(ours, process, outcome, limits, stop)
    finally:
        _kill(process.pid)
        ours.close()
        with _BOOKKEEPING:
            process.join()


def run(
    submission: Submission, assignment: Assignment, limits: Limits, stop: threading.Event
) -> Outcome:
    """Run a notebook's code cells and then the cases. Setting ``stop`` abandons it."""
    ungraded = {"".join(source.split()) for source in assignment.ungraded}
    cells = {
        number: cell.source
        for number, cell in enumerate(submission.cells, 1)
        if cell.kind == "code" and "".join(cell.source.split()) not in ungraded
    }
    listed = [
        (f"{q.name}/{i}", case) for q in assignment.automatic for i, case in enumerate(q.cases)
    ]
    # Public cases go first, so that their messages cannot repeat anything from a hidden one.
    cases = dict(sorted(listed, key=lambda item: item[1]["hidden"]))
    outcome, cuts = Outcome(), dict[int, int]()
    while waiting := {key: case for key, case in cases.items() if key not in outcome.failures}:
        with tempfile.TemporaryDirectory(
            prefix="submission-", ignore_cleanup_errors=True
        ) as folder:
            incident, step = _attempt(Job(cells, cuts, waiting, folder), outcome, limits, stop)
        if not incident:
            break
        if not step:
            raise CourseError("a worker did not start. Try `python -m course.grading.preload`.")
        outcome.incidents = sorted({*outcome.incidents, incident})
        message = {
            "crash": "It crashed Python.",
            "time limit": f"It was stopped after {limits.seconds:g} s.",
            "memory limit": f"It was stopped at {limits.megabytes:g} MB of memory.",
        }[incident]
        if "cell" in step:
            number = step["cell"]
            outcome.errors[str(number)] = message
            if number in cuts:  # it struck again, even with only its definitions left
                del cells[number]
            cuts[number] = step["statement"]
        else:
            # A function that hangs would cost the full time on each case of its question.
            question = step["case"].split("/")[0]
            lost = [key for key in waiting if key.split("/")[0] == question]
            for key in lost if incident == "time limit" else [step["case"]]:
                outcome.failures.setdefault(key, message)
    for key, case in cases.items():
        if case["hidden"] and outcome.failures[key]:
            outcome.failures[key] = ""
    return outcome
