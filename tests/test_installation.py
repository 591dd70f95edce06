"""Broken installations and their healthy twins, for `explain` and `doctor`."""

import os
import random
import re
import shutil
import sys
from pathlib import Path

import pytest

from harness import (
    CUDNN_DIR,
    EMULATOR_DIR,
    compile_c,
    compile_job,
    culprit,
    record,
    report,
    run,
)
from scripts import conda
from tests.recorder import needs_no_driver, record_real, rows

SCALE = Path(__file__).parent / "installation/scale.c"
CLEAR = {"LD_LIBRARY_PATH": None}
ON_EMULATOR = {"LD_LIBRARY_PATH": EMULATOR_DIR}


def installed(name, pattern):
    if not (folder := conda.find(name)):
        pytest.skip(f"{name} is not installed")
    return next(folder.glob(pattern))


def python(text):
    return [sys.executable, "-S", "-c", f"import ctypes, os\n{text}"]


def cause(trace, kind):
    code, verdict = report("explain", trace)
    assert (code, verdict["findings"][0]["kind"]) == (1, kind), verdict
    finding = verdict["findings"][0]
    return finding, "\n".join([finding["summary"], *finding["evidence"]])


def kinds(*command, **options):
    return [finding["kind"] for finding in report(*command, **options)[1]["findings"]]


def scale(folder, major, device, env=None):
    trace = folder / "t"
    argv = [compile_c(SCALE, "-lcudart"), f"libcudnn.so.{major}"]
    return record(argv, trace, device, env=env).returncode, trace


def test_a_build_without_code_for_the_card_is_named_with_what_it_has(tmp_path):
    source = """
    __global__ void layer(int *data) { *data = 1; }
    extern "C" int forward() {
        int *data;
        cudaMalloc(&data, 4);
        layer<<<1, 1>>>(data);
        return cudaGetLastError() || cudaDeviceSynchronize();
    }"""
    library = compile_job(source, "-shared", "-Xcompiler", "-fPIC", "-arch=sm_80")
    argv, trace = python(f"os._exit(ctypes.CDLL('{library}').forward())"), tmp_path / "t"
    assert record(argv, trace, "cpu:t4").returncode == 1
    _, words = cause(trace, "unsupported-arch")
    assert f"{library} has code for sm_80 compute_80, and none that the Tesla T4 (sm_75" in words

    healthy = compile_job(source, "-shared", "-Xcompiler", "-fPIC", "-arch=sm_75")
    argv[-1] = argv[-1].replace(str(library), str(healthy))
    assert record(argv, tmp_path / "good", "cpu:t4").returncode == 0
    assert report("explain", tmp_path / "good")[0] == 0
    difference = culprit("diff", tmp_path / "good", trace).stdout.splitlines()[1]
    assert "sm_75 compute_75 -> sm_80 compute_80" in difference

    loading = ["doctor", "--", *python(f"ctypes.CDLL('{library}')")]
    assert kinds(*loading, env={**ON_EMULATOR, "CULPRIT_EMULATOR": "t4"}) == ["unsupported-arch"]
    assert report(*loading, env={**ON_EMULATOR, "CULPRIT_EMULATOR": "a100"})[0] == 0


def test_an_old_cudnn_on_ampere_is_blamed_and_the_systems_is_cleared(tmp_path):
    system = installed("cudnn-8", "lib/libcudnn.so.8.9.7")
    env = {"LD_LIBRARY_PATH": system.parent}
    code, trace = scale(tmp_path, 7, "cpu:rtx3070", env)
    finding, words = cause(trace, "unsupported-arch")
    assert (code, finding["function"]) == (1, "cudnnScaleTensor")
    assert "cuDNN 7.6.5 does not support the NVIDIA GeForce RTX 3070 (sm_86, Ampere)" in words
    assert f"{system} (version 8.9.7, from conda cudnn 8.9.7.29) was never loaded" in words
    assert "CUDA 11 and cuDNN 8" in finding["fix"]
    assert scale(tmp_path, 7, "cpu:rtx2070", env)[0] == 0
    assert report("explain", trace)[0] == 0


def test_a_new_cudnn_on_pascal_is_told_the_last_release_that_works(tmp_path):
    _, trace = scale(tmp_path, 9, "cpu:gtx1080")
    rows(trace, "UPDATE environment SET value = 91100 WHERE name = 'cudnn_version'")
    finding, words = cause(trace, "unsupported-arch")
    assert ("GTX 1080 (sm_61, Pascal)" in words, "cuDNN 9.10" in finding["fix"]) == (True, True)
    for supported_or_unknown in (91002, 99900):
        sql = "UPDATE environment SET value = ? WHERE name = 'cudnn_version'"
        rows(trace, sql, supported_or_unknown)
        assert "unsupported-arch" not in kinds("explain", trace)
    assert scale(tmp_path, 8, "cpu:gtx1080")[0] == 0
    assert report("explain", trace)[0] == 0


def test_an_internal_error_is_put_down_to_the_jit_cache_only_on_evidence(tmp_path):
    (tmp_path / "file").touch()
    blocked = tmp_path / "file/cache"
    code, trace = scale(tmp_path, 9, "cpu:t4,jit=cached", {"CUDA_CACHE_PATH": blocked})
    finding, words = cause(trace, "jit-cache")
    assert (code, "CUDA_CACHE_PATH" in finding["fix"]) == (1, True)
    assert "cannot be written" in words and str(blocked) in words
    assert "Not the cause: the driver" in words
    rows(trace, "UPDATE settings SET value = 1 WHERE name = 'jit_cache_writable'")
    rows(trace, "UPDATE settings SET value = 'nfs' WHERE name = 'jit_cache_file_system'")
    assert "network file system" in cause(trace, "jit-cache")[1]
    rows(trace, "UPDATE settings SET value = 'ext4' WHERE name = 'jit_cache_file_system'")
    assert "jit-cache" not in kinds("explain", trace)
    assert scale(tmp_path, 9, "cpu:t4,jit=cached", {"CUDA_CACHE_PATH": tmp_path / "c"})[0] == 0
    assert report("explain", trace)[0] == 0


def test_an_old_driver_is_told_which_one_the_runtime_needs(tmp_path):
    _, trace = scale(tmp_path, 7, "cpu:t4,driver=390.67")
    finding, words = cause(trace, "driver-too-old")
    assert "CUDA 9.1, and the job's runtime is 10.2" in words and "440.33" in finding["fix"]
    assert scale(tmp_path, 7, "cpu:t4,driver=580.65")[0] == 0
    assert report("explain", trace)[0] == 0


def test_a_driver_library_of_another_release_than_the_kernel_module(tmp_path):
    _, trace = scale(tmp_path, 9, "cpu:t4,count=0")
    rows(trace, "UPDATE files SET version = '580.65.06' WHERE soname = 'libcuda.so.1'")
    rows(trace, "REPLACE INTO settings VALUES (0, 'kernel_module', '580.65.06')")
    cause(trace, "no-device")
    rows(trace, "REPLACE INTO settings VALUES (0, 'kernel_module', '575.57.08')")
    assert "580.65.06, but its kernel module is 575.57.08" in cause(trace, "library-mismatch")[1]


@pytest.fixture
def runtimes(tmp_path):
    """A link to the older of two runtimes, and a library that needs the newer."""
    old, new = (
        Path(shutil.copy(installed(f"cudart-{each}", "targets/*/lib/libcudart.so.12.*"), tmp_path))
        for each in ("12.1", "12.9")
    )
    source = "int cudaFuncGetName(void);\nint name(void) { return cudaFuncGetName(); }"
    built = compile_c(source, "-shared", "-fPIC", installed("cudart-12.9", f"**/{new.name}"))
    link = tmp_path / "libcudart.so.12"
    link.symlink_to(old.name)
    return link, old, new, built


def test_an_undefined_symbol_at_import_names_the_link_and_the_copy_that_has_it(runtimes, tmp_path):
    link, old, new, library = runtimes
    importing, env = python(f"ctypes.CDLL('{library}')"), {"LD_LIBRARY_PATH": tmp_path}
    done, trace = record_real(tmp_path, *importing, env=env)
    assert "undefined symbol: cudaFuncGetName" in done.stderr
    finding, words = cause(trace, "library-mismatch")
    assert f"cudaFuncGetName is needed by {library}" in words
    assert f"{link}, a link to {old}" in words and f"{new} (version 12.9.79) has the" in words
    assert (finding["certainty"], f"the entry {tmp_path} of LD_LIB" in words) == ("proven", True)
    assert kinds("doctor", "--", *importing, env=env) == ["library-mismatch"]

    assert run("sh", "-c", finding["fix"].partition(": ")[2]).returncode == 0
    assert record_real(tmp_path, *importing, env=env)[0].returncode == 0
    assert kinds("explain", trace) == kinds("doctor", "--", *importing, env=env) == []


def test_what_the_job_survived_is_not_blamed_for_its_later_death(runtimes, tmp_path):
    text = f"""
for name in '{runtimes[3]}', 'libcudnn_ops_infer.so.6':
    try: ctypes.CDLL(name)
    except OSError: pass
raise ValueError('no such data set')"""
    done, trace = record_real(tmp_path, *python(text), env={"LD_LIBRARY_PATH": tmp_path})
    assert (done.returncode, kinds("explain", trace)) == (1, [])


def wheel(root, release):
    """A pip package with the cuDNN 9 that is installed, but for its number, which is patched."""
    folder = root / "lib/python3.12/site-packages/nvidia/cudnn/lib"
    folder.mkdir(parents=True)
    shutil.copy(CUDNN_DIR / "libcudnn.so.9", folder)
    graph = Path(shutil.copy(CUDNN_DIR / "libcudnn_graph.so.9", folder))
    symbols = run("nm", "-D", graph).stdout
    with graph.open("r+b") as file:
        file.seek(int(re.search(r"(\w+) R cudnn_graph_version", symbols)[1], 16))
        file.write(bytes(reversed(release)))
    info = folder.parents[2] / f"nvidia_cudnn_cu13-{'.'.join(map(str, release))}.1.dist-info"
    info.mkdir()
    (info / "RECORD").write_text("".join(f"nvidia/cudnn/lib/{x},,\n" for x in os.listdir(folder)))
    return folder


def test_parts_of_two_cudnns_are_listed_with_the_entry_that_let_the_stranger_in(tmp_path):
    stranger = wheel(tmp_path, (9, 1, 0))
    checking = python(
        f"assert ctypes.CDLL('{CUDNN_DIR}/libcudnn.so.9').cudnnOpsVersionCheck() == 0"
    )
    env = {"LD_LIBRARY_PATH": stranger}
    done, trace = record_real(tmp_path, *checking, env=env)
    finding, words = cause(trace, "library-mismatch")
    assert (done.returncode, finding["certainty"]) == (1, "proven")
    assert "SUBLIBRARY_VERSION_MISMATCH" in words and f"the entry {stranger} of LD_LIB" in words
    assert "libcudnn_graph.so.9 (version 9.1.0, from pip nvidia-cudnn-cu13 9.1.0.1)" in words
    assert "/libcudnn_ops.so.9 (version 9." in words
    assert kinds("doctor", "--", *checking, env=env)[0] == "library-mismatch"
    assert record_real(tmp_path, *checking, env=CLEAR)[0].returncode == 0
    assert "library-mismatch" not in kinds("explain", trace)


def test_a_cudnn_that_hides_the_frameworks_own(tmp_path):
    old, own = wheel(tmp_path / "old", (9, 1, 0)), wheel(tmp_path / "own", (9, 10, 2))
    refusing = python("ctypes.CDLL('libcudnn.so.9')\nraise RuntimeError('cuDNN version too old')")
    env = {"LD_LIBRARY_PATH": old, "VIRTUAL_ENV": tmp_path / "own"}
    _, trace = record_real(tmp_path, *refusing, env=env)
    assert (
        "9.1.0 was loaded in place of the job's own 9.10.2" in cause(trace, "library-mismatch")[1]
    )
    record_real(tmp_path, *refusing, env={**env, "LD_LIBRARY_PATH": own})
    assert kinds("explain", trace) == []


def test_a_part_that_lies_off_the_search_path_is_found(tmp_path, sanitized):
    part = installed("cudnn-8", "lib/libcudnn_ops_infer.so.8")
    bundled = shutil.copy(part.with_name("libcudnn.so.8"), tmp_path)
    folder = tmp_path / "venv/lib/python3.12/site-packages/nvidia/cudnn/lib"
    folder.mkdir(parents=True)
    (folder / part.name).symlink_to(part)
    text = f"ctypes.CDLL('{bundled}').cudnnCreateTensorDescriptor(ctypes.byref(ctypes.c_void_p()))"
    env = {**CLEAR, "VIRTUAL_ENV": tmp_path / "venv"}
    done, trace = record_real(tmp_path, *python(text), env=env)
    finding, words = cause(trace, "library-missing")
    assert (done.returncode, finding["certainty"]) == (134, "proven")
    # AddressSanitizer wraps dlopen, and so is the one that asks.
    asker = "" if sanitized else "libcudnn.so.8"
    assert f"{asker} could not load libcudnn_ops_infer.so.8" in words
    assert f"LD_LIBRARY_PATH={folder}:" in finding["fix"]
    assert record_real(tmp_path, *python(text), env={"LD_LIBRARY_PATH": folder})[0].returncode == 0
    assert kinds("explain", trace) == []


def test_a_program_that_cannot_start_and_a_damaged_library(tmp_path):
    cudnn = installed("cudnn-8", "lib/libcudnn.so.8")
    job = compile_c("int main(void)\n{ return 0; }", "-Wl,--no-as-needed", cudnn)
    done, trace = record_real(tmp_path, job, env=CLEAR)
    assert done.returncode == 127
    assert "job could not load libcudnn.so.8" in cause(trace, "library-missing")[1]
    (tmp_path / cudnn.name).write_bytes(b"cut short")
    record_real(tmp_path, job, env={"LD_LIBRARY_PATH": tmp_path})
    assert "could not use it" in cause(trace, "library-missing")[1]


def test_the_trace_describes_a_library_as_other_tools_do_and_keeps_no_secret(tmp_path):
    part = installed("cudnn-8", "lib/libcudnn_ops_infer.so.8")
    env = {"CUDA_TOKEN": "hunter2", "CUDA_MODULE_LOADING": "LAZY"}
    _, trace = record_real(tmp_path, *python(f"ctypes.CDLL('{part}')\nos._exit(1)"), env=env)
    sql = "SELECT real_path, version, build_id, package, architectures FROM files WHERE path = ?"
    [(real_path, version, build_id, package, architectures)] = rows(trace, sql, str(part))
    assert (real_path, version, package) == (str(part.resolve()), "8.9.7", "conda cudnn 8.9.7.29")
    assert f"Build ID: {build_id}\n" in run("readelf", "-n", part).stdout
    # As in NVIDIA's support matrix for cuDNN on CUDA 12 before Blackwell.
    assert {"sm_50", "sm_70", "sm_80", "sm_90"} <= set(architectures.split())
    settings = dict(rows(trace, "SELECT name, value FROM settings"))
    assert (settings["CUDA_MODULE_LOADING"], b"hunter2" in trace.read_bytes()) == ("LAZY", False)


def test_falsified_tables_do_not_crash_the_rules(tmp_path):
    _, honest = scale(tmp_path, 7, "cpu:rtx3070")
    rows(honest, "INSERT INTO unresolved SELECT pid, 'cudaX', path, path, path FROM libraries")
    rng = random.Random(5)
    lies = [
        None,
        "",
        "/",
        "_",
        ".so",
        "libcudnn",
        "libcudnn_ops.so.9",
        "9.1",
        "9" * 5000,
        -1,
        1 << 62,
    ]
    for _ in range(25):
        trace = shutil.copy(honest, tmp_path / "falsified")
        for table in ("files", "searches", "unresolved", "settings"):
            for column in rng.sample(rows(trace, f"PRAGMA table_info({table})")[1:], 2):
                sql = f"UPDATE OR IGNORE {table} SET {column[1]} = ? WHERE rowid % 2 = ?"
                rows(trace, sql, rng.choice(lies), rng.randrange(2))
        assert report("explain", trace)[0] == 1


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        ("t4", []),
        ("gtx1080", ["unsupported-arch"]),
        ("t4,driver=535.54", ["driver-too-old"]),
        ("t4,count=0", ["no-device"]),
    ],
)
def test_doctor_checks_the_machine(profile, expected):
    code, verdict = report("doctor", env={**ON_EMULATOR, "CULPRIT_EMULATOR": profile})
    assert (code, [each["kind"] for each in verdict["findings"]]) == (len(expected), expected)


@needs_no_driver
def test_doctor_without_a_driver_or_a_runnable_command():
    assert kinds("doctor") == ["no-driver"]
    assert report("doctor", "--", "echo", "not JSON")[0] == 125
    done = culprit("doctor", "--", "/no/such/program")
    assert (done.returncode, "cannot start /no/such/program" in done.stderr) == (2, True)
