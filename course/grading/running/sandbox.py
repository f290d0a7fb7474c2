"""Start workers, watch them, and leave nothing of them behind."""

import contextlib
import errno
import os
import signal
import site
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import psutil

from course import PROJECT, CourseError, MachineFault
from course.grading.running import confinement
from course.grading.running.link import Link
from course.grading.running.meter import Limits, Meter, Stopped, family, require_room

_LAUNCHER = [sys.executable, "-m", "course.grading.running.launcher"]
#: The errors of a file's name, as opposed to the machine's.
_BAD_NAME = (errno.EEXIST, errno.EINVAL, errno.EILSEQ, errno.EISDIR, errno.ENAMETOOLONG,
             errno.ENOENT, errno.ENOTDIR)  # fmt: skip
_WAYS_ON = """Nothing was run. You can:
- grade on Linux 5.13 or later, with Landlock on and libseccomp installed, as in a virtual machine;
- or add --unconfined. A notebook can then read and change your files, and use the network."""


def can_fork() -> bool:
    """Windows cannot, and on macOS a fork may crash once NumPy or matplotlib is loaded."""
    return sys.platform == "linux"


def _environment() -> dict[str, str]:
    """A worker's. Of the grader's own it has only what Python needs in order to start."""
    import matplotlib

    needed = ("LD_LIBRARY_PATH", "SYSTEMROOT")
    return {name: os.environ[name] for name in needed if name in os.environ} | {
        "PATH": os.defpath,
        "USER": "student",
        "PYTHONUTF8": "1",
        "PYTHONUSERBASE": site.getuserbase(),
        "MPLCONFIGDIR": matplotlib.get_cachedir(),  # so that the fonts are not listed again
        "MPLBACKEND": "Agg",
        "OMP_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "JOBLIB_MULTIPROCESSING": "0",
        "TORCH_COMPILE_DISABLE": "1",  # it would start a compiler
        "ICCL_PROGRESS": "0",
        "PIP_NO_INDEX": "1",  # an unconfined notebook must not change the others' packages
        "PIP_DRY_RUN": "1",
    }


class _Forked:
    """A worker that the launcher forked, with as much of Popen's interface as we use."""

    def __init__(self, sandbox: "Sandbox") -> None:
        (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(to_it, "wb"), os.fdopen(from_it, "rb")
        self._sandbox, self._code = sandbox, "running"
        try:
            self.pid = int(sandbox.request("fork", its_input, its_output))
        finally:
            os.close(its_input)
            os.close(its_output)

    def poll(self) -> int | None:
        if self._code == "running":
            self._code = self._sandbox.request(str(self.pid))
        return None if self._code == "running" else int(self._code)


class Sandbox:
    """Where workers come from. Several threads may use it at once, until ``stop`` is set."""

    def __init__(self, *, confined: bool) -> None:
        self.confined, self.stop, self._lock = confined, threading.Event(), threading.Lock()
        self._launch = partial(
            subprocess.Popen, cwd=PROJECT, env=_environment(), start_new_session=True
        )
        self.launcher = None
        if can_fork():
            self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                self.launcher = self._launch([*_LAUNCHER, "fork"], stdin=theirs.fileno())

    def request(self, text: str, *pipes: int) -> str:
        with self._lock, contextlib.suppress(OSError):
            socket.send_fds(self._socket, [text.encode()], pipes)
            if reply := self._socket.recv(100):
                return reply.decode()
        raise MachineFault("the process that starts the workers has stopped. Grade again.")

    def process(self) -> Any:
        if self.launcher:
            return _Forked(self)
        pipe = subprocess.PIPE
        return self._launch([*_LAUNCHER, str(os.getpid())], stdin=pipe, stdout=pipe)

    def close(self) -> None:
        if self.launcher:
            self._socket.close()
            self.launcher.wait()

    @contextlib.contextmanager
    def attempt(self, files: dict[str, bytes], meter: Meter) -> Iterator["Attempt"]:
        """A new folder that holds ``files``, and workers in it that end when the block does."""
        try:
            with _scratch() as scratch:
                require_room(scratch.parent)
                _unpack(files, scratch / "notebook")
                with contextlib.closing(Attempt(self, scratch, meter)) as attempt:
                    yield attempt
        except (OSError, MemoryError, psutil.Error) as error:
            raise MachineFault(f"a notebook could not be run: {error!r}") from error

    def weakness(self) -> str:
        """Why workers are not confined, if they are not. One tries each guard on a dummy."""
        if not self.launcher:
            return "only Linux has the means"
        with self.attempt({}, Meter(Limits())) as attempt, _scratch() as folder:
            secret = folder / "secret"
            secret.write_text("a dummy that anybody may touch", encoding="utf-8")
            secret.chmod(0o666)
            folder.chmod(0o777)
            try:
                found = attempt.worker("probe").ask(probe=str(secret), launcher=self.launcher.pid)
            except (MachineFault, PermissionError) as error:
                return str(error)
        return f"a probe could {', '.join(found)}" if found else ""


@contextlib.contextmanager
def start(*, unconfined: bool = False, private: Iterable[Path] = ()) -> Iterator[Sandbox]:
    """A sandbox that is shown to hold, and in which none of the ``private`` paths can be read."""
    for path in () if unconfined else private:
        if any(map(path.resolve().is_relative_to, confinement.libraries())):
            raise CourseError(f"{path} is among the libraries, which submissions read. Move it.")
    with contextlib.closing(Sandbox(confined=not unconfined)) as sandbox:
        if not unconfined and (weakness := sandbox.weakness()):
            raise CourseError(f"submissions cannot be confined here: {weakness}.\n{_WAYS_ON}")
        yield sandbox


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    folder = tempfile.TemporaryDirectory(prefix="submission-", ignore_cleanup_errors=True)
    try:
        os.chmod(folder.name, 0o711)  # a worker may be another user
        yield Path(folder.name).resolve()
    finally:
        try:
            folder.cleanup()
        except RecursionError:
            subprocess.run(["rm", "-rf", folder.name], check=False)


def _unpack(files: dict[str, bytes], folder: Path) -> None:
    """A file whose name this system does not allow is left out."""
    folder.mkdir(mode=0o700)
    for name, content in files.items():
        try:
            path = (folder / name).resolve()
            if path.is_relative_to(folder):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        except (ValueError, RecursionError):
            continue
        except OSError as error:
            if error.errno not in _BAD_NAME:
                raise


class Attempt:
    """Its thread kills the workers when a limit is met. Their links then raise ``Stopped``."""

    def __init__(self, sandbox: Sandbox, scratch: Path, meter: Meter) -> None:
        self._sandbox, self._scratch, self.meter = sandbox, scratch, meter
        self._processes: list[Any] = []
        self._workers: list[psutil.Process] = []
        self._stopped: Stopped | None = None
        self._fault: BaseException | None = None
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        meter.restart()
        self._watcher.start()

    def worker(self, name: str) -> Link:
        """A new worker, confined to the subfolder ``name``. It has run nobody's code yet."""
        folder = self._scratch / name
        folder.mkdir(mode=0o700, exist_ok=True)
        self._processes.append(process := self._sandbox.process())
        worker = psutil.Process(process.pid)
        link = Link(process.stdout, process.stdin, partial(self._broken, process))
        try:
            link.ask(folder=str(folder), confined=self._sandbox.confined)
        except Stopped:
            raise MachineFault("a worker did not start. Are the requirements installed?") from None
        except Exception as error:
            raise MachineFault(f"a worker could not be set up: {error}") from None
        finally:
            self._workers.append(worker)
        return link

    def _watch(self) -> None:
        while not self._closed.wait(0.1):
            try:
                require_room(self._scratch.parent)
                self._stopped = self._stopped or self.meter.exceeded(self._workers, self._scratch)
            except Exception as error:
                self._fault = self._fault or error
            if self._sandbox.stop.is_set():
                self._fault = KeyboardInterrupt()
            if self._stopped or self._fault:
                self._kill()

    def _kill(self) -> None:
        for worker in self._workers:
            for process in family(worker):
                with contextlib.suppress(psutil.Error):
                    process.kill()
            if sys.platform != "win32":
                with contextlib.suppress(OSError):
                    os.killpg(worker.pid, signal.SIGKILL)

    def _broken(self, process: Any, nonsense: bool) -> NoReturn:
        crash = Stopped("crash", "It crashed Python.", self.meter.step)
        try:
            while not nonsense and process.poll() is None:  # at worst, until the time limit
                time.sleep(0.005)
            if not (nonsense or self._stopped or self._fault) and process.poll() == -9:
                raise MachineFault(
                    "a worker was killed from outside, as when the machine runs out of memory. "
                    "Free some, or lower --workers or --memory."
                )
            if crash.step.task is None:
                raise MachineFault("a worker ended before it had run any of the notebook.")
        except MachineFault as fault:
            self._fault = self._fault or fault
        raise self._stopped or crash

    def close(self) -> None:
        """End the workers. A fault of the machine is raised here, whatever else happened."""
        self._closed.set()
        self._watcher.join()
        self._kill()
        for process in self._processes:
            for pipe in (process.stdin, process.stdout):
                with contextlib.suppress(OSError):
                    pipe.close()
            while process.poll() is None:
                time.sleep(0.002)
        if self._fault:
            raise self._fault
        require_room(self._scratch.parent)
