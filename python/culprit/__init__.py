"""Reads culprit's traces: their calls, findings and tensors.

The reading is done by the `culprit` program, so a hostile trace cannot take Python down with it.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from numpy.ma import MaskedArray

__all__ = ["Call", "Finding", "Report", "Trace", "TraceError"]

_UNUSABLE = 2
_READ_CHARACTERS = 1 << 16


class TraceError(Exception):
    """The trace cannot be read, or has no answer to what was asked."""


@dataclass(frozen=True)
class Call:
    call: int
    function: str
    args: dict[str, Any]
    descriptors: dict[str, str]
    status: str | None
    pid: int
    thread: int
    stream: str | None
    start_ns: int
    end_ns: int | None
    parent: int | None
    raw: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Finding:
    kind: str
    certainty: str
    call: int | None
    function: str | None
    kernel: str | None
    file: str | None
    line: int | None
    summary: str
    evidence: list[str]
    fix: str
    raw: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Report:
    verdict: str
    findings: list[Finding]
    unchecked: list[str]
    notes: list[str]
    raw: dict[str, Any] = field(repr=False)


_Record = TypeVar("_Record", Call, Finding, Report)


def _make(kind: type[_Record], raw: dict[str, Any], **parts: Any) -> _Record:
    values = {**raw, **parts, "raw": raw}
    return kind(**{each.name: values[each.name] for each in fields(kind)})


def _program() -> str:
    """CULPRIT_PROGRAM, else the one that was installed with this module, else the path's."""
    prefixes = list(Path(__file__).resolve().parents)[1:5]
    beside = (str(each / "bin/culprit") for each in prefixes if (each / "lib/culprit").is_dir())
    found = os.environ.get("CULPRIT_PROGRAM") or next(beside, None) or shutil.which("culprit")
    if not found:
        raise TraceError("the culprit program was not found; CULPRIT_PROGRAM names it")
    return found


def _listed_calls(listing: IO[str]) -> Iterator[dict[str, Any]]:
    """Holds one call at a time, since a trace may have millions."""
    opening, text, decode = ', "calls": [', "", json.JSONDecoder().raw_decode
    while opening not in text and (more := listing.read(_READ_CHARACTERS)):
        text = text[-len(opening) :] + more
    text, at = text.partition(opening)[2], 0
    while not text.startswith("]", at):
        try:
            call, at = decode(text, at + 2 * text.startswith(", ", at))
        except ValueError:
            if not (more := listing.read(max(_READ_CHARACTERS, len(text) - at))):
                return
            text, at = text[at:] + more, 0
        else:
            yield call
    listing.read()


class Trace:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self.summary: dict[str, Any] = self._ask("show", "--summary")

    def _command(self, name: str, *options: str) -> list[str]:
        return [_program(), name, "--json", *options, str(self.path)]

    def _ask(self, name: str, *options: str) -> dict[str, Any]:
        done = subprocess.run(self._command(name, *options), capture_output=True)
        if done.returncode == _UNUSABLE or not done.stdout.endswith(b"}\n"):
            raise TraceError(done.stderr.decode(errors="replace").strip())
        answer: dict[str, Any] = json.loads(done.stdout)
        return answer

    def calls(self, function: str | None = None, *, failed: bool = False) -> Iterator[Call]:
        """In order. `function` is a shell pattern, such as "cudnn*Forward"."""
        filters = [f"--function={function}"] * bool(function) + ["--failed"] * failed
        with tempfile.TemporaryFile("w+") as errors:
            with subprocess.Popen(
                self._command("show", *filters),
                stdout=subprocess.PIPE,
                stderr=errors,
                encoding="utf-8",
            ) as program:
                assert program.stdout
                yield from (_make(Call, each) for each in _listed_calls(program.stdout))
            if program.returncode:
                errors.seek(0)
                raise TraceError(errors.read().strip())

    def explain(self, timeout: int | None = None) -> Report:
        raw = self._ask("explain", *[f"--timeout={timeout}"] * bool(timeout))
        return _make(Report, raw, findings=[_make(Finding, each) for each in raw["findings"]])

    @cached_property
    def findings(self) -> list[Finding]:
        """The root cause comes first. An empty list proves nothing; see explain()'s verdict."""
        return self.explain().findings

    def tensor(
        self,
        call: int,
        buffer: str | int,
        *,
        dtype: str | None = None,
        shape: Sequence[int] | None = None,
    ) -> MaskedArray[Any, Any]:
        """A buffer as it was after that call, with its unknown elements masked.

        `buffer` is an address, or what `culprit replay --dump` takes.
        """
        import numpy

        options = [
            f"--until={call}",
            f"--dump={hex(buffer) if isinstance(buffer, int) else buffer}",
        ]
        options += [f"--dtype={dtype}"] * bool(dtype)
        options += [f"--shape={','.join(map(str, shape))}"] if shape else []
        with tempfile.TemporaryDirectory() as folder:
            values, mask = Path(folder, "values.npy"), Path(folder, "mask.npy")
            self._ask("replay", "--on=cpu", *options, f"-o{values}", f"--mask={mask}")
            masked: Any = numpy.ma.MaskedArray  # typed only in some releases of NumPy
            tensor: MaskedArray[Any, Any] = masked(numpy.load(values), numpy.load(mask))
            return tensor
