"""A job's own profiler gets CUPTI, and the recording goes on without it."""

import pytest

from harness import compile_c, record, report, run
from tests.recorder import HERE, calls, needs_no_driver, record_real, shown

GIVEN_UP = "given up to the job's own profiler"


def profiled_job():
    return compile_c(HERE / "profiler.c", "-fno-plt", "-lcupti", "-lcudart")


@pytest.mark.parametrize("way", ["linked", "v2", "dlsym", "first", "finalize", "in_a_call"])
def test_the_profiler_sees_what_it_would_without_the_recorder(tmp_path, way):
    trace = tmp_path / "job.culprit"
    done = record([profiled_job(), way], trace)
    assert (done.returncode, done.stdout) == (0, "100 200 " if way == "first" else "200 "), done
    assert shown(trace)["processes"][0]["environment"]["cupti"] == GIVEN_UP
    assert [call["args"]["size"] for call in calls(trace, "cudaMalloc")] == [100, 200, 300]
    _, verdict = report("explain", trace)
    if way == "in_a_call":
        assert verdict["verdict"] == "inconclusive"
        assert GIVEN_UP in str(verdict["unchecked"])
    else:
        assert verdict["verdict"] == "clean", verdict


@needs_no_driver
def test_the_real_cupti_refuses_as_it_would_without_the_recorder(tmp_path):
    alone = run(profiled_job(), "first")
    done, _ = record_real(tmp_path, profiled_job(), "first")
    assert "subscribe(" in alone.stderr
    assert done.returncode == alone.returncode
    assert done.stderr.startswith(alone.stderr)
