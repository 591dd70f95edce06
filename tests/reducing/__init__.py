"""The jobs beside this file, and what the tests of slices, `minimize` and `redact` share."""

from pathlib import Path

from harness import compile_job, record, report
from tests.recorder import calls
from tests.trace_records import blocks, store_block

HERE = Path(__file__).parent
PLACE = ("kind", "certainty", "call", "function", "kernel", "thread", "block", "address", "offset")


def programs(*flags):
    return compile_job(HERE / "programs.cu", "-g", "-lcudnn", *flags)


def record_case(folder, case, number=0, flags=(), program=None, **options):
    """Returns the finished process and the trace."""
    trace = folder / f"{case}.culprit"
    argv = [program or programs(), case, number]
    return record(argv, trace, flags=flags, cwd=folder, **options), trace


def record_endless(folder, variant):
    """The `spinning` job, as if its `spin` kernel had run for days."""
    trace = record_case(folder, "spinning", variant)[1]
    for block, data in blocks(trace).items():
        store_block(trace, block, data.replace(b"\0\0\0\0NIPS", b"\xff\xff\xff\0NIPS"))
    return trace


def launches(trace, kernel):
    return [call["call"] for call in calls(trace) if kernel in str(call["args"].get("kernel"))]


def cause(trace, *options):
    """Where the first finding is, or None."""
    findings = report("explain", trace, *options)[1]["findings"]
    return {field: findings[0].get(field) for field in PLACE} if findings else None


def check_minimized(trace, *options, most_calls=30, **run_options):
    """Minimizes it, and holds the result to the same finding. Returns the summary and the path."""
    small = trace.with_suffix(".small")
    code, summary = report("minimize", trace, "-o", small, *options, **run_options)
    assert code == 0
    assert cause(small) == cause(trace)
    assert len(report("show", small)[1]["calls"]) == summary["calls"] <= most_calls, summary
    return summary, small
