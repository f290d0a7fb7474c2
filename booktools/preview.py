"""Execute and build one chapter: ``python -m booktools.preview NAME [--build DIR] [--keep]``.

If the built book has that page, the page is replaced. If not, the chapter goes into a preview
in which every other page is only its title. Either way the others may be missing or broken.
"""

import argparse
import io
import os
import re
import shutil
import sys
from contextlib import redirect_stderr
from pathlib import Path

import yaml

from booktools import ROOT, pages, write_if_changed

#: Extensions that make sense only for the whole book.
WHOLE_BOOK = ("booktools.notebooks", "booktools.launch", "booktools.assignments")
UNRESOLVED = re.compile(
    r"undefined label|label '.*' not found|equation not found|reference target not found"
)
LABEL = re.compile(r"^\s*:(?:label|name): *(\S+)|^\((\S+)\)=|\$\$ *\((\S+)\)", re.MULTILINE)


def _source(name: str) -> str:
    path = ROOT / "chapters" / f"{name}.md"
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""


def _stub(name: str) -> str:
    title = re.search(r"^# .+", _source(name), re.MULTILINE)
    text = f"{title[0] if title else f'# {name}'}\n\nNot part of this preview.\n"
    return text + ("\n```{bibliography}\n```\n" if name == "bibliography" else "")


def _copy(path: Path, copy: Path) -> None:
    """Windows lets few users make symbolic links. Times are kept, so Sphinx sees no change."""
    if copy.is_dir():
        shutil.rmtree(copy)
    if path.is_dir():
        shutil.copytree(path, copy, ignore=shutil.ignore_patterns("__pycache__"))
    elif path.is_file():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy)


def stage(name: str, folder: Path) -> None:
    """Make ``folder`` a book in which only the chapter ``name`` has its text."""
    (folder / "chapters").mkdir(parents=True, exist_ok=True)
    used = [path for path in (ROOT / "chapters").iterdir() if path.suffix != ".md"]
    named = re.findall(r"\.\./(\w[\w./-]*)", _source(name))  # such as an image in docs/
    used += [ROOT / file for file in named if ".." not in file and (ROOT / file).is_file()]
    for path in used:
        _copy(path, folder / path.relative_to(ROOT))
    toc = yaml.safe_load((ROOT / "_toc.yml").read_text(encoding="utf-8"))
    if name not in pages():
        toc["parts"].append({"caption": "Draft", "chapters": [{"file": f"chapters/{name}"}]})
    for page in {*pages(), name}:
        text = _source(page) if page == name else _stub(page)
        write_if_changed(folder / "chapters" / f"{page}.md", text.encode())
    config = yaml.safe_load((ROOT / "_config.yml").read_text(encoding="utf-8"))
    extensions = config["sphinx"]["local_extensions"]
    config["sphinx"]["local_extensions"] = {
        extension: str(ROOT) for extension in extensions if extension not in WHOLE_BOOK
    }
    write_if_changed(folder / "_toc.yml", yaml.safe_dump(toc).encode())
    write_if_changed(folder / "_config.yml", yaml.safe_dump(config).encode())


def sort_messages(log: str, name: str) -> tuple[list[str], list[str]]:
    """Split Sphinx's messages into references that no page defines yet, and real problems."""
    others = "\n".join(_source(page) for page in pages() if page != name)
    elsewhere = {label for match in LABEL.findall(others) for label in match if label}
    notes, problems = [], []
    for line in re.sub(r"\x1b\[[0-9;]*m", "", log).splitlines():
        if not UNRESOLVED.search(line):
            problems.append(line)
        elif "py:" not in line and not elsewhere & set(re.findall(r"[\w:.-]+", line)):
            notes.append(line)
    return notes, problems


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m booktools.preview", description=__doc__)
    parser.add_argument("name", help="a file in chapters/, without .md")
    parser.add_argument("--build", type=Path, default=ROOT / "_build")
    parser.add_argument("--keep", action="store_true", help="ignore changes to the package")
    arguments = parser.parse_args()
    name, build = Path(arguments.name).stem, arguments.build.resolve()
    if not _source(name):
        names = ", ".join(sorted(path.stem for path in (ROOT / "chapters").glob("*.md")))
        parser.error(f"there is no chapters/{name}.md: choose from {names}")

    from jupyter_book.sphinx import build_sphinx

    from booktools.execution import cache_folder, cache_folders

    kept = cache_folders(build / "cache") if arguments.keep else []
    built = (f"html/chapters/{name}.html", ".doctrees/environment.pickle")
    in_place = name in pages() and all((build / path).exists() for path in built)
    if in_place:
        source, site = ROOT, build / "html"
    else:
        source, site = build / "preview" / "book", build / "preview" / "html"
        stage(name, source)
        (source / "chapters" / f"{name}.md").touch()  # so that its warnings are given again
    log = io.StringIO()
    with redirect_stderr(log):
        status = build_sphinx(
            source,
            site,
            noconfig=True,
            path_config=source / "_config.yml",
            confoverrides={
                "external_toc_path": (source / "_toc.yml").as_posix(),
                "latex_individualpages": False,
                "book_cache": str(kept[0] if kept else cache_folder(build)),
                "book_only": f"chapters/{name}" if in_place else "",
            },
            quiet=True,
        )
    notes, problems = sort_messages(log.getvalue().replace(f"{source}{os.sep}", ""), name)
    if in_place and (notes or any(problems)):
        # Otherwise `make book` would not see them. After a crash, Sphinx has removed it already.
        (build / ".doctrees" / "environment.pickle").unlink(missing_ok=True)
    for line in notes:
        print(f"Defined on no page yet, so `make book` would fail: {line}")
    if status or any(problems):
        print("\n".join(problems).strip(), file=sys.stderr)
        return 1
    print(f"Open {(site / 'chapters' / f'{name}.html').as_uri()}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
