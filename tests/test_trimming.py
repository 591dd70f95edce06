"""A trace keeps only part of a large module, and replays as if it had all of it."""

import struct

import pytest

from harness import ON_EMULATED_GPU, REPO, compile_job, culprit, record, report, run
from scripts import toolkit
from tests.recorder import rows
from tests.trace_records import take_number, unpack

CARDS = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in (75, 80, 90)]
FLAGS = (*CARDS, "-gencode=arch=compute_80,code=compute_80", "--compress-mode=none")


def record_large(trace, index, *flags):
    program = compile_job(REPO / "tests/recorder/large_module.cu", *FLAGS)
    return record([program, index], trace, "cpu:a100", flags)


@pytest.fixture
def trace(tmp_path):
    assert record_large(tmp_path / "trimmed", 2, "--exact").stdout == "10 12 15\n"
    return tmp_path / "trimmed"


def payloads(trace, table):
    for (listing,) in rows(trace, f"SELECT chunks FROM {table} JOIN payloads p ON p.id = payload"):
        chunks = [
            rows(trace, "SELECT data, size FROM chunks WHERE id = ?", chunk)[0]
            for (chunk,) in struct.iter_unpack("<q", listing)
        ]
        yield b"".join(unpack(*chunk) for chunk in chunks)


def kept_ptx(trace):
    pieces = {}
    for body in map(bytearray, payloads(trace, "excerpts")):
        while body:
            offset, _, size = (take_number(body) for _ in range(3))
            pieces[offset], body = body[:size].decode(), body[size:]
    return "".join(text for _, text in sorted(pieces.items()))


def test_only_the_launched_kernels_are_kept_and_they_assemble(trace, tmp_path):
    (image,) = payloads(trace, "modules")
    assert image.count(b"\x7fELF") == 1
    text = kept_ptx(trace)
    assert all(name in text for name in ("look_up", "add_one", "doubled"))
    assert ".entry _Z13unused_kernel" not in text and "_Z13unused_helperi(" not in text
    (tmp_path / "kept.ptx").write_text(text)
    ptxas = toolkit.find_nvcc().with_name("ptxas")
    done = run(ptxas, "-arch=sm_80", tmp_path / "kept.ptx", "-o", tmp_path / "kept.cubin")
    assert done.returncode == 0, done.stderr


def test_it_replays_on_both_devices(trace):
    assert report("explain", trace)[1]["verdict"] == "clean"
    _, verdict = report("replay", trace, *ON_EMULATED_GPU, env={"CULPRIT_EMULATOR": "a100"})
    assert (verdict["verdict"], verdict["snapshot_bytes_differing"]) == ("clean", 0)


def test_a_finding_is_the_same_as_with_the_whole_code(tmp_path):
    trimmed, whole = tmp_path / "trimmed", tmp_path / "whole"
    record_large(trimmed, 3)
    record_large(whole, 3, "--whole-code")
    assert [image.count(b"\x7fELF") for image in payloads(whole, "modules")] == [len(CARDS)]
    (found,), (expected,) = (report("explain", each)[1]["findings"] for each in (trimmed, whole))
    assert found["kind"] == "out-of-bounds-read"
    for field in ("kernel", "file", "line", "ptx_line", "evidence"):
        assert found[field] == expected[field]


def test_a_lost_excerpt_is_not_clean(trace):
    rows(trace, "DELETE FROM excerpts WHERE payload = (SELECT max(payload) FROM excerpts)")
    assert report("explain", trace)[1]["verdict"] == "inconclusive"


def test_a_malformed_excerpt_is_refused(trace):
    rows(trace, "INSERT INTO excerpts SELECT payload, payload FROM modules")
    done = culprit("explain", trace)
    assert done.returncode == 2
    assert "excerpt of PTX is malformed" in done.stderr
