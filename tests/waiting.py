"""Waits for what another process does, and fails if it never does."""

import time
from pathlib import Path

from harness import HANG_SECONDS


def await_that(condition):
    deadline = time.monotonic() + HANG_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.005)
    return value


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def await_end(pid):
    await_that(lambda: has_ended(pid))
