"""Finds NVIDIA's compiler, headers and libraries: in a toolkit, or in Python wheels."""

import os
import re
import shutil
import site
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from scripts.paths import KIT, REPO, WHEELS

OLDEST_CUDA = 13000


def candidate_roots() -> Iterator[Path]:
    wheels = sorted(WHEELS.glob("nvidia/*"))
    if os.environ.get("CULPRIT_FETCH_CUDA") == "1":
        yield from wheels
        return
    for variable in ("CULPRIT_CUDA_ROOTS", "CUDA_HOME", "CUDA_PATH"):
        yield from map(Path, filter(None, os.environ.get(variable, "").split(os.pathsep)))
    if nvcc := shutil.which("nvcc"):
        yield Path(nvcc).resolve().parents[1]
    yield Path("/usr/local/cuda")
    yield from wheels
    for packages in site.getsitepackages():
        yield from sorted(Path(packages).glob("nvidia/*"))
    yield Path("/usr")
    yield KIT / "nvidia"


@cache
def is_too_old(root: Path) -> bool:
    header = root / "include/cuda.h"
    text = header.read_text(errors="replace") if header.is_file() else ""
    version = re.search(r"#define CUDA_VERSION (\d+)", text)
    return version is not None and int(version[1]) < OLDEST_CUDA


def roots() -> list[Path]:
    """Folders that may have bin/, include/ and lib/, the preferred first."""
    return [root for root in dict.fromkeys(candidate_roots()) if not is_too_old(root)]


def find(*patterns: str) -> Path | None:
    matches = (path for root in roots() for each in patterns for path in sorted(root.glob(each)))
    return next((path for path in matches if path.is_file()), None)


def find_nvcc() -> Path | None:
    return find("bin/nvcc")


def find_header(name: str) -> Path | None:
    folders = ("include", "include/*-linux-gnu", "extras/CUPTI/include")
    return find(*(f"{folder}/{name}" for folder in folders))


def find_library(name: str) -> Path | None:
    """By its versioned name, since wheels have no libNAME.so link."""
    folders = ("lib64", "lib", "lib/*-linux-gnu", "extras/CUPTI/lib64")
    return find(*(f"{folder}/lib{name}.so.[0-9]*" for folder in folders))


def find_driver_to_link() -> Path | None:
    """The toolkit's link stub, or else the installed driver."""
    if stub := find("lib64/stubs/libcuda.so", "lib/stubs/libcuda.so") or find_library("cuda"):
        return stub
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), "/usr/local/nvidia/lib64"]
    drivers = (Path(folder, "libcuda.so.1") for folder in folders if folder)
    return next((driver for driver in drivers if driver.exists()), None)


@cache
def include_dirs() -> list[Path]:
    """The same folders that the build uses."""
    names = "cuda.h", "cupti_callbacks.h", "cudnn.h", "cudaProfiler.h", "cublasLt.h"
    headers = map(find_header, names)
    first = [header.parent for header in headers if header]
    script = REPO / "schema/api/find_headers.py"
    found = subprocess.run([sys.executable, script, *first], capture_output=True, text=True)
    if found.returncode:
        raise FileNotFoundError(found.stderr.strip())
    return [Path(line) for line in found.stdout.splitlines()]


def include_option() -> str:
    """Tells Meson those folders."""
    return f"-Dnvidia_include={','.join(map(str, include_dirs()))}"


def include_flags() -> list[str]:
    # Naming /usr/include again would break the C++ library's #include_next.
    folders = [each for each in include_dirs() if not each.is_relative_to("/usr/include")]
    return [word for folder in folders for word in ("-isystem", str(folder))]
