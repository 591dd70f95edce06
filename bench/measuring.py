"""What the benchmarks share: a fresh build, timers, and the word for a target."""

import resource
import subprocess
import time
from pathlib import Path

from scripts import dependencies
from scripts.build import build
from scripts.paths import BUILD
from scripts.shell import DevError


def build_culprit() -> Path:
    dependencies.for_building()
    return build(BUILD, {})


def wall_seconds(*command: str | Path) -> float:
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise DevError(f"{command[0]} exited with {done.returncode}\n{done.stderr}")
    return time.perf_counter() - start


def cpu_seconds(*command: str | Path) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    wall_seconds(*command)
    return used() - before


def judged(met: bool) -> str:
    return "met" if met else "MISSED"
