"""Holds includes to the one direction of docs/architecture.md."""

import re
from collections.abc import Iterator
from pathlib import Path

from scripts.paths import REPO

# What each folder may include, besides its own files. The longest match decides.
MAY_USE = {
    "base/": [],
    "include/": [],
    "schema/api/": ["base/"],
    "schema/image/": ["base/", "schema/record.h"],
    "schema/": ["base/"],
    "recorder/audit/": [
        "recorder/session.h",
        "recorder/load_log.h",
        "recorder/rendezvous.h",
        "schema/cuda_libraries.h",
    ],
    "recorder/collector/": ["base/", "schema/", "recorder/"],
    "recorder/": ["base/", "include/", "schema/"],
    "replayer/cpu/math/": ["base/", "replayer/cpu/reference/vendor.h"],
    "replayer/cpu/ptx/": ["base/", "schema/image/", "replayer/cpu/"],
    "replayer/": ["base/", "schema/"],
    "importer/": ["base/", "schema/"],
    "emulator/": ["base/", "schema/", "replayer/cpu/"],
    "cli/": [""],
    "bench/": [""],
    "examples/": ["include/"],
    "tests/": [""],
}
NEVER = {
    "recorder/probe/": ("recorder/collector/", "schema/trace.h", "schema/writer.h"),
    "recorder/collector/": ("recorder/probe/",),
    "replayer/cpu/": ("replayer/gpu/", "replayer/explain/"),
    "replayer/gpu/": ("replayer/explain/",),
}


def is_allowed(source: str, header: str) -> bool:
    folder = max((each for each in MAY_USE if source.startswith(each)), key=len, default=None)
    is_barred = any(source.startswith(at) and header.startswith(NEVER[at]) for at in NEVER)
    return folder is not None and not is_barred and header.startswith((folder, *MAY_USE[folder]))


def violations(sources: list[Path]) -> Iterator[str]:
    for source in sources:
        for header in re.findall(r'^#include "(.+/.+)"', (REPO / source).read_text(), re.M):
            if not is_allowed(str(source), header):
                yield f"{source} may not include {header}; see scripts/layers.py"


def check(sources: list[Path]) -> bool:
    found = list(violations(sources))
    for line in found:
        print(line)
    return not found
