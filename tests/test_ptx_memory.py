"""The CPU device's memory agrees with a plain model of it."""

import subprocess

from unit.ptx.cpu_device import DRIVERS


def test_memory_against_its_model():
    done = subprocess.run([DRIVERS / "memory_model"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
