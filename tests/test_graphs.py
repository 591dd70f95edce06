"""cuDNN's backend API in the reference, against PyTorch, the real cuDNN and its frontend."""

import sys

import pytest

from harness import CUDNN_DIR, ON_EMULATED_GPU, REPO, culprit, record, report
from libraries import check_answers, check_job, frontend_job
from tests.versions import H100


@pytest.mark.parametrize("job", ["convolutions", "pointwise", "products_and_reductions"])
def test_operations(tmp_path, job):
    check_job(tmp_path, f"graph_operations.{job}")


def test_attention(tmp_path):
    check_job(tmp_path, "graph_attention.attention")


def test_descriptors_answer_as_in_the_real_cudnn(tmp_path):
    check_answers(tmp_path, "graph_descriptors")


def test_replay_learns_the_real_cudnns_engines(tmp_path):
    trace = tmp_path / "job.culprit"
    script = [sys.executable, "-B", REPO / "tests/libraries/graph_heuristics.py", H100]
    done = record(script, trace, device=None, env={"LD_LIBRARY_PATH": CUDNN_DIR})
    plans = done.stdout.splitlines()
    assert (done.returncode, len(plans)) == (0, 3), done.stderr
    listing = culprit("show", trace).stdout
    assert [each for each in plans if each not in listing] == []
    assert report("replay", trace, "--on", "cpu")[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize("case", ["convolution", "matmul", "attention", "dropout"])
def test_a_program_built_on_cudnn_frontend(tmp_path, case):
    trace = tmp_path / "job.culprit"
    done = record([frontend_job(), case], trace, flags=["--exact"])
    assert done.stdout == "ok\n", done.stderr
    for device in (("--on", "cpu"), ON_EMULATED_GPU):
        code, verdict = report("replay", trace, *device)
        assert (code, verdict["snapshot_bytes_differing"]) == (0, 0), verdict
