"""Times five kernels on the CPU device, on Oclgrind, and as C loops under AddressSanitizer."""

import os
import shutil
import subprocess
from argparse import Namespace
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from bench.measuring import judged
from scripts import dependencies
from scripts.build import build
from scripts.paths import BUILD, REPO
from scripts.programs import compile_c, compile_job
from scripts.shell import DevError

MOST_THREADS = 16

OCLGRIND_PACKAGES = ["oclgrind", "opencl-c-headers", "ocl-icd-opencl-dev"]


class Kernel(NamedTuple):
    name: str
    size: int
    small_size: int  # for the comparison with Oclgrind, which would take minutes on the other
    bytes_touched: int


KERNELS = [
    Kernel("saxpy", 1 << 24, 1 << 20, 8 << 24),
    Kernel("gather", 1 << 24, 1 << 20, 12 << 24),
    Kernel("matmul", 512, 128, 12 * 512**2),
    Kernel("reduction", 1 << 24, 1 << 18, (4 << 24) + (4 << 16)),
    Kernel("stencil", 4096, 1024, 8 * 4096**2),
]
# Below this, the program's own few megabytes would decide the ratio.
LEAST_BYTES_FOR_MEMORY = 32 << 20


class Run(NamedTuple):
    seconds: float
    digest: str
    peak_bytes: int


class Runner(NamedTuple):
    before: list[str | Path]
    after: list[str | Path]
    threads: int

    def run(self, name: str, size: int) -> Run:
        command = [*self.before, name, str(size), str(self.threads), *self.after]
        env = dict.fromkeys(("OMP_NUM_THREADS", "OCLGRIND_NUM_THREADS"), str(self.threads))
        child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | env)
        assert child.stdout
        words = child.stdout.read().split()
        _, child.returncode, usage = os.wait4(child.pid, 0)
        if child.returncode or len(words) != 2:
            raise DevError(f"{' '.join(map(str, command))} gave no result")
        return Run(float(words[0]), words[1], usage.ru_maxrss * 1024)


class Row(NamedTuple):
    kernel: Kernel
    bounds: Run
    all_checks: Run
    host: Run
    small: Run
    oclgrind: Run


def best_runs(runners: list[Runner], name: str, size: int, rounds: int) -> list[Run]:
    runs = [[runner.run(name, size) for runner in runners] for _ in range(rounds)]
    if len({run.digest for each in runs for run in each}) > 1:
        raise DevError(f"the results of {name} differ")
    return [
        min(column)._replace(peak_bytes=max(run.peak_bytes for run in column))
        for column in zip(*runs, strict=True)
    ]


def measure(threads: int, rounds: int) -> list[Row]:
    folder = REPO / "bench"
    device = BUILD / "bench/kernel_on_cpu_device"
    ptx = compile_job(folder / "kernels.cu", "-ptx")
    loops = compile_c(folder / "kernel_on_host.c", "-O2", "-fsanitize=address", "-fopenmp")
    opencl = compile_c(folder / "kernel_on_opencl.c", REPO / "base/alloc.c", "-lOpenCL")
    bounds, all_checks = Runner([device], [ptx], threads), Runner([device], [ptx, "all"], threads)
    host = Runner([loops], [], threads)
    oclgrind = Runner(["oclgrind", opencl], [folder / "kernels.cl"], threads)
    rows = []
    for kernel in KERNELS:
        full = best_runs([bounds, all_checks, host], kernel.name, kernel.size, rounds)
        small = best_runs([bounds, oclgrind], kernel.name, kernel.small_size, rounds)
        rows.append(Row(kernel, *full, *small))
    return rows


def print_rows(rows: list[Row]) -> None:
    print(f"{'ms':10}{'size':>10}{'bounds':>9}{'Oclgrind':>10}{'ratio':>7}")
    for row in rows:
        ours, theirs = 1000 * row.small.seconds, 1000 * row.oclgrind.seconds
        print(f"{row.kernel.name:10}{row.kernel.small_size:10}", end="")
        print(f"{ours:9.2f}{theirs:10.0f}{theirs / ours:7.0f}")
    print(f"\n{'ms':10}{'size':>10}{'C, ASan':>9}{'bounds':>9}{'ratio':>7}", end="")
    print(f"{'all':>9}{'ratio':>7}  peak memory over bytes touched")
    for kernel, bounds, all_checks, host, _, _ in rows:
        print(f"{kernel.name:10}{kernel.size:10}{1000 * host.seconds:9.1f}", end="")
        for run, baseline in ((bounds, host), (all_checks, bounds)):
            print(f"{1000 * run.seconds:9.1f}{run.seconds / baseline.seconds:7.1f}", end="")
        for run in (bounds, all_checks) if kernel.bytes_touched >= LEAST_BYTES_FOR_MEMORY else ():
            print(f"{run.peak_bytes / kernel.bytes_touched:8.2f}", end="")
        print()


def judge(rows: list[Row]) -> bool:
    large = [row for row in rows if row.kernel.bytes_touched >= LEAST_BYTES_FOR_MEMORY]
    speedup = min(row.oclgrind.seconds / row.small.seconds for row in rows)
    print(f"Times as fast as Oclgrind, at least: {speedup:.0f}. 250 is {judged(speedup >= 250)}.")
    costs = {
        "Times as long as C, geometric mean": (
            geometric_mean(row.bounds.seconds / row.host.seconds for row in rows),
            5,
        ),
        "All checks over bounds alone, at most": (
            max(row.all_checks.seconds / row.bounds.seconds for row in rows),
            4,
        ),
        "Memory over bytes touched, at most": (
            max(row.bounds.peak_bytes / row.kernel.bytes_touched for row in large),
            1.5,
        ),
        "The same with all checks": (
            max(row.all_checks.peak_bytes / row.kernel.bytes_touched for row in large),
            3,
        ),
    }
    for what, (ratio, target) in costs.items():
        print(f"{what}: {ratio:.2f}. {target} is {judged(ratio <= target)}.")
    return speedup >= 250 and all(ratio <= target for ratio, target in costs.values())


def main(arguments: Namespace) -> int:
    dependencies.for_building()
    if not (shutil.which("oclgrind") and Path("/usr/include/CL/cl.h").exists()):
        dependencies.apt_install(OCLGRIND_PACKAGES)
    build(BUILD, {})
    threads = min(arguments.threads or len(os.sched_getaffinity(0)), MOST_THREADS)
    rows = measure(threads, arguments.rounds)
    print(f"\nKernels on {threads} threads, the least of {arguments.rounds} interleaved rounds")
    print_rows(rows)
    return 0 if judge(rows) else 1
