"""Builds the jobs of this folder, and runs them on several ranks."""

import os
import signal
from pathlib import Path

import pytest

from harness import CULPRIT, HANG_SECONDS, compile_c, start
from scripts import toolkit

HERE = Path(__file__).parent


def real_nccl():
    """NCCL's header and library."""
    header, library = toolkit.find_header("nccl.h"), toolkit.find_library("nccl")
    return (header, library) if header and library else pytest.skip("NCCL is not installed")


def with_nccl(source, *flags):
    header, library = real_nccl()
    linking = (f"-L{library.parent}", f"-l:{library.name}", f"-Wl,-rpath={library.parent}")
    return compile_c(HERE / source, f"-I{header.parent}", *flags, *linking)


def collectives():
    return with_nccl("collectives.c", "-lcuda")


def start_rank(folder, scene, rank, ranks, guilty=-1, flags=(), env=None):
    """With `record` inside the launcher, which is this function."""
    job = [collectives(), scene, folder / "id", guilty]
    recorder = [CULPRIT, "record", "--device", "cpu", "-o", folder / "rank%r", *flags, "--"]
    return start(*recorder, *job, env={"RANK": rank, "WORLD_SIZE": ranks, **(env or {})})


def finish(processes):
    """Ends their input and waits for them, in order. Returns their exit codes and errors."""
    try:
        errors = [each.communicate(timeout=HANG_SECONDS)[1] for each in processes]
    finally:
        for each in processes:
            if each.poll() is None:
                os.killpg(each.pid, signal.SIGKILL)
    return [each.returncode for each in processes], "".join(errors)


def record_ranks(folder, scene, ranks, **options):
    """Returns the ranks' exit codes, what they all printed as errors, and their traces."""
    started = [start_rank(folder, scene, rank, ranks, **options) for rank in range(ranks)]
    return *finish(started), [folder / f"rank{rank}" for rank in range(ranks)]
