"""Measures how fast and how small memory is saved, against `zstd -1 -T2` on the same bytes."""

import shutil
import sqlite3
import tempfile
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from statistics import median

from bench.measuring import build_culprit, judged, wall_seconds
from scripts import dependencies
from scripts.paths import REPO
from scripts.programs import compile_c
from scripts.shell import DevError

MEBIBYTES = 2048
ROUNDS = 3
MOST_ADDED = 0.01


def measure(output: Path, *command: str | Path) -> tuple[float, int]:
    """Seconds from start to exit, and the size of what the command wrote."""
    output.unlink(missing_ok=True)
    return wall_seconds(*command), output.stat().st_size


def save(culprit: Path, job: Path, data: Path, output: Path, times: int) -> tuple[float, int]:
    flags = "--device", "cpu", "--budget", "8G", "--checkpoint-share", "0"
    result = measure(
        output, culprit, "record", *flags, "-o", output, "--", job, "send", data, str(times)
    )
    with closing(sqlite3.connect(output)) as trace:
        (saved,) = trace.execute("SELECT sum(size) FROM payloads").fetchone()
    if saved != times * data.stat().st_size:
        raise DevError(f"the trace holds only {saved} bytes")
    return result


def main(arguments: Namespace) -> int:
    culprit = build_culprit()
    dependencies.apt_install([] if shutil.which("zstd") else ["zstd"])
    job = compile_c(REPO / "bench/saving_job.c", "-O2", "-lcudart")

    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        data, output = Path(folder, "tensors"), Path(folder, "saved")
        measure(data, job, "make", data, str(MEBIBYTES))
        for _ in range(min(ROUNDS, arguments.rounds)):
            theirs.append(measure(output, "zstd", "-q", "-1", "-T2", data, "-o", output))
            ours.append(save(culprit, job, data, output, 1))
        _, twice = save(culprit, job, data, output, 2)

    print(f"\n{MEBIBYTES} MiB of weights, activations and zeros; medians of {len(ours)} rounds")
    print(f"{'':16}{'seconds':>9}{'MiB/s':>9}{'MiB':>9}")
    figures = []
    for name, runs in (("zstd -1 -T2", theirs), ("culprit record", ours)):
        seconds, size = median(run[0] for run in runs), runs[0][1]
        print(f"{name:16}{seconds:9.2f}{MEBIBYTES / seconds:9.0f}{size / 2**20:9.1f}")
        figures.append((seconds, size))
    slower, larger = figures[1][0] / figures[0][0], figures[1][1] / figures[0][1]
    added = twice / figures[1][1] - 1
    met = slower <= 1 and larger <= 1 and added < MOST_ADDED
    print(f"Saving takes {slower:.2f} of zstd's time and {larger:.2f} of its size.")
    print(f"Saving it again adds {added:.3%}.")
    print(f"The targets of 1, 1 and {MOST_ADDED:.0%} are {judged(met)}.")
    return 0 if met else 1
