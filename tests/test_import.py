"""`culprit import`: logs, dumps and graphs, as they are printed and as they are pasted."""

import gzip
import json
import random
import re

import pytest

from harness import CUDNN_DIR, ON_EMULATED_GPU, REPO, culprit, report
from tests.importing import (
    entry_of,
    error_entry,
    frontend_graph,
    imported,
    logged_calls,
    real_log,
    torch_dump,
)
from tests.recorder import descriptors, record_real

FORWARD = "cudnnConvolutionForward"


def findings(trace, *command):
    return report(*command or ["explain"], trace)[1]["findings"]


def replay_on_emulator(trace):
    return report("replay", trace, *ON_EMULATED_GPU)[1]


@pytest.mark.parametrize("major", [7, 8, 9])
def test_a_real_log_gives_the_calls_that_were_made(major, tmp_path):
    trace, summary = imported(tmp_path, real_log(major))
    assert summary["gaps"] == []
    calls = {call["function"]: call for call in logged_calls(trace)}
    forward = calls[FORWARD]
    assert [forward["args"][name] for name in ("x", "w", "y", "beta")] == [
        *("0x7f0000000000", "0x7f0000100000", "0x7f0000200000", 0.5)
    ]
    assert (forward["status"], forward["pid"], forward["thread"]) == (None, 7, 8)
    assert "[2,4,5,9]" in forward["descriptors"]["y"]
    assert "[2,8,4,4]" in calls["cudnnPoolingForward"]["descriptors"]["y"]
    code, verdict = report("explain", trace)
    assert (code, verdict["findings"]) == (125, [])
    assert ["buffers" in text for text in verdict["unchecked"]] == [True]
    replayed = replay_on_emulator(trace)
    assert (replayed["findings"], replayed["unchecked"]) == ([], verdict["unchecked"])
    assert replayed["calls_replayed"] == summary["calls"] + summary["stand_in_calls"]


def test_the_next_command_can_be_pasted(tmp_path):
    (tmp_path / "log").write_text(entry_of(FORWARD))
    done = culprit("import", "log", "-o", "a trace", cwd=tmp_path)
    assert done.stdout.endswith("Next: culprit explain 'a trace'\n")


def test_every_view_says_that_the_data_is_a_stand_in(tmp_path):
    trace, _ = imported(tmp_path, entry_of("cudnnBackendExecute"))
    (call,) = logged_calls(trace)
    assert call["descriptors"]["executionPlan"] == "engine 0 for convolution forward"
    for command in ("show", "explain", "replay"):
        assert re.search("[Ii]mported.*stand-in", culprit(command, trace).stdout)
        assert report(command, trace)[1]["imported"] == "cuDNN's API log"


@pytest.mark.parametrize("status", ["BAD_PARAM", "NOT_SUPPORTED"])
def test_a_refusal_gets_the_rule_and_the_logs_reason(status, tmp_path):
    wrong = entry_of(FORWARD).replace("[2,4,5,9]", "[2,4,5,8]")
    inner = entry_of("cudnnBackendCreateDescriptor")
    trace, _ = imported(tmp_path, wrong + inner + error_entry(FORWARD, status, "a[i] -> b, c"))
    (finding,) = findings(trace)
    assert (finding["function"], finding["certainty"]) == (FORWARD, "proven")
    assert "output is 8, but the convolution gives 9" in finding["summary"]
    assert "cuDNN said: a[i] -> b, c" in finding["evidence"]


def test_a_failed_execution_blames_neither_buffers_nor_the_library(tmp_path):
    text = entry_of(FORWARD) + error_entry(FORWARD, "EXECUTION_FAILED", "launch")
    assert [each["kind"] for each in findings(imported(tmp_path, text)[0])] == ["call-failed"]


def test_a_traceback_under_a_harmless_call_does_not_blame_it(tmp_path):
    text = error_entry("cudnnGetConvolutionForwardAlgorithmMaxCount", "NOT_SUPPORTED", "why")
    (finding,) = findings(imported(tmp_path, text)[0])
    assert not finding["call"]
    assert "why" in finding["evidence"][0]


@pytest.mark.parametrize("version", ["7.6.5", "8.9.7", "9.19.0"])
def test_the_shared_logs(version, tmp_path):
    log = REPO.parent / f"shared/logs/cudnn-{version}.txt"
    if not log.exists():
        pytest.skip("there is no shared folder")
    trace, _ = imported(tmp_path, log.read_bytes())
    found = findings(trace, "replay", "--on", "cpu", "--cudnn", CUDNN_DIR)
    blamed = [each["function"] for each in found if each["kind"] == "bad-argument"]
    assert blamed == ["cudnnSetTensor4dDescriptor"]
    assert "no-driver" not in [each["kind"] for each in found]


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


PASTINGS = {
    "fenced": lambda text: f"It fails:\n```text\n{text}```\nAny idea?",
    "quoted": each_line(lambda line: f"> > {line}"),
    "flat": each_line(lambda line: " ".join(line.split())),
    "no marks": each_line(lambda line: re.sub("^[IiEe]! ", "│ ", line)),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-be"),
    "coloured": each_line(lambda line: f"\x1b[1;31m{line}\x1b[0m  "),
    "stamped": each_line(lambda line: f"2025-01-02T03:04:05.6789Z [rank13]: {line}"),
    "other ranks": each_line(lambda line: f"[rank1]: {line}\n[rank2]: epoch 3: loss=0.1"),
    "in a string": json.dumps,
}


@pytest.mark.parametrize("kind", ["log", "dump", "graph"])
def test_pasted_text_gives_the_same_trace(kind, tmp_path):
    def result(text):
        trace, summary = imported(tmp_path, text)
        gaps = [gap for gap in summary["gaps"] if "the rest of the reason" not in gap]
        return report("show", trace)[1]["calls"], len(gaps)

    pastings = dict(PASTINGS)
    if kind == "log":
        text = real_log(9) + error_entry("cudnnBackendExecute", "BAD_PARAM", "!x")
        pastings["wrapped"] = each_line(
            lambda line: f"{line[:60]}\n{line[60:]}" if "Reason" not in line else line
        )
        pastings["chatter"] = each_line(lambda line: f"{line}\n 45%|███  | 9/20 [00:01<00:02]")
    else:
        text = torch_dump() if kind == "dump" else frontend_graph(indent=4)
    expected = result(text)
    assert [name for name, paste in pastings.items() if result(paste(text)) != expected] == []


def test_a_wrapped_reason_is_joined_or_pointed_out(tmp_path):
    reason = "(" + "dimA[i] != expected_dimension_of_the_output || " * 3 + "stride < 1)"
    text = entry_of(FORWARD) + error_entry(FORWARD, "BAD_PARAM", reason)

    def wrapped(width):
        return each_line(lambda line: "\n".join(re.findall(f".{{1,{width}}}", line)))(text)

    trace, _ = imported(tmp_path, wrapped(61))
    assert f"cuDNN said: {reason}" in findings(trace)[0]["evidence"]
    _, summary = imported(tmp_path, wrapped(150))
    assert ["the rest of the reason" in gap for gap in summary["gaps"]] == [True]


def test_ranks_that_share_an_output_are_told_apart(tmp_path):
    texts = entry_of(FORWARD), entry_of(FORWARD).replace("Process=7", "Process=9")
    pairs = zip(*(text.splitlines() for text in texts), strict=True)
    trace, summary = imported(tmp_path, "".join(f"0: {a}\n1: {b}\n" for a, b in pairs))
    first, second = logged_calls(trace)
    assert (first["pid"], second["pid"], summary["gaps"]) == (7, 9, [])
    assert first["descriptors"] == second["descriptors"]


@pytest.mark.parametrize("function", [FORWARD, "cudnnBackendExecute"])
def test_what_is_cut_off_is_unknown(function, tmp_path):
    text = entry_of(function)
    (whole,) = logged_calls(imported(tmp_path, text)[0])
    cuts = random.Random(1).sample(range(text.index("\n"), text.index("i! Time")), 12)
    for cut in [*cuts, text.rindex("i!", 0, max(text.find("groupCount"), text.find("Uid=3")))]:
        trace, summary = imported(tmp_path, text[:cut])
        (call,) = logged_calls(trace)
        assert summary["gaps"][-1].startswith("line 1: ")
        assert call["descriptors"].items() <= whole["descriptors"].items()
        plain = {name: value for name, value in call["args"].items() if "Desc" not in name}
        assert plain.items() <= whole["args"].items()
        assert findings(trace) == []


def test_a_missing_middle_does_not_join_two_calls(tmp_path):
    start = entry_of(FORWARD).splitlines(keepends=True)[:9]
    end = entry_of("cudnnConvolutionBackwardData").splitlines(keepends=True)[9:]
    trace, summary = imported(tmp_path, "".join([*start, "[...]\n", *end]))
    (call,) = logged_calls(trace)
    assert set(call["args"]) == {"handle", "alpha", "xDesc", "x"}
    assert [gap.split(":")[0] for gap in summary["gaps"]] == ["line 1", "line 11"]


def test_a_dump_is_the_convolution_that_its_descriptors_give(tmp_path):
    ending = "Additional pointer addresses:\n grad_output: 0x7f0000300000\n"
    ending += " grad_weight: 0x7f0000400000\nBackward filter algorithm: 1\n"
    trace, _ = imported(tmp_path, torch_dump(ending))
    (call,) = logged_calls(trace)
    assert (call["function"], call["status"]) == (
        "cudnnConvolutionBackwardFilter",
        "CUDNN_STATUS_BAD_PARAM",
    )
    assert [call["args"][name][-6:] for name in ("x", "dy", "dw")] == ["000000", "300000", "400000"]
    assert [each["certainty"] for each in findings(trace)] == ["likely"]
    for ending, certainty in (("Forward algorithm: 1", "proven"), ("", "likely")):
        finding = findings(imported(tmp_path, torch_dump(ending, channels=6))[0])[0]
        assert (finding["kind"], finding["certainty"]) == ("bad-argument", certainty)
        assert "channels" in finding["summary"]


def test_a_graph_is_replayed_and_a_wrong_shape_is_named(tmp_path):
    trace, summary = imported(tmp_path, frontend_graph())
    replayed = replay_on_emulator(trace)
    assert (summary["gaps"], replayed["findings"], len(replayed["unchecked"])) == ([], [], 1)
    assert report("show", trace)[1]["calls"][-1]["function"] == "cudnnBackendExecute"
    assert findings(trace) == []
    finding = findings(imported(tmp_path, frontend_graph(side=5))[0])[0]
    assert (finding["kind"], finding["function"]) == ("bad-argument", "cudnnBackendFinalize")


def test_a_graph_in_another_order_with_a_value_that_is_not_known(tmp_path):
    graph = json.loads(frontend_graph().splitlines()[1].replace("RELU_FWD", "NEW_FWD"))
    trace, summary = imported(tmp_path, json.dumps(dict(reversed(graph.items()))))
    assert ["CUDNN_POINTWISE_NEW_FWD" in gap for gap in summary["gaps"]] == [True]
    assert findings(trace) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "holds no call"),
        (gzip.compress(b"log"), "compressed"),
        (b"\nRuntimeError: cuDNN error: CUDNN_STATUS_BAD_PARAM", "line 2: PyTorch's error has no"),
        (b"i!     n: type=int; val=2;", "line 1: the start of this entry is missing"),
        (frontend_graph()[:300].encode(), "line 2: the JSON graph is cut off"),
        (frontend_graph().replace('"OUT_0": "y"', '"OUT_0": "::Y"').encode(), "several results"),
    ],
    ids=["empty", "gzip", "no dump", "no header", "half a graph", "one name twice"],
)
def test_text_with_nothing_to_import_is_refused_with_the_cause(text, cause, tmp_path):
    (tmp_path / "log").write_bytes(text)
    done = culprit("import", tmp_path / "log", "-o", tmp_path / "trace")
    assert (done.returncode, (tmp_path / "trace").exists()) == (2, False)
    assert cause in done.stderr


def test_a_recording_can_read_cudnns_own_log(tmp_path):
    done, trace = record_real(tmp_path, descriptors(), "describe", flags=["--cudnn-log"])
    assert (done.returncode, list(tmp_path.iterdir())) == (0, [trace])
    calls = report("show", trace)[1]["calls"]
    assert len({call["call"] for call in calls}) == len(calls)
    seen, logged = (call for call in calls if call["function"].endswith("ForwardOutputDim"))
    assert (seen["tap"], logged["tap"]) == ("interpose", "log")
    assert (logged["descriptors"], logged["pid"]) == (seen["descriptors"], seen["pid"])
    code, verdict = report("explain", trace)
    assert (code, verdict["imported"]) == (125, None)
    assert ["stand-in" in text for text in verdict["unchecked"]] == [True]


def test_wild_numbers_and_lost_lines_break_nothing(tmp_path):
    generator = random.Random(2)
    wild = ["-1", "0", "2147483648", "9223372036854775807", "9" * 30, "", "[", "1," * 40]
    text = real_log(9) + torch_dump() + frontend_graph()

    def spoil(match):
        return generator.choice(wild) if generator.random() < 0.04 else match[0]

    for _ in range(15):
        trace, _ = imported(tmp_path, re.sub(r"\d+|\n.*val=", spoil, text))
        assert report("explain", trace)[0] in (1, 125)
