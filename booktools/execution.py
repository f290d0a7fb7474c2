"""A Sphinx extension that executes the chapters, two at a time, before Sphinx reads them.

MyST-NB's cache knows only a chapter's own code. Here it lies in a folder named by a hash of the
modules, so a change to one executes every chapter again. The Claims page also depends on every
chapter's experiments.
"""

import gc
import os
import re
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from jupyter_cache import get_cache
from jupyter_cache.base import CacheBundleIn
from myst_nb.core.read import is_myst_markdown_notebook, read_myst_markdown_notebook
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.errors import SphinxError

from booktools import ROOT
from booktools.launch import fingerprint, package_files
from iccl_book._cells import Cells

WORKERS = 2
#: Reads the results that the other chapters leave in the claims cache.
LAST = "chapters/claims"
#: Torch and Sphinx hold millions of objects, which Python's default has it search far too often.
GC_THRESHOLD = 20_000
KERNEL_OPTIONS: dict[str, Any] = {
    "startup_timeout": 180,
    "shutdown_kernel": "immediate",
    "record_timing": False,
    "extra_arguments": [
        "--log-level=ERROR",
        f"--IPKernelApp.code_to_run=__import__('gc').set_threshold({GC_THRESHOLD})",
    ],
}
#: Each kernel gets one thread, and glibc keeps a freed tensor's memory for the next.
FASTER = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
}
#: Run after a chapter's own cells, and removed again. Prints what the chapter has used.
USAGE_CELL = """
import os, sys, psutil
if sys.platform == "win32":
    _peak = psutil.Process().memory_info().peak_wset
else:
    import resource
    _peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    _peak *= 1 if sys.platform == "darwin" else 1024
sys.stdout.write(f"CPU {sum(os.times()[:4]):5.1f} s, peak memory {_peak / 1e6:4.0f} MB");
"""


class ChapterError(SphinxError):
    category = "Chapters failed"


def package_hash(root: Path = ROOT) -> str:
    """A hash of the wheel's modules, scripts and stored results, and of the pinned libraries."""
    names = [*package_files(root), Path("requirements.txt")]
    code = [name for name in names if (root / name).is_file() and name.suffix != ".md"]
    return fingerprint(root, code)[:16]


def _inputs(env: Any, name: str) -> str:
    """What a page's outputs depend on, beyond its own cells and :func:`package_hash`."""
    pages = sorted(Path(env.srcdir, "chapters").glob("*.md")) if name == LAST else []
    return " ".join(Cells(page).version for page in pages)


def cache_folder(build: Path) -> Path:
    """Where a build in ``build`` keeps outputs and claims for the package as it is now."""
    return build.resolve() / "cache" / package_hash()


def cache_folders(cache: Path) -> list[Path]:
    """The folders in ``cache`` that builds have made. A build folder may hold other things."""
    named = (path for path in cache.glob("*") if re.fullmatch("[0-9a-f]{16}", path.name))
    return sorted(path for path in named if (path / "claims").is_dir())


def kernel_environment(cache: Path) -> dict[str, str]:
    """The environment that chapters run in."""
    return {
        **os.environ,
        **FASTER,
        "ICCL_STATIC": "1",
        "ICCL_PROGRESS": "0",
        "PYTHONWARNINGS": "ignore:CUDA initialization",  # of an old driver; no chapter uses a GPU
        "ICCL_CLAIMS_CACHE": str(cache / "claims"),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
    }


def _refuse_stderr(cell: NotebookNode, **_: Any) -> None:
    text = "".join(out.text for out in cell.outputs if out.get("name") == "stderr")
    if text:
        raise ChapterError(f"This cell wrote to stderr:\n\n{cell.source}\n\n{text}")


def execute(notebook: NotebookNode, folder: Path, cache: Path, timeout: int) -> str:
    """Execute ``notebook`` in place, and say what that took. A warning or an error raises."""
    start = time.perf_counter()
    notebook.cells.append(new_code_cell(USAGE_CELL))
    client = NotebookClient(
        notebook,
        timeout=timeout,
        resources={"metadata": {"path": str(folder)}},
        on_cell_executed=_refuse_stderr,
        **KERNEL_OPTIONS,
    )
    try:
        client.execute(env=kernel_environment(cache))
    except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
        raise ChapterError(re.sub(r"\x1b\[[0-9;]*m", "", str(error))) from None
    finally:
        usage = notebook.cells.pop()
    return f"{time.perf_counter() - start:5.1f} s, {usage.outputs[0].text}"


def _outputs(env: Any) -> Path:
    return Path(env.mystnb_config.execution_cache_path)


def _read_from(env: Any) -> dict[str, tuple[Path, str] | None]:
    """For each page, the cache and the inputs that Sphinx last read it with. It is saved."""
    return vars(env).setdefault("book_read_from", {})


def _choose_cache(app: Any) -> None:
    folder = Path(app.config.book_cache or cache_folder(Path(app.outdir).parent))
    for stale in cache_folders(folder.parent):
        if stale != folder:
            shutil.rmtree(stale, ignore_errors=True)
    (folder / "claims").mkdir(parents=True, exist_ok=True)
    app.env.mystnb_config = app.env.mystnb_config.copy(execution_cache_path=str(folder / "outputs"))


def _outdated(app: Sphinx, env: BuildEnvironment, *_: set[str]) -> list[str]:
    last = _read_from(env)
    return [n for n in env.found_docs if last.get(n) != (_outputs(env), _inputs(env, n))]


def _execute_chapters(app: Sphinx, env: BuildEnvironment, docnames: list[str]) -> None:
    outputs = _outputs(env)
    if app.config.book_only:
        _read_from(env).update(dict.fromkeys(docnames))  # the others stay outdated
        docnames[:] = [app.config.book_only]
    _read_from(env).update({name: (outputs, _inputs(env, name)) for name in docnames})
    cache = get_cache(outputs)
    waiting: dict[str, NotebookNode] = {}
    for name in docnames:
        path = Path(env.doc2path(name))
        text = path.read_text(encoding="utf-8-sig")
        if is_myst_markdown_notebook(text):
            notebook = read_myst_markdown_notebook(text, path=path)
            try:
                current = cache.match_cache_notebook(notebook).data["inputs"] == _inputs(env, name)
            except KeyError:
                current = False
            if not current:
                waiting[name] = notebook

    def run(name: str) -> str:
        folder = Path(env.doc2path(name)).parent
        return execute(waiting[name], folder, outputs.parent, app.config.nb_execution_timeout)

    failures = []
    longest_first = sorted(waiting.keys() - {LAST}, key=lambda name: -len(waiting[name].cells))
    for group in (longest_first, waiting.keys() & {LAST}):
        pool = ThreadPoolExecutor(WORKERS)
        try:
            futures = {pool.submit(run, name): name for name in group}
            for future in as_completed(futures):
                name = futures[future]
                try:
                    usage = future.result()
                except ChapterError as error:
                    print(f"FAILED   {name}", flush=True)
                    failures.append(f"{name}: {error}")
                    continue
                print(f"executed {name:<28} {usage}", flush=True)
                data = {"inputs": _inputs(env, name)}
                bundle = CacheBundleIn(waiting[name], str(env.doc2path(name)), data=data)
                cache.cache_notebook_bundle(bundle, check_validity=False, overwrite=True)
        finally:
            pool.shutdown(cancel_futures=True)
    if failures:
        raise ChapterError("\n\n".join(failures))


def setup(app: Sphinx) -> dict[str, Any]:
    gc.set_threshold(GC_THRESHOLD)
    app.add_config_value("book_cache", "", "")
    app.add_config_value("book_only", "", "")
    app.connect("builder-inited", _choose_cache, priority=600)  # after MyST-NB has chosen its own
    app.connect("env-get-outdated", _outdated)
    app.connect("env-before-read-docs", _execute_chapters, priority=400)
    return {"parallel_read_safe": True, "parallel_write_safe": True}


if __name__ == "__main__":  # where the build in the given folder keeps its claims
    print(cache_folder(Path(sys.argv[1])) / "claims")
