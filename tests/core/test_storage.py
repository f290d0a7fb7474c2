import errno
import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import iccl
from iccl.baselines import SquaredLossAttention
from iccl.deep import Encoder

MODEL = iccl.OneLayerTransformer(dim=2, classes=3, weight=[[1, 2], [3, 1 / 3]])


def rewrite(path, **changes):
    header = json.dumps(iccl.describe(path) | changes)
    path.write_bytes(safetensors.torch.save(MODEL.state_dict(), {"iccl": header}))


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
