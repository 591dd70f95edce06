"""The programs beside this file, and ways to look into their traces."""

import ctypes
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness import compile_c, compile_job, record, report

HERE = Path(__file__).parent


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


needs_no_driver = pytest.mark.skipif(has_driver(), reason="this machine has an NVIDIA driver")


def descriptors(*flags):
    return compile_c(HERE / "descriptors.c", "-pthread", *flags, "-lcudnn", "-lcudart")


def scenes(*flags):
    return compile_job(HERE / "scenes.cu", "-lcudnn", *flags)


def record_real(folder, *argv, **options):
    """Records on the real libraries, with any card hidden. Returns the result and the trace."""
    trace = folder / "real.culprit"
    env = {"CUDA_VISIBLE_DEVICES": "", **options.pop("env", {})}
    return record(list(argv), trace, device=None, env=env, **options), trace


def record_scene(folder, scene, device="cpu", flags=(), build=(), **options):
    trace = folder / f"{scene}.culprit"
    return record([scenes(*build), scene], trace, device, flags, **options), trace


def shown(trace):
    code, listing = report("show", trace)
    assert code == 0
    return listing


def calls(trace, function=None):
    """The job's own calls, without those nested in them."""
    found = (call for call in shown(trace)["calls"] if call["parent"] is None)
    return [call for call in found if function in (None, call["function"])]


def rows(trace, sql, *values):
    with closing(sqlite3.connect(trace)) as database, database:
        return database.execute(sql, values).fetchall()
