"""Measures whether `explain` on a full card takes longer when the trace holds more memory."""

import os
import subprocess
import tempfile
import time
from argparse import Namespace
from pathlib import Path
from statistics import median

from bench.measuring import build_culprit, judged
from scripts.paths import REPO
from scripts.programs import compile_job
from scripts.shell import DevError

SIZES_MIB = (32, 320)
TARGET_RATIO = 2


def seconds_to_explain(culprit: Path, trace: Path) -> float:
    start = time.perf_counter()
    done = subprocess.run([culprit, "explain", trace], capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if not done.stdout.startswith("Cause: out-of-memory"):
        raise DevError(f"explain did not find the cause\n{done.stdout}{done.stderr}")
    return seconds


def main(arguments: Namespace) -> int:
    culprit = build_culprit()
    job = compile_job(REPO / "tests/reported/failures.cu", "-g", "-lcudnn")
    with tempfile.TemporaryDirectory() as folder:
        traces = [Path(folder, f"{size}.culprit") for size in SIZES_MIB]
        for size, trace in zip(SIZES_MIB, traces, strict=True):
            subprocess.run(
                [culprit, "record", "--device=cpu", "-o", trace, "--", job, "upload_then_exhaust"],
                env={**os.environ, "UPLOAD_MIB": str(size)},
                capture_output=True,
            )
        rounds = [
            [seconds_to_explain(culprit, trace) for trace in traces]
            for _ in range(arguments.rounds)
        ]
        sizes = [trace.stat().st_size for trace in traces]
    if sizes[1] < 8 * sizes[0]:
        raise DevError("the larger trace did not keep its memory")

    times = [median(column) for column in zip(*rounds, strict=True)]
    print(f"\nexplain on a full card, median of {arguments.rounds} interleaved rounds")
    for size, seconds in zip(sizes, times, strict=True):
        print(f"{size / 1e6:8.0f} MB of trace {seconds * 1000:8.1f} ms")
    ratio = times[1] / times[0]
    met = ratio <= TARGET_RATIO
    print(f"It takes {ratio:.2f} times as long. The target of {TARGET_RATIO} is {judged(met)}.")
    return 0 if met else 1
