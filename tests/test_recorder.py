"""The probe and the collector: what they keep, and that the job never suffers from them."""

import os
import platform
import signal
from collections import Counter

import pytest

from harness import CULPRIT, HANG_SECONDS, compile_c, compile_job, record, report, start
from tests.faults import children_of
from tests.recorder import HERE, calls, descriptors, record_real, record_scene, rows, scenes, shown
from tests.waiting import await_end, await_that

SET = "cudnnSetTensor4dDescriptor"
MORE_THAN_A_RING = 120_000


def test_sigkill_loses_no_call(tmp_path):
    done, trace = record_real(tmp_path, descriptors(), "sigkill", MORE_THAN_A_RING)
    assert done.returncode == 128 + signal.SIGKILL
    assert [call["args"]["n"] for call in calls(trace, SET)] == list(range(1, MORE_THAN_A_RING + 1))


def test_sigkill_keeps_the_call_that_it_interrupted(tmp_path):
    done, trace = record_scene(tmp_path, "killed_in_a_call")
    last = calls(trace)[-1]
    assert (done.returncode, last["function"], last["status"]) == (
        137,
        "cudaDeviceSynchronize",
        None,
    )
    assert report("explain", trace)[0] == 125


def test_threads_share_one_order(tmp_path):
    _, trace = record_real(tmp_path, descriptors(), "threads", 2000)
    listed = calls(trace)
    assert [call["call"] for call in listed] == list(range(1, 1 + 4 * 2001 + 1))
    by_thread = {}
    for call in listed:
        if call["function"] == SET:
            by_thread.setdefault(call["thread"], []).append(call["args"]["n"])
    assert list(by_thread.values()) == [list(range(1, 2001))] * 4


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has the short way")
def test_every_thread_finds_the_setters_short_way(tmp_path):
    _, trace = record_real(tmp_path, descriptors(), "threads", 2000)
    setters = calls(trace, SET)
    untimed = Counter(call["thread"] for call in setters if call["start_ns"] == call["end_ns"])
    assert len(untimed) == 4 and min(untimed.values()) > 1900


def test_forked_and_executed_processes_are_in_one_trace(tmp_path):
    script = f"{descriptors()} fork 50 && exec {descriptors()} fork 50"
    done, trace = record_real(tmp_path, "sh", "-c", script)
    assert done.returncode == 0
    pids = [call["pid"] for call in calls(trace, SET)]
    assert sorted(pids.count(pid) for pid in set(pids)) == [50] * 4
    assert report("explain", trace)[0] == 0


def test_a_repeated_setter_keeps_its_failure_its_errno_and_a_childs_calls(tmp_path):
    done, trace = record_real(tmp_path, descriptors(), "late", 3000)
    assert (done.returncode, done.stdout) == (0, "1 1\n")
    by_pid = {}
    for call in calls(trace, SET):
        by_pid.setdefault(call["pid"], []).append((call["args"]["n"], call["status"]))
    good = [(n, "CUDNN_STATUS_SUCCESS") for n in range(1, 3001)]
    assert list(by_pid.values()) == [[*good, (-1, "CUDNN_STATUS_BAD_PARAM"), *good], good]


class Paused:
    """A recording whose job waits twice for the test."""

    def __init__(self, trace, repeats):
        command = [CULPRIT, "record", "-o", trace, "--", descriptors(), "pause", repeats]
        self.record = start(*command, env={"CULPRIT_PATIENCE_MS": 100})
        assert self.record.stdout.readline() == "waiting\n"
        (self.collector,) = (pid for pid in children_of(self.record.pid) if os.getsid(pid) == pid)

    def step(self):
        self.record.stdin.write("\n")
        self.record.stdin.flush()
        return self.record.stdout.readline()

    def finish(self):
        _, errors = self.record.communicate(timeout=HANG_SECONDS)
        return self.record.returncode, errors


def test_a_stalled_collector_costs_calls_but_not_the_job(tmp_path):
    trace = tmp_path / "t"
    paused = Paused(trace, MORE_THAN_A_RING)
    os.kill(paused.collector, signal.SIGSTOP)
    try:
        assert [paused.step(), paused.step()] == ["waiting\n", "done\n"]
    finally:
        os.kill(paused.collector, signal.SIGCONT)
    code, errors = paused.finish()
    listing = shown(trace)
    assert (code, "dropped" in errors) == (7, True)
    assert listing["call_count"] + listing["dropped"] == 1 + MORE_THAN_A_RING + 3 + 1
    assert listing["calls"][-1]["function"] == "cudnnDestroyTensorDescriptor"
    assert report("explain", trace)[0] == 125


def test_the_job_outlives_its_collector(tmp_path):
    trace = tmp_path / "t"
    paused = Paused(trace, MORE_THAN_A_RING)
    os.kill(paused.collector, signal.SIGKILL)
    assert [paused.step(), paused.step()] == ["waiting\n", "done\n"]
    code, errors = paused.finish()
    assert (code, "the collector died" in errors) == (7, True)
    assert shown(trace)["complete"] is False
    assert report("explain", trace)[0] == 125


def test_the_collector_outlives_record(tmp_path):
    trace = tmp_path / "t"
    paused = Paused(trace, 10)
    paused.record.kill()
    assert [paused.step(), paused.step()] == ["waiting\n", "done\n"]
    paused.finish()
    await_end(paused.collector)
    listing = shown(trace)
    assert (listing["complete"], listing["call_count"]) == (True, 1 + 10 + 3 + 1)


def test_a_trace_opens_while_it_is_being_written(tmp_path):
    trace = tmp_path / "t"
    paused = Paused(trace, 10)
    paused.step()
    await_that(lambda: shown(trace)["call_count"] == 11)
    listing = shown(trace)
    assert (listing["complete"], len(listing["calls"])) == (False, 11)
    paused.record.terminate()
    paused.record.wait(timeout=HANG_SECONDS)
    assert paused.finish()[0] == 128 + signal.SIGTERM
    assert shown(trace)["complete"] is True


def test_a_library_with_much_static_tls_still_loads(tmp_path):
    source = '__thread char big[70000] __attribute__((tls_model("initial-exec")));\n'
    library = compile_c(source + "char *use(void) { return big; }\n", "-shared", "-fPIC")
    program = descriptors("-Wl,--no-as-needed", library)
    done, trace = record_real(tmp_path, program, "describe")
    assert (done.returncode, len(calls(trace))) == (0, 9)


def test_both_taps_record_a_call_once_and_cupti_adds_its_children(tmp_path):
    _, trace = record_scene(tmp_path, "healthy")
    listed = shown(trace)["calls"]
    own = [call for call in listed if call["parent"] is None]
    assert [call["function"] for call in own] == [
        *["cudaMalloc"] * 2,
        *["cudaLaunchKernel"] * 2,
        "cudaDeviceSynchronize",
    ]
    children = [call for call in listed if call["parent"] == own[3]["call"]]
    assert (children[-1]["function"], children[-1]["depth"]) == ("cuLaunchKernel", 1)
    assert (own[3]["tap"], children[-1]["tap"]) == ("interpose", "cupti")
    pointers = [int(call["args"]["devPtr"], 16).to_bytes(8, "little") for call in own[:2]]
    assert own[3]["args"]["parameters"] == b"".join(pointers).hex()
    assert own[3]["args"]["kernel"] == "scatter(int*, int const*)"


def test_the_devices_are_in_the_trace(tmp_path):
    for taps in ("", ",taps=cupti"):
        _, trace = record_scene(tmp_path, "healthy", f"cpu:t4,count=2,memory=2G{taps}")
        assert rows(trace, "SELECT ordinal, sm, memory FROM devices") == [
            (0, 75, 2 << 30),
            (1, 75, 2 << 30),
        ]


def test_interposition_stands_in_when_a_profiler_has_cupti(tmp_path):
    _, trace = record_scene(tmp_path, "fault_among_launches", "cpu:rtx5090,cupti=taken")
    assert shown(trace)["processes"][0]["environment"]["cupti"] == "taken by another tool"
    assert report("explain", trace)[1]["findings"][0]["certainty"] == "proven"


def suspect_shapes(trace):
    """The suspects' block widths, by which the scenes tell their launches apart."""
    launches = [call for call in shown(trace)["calls"] if "blockDim" in call["args"]]
    widths = {call["parent"] or call["call"]: call["args"]["blockDim"][0] for call in launches}
    return [widths[number] for (number,) in rows(trace, "SELECT call FROM suspects ORDER BY call")]


@pytest.mark.parametrize(
    ("scene", "device", "flags", "expected"),
    [
        ("fault_among_launches", "cpu", [], [64, 3]),
        ("fault_among_launches", "cpu:rtx5090,taps=cupti", [], [2, 64, 3]),
        ("fault_among_launches", "cpu", ["--exact"], [64]),
        ("fault_among_launches", "cpu:rtx5090,taps=cupti", ["--exact"], [64]),
        ("fault_after_event", "cpu:rtx5090,taps=cupti", [], [64]),
    ],
)
def test_suspects_are_the_launches_not_known_to_have_finished(
    scene, device, flags, expected, tmp_path
):
    _, trace = record_scene(tmp_path, scene, device, flags)
    assert suspect_shapes(trace) == expected
    assert rows(trace, "SELECT device_error FROM failures") == [("CUDA_ERROR_ILLEGAL_ADDRESS",)]


def test_without_marks_a_finished_launch_stays_a_suspect_and_the_fault_is_still_proven(tmp_path):
    _, trace = record_scene(tmp_path, "fault_among_launches", env={"CULPRIT_WITHOUT": "marks"})
    assert suspect_shapes(trace) == [2, 64, 3]
    assert report("explain", trace)[1]["findings"][0]["certainty"] == "proven"


@pytest.mark.parametrize("device", ["cpu", "cpu:rtx5090,taps=cupti"])
def test_pinned_input_is_saved_in_stream_order(device, tmp_path):
    _, trace = record_scene(tmp_path, "changed_pinned_input", device)
    finding = report("explain", trace)[1]["findings"][0]
    assert (finding["certainty"], finding["source_element"]) == ("proven", 11)


@pytest.mark.parametrize("device", ["cpu", "cpu:rtx5090,taps=cupti"])
def test_exact_snapshots_match_the_replay(device, tmp_path):
    done, trace = record_scene(tmp_path, "healthy", device, ["--exact"])
    assert "refused" not in done.stderr
    verdict = report("explain", trace)[1]
    # One buffer is known after the first launch, and both after the second.
    assert (verdict["snapshot_bytes_compared"], verdict["snapshot_bytes_differing"]) == (768, 0)
    # Of four saved buffers, the indices are there twice; the other chunk is the module.
    assert rows(trace, "SELECT count(*) FROM payloads") == [(5,)]
    assert rows(trace, "SELECT count(*) FROM chunks") == [(4,)]


def test_snapshots_give_up_when_a_callback_blocks_the_driver(tmp_path):
    device = "cpu:rtx5090,taps=cupti,callbacks=exclusive"
    env = {"CULPRIT_PATIENCE_MS": "1000"}
    done, trace = record_scene(tmp_path, "healthy", device, ["--exact"], env=env)
    code, verdict = report("explain", trace)
    assert (done.returncode, code, verdict["snapshot_bytes_compared"]) == (0, 0, 0)
    assert any("snapshots were not taken" in note for note in verdict["notes"])


@pytest.mark.parametrize("flags", [[], ["--exact"]], ids=["default", "exact"])
def test_the_last_error_a_capture_and_a_reset_are_undisturbed(flags, tmp_path):
    assert record_scene(tmp_path, "last_error", flags=flags)[0].stdout in ("1 0\n", "9 0\n")
    done, trace = record_scene(tmp_path, "capture", flags=flags)
    assert (done.stdout, report("explain", trace)[0]) == ("0\n", 0)
    done, trace = record_scene(tmp_path, "reset", flags=flags)
    assert (done.returncode, report("explain", trace)[0]) == (0, 0)


def test_only_launched_modules_are_stored(tmp_path):
    idle = compile_job("__global__ void idle(int *p)\n{ *p = 1; }\n", "-c")
    trace = tmp_path / "t"
    record([compile_job(HERE / "scenes.cu", idle, "-lcudnn"), "healthy"], trace)
    assert rows(trace, "SELECT count(*) FROM modules") == [(1,)]
    record([scenes(), "long_copy"], trace)
    assert rows(trace, "SELECT count(*) FROM modules") == [(0,)]


def test_a_driver_entry_point_is_seen_or_said_to_be_unseen(tmp_path):
    _, trace = record_scene(tmp_path, "entry_point")
    assert report("explain", trace)[0] == 0
    _, trace = record_scene(tmp_path, "entry_point", flags=["--taps", "interpose"])
    code, verdict = report("explain", trace)
    assert (code, "only CUPTI sees" in verdict["unchecked"][0]) == (125, True)
