"""A recording that a test can hurt, of a job that keeps its own count of its calls."""

import contextlib
import os
import signal
import struct
import subprocess
from pathlib import Path

from harness import CULPRIT, HANG_SECONDS, compile_c, report
from tests.waiting import await_end, await_that

HERE = Path(__file__).parent


def counting_job():
    return compile_c(HERE / "counting.c", "-pthread", "-lcuda")


def faulty(folder, fault, at=0):
    """The variables that make a folder misbehave; see storage.c."""
    shim = compile_c(HERE / "storage.c", "-shared", "-fPIC")
    sanitizer = f"{os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0"
    settings = {"LD_PRELOAD": shim, "FAULTY_FOLDER": folder, "FAULT": fault, "FAULT_AT": at}
    return {name: str(value) for name, value in settings.items()} | {"ASAN_OPTIONS": sanitizer}


def children_of(pid):
    return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Recording:
    def __init__(self, folder, env=None, kib=16, prefix=(), trace=None):
        self.disk, self.counts_file = folder / "disk", folder / "counts"
        self.disk.mkdir(exist_ok=True)
        self.trace = trace or self.disk / "t"
        self.counts_file.write_bytes(bytes(48))
        job = [counting_job(), self.counts_file, str(kib)]
        self.record = subprocess.Popen(
            [*prefix, CULPRIT, "record", "--device", "cpu", "-o", self.trace, "--", *job],
            env={**os.environ, "TMPDIR": str(folder), **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.job = int(self.record.stdout.readline())
        self.collector = next((p for p in children_of(self.record.pid) if p != self.job), None)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for pid in (self.job, self.collector, self.record.pid) if failure else ():
            with contextlib.suppress(ProcessLookupError, TypeError):
                os.kill(pid, signal.SIGKILL)

    def counts(self):
        """For each thread: its id, and how many calls it began and ended."""
        return list(struct.iter_unpack("3Q", self.counts_file.read_bytes()))

    def await_calls(self, more):
        goal = min(ended for _, _, ended in self.counts()) + more
        await_that(lambda: all(ended >= goal for _, _, ended in self.counts()))

    def finish(self, awaits_collector=True):
        """Lets the job end. Returns record's exit code, the output and the errors."""
        output, errors = self.record.communicate(timeout=HANG_SECONDS)
        if awaits_collector and self.collector:
            await_end(self.collector)
        return self.record.returncode, output, errors

    def check_prefix(self, is_whole, trace=None, env=None):
        """The trace opens, and has each thread's calls from the first on, with none invented."""
        code, listing = report("show", trace or self.trace, env=env)
        calls = listing["calls"]
        assert (code, listing["dropped"]) == (0, 0)
        assert [call["call"] for call in calls] == list(range(1, len(calls) + 1))
        for thread, begun, ended in self.counts():
            own = [c for c in calls if c["thread"] == thread and "MemsetD32" in c["function"]]
            assert [call["args"]["ui"] for call in own] == list(range(1, len(own) + 1))
            returned = sum(call["status"] == "CUDA_SUCCESS" for call in own)
            assert (ended if is_whole else 0) <= returned <= len(own) <= begun
        assert listing["complete"] == is_whole
        code, verdict = report("replay", trace or self.trace, "--on", "cpu", env=env)
        assert verdict["findings"] == [] and code in ((0, 125) if is_whole else (125,))
        return listing, verdict
