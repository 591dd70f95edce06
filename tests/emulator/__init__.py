"""Runs a program on the stand-in libraries directly, with no recorder."""

import functools
import re
from pathlib import Path

from harness import EMULATOR_DIR, run

PROGRAMS = Path(__file__).parent


@functools.cache
def sanitizer_runtime():
    """A sanitized build's libraries need this loaded first; empty for a plain build."""
    found = re.search(r"=> (\S*libasan\S*)", run("ldd", EMULATOR_DIR / "libcuda.so.1").stdout)
    return found[1] if found else ""


def emulate(*argv, profile=None, preload="", env=None):
    settings = {
        "CULPRIT_EMULATOR": profile,
        "LD_AUDIT": EMULATOR_DIR / "libculprit-redirect.so",
        "LD_PRELOAD": f"{sanitizer_runtime()} {preload}".strip() or None,
        "CUDA_VISIBLE_DEVICES": None,
        "CUDA_LAUNCH_BLOCKING": None,
    }
    return run(*argv, env={**settings, **(env or {})})
