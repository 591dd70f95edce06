"""Usage: python -m tests.fuzz.seeds NAME FOLDER. Writes well-formed inputs for a fuzz target."""

import sys
from pathlib import Path

from harness import REPO, compile_c, compile_job, culprit, record
from tests import importing, trace_records
from tests.jobs.manifest import JOBS

KERNELS = REPO / "tests/unit/ptx/kernels"
SMALL = 'extern "C" __global__ void kernel(float *p, int n, double x)\n{ p[n] = x; }\n'
CARDS = [
    "-gencode=arch=compute_75,code=[sm_75,compute_75]",
    "-gencode=arch=compute_120,code=sm_120",
]


def fatbin(_):
    for packing in (["-no-compress"], ["--compress-mode=speed"], ["--compress-mode=size"]):
        yield compile_job(SMALL, "-fatbin", "-Xfatbin=-compress-all", *CARDS, *packing).read_bytes()
    yield compile_job(SMALL, "-cubin", "-arch=sm_90").read_bytes()


def elf(_):
    library = '#include <stdio.h>\nint greet(int n) { return printf("%d", n); }\n'
    for version in (2, 4, 5):
        yield compile_c(library, "-shared", "-fPIC", f"-gdwarf-{version}").read_bytes()
    yield compile_job(SMALL, "-shared", "-Xcompiler=-fPIC").read_bytes()


def ptx(_):
    """Each kernel alone, after the module's declarations."""
    for source in sorted(KERNELS.glob("*.cu")):
        text = compile_job(source, "-ptx", "-arch=sm_90", "-no-lineinfo").read_bytes()
        head, *kernels = text.split(b".visible .entry")
        yield from (head + b".visible .entry" + kernel for kernel in kernels)
    yield compile_job(SMALL, "-ptx").read_bytes()


def texts():
    yield from (importing.real_log(major) for major in (7, 8, 9))
    yield from (importing.torch_dump(), importing.frontend_graph())


def log(_):
    for text in texts():
        yield from (text[at : at + 6000].encode() for at in range(0, len(text), 5000))


def trace(folder):
    """The traces go beside the folder. A seed is one's number, and its records."""
    traces = []
    for job in [job for job in JOBS if job.fault][::3]:
        traces.append(folder.parent / f"{len(traces):03}.culprit")
        record(job.command(), traces[-1])
    for text in texts():
        traces.append(folder.parent / f"{len(traces):03}.culprit")
        culprit("import", "-", "-o", traces[-1], input=text)
    for number, path in enumerate(traces):
        yield bytes([number]) + b"".join(trace_records.blocks(path).values())


if __name__ == "__main__":
    target, output = sys.argv[1], Path(sys.argv[2])
    output.parent.mkdir(parents=True, exist_ok=True)
    # All first, since `./dev fuzz` takes a folder that exists for a seeded one.
    seeds = list(globals()[target](output))
    output.mkdir()
    for index, seed in enumerate(seeds):
        (output / f"seed-{index}").write_bytes(seed)
