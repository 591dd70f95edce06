"""Measures whether `minimize` takes time in proportion to the trace, and how little it leaves."""

import json
import subprocess
import tempfile
from argparse import Namespace
from pathlib import Path

from bench.measuring import build_culprit, cpu_seconds, judged
from scripts.paths import REPO
from scripts.programs import compile_job

CALLS = (100_000, 1_000_000)
TARGET_RATIO = 12
ROUNDS = 2
MOST_CALLS = 30
MOST_BYTES = 10**6


def measure(culprit: Path, job: Path, calls: int) -> tuple[float, bool]:
    """The seconds that it took, and whether the result is small enough."""
    with tempfile.TemporaryDirectory() as folder:
        trace, small = Path(folder, "job.culprit"), Path(folder, "small.culprit")
        record: list[str | Path] = [culprit, "record", "--device=cpu", "-o", trace]
        subprocess.run([*record, "--", job, "training", str(calls)], capture_output=True)
        command: list[str | Path] = [culprit, "minimize", trace, "-o", small, "--on", "cpu"]
        seconds = min(cpu_seconds(*command) for _ in range(ROUNDS))
        found = json.loads(subprocess.check_output([*command, "--json"]))
        print(
            f"{found['calls_before']:9,} calls, {trace.stat().st_size / 1e6:5.1f} MB:"
            f"{seconds:7.2f} s, to {found['calls']} calls, {found['file_bytes'] / 1e6:.2f} MB"
        )
    return seconds, found["calls"] <= MOST_CALLS and found["file_bytes"] <= MOST_BYTES


def main(_: Namespace) -> int:
    culprit = build_culprit()
    job = compile_job(REPO / "tests/reducing/programs.cu", "-g", "-lcudnn")
    print("\nminimize of a training loop with one bad index, in CPU time")
    (short, short_fits), (long, long_fits) = (measure(culprit, job, calls) for calls in CALLS)
    met = long / short <= TARGET_RATIO and short_fits and long_fits
    print(f"Ten times the steps take {long / short:.1f} times as long.")
    print(f"The target of {TARGET_RATIO} times, {MOST_CALLS} calls and 1 MB is {judged(met)}.")
    return 0 if met else 1
