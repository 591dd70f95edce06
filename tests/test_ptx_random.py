"""Seeded random programs on thread indices, which the quick paths hold as lines, against Python."""

import itertools
import math
import operator
import random

import pytest

from unit.ptx.cpu_device import HEADER, PATHS, Device
from unit.ptx.reference import signed

REGISTERS = 4  # of each width
BLOCKS = [(64, 1), (16, 4), (8, 5), (2, 17), (7, 6), (45, 1)]
SHAPES = [*((*each, 1) for each in BLOCKS), (32, 3, 1), (16, 2, 2), (8, 3, 3), (1, 40, 1)]
INDEX_STEPS = 8
EDGES = [0, 1, 2, 3, 4, 5, 15, 16, 31, 32, 33, 63, 64, 255, -1, -2, -17, 2**31 - 20, -(2**31)]
ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul.lo": operator.mul,
    "min": min,
    "max": max,
    "mad.lo": lambda a, b, c: a * b + c,
}
LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
TESTS = {name: getattr(operator, name) for name in ("lt", "le", "eq", "ne", "ge", "gt")}


def choose_step(chance):
    """An opcode, the width of its result, the kind of each input, and what it computes."""
    sign, bits = chance.choice("su"), chance.choice([32, 32, 64])
    kind, narrow = f"{sign}{bits}", f"{sign}32"
    name, logic, test = (chance.choice(list(each)) for each in (ARITHMETIC, LOGIC, TESTS))
    return chance.choice(
        [
            *[(f"{name}.{kind}", bits, [kind] * (2 + ("mad" in name)), ARITHMETIC[name])] * 4,
            (f"{logic}.b{bits}", bits, [kind, kind], LOGIC[logic]),
            (f"shl.b{bits}", bits, [kind, "u32"], lambda a, b: a << min(b, 64)),
            (f"shr.{kind}", bits, [kind, "u32"], lambda a, b: a >> min(b, 64)),
            (f"mul.hi.{kind}", bits, [kind, kind], lambda a, b: a * b >> bits),
            (f"mul.wide.{narrow}", 64, [narrow, narrow], operator.mul),
            (f"mad.wide.{narrow}", 64, [narrow, narrow, "u64"], lambda a, b, c: a * b + c),
            (f"cvt.{sign}{96 - bits}.{kind}", 96 - bits, [kind], int),
            (f"setp.{test}.{kind}", 1, [kind, kind], TESTS[test]),
            (f"selp.{kind}", bits, [kind, kind, "u1"], lambda a, b, p: a if p else b),
        ]
    )


def read(thread, operand, kind):
    value = thread.get(operand, operand) % 2 ** int(kind[1:])
    return signed(value, int(kind[1:])) if kind[0] == "s" else value


def random_program(chance, threads):
    """Returns its text, and carries it out on each thread's registers."""

    def register(bits):
        return f"%w{bits}_{chance.randrange(REGISTERS)}"

    lines = []
    for number in range(12):
        opcode, bits, kinds, compute = choose_step(chance)
        inputs = [
            chance.choice(EDGES)
            if i and kind != "u1" and chance.random() < 0.6
            else register(kind[1:])
            for i, kind in enumerate(kinds)
        ]
        result, guard = register(bits), chance.choice([None, None, None, register(1)])
        text = f"{opcode} {', '.join(map(str, [result, *inputs]))};"
        guarded = [f"@{guard} {text}", f"@!{guard} bra past{number}; {text} past{number}:"]
        lines.append(chance.choice(guarded) if guard else text)
        for thread in threads:
            if not guard or thread[guard]:
                values = (read(thread, *each) for each in zip(inputs, kinds, strict=True))
                thread[result] = compute(*values) % 2**bits
    return "\n".join(lines)


def starting_values(chance, threads, block):
    lines = []
    for i in range(REGISTERS):
        across, down, start = (chance.choice(EDGES) for _ in range(3))
        lines.append(
            f"mad.lo.s32 %w32_{i}, %x, {across}, {start};"
            f"mad.lo.s32 %w32_{i}, %y, {down}, %w32_{i};"
            f"cvt.s64.s32 %w64_{i}, %w32_{i}; setp.lt.u32 %w1_{i}, %x, {3 * i * i};"
        )
        for number, thread in enumerate(threads):
            y, x = divmod(number, block[0])
            value = signed((across * x + down * y + start) % 2**32, 32)
            thread |= {f"%w32_{i}": value, f"%w64_{i}": value, f"%w1_{i}": int(x < 3 * i * i)}
    return "\n".join(lines)


def check_program(device, seed):
    chance = random.Random(seed)
    block = chance.choice(BLOCKS)
    threads = [{} for _ in range(math.prod(block))]
    body = starting_values(chance, threads, block) + random_program(chance, threads)
    results = list(itertools.product((32, 64), range(REGISTERS)))
    stores = (f"st.global.b{b} [%out+{8 * at}], %w{b}_{i};" for at, (b, i) in enumerate(results))
    text = f"""{HEADER}.entry test(.param .u64 out) {{
        .reg .pred %w1_<{REGISTERS}>; .reg .b32 %w32_<{REGISTERS}>, %x, %y, %at;
        .reg .b64 %w64_<{REGISTERS}>, %out;
        ld.param.u64 %out, [out]; mov.u32 %x, %tid.x; mov.u32 %y, %tid.y;
        mad.lo.u32 %at, %y, {block[0]}, %x; mad.wide.u32 %out, %at, {8 * len(results)}, %out;
        {body} {" ".join(stores)} }}"""
    assert device.load(text) == ""
    out = device.buffer("Q", [0] * len(threads) * len(results))
    device.finish("test", 1, (*block, 1), out)
    expected = [thread[f"%w{b}_{i}"] % 2**b for thread in threads for b, i in results]
    assert out.values() == expected, f"seed {seed}, block {block}\n{text}"


def check_indices(device, seed):
    """Each register is set once, before any label, so it is computed for a block at a time."""
    chance = random.Random(seed)
    block = chance.choice(SHAPES)
    places = itertools.product(range(2), *map(range, reversed(block)))
    threads = [{"%b": b, "%z": z, "%y": y, "%x": x} for b, z, y, x in places]
    names = {32: ["%x", "%y", "%z", "%b"], 64: [], 1: []}
    lines, stores = [], []
    while len(stores) < INDEX_STEPS:
        opcode, bits, kinds, compute = choose_step(chance)
        if not all(names[int(kind[1:])] for kind in kinds):
            continue
        inputs = [
            chance.choice(
                EDGES if i and kind != "u1" and chance.random() < 0.7 else names[int(kind[1:])]
            )
            for i, kind in enumerate(kinds)
        ]
        result = f"%v{len(stores)}"
        names[bits].append(result)
        declaration = ".pred" if bits == 1 else f".b{bits}"
        lines.append(
            f".reg {declaration} {result}; {opcode} {', '.join(map(str, [result, *inputs]))};"
        )
        place = f"[%out+{8 * len(stores)}]"
        stores.append(
            f"@{result} st.b8 {place}, 1;" if bits == 1 else f"st.b{bits} {place}, {result};"
        )
        for thread in threads:
            values = (read(thread, *each) for each in zip(inputs, kinds, strict=True))
            thread[result] = compute(*values) % 2**bits
    text = f"""{HEADER}.entry test(.param .u64 out) {{
        .reg .b32 %x, %y, %z, %b, %at; .reg .b64 %out;
        mov.u32 %x, %tid.x; mov.u32 %y, %tid.y; mov.u32 %z, %tid.z; mov.u32 %b, %ctaid.x;
        {" ".join(lines)}
        mad.lo.u32 %at, %b, {block[2]}, %z; mad.lo.u32 %at, %at, {block[1]}, %y;
        mad.lo.u32 %at, %at, {block[0]}, %x;
        ld.param.u64 %out, [out]; mad.wide.u32 %out, %at, {8 * INDEX_STEPS}, %out;
        {" ".join(stores)} }}"""
    assert device.load(text) == ""
    out = device.buffer("Q", [0] * len(threads) * INDEX_STEPS)
    device.finish("test", 2, block, out)
    expected = [thread[f"%v{i}"] for thread in threads for i in range(INDEX_STEPS)]
    assert out.values() == expected, f"seed {seed}, block {block}\n{text}"


@pytest.mark.parametrize("env", PATHS)
@pytest.mark.parametrize("check", [check_program, check_indices])
@pytest.mark.parametrize("count", [100, pytest.param(3000, marks=pytest.mark.slow)])
def test_random_programs(check, count, env):
    with Device(all_checks=True, env=env) as device:
        for seed in range(count):
            check(device, seed)
