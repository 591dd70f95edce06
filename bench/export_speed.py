"""Measures whether `export` takes time in proportion to the trace."""

import subprocess
import tempfile
from argparse import Namespace
from pathlib import Path

from bench.measuring import build_culprit, cpu_seconds, judged
from scripts.paths import REPO
from scripts.programs import compile_job

LAUNCHES = (50_000, 500_000)
TARGET_RATIO = 12
ROUNDS = 2


def export(culprit: Path, trace: Path, form: str) -> tuple[float, int]:
    """The seconds that it took, and the bytes that it wrote."""
    with tempfile.TemporaryDirectory() as folder:
        seconds = cpu_seconds(culprit, "export", trace, "--to", form, "-o", Path(folder, "output"))
        return seconds, sum(each.stat().st_size for each in Path(folder).rglob("*"))


def main(_: Namespace) -> int:
    culprit = build_culprit()
    job = compile_job(REPO / "tests/exporting/streams.cu", "-g")
    print("\nexport of about 100,000 calls and of 1,000,000, in seconds of CPU time")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        traces = [Path(folder, f"{count}.culprit") for count in LAUNCHES]
        for count, trace in zip(LAUNCHES, traces, strict=True):
            record: list[str | Path] = [culprit, "record", "--device=cpu", "-o", trace]
            subprocess.run(
                [*record, "--", job, "none", str(count)], capture_output=True, check=True
            )
        for form in ("c", "html", "perfetto"):
            (small, _small_bytes), (large, written) = (
                min(export(culprit, trace, form) for _ in range(ROUNDS)) for trace in traces
            )
            ratios.append(large / small)
            size = f"{written / 1e6:.0f} MB"
            print(f"{form:10}{small:7.2f}{large:7.2f}, {ratios[-1]:.1f} times as long, {size}")
    met = max(ratios) <= TARGET_RATIO
    print(f"The target of {TARGET_RATIO} is {judged(met)}.")
    return 0 if met else 1
