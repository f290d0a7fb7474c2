"""Refuse a machine on which requirements.txt cannot be installed, before anything is downloaded.

This runs before there is an environment, and on Pythons that it refuses, so it keeps to the
standard library and to the syntax of Python 3.7.
"""

import os
import platform
import re
import sys
import sysconfig

PYTHONS = ("3.11", "3.12", "3.13", "3.14")
#: For each system and processor with wheels, the oldest glibc or macOS that they run on.
#: After changing a pin, check each with `uv pip compile requirements.txt --only-binary torch`,
#: adding options such as --python-version 3.14 --python-platform windows.
MACHINES = {
    ("Linux", "x86_64"): (2, 28),
    ("Linux", "aarch64"): (2, 28),
    ("Darwin", "arm64"): (14,),
    ("Windows", "win-amd64"): (),
}
#: Windows allows a folder 247 characters, and torch makes one 175 below the environment.
LONGEST_PREFIX = 72
COLAB = (
    "Or install nothing: every chapter of the published site has a button that opens it in Colab "
    "(https://colab.research.google.com)."
)


def fault(*, python: str, system: str, processor: str, release: str, prefix: str = "") -> str:
    """Why the pins cannot be installed there, if they cannot.

    ``release`` is that of glibc or macOS. ``prefix`` is the environment, if paths are limited.
    """
    oldest = MACHINES.get((system, processor))
    if oldest is None or tuple(map(int, re.findall(r"\d+", release))) < oldest:
        name = {"Darwin": f"macOS {release}", "Linux": f"Linux with glibc {release or 'absent'}"}
        return (
            f"The book's libraries have no build for {name.get(system, system)} on {processor}. "
            "They need 64-bit Linux with glibc 2.28 or later, macOS 14 or later with a Python "
            "built for Apple silicon, or Windows with an x64 Python."
        )
    if python not in PYTHONS:
        return (
            f"The book needs Python {PYTHONS[0]} to {PYTHONS[-1]}, not {python}. Delete .venv if "
            "there is one, and make it with one of those, as in `python3.12 install.py` "
            "or, on Windows, `py -3.12 install.py`."
        )
    if len(prefix) > LONGEST_PREFIX:
        return (
            f"torch's files would pass Windows' limit on paths: {prefix} has {len(prefix)} "
            f"characters, and {LONGEST_PREFIX} fit. Move the clone to a short path such as "
            "C:\\book and delete .venv, or turn on Windows' setting LongPathsEnabled."
        )
    return ""


def _paths_are_limited() -> bool:
    if sys.platform == "win32":
        import winreg

        name = r"SYSTEM\CurrentControlSet\Control\FileSystem"
        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, name) as key:
                return not winreg.QueryValueEx(key, "LongPathsEnabled")[0]
        except OSError:
            return True
    return False


def check() -> None:
    """Exit, with the reason and the ways out, unless this Python can install the pins."""
    system = platform.system()
    processor = sysconfig.get_platform() if system == "Windows" else platform.machine()
    implementation = platform.python_implementation().replace("CPython", "")
    found = fault(
        python=f"{implementation} {sys.version_info[0]}.{sys.version_info[1]}".strip(),
        system=system,
        processor=processor,
        release=platform.mac_ver()[0] if system == "Darwin" else platform.libc_ver()[1],
        prefix=os.path.abspath(sys.prefix) if _paths_are_limited() else "",
    )
    if found:
        sys.exit(f"{found}\n{COLAB}")


if __name__ == "__main__":
    check()
