"""Runs a job of this folder on the emulator, and holds every way of replaying it to account.

A job is a function in a module here. It runs under PyTorch's interpreter, calls the libraries
through `binding`, and holds each result to PyTorch's with `tensors.expect`.
"""

import ctypes
import json
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from harness import CUDNN_DIR, ON_EMULATED_GPU, REPO, compile_job, record, report, run
from libraries.lies import check_lies
from scripts import conda
from scripts.paths import FRONTEND_HEADERS
from tests.trace_records import XXHASH, ZSTD


class Hash(ctypes.Structure):
    _fields_ = (("low", ctypes.c_uint64), ("high", ctypes.c_uint64))


XXHASH.XXH3_128bits.restype = Hash


def torch_python():
    folder = conda.find("torch")
    if not folder:
        pytest.skip("PyTorch comes from conda-forge, which needs micromamba")
    return folder / "bin/python"


def record_job(folder, job, *arguments, flags=("--exact",), device="cpu", env=None):
    """`job` is MODULE.FUNCTION. Returns the finished process and the trace."""
    trace = folder / "job.culprit"
    argv = [torch_python(), "-B", REPO / "tests/libraries/run_job.py", job, *map(str, arguments)]

    done = record(argv, trace, device, flags, cwd=folder, env={"OMP_NUM_THREADS": 1, **(env or {})})
    return done, trace


def chunk_hash(data):
    value = XXHASH.XXH3_128bits(data, ctypes.c_size_t(len(data)))
    return value.high.to_bytes(8, "big") + value.low.to_bytes(8, "big")


def with_outputs(trace, outputs, version):
    """A copy of the trace in which the card had left that version of each output."""
    copy = shutil.copy(trace, trace.with_stem(version))
    with closing(sqlite3.connect(copy)) as database, database:
        for output in outputs:
            old, new = bytes.fromhex(output["emulated"]), bytes.fromhex(output[version])
            packed = ctypes.create_string_buffer(2 * len(new) + 1024)
            sizes = ctypes.c_size_t(len(packed)), ctypes.c_size_t(len(new))
            size = ZSTD.ZSTD_compress(packed, sizes[0], new, sizes[1], 1)
            changed = database.execute(
                "UPDATE chunks SET hash = ?, data = ? WHERE hash = ?",
                (chunk_hash(new), packed.raw[:size], chunk_hash(old)),
            )
            assert changed.rowcount == 1
    return copy


def check_job(folder, job, *arguments, unchecked=(), overflows=False, on_gpu=ON_EMULATED_GPU):
    """`unchecked` names the functions that have no reference. Returns the trace."""
    done, trace = record_job(folder, job, *arguments)
    assert done.returncode == 0, done.stdout + done.stderr

    def judge(path):
        _, verdict = report("explain", path)
        listed = verdict["unchecked"]
        assert [text for text in listed if not any(name in text for name in unchecked)] == []
        assert [name for name in unchecked if not any(name in text for text in listed)] == []
        found = verdict["findings"]
        assert any(each["kind"] == "non-finite" for each in found) == overflows, found
        return verdict | {"findings": [each for each in found if each["kind"] != "non-finite"]}

    assert judge(trace)["findings"] == []
    code, replayed = report("replay", trace, *on_gpu)
    assert (code, replayed["snapshot_bytes_differing"]) == (0, 0), replayed

    outputs = json.loads((folder / "outputs.json").read_text())
    if outputs:
        assert judge(with_outputs(trace, outputs, "rival"))["findings"] == []
        findings = judge(with_outputs(trace, outputs, "corrupted"))["findings"]
        assert {finding["kind"] for finding in findings} == {"wrong-result"}
        assert sum(finding["count"] for finding in findings) == len(outputs), findings
    check_lies(trace, job)
    return trace


def check_larger_spaces(trace, *functions, on_gpu=ON_EMULATED_GPU):
    """On a card that needs more room, those functions get it, and only the job's spaces differ."""
    code, verdict = report("replay", trace, *on_gpu, env={"CULPRIT_EMULATOR": "spaces=doubled"})
    changes = verdict["substitutions"]
    assert (code, verdict["snapshot_bytes_differing"]) == (0, 0), verdict
    assert {each["function"].removeprefix("cudnn") for each in changes} >= set(functions)
    unused = sum(int(each["recorded"].split()[0]) * each["count"] for each in changes)
    assert verdict["substituted_bytes_differing"] <= unused


def frontend_job():
    if not FRONTEND_HEADERS.exists():
        pytest.skip("cudnn-frontend could not be fetched")
    flags = "-std=c++17", "-w", "-DCUDNN_FRONTEND_SKIP_JSON_LIB", f"-I{FRONTEND_HEADERS}", "-lcudnn"
    return compile_job("frontend.cpp", *flags)


def check_answers(folder, module, python=sys.executable):
    """A script that needs no device prints the same on the emulator as with the real cuDNN."""
    script = [python, "-B", REPO / f"tests/libraries/{module}.py"]
    real = run(*script, env={"LD_LIBRARY_PATH": CUDNN_DIR})
    emulated = record(script, folder / "job.culprit")
    assert (real.returncode, emulated.returncode) == (0, 0), real.stderr + emulated.stderr
    assert emulated.stdout.splitlines() == real.stdout.splitlines()
    assert "BAD_PARAM" in real.stdout
