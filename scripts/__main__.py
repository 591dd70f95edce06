"""Builds, tests and checks culprit. Each command first installs what it lacks."""

import argparse
import sys
from collections.abc import Callable

from bench import suite as benchmarks
from scripts import coverage, demo, dependencies, fuzz, gpu_check, gpu_kit, lint, package, suite
from scripts.build import STRICT, build
from scripts.paths import BUILD
from scripts.programs import CompileError
from scripts.shell import DevError


def setup(_: argparse.Namespace) -> int:
    dependencies.for_building()
    dependencies.for_linting()
    return 0


def build_strictly(_: argparse.Namespace) -> int:
    dependencies.for_building()
    build(BUILD, STRICT)
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev", description=__doc__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def add(
        name: str, run: Callable[[argparse.Namespace], int], summary: str | None
    ) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(run=run)
        return command

    add("setup", setup, "Installs the compilers, libraries and linters.")
    add("build", build_strictly, "Compiles into build/, or $CULPRIT_BUILD. Any warning fails.")
    add("coverage", coverage.main, coverage.__doc__)
    add("demo", demo.main, demo.__doc__)

    command = add("test", suite.main, suite.__doc__)
    command.add_argument("--all", action="store_true", help="PyTorch's CUDA build too (11 GB)")
    command.add_argument("--quick-pytorch", action="store_true", help="a few of those tests")
    command.add_argument("--install-only", action="store_true", help="what those tests need")
    command.add_argument("--sanitize", action="store_true", help="under ASan and UBSan")
    command.add_argument("--as-configured", action="store_true", help="keep the build's options")

    command = add("lint", lint.main, lint.__doc__)
    command.add_argument("--fix", action="store_true", help="reformat the files first")
    command.add_argument("paths", nargs="*", help="only the files under these")

    command = add("bench", benchmarks.main, benchmarks.__doc__)
    command.add_argument("name", nargs="?", choices=benchmarks.BENCHMARKS, help="only this one")
    command.add_argument("--log-mb", type=int, default=1000, help="for import (default: 1000)")
    command.add_argument("--threads", type=int, default=0, help="cores to use (default: all)")
    command.add_argument("--rounds", type=int, default=9, help="runs of each kind (default: 9)")

    command = add("fuzz", fuzz.main, fuzz.__doc__)
    command.add_argument("name", nargs="?", choices=fuzz.LONGEST_INPUT, help="only this one")
    command.add_argument("--minutes", type=float, default=20, help="for each (default: 20)")

    command = add("gpu-check", gpu_check.main, gpu_check.__doc__)
    command.add_argument("--emulate", action="store_true", help="use the emulator for a card")
    command.add_argument("--only", default="", metavar="TEXT", help="jobs with TEXT in their name")

    add("package", package.main, package.__doc__)
    add("gpu-kit", gpu_kit.main, gpu_kit.__doc__)
    return parser


def main() -> int:
    parser = make_parser()
    arguments, rest = parser.parse_known_args()
    arguments.rest = rest
    if arguments.rest and getattr(arguments, "run", None) is not suite.main:
        parser.error(f"unrecognized arguments: {' '.join(arguments.rest)}")
    if "run" not in arguments:
        parser.print_help()
        return 2
    try:
        return int(arguments.run(arguments))
    except (DevError, CompileError, FileNotFoundError) as error:
        print(f"./dev: {error}", file=sys.stderr)
        return 1


sys.exit(main())
