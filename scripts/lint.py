"""Checks formatting and includes, and runs clang-tidy, ruff and mypy. Any warning fails."""

import json
import subprocess
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts import dependencies, layers, toolkit
from scripts.build import STRICT, build
from scripts.paths import BUILD, REPO, VENV
from scripts.shell import CORES, DevError, output_of, print_tally, status_of

RUFF, MYPY = VENV / "bin/ruff", VENV / "bin/mypy"


def source_files(under: list[str]) -> list[Path]:
    listed = output_of("git", "ls-files", "--cached", "--others", "--exclude-standard", *under)
    if listed is None:
        raise DevError("lint needs a git checkout")
    if not listed:
        raise DevError(f"git knows no file under {' '.join(under)}")
    return [Path(name) for name in sorted(listed.splitlines()) if (REPO / name).exists()]


def write_compile_commands(sources: list[Path]) -> Path:
    """One command a file, including the files that tests and benchmarks compile by themselves."""
    built = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(each["directory"], each["file"]).resolve(): each for each in built}
    plain = ["cc", "-std=c11", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-I.", *toolkit.include_flags()]
    for source in sources:
        entry = {"directory": str(REPO), "file": str(source), "arguments": [*plain, str(source)]}
        commands.setdefault(REPO / source, entry)
    folder = BUILD / "lint"
    folder.mkdir(exist_ok=True)
    (folder / "compile_commands.json").write_text(json.dumps(list(commands.values())))
    return folder


def tidy(sources: list[Path]) -> bool:
    if not sources:
        return True
    build(BUILD, STRICT)  # for the generated headers
    command = [
        str(dependencies.clang_tool("clang-tidy")),
        "--quiet",
        f"-p={write_compile_commands(sources)}",
        "--extra-arg=-Wno-unknown-warning-option",
    ]

    def check(source: Path) -> bool:
        done = subprocess.run([*command, source], cwd=REPO, capture_output=True, text=True)
        if done.returncode:
            print(done.stdout or done.stderr, end="")
        return done.returncode == 0

    with ThreadPoolExecutor(CORES) as pool:
        return all(list(pool.map(check, sources)))


def passes(tool: list[str | Path], files: list[Path]) -> bool:
    return not files or status_of(*tool, *files) == 0


def main(arguments: Namespace) -> int:
    dependencies.for_building()
    dependencies.for_linting()
    files = source_files(arguments.paths)
    c_family = [each for each in files if each.suffix in (".c", ".h", ".cpp", ".cu", ".cuh")]
    python = [each for each in files if each.suffix == ".py"]
    typed = [each for each in python if each.parts[0] != "tests"]
    clang_format = str(dependencies.clang_tool("clang-format"))

    if arguments.fix:
        passes([clang_format, "-i"], c_family)
        passes([RUFF, "check", "--quiet", "--fix-only"], python)
        passes([RUFF, "format", "--quiet"], python)
    results = {
        "clang-format": passes([clang_format, "--dry-run", "--Werror"], c_family),
        "includes": layers.check(c_family),
        "ruff check": passes([RUFF, "check", "--quiet"], python),
        "ruff format": passes([RUFF, "format", "--quiet", "--diff"], python),
        "mypy": passes([MYPY, "--no-error-summary"], typed),
        "clang-tidy": tidy([each for each in c_family if each.suffix == ".c"]),
    }
    for name, passed in results.items():
        print(f"{name}: {'ok' if passed else 'FAILED'}")
    failed = list(results.values()).count(False)
    print_tally(len(results) - failed, failed, 0)
    return 1 if failed else 0
