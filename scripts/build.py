"""Configures and compiles a build folder."""

import json
from collections.abc import Sequence
from pathlib import Path

from scripts import toolkit
from scripts.shell import run

Options = dict[str, str]

STRICT: Options = {"werror": "true"}
SANITIZED: Options = {**STRICT, "b_sanitize": "address,undefined", "optimization": "1"}


def current_options(folder: Path) -> Options:
    def as_text(value: object) -> str:
        return ",".join(value) if isinstance(value, list) else str(value).lower()

    options = json.loads((folder / "meson-info/intro-buildoptions.json").read_text())
    return {option["name"]: as_text(option["value"]) for option in options}


def build(folder: Path, options: Options, meson: Sequence[str] = ("meson",)) -> Path:
    """Returns the program. Options that are not named keep their values."""
    flags = [f"-D{name}={value}" for name, value in options.items()]
    if not (folder / "build.ninja").exists():
        run(*meson, "setup", folder, toolkit.include_option(), *flags)
    elif not options.items() <= current_options(folder).items():
        run(*meson, "configure", folder, *flags)
    run("ninja", "-C", folder)
    return folder / "cli/culprit"
