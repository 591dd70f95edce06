"""Kernels that reach the driver as machine code alone are run and checked from their PTX."""

import shutil
import sys

import pytest

from harness import EMULATOR_DIR, compile_c, compile_job, record, report
from scripts import toolkit
from tests.recorder import HERE

needs_nvrtc = pytest.mark.skipif(not toolkit.find_library("nvrtc"), reason="NVRTC is not installed")


def record_compiling(folder, way, threads):
    job = compile_c(HERE / "compiling.c", "-fno-plt", "-lnvrtc", "-lcuda")
    trace = folder / "job.culprit"
    done = record([job, way, threads], trace, flags=["--exact"])
    assert (done.returncode, done.stdout) == (0, "14 21 "), done.stderr
    return trace


@needs_nvrtc
@pytest.mark.parametrize("way", ["linked", "dlsym"])
def test_nvrtc_kernels_replay_on_both_devices(tmp_path, way):
    trace = record_compiling(tmp_path, way, 8)
    for target in (["cpu"], ["gpu", "--driver", EMULATOR_DIR]):
        _, verdict = report("replay", trace, "--on", *target)
        assert verdict["verdict"] == "clean", verdict
        assert verdict["snapshot_bytes_compared"] > verdict["snapshot_bytes_differing"] == 0


@needs_nvrtc
def test_an_overrun_in_an_nvrtc_kernel_is_found(tmp_path):
    _, verdict = report("explain", record_compiling(tmp_path, "linked", 9))
    (finding,) = verdict["findings"]
    assert (finding["kind"], finding["certainty"]) == ("out-of-bounds-write", "proven")
    assert finding["kernel"] == "scale"


def fill_kernel(blank_lines, *flags):
    source = 'extern "C" __global__ void fill(int *cells) { cells[threadIdx.x] = 1; }\n'
    return compile_job("\n" * blank_lines + source, "-arch=sm_120", *flags)


def record_cubin(folder, cubin, compiler, **options):
    """The job also loads an empty library with the compiler's name."""
    library = shutil.copy(compile_c("int nothing;\n", "-shared"), folder / compiler)
    trace = folder / "job.culprit"
    done = record([sys.executable, HERE / "load_cubin.py", cubin, library], trace, **options)
    assert done.returncode == 0, done.stderr
    return trace


def test_a_kernel_from_a_cache_is_unchecked_and_the_remedy_is_named(tmp_path):
    cubin = fill_kernel(0, "-cubin", "-no-lineinfo")
    flags = ["--ptx-from", fill_kernel(0, "-c")]
    _, verdict = report("explain", record_cubin(tmp_path, cubin, "libnvrtc.so", flags=flags))
    assert verdict["verdict"] == "inconclusive"
    assert "USE_PYTORCH_KERNEL_CACHE=0" in verdict["unchecked"][0]


@pytest.mark.parametrize(("cached", "line"), [([2, 3, 4], 4), ([2, 4], None)])
def test_tritons_cache_gives_source_lines_only_for_the_very_cubin(tmp_path, cached, line):
    for blank_lines in cached:
        folder = tmp_path / "cache" / str(blank_lines)
        folder.mkdir(parents=True)
        for form in ("cubin", "ptx"):
            shutil.copy(fill_kernel(blank_lines, f"-{form}"), folder / f"fill.{form}")
    env = {"TRITON_CACHE_DIR": tmp_path / "cache", "RANK": 5}
    trace = record_cubin(tmp_path, fill_kernel(3, "-cubin"), "libtriton.so", env=env)
    (finding,) = report("explain", trace)[1]["findings"]
    assert (finding["kind"], finding["line"], finding["rank"]) == ("out-of-bounds-write", line, 5)
