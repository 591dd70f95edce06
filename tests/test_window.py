"""A budget caps the trace, and what is left of it still names the fault."""

import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from harness import CULPRIT, ON_EMULATED_GPU, compile_job, culprit, record, report
from tests.jobs.trial import marked_line
from tests.recorder import rows
from tests.window import buffers_job

SOURCE = Path(__file__).parent / "window/long_jobs.cu"
MIB = 1 << 20
STEPS = 20000  # about twice what the smallest budget holds
# A busy machine must not decide whether a checkpoint has been paid for.
UNPACED = ["--checkpoint-share", "50"]


def long_job():
    return compile_job(SOURCE, "-lcudnn")


def record_case(folder, case, count, *words, budget=MIB // 2, flags=UNPACED, device="cpu"):
    trace = folder / f"{case}.culprit"
    done = record([long_job(), case, count, *words], trace, device, ["--budget", budget, *flags])
    assert "recorded" in done.stderr, done.stderr
    assert trace.stat().st_size <= budget
    return done, trace


def meta(trace):
    return dict(rows(trace, "SELECT name, value FROM meta"))


def facts(trace):
    return dict(rows(trace, "SELECT name, value FROM environment"))


def assert_proven(finding, kernel, kind="out-of-bounds-write"):
    assert (finding["kind"], finding["certainty"]) == (kind, "proven"), finding
    assert (finding["kernel"].partition("(")[0], finding["line"]) == (
        kernel,
        marked_line(SOURCE, kernel),
    )


def assert_window_proves(trace, kernel, kind="out-of-bounds-write"):
    code, found = report("explain", trace)
    assert code == 1
    assert_proven(found["findings"][0], kernel, kind)
    return found


@pytest.mark.parametrize(
    ("case", "kernel", "kind"),
    [
        ("variables", "write_at_variable", "out-of-bounds-write"),
        ("freed_long_ago", "scatter", "use-after-free"),
        ("leaks", "scatter", "out-of-bounds-write"),
        ("second_card", "scatter", "out-of-bounds-write"),
        pytest.param("graph", "scatter", "out-of-bounds-write", marks=pytest.mark.slow),
    ],
)
def test_a_fault_is_proven_from_the_window_alone(tmp_path, case, kernel, kind):
    _, trace = record_case(tmp_path, case, STEPS, "faulty", device="cpu:rtx5090,count=2")
    assert meta(trace)["window_dropped_calls"] > STEPS / 2
    assert_window_proves(trace, kernel, kind)


@pytest.mark.parametrize("taps", ["both", "cupti", "interpose"])
def test_the_window_replays_on_both_devices(tmp_path, taps):
    flags = [*UNPACED, "--taps", taps]
    done, trace = record_case(tmp_path, "old_indices", STEPS, "faulty", flags=flags)
    assert "older calls were dropped" in done.stderr
    assert "more calls were dropped" in culprit("show", "--summary", trace).stdout
    assert_window_proves(trace, "scatter")
    code, again = report("replay", trace, *ON_EMULATED_GPU)
    assert (code, again["reproduced"]) == (1, True), again
    assert rows(trace, "SELECT function FROM failures") == [("cudaDeviceSynchronize",)]
    assert rows(trace, "SELECT kernel FROM suspects")[-1] == ("_Z7scatterPfPKi",)


@pytest.mark.slow
@pytest.mark.parametrize("budget", [16 * MIB, 1024 * MIB])
def test_a_fault_after_a_million_launches(tmp_path, budget):
    _, trace = record_case(tmp_path, "old_indices", 10**6, "faulty", budget=budget, flags=[])
    assert meta(trace)["window_dropped_calls"] > 0
    assert_window_proves(trace, "scatter")


def test_objects_from_before_the_window_are_kept_and_dead_ones_are_not(tmp_path):
    _, trace = record_case(tmp_path, "objects", STEPS // 3)
    for device in (("--on", "cpu"), ON_EMULATED_GPU):
        code, found = report("replay", trace, *device)
        assert (code, found["findings"]) == (125, [])
        assert found["unchecked"] == [dropped_phrase(trace)]
    _, listing = report("show", trace, "--function", "cudnnSetTensor4dDescriptor")
    assert [call["args"]["c"] for call in listing["calls"] if call["args"]["w"] == 1] == [32]


def dropped_phrase(trace):
    count = meta(trace)["window_dropped_calls"]
    return f"{count} calls were dropped to keep the trace within its budget"


def test_a_descriptor_set_before_the_window_still_bounds_a_call(tmp_path):
    _, trace = record_case(tmp_path, "objects", STEPS // 3, "faulty")
    finding = report("explain", trace)[1]["findings"][0]
    assert (finding["function"], finding["certainty"]) == ("cudnnSoftmaxForward", "proven")


def test_checkpoints_are_consistent_across_threads_and_streams(tmp_path):
    _, trace = record_case(tmp_path, "two_threads", STEPS, "faulty")
    assert meta(trace)["window_dropped_calls"] > 0
    found = assert_window_proves(trace, "write_at_count")
    assert sum(each["count"] for each in found["findings"]) == 2, found


def test_integers_come_first_when_memory_exceeds_the_budget(tmp_path):
    _, trace = record_case(tmp_path, "crowded", 10, "faulty", budget=10 * MIB)
    assert_window_proves(trace, "scatter")
    assert rows(trace, "SELECT sum(size) FROM chunks")[0][0] < 16 * MIB


@pytest.mark.parametrize("share", ["0", "50"])
def test_the_file_and_its_journal_never_pass_the_budget(tmp_path, share):
    trace, budget, most = tmp_path / "job.culprit", 3 * MIB, 0
    flags = "--device", "cpu", "--budget", "3M", "--checkpoint-share", share, "-o", trace
    command = [CULPRIT, "record", *flags, "--", long_job(), "uploads", "100", "faulty"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None:
            with suppress(FileNotFoundError):
                most = max(most, sum(file.stat().st_size for file in tmp_path.iterdir()))
            time.sleep(0.0002)
    assert budget / 2 < most <= budget
    assert_window_proves(trace, "scatter")


def test_large_uploads_are_rationed_unless_they_hold_indices(tmp_path):
    flags = ["--checkpoint-share", "0"]
    _, trace = record_case(tmp_path, "large_uploads", 100, "faulty", budget=256 * MIB, flags=flags)
    left_out = int(facts(trace)["uploads_left_out"])
    assert 0 < left_out <= 100 - 1024 // 16
    assert f"{left_out} large uploads" in culprit("show", trace).stdout
    assert_window_proves(trace, "scatter")


def test_memory_that_was_dropped_is_unknown(tmp_path):
    flags = ["--checkpoint-share", "0"]
    _, trace = record_case(tmp_path, "old_indices", STEPS, flags=flags)
    assert "checkpoints" not in facts(trace)
    code, found = report("explain", trace)
    assert (code, found["findings"]) == (125, [])
    assert any("unknown bytes" in text for text in found["unchecked"])


def test_an_unchanged_buffer_is_stored_once_for_all_checkpoints(tmp_path):
    _, trace = record_case(tmp_path, "old_indices", STEPS)
    sizes = "SELECT count(*) FROM {} WHERE size = 128"
    assert rows(trace, sizes.format("payloads"))[0][0] >= 4
    assert rows(trace, sizes.format("chunks"))[0][0] <= 2


@pytest.mark.slow
def test_checkpoints_keep_to_their_share(tmp_path):
    """The last one may overrun, by the 0.1 s that it can borrow and by its own length."""
    for share in (1, 20):
        began = time.monotonic()
        flags = ["--checkpoint-share", share]
        _, trace = record_case(tmp_path, "crowded", 400000, budget=4 * MIB, flags=flags)
        spent = int(facts(trace)["checkpoint_ns"]) / 1e9
        assert 0 < spent < (time.monotonic() - began) * share / 100 + 0.5


@pytest.mark.slow
def test_unloaded_modules_make_room(tmp_path):
    trace = tmp_path / "job.culprit"
    record([buffers_job(), "modules", 100], trace, flags=["--budget", "512K"])
    assert trace.stat().st_size <= MIB // 2
    assert 1 < rows(trace, "SELECT count(*) FROM modules")[0][0] < 30
    finding = report("explain", trace)[1]["findings"][0]
    assert (finding["kind"], finding["certainty"]) == ("out-of-bounds-write", "proven")


def test_what_follows_a_sticky_error_cannot_push_it_out(tmp_path):
    _, trace = record_case(tmp_path, "carries_on", STEPS, "faulty")
    assert meta(trace)["sealed"].startswith("the device failed with error 700")
    assert_window_proves(trace, "scatter")


def test_what_follows_a_cudnn_failure_cannot_push_it_out(tmp_path):
    _, trace = record_case(tmp_path, "refused_and_carries_on", STEPS // 2)
    assert "Sealed     cudnnSoftmaxForward failed" in culprit("show", "--summary", trace).stdout
    finding = report("explain", trace)[1]["findings"][0]
    assert (finding["kind"], finding["function"]) == ("bad-argument", "cudnnSoftmaxForward")


@pytest.mark.slow
def test_a_failure_that_the_job_gets_over_does_not_hide_the_real_one(tmp_path):
    _, trace = record_case(tmp_path, "gets_over_it", STEPS // 2, "faulty")
    assert len(meta(trace)["sealed"].splitlines()) == 2
    assert_window_proves(trace, "scatter")


@pytest.mark.slow
def test_two_processes_share_one_budget(tmp_path):
    trace = tmp_path / "job.culprit"
    script = f'"$0" old_indices {STEPS // 2}; "$0" old_indices {STEPS} faulty'
    record(["sh", "-c", script, long_job()], trace, flags=["--budget", "512K", *UNPACED])
    assert trace.stat().st_size <= MIB // 2
    assert rows(trace, "SELECT calls FROM processes WHERE id = 1") == [(0,)]
    assert_window_proves(trace, "scatter")


@pytest.mark.parametrize("size", ["", "12Q", "-1G", "1e9", "nan", "0", "100K", "2T", "1G1"])
def test_a_wrong_budget_is_refused(tmp_path, size):
    done = record(["true"], tmp_path / "job.culprit", flags=["--budget", size])
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "--budget" in done.stderr


@pytest.mark.parametrize(
    ("size", "value"), [("1.5g", 3 << 29), ("64MiB", 64 << 20), (None, 1 << 30)]
)
def test_sizes(tmp_path, size, value):
    record(["true"], tmp_path / "job.culprit", flags=["--budget", size] if size else [])
    assert meta(tmp_path / "job.culprit")["budget"] == value
