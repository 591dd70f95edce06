"""The stand-in libraries on their own: each way in which they are as awkward as a card."""

import re
import shutil

import pytest

from harness import CUDA_LIB_DIR, CUDNN_DIR, EMULATOR_DIR, compile_c, compile_job, run
from tests.emulator import PROGRAMS, emulate

# The cases that check themselves, each with the profile that it needs.
RUNTIME_CASES = {
    "addresses_are_aligned_spaced_and_reused": "",
    "addresses_are_aligned_spaced_and_reused abutting": "layout=packed",
    "the_host_cannot_read_device_memory": "",
    "a_small_overrun_is_silent_and_hits_the_neighbour": "",
    "memory_runs_out": "memory=16M",
    "a_sync_runs_only_what_it_must": "",
    "the_legacy_stream_orders_blocking_streams_only": "",
    "events_order_streams": "",
    "polling_makes_progress": "",
    "the_queue_is_bounded": "",
    "pinned_sources_are_read_late_and_pageable_ones_at_once": "",
    "only_callbacks_outlive_a_fault": "",
    "a_host_function_may_block_and_the_job_may_wait_for_one": "",
    "threads_share_the_device": "",
    "work_outlives_the_threads_that_queued_it": "",
    "a_forked_child_cannot_use_the_device": "",
    "a_wait_breaks_a_capture": "",
    "symbols_are_bounded_and_start_afresh_after_a_reset": "",
    "launches_are_held_to_the_limits": "",
    "pitched_copies_and_fills": "",
    "pointers_know_their_kind": "",
    "each_card_has_its_own_streams_and_faults": "t4,count=2",
    "a_convolution_runs_in_stream_order": "",
    "cudnn_notices_an_earlier_fault": "",
    "cudnn_notices_an_earlier_fault at_creation": "",
}
DRIVER_CASES = [
    "calls_need_cuinit_and_a_live_context",
    "bad_modules_and_parameters_are_refused",
    "written_values_stop_at_a_fault_and_a_reset_drops_the_registration",
    "mappings_follow_the_documented_rules",
    "entry_points_depend_on_version_and_flags",
    "contexts_and_streams_are_announced",
    "cudnn_takes_the_threads_own_context",
]


@pytest.fixture(scope="module")
def runtime():
    return compile_job(PROGRAMS / "runtime_cases.cu", "-lcudnn")


@pytest.fixture(scope="module")
def driver():
    return compile_c(PROGRAMS / "driver_cases.c", "-lcuda", "-lcupti")


@pytest.fixture(scope="module")
def watcher():
    return compile_c(PROGRAMS / "watcher.c", "-shared", "-fPIC", "-lcupti")


def passes(*argv, **options):
    done = emulate(*argv, **options)
    assert done.returncode == 0, done.stderr
    return done


def notices(done):
    return [line for line in done.stderr.splitlines() if line.startswith("culprit: ")]


@pytest.mark.parametrize("case", RUNTIME_CASES)
def test_runtime(runtime, case):
    passes(runtime, *case.split(), profile=RUNTIME_CASES[case])


@pytest.mark.parametrize("case", DRIVER_CASES)
def test_driver(driver, case):
    passes(driver, case)


@pytest.mark.parametrize(
    ("profile", "visible", "expected"),
    [
        (None, None, "cudaSuccess driver 13000: 1 x NVIDIA GeForce RTX 5090, 12.0, 32768 MiB"),
        ("t4,memory=2G,count=4", None, "cudaSuccess driver 13000: 4 x Tesla T4, 7.5, 2048 MiB"),
        ("t4,count=4", "3,1,9,0", "cudaSuccess driver 13000: 2 x Tesla T4, 7.5, 16384 MiB"),
        ("", "", "cudaErrorNoDevice driver 13000"),
        ("count=0", None, "cudaErrorNoDevice driver 13000"),
        ("t4,driver=440.33", None, "cudaErrorInsufficientDriver driver 10020"),
    ],
)
def test_the_profile_is_the_card(runtime, profile, visible, expected):
    done = passes(runtime, "describe", profile=profile, env={"CUDA_VISIBLE_DEVICES": visible})
    assert (done.stdout, done.stderr) == (expected, "")


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ("t5", "unknown card 't5'; choose from rtx5090, t4,"),
        ("t4,colour=red", "unknown override 'colour=red'"),
        ("t4,", "unknown override ''"),
        ("memory=2X", "not a size"),
        ("memory=0", "not a size"),
        ("memory=99999999999999999999G", "not a size"),
        ("count=-1", "from 0 to 16"),
        ("count=17", "from 0 to 16"),
        ("driver=440.", "not a version"),
    ],
)
def test_a_wrong_profile_is_explained(runtime, profile, words):
    done = passes(runtime, "describe", profile=profile)
    assert done.stdout.startswith("cudaErrorNoDevice")
    (notice,) = notices(done)
    assert words in notice


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("wild", "700", ""),
        ("misaligned", "716", ""),
        ("assert", "710", r".*runtime_cases.cu.*how != 'a'.*\n"),
        ("trap", "719", ""),
        ("stuck", "801", r"culprit: .*stuck kernel \w*misbehave.*\n"),
        ("unsupported", "801", r"culprit: .*misbehave.*tex\.1d.*\n"),
    ],
)
def test_a_fault_is_late_and_sticky(runtime, fault, status, message):
    done = passes(runtime, "fault", fault, profile="steps=10000")
    assert done.stdout == status
    assert re.fullmatch(message, done.stderr)


def test_kernels_print_when_they_run(runtime):
    greetings = "hello from 0\nhello from 1\n"
    assert passes(runtime, "print_without_waiting").stdout == f"launched\n{greetings}"
    blocking = passes(runtime, "print_without_waiting", env={"CUDA_LAUNCH_BLOCKING": 1})
    assert blocking.stdout == f"{greetings}launched\n"


def test_a_lacking_function_is_named_once(runtime):
    done = passes(runtime, "call_what_is_lacking")
    assert notices(done) == ["culprit: the emulator does not support cudaIpcGetMemHandle"]


def test_runtime_calls_nest_driver_callbacks_and_modules_load_lazily(runtime, watcher):
    done = passes(runtime, "one_launch", env={"CUDA_INJECTION64_PATH": watcher})
    assert done.stdout.splitlines() == [
        "cudaMalloc size=4",
        "  cuDevicePrimaryCtxRetain",
        "  cuCtxSetCurrent",
        "  cuMemAlloc_v2",
        "cudaMemset",
        "  cuMemsetD8_v2",
        "__cudaPushCallConfiguration (no parameters)",
        "__cudaGetKernel (no parameters)",
        "__cudaPopCallConfiguration (no parameters)",
        "__cudaLaunchKernel store (no parameters)",
        "  cuLibraryLoadData magic=466243b1",
        "  cuLibraryGetKernel",
        "  cuLaunchKernel store threads=1",
        "cudaGetLastError",
        "cudaMemcpy",
        "  cuMemcpyDtoH_v2",
        "0 7",
        "__cudaUnregisterFatBinary (no parameters)",
    ]


def test_cudnn_allocates_and_launches_inside(runtime, watcher):
    done = passes(runtime, "cudnn_notices_an_earlier_fault", env={"CUDA_INJECTION64_PATH": watcher})
    outermost = [line for line in done.stdout.splitlines() if re.match(r"cu[A-Z]", line)]
    assert outermost[2:5] == [
        "cuMemAlloc_v2",
        "cuLaunchKernel emulated_cudnn_kernel threads=32",
        "cuLaunchKernel failed: 700",
    ]


def test_an_interposer_sees_only_the_jobs_own_calls(runtime, driver, watcher):
    through_runtime = passes(runtime, "cudnn_notices_an_earlier_fault", preload=watcher)
    assert through_runtime.stdout == "wrapped cudaMalloc\n"
    assert "wrapped cuMemAlloc" in passes(driver, "print_an_address", preload=watcher).stdout


@pytest.mark.parametrize(
    ("profile", "patience", "other_thread"),
    [("", 60000, "served"), ("callbacks=exclusive", 200, "blocked")],
)
def test_calls_inside_a_callback_are_refused(driver, profile, patience, other_thread):
    done = passes(driver, "call_from_a_callback", patience, profile=profile)
    assert done.stdout == other_thread
    (notice,) = notices(done)
    assert "cuMemAlloc_v2 was refused" in notice


@pytest.mark.parametrize(
    ("profile", "results"),
    [("", "0 39 0"), ("cupti=taken", "39 39 39"), ("count=0", "999 999 999")],
)
def test_cupti_has_one_subscriber(driver, profile, results):
    assert passes(driver, "subscribe_three_times", profile=profile).stdout == results


def test_each_card_has_its_own_mark_of_graph_memory(driver):
    passes(driver, "each_card_has_its_own_mark_of_graph_memory", profile="count=2")


@pytest.mark.parametrize(
    ("library", "status"), [("libcublas.so.12", "0"), ("libcublas.so.13", "1")]
)
def test_a_driver_for_cuda_12_serves_only_that_versions_libraries(driver, library, status):
    done = passes(driver, "print_the_status_of_cublas_create", library, profile="driver=550.54")
    assert done.stdout == status


def test_another_process_can_reserve_an_address_unless_hints_are_refused(driver):
    address = passes(driver, "print_an_address").stdout
    assert passes(driver, "reserve_at", address).stdout == address
    assert passes(driver, "reserve_at", address, profile="hints=refused").stdout != address


def one_kernel(*flags):
    return compile_job(PROGRAMS / "one_kernel.cu", *flags)


def test_code_for_another_card_fails_as_on_the_card():
    program = one_kernel("-arch=sm_90")
    on_t4 = passes(program, profile="t4")
    assert (on_t4.stdout, on_t4.stderr) == ("209 0", "")
    assert passes(program, profile="h100").stdout == "0 2"


def test_ptx_for_a_newer_card_runs_with_a_warning():
    flags = ["-gencode=arch=compute_75,code=sm_75", "-gencode=arch=compute_90,code=compute_90"]
    done = passes(one_kernel(*flags), profile="t4")
    (notice,) = notices(done)
    assert done.stdout == "0 2" and "PTX is for compute_90" in notice


def test_the_host_shares_a_managed_variable():
    assert passes(one_kernel("-arch=sm_90"), "add").stdout == "0 42"


@pytest.mark.parametrize(
    "flags",
    [
        "-gencode=arch=compute_90,code=sm_90",
        "-gencode=arch=compute_90,code=sm_90 -gencode=arch=compute_75,code=compute_75",
    ],
    ids=["no PTX", "empty PTX"],
)
def test_machine_code_without_ptx_says_how_to_rebuild(flags):
    done = passes(one_kernel(*flags.split(), "-DBODY_FROM=900"), profile="h100")
    assert done.stdout == "209 0"
    (notice,) = notices(done)
    assert "-gencode arch=compute_90,code=compute_90" in notice


def test_a_static_runtime_says_how_to_rebuild():
    done = passes(one_kernel("-cudart", "static"))
    assert not done.stdout.startswith("0 ")
    (notice,) = notices(done)
    assert "nvcc -cudart shared" in notice


def test_merely_loading_real_cublas_is_quiet(driver):
    libraries = sorted(CUDA_LIB_DIR.glob("libcublas.so.*"))
    if not libraries:
        pytest.skip("cuBLAS is not installed")
    assert passes(driver, "load_a_library_and_start", libraries[0]).stderr == ""


def test_even_a_full_path_is_redirected(driver):
    done = passes(driver, "print_where_it_loads_from", CUDNN_DIR / "libcudnn.so.9")
    assert done.stdout == str(EMULATOR_DIR / "libcudnn.so.9")


def test_another_major_version_says_how_to_rebuild(driver):
    (notice,) = notices(passes(driver, "load_a_library_and_start", "libcudart.so.11.0"))
    assert "Rebuild it with CUDA 13" in notice


def test_a_moved_folder_works_with_only_the_search_path(runtime, tmp_path):
    for library in EMULATOR_DIR.glob("lib*.so*"):
        if library.is_file():
            shutil.copy(library, tmp_path)
    done = passes(runtime, "one_launch", env={"LD_AUDIT": None, "LD_LIBRARY_PATH": tmp_path})
    assert done.stdout == "0 7\n"


def exports(library):
    listing = run("nm", "--dynamic", "--defined-only", library).stdout
    return set(re.findall(r" T (_*cu\S+)", listing))


@pytest.mark.parametrize(
    "real", [CUDA_LIB_DIR / "libcudart.so.13", CUDNN_DIR / "libcudnn.so.9"], ids=lambda at: at.name
)
def test_every_public_function_is_exported_with_its_version(real):
    public = {name for name in exports(real) if not re.search("Backdoor|Internal", name)}
    assert len(public) > 200
    assert public - exports(EMULATOR_DIR / real.name) == set()
