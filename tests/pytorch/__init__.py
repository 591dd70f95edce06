"""Runs the jobs of this folder under conda-forge's CUDA build of PyTorch.

A job is an ordinary script. Tests that use this package carry the mark `pytorch`, so that only
`./dev test --all` runs them; those also marked `quick` run in CI.
"""

from pathlib import Path

import pytest

from harness import ON_EMULATED_GPU, record, report
from scripts.pytorch import find_python, find_wheel_python

FOLDER = Path(__file__).parent


def cuda_python():
    return find_python() or pytest.skip("PyTorch's CUDA build needs micromamba and 20 GB of disk")


def wheel_options():
    """For `record_script`: runs PyPI's build, on the PTX of conda-forge's."""
    python = find_wheel_python() or pytest.skip("PyTorch's wheel needs PyPI and 20 GB of disk")
    lender = cuda_python().parents[1] / "lib/libtorch_cuda.so"
    return {"python": python, "flags": ("--ptx-from", lender)}


def record_script(folder, script, *arguments, flags=(), device="cpu", env=None, python=None):
    """`script` is a path, from this folder. Returns the finished process and the trace."""
    trace = folder / "job.culprit"
    argv = [python or cuda_python(), "-B", FOLDER / script, *arguments]
    done = record(argv, trace, device, flags, cwd=folder, env={"OMP_NUM_THREADS": 1, **(env or {})})
    return done, trace


def check_healthy(folder, script, *arguments, **options):
    """The job passes, and its trace is clean on both devices. Returns the trace."""
    done, trace = record_script(folder, script, *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    for command in (("explain", trace), ("replay", trace, *ON_EMULATED_GPU)):
        _, verdict = report(*command)
        assert (verdict["verdict"], verdict["findings"]) == ("clean", []), verdict
        assert verdict["snapshot_bytes_differing"] == 0, verdict
    return trace
