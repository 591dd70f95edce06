"""Measures the time and the memory that importing a large cuDNN log takes."""

import json
import os
import subprocess
import tempfile
from argparse import Namespace
from pathlib import Path

from bench.measuring import build_culprit, judged
from scripts.shell import DevError

TARGET_BYTES = 200_000_000
TARGET_GROWTH = 1.5  # of the time per byte, from a tenth of the log to all of it


def tensor(name: str, batch: int) -> str:
    return (
        f"i!     {name}Desc: type=cudnnTensorDescriptor_t:\n"
        "i!         dataType: type=cudnnDataType_t; val=CUDNN_DATA_FLOAT (0);\n"
        "i!         nbDims: type=int; val=4;\n"
        f"i!         dimA: type=int; val=[{batch},8,1,1];\n"
        "i!         strideA: type=int; val=[8,1,1,1];\n"
    )


def entry(number: int) -> str:
    """No two have the same shape or buffers, which is the worst case for memory."""
    address = 0x7F00_0000_0000 + (number << 20)
    return (
        "I! CuDNN (v91900 56) function cudnnAddTensor() called:\n"
        "i!     handle: type=cudnnHandle_t; streamId=(nil) (defaultStream);\n"
        "i!     alpha: type=CUDNN_DATA_FLOAT; val=1.000000;\n"
        f"{tensor('bias', 1)}i!     biasData: location=dev; addr=0x7e0000000000;\n"
        "i!     beta: type=CUDNN_DATA_FLOAT; val=1.000000;\n"
        f"{tensor('srcDest', number + 1)}i!     srcDestData: location=dev; addr={address:#x};\n"
        "i! Time: 2025-01-01T00:00:00.000000 (0d+0h+0m+0s since start)\n"
        "i! Process=1; Thread=1; GPU=0; Handle=0x1000; StreamId=(nil) (defaultStream).\n\n\n"
    )


def measure(culprit: Path, size: int, trace: Path) -> tuple[float, int]:
    """The seconds of CPU and the peak memory. The log goes through a pipe, and is never stored."""
    command: list[str | Path] = [culprit, "import", "--json", "-", "-o", trace]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        written = count = 0
        while written < size:
            written += process.stdin.write(entry(count).encode())
            count += 1
        process.stdin.close()
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status or json.loads(printed)["calls"] != count:
        raise DevError(f"the import did not find all {count} calls: {printed!r}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def main(arguments: Namespace) -> int:
    if arguments.log_mb < 10:
        raise DevError("--log-mb must be at least 10")

    culprit = build_culprit()
    size = arguments.log_mb * 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        tenth, _ = measure(culprit, size // 10, Path(folder, "tenth.culprit"))
        seconds, peak = measure(culprit, size, Path(folder, "whole.culprit"))
    growth = seconds / (10 * tenth)
    is_small, is_linear = peak < TARGET_BYTES, growth <= TARGET_GROWTH
    print(f"import of {arguments.log_mb} MB: {seconds:.2f} s of CPU; of a tenth: {tenth:.2f} s")
    print(f"time per byte grows {growth:.2f} times (at most {TARGET_GROWTH}): {judged(is_linear)}")
    print(f"peak memory {peak / 1e6:.0f} MB (under {TARGET_BYTES / 1e6:.0f}): {judged(is_small)}")
    return 0 if is_small and is_linear else 1
