"""Runs NVIDIA's compute-sanitizer and culprit on the same faulty kernels and healthy twins."""

import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from scripts import toolkit
from scripts.programs import CompileError
from tests import twins

TOOLS = ["memcheck", "racecheck", "synccheck", "initcheck"]
TOOL_FLAGS = {"memcheck": ["--track-stream-ordered-races", "all"]}
SUMMARY = re.compile(r"^=+ (?:ERROR|RACECHECK) SUMMARY: (\d+) ", re.MULTILINE)
RUN_SECONDS = 30


@dataclass
class Row:
    """For the faulty run and then its twin, who objected; None where nothing was run."""

    case: twins.Case
    culprit: tuple[bool, bool] | None = None
    sanitizer: tuple[list[str], list[str]] | None = None


def find_sanitizer() -> Path | None:
    if on_path := shutil.which("compute-sanitizer"):
        return Path(on_path)
    nvcc = toolkit.find_nvcc()
    beside = nvcc.with_name("compute-sanitizer") if nvcc else None
    return beside if beside and beside.exists() else None


def objecting_tools(sanitizer: Path, job: list[str], deadline: float) -> list[str] | None:
    """None if a tool gave no summary, which must not pass for silence."""
    objecting = []
    for tool in TOOLS:
        command = [str(sanitizer), "--tool", tool, *TOOL_FLAGS.get(tool, []), *job]
        seconds = max(1, min(RUN_SECONDS, deadline - time.monotonic()))
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, errors="replace", timeout=seconds
            )
        except subprocess.TimeoutExpired:
            return None
        if not (summary := SUMMARY.search(done.stdout + done.stderr)):
            return None
        if int(summary[1]):
            objecting.append(tool)
    return objecting


@dataclass
class Comparison:
    culprit: twins.Culprit
    sanitizer: Path | None
    device: str
    folder: Path
    deadline: float

    def explain(self, case: twins.Case, faulty: bool) -> twins.Report:
        job = twins.command(case.name, faulty)
        trace = self.folder / f"{case.name}.{job[-1]}.culprit"
        return twins.explain(self.culprit, trace, job, "--device", self.device)

    def measure(self, case: twins.Case) -> Row:
        row = Row(case)
        if time.monotonic() > self.deadline or (case.may_hang and self.device == "gpu"):
            return row
        try:
            caught = twins.is_caught(case, self.explain(case, True))
            row.culprit = (caught, not twins.is_clean(self.explain(case, False)))
        except (ValueError, CompileError):
            row.culprit = (False, False)
            return row
        if self.sanitizer:
            faulty = objecting_tools(self.sanitizer, twins.command(case.name, True), self.deadline)
            healthy = objecting_tools(
                self.sanitizer, twins.command(case.name, False), self.deadline
            )
            row.sanitizer = None if faulty is None or healthy is None else (faulty, healthy)
        return row

    def run(self, cases: list[twins.Case], workers: int) -> list[Row]:
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(self.measure, cases))


def counts(results: list[tuple[object, object] | None]) -> str:
    run = [result for result in results if result is not None]
    caught = sum(bool(faulty) for faulty, _ in run)
    false = sum(bool(healthy) for _, healthy in run)
    missed, not_run = len(run) - caught, len(results) - len(run)
    return f"{caught} caught, {missed} missed, {false} false, {not_run} not run"


def cell(result: tuple[object, object] | None) -> str:
    if result is None:
        return "not run"
    return ("caught" if result[0] else "missed") + (", false" if result[1] else "")


def table(rows: list[Row]) -> Iterator[str]:
    yield f"{'faulty kernel':28}{'kind':22}{'culprit':16}compute-sanitizer"
    for row in rows:
        tools = f" ({', '.join(row.sanitizer[0])})" if row.sanitizer and row.sanitizer[0] else ""
        results = f"{cell(row.culprit):16}{cell(row.sanitizer)}{tools}"
        yield f"{row.case.name:28}{row.case.kind:22}{results}"
    yield f"culprit: {counts([row.culprit for row in rows])}"
    yield f"compute-sanitizer: {counts([row.sanitizer for row in rows])}"
