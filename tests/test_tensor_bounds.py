"""Tensor bounds, over a stand-in for PyTorch's allocator."""

import pytest

from harness import ON_EMULATED_GPU, compile_job, record, report
from tests.stacks import HERE, check_marked_lines, pooled_job

JOB = HERE / "pooled.py"
WRITE = "out-of-bounds-write"
# The kind, and the size that the finding must give the buffer.
FAULTS = {
    "neighbour": (WRITE, 512),
    "padding": (WRITE, 20),
    "before": (WRITE, 20),
    "view": (WRITE, 512),
    "reused": (WRITE, 40),
    "stale": ("use-after-free", 64),
    "vector": ("out-of-bounds-read", 20),
    "copy": (WRITE, 20),
    "descriptor": (WRITE, 20),
    "raw": (WRITE, 512),
}


def explain_pooled(folder, case, state, **options):
    done = record(pooled_job(case, state), folder / "t", **options)
    assert done.returncode == 0, done.stderr
    return int(done.stdout), report("explain", folder / "t")[1]


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_inside_one_allocation_is_named_with_its_lines(case, tmp_path):
    kind, size = FAULTS[case]
    (finding,) = explain_pooled(tmp_path, case, "faulty")[1]["findings"]
    assert (finding["kind"], finding["certainty"]) == (kind, "proven")
    assert f"the {size}-byte " in " ".join([finding["summary"], *finding["evidence"]])
    check_marked_lines(finding, JOB, case)


@pytest.mark.parametrize("taps", ["both", "cupti", "interpose"])
def test_the_healthy_twins_are_clean_and_the_allocators_reports_pass(taps, tmp_path):
    cases = ",".join(FAULTS)
    reports, verdict = explain_pooled(tmp_path, cases, "healthy", flags=["--taps", taps])
    assert (verdict["verdict"], reports) == ("clean", 18), verdict


@pytest.mark.parametrize(
    ("case", "without", "reason"),
    [
        ("unreported", "", "not reported by the job's allocator"),
        ("neighbour", "tensors", "not recorded"),
    ],
)
def test_without_bounds_the_verdict_is_not_clean(case, without, reason, tmp_path):
    _, verdict = explain_pooled(tmp_path, case, "faulty", env={"CULPRIT_WITHOUT": without})
    assert verdict["verdict"] == "inconclusive"
    assert f"the bounds of PyTorch's tensors were {reason}" in verdict["unchecked"][0]


def record_virtual(folder, case, flags=()):
    done = record([compile_job(HERE / "virtual.cu", "-lcuda"), case], folder / "t", flags=flags)
    return done, report("explain", folder / "t")[1]


def test_neighbouring_mappings_are_one_buffer_on_both_devices(tmp_path):
    done, verdict = record_virtual(tmp_path, "healthy", ["--exact"])
    assert done.returncode == 0, done.stderr
    for each in (verdict, report("replay", tmp_path / "t", *ON_EMULATED_GPU)[1]):
        assert (each["verdict"], each["snapshot_bytes_differing"]) == ("clean", 0), each
        assert each["snapshot_bytes_compared"] >= 12


def test_an_access_past_the_last_mapping_is_a_fault(tmp_path):
    done, verdict = record_virtual(tmp_path, "unmapped")
    finding = verdict["findings"][0]
    assert (done.returncode, finding["kind"], finding["certainty"]) == (1, WRITE, "proven")
    assert finding["offset"] == finding["buffer_bytes"] == 4 << 20


def test_memory_that_is_mapped_twice_is_followed(tmp_path):
    done, verdict = record_virtual(tmp_path, "twice")
    assert (done.returncode, verdict["verdict"]) == (0, "clean"), verdict
