"""The reference's RNNs, attention and CTC, against PyTorch and the real libraries."""

import json
import sys

import pytest

from harness import EMULATOR_DIR, REPO, culprit, report, run
from libraries import check_job, check_larger_spaces, record_job, with_outputs
from tests.emulator import emulate
from tests.trace_records import blocks, encode, store_block
from tests.versions import library_folder

OLD_CALLS = ("ForwardInference", "ForwardTraining", "BackwardData", "BackwardWeights")


def explained(folder, job):
    done, trace = record_job(folder, job)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines(), trace, report("explain", trace)[1]


def assert_all_said(expected, texts):
    assert [words for words in expected if not any(words in text for text in texts)] == [], texts


def corrupted(trace):
    return with_outputs(trace, json.loads((trace.parent / "outputs.json").read_text()), "corrupted")


def summaries(verdict):
    return [f"{each['kind']}: {each['summary']}" for each in verdict["findings"]]


def test_rnns_agree_with_pytorch(tmp_path):
    trace = check_job(tmp_path, "rnn.seeded")
    check_larger_spaces(trace, "RNNForward", "RNNBackwardWeights_v8")
    shown = "fp64 bidirectional GRU, 3 layers, input 3, hidden 4, dropout 0.5"
    assert f"rnnDesc: {shown}" in culprit("show", trace).stdout


@pytest.mark.parametrize("major", [7, 8])
def test_the_old_interface_runs_on_the_emulator_and_is_unknown_on_replay(
    tmp_path, monkeypatch, major
):
    monkeypatch.setenv("CUDNN_MAJOR", str(major))
    unchecked = [f"cudnnRNN{name}" for name in OLD_CALLS]
    (tmp_path / f"libcudnn.so.{major}").symlink_to(EMULATOR_DIR / f"libcudnn-{major}.so.{major}")
    on_its_own_version = "--on", "gpu", "--driver", EMULATOR_DIR, "--cudnn", tmp_path
    trace = check_job(tmp_path, "rnn_old.seeded", unchecked=unchecked, on_gpu=on_its_own_version)
    check_larger_spaces(trace, "RNNBackwardData", "RNNBackwardDataEx", on_gpu=on_its_own_version)


def test_ctc_and_attention_run_on_the_emulator_and_are_unknown_on_replay(tmp_path):
    unchecked = "cudnnCTCLoss)", "CTCLoss_v8", "AttnForward", "BackwardData", "BackwardWeights"
    trace = check_job(tmp_path, "ctc_and_attention.healthy", unchecked=unchecked)
    check_larger_spaces(trace, "CTCLoss", "CTCLoss_v8", "MultiHeadAttnBackwardWeights")
    shown = ["attnDesc: fp32 attention, 2 heads, q 3, k 5, v 7", "ctcLossDesc: fp64 CTC on"]
    assert_all_said(shown, [culprit("show", trace).stdout])


def test_what_could_not_be_compared_is_not_called_clean(tmp_path):
    _, _, verdict = explained(tmp_path, "rnn.beyond_comparison")
    assert (verdict["verdict"], verdict["findings"]) == ("inconclusive", [])
    reasons = [
        "outgrows the results",
        "its weights, hx or cx are not",
        "its x, hx or y are not",
        "clipping",
    ]
    assert_all_said(reasons, verdict["unchecked"])


def test_long_and_deep_networks_are_compared(tmp_path):
    check_job(tmp_path, "rnn.long_and_deep")


def test_weights_that_the_library_placed_elsewhere_accuse_nobody(tmp_path):
    _, trace, _ = explained(tmp_path, "rnn.one_forward")
    trace = corrupted(trace)
    assert [each["kind"] for each in report("explain", trace)[1]["findings"]] == ["wrong-result"]
    calls = report("show", trace)[1]["calls"]
    address = int([call for call in calls if "mAddr" in call["args"]][1]["args"]["mAddr"], 0)
    for block, data in blocks(trace).items():
        store_block(trace, block, data.replace(encode(address), encode(address + 4)))
    verdict = report("explain", trace)[1]
    assert (verdict["verdict"], verdict["findings"]) == ("inconclusive", [])


def test_mistakes_with_rnns_are_named(tmp_path):
    refusals, _, verdict = explained(tmp_path, "rnn.mistakes")
    rules = [
        "yDesc has vectors of 3, but the network gives 4",
        "hDesc is [2,2,4], but must be [1,2,4]",
        "weightSpaceSize gives 575 bytes, but the network's weights take 576",
        "reserveSpaceSize is",
        "xDesc and yDesc have different sequence lengths",
    ]
    assert_all_said(rules, refusals)
    faults = [
        "out-of-bounds-read: cudnnRNNForward was given too small a buffer as hx",
        "too small a buffer as dweightSpace: weightSpaceSize needs 576 bytes, and 572",
        "dy and workSpace that overlap",
    ]
    assert_all_said(faults, summaries(verdict))


def test_mistakes_with_ctc_and_attention_are_named(tmp_path):
    refusals, _, verdict = explained(tmp_path, "ctc_and_attention.mistakes")
    rules = [
        "labels[2] is 4, but probsDesc has 4 classes",
        "inputLengths[0] is 7, but probsDesc has 6 steps",
        "labelLengths must point to 2 numbers in the host's memory",
        "loWinIdx and hiWinIdx must point to the host's memory",
        "kDesc and vDesc differ in their length",
    ]
    assert_all_said(rules, refusals)
    faults = ["as labels: labelLengths needs 12 bytes", "as costs", "as devSeqLengthsKV"]
    assert_all_said(faults, summaries(verdict))


def test_huge_networks_are_judged_without_being_run(tmp_path):
    _, trace = record_job(tmp_path, "rnn.huge")
    code, verdict = report("explain", trace)
    assert (code, verdict["findings"][0]["kind"][:13]) == (1, "out-of-bounds")


@pytest.mark.parametrize("major", [7, 8, 9])
def test_descriptors_and_weight_layouts_are_the_real_cudnns(major):
    argv = sys.executable, "-B", REPO / "tests/libraries/sequence_descriptors.py"
    real = run(*argv, env={"CUDNN_MAJOR": major, "LD_LIBRARY_PATH": library_folder(major)})
    stand_in = emulate(*argv, env={"CUDNN_MAJOR": major, "ASAN_OPTIONS": "detect_leaks=0"})
    assert real.returncode == stand_in.returncode == 0, real.stderr + stand_in.stderr
    assert all(real.stdout.count(status) > 50 for status in ("BAD_PARAM", "NOT_SUPPORTED"))
    pairs = zip(real.stdout.splitlines(), stand_in.stdout.splitlines(), strict=False)
    assert [pair for pair in pairs if pair[0] != pair[1]][:5] == []
    assert real.stdout == stand_in.stdout
