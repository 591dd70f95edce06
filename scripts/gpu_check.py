"""Runs the test jobs on a real card, and replays their traces on it and on the CPU."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from scripts import dependencies, gpu_kit, pytorch, sanitizer, toolkit, training_cost
from scripts.build import build
from scripts.paths import GPU_BUILD, KIT
from scripts.programs import CompileError
from scripts.shell import CORES, DevError, output_of, prepend_to, print_tally
from tests import twins
from tests.jobs.manifest import FEATURE_JOBS, JOBS, Job, PytorchJob, pytorch_jobs
from tests.jobs.trial import Trial

RESULTS = GPU_BUILD / "results"
MODES = ["shared", "shared-exact", "static", "static-exact"]

TOTAL_SECONDS, COMMAND_SECONDS = 540, 90
MOST_WORKERS = 8
KEPT_FILE_BYTES, KEPT_TOTAL_BYTES = 2**20, 15 * 2**20

PASSED, FAILED, SKIPPED, LATE = "pass", "FAIL", "skip", "LATE"

# In its own process, so that a broken driver cannot take this one down.
COUNT_CARDS = """
import ctypes
driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
print(count.value)
"""
HAS_PYTORCH = "import torch; print(torch.cuda.is_available())"


def run_culprit(
    log: Path, deadline: float, *arguments: str | Path
) -> subprocess.CompletedProcess[str]:
    command = [str(GPU_BUILD / "cli/culprit"), *map(str, arguments)]
    seconds = max(1, min(COMMAND_SECONDS, deadline - time.monotonic()))
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdout=pipe, stderr=pipe, text=True, errors="replace", start_new_session=True
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            stdout, stderr = "", f"killed after {seconds:.0f} s\n"
    with log.open("a") as file:
        file.write(f"$ {shlex.join(command)}\n{stdout}{stderr}exit {process.returncode}\n\n")
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


@dataclass
class Check:
    job: Job
    mode: str
    emulate: bool
    deadline: float
    outcome: str = LATE
    problems: str = ""

    def file(self, suffix: str) -> Path:
        return RESULTS / f"{self.job.name}.{self.mode}.{suffix}"

    def culprit(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        return run_culprit(self.file("log"), self.deadline, *arguments)

    def run(self) -> None:
        static = self.mode.startswith("static")
        if static and self.emulate:
            self.outcome = SKIPPED
            return
        if time.monotonic() > self.deadline:
            return
        flags = ["--device", "cpu" if self.emulate else "gpu"]
        flags += ["--exact"] if self.mode.endswith("exact") else []
        emulator_dir = GPU_BUILD / "emulator" if self.emulate else None
        trial = Trial(self.job, self.file("culprit"), self.culprit, flags, emulator_dir, static)
        try:
            self.problems = "\n".join(trial.problems())
        except CompileError as error:
            self.problems = str(error)
        self.outcome = FAILED if self.problems else PASSED


def build_culprit() -> None:
    if KIT.exists():
        build(GPU_BUILD, {}, gpu_kit.activate())
    else:
        dependencies.for_building()
        build(GPU_BUILD, {})
    # They may exist only inside Python wheels, where the loader does not look.
    if cupti := toolkit.find_library("cupti"):
        os.environ.setdefault("CULPRIT_CUPTI", str(cupti))
    for name in ("cublasLt", "cudnn"):
        if library := toolkit.find_library(name):
            prepend_to("LD_LIBRARY_PATH", library.parent)


def find_pytorch(emulate: bool) -> Path | None:
    """conda-forge's build if it is installed, else this machine's own."""
    python = pytorch.find_python()
    if not python and not emulate and output_of(sys.executable, "-c", HAS_PYTORCH) == "True":
        return Path(sys.executable)
    return python


def find_pytorch_jobs(python: Path | None) -> list[Job]:
    if not python:
        print("PyTorch's jobs are left out: no CUDA build of it was found")
        return []
    jobs = pytorch_jobs(python)
    if pytorch.RESNET18_WEIGHTS.exists():
        return jobs
    print("ResNet-18 is left out: `./dev test --all` fetches its weights")
    return [job for job in jobs if "resnet18" not in job.arguments]


def has_mode(job: Job, mode: str) -> bool:
    """Neither a script nor a driver-API job has a runtime to link statically."""
    return mode.startswith("shared") or not (
        job.program.module_flags or isinstance(job, PytorchJob)
    )


def describe_machine(emulate: bool) -> str:
    query = "--query-gpu=name,compute_cap,driver_version,memory.total"
    facts = {
        "card": "emulated" if emulate else output_of("nvidia-smi", query, "--format=csv,noheader"),
        "nvcc": (output_of(str(toolkit.find_nvcc()), "--version") or "").rpartition("\n")[2],
        "gcc": output_of("gcc", "-dumpfullversion"),
        "kernel": os.uname().release,
        "commit": output_of("git", "describe", "--always", "--dirty"),
        **{name: toolkit.find_library(name) for name in ("cudart", "cupti", "cudnn")},
    }
    return "".join(f"{name}: {value or 'unknown'}\n" for name, value in facts.items())


def table(checks: list[Check]) -> str:
    outcomes = {(check.job.name, check.mode): check.outcome for check in checks}
    rows = [["job", *MODES]]
    for name in dict.fromkeys(check.job.name for check in checks):
        rows.append([name, *(outcomes.get((name, mode), "-") for mode in MODES)])
    return "".join(f"{a:36}{b:8}{c:14}{d:8}{e}\n" for a, b, c, d, e in rows)


def keep_evidence(checks: list[Check], out: Path) -> None:
    """Logs first, then traces; within each, those of failures first."""
    ordered = sorted(checks, key=lambda check: check.outcome != FAILED)
    files = [check.file(suffix) for suffix in ("log", "culprit") for check in ordered]
    out.mkdir(parents=True, exist_ok=True)
    room = KEPT_TOTAL_BYTES
    with tarfile.open(out / "gpu-check.tar.gz", "w:gz") as archive:
        for path in filter(Path.exists, [RESULTS / "summary.txt", RESULTS / "twins.log", *files]):
            if path.stat().st_size <= min(KEPT_FILE_BYTES, room):
                room -= path.stat().st_size
                archive.add(path, f"gpu-check/{path.name}")


def compare_twins(cases: list[twins.Case], emulate: bool, deadline: float) -> list[sanitizer.Row]:
    comparison = sanitizer.Comparison(
        partial(run_culprit, RESULTS / "twins.log", deadline),
        None if emulate else sanitizer.find_sanitizer(),
        twins.EMULATED if emulate else "gpu",
        RESULTS,
        deadline,
    )
    return comparison.run(cases, min(CORES, MOST_WORKERS))


def twin_outcome(row: sanitizer.Row, emulate: bool) -> str:
    if row.culprit is None:
        return SKIPPED if row.case.may_hang and not emulate else LATE
    return PASSED if row.culprit == (True, False) else FAILED


def main(arguments: Namespace) -> int:
    deadline = time.monotonic() + TOTAL_SECONDS
    python = find_pytorch(arguments.emulate)
    known = [*JOBS, *FEATURE_JOBS, *find_pytorch_jobs(python)]
    jobs = [job for job in known if arguments.only in job.name]
    measures_cost = arguments.only in training_cost.NAME
    cases = [case for case in twins.CASES.values() if arguments.only in f"twins_{case.name}"]
    if not jobs and not cases and not measures_cost:
        raise DevError(f"no job has `{arguments.only}` in its name")
    if not arguments.emulate and output_of(sys.executable, "-c", COUNT_CARDS) in (None, "0"):
        raise DevError("this machine has no usable NVIDIA card, so nothing was checked")
    build_culprit()
    shutil.rmtree(RESULTS, ignore_errors=True)
    RESULTS.mkdir()
    # First and alone, since any other work on the card would spoil it.
    culprit = GPU_BUILD / "cli/culprit"
    cost = training_cost.measure(culprit, python, arguments.emulate) if measures_cost else None

    checks = [
        Check(job, mode, arguments.emulate, deadline)
        for mode in MODES
        for job in jobs
        if has_mode(job, mode)
    ]
    with ThreadPoolExecutor(min(CORES, MOST_WORKERS)) as pool:
        list(pool.map(Check.run, checks))

    summary = "".join(f"{c.job.name}, {c.mode}:\n{c.problems}\n\n" for c in checks if c.problems)
    summary += f"{describe_machine(arguments.emulate)}\n{table(checks)}"
    outcomes = [check.outcome for check in checks]
    if SKIPPED in outcomes:
        summary += f"{SKIPPED}: the emulator cannot run a program with the static runtime\n"
    if cases:
        rows = compare_twins(cases, arguments.emulate, deadline)
        summary += "".join(f"\n{line}" for line in sanitizer.table(rows)) + "\n"
        outcomes += (twin_outcome(row, arguments.emulate) for row in rows)
    if LATE in outcomes:
        summary += f"{LATE}: not started within {TOTAL_SECONDS} s, and counted as failed\n"
    if cost:
        summary += f"{training_cost.NAME}: {cost.words}\n"
        outcomes.append({True: PASSED, False: FAILED, None: SKIPPED}[cost.is_met])
    (RESULTS / "summary.txt").write_text(summary)
    if out := os.environ.get("OUT"):
        keep_evidence(checks, Path(out))
    print(f"\n{summary}Logs and traces are in {RESULTS}")
    failed = outcomes.count(FAILED) + outcomes.count(LATE)
    print_tally(outcomes.count(PASSED), failed, outcomes.count(SKIPPED))
    return 1 if failed else 0
