"""Times the reference's convolutions against PyTorch's, and measures their scratch memory."""

import math
import os
import subprocess
from argparse import Namespace
from typing import NamedTuple

from bench.measuring import build_culprit, judged
from scripts import conda
from scripts.paths import BUILD, REPO
from scripts.shell import DevError

BATCH = 8
TARGET_RATIO = 4
MOST_THREADS = 16
SCRATCH_BATCHES = (1, 8, 64, 256)
SCRATCH_PER_THREAD = 16 << 20


class Layer(NamedTuple):
    channels: int
    size: int
    filters: int
    taps: int
    stride: int = 1
    groups: int = 1

    def __str__(self) -> str:
        shape = f"{self.taps}x{self.taps}/{self.stride}"
        return f"{shape} {self.channels:4} to {self.filters:4} at {self.size:3}"


class Measurement(NamedTuple):
    seconds: float
    scratch: int
    sum_of_squares: float
    version: str


def resnet50() -> list[Layer]:
    """Its 53 convolutions, with the stride in the 3x3 ones as torchvision has it."""
    layers, channels, size = [Layer(3, 224, 64, 7, 2)], 64, 56
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            layers += [Layer(channels, size, width, 1), Layer(width, size, width, 3, stride)]
            layers.append(Layer(width, size // stride, 4 * width, 1))
            if block == 0:
                layers.append(Layer(channels, size, 4 * width, 1, stride))
            channels, size = 4 * width, size // stride
    return layers


DEPTHWISE = [Layer(144, 56, 144, 3, 1, 144), Layer(576, 14, 576, 3, 2, 576)]


def parse(line: str) -> Measurement:
    if not line:
        raise DevError("a program of the convolution benchmark gave no answer")
    seconds, scratch, sum_of_squares, version = line.split()
    return Measurement(float(seconds), int(scratch), float(sum_of_squares), version)


def environment(threads: int) -> dict[str, str]:
    return os.environ | {"OMP_NUM_THREADS": str(threads), "MKL_NUM_THREADS": str(threads)}


def run_reference(layer: Layer, batch: int, threads: int) -> Measurement:
    command = [str(part) for part in (BUILD / "bench/convolution_layer", batch, *layer)]
    done = subprocess.run(command, env=environment(threads), stdout=subprocess.PIPE, text=True)
    return parse(done.stdout)


def best_of(
    layers: list[Layer], rounds: int, threads: int
) -> dict[Layer, tuple[Measurement, Measurement]]:
    """The reference's and PyTorch's quickest runs. They take turns, and must agree."""
    folder = conda.install("torch")
    if not folder:
        raise DevError("PyTorch comes from conda-forge, which needs micromamba")
    command = [str(folder / "bin/python"), "-B", str(REPO / "bench/convolution_torch.py")]
    best: dict[Layer, tuple[Measurement, Measurement]] = {}
    with subprocess.Popen(
        command, env=environment(threads), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as torch:
        assert torch.stdin
        assert torch.stdout
        for layer in list(dict.fromkeys(layers)) * rounds:
            ours = run_reference(layer, BATCH, threads)
            print(BATCH, *layer, file=torch.stdin, flush=True)
            theirs = parse(torch.stdout.readline())
            if not math.isclose(ours.sum_of_squares, theirs.sum_of_squares, rel_tol=1e-5):
                raise DevError(f"the reference and PyTorch disagree on {layer}")
            earlier = best.get(layer, (ours, theirs))
            best[layer] = min(ours, earlier[0]), min(theirs, earlier[1])
    return best


def print_row(name: str, count: int, ours: float, theirs: float) -> None:
    print(f"{name:36}{count:6}{ours * 1e3:11.1f}{theirs * 1e3:9.1f}{ours / theirs:7.2f}")


def is_fast(rounds: int, threads: int) -> bool:
    layers = resnet50()
    best = best_of(layers + DEPTHWISE, rounds, threads)
    kernels, version = (each.version for each in best[layers[0]])
    print(f"\nForward convolution, fp32 NCHW, batch {BATCH}, threads: {threads}")
    print(f"OpenBLAS's kernels: {kernels}; PyTorch {version}; ms, the least of {rounds} rounds")
    print(f"{'layer':36}{'count':>6}{'reference':>11}{'PyTorch':>9}{'ratio':>7}")
    for layer in dict.fromkeys(layers):
        print_row(str(layer), layers.count(layer), *(each.seconds for each in best[layer]))
    ours, theirs = (sum(best[layer][side].seconds for layer in layers) for side in (0, 1))
    print_row("ResNet-50", len(layers), ours, theirs)
    for layer in DEPTHWISE:
        print_row(f"{layer}, depthwise", 0, *(each.seconds for each in best[layer]))
    met = ours <= TARGET_RATIO * theirs
    print(f"The target of {TARGET_RATIO} times PyTorch's is {judged(met)}.")
    return met


def is_bounded(threads: int) -> bool:
    print(f"\n{'Scratch memory in MiB, at batch':36}", *(f"{n:6}" for n in SCRATCH_BATCHES))
    most = 0
    for layer in (Layer(3, 224, 64, 7, 2), Layer(64, 56, 64, 3), Layer(512, 7, 512, 3)):
        sizes = [run_reference(layer, batch, threads).scratch for batch in SCRATCH_BATCHES]
        print(f"{layer!s:36}", *(f"{size / 2**20:6.1f}" for size in sizes))
        most = max(most, *sizes)
    met = most <= SCRATCH_PER_THREAD * threads
    print(f"The bound of {SCRATCH_PER_THREAD >> 20} MiB a thread is {judged(met)}.")
    return met


def main(arguments: Namespace) -> int:
    build_culprit()
    threads = min(arguments.threads or len(os.sched_getaffinity(0)), MOST_THREADS)
    return 0 if all([is_fast(arguments.rounds, threads), is_bounded(threads)]) else 1
