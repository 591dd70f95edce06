"""Replay on a card that lacks the job's algorithm or engine, or needs more room for it."""

import pytest

from harness import EMULATOR_DIR, ON_EMULATED_GPU, compile_c, culprit, record, report
from libraries import record_job
from tests.versions import HERE

WORK = ("ConvolutionForward", "ConvolutionBackwardData", "ConvolutionBackwardFilter", "LtMatmul")


def replay(trace, profile, on_gpu=ON_EMULATED_GPU):
    return report("replay", trace, *on_gpu, env={"CULPRIT_EMULATOR": profile})


def changes(verdict, kind):
    listed = (each for each in verdict["substitutions"] if each["kind"] == kind)
    return [(each["recorded"], each["replayed"]) for each in listed]


def assert_same_results(code, verdict):
    """The emulator's algorithms agree bit for bit, so a substitute that did its work shows so."""
    assert (code, verdict["snapshot_bytes_compared"] > 0) == (0, True), verdict
    assert verdict["snapshot_bytes_differing"] + verdict["substituted_bytes_differing"] == 0


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    done, trace = record_job(
        tmp_path_factory.mktemp("plain"), "choices.use", 0, device="cpu:lacks=2"
    )
    assert done.returncode == 0, done.stderr
    return trace


@pytest.mark.parametrize("profile", ["lacks=2", "t4", "lacks=1,spaces=doubled"])
def test_nothing_changes_while_the_recorded_algorithm_will_do(profile, plain):
    code, verdict = replay(plain, profile)
    assert_same_results(code, verdict)
    assert (verdict["substitutions"], verdict["cudnn"]["differences"]) == ([], [])


def test_a_missing_algorithm_gives_way_to_one_with_a_workspace(plain):
    code, verdict = replay(plain, "lacks=0")
    assert_same_results(code, verdict)
    assert changes(verdict, "algorithm") == [
        tuple(f"CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_{name}GEMM" for name in ("", "PRECOMP_")),
        ("CUDNN_CONVOLUTION_BWD_DATA_ALGO_0", "CUDNN_CONVOLUTION_BWD_DATA_ALGO_1"),
        ("CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0", "CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1"),
        ("algorithm 0", "algorithm 1"),
    ]
    assert changes(verdict, "workspace") == [("0 bytes", "144 bytes")] * 3 + [
        ("0 bytes", "64 bytes")
    ]
    text = culprit("replay", plain, *ON_EMULATED_GPU, env={"CULPRIT_EMULATOR": "lacks=0"}).stdout
    assert "algorithm 0 is not available here, so the replay used algorithm 1" in text


def test_with_no_algorithm_left_the_job_is_not_blamed(plain):
    code, verdict = replay(plain, ",".join(f"lacks={number}" for number in range(8)))
    assert (code, verdict["findings"], verdict["substitutions"]) == (125, [], [])
    for function, text in zip(WORK, verdict["unchecked"], strict=True):
        assert function in text
        assert "does not support it here" in text


def test_a_persistent_rnn_gives_way_to_the_standard_one(tmp_path):
    _, trace = record_job(tmp_path, "rnn.persistent")
    assert replay(trace, "t4")[1]["substitutions"] == []
    code, verdict = replay(trace, "lacks=1")
    assert (code, verdict["snapshot_bytes_differing"]) == (0, 0)
    # Only the job's reserve space is left unwritten, by the two passes that fill it.
    [forward] = report("show", trace, "--function", "cudnnRNNForward")[1]["calls"]
    assert verdict["substituted_bytes_differing"] < 2 * forward["args"]["reserveSpaceSize"]
    swap = "CUDNN_RNN_ALGO_PERSIST_STATIC", "CUDNN_RNN_ALGO_STANDARD"
    assert changes(verdict, "algorithm") == [swap] * 3


def test_an_algorithm_that_needs_more_room_is_kept(tmp_path):
    _, trace = record_job(tmp_path, "choices.use", 1)
    code, verdict = replay(trace, "spaces=doubled")
    assert (code, changes(verdict, "algorithm"), verdict["snapshot_bytes_differing"]) == (0, [], 0)
    assert changes(verdict, "workspace") == [("144 bytes", "288 bytes")] * 3 + [
        ("64 bytes", "128 bytes")
    ]


def test_the_jobs_own_mistake_is_not_mended(tmp_path):
    _, trace = record_job(tmp_path, "choices.give_too_little")
    code, verdict = replay(trace, "")
    assert (code, verdict["findings"][0]["kind"], verdict["substitutions"]) == (
        1,
        "bad-argument",
        [],
    )


def plan_on(profile, folder):
    program = compile_c(HERE / "plans.c", "-w", "-lcudnn", "-lcudart")
    done = record(program, folder / "plans.culprit", f"cpu:{profile}", ["--exact"])
    assert done.returncode == 0, done.stderr
    return folder / "plans.culprit"


def test_a_plan_keeps_its_engine_whatever_the_heuristics_prefer(tmp_path):
    trace = plan_on("lacks=1", tmp_path)
    code, verdict = replay(trace, "t4")
    assert_same_results(code, verdict)
    assert verdict["substitutions"] == []

    code, verdict = replay(trace, "lacks=0")
    assert_same_results(code, verdict)
    assert changes(verdict, "engine") == [("engine 0", "engine 1")]
    assert [(each["function"], each["count"]) for each in verdict["substitutions"]] == [
        ("cudnnBackendExecute", 2)
    ] * 2


def test_only_the_plans_that_ran_count(tmp_path):
    trace = plan_on("t4", tmp_path)
    code, verdict = replay(trace, "lacks=0")
    assert_same_results(code, verdict)
    assert verdict["substitutions"] == []

    code, verdict = replay(trace, "spaces=doubled")
    assert (code, changes(verdict, "workspace")) == (0, [("2304 bytes", "4608 bytes")])

    code, verdict = replay(trace, "lacks=0,lacks=1")
    assert (code, verdict["findings"]) == (125, [])
    assert "has no engine for this graph" in verdict["unchecked"][0]

    (tmp_path / "libcudnn.so.8").symlink_to(EMULATOR_DIR / "libcudnn-8.so.8")
    code, verdict = replay(trace, "lacks=1", (*ON_EMULATED_GPU[:-1], tmp_path))
    assert (code, changes(verdict, "engine")) == (0, [("engine 1", "engine 0")])
