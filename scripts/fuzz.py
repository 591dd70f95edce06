"""Runs libFuzzer, under ASan and UBSan, on each kind of file that culprit parses."""

import os
import re
import subprocess
import tempfile
from argparse import Namespace
from pathlib import Path

from scripts import dependencies, toolkit
from scripts.build import build
from scripts.paths import BUILD, FUZZ_BUILD, REPO
from scripts.shell import print_tally, run

LONGEST_INPUT = {"trace": 16384, "fatbin": 32768, "elf": 32768, "ptx": 12288, "log": 8192}
OPTIONS = {"b_sanitize": "address,undefined", "optimization": "1", "fuzz": "true"}
MEMORY_MB = 4096
HANG_SECONDS = 30


def prepare(names: list[str]) -> None:
    dependencies.for_building()
    dependencies.for_testing()
    dependencies.for_comparing()
    build(BUILD, {})
    if not (FUZZ_BUILD / "build.ninja").exists():
        flags = [f"-D{name}={value}" for name, value in OPTIONS.items()]
        env = {"CC": dependencies.for_fuzzing()}
        run("meson", "setup", FUZZ_BUILD, toolkit.include_option(), *flags, env=env)
    run("ninja", "-C", FUZZ_BUILD, *(f"tests/fuzz/{name}" for name in names))
    for name in names:
        if not (corpus := FUZZ_BUILD / "runs" / name / "corpus").exists():
            env = {"PYTHONPATH": str(REPO / "tests")}
            run(dependencies.PYTHON, "-m", "tests.fuzz.seeds", name, corpus, env=env)


def fuzz(name: str, minutes: float) -> bool:
    folder = FUZZ_BUILD / "runs" / name
    command: list[str | Path] = [
        FUZZ_BUILD / "tests/fuzz" / name,
        folder / "corpus",
        f"-max_total_time={max(1, round(minutes * 60))}",
        f"-max_len={LONGEST_INPUT[name]}",
        f"-rss_limit_mb={MEMORY_MB}",
        f"-timeout={HANG_SECONDS}",
        f"-artifact_prefix={folder}/",
    ]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch, open(folder / "log", "w") as log:
        env = {
            **os.environ,
            "CULPRIT_FUZZ_SCRATCH": scratch,
            "CULPRIT_FUZZ_TRACES": str(folder / "*.culprit"),
            "ASAN_OPTIONS": "malloc_context_size=4",
            "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
        }
        status = subprocess.run(command, env=env, stderr=log).returncode
    last = re.findall(r"^#(\d+)\s.*cov: (\d+)", (folder / "log").read_text(errors="replace"), re.M)
    inputs, edges = last[-1] if last else (0, 0)
    result = f"FAILED, see {folder / 'log'}" if status else "ok"
    print(f"{name}: {inputs} inputs, {edges} edges, {result}")
    return status == 0


def main(arguments: Namespace) -> int:
    names = [arguments.name] if arguments.name else list(LONGEST_INPUT)
    prepare(names)
    results = [fuzz(name, arguments.minutes) for name in names]
    print_tally(results.count(True), results.count(False), 0)
    return 0 if all(results) else 1
