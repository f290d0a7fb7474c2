"""Watching a run, resuming it, mixing its lengths, and the path that it takes on an accelerator."""

import random
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.optim import lr_scheduler as schedules

import iccl
from iccl import _checks
from iccl.deep import Decoder, Encoder
from iccl.mixtures import MixtureLaw
from iccl.predictors import batch_logits
from iccl.training import fit, fit_sample, full_batch, mini_batch, newton
from iccl.training.checkpoint_file import CheckpointFile
from iccl.training.descent import descend, optimise

pytestmark = pytest.mark.filterwarnings("ignore::iccl.TrainingWarning")

TASKS = iccl.GaussianMixtures(2, 3)
SMALL = {"prompt_length": [5, 9], "prompts": 16, "steps": 12}
ENCODER = Encoder(dim=2, classes=3, depth=1, width=8)
WATCH = iccl.Watch(TASKS, prompt_length=20, steps=[0, 3, 5, 12, 99], prompts=50)


class Noisy(nn.Module):
    """Buffers that a forward pass changes, and noise from all three global generators."""

    def __init__(self):
        super().__init__()
        self.norm, self.drop = nn.BatchNorm1d(2), nn.Dropout(0.3)
        self.weight = nn.Parameter(torch.eye(2))

    def forward(self, examples, labels, queries):
        sums = nn.functional.one_hot(labels, 3).to(examples).mT @ self.drop(examples)
        noise = 1 + random.random() + np.random.rand() if self.training else 1  # noqa: NPY002
        q = self.norm(queries.flatten(0, 1)).view_as(queries)
        return (noise * q @ self.weight @ sums.mT / 9).softmax(-1)


class Killed(BaseException):
    pass


def cosine(optimizer):
    return schedules.CosineAnnealingLR(optimizer, 12)


RUNS = {
    "encoder": partial(
        fit,
        ENCODER,
        optimizer=torch.optim.AdamW,
        scheduler=partial(schedules.OneCycleLR, max_lr=0.1, total_steps=12),
        clip=0.5,
    ),
    "decoder": partial(fit, Decoder(dim=2, classes=3, depth=1, width=8), mixed_precision=True),
    "own module": partial(
        fit,
        Noisy(),
        optimizer=partial(torch.optim.SGD, lr=0.1, momentum=0.9),
        scheduler=partial(schedules.MultiStepLR, milestones=[2, 9]),
    ),
    "L-BFGS": partial(
        fit_sample, ENCODER, optimizer=partial(torch.optim.LBFGS, max_iter=2, lr=0.1)
    ),
    "NAdam in float64": partial(
        fit, iccl.OneLayerTransformer(dim=2, classes=3), optimizer=torch.optim.NAdam
    ),
    "mini-batch": partial(mini_batch, scheduler=cosine),
    "full batch": partial(full_batch, scheduler=cosine, clip=0.1),
}


def weights(run):
    return torch.cat([tensor.flatten() for tensor in run.model.state_dict().values()])


@pytest.mark.parametrize("train", RUNS.values(), ids=RUNS)
def test_a_killed_run_resumes_to_the_same_weights(train, tmp_path, monkeypatch):
    def attempt(seed=0, **options):
        random.seed(seed), np.random.seed(seed)  # noqa: NPY002
        return train(TASKS, **SMALL, **options)

    whole, written, write = attempt(watch=WATCH), [], CheckpointFile.write

    def dying(self, facts, state, *history, **options):
        if written == [0, 5]:
            written.append("killed")
            raise Killed
        written.append(state["step"])
        write(self, facts, state, *history, **options)

    monkeypatch.setattr(CheckpointFile, "write", dying)
    options = {"checkpoint": iccl.Checkpoint(tmp_path / "new" / "run", every=5), "watch": WATCH}
    with pytest.raises(Killed):
        attempt(**options)
    for resumed in (attempt(1, **options), attempt(2, **options)):  # the second has nothing to do
        assert torch.equal(weights(resumed), weights(whole))
        assert torch.equal(resumed.history.loss, whole.history.loss)
        assert resumed.history.test_error == whole.history.test_error
    assert written == [0, 5, "killed", 5, 10, 12, 12]
    assert torch.equal(weights(attempt()), weights(whole))  # so watching changes nothing


@pytest.mark.slow
def test_a_process_that_is_killed_outright_resumes(tmp_path):
    script = """
import os, sys, iccl
from iccl.deep import Encoder
from iccl.training.modules import cross_entropy
calls = []
def loss(logits, target):
    calls.append(1)
    if len(calls) == 150 and sys.argv[1] == "die":
        os._exit(9)
    return cross_entropy(logits, target)
run = iccl.training.fit(Encoder(dim=2, classes=3, depth=1, width=8), iccl.GaussianMixtures(2, 3),
    prompt_length=5, prompts=8, steps=200, loss=loss, checkpoint="run.safetensors")
iccl.save(run.model, "model.safetensors")
print(len(calls))
"""
    python = partial(subprocess.run, cwd=tmp_path, capture_output=True, text=True)
    assert python([sys.executable, "-c", script, "die"]).returncode == 9
    assert 100 < int(python([sys.executable, "-c", script, "live"]).stdout) < 110
    whole = fit(ENCODER, TASKS, prompt_length=5, prompts=8, steps=200).model
    resumed = iccl.load(tmp_path / "model.safetensors")
    assert all(map(torch.equal, whole.parameters(), resumed.parameters()))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The content of a finished run's checkpoint."""
    fit(ENCODER, TASKS, **SMALL, checkpoint=(file := tmp_path_factory.mktemp("run") / "run"))
    return file.read_bytes()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"seed": 1}, "seed was 0 and is 1"),
        ({"prompt_length": [5, 8]}, r"prompt_length was \[5, 9\]"),
        ({"tasks": iccl.GaussianMixtures(2, 3, [1, 1.01])}, "other tasks"),
        ({"tasks": iccl.FlippedLabels(2, 3, rate=0.01)}, "other tasks"),
        ({"model": Encoder(dim=2, classes=3, depth=1, width=8, seed=1)}, "other first weights"),
        ({"model": Encoder(dim=2, classes=3, depth=1, width=8, heads=1)}, "heads=2 and is heads=1"),
        ({"optimizer": partial(torch.optim.Adam, lr=0.02)}, "lr=0.01 and is lr=0.02"),
        ({"optimizer": partial(torch.optim.SGD, lr=0.01)}, "class='Adam'"),
        ({"scheduler": cosine}, "another step size or schedule"),
        ({"loss": lambda logits, target: (logits - target).square().mean()}, "another loss"),
        ({"target": "labels"}, "target was"),
        ({"clip": 1}, "clip was None"),
        ({"mixed_precision": True}, "mixed_precision was False"),
        ({"watch": WATCH}, "another watch"),
        ({"steps": 11}, "has taken 12 steps"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_kept(finished, tmp_path, change, reason):
    call = {"model": ENCODER, "tasks": TASKS, "checkpoint": (file := tmp_path / "run")} | SMALL
    file.write_bytes(finished)
    with pytest.raises(ValueError, match=f"different run: .*{reason}"):
        fit(**call | change)
    assert file.read_bytes() == finished


def test_a_run_may_grow_only_if_its_past_stays_the_same(tmp_path):
    for train in (partial(fit, ENCODER), partial(mini_batch, step_size=0.5)):
        file = tmp_path / train.func.__name__
        train(TASKS, **SMALL, checkpoint=file)
        longer = SMALL | {"steps": 20}
        grown = train(TASKS, **longer, checkpoint=file)
        assert torch.equal(weights(grown), weights(train(TASKS, **longer)))
    mini_batch(TASKS, **SMALL, checkpoint=tmp_path / "fading")
    with pytest.raises(ValueError, match="another step size or schedule"):
        mini_batch(TASKS, **longer, checkpoint=tmp_path / "fading")


def test_a_checkpoint_is_safetensors_and_no_other_file_is_taken_for_one(tmp_path):
    fit(ENCODER, TASKS, **SMALL, checkpoint=(file := tmp_path / "run"))
    with safetensors.safe_open(file, "pt") as opened:
        assert list(opened.metadata()) == ["iccl checkpoint"]
    iccl.save(ENCODER, tmp_path / "model")
    good = file.read_bytes()
    flipped = good[:-3] + bytes([good[-3] ^ 1]) + good[-2:]
    for content in (b"", b"notes", good[:-9], flipped, (tmp_path / "model").read_bytes()):
        file.write_bytes(content)
        with pytest.raises(ValueError, match="damaged, or is no checkpoint"):
            fit(ENCODER, TASKS, **SMALL, checkpoint=file)
        assert file.read_bytes() == content


def bare_descent(file, steps, *, killed_at=None, evaluated=None):
    def evaluate(t, W):
        if t == killed_at:
            raise Killed
        if evaluated is not None:
            evaluated.append(t)
        return float(W.square().sum()), 2 * W

    checkpoint = file and iccl.Checkpoint(file, every=10)
    return descend(
        evaluate, torch.ones(20, 20), step_size=1e-3, steps=steps, checkpoint=checkpoint
    )[0]


@pytest.mark.parametrize("steps", [200, 2000])
def test_a_checkpoint_writes_a_few_times_its_path_however_long(steps, tmp_path, monkeypatch):
    written, save = [], safetensors.torch.save
    monkeypatch.setattr(
        safetensors.torch, "save", lambda *a: written.append(save(*a)) or written[-1]
    )
    path = bare_descent(tmp_path / "run", steps).weight
    assert sum(map(len, written)) < 6 * path.nbytes
    assert (tmp_path / "run").read_bytes() == written[-1]


@pytest.mark.parametrize(("lost_bytes", "first_step"), [(0, 150), (1, 140), (9000, 140)])
def test_a_run_that_is_killed_as_it_appends_loses_that_write_alone(
    tmp_path, lost_bytes, first_step
):
    file, evaluated = tmp_path / "run", []
    with pytest.raises(Killed):
        bare_descent(file, 200, killed_at=155)
    file.write_bytes(file.read_bytes()[: file.stat().st_size - lost_bytes])
    resumed, whole = bare_descent(file, 200, evaluated=evaluated), bare_descent(None, 200)
    assert evaluated[0] == first_step
    assert torch.equal(resumed.weight, whole.weight) and torch.equal(resumed.loss, whole.loss)


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"method": "mini-batch"},
        {"model": ENCODER, "mixed_precision": True},
        {"loss": nn.MSELoss()},
    ],
)
def test_train_itself_watches_and_resumes(how, tmp_path):
    train = partial(iccl.train, TASKS, **SMALL, **how, watch=WATCH, checkpoint=tmp_path / "run")
    assert list(train().history.test_error) == [0, 3, 5, 12]
    with pytest.raises(ValueError, match="seed was 0 and is 1"):
        train(seed=1)


def test_a_checkpoint_that_is_in_use_is_refused_until_its_run_ends(tmp_path):
    def loss(logits, target):
        with pytest.raises(ValueError, match="in use by another run"):
            bare_descent(tmp_path / "run", 5)
        raise Killed

    with pytest.raises(Killed):
        fit(ENCODER, TASKS, **SMALL, loss=loss, checkpoint=tmp_path / "run")
    assert len(bare_descent(tmp_path / "run", 5).loss) == 6
    assert [file.name for file in tmp_path.iterdir()] == ["run"]


def test_the_watched_error_is_that_of_a_run_that_stops_there():
    for train in (partial(fit, ENCODER), full_batch, partial(mini_batch, step_size=0.5)):
        errors = train(TASKS, **SMALL, watch=WATCH).history.test_error
        assert list(errors) == [0, 3, 5, 12]
        model = train(TASKS, **SMALL | {"steps": 5}).model
        assert errors[5] == iccl.inference_error(model, TASKS, prompt_length=20, prompts=50)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt_length": []}, "lists no lengths"),
        ({"prompt_length": [5, 0]}, "prompt_length=0 is too small"),
        ({"prompt_length": "10"}, "not an integer"),
        ({"watch": [0, 5]}, "is not a Watch"),
        ({"watch": iccl.Watch(iccl.GaussianMixtures(4, 3), prompt_length=5, steps=[9])}, "agree"),
        ({"checkpoint": True}, "names no file"),
        ({"checkpoint": "."}, "is a folder"),
        ({"mixed_precision": "bfloat16"}, "True or False"),
    ],
)
def test_bad_options_fail_before_any_step(options, message):
    def optimizer(parameters):
        stepper = torch.optim.SGD(parameters, lr=0.1)
        stepper.register_step_pre_hook(lambda *_: pytest.fail("a step was taken"))
        return stepper

    with pytest.raises((TypeError, ValueError, OSError), match=message):
        fit(ENCODER, TASKS, optimizer=optimizer, **SMALL | options)


def test_a_mixture_of_lengths_minimises_the_mean_of_their_losses():
    mixed = newton(TASKS, prompt_length=np.array([4, 4, 64]), prompts=60_000)
    halves = [
        iccl.Objective(TASKS.sample_summary(prompts=60_000, prompt_length=N, seed=N))
        for N in (4, 64)
    ]
    short, long = (half.gradient(mixed.weight).trace() for half in halves)
    assert short > 0 > long
    assert -long / short == pytest.approx(2, rel=0.15)


def test_each_mini_batch_takes_one_of_the_lengths():
    met, model = [], iccl.OneLayerTransformer(dim=2, classes=3)
    model.register_forward_pre_hook(lambda _, inputs: met.append(inputs[0].shape[1]))
    iccl.train(TASKS, model=model, prompt_length=range(3, 6), prompts=2, steps=150)
    assert set(met) == {3, 4, 5} and min(map(met.count, {3, 4, 5})) > 25


def test_mixed_precision_computes_in_bfloat16_and_keeps_float32_weights():
    kinds, model = set(), Encoder(dim=2, classes=3, depth=1, width=8)
    model.embed.register_forward_hook(lambda _, __, output: kinds.add(output.dtype))
    half = fit(model, TASKS, **SMALL, mixed_precision=True)
    assert kinds == {torch.bfloat16} and weights(half).dtype == torch.float32
    full = fit(model, TASKS, **SMALL).history.loss
    assert 0 < (half.history.loss - full).abs().max() < 0.03


@pytest.fixture
def accelerate(monkeypatch):
    """Makes the CPU take the path of a GPU."""
    return lambda: monkeypatch.setattr(_checks, "accelerated", lambda _: True)


def test_an_accelerators_path_gives_the_same_run_and_seldom_waits(accelerate, monkeypatch):
    train = partial(fit, ENCODER, TASKS, **SMALL | {"steps": 70}, clip=1.0, watch=WATCH)
    plain, threads, reads = train(), set(), []
    accelerate()
    sample, stack = MixtureLaw._begin, torch.stack
    monkeypatch.setattr(
        MixtureLaw, "_begin", lambda *a: threads.add(threading.current_thread()) or sample(*a)
    )
    monkeypatch.setattr(
        torch, "stack", lambda ts, *a: (ts[0].ndim or reads.append(len(ts)), stack(ts, *a))[1]
    )
    queued = train()
    assert torch.equal(weights(queued), weights(plain))
    assert torch.equal(queued.history.loss, plain.history.loss)
    assert threads - {threading.main_thread()}
    assert {20, 32} <= set(reads)  # from the last test to step 32, and on to 64


def test_a_laws_own_sampler_is_never_run_in_threads(accelerate):
    class Own:
        def sample(self, **options):
            assert threading.current_thread() is threading.main_thread()
            return TASKS.sample(**options)

    class Subclass(iccl.GaussianMixtures):
        def draw_queries(self, *arguments):
            assert threading.current_thread() is threading.main_thread()
            return super().draw_queries(*arguments)

    accelerate()
    for law in (Own(), Subclass(2, 3), iccl.TaskPool(Subclass(2, 3), size=2)):
        assert fit(ENCODER, law, **SMALL).steps == 12


def test_a_checkpoint_disturbs_no_generator(tmp_path):
    class Reseeding:
        def sample(self, **options):
            torch.manual_seed(options["seed"])
            return TASKS.sample(**options)

    watch = iccl.Watch(Reseeding(), prompt_length=5, steps=[3], prompts=4)
    train = partial(fit, Decoder(dim=2, classes=3, depth=1, width=8), TASKS, **SMALL, watch=watch)
    assert torch.equal(weights(train(checkpoint=tmp_path / "run")), weights(train()))
    drawn = random.random()
    train(checkpoint=tmp_path / "run")
    assert random.random() != drawn


def test_on_an_accelerator_an_overflow_goes_back_to_weights_that_were_read(accelerate):
    accelerate()
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    history, overflowed = optimise(
        model,
        lambda t: -model.weight.sum() * (torch.nan if t == 40 else 1),
        steps=100,
        optimizer=partial(torch.optim.SGD, lr=1),
    )
    assert (
        overflowed and model.weight.item() == 32 and history.loss.tolist() == [*range(0, -33, -1)]
    )


def test_off_the_cpu_the_encoder_takes_one_pass_and_reads_no_number():
    model, passes = Encoder(dim=2, classes=3, width=8).to("meta"), []  # which has none to read
    model.embed.register_forward_hook(lambda *_: passes.append(1))
    batch = TASKS.sample(prompts=256, prompt_length=500, queries=32).to("meta", torch.float32)
    batch_logits(model, batch).sum().backward()
    assert len(passes) == 1


def test_scores_make_a_frame():
    rivals = {"LDA": iccl.LDA(classes=3), "encoder": ENCODER}
    scores = iccl.compare(rivals, TASKS, prompt_length=9, prompts=20)
    frame = scores.to_frame()
    assert list(frame.index) == list(rivals)
    error, accuracy = scores.error["encoder"], scores.accuracy["encoder"]
    assert frame.loc["encoder"].to_dict() == {
        "error": error.mean,
        "error_stderr": error.stderr,
        "accuracy": accuracy.mean,
        "accuracy_stderr": accuracy.stderr,
    }
