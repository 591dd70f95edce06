"""Exact arithmetic on Python's integers and fractions, to say what an instruction should give."""

import math
import random
from fractions import Fraction
from typing import NamedTuple

from unit.ptx.cpu_device import HEADER, Device

ROUNDINGS = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}


class Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int

    @property
    def bits(self):
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def sign(self):
        return 1 << self.bits - 1

    @property
    def infinity(self):
        return (1 << self.exponent_bits) - 1 << self.fraction_bits

    @property
    def least_exponent(self):
        return 2 - 2 ** (self.exponent_bits - 1) - self.fraction_bits

    def value(self, code):
        """A Python float, which holds every format exactly."""
        exponent, fraction = divmod(code % self.sign, 1 << self.fraction_bits)
        if code % self.sign >= self.infinity:
            magnitude = math.nan if fraction else math.inf
        else:
            whole = fraction + (bool(exponent) << self.fraction_bits)
            magnitude = math.ldexp(whole, self.least_exponent + max(exponent - 1, 0))
        return -magnitude if code & self.sign else magnitude

    def code(self, value, rounding="rn"):
        if isinstance(value, float) and not (math.isfinite(value) and value):
            if math.isnan(value):
                return self.sign - 1
            return (math.copysign(1, value) < 0) * self.sign | (self.infinity if value else 0)
        value = Fraction(value)
        if not value:
            return 0
        top = abs(value.numerator).bit_length() - value.denominator.bit_length()
        top -= abs(value) < Fraction(2) ** top
        step = max(top - self.fraction_bits, self.least_exponent)
        whole = abs(ROUNDINGS[rounding](value / Fraction(2) ** step))
        code = (step - self.least_exponent << self.fraction_bits) + whole
        if code >= self.infinity:
            code = self.infinity - (rounding in ("rz", "rp" if value < 0 else "rm"))
        return (value < 0) * self.sign | code

    def flushed(self, code):
        return code if code & self.infinity else code & self.sign

    def edges(self):
        one = self.code(1)
        magnitudes = [0, 1, (1 << self.fraction_bits) - 1, 1 << self.fraction_bits, one, one + 1]
        magnitudes += [one - 1, self.infinity - 1, self.infinity, self.infinity + 1]
        magnitudes += [self.code(x) for x in (0.5, 1.5, 2.5, 255.5, 2.0**31, 2.0**32, 2.0**63)]
        return magnitudes + [code | self.sign for code in magnitudes]

    def samples(self):
        def near_one(generator):
            return self.code(generator.uniform(-4, 4) * 2.0 ** generator.randint(-12, 12))

        return triples(self.edges(), self.bits, near_one)


FORMATS = {"f16": Format(5, 10), "bf16": Format(8, 7), "f32": Format(8, 23), "f64": Format(11, 52)}


def triples(edges, bits, typical):
    """Each edge once in each position, then seeded mixtures of edges, typical and any values."""
    generator = random.Random(bits)

    def pick():
        kinds = [generator.choice(edges), typical(generator), generator.getrandbits(bits)]
        return generator.choice(kinds)

    fixed = [(edge, edge, edge) for edge in edges] + [(a, b, 0) for a in edges for b in edges[:4]]
    return fixed + [(pick(), pick(), pick()) for _ in range(301)]


def integer_samples(bits):
    top = 1 << bits - 1
    edges = [0, 1, 2 * top - 1, top, top - 1, top + 1, bits - 1, bits, bits + 1]
    return triples(edges, bits, lambda generator: generator.randrange(70))


def signed(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def kernel_around(snippet, result_bits):
    """The snippet finds its inputs in a16, a32, a64, b16 and so on, and sets d16, d32 or d64."""
    registers = "".join(f".reg .b{n} a{n}, b{n}, c{n}, d{n};\n" for n in (16, 32, 64))
    loads = "".join(
        f"ld.global.b{n} {name}{n}, [at+{8 * i}];\n"
        for i, name in enumerate("abc")
        for n in (16, 32, 64)
    )
    return f"""{HEADER}.entry k(.param .u64 inputs, .param .u64 outputs) {{
        {registers} .reg .b64 at; .reg .b32 i; .reg .pred p, q;
        mov.u32 i, %tid.x; ld.param.u64 at, [inputs]; mad.wide.u32 at, i, 24, at;
        {loads} {snippet};
        ld.param.u64 at, [outputs]; mad.wide.u32 at, i, 8, at;
        st.global.b{result_bits} [at], d{result_bits};
    }}"""


def evaluate(device: Device, snippet, result_bits, samples):
    assert device.load(kernel_around(snippet, result_bits)) == ""
    inputs = device.buffer("Q", [value for sample in samples for value in sample])
    outputs = device.buffer("Q", [0] * len(samples))
    device.finish("k", 1, len(samples), inputs, outputs)
    return outputs.values()


def check(device, snippet, result_bits, samples, expected, same=lambda a, b: a == b):
    results = evaluate(device, snippet, result_bits, samples)
    for sample, result in zip(samples, results, strict=True):
        wanted = expected(*sample) % (1 << result_bits)
        assert same(result, wanted), f"{snippet} of {[*map(hex, sample)]}: {result:#x} {wanted:#x}"
