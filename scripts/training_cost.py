"""Measures what recording adds to a ResNet-50 training step, for `./dev gpu-check`."""

import contextlib
import os
import sqlite3
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from scripts.paths import REPO

NAME = "resnet50-cost"
TARGET = 0.03
SECONDS_A_RUN, MOST_SECONDS = 15, 90
# In this order, a card that warms up or cools down steadily favours neither.
RECORDED_RUNS = (False, True, True, False)


class RunError(Exception):
    pass


@dataclass
class Cost:
    words: str
    is_met: bool | None  # None when nothing was measured


def checked_output(command: list[str | Path], env: dict[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=MOST_SECONDS, env=env
        )
    except subprocess.TimeoutExpired as late:
        raise RunError(f"a run took more than {MOST_SECONDS} s") from late
    if done.returncode:
        raise RunError(f"a run exited with {done.returncode}:\n{done.stderr[-2000:]}")
    return done.stdout


def check_recorded(trace: Path) -> None:
    """A recording that stopped, or dropped calls, would be cheap for the wrong reason."""
    with contextlib.closing(sqlite3.connect(trace)) as database:
        calls, dropped = database.execute(
            "SELECT sum(calls), sum(dropped) FROM processes"
        ).fetchone()
        (complete,) = database.execute("SELECT value FROM meta WHERE name = 'complete'").fetchone()
    if not (calls and complete) or dropped:
        raise RunError(f"the recording is not whole: {calls} calls, {dropped} dropped")


def seconds_a_step(culprit: Path, python: Path, is_recorded: bool, emulate: bool) -> float:
    duration = "tiny" if emulate else str(SECONDS_A_RUN)
    job: list[str | Path] = [python, "-B", REPO / "tests/pytorch/resnet50.py", duration]
    if not is_recorded:
        redirect = str(culprit.parents[1] / "emulator/libculprit-redirect.so")
        emulated = {"LD_AUDIT": redirect, "PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK": "1"}
        return float(checked_output(job, os.environ | emulated if emulate else None))
    with tempfile.TemporaryDirectory(dir=culprit.parent) as folder:
        trace, device = Path(folder, "job.culprit"), "cpu" if emulate else "gpu"
        seconds = float(
            checked_output([culprit, "record", "--device", device, "-o", trace, "--", *job])
        )
        check_recorded(trace)
    return seconds


def judge(plain: list[float], recorded: list[float]) -> Cost:
    added = mean(recorded) / mean(plain) - 1
    return Cost(
        f"{1000 * mean(plain):.1f} ms a step plain (its runs differ by "
        f"{max(plain) / min(plain) - 1:.1%}), {1000 * mean(recorded):.1f} ms recorded: "
        f"{added:+.1%}. The target of {TARGET:.0%} is {'met' if added <= TARGET else 'MISSED'}.",
        added <= TARGET,
    )


def measure(culprit: Path, python: Path | None, emulate: bool) -> Cost:
    if not python:
        return Cost("UNMEASURED: no CUDA build of PyTorch was found.", None)
    times: dict[bool, list[float]] = {False: [], True: []}
    try:
        for is_recorded in RECORDED_RUNS[: 2 if emulate else None]:
            times[is_recorded].append(seconds_a_step(culprit, python, is_recorded, emulate))
    except (RunError, ValueError) as error:
        return Cost(f"FAILED: {error}", False)
    if emulate:
        return Cost("UNMEASURED: a tiny model ran both ways, but the emulator is no card.", None)
    return judge(times[False], times[True])
