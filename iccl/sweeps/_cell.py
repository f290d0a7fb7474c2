"""One cell of a grid: what it is, and how a worker runs it."""

import random
import tempfile
import threading
import time
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from iccl import _checks as check
from iccl._runtime import derive_seed
from iccl.batches import draw
from iccl.evaluation import Estimate, compare
from iccl.results.store import Result
from iccl.results.values import digest, plain
from iccl.storage import library_versions, load, save
from iccl.sweeps._imports import importing_from
from iccl.sweeps._parts import Part, without_defaults
from iccl.training.recipe import Outcome, Training
from iccl.training.train import train


@dataclass(frozen=True)
class Trial:
    """One test of a trained model: a row of the table."""

    label: str
    law: Part
    prompt_length: int
    prompts: int
    queries: int

    @cached_property
    def key(self) -> str:
        """Equal for trials that give the same scores."""
        law = self.law.settings("law"), self.law.source
        return digest([*law, self.prompt_length, self.prompts, self.queries])


@dataclass(frozen=True)
class Cell:
    """A seed, with the `parts` named tasks, model and cell, and how to train."""

    seed: int
    parts: dict[str, Part]
    training: Training | None

    @cached_property
    def id(self) -> str:
        """The digest of all that decides the trained model, and of nothing else."""
        identity: dict[str, Any] = {key: part.identity() for key, part in self.parts.items()}
        if self.training:
            identity["train"] = without_defaults(asdict(self.training), asdict(Training()))
        return digest(identity | {"seed": self.seed})

    def description(self) -> dict[str, Any]:
        """The id, the flat settings and the fingerprints of a user's code."""
        settings: dict[str, Any] = {"seed": self.seed}
        for key, part in self.parts.items():
            settings |= part.settings(key)
        if self.training:
            settings |= {f"train.{key}": value for key, value in asdict(self.training).items()}
        sources = {key: part.source for key, part in self.parts.items() if part.source}
        return {"id": self.id, "settings": settings, "sources": sources}


@dataclass(frozen=True)
class Job:
    """Work for one worker. With an earlier `record`, only the trials remain to be run."""

    cell: Cell
    trials: tuple[Trial, ...]
    folders: tuple[str, ...]
    device: str
    record: dict[str, Any] | None = None
    checkpoint: bytes | None = None


_ONE_AT_A_TIME = threading.Lock()  # a Dask worker's threads share the global generators


@contextmanager
def _reproducible(seed: int, device: str) -> Iterator[None]:
    """One thread and seeded global generators, all put back afterwards."""
    place = check.device(device)
    gpus = [place.index] if place.type == "cuda" else []
    with _ONE_AT_A_TIME, torch.random.fork_rng(gpus):
        threads, python = torch.get_num_threads(), random.getstate()
        numpy = np.random.get_state()  # noqa: NPY002
        try:
            torch.set_num_threads(1)
            torch.default_generator.manual_seed(seed)
            for index in gpus:
                torch.cuda.default_generators[index].manual_seed(seed)
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            yield
        finally:
            torch.set_num_threads(threads)
            random.setstate(python)
            np.random.set_state(numpy)  # noqa: NPY002


def run(job: Job) -> Result:
    """Run a job. A failure is returned, not raised, so that the other cells go on."""
    seed = derive_seed(job.cell.seed, job.cell.id)
    try:
        with (
            _reproducible(seed, job.device),
            importing_from(job.folders),
            tempfile.TemporaryDirectory() as scratch,
        ):
            return _run(job, seed, Path(scratch, "model.safetensors"))
    except (Exception, SystemExit) as error:
        return _failed(Result(job.cell.id), error)


def _failed(result: Result, error: BaseException) -> Result:
    trace = "".join(traceback.format_exception(error))
    return replace(result, failure=f"{type(error).__name__}: {error}", trace=trace)


def _run(job: Job, seed: int, file: Path) -> Result:
    started, cell = time.perf_counter(), job.cell
    built = _build(job, seed)
    laws = [trial.law.call(job.folders) for trial in job.trials]  # a bad one fails before training
    model, record, checkpoint = built.get("model"), job.record, job.checkpoint
    if record is None:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default")
            outcome, status = _experiment(job, seed, built)
        record = cell.description() | {"cell_seed": seed, "device": job.device}
        if outcome.model is not None:
            model = outcome.model
            save(model, file, notes=record)
            checkpoint = file.read_bytes()
        losses = [] if outcome.loss is None else [float(value) for value in outcome.loss]
        record |= {
            "versions": library_versions(),
            "status": status,
            "warnings": [str(warning.message) for warning in caught],
            "seconds": round(time.perf_counter() - started, 2),
            "rows": [_row(row) for row in outcome.rows],
            "scores": {},
            "loss": [float(f"{value:.6g}") for value in losses],
        }
    elif checkpoint is not None:
        file.write_bytes(checkpoint)
        model = load(file, model=model).to(job.device)
    scores = dict(record["scores"])
    result = Result(cell.id, record | {"scores": scores}, checkpoint)
    try:
        for trial, law in zip(job.trials, laws, strict=True):
            scores[trial.key] = _score(model, law, trial, cell.seed)
    except Exception as error:  # the training is kept, and the tests run again next time
        return _failed(result, error)
    return result


def _build(job: Job, seed: int) -> dict[str, Any]:
    """The cell's law and untrained model, where it has them."""
    parts, built, shape = job.cell.parts, {}, {}
    if "tasks" in parts:
        built["tasks"] = parts["tasks"].call(job.folders)
        shape = {key: getattr(built["tasks"], key, None) for key in ("dim", "classes")}
        if None in shape.values() and "cell" not in parts:
            one = draw(built["tasks"], prompts=1, prompt_length=1, seed=seed)
            shape = {"dim": one.dim, "classes": one.classes}
    if "model" in parts:
        known = {key: value for key, value in shape.items() if value is not None}
        model = parts["model"].call(job.folders, seed=derive_seed(seed, "start"), **known)
        built["model"] = model.to(job.device) if isinstance(model, nn.Module) else model
    return built


def _experiment(job: Job, seed: int, built: dict[str, Any]) -> tuple[Outcome, str]:
    how = job.cell.training
    if function := job.cell.parts.get("cell"):
        offered = built | ({"train": how} if how else {})
        answer = function.call(job.folders, seed=seed, device=job.device, **offered)
        if isinstance(answer, Outcome):
            return answer, "done"
        return Outcome(rows=answer if isinstance(answer, list | tuple) else [answer]), "done"
    model = built["model"]
    if not isinstance(model, nn.Module) or not any(p.requires_grad for p in model.parameters()):
        return Outcome(), "done"  # a classical method has nothing to train
    assert how and how.prompt_length
    trained = train(
        built["tasks"],
        model=model,
        prompt_length=how.prompt_length,
        seed=seed,
        prompts=how.prompts,
        queries=how.queries,
        steps=how.steps,
        target=how.target,
        optimizer=how.optimizer,
        scheduler=how.scheduler,
        clip=how.clip or None,
        device=job.device,
    )
    status = "diverged" if trained.status == "diverged" else "done"
    return Outcome(model=trained.model, loss=trained.history.loss), status


def _score(model: Any, law: Any, trial: Trial, seed: int) -> dict[str, Any]:
    """Models of one grid seed meet the same test prompts, so their differences are paired."""
    scores = compare(
        {"model": model},
        law,
        prompt_length=trial.prompt_length,
        seed=derive_seed(seed, digest(trial.law.identity()), trial.prompt_length),
        prompts=trial.prompts,
        queries=trial.queries,
    )
    return _row({"error": scores.error["model"], "accuracy": scores.accuracy["model"]})


def _row(row: Any) -> dict[str, Any]:
    if not isinstance(row, Mapping):
        raise TypeError(
            f"The cell function gave a {type(row).__name__} as a row; return a dictionary, "
            "a list of dictionaries or an iccl.sweeps.Outcome."
        )
    found: dict[str, Any] = {}
    for key, value in row.items():
        if isinstance(value, Estimate):
            found |= {str(key): value.mean, f"{key}_stderr": value.stderr}
        else:
            found[str(key)] = plain(key, value)
    return found
