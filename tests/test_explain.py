"""What explain and replay conclude, and what they decline to conclude."""

import pytest

from harness import (
    CULPRIT,
    ON_EMULATED_GPU,
    REPO,
    compile_c,
    compile_job,
    culprit,
    record,
    report,
)
from tests.jobs.manifest import JOBS
from tests.recorder import HERE, calls, needs_no_driver, record_scene, rows


def explained(folder, scene, *args, **options):
    return report("explain", record_scene(folder, scene, *args, **options)[1])


def test_the_demo_names_every_link_from_the_upload_to_cudnn(tmp_path):
    source = REPO / "examples/bad_index.cu"
    trace = tmp_path / "t"
    record(compile_job(source, "-g", "-lcudnn"), trace)
    finding = report("explain", trace)[1]["findings"][0]
    assert "out[index[i]]" in source.read_text().splitlines()[finding["line"] - 1]
    assert (finding["block"], finding["thread"]) == ([137 // 64, 0, 0], [137 % 64, 0, 0])
    assert (finding["buffer_bytes"], finding["offset"]) == (1024, 4 * 2_000_000_000)
    assert f"{4 * 2_000_000_000 - 1024} bytes past the end" in finding["summary"]
    assert finding["buffer_call"] == calls(trace, "cudaMalloc")[3]["call"]
    assert (finding["source_element"], finding["source_call"]) == (
        137,
        calls(trace, "cudaMemcpy")[0]["call"],
    )
    assert finding["noticed_by"]["function"] == "cudnnConvolutionForward"
    text = culprit("explain", trace, cwd=REPO).stdout
    assert text.index("Cause") < text.index("cuDNN only noticed") < text.index("Fix")
    assert " ".join(text.split()) in " ".join((REPO / "README.md").read_text().split())


@pytest.mark.parametrize(
    ("scene", "device", "kinds", "words"),
    [
        ("last_error", "cpu", ["bad-argument"], "at most 1024 threads"),
        ("long_copy", "cpu", ["out-of-bounds-write"], "256 bytes past its end"),
        ("double_free", "cpu", ["use-after-free"], "freed already"),
        ("ignored_exhaustion", "cpu", ["out-of-memory", "out-of-bounds-write"], "1.0 TiB"),
        ("stray_read_then_fault", "cpu", ["out-of-bounds-write", "out-of-bounds-read"], "noticed"),
        ("fault_before_cudnn_starts", "cpu", ["out-of-bounds-write"], "NOT_INITIALIZED"),
        ("fatal_exhaustion", "cpu", ["out-of-memory"], "1.0 TiB"),
        ("exhaustion_then_null", "cpu", ["out-of-memory", "out-of-bounds-write"], "1.0 TiB"),
        ("variable_kept", "cpu", ["out-of-bounds-write"], "variable cursor"),
        ("unknown_call_then_fault", "cpu:rtx5090,taps=cupti", ["out-of-bounds-write"], "store_at"),
        (
            "stray_read_then_unknown_fault",
            "cpu",
            ["illegal-address", "out-of-bounds-read"],
            "scatter",
        ),
        (
            "near_miss_then_fault",
            "cpu:rtx5090,taps=cupti",
            ["out-of-bounds-write", "out-of-bounds-read"],
            "noticed",
        ),
        ("copied_index", "cpu", ["out-of-bounds-write"], "Before that, it was uploaded"),
        ("healthy", "cpu:t4,count=0", ["no-device"], "no GPU"),
        ("healthy", "cpu:t4,driver=440.33", ["driver-too-old"], "CUDA 10.2"),
    ],
)
def test_the_root_cause_comes_first(scene, device, kinds, words, tmp_path):
    code, verdict = explained(tmp_path, scene, device)
    assert (code, [finding["kind"] for finding in verdict["findings"]]) == (1, kinds)
    assert words in " ".join(
        [verdict["findings"][0]["summary"], *verdict["findings"][0]["evidence"]]
    )


@pytest.mark.parametrize("taps", ["both", "cupti"])
def test_a_blocking_launch_that_reports_its_own_fault_is_replayed(taps, tmp_path):
    env = {"CUDA_LAUNCH_BLOCKING": "1"}
    _, trace = record_scene(tmp_path, "fault_among_launches", flags=["--taps", taps], env=env)
    guilty = calls(trace, "cudaLaunchKernel")[2]
    assert guilty["status"] == "cudaErrorIllegalAddress"
    for words in (["explain"], ["replay", *ON_EMULATED_GPU]):
        finding = report(*words, trace)[1]["findings"][0]
        assert (finding["call"], finding["certainty"]) == (guilty["call"], "proven")
        assert "noticed_by" not in finding


def test_a_variable_starts_afresh_on_each_card_and_after_a_reset(tmp_path):
    _, trace = record_scene(tmp_path, "variable_per_card_and_reset", "cpu:t4,count=2", ["--exact"])
    assert report("explain", trace)[0] == 0
    assert report("replay", trace, *ON_EMULATED_GPU)[1]["snapshot_bytes_differing"] == 0


def test_a_reloaded_module_has_its_own_variable(tmp_path):
    trace = tmp_path / "t"
    record(compile_c(HERE / "reload.c", "-lcuda"), trace, flags=["--exact"])
    (finding,) = report("explain", trace)[1]["findings"]
    assert (finding["offset"], finding["call"]) == (
        99 * 4,
        calls(trace, "cuLaunchKernel")[1]["call"],
    )


def test_the_gpu_device_sets_the_jobs_limits(tmp_path):
    _, trace = record_scene(tmp_path, "raised_limit")
    record([CULPRIT, "replay", trace], tmp_path / "outer")
    (call,) = calls(tmp_path / "outer", "cuCtxSetLimit")
    assert call["args"] == {"limit": "CU_LIMIT_STACK_SIZE", "value": 8192}


@pytest.mark.parametrize("scene", ["handled_exhaustion", "fallback_to_host"])
def test_an_error_that_the_job_handled_is_no_finding(scene, tmp_path):
    code, verdict = explained(tmp_path, scene)
    assert (code, "cudaErrorMemoryAllocation" in verdict["notes"][0]) == (0, True)


@pytest.mark.parametrize(
    ("scene", "words"),
    [
        ("unknown_call", "cuStreamWriteValue32"),
        ("texture", "tex."),
        ("offset_pointer", "on purpose"),
    ],
)
def test_what_cannot_be_checked_is_named_and_nobody_is_accused(scene, words, tmp_path):
    code, verdict = explained(tmp_path, scene)
    assert (code, verdict["findings"], words in verdict["unchecked"][0]) == (125, [], True)


def test_unknown_bytes_prove_nothing_until_exact_saves_them(tmp_path):
    finding = explained(tmp_path, "managed_index")[1]["findings"][0]
    assert (finding["kind"], finding["certainty"]) == ("illegal-address", "likely")
    finding = explained(tmp_path, "managed_index", flags=["--exact"])[1]["findings"][0]
    assert (finding["certainty"], finding["source_element"]) == ("proven", 3)


@pytest.mark.parametrize("device", ["cpu", "cpu:rtx5090,taps=cupti"])
def test_managed_input_to_an_idle_device_is_saved(device, tmp_path):
    finding = explained(tmp_path, "managed_input", device)[1]["findings"][0]
    assert (finding["certainty"], finding["source_element"]) == ("proven", 3)


def test_of_several_suspects_none_is_accused_without_evidence(tmp_path):
    # Seen by CUPTI alone, streams do not report their progress.
    _, trace = record_scene(tmp_path, "fault_among_launches", device="cpu:rtx5090,taps=cupti")
    rows(trace, "DELETE FROM modules")
    finding = report("explain", trace)[1]["findings"][0]
    assert (finding["certainty"], finding["call"], finding["kernel"]) == ("possible", None, None)
    assert sum(line.startswith("Suspect") for line in finding["evidence"]) == 3


def test_the_launch_that_its_stream_stopped_at_is_likely_guilty(tmp_path):
    _, trace = record_scene(tmp_path, "fault_among_launches")
    rows(trace, "DELETE FROM modules")
    finding = report("explain", trace)[1]["findings"][0]
    assert (finding["certainty"], finding["kernel"].split("(")[0]) == ("likely", "scatter")


@pytest.mark.parametrize(
    ("function", "thread", "accused"),
    [
        ("void scatter(int *, const int *)", 0, "scatter"),
        ("operator()", 3, "scatter"),
        ("count_up", 2, "count_up"),
        ("count_up", 0, None),
        ("operator()", 0, None),
        ("scatter", 5000, None),
    ],
)
def test_an_assertions_text_narrows_the_suspects(function, thread, accused, tmp_path):
    source = """
    #include <cassert>
    __global__ void count_up(int *data) { *data += 1; }
    __global__ void scatter(int *data, const int *index) { assert(*index > 0); }
    int main() {
        int *data;
        cudaMalloc(&data, 8);
        cudaMemset(data, 0, 8);
        count_up<<<1, 2>>>(data);
        scatter<<<1, 8>>>(data, data + 1);
        count_up<<<1, 3>>>(data);
        return cudaDeviceSynchronize() != cudaSuccess;
    }"""
    trace = tmp_path / "t"
    record(compile_job(source), trace, "cpu:rtx5090,taps=cupti")
    text = f"a.cu:7: {function}: block: [0,0,0], thread: [{thread},0,0] Assertion `i > 0` failed."
    rows(trace, "DELETE FROM modules")
    rows(trace, f"UPDATE error_output SET assertion = '{text}'")
    [finding] = report("explain", trace)[1]["findings"]
    assert (finding["kind"], finding["file"], finding["line"]) == ("assertion", "a.cu", 7)
    assert finding["certainty"] == ("likely" if accused else "possible")
    assert (finding["kernel"] and finding["kernel"].split("(")[0]) == accused


def test_without_lineinfo_the_ptx_line_is_given(tmp_path):
    finding = explained(tmp_path, "copied_index", build=["-no-lineinfo"])[1]["findings"][0]
    assert (finding["file"], finding["line"], finding["ptx_line"] > 0) == (None, None, True)


def test_machine_code_alone_is_unchecked_on_its_card_and_a_fault_on_another(tmp_path):
    build = ["-gencode", "arch=compute_80,code=sm_80"]
    done, trace = record_scene(tmp_path, "launch_checked", "cpu:a100", build=build)
    code, verdict = report("explain", trace)
    assert ("-gencode" in done.stderr, code, "no PTX" in verdict["unchecked"][0]) == (
        True,
        125,
        True,
    )
    finding = explained(tmp_path, "launch_checked", "cpu:t4", build=build)[1]["findings"][0]
    assert finding["kind"] == "unsupported-arch"
    assert "sm_75" in finding["summary"] and "sm_80" in finding["summary"]


def test_a_static_runtime_on_the_emulator_is_told_how_to_rebuild(tmp_path):
    done, trace = record_scene(tmp_path, "healthy", build=["-cudart", "static"])
    assert "-cudart shared" in done.stderr
    assert report("explain", trace)[0] == 125


@needs_no_driver
def test_auto_falls_back_and_says_why_while_gpu_does_not(tmp_path):
    _, trace = record_scene(tmp_path, "copied_index")
    code, verdict = report("replay", trace)
    assert (code, verdict["device"], "driver" in verdict["fallback_reason"]) == (1, "cpu", True)
    assert "Replayed on the CPU, because" in culprit("replay", trace).stdout
    code, verdict = report("replay", trace, "--on", "gpu")
    assert (code, verdict["findings"]) == (125, [])


def test_the_gpu_device_pins_the_launch_at_the_recorded_addresses(tmp_path):
    _, trace = record_scene(tmp_path, "fault_among_launches")
    # Recording the replay shows what the GPU device asked of the driver.
    outer = tmp_path / "outer"
    done = record([CULPRIT, "replay", "--json", trace], outer)
    assert '"device": "gpu"' in done.stdout and '"reproduced": true' in done.stdout
    assert '"kernel": "scatter(int*, int const*)"' in done.stdout
    original = [call["args"]["parameters"] for call in calls(trace, "cudaLaunchKernel")]
    assert [call["args"]["parameters"] for call in calls(outer, "cuLaunchKernel")] == original[:3]
    order = [call["function"] for call in calls(outer)]
    assert order.index("cuMemAddressReserve") < order.index("cuModuleLoadData")


@pytest.mark.parametrize(
    "job", [job for job in JOBS if job.fault is None], ids=lambda job: job.name
)
def test_relocated_memory_gives_the_recorded_results(job, tmp_path):
    trace = tmp_path / "t"
    record(job.command(False), trace, flags=["--exact"])
    env = {"CULPRIT_EMULATOR": "rtx5090,hints=refused"}
    code, verdict = report("replay", trace, *ON_EMULATED_GPU, env=env)
    assert (code, verdict["snapshot_bytes_differing"]) == (0, 0)
    allocates = any("alloc" in call["function"].lower() for call in calls(trace))
    assert (verdict["relocated"], verdict["snapshot_bytes_compared"] > 0) == (allocates, allocates)


def test_a_failure_that_does_not_come_back_is_inconclusive(tmp_path):
    _, trace = record_scene(tmp_path, "managed_index")
    code, verdict = report("replay", trace, *ON_EMULATED_GPU)
    assert (code, verdict["reproduced"]) == (125, False)
    assert any("did not come back" in each for each in verdict["unchecked"])


def test_a_card_that_is_too_small_is_not_the_jobs_fault(tmp_path):
    _, trace = record_scene(tmp_path, "healthy")
    code, verdict = report(
        "replay", trace, *ON_EMULATED_GPU, env={"CULPRIT_EMULATOR": "t4,memory=1M"}
    )
    assert (code, "OUT_OF_MEMORY" in verdict["unchecked"][0]) == (125, True)


def test_ptx_for_a_newer_card_proves_nothing_that_the_device_did_not_report(tmp_path):
    source = """
    namespace cub { __global__ void tiled(int *data) { data[threadIdx.x] = 1; } }
    __global__ void plain(int *data) { data[threadIdx.x] = 1; }
    int main() {
        int *data;
        cudaMalloc(&data, 8);
        cub::tiled<<<1, 3>>>(data);
        plain<<<1, 3>>>(data);
        return cudaDeviceSynchronize();
    }"""
    flags = "-gencode=arch=compute_75,code=sm_75", "-gencode=arch=compute_90,code=compute_90"
    record(compile_job(source, *flags), tmp_path / "t", "cpu:t4")
    _, verdict = report("explain", tmp_path / "t")
    findings = [(each["kernel"], each["certainty"]) for each in verdict["findings"]]
    assert findings == [("plain(int*)", "likely")]
    assert ["cub::tiled" in text for text in verdict["unchecked"]] == [True]
