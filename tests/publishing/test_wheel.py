"""The package as it is handed out: the wheel, and an install from git."""

import json
import subprocess
import tomllib
import zipfile

import pytest
import yaml
from packaging.requirements import Requirement

from booktools import ROOT
from booktools.launch import build_wheel


def test_the_wheel_holds_every_file_of_the_package_and_no_tooling(wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    files = {
        f"{package}/{name.as_posix()}"
        for package, folder in {"iccl": ROOT / "iccl", "iccl_book": ROOT / "chapters"}.items()
        for name in (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        if not any(part.startswith((".", "__pycache__")) for part in name.parts)
        and name.suffix not in (".bib", ".ipynb")
    }
    assert names == files


@pytest.mark.parametrize("suffix", [".js", ".safetensors"], ids=["scripts", "stored results"])
def test_the_wheel_holds(wheel, suffix):
    assert any(name.endswith(suffix) for name in zipfile.ZipFile(wheel).namelist())


@pytest.mark.slow
def test_the_wheel_is_rebuilt_only_when_the_package_changes(tmp_path, project_copy):
    project = project_copy(tmp_path / "project")

    def build():
        return build_wheel(tmp_path / "wheels", stamp=tmp_path / "stamp", project=project)

    build().write_bytes(b"a rebuild would overwrite this")
    (project / "iccl/__pycache__").mkdir()
    (project / "iccl/__pycache__/cli.pyc").write_text("")
    assert build().read_bytes() == b"a rebuild would overwrite this"

    page = project / "chapters/convergence.md"
    page.write_bytes(page.read_bytes().replace(b"prompts=8000", b"prompts=9000"))
    assert b"prompts=9000" in zipfile.ZipFile(build()).read("iccl_book/convergence.md")

    module = project / "iccl/__init__.py"
    module.write_text(module.read_text().replace('__version__ = "', '__version__ = "9'))
    second = build()
    assert second.name.startswith("iccl-9")
    assert list(second.parent.iterdir()) == [second]


def test_binder_has_every_dependency_and_a_cpu_torch():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    conda = yaml.safe_load((ROOT / "binder/environment.yml").read_text())["dependencies"]
    provided = {entry.split("=")[0].rstrip(">") for entry in conda}
    conda_name = {"torch": "pytorch-cpu", "matplotlib": "matplotlib-base"}
    for requirement in map(Requirement, project["dependencies"]):
        assert conda_name.get(requirement.name, requirement.name) in provided
        assert {specifier.operator for specifier in requirement.specifier} <= {">="}


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_command_works_outside_the_checkout(origin, new_reader, wheel, project_copy, tmp_path):
    source = wheel
    if origin == "git":
        git = ["git", "-C", project_copy(tmp_path), "-c", "user.name=test", "-c", "user.email="]
        for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Package"]):
            subprocess.run([*git, *arguments], check=True, capture_output=True)
        source = f"git+{tmp_path.as_uri()}"
    reader = new_reader()
    reader.run("-m", "pip", "install", "--no-build-isolation", source)
    assert reader.imported_from() == str(reader.packages / "iccl/__init__.py")

    options = ["--classes", "3", "--dim", "2", "--prompt-length", "100", "--json"]
    report = json.loads(reader.run("train", *options, program="iccl").stdout)
    assert [len(row) for row in report["weight"]] == [2, 2]
    assert 0 < report["rate_predicted"] < 1
    assert 1 - report["rate_measured"] == pytest.approx(1 - report["rate_predicted"], rel=0.01)

    assert (
        "binary-rate (this book): holds"
        in reader.run("claims", "binary-rate", program="iccl").stdout
    )
    page = reader.packages / "iccl_book/convergence.md"
    page.write_bytes(page.read_bytes().replace(b"prompts=8000,", b"prompts=8000, steps=10,"))
    broken = reader.run("claims", "binary-rate", program="iccl", check=False)
    assert broken.returncode == 1 and "binary-rate (this book): fails" in broken.stdout
