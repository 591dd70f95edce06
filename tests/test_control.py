"""Catching the moment: signals, requests, the watchdog, culprit.h and --calls-only."""

import itertools
import os
import signal

import pytest

from harness import EMULATOR_DIR, REPO, culprit, report, run
from tests.control import Service, meta, recorded
from tests.faults import children_of
from tests.recorder import calls, rows, shown
from tests.waiting import await_that

ENDLESS = "cpu:steps=0"
WILD_INDEX = 2_000_000_000


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "t.culprit"


def test_the_header_does_nothing_without_a_recorder():
    with Service(env={"LD_LIBRARY_PATH": str(EMULATOR_DIR)}) as job:
        assert [job.ask(each) for each in ("mark x", "pause", "resume", "seal y")] == ["1"] * 4
        job.do("launch touch", "sync")
        assert (job.finish(), job.stderr) == (0, "")


@pytest.mark.parametrize("language", [("c", "-std=c89"), ("c++", "-std=c++11")])
def test_the_header_stands_alone(language):
    strict = "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"
    done = run("gcc", *strict, "-x", *language, REPO / "include/culprit.h")
    assert done.returncode == 0, done.stderr


def test_marks_stand_between_the_calls_and_stay_text(trace):
    with recorded("-o", trace) as job:
        job.do("launch touch", "mark request \x1b[2J7", "sync", "mark " + "x" * 2000)
        assert job.finish() == 0
    first, second = shown(trace)["marks"]
    (launch,), (sync,) = calls(trace, "cuLaunchKernel"), calls(trace, "cuStreamSynchronize")
    assert launch["call"] <= first["after_call"] < sync["call"] <= second["after_call"]
    assert (first["text"], second["text"]) == ("request \x1b[2J7", "x" * 1024)
    text = culprit("show", trace).stdout
    assert text.index("cuLaunchKernel") < text.index("mark: request \\x1b[2J7")
    assert text.index("mark: request") < text.index("cuStreamSynchronize") < text.index("mark: xx")
    assert report("explain", trace)[0] == 0


def test_what_happens_in_a_pause_is_unknown(trace):
    with recorded("-o", trace) as job:
        job.do(f"upload {WILD_INDEX}", "pause", "pause", "resume", "upload 5", "launch touch")
        job.do("sync", "resume", "resume", "launch scatter", "sync")
        assert job.finish() == 0
    assert len(calls(trace, "cuLaunchKernel")) == 1
    assert [mark["kind"] for mark in shown(trace)["marks"]] == ["pause", "resume"]
    code, verdict = report("explain", trace)
    assert (code, verdict["findings"]) == (125, [])
    assert any("paused" in each for each in verdict["unchecked"])


def test_objects_are_followed_through_a_pause(trace):
    with recorded("-o", trace) as job:
        job.do("pause", "launch touch", "sync", "free", "resume", "launch touch")
        job.ask("sync")
        job.finish()
    cause = report("explain", trace)[1]["findings"][0]
    assert (cause["kind"], cause["certainty"]) == ("use-after-free", "proven")


@pytest.mark.parametrize("flags", [(), ("--exact",)])
def test_calls_only_stores_nothing_but_code(trace, flags):
    with recorded("-o", trace, "--calls-only", *flags) as job:
        job.do(f"upload {WILD_INDEX}", "launch scatter")
        assert job.ask("sync") == "700"
        job.finish()
    assert rows(trace, "SELECT id FROM payloads") == rows(trace, "SELECT payload FROM modules")
    assert rows(trace, "SELECT count(*) FROM chunks") == [(1,)]
    cause = report("explain", trace)[1]["findings"][0]
    assert (cause["kernel"], cause["certainty"]) == ("scatter", "likely")


def seal_by_request(job, trace):
    assert report("seal", job.pid)[1]["trace"] == str(trace)


def seal_by_the_job(job, _):
    job.do("seal slow request")


def seal_by_signal(job, trace):
    job.process.send_signal(signal.SIGUSR1)
    await_that(lambda: meta(trace, "sealed"))


@pytest.mark.parametrize("seal", [seal_by_request, seal_by_the_job, seal_by_signal])
def test_a_sealed_moment_is_on_disk_and_outlasts_what_follows(trace, seal):
    def ignore():
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)

    with recorded("-o", trace, "--budget", "4M", preexec_fn=ignore) as job:
        job.do("launch scatter")
        seal(job, trace)
        assert meta(trace, "sealed") and len(calls(trace, "cuLaunchKernel")) == 1
        job.do("launch touch", "sync", "flood 60", "launch touch", "sync")
        assert job.finish() == 0
    assert [each["args"]["kernel"] for each in calls(trace, "cuLaunchKernel")] == [
        "scatter",
        "touch",
    ]


def test_a_schedulers_signal_and_kill_leave_a_sealed_trace(trace):
    def ignore():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)

    with recorded("-o", trace, preexec_fn=ignore) as job:
        job.do("launch scatter")
        everyone = [job.process.pid, *children_of(job.process.pid)]
        for pid in everyone:
            os.kill(pid, signal.SIGTERM)
        await_that(lambda: meta(trace, "sealed"))
        for pid in everyone:
            os.kill(pid, signal.SIGKILL)
    assert "signal 15" in meta(trace, "sealed")
    assert len(calls(trace, "cuLaunchKernel")) == 1


@pytest.mark.parametrize(
    ("before", "wait"),
    [
        pytest.param([], "sync", marks=pytest.mark.slow),
        (["launch touch"], "sync"),
        pytest.param(["launch touch"], "poll", marks=pytest.mark.slow),
    ],
)
def test_the_watchdog_names_the_kernel_that_hangs(trace, before, wait):
    with recorded("-o", trace, "--watchdog", "0.2", device=ENDLESS) as job:
        job.do(*before, "spin", "launch scatter")
        job.tell(wait)

        def is_stuck_in_spin():
            return meta(trace, "sealed") and [
                each["kernel"] for each in report("explain", trace)[1]["findings"]
            ] == ["spin"]

        await_that(is_stuck_in_spin)
        job.process.terminate()
        assert job.finish() == 128 + signal.SIGTERM
    code, verdict = report("explain", trace)
    (cause,) = verdict["findings"]
    assert (code, cause["kind"], cause["kernel"]) == (1, "hang", "spin")


@pytest.mark.parametrize("wait", ["sync", "poll"])
def test_a_wait_that_ends_is_no_hang(trace, tmp_path, wait):
    with recorded("-o", trace, "--watchdog", "0.05") as job:
        job.do(f"hold {tmp_path}/go", "launch touch")
        job.tell(wait)
        assert "watchdog" in await_that(lambda: meta(trace, "sealed"))
        (tmp_path / "go").touch()
        assert job.finish() == 0
    _, verdict = report("explain", trace)
    assert verdict["findings"] == []
    assert any("That wait did end" in each for each in verdict["notes"])


@pytest.mark.parametrize("word", ["-1", "soon", "nan", "1e99", ""])
def test_a_bad_watchdog_is_refused(trace, word):
    done = culprit("record", "-o", trace, "--watchdog", word, "--", "true")
    assert done.returncode == 2 and "--watchdog takes" in done.stderr


@pytest.mark.slow
def test_times_follow_the_systems_clock(trace):
    """A mark is timed by the system, and a call by the cycle counter once that is calibrated."""
    with recorded("-o", trace) as job:
        job.do(*["mark", "queries 2000"] * 12, "mark")
        assert job.finish() == 0
    listing = shown(trace)
    marks = listing["marks"]
    for before, after in itertools.pairwise(marks):
        between = [
            c for c in listing["calls"] if before["after_call"] < c["call"] <= after["after_call"]
        ]
        times = [time for call in between for time in (call["start_ns"], call["end_ns"])]
        assert len(between) == 2000 and times == sorted(times)
        assert before["time_ns"] - 50_000 < times[0] and times[-1] < after["time_ns"] + 50_000
