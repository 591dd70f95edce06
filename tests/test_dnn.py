"""The reference cuDNN: descriptors against the real library, convolution against plain loops."""

import itertools
import math
import random
import struct
from dataclasses import dataclass, replace

import pytest

from emulator import PROGRAMS, emulate
from harness import BUILD, compile_c, run

DRIVERS = BUILD / "tests/unit/dnn"
FLOAT, DOUBLE, HALF, INT8, BFLOAT16 = 0, 1, 2, 3, 9
FORMATS = {FLOAT: "<f", DOUBLE: "<d", HALF: "<e"}
WIDTHS = {FLOAT: 4, DOUBLE: 8, HALF: 2, BFLOAT16: 2}
BAD_PARAM, NOT_SUPPORTED = 2000, 3000


def encode(element, value):
    if element != BFLOAT16:
        return struct.pack(FORMATS[element], value)
    # The tests' values are exact in fp32, so this rounds only once.
    (bits,) = struct.unpack("<I", struct.pack("<f", value))
    return struct.pack("<H", (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


def indices(dims):
    return itertools.product(*map(range, dims))


def strides_of(dims, order, slack=0):
    """`order` lists the axes from the outermost in memory."""
    strides, step = [0] * len(dims), 1 + slack
    for axis in reversed(order):
        strides[axis] = step
        step = step * dims[axis] + slack
    return strides


def lay_out(element, strides, values):
    offsets = {index: sum(map(math.prod, zip(index, strides, strict=True))) for index in values}
    width = WIDTHS[element]
    buffer = bytearray(b"\xff" * width * (max(offsets.values()) + 1))
    for index, offset in offsets.items():
        buffer[offset * width : (offset + 1) * width] = encode(element, values[index])
    return bytes(buffer)


@dataclass(frozen=True)
class Convolution:
    x: tuple = (1, 2, 4, 4)
    w: tuple = (2, 2, 3, 3)
    y: tuple = (1, 2, 2, 2)
    pads: tuple = (0, 0)
    steps: tuple = (1, 1)
    dilations: tuple = (1, 1)
    groups: int = 1
    correlates: bool = True
    types: tuple = (FLOAT, FLOAT, FLOAT, FLOAT)  # of x, w, y and the computation
    x_strides: tuple = (32, 16, 4, 1)
    y_strides: tuple = (8, 4, 2, 1)
    w_channels_last: bool = False
    alpha: float = 1
    beta: float = 0

    def run(self, *buffers):
        words = [
            *(self.types[0], len(self.x), *self.x, *self.x_strides),
            *(self.types[1], int(self.w_channels_last), len(self.w), *self.w),
            *(self.types[2], len(self.y), *self.y, *self.y_strides),
            *(self.groups, int(self.correlates), self.types[3], len(self.pads)),
            *(*self.pads, *self.steps, *self.dilations, self.alpha, self.beta),
            *b"".join(buffers),
        ]
        done = run(DRIVERS / "convolve", input=" ".join(map(str, words)))
        assert done.returncode == 0, done.stderr
        status, _, rest = done.stdout.partition(" ")
        return int(status), rest

    def by_definition(self, x, w, index):
        image, kernel, *place = index
        first_channel = kernel // (self.w[0] // self.groups) * self.w[1]
        total = 0.0
        for channel, *tap in indices(self.w[1:]):
            geometry = zip(place, self.steps, tap, self.dilations, self.pads, strict=True)
            source = [at * step + t * gap - pad for at, step, t, gap, pad in geometry]
            if not self.correlates:
                tap = [size - 1 - t for size, t in zip(self.w[2:], tap, strict=True)]
            value = x.get((image, first_channel + channel, *source), 0)
            total += value * w[(kernel, channel, *tap)]
        return total


def random_convolution(rng, element, width=None):
    spatial = rng.choice((2, 2, 3))
    rank = spatial + 2

    def each(*choices):
        return tuple(rng.choice(choices) for _ in range(spatial))

    taps, pads, steps, dilations = each(1, 2, 3), each(0, 1, 4), each(1, 2, 3), each(1, 2)
    reach = [(t - 1) * gap + 1 for t, gap in zip(taps, dilations, strict=True)]
    sizes = [max(1, r - 2 * p) + rng.randrange(4) for r, p in zip(reach, pads, strict=True)]
    sizes[-1] = width or sizes[-1]
    geometry = zip(sizes, pads, reach, steps, strict=True)
    outputs = [(size + 2 * pad - r) // step + 1 for size, pad, r, step in geometry]
    images, groups, channels, kernels = (1 if width else rng.choice((1, 2, 2)) for _ in range(4))
    x, y = (images, groups * channels, *sizes), (images, groups * kernels, *outputs)
    return Convolution(
        *(x, (groups * kernels, channels, *taps), y, pads, steps, dilations, groups),
        correlates=rng.random() < 0.5,
        types=(element, element, element, DOUBLE if element == DOUBLE else FLOAT),
        x_strides=strides_of(x, rng.sample(range(rank), rank), rng.randrange(2)),
        y_strides=strides_of(y, rng.sample(range(rank), rank), rng.randrange(2)),
        w_channels_last=rng.random() < 0.5,
        alpha=rng.choice((1, 0.75)),
        beta=rng.choice((0, -2)),
    )


def check_against_definition(rng, case):
    element = case.types[0]
    x, w, y = (
        {index: rng.randrange(-100, 100) / 16 for index in indices(dims)}
        for dims in (case.x, case.w, case.y)
    )
    expected = {at: case.alpha * case.by_definition(x, w, at) + case.beta * y[at] for at in y}
    if not case.beta:
        y = dict.fromkeys(y, math.nan)
        expected = {at: value + 0.0 for at, value in expected.items()}
    axes = list(range(len(case.w)))
    w_strides = strides_of(case.w, [0, *axes[2:], 1] if case.w_channels_last else axes)
    answer = case.run(
        lay_out(element, case.x_strides, x),
        lay_out(element, w_strides, w),
        lay_out(element, case.y_strides, y),
    )
    assert answer == (0, lay_out(element, case.y_strides, expected).hex()), case


@pytest.mark.parametrize("element", WIDTHS)
def test_convolution_matches_its_definition_bit_for_bit(element):
    rng = random.Random(element)
    for _ in range(15):
        check_against_definition(rng, random_convolution(rng, element))


def test_rows_longer_than_one_piece():
    rng = random.Random(7)
    check_against_definition(rng, random_convolution(rng, FLOAT, width=1700))


@pytest.mark.parametrize("alpha", [1, 1 / 3, 2**-12, 1.5])
def test_every_finite_half_scales_and_rounds_to_nearest_even(alpha):
    patterns = [bits for bits in range(1 << 16) if bits & 0x7C00 != 0x7C00 and bits & 0x7FFF]
    x = struct.pack(f"<{len(patterns)}H", *patterns)
    shape, ones = (1, 1, 1, len(patterns)), (1, 1, 1, 1)
    case = Convolution(
        shape, ones, shape, types=(HALF,) * 4, x_strides=ones, y_strides=ones, alpha=alpha
    )
    scaled = (alpha * value for value in struct.unpack(f"<{len(patterns)}e", x))
    expected = [v if abs(v) < 65520 else math.copysign(math.inf, v) for v in scaled]
    answer = case.run(x, encode(HALF, 1), x)
    assert answer == (0, struct.pack(f"<{len(patterns)}e", *expected).hex())


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"y": (1, 2, 2, 3)}, BAD_PARAM, "dimension 3 of the output is 3"),
        ({"w": (2, 3, 3, 3)}, BAD_PARAM, "2 channels"),
        ({"w": (2, 2, 5, 3)}, BAD_PARAM, "the filter covers 5"),
        ({"w": (3, 1, 3, 3), "y": (1, 3, 2, 2), "groups": 2}, BAD_PARAM, "2 groups"),
        ({"groups": 0}, BAD_PARAM, "0 groups"),
        ({"pads": (2**31 - 1, 0)}, BAD_PARAM, "padded input exceeds"),
        ({"dilations": (2**31 - 1, 1)}, BAD_PARAM, "the filter covers"),
        ({"types": (FLOAT, HALF, FLOAT, FLOAT)}, BAD_PARAM, "dataTypes"),
        ({"types": (FLOAT, FLOAT, FLOAT, DOUBLE)}, NOT_SUPPORTED, "computeType"),
        ({"types": (INT8, INT8, INT8, FLOAT)}, NOT_SUPPORTED, "no reference"),
        ({"x_strides": (32, 16, -4, 1)}, NOT_SUPPORTED, "negative stride"),
    ],
)
def test_a_refusal_names_its_rule(change, status, words):
    answer, why = replace(Convolution(), **change).run()
    assert answer == status
    assert words in why


def test_extent_and_density_match_the_set_of_offsets():
    rng = random.Random(1)
    words, expected = [500], []
    for _ in range(500):
        dims = [rng.randint(1, 3) for _ in range(4)]
        strides = [rng.choice((1, 1, 2, 3, 4, 6, 9)) for _ in dims]
        offsets = {sum(map(math.prod, zip(at, strides, strict=True))) for at in indices(dims)}
        words += [FLOAT, 4, *dims, *strides]
        expected.append(f"{4 * (max(offsets) + 1)} {int(len(offsets) == max(offsets) + 1)}")
    done = run(DRIVERS / "tensor_facts", input=" ".join(map(str, words)))
    assert done.stdout.splitlines() == expected


def test_descriptors_answer_as_the_real_cudnn_does():
    program = compile_c(PROGRAMS / "descriptor_answers.c", "-lcudnn")
    real, stand_in = run(program), emulate(program)
    assert real.returncode == stand_in.returncode == 0
    assert all(real.stdout.count(f"-> {code}") > 500 for code in (0, BAD_PARAM, NOT_SUPPORTED))
    pairs = zip(real.stdout.splitlines(), stand_in.stdout.splitlines(), strict=True)
    assert [pair for pair in pairs if pair[0] != pair[1]][:5] == []
