"""The calls that are kept of a dropped part are enough for every call after it."""

import pytest

from harness import record
from libraries import frontend_job, record_job
from tests.window import check_cuts


@pytest.mark.slow
@pytest.mark.parametrize(
    "job",
    [
        "graph_operations.convolutions",
        "graph_attention.attention",
        "layers.computed",
        "layers.unjudged",
        "tensor_operations.computed",
        "blas_lt.products",
        "rnn.seeded",
        "ctc_and_attention.healthy",
    ],
)
def test_library_objects(tmp_path, job):
    done, trace = record_job(tmp_path, job)
    assert done.returncode == 0, done.stderr
    check_cuts(trace, 6)


@pytest.mark.slow
def test_plans_built_by_cudnn_frontend(tmp_path):
    trace = tmp_path / "job.culprit"
    done = record([frontend_job(), "convolution"], trace, flags=["--exact"])
    assert done.returncode == 0, done.stderr
    check_cuts(trace, 4)
