"""Run every benchmark, and print a Markdown table."""

import argparse
import os
import platform

import torch
from threadpoolctl import threadpool_limits

from benchmarks import defaults, estimates, gpu, page, real_data, steps

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--threads", type=int, default=1, help="for both sides of a ratio (default: 1)")
threads = parser.parse_args().threads
os.environ["ICCL_PROGRESS"] = "0"
torch.set_num_threads(threads)
threadpool_limits(threads)

print(f"Python {platform.python_version()}, torch {torch.__version__}, {threads} thread(s)\n")
print("| Work | Measured |\n|---|---|")
for rows in (
    defaults.rows,
    steps.rows,
    estimates.variance_reduction,
    estimates.baselines,
    estimates.classifier,
    real_data.rows,
    estimates.evaluation,
    *([page.rows] if page.can_run() else []),
    *([gpu.rows] if torch.cuda.is_available() else []),
):
    for work, measured in rows():
        print(f"| {work} | {measured} |", flush=True)
