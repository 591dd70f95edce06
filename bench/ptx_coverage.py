"""Counts the kernels of PyTorch, CUB and Thrust in which the CPU device has every instruction."""

import os
import subprocess
from argparse import Namespace
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.measuring import build_culprit, judged
from scripts import conda, pytorch
from scripts.paths import BUILD, REPO
from scripts.programs import compile_cached, compile_job
from scripts.shell import DevError

TARGET_PERCENT = 99
ARCHITECTURES = (75, 90, 120)
PRIMITIVES = REPO / "tests/twins/primitives.cu"


def lacks_in(images: list[Path], threads: int) -> list[str]:
    """For each kernel, the first thing that cannot be run, or an empty string."""

    def read_part(part: int) -> list[str]:
        command = [str(word) for word in (BUILD / "bench/ptx_coverage", part, threads, *images)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise DevError(f"the PTX could not be read: {done.stderr}")
        return [line.partition("\t")[2] for line in done.stdout.splitlines()]

    with ThreadPoolExecutor(threads) as pool:
        return [lack for part in pool.map(read_part, range(threads)) for lack in part]


def print_share(name: str, lacks: list[str]) -> bool:
    percent = 100 * lacks.count("") / len(lacks)
    met = percent >= TARGET_PERCENT
    print(f"\n{name}: {lacks.count('')} of {len(lacks)} kernels load, or {percent:.2f}%.", end=" ")
    print(f"The target of {TARGET_PERCENT}% is {judged(met)}.")
    for lack, count in Counter(filter(None, lacks)).most_common(20):
        print(f"{count:8} {lack}")
    return met


def main(arguments: Namespace) -> int:
    build_culprit()
    python = pytorch.install_python()
    old_toolkit = conda.install("nvcc-12")
    if not python or not old_toolkit:
        raise DevError("this needs PyTorch's CUDA build and nvcc 12, from conda-forge")
    threads = arguments.threads or min(len(os.sched_getaffinity(0)), 4)
    samples = [compile_job(PRIMITIVES, "-ptx", f"-arch=sm_{sm}") for sm in ARCHITECTURES]
    samples.append(compile_cached(f"{old_toolkit}/bin/nvcc", PRIMITIVES, ["-ptx", "-arch=sm_50"]))
    met = print_share("CUB and Thrust", lacks_in(samples, threads))
    library = python.parents[1] / "lib/libtorch_cuda.so"
    met &= print_share("PyTorch", lacks_in([library], threads))
    return 0 if met else 1
