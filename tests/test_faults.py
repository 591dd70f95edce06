"""Whatever befalls the job, the collector or the disk: the job is unharmed, and the trace true."""

import os
import pty
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import CULPRIT, HANG_SECONDS, compile_c, record, report, run
from scripts.paths import REPO
from tests.faults import HERE, Recording, faulty
from tests.waiting import await_end, await_that, has_ended

DONE = (7, "done\n")
VICTIMS = [
    ("job",),
    ("collector",),
    ("job", "collector"),
    ("job", "record"),
    ("collector", "job", "record"),
    ("commit",),
    ("commit", "record"),
]
QUICK_KILLS = len(VICTIMS)


def kill_at_a_seeded_moment(folder, seed):
    """The victim "commit" is the collector, which then dies in the middle of a write."""
    chance = random.Random(seed)
    victims = VICTIMS[seed % len(VICTIMS)]
    in_commit = "commit" in victims
    env = faulty(folder / "disk", "kill", chance.randint(1, 200)) if in_commit else {}
    with Recording(folder, env) as recording:
        pids = {"job": recording.job, "collector": recording.collector}
        time.sleep(chance.choice([0.02, 0.7]) * chance.random())
        for victim in victims:
            if victim == "commit":
                (recording.disk / "armed").touch()
                await_end(recording.collector)
            else:
                os.kill(pids.get(victim, recording.record.pid), signal.SIGKILL)
        code, output, _ = recording.finish()
        assert output == ("" if "job" in victims else "done\n")
        if "record" not in victims:
            assert code == (128 + signal.SIGKILL if "job" in victims else 7)
        # A collector that outlives the job by a moment may finish.
        finished = (
            victims == ("job", "collector") and report("show", recording.trace)[1]["complete"]
        )
        recording.check_prefix(is_whole=finished or not (in_commit or "collector" in victims))


@pytest.mark.parametrize(
    "seed",
    [pytest.param(n, marks=[pytest.mark.slow] * (n >= QUICK_KILLS)) for n in range(200)],
)
def test_a_kill_leaves_a_true_prefix(seed, tmp_path):
    kill_at_a_seeded_moment(tmp_path, seed)


def in_own_mounts(script):
    """A prefix that runs the script and then the command, in a mount namespace of their own."""
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh"]
    if not shutil.which("unshare") or run(*prefix, "true").returncode:
        pytest.skip("this machine allows no mounts in a namespace")
    return prefix


def check_cut_short(recording, trace=None):
    listing, verdict = recording.check_prefix(is_whole=False, trace=trace)
    assert listing["meta"]["exit_code"] in (7, "7")
    assert any(
        "stopped before the job did" in each and "full" in each for each in verdict["unchecked"]
    )


def test_a_disk_that_fills_up_stops_only_the_recording(tmp_path):
    with Recording(tmp_path, faulty(tmp_path / "disk", "full", 600_000)) as recording:
        await_end(recording.collector)
        recording.await_calls(20)
        code, output, errors = recording.finish()
        assert ((code, output), "disk is full" in errors) == (DONE, True)
        check_cut_short(recording)


def test_a_real_file_system_that_fills_up(tmp_path):
    disk, rescued = tmp_path / "disk", tmp_path / "rescued"
    disk.mkdir()
    prefix = in_own_mounts(f"mount -t tmpfs -o size=600k none {disk}")
    prefix[-2] = prefix[-2].replace('exec "$@"', f'trap "cp -r {disk} {rescued}" EXIT; "$@"')
    with Recording(tmp_path, prefix=prefix, kib=256) as recording:
        recording.await_calls(600)
        assert recording.finish()[:2] == DONE
        check_cut_short(recording, rescued / "t")


@pytest.mark.parametrize(("fault", "cause"), [("readonly", "Read-only"), ("full", "disk is full")])
def test_a_folder_that_takes_no_trace_is_replaced_by_a_temporary_one(fault, cause, tmp_path):
    with Recording(tmp_path, faulty(tmp_path / "disk", fault)) as recording:
        recording.await_calls(5)
        code, output, errors = recording.finish()
        assert ((code, output), cause in errors) == (DONE, True), errors
        spare = Path(re.search(r"recording to (.*) instead", errors)[1])
        assert (spare.parent.stat().st_mode & 0o777, list(recording.disk.iterdir())) == (0o700, [])
        recording.check_prefix(is_whole=True, trace=spare)


def test_with_nowhere_to_write_the_job_runs_unrecorded(tmp_path):
    with Recording(tmp_path, {"TMPDIR": "/proc"}, trace="/proc/t") as recording:
        recording.await_calls(5)
        code, output, errors = recording.finish()
        assert ((code, output), "without being recorded" in errors) == (DONE, True)


@pytest.mark.slow
def test_a_collector_that_stays_stalled_is_left_behind_and_can_still_finish(tmp_path):
    with Recording(tmp_path, {"CULPRIT_PATIENCE_MS": "50"}, kib=4096) as recording:
        recording.await_calls(1)
        os.kill(recording.collector, signal.SIGSTOP)
        recording.await_calls(80)  # their uploads are more than the ring holds
        code, output, errors = recording.finish(awaits_collector=False)
        assert ((code, output), "has stalled" in errors) == (DONE, True)
        os.kill(recording.collector, signal.SIGCONT)
        await_end(recording.collector)
        recording.check_prefix(is_whole=True)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP"])
def test_a_signal_to_record_reaches_the_job(name, tmp_path):
    number = getattr(signal, name)
    with Recording(tmp_path, prefix=["env", "--default-signal"]) as recording:
        recording.await_calls(5)
        recording.record.send_signal(number)
        await_end(recording.job)
        assert recording.finish()[:2] == (128 + number, "")
        assert int(recording.check_prefix(is_whole=True)[0]["meta"]["signal"]) == number


HEARING = """#include <signal.h>
#include <stdio.h>
#include <unistd.h>
int main(int count, char **words)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    if (count > 1)
        setpgid(0, 0);
    for (int number = 0; number != SIGTERM; sigwait(&all, &number))
        dprintf(1, "<%d>", number);
    return 5;
}
"""


@pytest.mark.parametrize("leaves_group", [False, True])
def test_ctrl_c_reaches_the_job_once(leaves_group, tmp_path):
    job = [compile_c(HEARING), *["leave"] * leaves_group]
    terminal, other_end = pty.openpty()
    argv = ["setsid", "--ctty", CULPRIT, "record", "-o", tmp_path / "t", "--", *job]
    process = subprocess.Popen(argv, stdin=other_end, stdout=subprocess.PIPE, text=True)
    try:
        assert process.stdout.read(3) == "<0>"
        # While record is stopped, a second SIGINT could not merge with the first.
        process.send_signal(signal.SIGSTOP)
        os.write(terminal, b"\x03")
        heard = "" if leaves_group else process.stdout.read(3)
        process.send_signal(signal.SIGCONT)
        heard = heard or process.stdout.read(3)
        process.terminate()
        assert (heard + process.stdout.read(), process.wait(HANG_SECONDS)) == ("<2>", 5)
    finally:
        process.kill()
        os.close(terminal)
        os.close(other_end)
    assert report("show", tmp_path / "t")[1]["complete"]


def holders_of(name):
    """The processes that have that anonymous file open or mapped."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        try:
            links = [os.readlink(each) for each in (process / "fd").iterdir() if each.exists()]
            if name in "".join(links) + (process / "maps").read_text():
                found.add(int(process.name))
        except OSError:
            continue
    return found


@pytest.mark.parametrize("is_killed", [False, True])
def test_nothing_is_left_in_shared_memory(is_killed, tmp_path):
    with Recording(tmp_path) as recording:
        recording.await_calls(5)
        everyone = (recording.collector, recording.job, recording.record.pid)
        maps = [Path(f"/proc/{pid}/maps").read_text() for pid in everyone]
        shared = {
            line.split(None, 5)[-1] for line in "".join(maps).splitlines() if " rw-s " in line
        }
        (ring,) = shared - {str(recording.counts_file)}
        assert ring.startswith("/memfd:culprit")
        assert holders_of(ring) == {recording.collector, recording.job}
        for pid in everyone if is_killed else ():
            os.kill(pid, signal.SIGKILL)
        recording.finish()
        await_that(lambda: has_ended(recording.job) and not holders_of(ring))


def test_a_containers_small_dev_shm_is_not_used(tmp_path):
    fill = "mount -t tmpfs -o size=64m none /dev/shm; fallocate -l 64MiB /dev/shm/full"
    with Recording(tmp_path, prefix=in_own_mounts(fill), kib=4096) as recording:
        recording.await_calls(50)  # their uploads go round the ring
        assert recording.finish()[:2] == DONE
        recording.check_prefix(is_whole=True)


@pytest.mark.parametrize("kind", ["nfs", "nolock"])
def test_reading_a_live_trace_on_nfs_does_not_harm_it(kind, tmp_path):
    env = faulty(tmp_path / "disk", kind)
    with Recording(tmp_path, env) as recording:
        journal = recording.disk / "t-journal"
        for _ in range(HANG_SECONDS):
            await_that(journal.exists)
            os.kill(recording.collector, signal.SIGSTOP)
            await_that(lambda: ") T " in Path(f"/proc/{recording.collector}/stat").read_text())
            before = journal.exists() and (journal.read_bytes(), recording.trace.read_bytes())
            if before and before[0]:
                break
            os.kill(recording.collector, signal.SIGCONT)
        recording.check_prefix(is_whole=False, env=env | {"TMPDIR": tmp_path})
        assert (journal.read_bytes(), recording.trace.read_bytes()) == before
        os.kill(recording.collector, signal.SIGCONT)
        assert recording.finish()[:2] == DONE
        recording.check_prefix(is_whole=True, env=env)
    assert sorted(each.name for each in tmp_path.rglob("*")) == ["counts", "disk", "t"]


@pytest.mark.parametrize("kind", ["nfs", "readonly"])
def test_a_trace_that_was_cut_in_a_commit_opens_where_it_cannot_be_mended(kind, tmp_path):
    with Recording(tmp_path, faulty(tmp_path / "disk", "kill", 60)) as recording:
        (recording.disk / "armed").touch()
        await_end(recording.collector)
        recording.record.kill()
        recording.finish()
        recording.check_prefix(is_whole=False, env=faulty(tmp_path / "disk", kind))
        assert (recording.disk / "t-journal").exists()
    # The old journal must not be taken for that of a new trace.
    record(["true"], recording.trace, device=None)
    assert "counting" not in report("show", recording.trace)[1]["meta"]["command"]


def run_ring(*arguments, flags=(), patience_ms=60_000):
    options = ("-fsanitize=thread", "-pthread", "-ffunction-sections", "-Wl,--gc-sections")
    program = compile_c(HERE / "ring.c", *options, *flags)
    # An older ThreadSanitizer cannot start in the widest random address spaces.
    steady = ["setarch", "-R"] if run("setarch", "-R", "true").returncode == 0 else []
    env = {"CULPRIT_PATIENCE_MS": patience_ms, "TSAN_OPTIONS": "halt_on_error=1:exitcode=66"}
    return run(*steady, program, *arguments, env=env)


def test_the_rings_have_no_race_and_lose_nothing():
    done = run_ring()
    assert (done.returncode, done.stdout.split()) == (0, ["36000", "0", "120"]), done.stderr


def test_a_thread_that_skips_the_exchange_is_still_alone_in_the_lock():
    source = REPO / "recorder/probe/spin_lock.c"
    done = run(compile_c(HERE / "intruder.c", source, "-O2", "-pthread"), "1000")
    assert (done.returncode, done.stdout) == (0, "0\n")


@pytest.mark.slow
def test_full_rings_have_no_race_and_count_each_drop():
    done = run_ring("stall", patience_ms=5)
    assert done.returncode == 0, done.stderr
    came, dropped, _ = map(int, done.stdout.split())
    assert (came + dropped, dropped > 0) == (36000, True)


@pytest.mark.slow
def test_thread_sanitizer_would_see_a_ring_without_ordering():
    done = run_ring(flags=["-DWITHOUT_ORDERING"])
    assert (done.returncode, "data race" in done.stderr) == (66, True)
