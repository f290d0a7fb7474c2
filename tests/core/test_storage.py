import copy
import errno
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch.nn.utils import parametrizations, prune

import iccl
from iccl._modules import inherit, provenance
from iccl.baselines import SquaredLossAttention
from iccl.deep import Encoder

MODEL = iccl.OneLayerTransformer(dim=2, classes=3, weight=[[1, 2], [3, 1 / 3]])


def rewrite(path, **changes):
    header = iccl.describe(path) | changes
    del header["header_sha256"]
    path.write_bytes(safetensors.torch.save(MODEL.state_dict(), {"iccl": json.dumps(header)}))


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "new folder é" / "model.safetensors"
    iccl.save(MODEL, path, notes={"seed": 4})
    return path


def test_round_trip(path):
    loaded = iccl.load(str(path))
    assert type(loaded) is type(MODEL) and loaded.classes == 3
    assert torch.equal(loaded.weight, MODEL.weight)
    assert iccl.describe(path)["notes"] == {"seed": 4}
    iccl.save(iccl.LinearAttention(dim=2, classes=2, embedding="one-hot").float(), path)
    assert iccl.load(path).embedding == "one-hot" and iccl.load(path).weight.dtype == torch.float32


def test_a_file_of_format_1_opens():
    loaded = iccl.load(Path(__file__).with_name("format-1.safetensors"))
    assert torch.equal(loaded.weight, MODEL.weight) and loaded.classes == 3


def test_a_module_of_your_own_needs_an_instance(path):
    mine, blank = torch.nn.Linear(2, 2).double(), torch.nn.Linear(2, 2)
    iccl.save(mine, path)
    with pytest.raises(ValueError, match="model=it"):
        iccl.load(path)
    assert torch.equal(iccl.load(path, model=blank).weight, mine.weight)
    assert blank.weight.dtype == torch.float32
    with pytest.raises(ValueError, match="does not fit"):
        iccl.load(path, model=torch.nn.Linear(3, 2))


@pytest.mark.parametrize("keep", [0, 20, -1])
def test_a_truncated_file_is_named(path, keep):
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(ValueError, match="truncated"):
        iccl.load(path)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"format": 2}, "newer format 2"),
        ({"model": "iccl:train"}, "does not have"),
        ({"model": "this:s"}, "model=it"),
        ({"model": None}, "model=it"),
        ({"config": {"dim": 2}}, "damaged header"),
    ],
)
def test_a_header_that_cannot_be_used_is_named(path, change, message):
    rewrite(path, **change)
    with pytest.raises(ValueError, match=message):
        iccl.load(path)


@pytest.mark.parametrize("checksum", [True, False])
def test_overwritten_weights_are_named(path, checksum):
    source = path if checksum else Path(__file__).with_name("format-1.safetensors")
    assert ("sha256" in iccl.describe(source)) == checksum
    path.write_bytes(source.read_bytes()[:-8] + b"\xff" * 8)
    with pytest.raises(ValueError, match="damaged"):
        iccl.load(path)


def test_one_flipped_bit_is_named(path):
    content = bytearray(path.read_bytes())
    content[-8] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        iccl.load(path)


def test_tensors_of_any_type_and_shape_return(path):
    def build(value):
        module = torch.nn.Module()
        for dtype in (torch.bfloat16, torch.bool, torch.int64, torch.float32):
            for shape in [(), (0, 3), (1,), (3, 1), (2, 3)]:
                name = f"b{len(module.state_dict())}"
                module.register_buffer(name, torch.full(shape[::-1], value).to(dtype).t())
        return module

    iccl.save(build(1), path)
    loaded = iccl.load(path, model=build(0))
    torch.testing.assert_close(loaded.state_dict(), build(1).state_dict())


def test_notes_may_hold_arrays_and_mistaken_arguments_are_named(path):
    iccl.save(MODEL, path, notes={"seed": np.int64(3), "variances": torch.ones(2)})
    assert iccl.describe(path)["notes"] == {"seed": 3, "variances": [1, 1]}
    with pytest.raises(IsADirectoryError, match="name a file"):
        iccl.save(MODEL, path.parent)
    with pytest.raises(TypeError, match="an instance"):
        iccl.load(path, model=iccl.OneLayerTransformer)


def test_ctrl_c_keeps_the_old_file_and_leaves_no_other(path, monkeypatch):
    def interrupted(self, content):
        with open(self, "wb") as file:
            file.write(content[:10])
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        iccl.save(iccl.OneLayerTransformer(dim=2, classes=2), path)
    assert list(path.parent.iterdir()) == [path] and iccl.load(path).classes == 3


def encoder(kind=Encoder, **options):
    return kind(dim=2, classes=2, depth=1, width=8, **options)


class Wider(Encoder):
    """A subclass of one of ours."""


class Tempered(torch.nn.Module):
    def __init__(self, temperature=1.0, activation=torch.nn.ReLU, seed=0):
        super().__init__()
        self.temperature, self.seed, self.calls = temperature, seed, 0
        self.map, self.activation = torch.nn.Linear(2, 2), activation()


@pytest.mark.parametrize(
    ("saved", "given", "message"),
    [
        (encoder(), encoder(heads=4), "heads was 2 and is 4"),
        (encoder(Wider), encoder(Wider, heads=4), "heads was 2 and is 4"),
        (torch.nn.Sequential(encoder()), torch.nn.Sequential(encoder(heads=4)), "heads was 2"),
        (encoder(), encoder(Wider), "holds a iccl.deep:Encoder and model is a .*Wider"),
        (encoder(Wider), encoder(), "Wider and model is a iccl.deep:Encoder"),
        (encoder(Wider), None, "Wider; build one"),
        (encoder(), encoder(type("Encoder", (Encoder,), {"__module__": "__main__"})), "__main__"),
        (MODEL, iccl.OneLayerTransformer(dim=2, classes=2), "classes was 3 and is 2"),
        (MODEL, SquaredLossAttention(dim=2, classes=3), "SquaredLossAttention"),
    ],
)
def test_a_model_that_the_weights_only_happen_to_fit_is_refused(path, saved, given, message):
    iccl.save(saved, path)
    with pytest.raises(ValueError, match=message):
        iccl.load(path, model=given)


@pytest.mark.filterwarnings("error")
def test_a_subclass_returns_as_itself_also_from_another_file(path):
    saved = encoder(Wider, heads=4, seed=1)
    iccl.save(saved, path)
    batch = iccl.GaussianMixtures(2, 2).sample(prompts=3, prompt_length=5)
    for kind in (Wider, type("Wider", (Encoder,), {"__module__": "__main__"})):
        loaded = iccl.load(path, model=encoder(kind, heads=4))
        assert type(loaded) is kind
        assert torch.equal(iccl.predict(loaded, batch), iccl.predict(saved, batch))


@pytest.mark.filterwarnings("error")
def test_other_arguments_of_your_own_module_give_a_warning(path):
    saved = Tempered(seed=1)
    saved.calls = 7
    iccl.save(saved, path)
    iccl.load(path, model=Tempered())
    with pytest.warns(UserWarning, match="temperature was 1.0 and is 2"):
        iccl.load(path, model=Tempered(2))
    with pytest.warns(UserWarning, match="activation.class was 'ReLU' and is 'Tanh'"):
        iccl.load(path, model=Tempered(activation=torch.nn.Tanh))


def test_a_hook_that_the_file_cannot_hold_gives_a_warning(path):
    saved = encoder()
    saved.embed.register_forward_hook(lambda module, inputs, output: 0 * output)
    iccl.save(saved, path)
    with pytest.warns(UserWarning, match="embed.forward hooks was 1 and is 0"):
        iccl.load(path)


@pytest.mark.parametrize(
    ("old", "new"), [(b'heads\\": 2', b'heads\\": 8'), (b'run\\": 4', b'run\\": 5')]
)
def test_a_changed_header_is_named(path, old, new):
    iccl.save(encoder(), path, notes={"run": 4, 1: float("nan")})
    iccl.load(path)
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    for read in (iccl.load, iccl.describe):
        with pytest.raises(ValueError, match="damaged header"):
            read(path)


def test_bytes_read_as_another_type_are_named(path):
    iccl.save(torch.nn.Linear(2, 2), path)
    path.write_bytes(path.read_bytes().replace(b'"F32"', b'"I32"', 1))
    with pytest.raises(ValueError, match="damaged"):
        iccl.load(path, model=torch.nn.Linear(2, 2))


def test_nan_weights_are_refused_and_the_old_file_stays(path):
    model = torch.nn.Linear(2, 2)
    model.bias.data[0] = torch.nan
    with pytest.raises(ValueError, match="hold NaN"):
        iccl.save(model, path)
    assert torch.equal(iccl.load(path).weight, MODEL.weight)


def test_infinity_is_refused_where_training_put_it_and_kept_in_a_mask(path):
    model = torch.nn.BatchNorm1d(2)
    model.register_buffer("mask", torch.tensor([0, -torch.inf]))
    iccl.save(model, path)
    for name in ("running_var", "weight"):
        diverged = copy.deepcopy(model)
        getattr(diverged, name).data[0] = torch.inf
        with pytest.raises(ValueError, match=f"infinity, first in {name}"):
            iccl.save(diverged, path)
    torch.testing.assert_close(iccl.load(path, model=model).state_dict(), model.state_dict())


def test_only_a_saved_model_or_an_empty_file_is_replaced(tmp_path):
    tasks, size = iccl.GaussianMixtures(2, 3), {"prompt_length": 4, "steps": 0}
    (tmp_path / "draft.tex").write_text("my paper")
    safetensors.torch.save_file(MODEL.state_dict(), tmp_path / "theirs.safetensors")
    iccl.training.fit(MODEL, tasks, prompts=2, checkpoint=tmp_path / "run", **size)
    grid = {"tasks": {"dim": 2, "classes": 3}, "model": "OneLayerTransformer", "train": size}
    iccl.sweep(grid | {"test": {"prompts": 2}}, out=tmp_path)
    for path in filter(Path.is_file, tmp_path.iterdir()):
        if before := path.read_bytes():
            with pytest.raises(FileExistsError, match="name another file"):
                iccl.save(MODEL, path)
            assert path.read_bytes() == before
    (tmp_path / "empty").touch()
    iccl.save(MODEL, tmp_path / "empty")
    assert torch.equal(iccl.load(tmp_path / "empty").weight, MODEL.weight)


class Mixer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)

    def forward(self, x):
        return self.second(self.first(x))


class KeepsItsOutput(Mixer):
    def __init__(self):
        super().__init__()
        self(torch.ones(2))

    def forward(self, x):
        self.kept = super().forward(x)
        return self.kept


class WithExtraState(Mixer):
    def __init__(self):
        super().__init__()
        self.extra = {"scale": torch.rand(()).item(), 1: (torch.rand(2), "text")}

    def get_extra_state(self):
        return self.extra

    def set_extra_state(self, state):
        self.extra = state

    def forward(self, x):
        return self.extra["scale"] * super().forward(x) + self.extra[1][0]


def changed(change):
    model = Mixer()
    change(model)
    return model


def compiled(model):
    return torch.compile(model, backend="eager")


ORDINARY = {
    "kept output": KeepsItsOutput,
    "extra state": WithExtraState,
    "lazy": lambda: torch.nn.LazyLinear(3),
    "lazy part": lambda: torch.nn.Sequential(torch.nn.LazyLinear(3), torch.nn.LazyBatchNorm1d()),
    "tied": lambda: changed(lambda m: setattr(m.second, "weight", m.first.weight)),
    "shared part": lambda: changed(lambda m: setattr(m, "second", m.first)),
    "parametrised": lambda: changed(lambda m: parametrizations.weight_norm(m.first)),
    "pruned": lambda: changed(lambda m: prune.random_unstructured(m.first, "weight", 0.5)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_module_comes_back(path, name):
    saved, x = ORDINARY[name](), torch.randn(4, 2)
    expected = saved(x)
    iccl.save(saved, path)
    loaded = iccl.load(path, model=ORDINARY[name]())
    assert torch.equal(loaded(x), expected)
    assert len(list(loaded.parameters())) == len(list(saved.parameters()))


def test_a_layer_behind_a_closure_never_answers_with_other_weights(path):
    class Closed(Mixer):
        def __init__(self):
            super().__init__()
            self.block = lambda x: self.first(x)

        def forward(self, x):
            return self.block(x)

    saved, x = Closed(), torch.ones(2)
    iccl.save(saved, path)
    assert torch.equal(iccl.load(path, model=Closed())(x), saved(x))


@pytest.mark.filterwarnings("error::UserWarning")
def test_compiling_makes_no_difference_to_a_file(path):
    iccl.save(compiled(MODEL), path)
    assert torch.equal(iccl.load(path).weight, MODEL.weight)
    builders = [
        Mixer,
        lambda: compiled(Mixer()),
        lambda: changed(lambda m: setattr(m, "first", compiled(m.first))),
    ]
    for one, other in itertools.product(builders, repeat=2):
        iccl.save(saved := one(), path)
        loaded = iccl.load(path, model=other())
        assert torch.equal(loaded.first.weight, saved.first.weight)


def test_what_a_file_cannot_hold_is_named(path):
    odd = WithExtraState()
    odd.extra = {1, 2}
    sparse = changed(lambda m: m.register_buffer("graph", torch.eye(2).to_sparse()))
    for model, message in [
        (torch.nn.LazyLinear(2), "weight is lazy"),
        (odd, "_extra_state cannot be saved.*set"),
        (sparse, "graph is not a dense tensor"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            iccl.save(model, path)
    iccl.save(Mixer(), path)
    with pytest.raises(ValueError, match="ties second.weight to first.weight"):
        iccl.load(path, model=ORDINARY["tied"]())


@pytest.mark.filterwarnings("error")
def test_what_training_noted_on_a_model_returns_with_it(path):
    model = copy.deepcopy(MODEL)
    provenance(model).update(centre=True, seeds=[3])
    inherit(model, provenance(model))
    iccl.save(model, path)
    loaded = iccl.load(path)
    batch = iccl.GaussianMixtures(2, 3).sample(prompts=3, prompt_length=5)
    moved = batch.examples + 9, batch.labels, batch.queries + 9
    assert provenance(loaded) == provenance(model)
    torch.testing.assert_close(loaded(*moved), model(batch.examples, batch.labels, batch.queries))
    iccl.save(MODEL, path)
    assert torch.equal(iccl.load(path, model=model)(*moved), MODEL(*moved))


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    iccl.save(MODEL, "~/m.safetensors")
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert iccl.load("~/m.safetensors").config() == iccl.describe("~/m.safetensors")["config"]


def test_a_read_only_folders_error_names_the_file(path, monkeypatch):
    def refuse(self, *_, **__):  # the superuser may write anywhere, so a mode would not do
        raise OSError(errno.EACCES, "Permission denied", str(self))

    monkeypatch.setattr(Path, "write_bytes", refuse)
    monkeypatch.setattr(Path, "unlink", refuse)
    with pytest.raises(PermissionError) as caught:
        iccl.save(MODEL, path)
    assert caught.value.filename == str(path) and ".part" not in str(caught.value)
