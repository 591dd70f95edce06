"""What `diff` counts as a difference between two runs, and what it does not."""

import shutil

import pytest

from harness import culprit, report
from tests.pytorch import record_script
from tests.recorder import calls, rows
from tests.reported import record_case


def compared(folder, case, profiles=("t4", "t4")):
    working = record_case(folder, case, "healthy", profiles[0])[1]
    failing = record_case(folder, case, "faulty", profiles[1])[1]
    for trace in (working, failing):
        rows(trace, "DELETE FROM meta WHERE name = 'command'")
    return working, failing, *report("diff", working, failing)


def by_name(differences):
    return {each["name"]: (each["working"], each["failing"]) for each in differences}


@pytest.mark.parametrize("case", ["plain", "two_workers"])
def test_addresses_handles_threads_and_timing_are_no_differences(case, tmp_path):
    working, failing, code, result = compared(tmp_path, case)
    assert (code, result["same"]) == (0, True), result
    assert "The calls are the same." in culprit("diff", working, failing).stdout


def test_the_time_of_attaching_is_no_difference(tmp_path):
    traces = compared(tmp_path, "plain")[:2]
    for nanoseconds, trace in enumerate(traces, 1):
        rows(trace, "INSERT INTO meta VALUES ('attached', ?)", nanoseconds)
    assert report("diff", *traces)[1]["environment"] == []


def test_the_most_suspicious_difference_comes_first(tmp_path):
    working, failing, _, _ = compared(tmp_path, "plain", ("a100", "t4,driver=440.33"))
    rows(failing, "UPDATE meta SET value = 'elsewhere' WHERE name = 'host'")
    rows(failing, "INSERT INTO environment VALUES (1, 'a_later_fact', 'new')")
    for trace, folder in ((working, "/a"), (failing, "/b")):
        for library in ("libz.so.1", "libcudnn_ops.so.9"):
            path = f"{folder}/{library}"
            sql = "INSERT INTO libraries (pid, path, loaded, real_path) VALUES (1, ?, 1, ?)"
            rows(trace, sql, path, path)
    code, result = report("diff", working, failing)
    found = by_name(result["environment"])
    assert (code, found["driver_version"]) == (1, ("CUDA 13.0", "CUDA 10.2"))
    assert found["a_later_fact"] == (None, "new")
    order = ["driver_version", "libcudnn_ops.so path", "a_later_fact", "host", "libz.so path"]
    assert [name for name in found if name in order] == order
    assert by_name(result["call"]["differences"]) == {
        "status": ("cudaSuccess", "cudaErrorInsufficientDriver")
    }


def test_builds_and_variables_are_compared(tmp_path):
    traces = compared(tmp_path, "plain")[:2]
    for trace, code, version in zip(traces, ("sm_75 sm_80", "sm_80"), ("1", "2"), strict=True):
        sql = "INSERT INTO files (path, architectures, package) VALUES (?, ?, ?)"
        rows(trace, sql, f"/{version}/libtorch_cuda.so", code, f"pip torch {version}")
    rows(traces[1], "REPLACE INTO settings VALUES (1, 'CUDA_VISIBLE_DEVICES', '')")
    found = by_name(report("diff", *traces)[1]["environment"])
    assert list(found.items()) == [
        ("libtorch_cuda.so architectures", ("sm_75 sm_80", "sm_80")),
        ("CUDA_VISIBLE_DEVICES", (None, "(empty)")),
        ("libtorch_cuda.so package", ("pip torch 1", "pip torch 2")),
    ]
    rows(traces[0], "DROP TABLE files")
    assert report("diff", *traces)[0] == 1, "an older trace lacks that table"


def test_another_card_is_named_though_the_calls_are_the_same(tmp_path):
    result = compared(tmp_path, "plain", ("a100", "t4,layout=packed"))[3]
    assert by_name(result["environment"][:1]) == {"card architecture": ("sm_80", "sm_75")}
    assert (result["call"], result["upload"]) == (None, None)


@pytest.mark.parametrize(
    ("case", "function", "name", "values"),
    [
        ("batch_norm", "cudnnSetTensor4dDescriptor", "n", ("65535", "65536")),
        (
            "empty_sequence",
            "cudnnSetRNNDataDescriptor",
            "seqLengthArray",
            ("[5, 3, 1]", "[5, 3, 0]"),
        ),
        ("other_count", "cudaLaunchKernel", "kernel argument 3", ("16", "12")),
    ],
)
def test_the_first_call_that_differs_is_named(case, function, name, values, tmp_path):
    working, failing, code, result = compared(tmp_path, case)
    assert (code, result["environment"], result["call"]["failing"]["function"]) == (1, [], function)
    assert by_name(result["call"]["differences"])[name] == values
    assert f"{name}: {values[0]} -> {values[1]}" in culprit("diff", working, failing).stdout


def test_other_data_is_shown_beside_the_call_that_failed_from_it(tmp_path):
    _, failing, _, result = compared(tmp_path, "bad_index")
    assert result["call"]["failing"]["function"] == "cudnnCreate"
    assert result["upload"]["failing"]["call"] == calls(failing, "cudaMemcpy")[0]["call"]
    assert result["upload"]["offset"] == 2 * 4


@pytest.mark.pytorch
def test_two_runs_of_a_pytorch_job_make_the_same_calls(tmp_path):
    traces = []
    for name in "ab":
        (tmp_path / name).mkdir()
        traces.append(record_script(tmp_path / name, "faults.py", "backward,streams", "healthy")[1])
    result = report("diff", *traces)[1]
    assert (result["call"], len(calls(traces[0])) > 100) == (None, True)


def test_ranks_are_compared_with_their_like(tmp_path):
    result = compared(tmp_path, "ranks", ["t4,count=4"] * 2)[3]
    assert by_name(result["call"]["differences"]) == {"device": ("1", "0")}


def test_bad_input_is_refused(tmp_path):
    _, trace = record_case(tmp_path, "bad_index", "healthy")
    damaged = shutil.copy(trace, tmp_path / "damaged")
    rows(damaged, "UPDATE chunks SET data = x'00'")
    for words, cause in (
        ([trace], "two traces"),
        ([trace, tmp_path / "absent"], "absent"),
        ([trace, damaged], "damaged"),
    ):
        done = culprit("diff", *words)
        assert (done.returncode, cause in done.stderr) == (2, True)
