"""Measures what recording adds to `import torch`, and the size of a small PyTorch job's trace."""

import tempfile
from argparse import Namespace
from pathlib import Path
from statistics import median

from bench.measuring import build_culprit, judged, wall_seconds
from scripts import pytorch
from scripts.paths import REPO

TARGET_RATIO = 1.15
TARGET_BYTES = 5_000_000


def main(arguments: Namespace) -> int:
    culprit = build_culprit()
    python = pytorch.install_python()
    if not python:
        print("PyTorch's targets were NOT MEASURED.")
        return 1

    plain, recorded = [], []
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "job.culprit")
        record: list[str | Path] = [culprit, "record", "-o", trace]
        importing: list[str | Path] = [python, "-c", "import torch"]
        wall_seconds(*importing)  # reads the libraries into the page cache
        for _ in range(arguments.rounds):
            plain.append(wall_seconds(*importing))
            recorded.append(wall_seconds(*record, "--", *importing))
        job = REPO / "tests/pytorch/models.py"
        wall_seconds(*record, "--device", "cpu", "--", python, "-B", job, "conv1d")
        size = trace.stat().st_size

    print(f"\nimport torch, seconds over {arguments.rounds} interleaved rounds")
    print(f"{'':16}{'median':>9}{'least':>9}{'most':>9}")
    for name, times in (("plain", plain), ("culprit record", recorded)):
        print(f"{name:16}{median(times):9.2f}{min(times):9.2f}{max(times):9.2f}")
    ratio = median(recorded) / median(plain)
    is_quick, is_small = ratio <= TARGET_RATIO, size < TARGET_BYTES
    print(
        f"It takes {ratio:.2f} times as long. The target of {TARGET_RATIO} is {judged(is_quick)}."
    )
    print(f"The Conv1d job's trace has {size / 1e6:.2f} MB. ", end="")
    print(f"The target of {TARGET_BYTES / 1e6:.0f} MB is {judged(is_small)}.")
    return 0 if is_quick and is_small else 1
