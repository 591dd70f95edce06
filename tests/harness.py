"""What the tests share: where things were built, compilers, and running culprit."""

import json
import os
import re
import signal
import subprocess

from scripts import toolkit
from scripts.paths import BUILD, REPO
from scripts.programs import compile_c, compile_job, required_library

__all__ = [
    "BUILD",
    "CUDA_LIB_DIR",
    "CUDNN_DIR",
    "CULPRIT",
    "EMULATED_LIBRARIES",
    "EMULATOR_DIR",
    "HANG_SECONDS",
    "INCLUDE_FLAGS",
    "ON_EMULATED_GPU",
    "REPO",
    "SANITIZER_EXIT_CODE",
    "compile_c",
    "compile_job",
    "culprit",
    "record",
    "report",
    "run",
    "start",
]

CULPRIT = BUILD / "cli/culprit"
EMULATOR_DIR = BUILD / "emulator"
CUDA_LIB_DIR = required_library("cudart").parent
CUDNN_DIR = required_library("cudnn").parent
INCLUDE_FLAGS = toolkit.include_flags()
EMULATED_LIBRARIES = ("--driver", EMULATOR_DIR, "--cudnn", EMULATOR_DIR)
ON_EMULATED_GPU = ("--on", "gpu", *EMULATED_LIBRARIES)

# The sanitizers' own default, 1, is also culprit's "fault".
SANITIZER_EXIT_CODE = 97
SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|:\d+:\d+: runtime error: ")
HANG_SECONDS = 120


def start(*argv, env=None, **options):
    """In its own session, with pipes of text. `env` adds variables; a None value removes one."""
    merged = {**os.environ, **(env or {})}
    return subprocess.Popen(
        [str(word) for word in argv],
        env={name: str(value) for name, value in merged.items() if value is not None},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
        **options,
    )


def run(*argv, env=None, cwd=None, input=None):
    """As `start`, but it waits, and returns a CompletedProcess."""
    with start(*argv, env=env, cwd=cwd) as process:
        try:
            stdout, stderr = process.communicate(input, timeout=HANG_SECONDS)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert process.returncode != SANITIZER_EXIT_CODE, f"a sanitizer stopped {argv}\n{stderr}"
    assert not SANITIZER_REPORT.search(stderr), stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def culprit(*args, **options):
    return run(CULPRIT, *args, **options)


def report(*args, **options):
    """Runs a command with --json. Returns its exit code and the object that it printed."""
    done = culprit(args[0], "--json", *args[1:], **options)
    assert done.stdout.startswith("{"), f"exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done.returncode, json.loads(done.stdout)


def record(program_argv, trace, device="cpu", flags=(), **options):
    """Records a program, given as a path or a list. `device=None` leaves --device out."""
    argv = program_argv if isinstance(program_argv, list | tuple) else [program_argv]
    device_flags = ["--device", device] if device else []
    return culprit("record", "-o", trace, *device_flags, *flags, "--", *argv, **options)
