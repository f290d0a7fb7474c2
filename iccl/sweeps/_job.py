"""How a worker runs one cell: it builds, trains and tests the model."""

import json
import random
import tempfile
import threading
import time
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import nn

from iccl import _checks as check
from iccl._files import write_atomically
from iccl._generators import seeded
from iccl._modules import inherit, provenance
from iccl._runtime import derive_seed
from iccl.attention import LinearAttention
from iccl.batches import TaskLaw, draw
from iccl.estimate import Estimate
from iccl.evaluation import compare
from iccl.storage import library_versions, load, not_finite, save
from iccl.sweeps._cell import Cell, Trial
from iccl.sweeps._dependencies import ALWAYS, Facts, Origin, loaded_libraries, look_up
from iccl.sweeps._imports import Importer, importer_of, importing_from
from iccl.sweeps._parts import Part
from iccl.sweeps._recipe import Outcome, Training
from iccl.sweeps._store import Result, dependencies
from iccl.sweeps._values import digest, plain
from iccl.training.checkpoint_file import InUse, Unusable
from iccl.training.modules import fit, warn_if_undertrained
from iccl.training.one_layer import newton
from iccl.training.run import Run
from iccl.training.train import train

LONGEST_PAIRED = 10_000  # a longer test prompt is drawn whole only for a model that needs it


@dataclass(frozen=True)
class Job:
    """Work for one worker. With an earlier `record`, only the trials remain to be run.

    `progress` is where training keeps its state.
    """

    cell: Cell
    trials: tuple[Trial, ...]
    origin: Origin
    device: str
    progress: Path | None
    record: dict[str, Any] | None = None
    checkpoint: bytes | None = None


_ONE_AT_A_TIME = threading.Lock()  # a Dask worker's threads share the global generators
_HIDDEN = (DeprecationWarning, ResourceWarning)  # Python does not show these by default


@contextmanager
def _reproducible(job: Job, seed: int) -> Iterator[None]:
    """The same surroundings in any process, all put back afterwards."""
    with _ONE_AT_A_TIME, seeded(seed, check.device(job.device)), ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        torch.set_num_threads(1)
        torch.set_default_dtype(job.cell.dtype)
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        stack.enter_context(chdir(job.origin.working_folder()))
        with importing_from(job.origin.folders), threadpool_limits(1), torch.inference_mode(False):
            yield


def run(job: Job) -> Result:
    """Run a job. A failure is returned, not raised, so that the other cells go on."""
    if job.progress and not job.progress.parent.is_dir():  # a worker on another machine
        job = replace(job, progress=None)
    seed, result = derive_seed(job.cell.seed, job.cell.id), Result(job.cell.id)
    resumed_from = job.progress if job.progress and job.progress.exists() else None
    parts = list(job.cell.parts.values())
    with_laws = parts + [trial.law for trial in job.trials]
    try:
        with _reproducible(job, seed), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default")
            importer = importer_of(job.origin)
            _guard_progress(job, parts)
            with importer.recorder.listening(*_own_code(parts)):
                built = _build(job, importer, seed)
            with importer.recorder.listening(*_own_code(with_laws)):  # bad tasks fail at once
                laws = [trial.law.call(importer) for trial in job.trials]
            with importer.recorder.listening(*_own_code(parts)):
                model, result = _trained(job, seed, built)  # kept even if a test fails
            record, trained_on = result.record, _facts(job, parts)
            try:
                with importer.recorder.listening(*_own_code(with_laws)):
                    for trial, law in zip(job.trials, laws, strict=True):
                        record["scores"][trial.key] = _score(model, law, trial, job.cell.seed)
            finally:
                before = dependencies(job.record) if job.record else {}
                record["depends_on"] = {
                    "training": before.get("training", trained_on),
                    "testing": _facts(job, with_laws) | before.get("testing", {}),
                }
                said = [str(w.message) for w in caught if not issubclass(w.category, _HIDDEN)]
                record["warnings"] = list(dict.fromkeys(record["warnings"] + said))
    except (Exception, SystemExit) as error:
        if isinstance(error, InUse) and job.progress:  # by another sweep
            return run(replace(job, progress=None))
        if isinstance(error, Unusable) and resumed_from:  # so train from the start
            resumed_from.unlink(missing_ok=True)
            return run(job)
        failure = f"{type(error).__name__}: {error}"
        return replace(result, failure=failure, trace=traceback.format_exc())
    return result


def _own_code(parts: list[Part]) -> tuple[set[str], set[str]]:
    """The user's packages behind these parts, and the text options that they are given."""
    packages = {package for part in parts for package in part.packages}
    return packages, {text for part in parts for text in part.texts()}


def _facts(job: Job, parts: list[Part]) -> Facts:
    """All that these parts of a cell have depended on so far."""
    packages, options = _own_code(parts)
    names = [*ALWAYS, *loaded_libraries()] if packages else ALWAYS
    data = importer_of(job.origin).recorder.facts(packages, options)
    return look_up(names, job.origin, job.device) | data


def _guard_progress(job: Job, parts: list[Part]) -> None:
    """List the data behind the training's state beside it, and drop a state from other data."""
    if job.progress is None:
        return
    recorder, inputs = importer_of(job.origin).recorder, job.progress.with_suffix(".inputs")
    if inputs.exists() and look_up(then := json.loads(inputs.read_bytes()), job.origin) != then:
        job.progress.unlink(missing_ok=True)
    recorder.before_checkpoint = lambda: write_atomically(
        inputs, json.dumps(recorder.facts(*_own_code(parts)))
    )


def _trained(job: Job, seed: int, built: dict[str, Any]) -> tuple[Any, Result]:
    """The model to test, and the result so far."""
    started, model = time.perf_counter(), built.get("model")
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "model.safetensors")
        if job.record:
            if job.checkpoint:
                file.write_bytes(job.checkpoint)
                model = load(file, model=model).to(job.device)
            return model, Result(job.cell.id, job.record, job.checkpoint)
        outcome, report = _experiment(job, seed, built)
        record = job.cell.description() | {"cell_seed": seed, "device": job.device}
        if not job.trials and isinstance(outcome.model, nn.Module) and not_finite(outcome.model):
            report["status"] = "diverged"  # its rows and its loss are kept
        elif outcome.model is not None:
            save(model := outcome.model, file, notes=record)
        losses = () if outcome.loss is None else outcome.loss
        record |= {
            "versions": library_versions(),
            "status": "done",
            "warnings": [],
            "seconds": round(time.perf_counter() - started, 2),
            "rows": [_row(row) for row in outcome.rows],
            "scores": {},
            "loss": [float(f"{float(x):.6g}") for x in losses],
        } | report
        return model, Result(job.cell.id, record, file.read_bytes() if file.exists() else None)


def _build(job: Job, importer: Importer, seed: int) -> dict[str, Any]:
    """The cell's distribution and untrained model, where it has them."""
    parts, built, shape = job.cell.parts, {}, {}
    if "tasks" in parts:
        built["tasks"] = parts["tasks"].call(importer)
        shape = {key: getattr(built["tasks"], key, None) for key in ("dim", "classes")}
        if None in shape.values() and "cell" not in parts:
            one = draw(built["tasks"], prompts=1, prompt_length=1, seed=seed)
            shape = {"dim": one.dim, "classes": one.classes}
    if "model" in parts:
        known = {key: value for key, value in shape.items() if value is not None}
        model = parts["model"].call(importer, seed=derive_seed(seed, "start"), **known)
        built["model"] = model.to(job.device) if isinstance(model, nn.Module) else model
    return built


def _experiment(job: Job, seed: int, built: dict[str, Any]) -> tuple[Outcome, dict[str, Any]]:
    """The outcome of the cell's function or training, and what its record is to say of it."""
    how, model = job.cell.training, built.get("model")
    if how:
        how = replace(how, checkpoint=job.progress)
    if function := job.cell.parts.get("cell"):
        offered = built | ({"train": how} if how else {})
        answer = function.call(importer_of(job.origin), seed=seed, device=job.device, **offered)
        if isinstance(answer, Outcome):
            return answer, {}
        return Outcome(rows=answer if isinstance(answer, list | tuple) else [answer]), {}
    if not isinstance(model, nn.Module) or not any(p.requires_grad for p in model.parameters()):
        return Outcome(), {}  # a classical method has nothing to train
    assert how
    run = _train(model, built["tasks"], how, seed, job.device)
    report: dict[str, Any] = {"status": "diverged" if run.status == "diverged" else "done"}
    if how.method == "auto":
        chose = {"method": run.method, "prompts": run.prompts, "use_symmetry": run.use_symmetry}
        report["chose"] = {f"chose.{key}": value for key, value in chose.items()}
    trained = run.model
    if how.method != "adamw" and isinstance(model, LinearAttention):  # the same W, written out
        trained = LinearAttention(**model.config(), weight=run.weight)
        inherit(trained, provenance(run.model))
    return Outcome(model=trained, loss=run.history.loss), report


def _train(model: nn.Module, tasks: TaskLaw, how: Training, seed: int, device: str) -> Run:
    assert how.prompt_length
    shared: dict[str, Any] = {"prompt_length": how.prompt_length, "target": how.target}
    shared |= {"seed": seed, "device": device}
    if how.method == "auto":
        return train(tasks, **shared)
    if how.method == "newton":
        return newton(tasks, prompts=how.sample, use_symmetry=how.use_symmetry, **shared)
    run = fit(
        model,
        tasks,
        prompts=how.prompts,
        queries=how.queries,
        steps=how.steps,
        optimizer=how.optimizer,
        scheduler=how.scheduler,
        clip=how.clip or None,
        mixed_precision=how.mixed_precision,
        checkpoint=how.checkpoint,
        **shared,
    )
    warn_if_undertrained(run, tasks, how.prompt_length, seed)
    return run


def _score(model: Any, law: Any, trial: Trial, seed: int) -> dict[str, Any]:
    """Models of one grid seed meet the same test prompts, so their differences are paired."""
    M = trial.prompt_length
    if M <= LONGEST_PAIRED:
        law = SimpleNamespace(sample=law.sample)  # no summaries: every model gets whole prompts
    seed = derive_seed(seed, digest(trial.law.identity()), M)
    scores = compare(
        {"model": model},
        law,
        prompt_length=M,
        seed=seed,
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
