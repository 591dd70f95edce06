"""Steers service.c, and what records it, one step at a time."""

import json
import os
import signal
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from harness import CULPRIT, EMULATOR_DIR, HANG_SECONDS, compile_c, culprit, start

HERE = Path(__file__).parent


def service():
    return compile_c(HERE / "service.c", EMULATOR_DIR / "libcuda.so.1")


def standby_variables(*flags):
    done = culprit("env", "--json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def meta(trace, name):
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{trace}?mode=ro", uri=True)) as db:
        return next(iter(db.execute("SELECT value FROM meta WHERE name = ?", (name,))), [None])[0]


class Running:
    """A process in a session of its own, which does not outlive the `with`."""

    def __init__(self, *argv, **options):
        self.process = start(*argv, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()

    def finish(self, last_input=None):
        self.stdout, self.stderr = self.process.communicate(last_input, timeout=HANG_SECONDS)
        return self.process.returncode


class Service(Running):
    def __init__(self, *launcher, **options):
        super().__init__(*launcher, service(), **options)
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        self.pid = int(line)

    def tell(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def ask(self, line):
        self.tell(line)
        return self.process.stdout.readline().strip()

    def do(self, *lines):
        for line in lines:
            assert self.ask(line) == "done", line


def recorded(*flags, device="cpu", **options):
    return Service(CULPRIT, "record", "--device", device, *flags, "--", **options)


class Attached(Running):
    def __init__(self, pid, *flags, **options):
        super().__init__(CULPRIT, "attach", pid, *flags, **options)
        line = self.process.stderr.readline()
        assert "attached to process" in line, line

    def detach(self, by=signal.SIGINT):
        self.process.send_signal(by)
        assert self.finish() == 0, self.stderr
