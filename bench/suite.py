"""Measures recording, replay and the trace tools. Fails if a target is missed."""

from argparse import Namespace

from bench import (
    convolution_speed,
    explain_speed,
    export_speed,
    import_speed,
    kernel_speed,
    minimize_speed,
    ptx_coverage,
    pytorch_cost,
    recording_overhead,
    saving_speed,
    scaling,
)
from scripts.shell import DevError

BENCHMARKS = {
    "recording": recording_overhead.main,
    "saving": saving_speed.main,
    "scaling": scaling.main,
    "convolution": convolution_speed.main,
    "kernels": kernel_speed.main,
    "ptx": ptx_coverage.main,
    "explain": explain_speed.main,
    "export": export_speed.main,
    "import": import_speed.main,
    "minimize": minimize_speed.main,
    "pytorch": pytorch_cost.main,
}


def main(arguments: Namespace) -> int:
    if arguments.rounds < 1 or arguments.threads < 0:
        raise DevError("--rounds and --threads must be at least 1")
    names = [arguments.name] if arguments.name else BENCHMARKS
    return max(BENCHMARKS[name](arguments) for name in names)
