"""`explain` does the likely work first and minds the time; `replay --dump` gives any tensor."""

import os
import pty
import subprocess

import numpy as np
import pytest

from harness import CULPRIT, ON_EMULATED_GPU, culprit, report
from tests.recorder import calls, rows
from tests.reducing import launches, record_case, record_endless

slow = pytest.mark.slow


def dumped(trace, *options, code=0, **run_options):
    path = trace.with_suffix(".npy")
    done = report("replay", trace, "--on", "cpu", *options, "-o", path, **run_options)
    assert done[0] == code, done
    return np.load(path), done[1]


def test_the_cause_is_found_past_a_kernel_that_would_take_days(tmp_path):
    trace = record_endless(tmp_path, 0)
    done = culprit("explain", trace, "--timeout", 2, "--progress")
    assert done.returncode == 1
    assert done.stdout.startswith("Cause: out-of-bounds-read (proven)")
    assert f"computed by call {launches(trace, 'make_index')[0]}" in done.stdout
    assert "kernel spin was still running when time ran out" in done.stdout
    first = launches(trace, "gather")[0]
    assert f"not reached: call {first} (kernel gather), and " in done.stdout
    assert done.stderr.index("suspects depend on") < done.stderr.index("found the cause")


@slow
def test_once_the_cause_is_found_the_rest_gets_only_a_moment(tmp_path):
    code, verdict = report("explain", record_endless(tmp_path, 0))
    assert code == 1
    assert any("as the cause was found without them" in text for text in verdict["unchecked"])


@pytest.mark.parametrize(
    ("variant", "command"),
    [(1, ["explain"]), pytest.param(2, ["replay", "--on", "cpu"], marks=slow)],
)
def test_what_time_did_not_allow_is_listed_and_never_proven_or_clean(variant, command, tmp_path):
    trace = record_endless(tmp_path, variant)
    if variant == 1:
        assert culprit(*command, trace, "--timeout", 0).returncode == 2
    _, verdict = report(*command, trace, "--timeout", 1)
    assert verdict["verdict"] != "clean"
    assert "proven" not in [finding["certainty"] for finding in verdict["findings"]]
    (rest,) = verdict["not_reached"]
    assert rest["first_call"] <= launches(trace, "gather")[0] <= rest["last_call"]
    assert any("the time ran out" in text for text in verdict["unchecked"])


def test_export_honours_the_time_limit(tmp_path):
    page = tmp_path / "page.html"
    done = culprit("export", record_endless(tmp_path, 1), "--to=html", "-o", page, "--timeout=1")
    assert done.returncode == 0, done.stderr
    assert "the time ran out" in page.read_text()


def test_progress_is_shown_on_a_terminal_and_wiped(tmp_path):
    trace = record_endless(tmp_path, 2)
    ours, theirs = pty.openpty()
    command = [CULPRIT, "explain", trace, "--timeout", "1", "--json"]
    env = {**os.environ, "TERM": "xterm"}
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, env=env, timeout=120)
    shown = os.read(ours, 1 << 16)
    os.close(theirs)
    os.close(ours)
    assert done.returncode == 125
    assert done.stdout.startswith(b"{")
    assert b"replaying all the calls, " in shown
    assert shown.endswith(b"\r\033[K")
    assert culprit("explain", record_case(tmp_path, "spinning", 2)[1]).stderr == ""


@pytest.mark.parametrize("seeds", [range(3, 8), pytest.param(range(8, 150), marks=slow)])
def test_a_slice_gives_what_the_host_computed(seeds, tmp_path):
    left_out = 0
    for seed in seeds:
        done, trace = record_case(tmp_path, "random", seed)
        (poke,) = launches(trace, "poke")
        guilty = calls(trace, "cudaGraphLaunch")[-1]["call"] if seed % 8 >= 6 else poke
        point = ("--before", poke) if guilty == poke else ("--until", guilty)
        for buffer, name in ((f"{poke}:arg2", "index.bin"), ("bias", "bias.bin")):
            values, summary = dumped(trace, *point, "--dump", buffer, "--dtype", "int32")
            assert values.tolist() == np.fromfile(tmp_path / name, np.int32).tolist(), seed
            left_out += len(calls(trace, "cudaLaunchKernel")) - 1 - summary["kernels_run"]
        (finding,) = report("explain", trace)[1]["findings"]
        assert (finding["call"], finding["offset"]) == (guilty, int(done.stdout))
    assert left_out > 0


@pytest.mark.parametrize("device", [(), ON_EMULATED_GPU])
def test_a_descriptor_gives_a_tensor_its_type_and_shape(device, tmp_path):
    trace = record_case(tmp_path, "convolution")[1]
    x = np.fromfile(tmp_path / "x.bin", np.float16).reshape(2, 3, 5, 4)
    w = np.fromfile(tmp_path / "w.bin", np.float16).reshape(2, 3, 2, 2)
    windows = np.lib.stride_tricks.sliding_window_view(x, (2, 2), (2, 3))
    call = calls(trace, "cudnnConvolutionForward")[0]["call"]
    last = calls(trace)[-1]["call"]
    y, summary = dumped(trace, *device, "--until", last, "--dump", f"{call}:y")
    assert (y.dtype, summary["device"]) == (np.float16, "gpu" if device else "cpu")
    assert np.array_equal(y, np.einsum("nchwij,kcij->nkhw", windows, w))
    assert np.array_equal(dumped(trace, *device, "--before", call, "--dump", "x")[0], x)
    address = hex(summary["address"])
    view = ("--dtype", "float16", "--shape", "1,2")
    assert dumped(trace, *device, "--until", call, "--dump", address, *view)[0].tolist() == [
        y[0, :, 0, 0].tolist()
    ]


def test_unknown_bytes_are_named(tmp_path):
    trace = record_case(tmp_path, "convolution")[1]
    call = calls(trace, "cudnnConvolutionForward")[0]["call"]
    mask = tmp_path / "mask.npy"
    options = ("--dump", 1, "--dtype", "float16", "--mask", mask)
    values, summary = dumped(trace, "--until", call, *options, code=125)
    padding = np.tile([False, False, True, True], 24)
    assert np.array_equal(np.load(mask), padding)
    assert not values[padding].any()
    assert summary["unknown"][0] == {"offset": 4, "bytes": 4}
    assert summary["unknown_bytes"] == 2 * padding.sum()
    rows(trace, "DELETE FROM payloads")
    assert dumped(trace, "--until", call, "--dump", "y", code=125)[1]["unknown_bytes"] == 96


def test_a_replay_stops_at_the_call(tmp_path):
    trace = record_case(tmp_path, "spinning")[1]
    guilty = launches(trace, "gather")[-1]
    for device in (("--on", "cpu"), ON_EMULATED_GPU):
        code, verdict = report("replay", trace, *device, "--before", guilty)
        assert (code, verdict["kernels_run"]) == (0, 5)
        code, verdict = report("replay", trace, *device, "--until", guilty)
        assert (code, verdict["findings"][0]["call"]) == (1, guilty)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--until 9999 --dump y", "has no call 9999"),
        ("--until 9999", "has no call 9999"),
        ("--until CALL --dump z", "no buffer named z; it has x, w, y"),
        ("--until CALL --dump 0x10", "in no live buffer"),
        ("--until 1 --dump CALL:x", "not allocated at that point"),
        ("--until CALL --dump y --shape 99999", "takes 199998 bytes, and 192 are there"),
        ("--until CALL --dump y --shape 3,0", "--shape takes"),
        ("--until CALL --dump y --dtype complex", "--dtype takes"),
        ("--until CALL --dump y -o TRACE", "it is the input"),
        ("--dump y", "--until CALL"),
    ],
)
def test_a_wrong_request_is_refused_and_writes_nothing(options, words, tmp_path):
    trace = record_case(tmp_path, "convolution")[1]
    call = calls(trace, "cudnnConvolutionForward")[0]["call"]
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    given = options.replace("CALL", str(call)).replace("TRACE", str(trace)).split()
    output = ["-o", tmp_path / "x.npy"] if "--dump" in given else []
    done = culprit("replay", trace, "--on", "cpu", *output, *given)
    assert done.returncode == 2
    assert words in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
