"""install.py and a notebook's first cell, with real pip and tiny wheels served on loopback."""

import shutil
import sys
import zipfile

import pytest

import install
from booktools import ROOT
from booktools.execution import kernel_environment
from course.setup_cell import setup_cell, wheel_name

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="elsewhere pip's choice is the CPU build"),
]

CUDA = install.pinned_torch()
CPU = f"{CUDA}+cpu"
OLD_DRIVER = "CUDA initialization: The NVIDIA driver on your system is too old (found version 1)."
TORCH = f"""
import os, types, warnings
__version__ = "VERSION"
version = types.SimpleNamespace(cuda=None if "+cpu" in __version__ else "13.0")
old = version.cuda and "OLD_DRIVER" in os.environ
cuda = types.SimpleNamespace(is_available=lambda: old and warnings.warn({OLD_DRIVER!r}))
"""


def write_wheel(index, name, version, *, source="", needs=()):
    (index / name).mkdir(parents=True, exist_ok=True)
    path = index / name / f"{name}-{version}-py3-none-any.whl"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Dist: {each}" for each in needs]
    with zipfile.ZipFile(path, "w") as wheel:
        folder = f"{name}-{version}.dist-info"
        wheel.writestr(f"{name}/__init__.py", source.replace("VERSION", version))
        wheel.writestr(f"{folder}/METADATA", "\n".join(metadata))
        wheel.writestr(f"{folder}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{folder}/RECORD", "")
    return path


class Machine:
    """A clone with an empty .venv. pip's index has the CUDA build, and PyTorch's the CPU build."""

    def __init__(self, reader, serve):
        self.reader, self.clone = reader, reader.prefix.parent
        self.own, self.pytorch = self.clone / "own", self.clone / "pytorch"
        write_wheel(self.own, "torch", CUDA, source=TORCH, needs=["sympy", "nvidia"])
        write_wheel(self.own, "nvidia", "1")
        write_wheel(self.own, "sympy", "1")
        write_wheel(self.pytorch / "cpu", "torch", CPU, source=TORCH, needs=["sympy"])
        write_wheel(self.pytorch / "cpu", "sympy", "2")
        pytorch, self.asked_of_pytorch = serve(self.pytorch)
        self.variables = {
            "PIP_NO_INDEX": "0",
            "PIP_INDEX_URL": serve(self.own)[0],
            "ICCL_TORCH_INDEX": pytorch,
        }
        (self.clone / "booktools").mkdir()
        for name in ("install.py", "booktools/machine.py"):
            shutil.copy(ROOT / name, self.clone / name)
        (self.clone / "requirements.txt").write_text(f"torch=={CUDA}\n")
        (reader.prefix / "bin/pip").touch()

    def install(self, *options, **keywords):
        return self.reader.run(self.clone / "install.py", *options, **self.variables | keywords)

    def run_first_cell(self, **keywords):
        source = '__version__ = "VERSION"\nGaussianMixtures = None'
        version = wheel_name().split("-")[1]
        wheel = write_wheel(self.clone, "iccl", version, source=source, needs=["torch"])
        shutil.copy(wheel, self.reader.home)
        return self.reader.run("-c", setup_cell(), **self.variables | keywords)

    def install_package(self, **keywords):
        """The project is a stand-in, whose build hands over a finished wheel."""
        wheel = write_wheel(self.clone, "iccl", "1", needs=["torch>=2.4"])
        (self.clone / "pyproject.toml").write_text(
            '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
        )
        (self.clone / "backend.py").write_text(
            "import os, shutil\ndef build_wheel(folder, *_, **__):\n"
            f"    return os.path.basename(shutil.copy({str(wheel)!r}, folder))"
        )
        return self.install("--package", **keywords)

    @property
    def installed(self):
        found = (path.stem.split("-") for path in self.reader.packages.glob("*.dist-info"))
        return {name: version for name, version in found if name != "iccl"}


@pytest.fixture
def machine(new_reader, serve):
    return Machine(new_reader(only_pip=True), serve)


@pytest.mark.parametrize("route", ["install", "install_package", "run_first_cell"])
def test_torch_alone_comes_from_pytorchs_index(machine, route):
    (constraints := machine.clone / "constraints.txt").write_text("torch<99")  # changes pip's words
    getattr(machine, route)(PIP_CONSTRAINT=str(constraints))
    assert machine.installed == {"torch": CPU, "sympy": "1"}


@pytest.mark.parametrize("route", ["install", "run_first_cell"])
def test_a_cpu_build_in_pips_own_index_keeps_it_from_any_other(machine, route):
    write_wheel(machine.own, "torch", CPU, source=TORCH)
    getattr(machine, route)()
    assert machine.installed == {"torch": CPU} and not machine.asked_of_pytorch


@pytest.mark.parametrize(
    ("route", "way_to_cuda"), [("install", "--cuda"), ("run_first_cell", "%pip install torch")]
)
def test_with_no_cpu_build_it_names_the_ways_and_installs_nothing(machine, route, way_to_cuda):
    shutil.rmtree(machine.pytorch / "cpu")
    result = getattr(machine, route)(check=False)
    assert result.returncode and not machine.installed
    assert "ICCL_TORCH_INDEX" in result.stderr and way_to_cuda in result.stderr


def test_a_chosen_build_stays_until_the_reader_or_the_driver_changes(machine):
    machine.install("--cuda")
    machine.install()
    assert machine.installed["torch"] == CUDA and not machine.asked_of_pytorch
    assert "too old" in machine.install(OLD_DRIVER="1").stdout
    assert machine.installed["torch"] == CPU
    assert "--cpu" in machine.install("--cuda", OLD_DRIVER="1", check=False).stderr
    assert machine.installed["torch"] == CUDA
    machine.install("--cpu")
    assert machine.installed["torch"] == CPU


@pytest.mark.parametrize(("version", "status"), [("2.4.0+cpu", 0), ("2.3.0+cpu", 1)])
def test_the_package_alone_leaves_a_readers_torch(machine, version, status):
    older = write_wheel(machine.clone / "elsewhere", "torch", version, source=TORCH)
    with zipfile.ZipFile(older) as wheel:
        wheel.extractall(machine.reader.packages)
    assert machine.install_package(check=False).returncode == status
    assert machine.installed == {"torch": version}


def test_an_old_drivers_warning_fails_no_chapter_and_any_other_does(new_reader, tmp_path):
    code = f"import warnings; warnings.warn({OLD_DRIVER!r}); warnings.warn('careful')"
    stderr = new_reader().run("-c", code, **kernel_environment(tmp_path)).stderr
    assert "UserWarning: careful" in stderr and "UserWarning: CUDA" not in stderr
