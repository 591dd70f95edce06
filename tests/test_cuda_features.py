"""Graphs, kinds of memory and cooperating blocks, from recording to findings."""

import re
from functools import partial
from pathlib import Path
from subprocess import CompletedProcess

import pytest

from harness import EMULATOR_DIR, ON_EMULATED_GPU, culprit, record, report
from tests.jobs.manifest import FEATURE_JOBS, GRAPHS, MEMORY_KINDS, TOGETHER, Job, Program
from tests.jobs.trial import Trial
from tests.test_jobs import MODES
from tests.test_reproducer import again, cause, exported

SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    "mode", [pytest.param(mode, marks=[] if mode == "default" else SLOW) for mode in MODES]
)
@pytest.mark.parametrize("job", FEATURE_JOBS, ids=lambda job: job.name)
def test_job(job: Job, mode: str, tmp_path: Path) -> None:
    problems = Trial(job, tmp_path / "job.culprit", culprit, MODES[mode], EMULATOR_DIR).problems()
    assert not problems, "\n".join(problems)


# Once the error has come, the stream takes no callback to save what a host node wrote.
@SLOW
@pytest.mark.parametrize(
    "job", [job for job in FEATURE_JOBS if job.name != "host_node"], ids=lambda job: job.name
)
def test_job_with_early_errors_and_other_addresses(job: Job, tmp_path: Path) -> None:
    profile = "rtx5090,errors=early,hints=refused,nesting=none"
    command = partial(culprit, env={"CULPRIT_EMULATOR": profile})
    flags = ["--device", f"cpu:{profile}"]
    trial = Trial(job, tmp_path / "t", command, flags, EMULATOR_DIR, has_early_errors=True)
    problems = trial.problems()
    assert not problems, "\n".join(problems)


def record_case(folder: Path, name: str, *flags: str) -> tuple[CompletedProcess[str], Path]:
    (job,) = (job for job in FEATURE_JOBS if job.name == name)
    trace = folder / "job.culprit"
    return record(job.command(), trace, flags=flags), trace


def record_healthy(folder: Path, program: Program, case: str, device: str, *flags: str) -> Path:
    trace = folder / "job.culprit"
    done = record(Job(case, program, (case,)).command(), trace, device, flags)
    assert done.stdout == "ok\n", done.stderr
    return trace


def test_a_capture_that_no_tap_sees_is_not_broken(tmp_path: Path) -> None:
    command = Job("libraries", GRAPHS, ("libraries",)).command()
    flags, without_cupti = ["--taps", "cupti", "--exact"], {"CULPRIT_CUPTI": tmp_path / "absent"}
    assert record(command, tmp_path / "t", flags=flags, env=without_cupti).stdout == "ok\n"
    assert "cudaStreamBeginCapture" not in culprit("show", tmp_path / "t").stdout


def test_show_marks_what_was_captured(tmp_path: Path) -> None:
    calls = report("show", record_case(tmp_path, "never_launched")[1])[1]["calls"]
    captured = [call["function"] for call in calls if call.get("captured")]
    assert captured == ["cudaMemsetAsync", "cudaLaunchKernel"]


def test_without_data_the_kernels_of_a_graph_are_the_suspects(tmp_path: Path) -> None:
    alone = report("explain", record_case(tmp_path, "host_input", "--calls-only")[1])[1]
    assert [alone["findings"][0][key][:6] for key in ("kernel", "certainty")] == [
        "gather",
        "likely",
    ]
    both = report("explain", record_case(tmp_path, "update", "--calls-only")[1])[1]["findings"][0]
    suspects = re.findall(r"Suspect: .* \(kernel (\w+)\)", "\n".join(both["evidence"]))
    assert (both["kernel"], suspects) == (None, ["add", "gather"])


def test_a_wait_for_one_card_does_not_settle_what_another_writes(tmp_path: Path) -> None:
    trace = record_healthy(tmp_path, MEMORY_KINDS, "other_card", "cpu:count=2")
    assert report("explain", trace)[1]["findings"] == []


def test_a_gpu_allows_a_large_cluster(tmp_path: Path) -> None:
    trace = record_healthy(tmp_path, TOGETHER, "large_cluster", "cpu:h100")
    code, verdict = report("replay", trace, *ON_EMULATED_GPU, env={"CULPRIT_EMULATOR": "h100"})
    assert (code, verdict["kernels_run"]) == (0, 1)


def test_a_cluster_that_is_set_on_the_kernel_is_unchecked(tmp_path: Path) -> None:
    trace = record_healthy(tmp_path, TOGETHER, "cluster_by_attribute", "cpu")
    code, verdict = report("explain", trace)
    assert (code, "gives a kernel a cluster" in verdict["unchecked"][0]) == (125, True)


QUICK_EXPORTS = {"libraries", "boxes", "captured_cluster"}
# Export lists three of these as left out. It writes a pitched copy line by line.
EXPORTED_OTHERWISE = {"mapped_twice", "mapped_twice_twin", "waits_in_capture", "too_many_rows"}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(job.name, marks=[] if job.name in QUICK_EXPORTS else SLOW)
        for job in FEATURE_JOBS
        if job.name not in EXPORTED_OTHERWISE
    ],
)
def test_the_exported_program_has_the_same_cause(name: str, tmp_path: Path) -> None:
    done, trace = record_case(tmp_path, name)
    redone, second = again(trace)
    assert cause(second) == cause(trace)
    assert (redone.returncode == 1) == (done.returncode == 1), redone.stderr
    assert (tmp_path / "out/repro.c").read_text().count("THE CAUSE") == len(cause(trace))


@SLOW
@pytest.mark.parametrize("name", ["mapped_twice", "waits_in_capture"])
def test_export_lists_what_it_cannot_write(name: str, tmp_path: Path) -> None:
    _, trace = record_case(tmp_path, name)
    assert exported(trace)[1]


def test_a_graph_outlasts_the_calls_that_a_budget_drops(tmp_path: Path) -> None:
    trace = tmp_path / "job.culprit"
    command = Job("long_run", GRAPHS, ("long_run", "faulty")).command()
    assert "older calls were dropped" in record(command, trace, flags=["--budget", "1M"]).stderr
    finding = report("explain", trace)[1]["findings"][0]
    assert (finding["certainty"], finding["function"]) == ("proven", "cudaGraphLaunch")
    assert "(kernel add) as a node" in " ".join(finding["evidence"])
    assert report("replay", trace, *ON_EMULATED_GPU)[1]["reproduced"]


@pytest.mark.parametrize("command", ["minimize", "redact"])
def test_a_reduced_trace_keeps_its_graph(command: str, tmp_path: Path) -> None:
    _, trace = record_case(tmp_path, "update")
    assert culprit(command, trace, "-o", tmp_path / "small").returncode == 0
    assert [each[0] for each in cause(tmp_path / "small")] == ["out-of-bounds-read"]
