"""Install the package, and what builds and tests the book, in .venv.

On Linux pip's own choice of torch brings 2.7 GB of CUDA libraries, so torch is installed first.
"""

# This also starts on Pythons that booktools/machine.py refuses, so it keeps to the syntax of 3.7.

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
#: PyTorch's own indexes lie under this address, one for each build. ICCL_TORCH_INDEX replaces it.
TORCH_INDEX = "https://download.pytorch.org/whl"
#: What each build has after the + in its version, which is also the name of its index.
LABELS = {"cpu": "cpu", "cuda": "cu130"}
#: The build whose version has no label, and which pip takes if left to itself.
UNLABELLED = "cuda" if sys.platform == "linux" else "cpu"
#: What pip says if its sources lack a version. It says the second if it was given constraints.
NOT_FOUND = "No matching distribution|ResolutionImpossible"
ASK_TORCH = """
import torch
torch.cuda.is_available()  # warns if the driver is too old for this build
print(torch.__version__.split("+")[0], "cuda" if torch.version.cuda else "cpu")
"""


def pinned_torch() -> str:
    requirements = (ROOT / "requirements.txt").read_text(encoding="utf-8")
    return re.findall(r"^torch==(\S+)", requirements, flags=re.MULTILINE)[0]


def run(*command: str) -> None:
    """Run a command that explains its own failure, and stop if it fails."""
    if subprocess.call(command, cwd=ROOT):
        sys.exit(1)


def make_venv() -> str:
    """Return the Python of .venv, which is made if need be. Refuse a machine that is not fit."""
    check = ("-I", "booktools/machine.py")
    if not any(PYTHON.parent.glob("pip*")):
        run(sys.executable, *check)
        run(sys.executable, "-m", "venv", str(VENV))
    run(str(PYTHON), *check)
    return str(PYTHON)


def installed_torch(python: str) -> "tuple[str, str]":
    """The version and the build: "cpu", "cuda", or "unusable" if the driver is too old."""
    answer = subprocess.run([python, "-c", ASK_TORCH], capture_output=True, errors="replace")
    if answer.returncode:
        return "", ""
    version, build = answer.stdout.split()[-2:]
    return version, "unusable" if "is too old" in answer.stderr else build


def install_torch(python: str, build: str) -> None:
    """Install torch alone: from pip's own sources if they have this build, else from PyTorch's."""
    index = f"{os.environ.get('ICCL_TORCH_INDEX', TORCH_INDEX).rstrip('/')}/{LABELS[build]}"
    plain = f"torch==={pinned_torch()}"  # with two signs, any label would match
    labelled = f"{plain}+{LABELS[build]}"
    attempts = [[labelled], [labelled, "--index-url", index, "--retries=1", "--timeout=10"]]
    if build == UNLABELLED:
        attempts.insert(0, [plain])
    for attempt in attempts:
        command = [python, "-m", "pip", "install", "--no-deps", *attempt]
        pip = subprocess.run(command, stderr=subprocess.PIPE, errors="replace")
        if pip.returncode == 0:
            return
        if not re.search(NOT_FOUND, pip.stderr):
            sys.exit(pip.stderr)
    other = "cuda" if build == "cpu" else "cpu"
    sys.exit(
        f"{pip.stderr}\nNeither pip's index nor {index} gave the {build.upper()} build of torch "
        f"{pinned_torch()}. Check the connection, or do one of these and run this again:\n"
        "- set ICCL_TORCH_INDEX to a mirror of PyTorch's indexes;\n"
        "- put that build's wheel in a folder, and set PIP_FIND_LINKS to the folder;\n"
        f"- run install.py with --{other}, for the {other.upper()} build."
    )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    builds = parser.add_mutually_exclusive_group()
    for build, words in [("cpu", "the default in a new environment"), ("cuda", "about 3 GB")]:
        builds.add_argument(
            f"--{build}",
            dest="build",
            action="store_const",
            const=build,
            help=f"take or change to torch's {build.upper()} build ({words})",
        )
    parser.add_argument(
        "--package", action="store_true", help="install the package alone, in this Python"
    )
    options = parser.parse_args()
    if options.build == "cuda" and sys.platform == "darwin":
        parser.error("torch has no CUDA build for macOS")
    return options


def main() -> None:
    options = parse_options()
    python = sys.executable if options.package else make_venv()
    print("Installing. The first time takes about three minutes on a fast connection.", flush=True)

    version, found = installed_torch(python)
    build = options.build or ("cuda" if found == "cuda" else "cpu")
    keep_own_torch = options.package and found and not options.build
    if not keep_own_torch and (version, found) != (pinned_torch(), build):
        if found == "unusable" and build == "cpu":
            print("NVIDIA's driver is too old for the CUDA build of torch in this environment.")
        print(f"Looking for the {build.upper()} build of torch.", flush=True)
        install_torch(python, build)

    if options.package:
        # Named, so that pip reports a torch that is too old and does not replace it with CUDA.
        torch = f"torch=={version if keep_own_torch else pinned_torch()}"
        run(python, "-m", "pip", "install", ".", torch)
    else:
        run(python, "-m", "pip", "install", "-r", "requirements.txt")
        (VENV / "requirements.installed").touch()  # so that make does not install again
    if build == "cuda" and installed_torch(python)[1] == "unusable":
        sys.exit("NVIDIA's driver is too old for this torch. Update it, or run install.py --cpu.")
    print("Installed.")


if __name__ == "__main__":
    main()
