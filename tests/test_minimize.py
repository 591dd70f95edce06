"""`minimize` writes a small trace with the same finding."""

import json
import signal
import subprocess
import time

import pytest

from harness import (
    CULPRIT,
    EMULATED_LIBRARIES,
    ON_EMULATED_GPU,
    compile_job,
    culprit,
    record,
    report,
)
from tests import importing, libraries, reported
from tests.jobs.manifest import FEATURE_JOBS, JOBS
from tests.pytorch import record_script, wheel_options
from tests.recorder import calls, record_real, rows
from tests.reducing import (
    HERE,
    cause,
    check_minimized,
    launches,
    programs,
    record_case,
    record_endless,
)
from tests.test_library_checks import FAULTS as LIBRARY_FAULTS
from tests.test_pytorch_faults import FAULTS as PYTORCH_FAULTS
from tests.test_pytorch_faults import explain_fault
from tests.test_reported_failures import CASES as REPORTED
from tests.test_reported_failures import DEFECT

slow = pytest.mark.slow
MB = 10**6


def sample(cases, *quick):
    return [pytest.param(case, marks=[] if case in quick else slow, id=str(case)) for case in cases]


def fails_on_gpu(trace, **options):
    verdict = report("replay", trace, *ON_EMULATED_GPU, **options)[1]
    return verdict["reproduced"] and verdict["findings"][0]["call"]


@pytest.mark.parametrize("count", [2000, pytest.param(100_000, marks=slow)])
def test_a_long_job_becomes_a_few_calls_and_one_index(count, tmp_path):
    trace = record_case(tmp_path, "training", count)[1]
    before = trace.read_bytes()
    summary, small = check_minimized(trace)
    assert summary["calls_before"] > count
    assert small.stat().st_size < MB < len(before)
    (kept,) = summary["kept"]
    assert (kept["offset"], kept["first_bytes"]) == (
        17 * 4,
        (2 * 10**9).to_bytes(4, "little").hex(),
    )
    assert [step["name"] for step in summary["steps"] if step["kept"]][:2] == ["slice", "fold"]
    assert fails_on_gpu(small) == summary["finding"]["call"]
    assert trace.read_bytes() == before


def test_the_data_can_be_kept(tmp_path):
    trace = record_case(tmp_path, "training", 40)[1]
    summary, small = check_minimized(trace, "--keep-data")
    tables = []
    for each in (trace, small):
        options = ("--before", summary["finding"]["call"], "--dump", "arg2", "-o", tmp_path / "t")
        assert culprit("replay", each, "--on", "cpu", *options).returncode == 0
        tables.append((tmp_path / "t").read_bytes())
    assert tables[0] == tables[1]


@pytest.mark.parametrize("seeds", [range(3, 8), pytest.param(range(8, 120), marks=slow)])
def test_it_keeps_the_finding_of_any_program(seeds, tmp_path):
    for seed in seeds:
        flags = ["--exact"] * (seed % 3 == 2)
        done, trace = record_case(tmp_path, "random", seed, flags)
        summary, small = check_minimized(trace)
        assert [step["kept"] for step in summary["steps"][:2]] == [True, True], (seed, summary)
        assert summary["zeroed"]
        assert cause(small)["offset"] == int(done.stdout)
        assert summary["kept_bytes"] <= 8


@pytest.mark.parametrize("profile", sample(["", "hints=refused"], "hints=refused"))
def test_a_gpu_runs_forward_and_saves_the_inputs(profile, tmp_path):
    for seed in (1, 7):
        trace = record_case(tmp_path, "random", seed)[1]
        options = ON_EMULATED_GPU
        summary, _ = check_minimized(trace, *options, env={"CULPRIT_EMULATOR": profile or None})
        assert summary["used_gpu"]


@slow
def test_a_gpu_lets_the_cpu_prove_a_fault_whose_input_it_cannot_compute(tmp_path):
    part = HERE / "make_index.cu"
    machine_code = compile_job(part, "-c", "-gencode", "arch=compute_120,code=sm_120")
    other_build = compile_job(part, "-shared", "-Xcompiler", "-fPIC", "-arch=compute_120")
    (tmp_path / "part.o").write_bytes(machine_code.read_bytes())
    program = programs("-DINDEX_ELSEWHERE", tmp_path / "part.o")
    trace = record_case(tmp_path, "spinning", 0, ("--ptx-from", other_build), program)[1]
    assert cause(trace)["certainty"] == "likely"
    small = tmp_path / "small"

    summary = report("minimize", trace, "-o", small, "--on", "cpu")[1]
    assert not summary["shown_on_cpu"]
    assert launches(small, "make_index")

    card = {"CULPRIT_PTX_FROM": other_build}
    summary = report("minimize", trace, "-o", small, *EMULATED_LIBRARIES, env=card)[1]
    assert (summary["used_gpu"], summary["shown_on_cpu"], summary["kept_bytes"]) == (True, True, 4)
    found = cause(small)
    assert (found["kind"], found["certainty"]) == ("out-of-bounds-read", "proven")
    assert (found["thread"], found["offset"]) == ([9, 0, 0], 8 * 10**9)
    assert not launches(small, "make_index")


FAULTY = {job.name: job for job in JOBS if job.fault}


@pytest.mark.parametrize("name", sample(FAULTY, "bad_index", "use_after_free"))
@pytest.mark.parametrize("flags", sample([(), ("--exact",), ("--taps", "cupti")], ()))
def test_each_test_job(name, flags, tmp_path):
    record(FAULTY[name].command(), tmp_path / "job.culprit", flags=flags)
    summary, _ = check_minimized(tmp_path / "job.culprit")
    assert "--taps" in flags or all(step["kept"] for step in summary["steps"]), summary


FEATURES = {job.name: job for job in FEATURE_JOBS if job.fault}


@pytest.mark.parametrize("name", sample(FEATURES, "libraries"))
def test_graphs_and_each_kind_of_memory(name, tmp_path):
    trace = tmp_path / "job.culprit"
    record(FEATURES[name].command(), trace)
    summary, small = check_minimized(trace)
    assert all(step["kept"] for step in summary["steps"]), summary
    assert report("redact", trace, "-o", tmp_path / "redacted")[1]["reproduces"]
    if name == "libraries":
        assert len(calls(small, "cudaLaunchKernel")) == 1
        assert not calls(small, "cudnnAddTensor")


@pytest.mark.parametrize("case", sample(LIBRARY_FAULTS, "destroyed"))
def test_a_library_call_keeps_its_descriptors(case, tmp_path, sanitized):
    if sanitized and case == "alpha_on_device":
        pytest.skip("AddressSanitizer reports the job's own crash")
    trace = tmp_path / "job.culprit"
    record([compile_job("library_faults.cu", "-lcudnn"), case, "faulty"], trace, "cpu:t4,count=2")
    summary, _ = check_minimized(trace)
    assert summary["steps"][0]["kept"]


@pytest.mark.parametrize("case", sample(REPORTED, "race"))
def test_each_reported_failure(case, tmp_path):
    profile = REPORTED[case][0].format(folder=tmp_path)
    check_minimized(reported.record_case(tmp_path, case, profile=profile)[1], most_calls=60)


def test_a_library_bug_keeps_its_real_inputs(tmp_path):
    trace = reported.record_case(tmp_path, "plain", profile=DEFECT)[1]
    summary, small = check_minimized(trace, "--on", "cpu")
    assert (summary["finding"]["kind"], summary["zeroed"]) == ("library-bug", False)
    verdict = report("replay", small, *ON_EMULATED_GPU, env={"CULPRIT_EMULATOR": DEFECT})
    assert verdict[1]["findings"][0]["call"] == summary["finding"]["call"]


def test_a_failure_of_the_machine(tmp_path):
    trace = record_case(tmp_path, "training", 8, device="cpu:t4,driver=440.33")[1]
    assert check_minimized(trace, most_calls=3)[0]["finding"]["kind"] == "driver-too-old"
    trace = record_real(tmp_path, programs(), "training", 8)[1]
    assert check_minimized(trace, most_calls=3)[0]["finding"]["kind"] in ("no-driver", "no-device")


@slow
def test_an_imported_trace(tmp_path):
    text = importing.frontend_graph() + "\n" + importing.torch_dump(channels=7)
    trace, _ = importing.imported(tmp_path, text)
    summary, small = check_minimized(trace)
    assert summary["calls"] < summary["calls_before"]
    assert report("explain", small)[1]["imported"]


@slow
def test_a_window_of_a_long_job(tmp_path):
    flags = ("--budget", "2M", "--checkpoint-share", 50)
    trace = record_case(tmp_path, "training", 24_000, flags)[1]
    assert calls(trace, "cudaLaunchKernel")[0]["call"] > 100
    assert check_minimized(trace)[0]["kept_bytes"] == 4


@slow
@pytest.mark.parametrize(
    "job", ["graph_operations.convolutions", "blas_lt.products", "rnn.seeded", "layers.computed"]
)
def test_a_wrong_result_keeps_all_that_describes_its_call(job, tmp_path):
    _, trace = libraries.record_job(tmp_path, job)
    outputs = json.loads((tmp_path / "outputs.json").read_text())
    trace = libraries.with_outputs(trace, outputs[-1:], "corrupted")
    summary, small = check_minimized(trace, most_calls=150)
    assert summary["finding"]["kind"] == "wrong-result"
    assert summary["steps"][0]["kept"]
    assert report("replay", small, *ON_EMULATED_GPU)[1]["snapshot_bytes_differing"] > 0
    assert report("redact", small, "-o", tmp_path / "redacted", "--timeout", 10)[1]["reproduces"]


@pytest.mark.pytorch
@pytest.mark.parametrize("case", PYTORCH_FAULTS)
def test_a_pytorch_fault(case, tmp_path):
    explain_fault(tmp_path, case)
    _, small = check_minimized(tmp_path / "job.culprit", most_calls=60)
    assert report("explain", small)[1]["findings"][0]["stacks"]["call"]["frames"]
    reproduces = report("redact", small, "-o", tmp_path / "redacted")[1]["reproduces"]
    assert reproduces is (None if PYTORCH_FAULTS[case][0] == "out-of-memory" else True)


@pytest.mark.pytorch
def test_a_fault_in_a_wheel_without_ptx(tmp_path):
    trace = record_script(tmp_path, "faults.py", "label", "faulty", **wheel_options())[1]
    summary, small = check_minimized(trace)
    assert (summary["finding"]["kind"], summary["kept_bytes"]) == ("assertion", 4)
    assert report("redact", small, "-o", tmp_path / "redacted", "--drop-code")[1]["reproduces"]


def test_without_a_finding_nothing_is_written(tmp_path):
    trace = record_case(tmp_path, "spinning", 2)[1]
    done = culprit("minimize", trace, "-o", tmp_path / "small")
    assert (done.returncode, list(tmp_path.iterdir())) == (125, [trace])
    assert "finds no fault" in done.stderr


@pytest.mark.parametrize("command", ["minimize", "redact"])
def test_no_file_is_harmed(command, tmp_path):
    trace = record_case(tmp_path, "spinning")[1]
    link, old = tmp_path / "link", tmp_path / "old"
    link.symlink_to(trace)
    old.write_text("old")
    before = trace.read_bytes()
    for output in (trace, link, tmp_path, tmp_path / "missing/out"):
        assert culprit(command, trace, "-o", output).returncode == 2
    assert culprit(command, trace).returncode == 2
    assert trace.read_bytes() == before
    rows(trace, "UPDATE chunks SET data = x'00'")
    done = culprit(command, trace, "-o", old)
    assert (done.returncode, old.read_text()) == (2, "old")
    assert "damaged" in done.stderr
    assert set(tmp_path.iterdir()) == {trace, link, old}


@pytest.mark.parametrize("command", sample(["minimize", "redact"], "minimize"))
def test_a_kill_leaves_nothing_behind(command, tmp_path):
    trace = record_endless(tmp_path, 1)
    argv = [CULPRIT, command, trace, "-o", tmp_path / "out", "--progress", "--on", "cpu"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE) as process:
        assert b"find the cause" in process.stderr.readline()
        assert len(list(tmp_path.iterdir())) > 1
        process.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 60
    while list(tmp_path.iterdir()) != [trace]:
        assert time.monotonic() < deadline
        time.sleep(0.01)
