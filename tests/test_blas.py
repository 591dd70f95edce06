"""The reference's cuBLAS and cuBLASLt, against PyTorch and the real cuBLASLt."""

import json
import sys

import pytest

from harness import ON_EMULATED_GPU, REPO, culprit, record, report, run
from libraries import check_job, record_job, with_outputs
from scripts.programs import required_library

REFUSALS = [
    "lda is 3, but must be at least 1 and at least m, which is 4",
    "ldb is 2, but must be at least 1 and at least n, which is 3",
    "transa is 7",
    "n is -3, and cannot be negative",
    "must point to the host's memory in this pointer mode",
    "no product with A in CUDA_R_16F, B in CUDA_R_32F",
    "incx cannot be 0",
    "lda and ldb must be at least rows",
    "must be a multiple of 256",
    "Bdesc is 4 by 4, but must be 3 by 4",
    "the ld of Adesc is 3",
    "BIAS_POINTER is NULL",
    "EPILOGUE_AUX_LD is 8, but must be a multiple of 128",
    "workspaceSizeInBytes is 63, but the library needs 64 bytes",
]
SILENT = {
    "cublasSgemm_v2": ("out-of-bounds-read", "as A: the call needs 76 bytes, and 64 are there"),
    "cublasSgemm_v2_64": ("bad-argument", "A and C that overlap"),
    "cublasSgemmStridedBatched": ("bad-argument", "C[0] and C[1] that overlap"),
    "cublasSgemmBatched": ("out-of-bounds-write", "as Carray[1]"),
    "cublasSaxpy_v2": ("out-of-bounds-write", "as y"),
    "cublasLtMatmul": ("out-of-bounds-read", "as BIAS_POINTER"),
    "cublasSgemv_v2": ("use-after-free", "the handle's workspace"),
}


@pytest.mark.parametrize(
    "job", ["blas.gemm", "blas.vectors", "blas.copies", "blas_lt.narrow_types"]
)
def test_results_are_pytorchs(tmp_path, job):
    check_job(tmp_path, job)


def test_lt_products_are_pytorchs_and_replay_at_other_addresses(tmp_path):
    trace = check_job(tmp_path, "blas_lt.products")
    env = {"CULPRIT_EMULATOR": "rtx5090,hints=refused"}
    code, verdict = report("replay", trace, *ON_EMULATED_GPU, env=env)
    assert (code, verdict["relocated"], verdict["snapshot_bytes_differing"]) == (0, True, 0)


def test_rounding_is_forgiven_only_in_a_mode_that_allows_it(tmp_path):
    done, trace = record_job(tmp_path, "blas.rounding")
    assert done.returncode == 0, done.stderr
    outputs = json.loads((tmp_path / "outputs.json").read_text())
    _, verdict = report("explain", with_outputs(trace, outputs, "rival"))
    assert [(each["kind"], each["function"], each["count"]) for each in verdict["findings"]] == [
        ("wrong-result", "cublasSgemm_v2_64", 1),
        ("wrong-result", "cublasGemmEx_64", 1),
        ("wrong-result", "cublasSdot_v2", 1),
    ]


def test_a_refusal_names_the_argument_and_the_rule(tmp_path):
    done, trace = record_job(tmp_path, "blas_mistakes.refused")
    assert done.returncode == 0, done.stderr
    text = culprit("explain", trace, "--json").stdout
    assert [words for words in REFUSALS if words not in text] == [], text


def test_silent_mistakes_are_named_and_their_twins_are_clean(tmp_path):
    _, trace = record_job(tmp_path, "blas_mistakes.silent", 1)
    findings = {each["function"]: each for each in report("explain", trace)[1]["findings"]}
    assert {name: each["kind"] for name, each in findings.items()} == {
        name: kind for name, (kind, _) in SILENT.items()
    }
    assert all(words in findings[name]["summary"] for name, (_, words) in SILENT.items()), findings

    trace.unlink()
    done, trace = record_job(tmp_path, "blas_mistakes.silent", 0)
    assert (done.returncode, report("explain", trace)[0]) == (0, 0)
    shown = culprit("show", trace, "--function", "cublasLtMatmul").stdout
    assert "fp32 [4,4] column-major ld 4" in shown
    assert "CUBLAS_COMPUTE_32F NN, scalars CUDA_R_32F, CUBLASLT_EPILOGUE_BIAS" in shown
    [batched] = report("show", trace, "--function", "*StridedBatched")[1]["calls"]
    assert batched["descriptors"]["C"] == "fp32 [2,4,4] strides [16,1,4]"


def test_a_null_among_a_batchs_pointers_is_named(tmp_path):
    done, trace = record_job(tmp_path, "blas_mistakes.null_in_a_batch", flags=())
    assert "cudaErrorIllegalAddress" in done.stderr
    assert "Aarray[1] = 0x0" in report("explain", trace)[1]["findings"][0]["summary"]


def test_descriptors_answer_as_the_real_cublaslts_do(tmp_path):
    script = [sys.executable, REPO / "tests/libraries/lt_answers.py", required_library("cublasLt")]
    real = run(*script).stdout.splitlines()
    done = record(script, tmp_path / "job.culprit")
    emulated = done.stdout.splitlines()
    assert "on the emulator" in done.stderr
    assert len(real) > 6000
    assert [pair for pair in zip(real, emulated, strict=True) if pair[0] != pair[1]] == []
