"""`redact` leaves none of the markers that a job planted, and keeps its failure."""

import ctypes
import re
import shutil
import socket

import numpy as np
import pytest

from harness import (
    CUDNN_DIR,
    EMULATED_LIBRARIES,
    ON_EMULATED_GPU,
    compile_c,
    compile_job,
    culprit,
    record,
    report,
    run,
)
from scripts import toolkit
from tests import importing, reported
from tests.pytorch import record_script
from tests.recorder import rows
from tests.reducing import HERE, cause, check_minimized, launches, record_case
from tests.test_reported_failures import CASES as REPORTED
from tests.test_reported_failures import DEFECT
from tests.trace_records import ZSTD, blocks, store_block, unpack

slow = pytest.mark.slow
MARKER = re.compile(rb"PLANTED_[a-z]+")
LABEL = 0x1234567


def unpack_chunk(data, size):
    """By docs/trace-format.md."""
    if data[:2] != b"BP":
        return unpack(data, size)
    width, mask_size = data[2], data[3] * size // data[2] // 8
    buffer = ctypes.create_string_buffer(size + mask_size)
    sizes = ctypes.c_size_t(len(buffer)), ctypes.c_size_t(len(data) - 4)
    found = ZSTD.ZSTD_decompress(buffer, sizes[0], data[4:], sizes[1])
    return np.frombuffer(buffer.raw[mask_size:found], np.uint8).reshape(width, -1).T.tobytes()


def everything_in(trace):
    """The file, its blocks and its chunks, with PTX's arrays of bytes spelled out."""
    chunks = [unpack_chunk(*row) for row in rows(trace, "SELECT data, size FROM chunks")]
    arrays = re.findall(rb"\.b8[^;{]*\{([\d,\s]+)\}", b"".join(chunks))
    sections = re.findall(rb"(?:\.b8 [\d,]+\s+)+", b"".join(chunks))
    numbers = [re.findall(rb"(?<!b)\d+", text) for text in arrays + sections]
    spelled = [bytes(int(number) % 256 for number in each) for each in numbers]
    return b"\n".join([trace.read_bytes(), *blocks(trace).values(), *chunks, *spelled])


def markers_in(trace):
    return {
        marker.decode().removeprefix("PLANTED_") for marker in MARKER.findall(everything_in(trace))
    }


def record_secrets(folder, *build, flags=(), device="cpu"):
    home = folder / "PLANTED_user"
    home.mkdir()
    program = compile_job(HERE / "programs.cu", "-g", "-lcudnn", *build)
    program = shutil.copy(program, home / "PLANTED_program")
    env = {"LD_LIBRARY_PATH": home, "CUDA_CACHE_PATH": home / "PLANTED_cache", "RANK": 3}
    trace = folder / "secrets.culprit"
    argv = [program, "secrets", LABEL, "PLANTED_argument"]
    done = record(argv, trace, device, flags, env=env)
    assert done.returncode == 1, done.stderr
    rows(trace, "UPDATE meta SET value = 'PLANTED_host' WHERE name = 'host'")
    return trace


def redacted(trace, *options):
    path = trace.with_suffix(".redacted")
    code, summary = report("redact", trace, "-o", path, *options)
    assert code == 0
    return summary, path


UNCOMPRESSED = "--compress-mode=none"
BUILDS = [
    pytest.param((), (), id="plain"),
    pytest.param((), ("--exact",), id="exact", marks=slow),
    pytest.param((UNCOMPRESSED, "-G", "-arch=sm_120"), (), id="debug", marks=slow),
]


@pytest.mark.parametrize(("build", "flags"), BUILDS)
def test_no_marker_is_left_and_the_failure_is(build, flags, tmp_path):
    trace = record_secrets(tmp_path, *build, flags=flags)
    planted = {"tensor", "pinned", "variable", "output", "padding", "mark", "function", "condition"}
    planted |= {"user", "program", "argument", "host", "cache"}
    assert markers_in(trace) >= planted | {"format"}
    before = trace.read_bytes()
    summary, path = redacted(trace)
    assert markers_in(path) == set()
    contents = everything_in(path)
    for secret in (HERE, tmp_path, CUDNN_DIR, "programs.cu"):
        assert str(secret).encode() not in contents
    assert not rows(path, "SELECT * FROM meta WHERE value = ?", socket.gethostname())
    assert (summary["reproduces"], cause(path)) == (True, cause(trace))
    assert [(each["offset"], each["first_bytes"]) for each in summary["kept"]] == [
        (17 * 4, LABEL.to_bytes(4, "little").hex())
    ]
    assert report("replay", path, *ON_EMULATED_GPU)[1]["reproduced"]
    assert rows(path, "PRAGMA freelist_count") == [(0,)]
    assert trace.read_bytes() == before

    ptxas = toolkit.find_nvcc().with_name("ptxas")
    (image,) = [
        text
        for row in rows(path, "SELECT data, size FROM chunks")
        if (text := unpack_chunk(*row)).lstrip().startswith(b".version")
    ]
    if build:
        (tmp_path / "code.ptx").write_bytes(image.rstrip(b"\0"))
        done = run(ptxas, "-arch=sm_120", tmp_path / "code.ptx", "-o", tmp_path / "code.cubin")
        assert done.returncode == 0, done.stderr


@slow
@pytest.mark.parametrize("debugging", ["-G", "-lineinfo"])
def test_machine_code_is_scrubbed_too(debugging, tmp_path):
    lender = compile_job(HERE / "programs.cu", "-g", "-lcudnn")
    build = (UNCOMPRESSED, debugging, "-gencode", "arch=compute_120,code=sm_120")
    trace = record_secrets(tmp_path, *build, flags=("--ptx-from", lender))
    assert {"condition", "format"} <= markers_in(trace)
    summary, path = redacted(trace, "--ptx-from", lender)
    assert (summary["reproduces"], markers_in(path)) == (True, set())
    assert b"programs.cu" not in everything_in(path)
    assert b"\x7fELF" in everything_in(path)


@pytest.mark.pytorch
def test_a_training_run_loses_its_data_and_keeps_its_bad_label(tmp_path):
    script = shutil.copy(HERE / "private_training.py", tmp_path / "PLANTED_script.py")
    trace = record_script(tmp_path, script, 4, "PLANTED_argument")[1]
    assert markers_in(trace) >= {"weights", "images", "script", "argument", "function", "output"}
    for source in (trace, check_minimized(trace)[1]):
        summary, path = redacted(source)
        assert (summary["reproduces"], markers_in(path)) == (True, set())
        assert {each["first_bytes"] for each in summary["kept"]} == {"4d000000"}


@slow
def test_source_text_in_ptx_is_stripped(tmp_path):
    source = "__global__ void kernel(int *out) {\n*out = 1; // PLANTED_comment\n}"
    ptx = compile_job(source, "-ptx", "--source-in-ptx")
    trace = tmp_path / "job"
    done = record([compile_c(HERE / "load_ptx.c", "-lcuda"), ptx, "_Z6kernelPi"], trace)
    assert (done.returncode, markers_in(trace)) == (0, {"comment"})
    path = redacted(trace)[1]
    assert (markers_in(path), report("explain", path)[1]["kernels_run"]) == (set(), 1)


def test_what_a_later_version_adds_is_stripped(tmp_path):
    trace = record_secrets(tmp_path)
    rows(trace, "CREATE TABLE later AS SELECT 'PLANTED_table'")
    rows(trace, "ALTER TABLE devices ADD COLUMN owner DEFAULT 'PLANTED_column'")
    rows(trace, "INSERT INTO meta VALUES ('PLANTED_key', 1), ('later', 'PLANTED_value')")
    rows(trace, "INSERT INTO meta VALUES ('card.PLANTED_id.users', '7 4096 PLANTED_neighbour')")
    rows(trace, "INSERT INTO environment VALUES (1, 'later', 'PLANTED_fact')")
    rows(trace, "INSERT INTO constants VALUES ('later', 1, 'PLANTED_constant')")
    block, data = max(blocks(trace).items())
    store_block(trace, block, data + b"\x0e\0\0\xf0PLANTED_record")
    assert {"table", "column", "key", "neighbour", "fact", "record"} <= markers_in(trace)
    summary, path = redacted(trace)
    assert (summary["reproduces"], markers_in(path)) == (True, set())


def test_without_code_it_says_that_the_failure_is_lost(tmp_path):
    trace = record_secrets(tmp_path)
    path = tmp_path / "out"
    done = culprit("redact", trace, "-o", path, "--drop-code", "--on", "cpu")
    assert "NO LONGER reproduces" in done.stdout
    assert b".entry" not in everything_in(path)
    assert rows(path, "SELECT * FROM modules") == []


def test_stand_ins_are_seeded_numbers_of_modest_size(tmp_path):
    trace = record_case(tmp_path, "training", 40)[1]
    options = ("--before", launches(trace, "gather")[-1], "--dump", "arg2", "--dtype", "float32")
    tables = []
    for seed in (1, 1, 2):
        path = redacted(trace, "--seed", seed)[1]
        culprit("replay", path, "--on", "cpu", *options, "-o", tmp_path / "table.npy")
        tables.append(np.load(tmp_path / "table.npy"))
    assert np.array_equal(tables[0], tables[1])
    assert not np.array_equal(tables[0], tables[2])
    assert ((abs(tables[0]) > 1e-3) & (abs(tables[0]) < 2)).all()
    assert len(report("explain", path)[1]["findings"]) == 1


@pytest.mark.parametrize("seeds", [range(5, 8), pytest.param(range(8, 60), marks=slow)])
def test_it_keeps_the_finding_of_any_program(seeds, tmp_path):
    for seed in seeds:
        trace = record_case(tmp_path, "random", seed, ["--exact"] * (seed % 3 == 2))[1]
        summary, path = redacted(trace)
        assert (summary["reproduces"], cause(path)) == (True, cause(trace)), seed


def test_a_healthy_trace_is_never_called_clean_afterwards(tmp_path):
    trace = record_case(tmp_path, "convolution", flags=["--exact"])[1]
    summary, path = redacted(trace)
    assert (summary["finding"], summary["reproduces"], summary["kept"]) == (None, None, [])
    assert report("explain", path)[0] == 125
    uploaded = (tmp_path / "x.bin").read_bytes()
    assert [uploaded in everything_in(each) for each in (trace, path)] == [True, False]


def test_only_a_gpu_can_say_whether_a_library_bug_stays(tmp_path):
    trace = reported.record_case(tmp_path, "plain", profile=DEFECT)[1]
    output = ("redact", trace, "-o", tmp_path / "out")
    assert report(*output, "--on", "cpu")[1]["reproduces"] is None
    for profile, reproduces in ((DEFECT, True), ("t4", False)):
        summary = report(*output, *EMULATED_LIBRARIES, env={"CULPRIT_EMULATOR": profile})[1]
        assert (summary["reproduces"], summary["checked_on"]) == (reproduces, "gpu")


def test_what_the_recording_left_out_is_still_said(tmp_path):
    trace = reported.record_case(tmp_path, "plain", profile=DEFECT)[1]
    marks = ("window_dropped_calls", "calls_only", "standby", "attached", "detached")
    for name in marks:
        rows(trace, "REPLACE INTO meta VALUES (?, 7)", name)
    rows(trace, "INSERT INTO environment VALUES (1, 'nccl_bypassed', 1)")
    before = report("explain", trace)[1]
    after = report("explain", redacted(trace, "--on", "cpu")[1])[1]
    assert len(before["unchecked"]) == len(marks) + 1
    assert set(before["unchecked"]) < set(after["unchecked"])
    assert [each["findings"][0]["kind"] for each in (before, after)] == ["call-failed"] * 2


def test_a_finding_about_a_job_that_was_seen_from_outside_stays(tmp_path):
    trace = tmp_path / "job"
    record(["true"], trace)
    rows(trace, "INSERT INTO meta VALUES ('outside', 1)")
    library = "/usr/lib/libcuda.so.550.54"
    rows(trace, "INSERT INTO libraries (pid, loaded, path) VALUES (1, 1, ?)", library)
    rows(trace, "INSERT INTO files (path, version) VALUES (?, '550.54')", library)
    rows(trace, "REPLACE INTO settings VALUES (0, 'kernel_module', '535.104')")
    for each in (trace, redacted(trace)[1]):
        assert report("explain", each)[1]["findings"][0]["kind"] == "library-mismatch"
    assert culprit("minimize", trace, "-o", tmp_path / "small").returncode == 0


@pytest.mark.parametrize("case", [pytest.param(c, marks=[slow] * (c != "ranks")) for c in REPORTED])
def test_each_reported_failure_stays(case, tmp_path):
    profile = REPORTED[case][0].format(folder=tmp_path)
    trace = reported.record_case(tmp_path, case, profile=profile)[1]
    assert cause(redacted(trace, "--on", "cpu")[1]) == cause(trace)


@slow
def test_an_imported_log_loses_its_words(tmp_path):
    failure = importing.error_entry("cudnnFoo", "BAD_PARAM", "PLANTED_reason")
    trace, _ = importing.imported(tmp_path, failure + importing.torch_dump(channels=7))
    assert "reason" in markers_in(trace)
    path = redacted(trace, "--on", "cpu")[1]
    assert (markers_in(path), cause(path)) == (set(), cause(trace))
    assert path.stat().st_size < 2 << 20, "its 256 MiB of stand-ins are not stored in full"
