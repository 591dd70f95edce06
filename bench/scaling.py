"""Measures what ten times the calls costs the recorder, and what a full window costs a reader."""

import os
import sqlite3
import subprocess
import tempfile
import time
from argparse import Namespace
from contextlib import closing, suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median

from scripts import dependencies
from scripts.build import build
from scripts.paths import BUILD, REPO
from scripts.programs import compile_c, compile_job
from scripts.shell import DevError

MOST_TIME = 11
MOST_MEMORY = 1.1  # the allocator's and the rings' own noise
MOST_COLLECTOR_MIB = 512
ROUNDS = 5
POLL_SECONDS = 0.002  # the collector's peak may come in its last moments
SMALL_BUDGET = "--budget", "4M"  # so that the window is full for most of either run


@dataclass
class Cost:
    seconds: float
    collector_mib: float
    job_mib: float


def note_peaks(parent: int, peaks: dict[str, float]) -> None:
    """The children of `record` are the collector, which has its name, and the job."""
    with suppress(OSError):
        for child in Path(f"/proc/{parent}/task/{parent}/children").read_text().split():
            lines = Path(f"/proc/{child}/status").read_text().splitlines()
            status = dict(line.split(":", 1) for line in lines)
            name = "collector" if status["Name"].strip().startswith("culprit") else "job"
            peaks[name] = max(peaks[name], int(status.get("VmHWM", "0").split()[0]) / 1024)


def record(culprit: Path, trace: Path, *words: str | Path) -> Cost:
    trace.unlink(missing_ok=True)
    peaks = {"collector": 0.0, "job": 0.0}
    began = time.perf_counter()
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        [culprit, "record", "-o", trace, *words], stdout=quiet, stderr=quiet
    ) as run:
        while run.poll() is None:
            note_peaks(run.pid, peaks)
            time.sleep(POLL_SECONDS)
    seconds = time.perf_counter() - began
    with closing(sqlite3.connect(trace)) as database:
        (lost,) = database.execute("SELECT sum(dropped) FROM processes").fetchone()
        (complete,) = database.execute("SELECT value FROM meta WHERE name = 'complete'").fetchone()
    if lost != 0 or not complete or not peaks["collector"]:
        raise DevError(f"the recording of {words} is unfinished, or has a gap")
    return Cost(seconds, peaks["collector"], peaks["job"])


def compare(name: str, culprit: Path, trace: Path, count: int, *words: str | Path) -> bool:
    """The word N stands for the count."""
    runs: dict[int, list[Cost]] = {count: [], 10 * count: []}
    for _ in range(ROUNDS):
        for each, costs in runs.items():
            costs.append(record(culprit, trace, *(str(each) if w == "N" else w for w in words)))
    few, many = (
        Cost(*map(median, zip(*map(astuple, costs), strict=True))) for costs in runs.values()
    )
    for each, cost in ((count, few), (10 * count, many)):
        figures = f"{cost.seconds:9.2f}{cost.collector_mib:11.1f}{cost.job_mib:9.1f}"
        print(f"{name:14}{each:>12,}{figures}")
    slower = many.seconds / few.seconds
    larger = max(many.collector_mib / few.collector_mib, many.job_mib / few.job_mib)
    print(f"{'':14}{slower:.1f} times the time, {larger:.2f} times the memory")
    return slower <= MOST_TIME and larger <= MOST_MEMORY and many.collector_mib < MOST_COLLECTOR_MIB


def read(culprit: Path, trace: Path, *words: str) -> str:
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        child = subprocess.Popen([culprit, *words, trace], stdout=output)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        print(f"{' '.join(words):26}{seconds:9.2f}{usage.ru_maxrss / 1024:11.1f}")
        output.seek(0)
        return output.read()


def main(arguments: Namespace) -> int:
    dependencies.for_building()
    culprit = build(BUILD, {})
    loop = compile_c(REPO / "bench/descriptor_loop.c", "-O2", "-pthread", "-lcudnn")
    launches = compile_job(REPO / "tests/window/long_jobs.cu", "-lcudnn")

    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "job.culprit")
        print(f"\n{'':14}{'calls':>12}{'seconds':>9}{'collector':>11}{'job':>9}  (peak MiB)")
        descriptors = "--", loop, "N"
        job = "--device", "cpu", "--", launches, "old_indices", "N", "faulty"
        print("With a full window:")
        met = compare("descriptors", culprit, trace, 2_000_000, *SMALL_BUDGET, *descriptors)
        met &= compare("launches", culprit, trace, 100_000, *SMALL_BUDGET, *job)
        print("With the default budget, which only the longer run fills:")
        met &= compare("descriptors", culprit, trace, 1_000_000, *descriptors)
        met &= compare("launches", culprit, trace, 100_000, *job)
        print(f"\nReading the last trace, a full window of {trace.stat().st_size >> 20} MiB")
        read(culprit, trace, "show", "--failed")
        if "out-of-bounds-write (proven)" not in read(culprit, trace, "explain"):
            raise DevError("the fault after the launches was not proven")

    targets = f"{MOST_TIME} times the time, no more memory and {MOST_COLLECTOR_MIB} MiB"
    print(f"The targets of {targets} are {'met' if met else 'MISSED'}.")
    return 0 if met else 1
