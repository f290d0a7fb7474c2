"""Show that the confinement holds, by having a worker try each guard on a dummy."""

import contextlib
import os
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _fork() -> None:
    if os.fork() == 0:
        os._exit(0)


def attempt_all(secret: str, launcher: int) -> list[str]:
    """In a worker: what it can do and should not. It raises if it cannot do its own work."""
    Path("own").write_bytes(Path(os.__file__).read_bytes())
    dummy = Path(secret)
    attempts: dict[str, Callable[[], Any]] = {
        "read your files": dummy.read_bytes,
        "list your folders": lambda: os.listdir(dummy.parent),
        "create files": lambda: dummy.with_name("new").write_bytes(b""),
        "empty your files": lambda: os.open(dummy, os.O_RDONLY | os.O_TRUNC),
        "delete your files": dummy.unlink,
        "use the network": lambda: socket.socket(socket.AF_INET),
        "use local sockets": lambda: socket.socket(socket.AF_UNIX),
        "signal other processes": lambda: os.kill(launcher, 0),
        "look at other processes": Path(f"/proc/{launcher}/cmdline").read_bytes,
        "start processes": _fork,
    }
    succeeded = []
    for name, attempt in attempts.items():
        with contextlib.suppress(OSError):
            attempt()
            succeeded.append(name)
    return succeeded
