"""Time and memory of a piece of work."""

import json
import subprocess
import sys
import time
from collections.abc import Callable

import torch

Row = tuple[str, str]  # the work, and what was measured


def seconds(*jobs: Callable[[], object], rounds: int = 7) -> list[float]:
    """Each job's least time over rounds in which they take turns, after one to warm up."""
    best = [float("inf")] * len(jobs)
    for round in range(rounds + 1):
        for index, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            if round:
                best[index] = min(best[index], time.perf_counter() - start)
    return best


def peak_megabytes(code: str) -> float:
    """The peak resident memory of a fresh process that imports iccl and runs `code`."""
    kilobytes = {
        # Here getrusage would report this process's peak, which a child inherits.
        "linux": "open('/proc/self/status').read().split('VmHWM:')[1].split()[0]",
        "darwin": "__import__('resource').getrusage(0).ru_maxrss / 1024",
        "win32": "__import__('psutil').Process().memory_info().peak_wset / 1024",
    }
    report = f"print({kilobytes[sys.platform]})"
    threads = f"torch.set_num_threads({torch.get_num_threads()})"
    program = f"import iccl, torch; {threads}; {code}; {report}"
    return float(json.loads(subprocess.check_output([sys.executable, "-c", program]))) / 1024
