"""The first cell of every notebook, a chapter's or an assignment's, and where its wheel is."""

from __future__ import annotations

import os
import re
import runpy
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from course import PROJECT

SETTING = "GITHUB_REPOSITORY"
BRANCH = "gh-pages"


@dataclass(frozen=True)
class Repository:
    """A GitHub repository. Each ``path`` is relative to the root of the built site."""

    owner: str
    name: str

    @classmethod
    def from_environment(cls) -> Repository | None:
        """Read the one setting, which GitHub Actions provides; ``None`` while it is unset."""
        value = os.environ.get(SETTING, "").strip()
        if not value:
            return None
        match = re.fullmatch(
            r"(?:https://github\.com/|git@github\.com:)?([\w-]+)/([\w.-]+?)(?:\.git)?/?",
            value,
            flags=re.ASCII,
        )
        if match is None:
            raise ValueError(
                f"{SETTING}={value!r} is not a GitHub repository. Set it to OWNER/NAME, "
                "or unset it to build without Colab and Binder links."
            )
        return cls(*match.groups())

    @property
    def url(self) -> str:
        return f"https://github.com/{self.owner}/{self.name}"

    def site_url(self, path: str = "") -> str:
        host = f"{self.owner.lower()}.github.io"
        folder = "" if self.name.lower() == host else f"{self.name}/"
        return f"https://{host}/{folder}{quote(path)}"

    def raw_url(self, path: str) -> str:
        return f"https://raw.githubusercontent.com/{self.owner}/{self.name}/{BRANCH}/{quote(path)}"

    def colab_url(self, path: str) -> str:
        file = f"{self.owner}/{self.name}/blob/{BRANCH}/{quote(path)}"
        return f"https://colab.research.google.com/github/{file}"

    def binder_url(self, path: str) -> str:
        branch = f"{self.owner}/{self.name}/{BRANCH}"
        return f"https://mybinder.org/v2/gh/{branch}?urlpath=lab/tree/{quote(path)}"


def _version() -> str:
    """The package's version, read without paying for an import of torch."""
    source = (PROJECT / "iccl" / "__init__.py").read_text(encoding="utf-8")
    return re.findall(r'^__version__ = "(.+)"', source, flags=re.MULTILINE)[0]


def wheel_name() -> str:
    return f"iccl-{_version()}-py3-none-any.whl"


def setup_cell(*, pinned: bool = False) -> str:
    """Source of a notebook's first cell, which installs our wheel if the package is missing.

    If another ``iccl`` is there, the cell says what to do; with ``pinned`` it replaces that one.
    """
    repository = Repository.from_environment()
    installer = runpy.run_path(str(PROJECT / "install.py"))
    values = {
        "WHEEL": wheel_name(),
        "ADDRESS": repository.raw_url(f"wheels/{wheel_name()}") if repository else "",
        "VERSION": _version(),
        "PINNED": str(pinned),
        "TORCH": installer["pinned_torch"](),
        "ABSENT": installer["NOT_FOUND"],
        "INDEX": installer["TORCH_INDEX"],
    }
    source = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")
    return re.sub(r"<([A-Z]+)>", lambda match: values[match[1]], source).strip()
