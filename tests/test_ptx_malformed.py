"""Bad PTX and impossible launches end in an error that says what is wrong."""

import random
import re

import pytest

from unit.ptx.cpu_device import HEADER, Device, ptx_of


@pytest.fixture(params=[True, False], ids=["checked", "unchecked"])
def device(request):
    with Device(checked=request.param) as device:
        yield device


BAD_MODULES = {
    "empty": ("", ".version"),
    "cut short": (HEADER + ".entry k() { ret;", "cut short"),
    "32 bits": (".version 9.0 .target sm_75 .address_size 32", "64-bit"),
    "huge": (HEADER + ".global .b8 x[1099511627776];", "no room"),
    "overflowing": (HEADER + ".global .b64 x[4294967296][4294967296];", "too large"),
    "alignment": (HEADER + ".global .align 3 .b8 x;", "malformed"),
    "long initialiser": (HEADER + ".global .b8 x[2] = {1, 2, 3};", "initialiser"),
    "deep initialiser": (HEADER + ".global .b8 x[2] = " + "{" * 100000, "initialiser"),
    "unknown name": (HEADER + ".global .u64 x = generic(y);", "initialiser"),
    "twice": (HEADER + ".global .b8 x; .entry x() {}", "name of a variable"),
    "parameters": (HEADER + ".entry k(.param .b8 p[40000]) {}", "too large"),
}

BAD_BODIES = {
    "nesting": ("{" * 100000 + "}" * 100000, "unsupported", "nested too deeply"),
    "registers": (".reg .b32 r<99999999999>;", "unsupported", "too large"),
    "local": (".local .b8 x[99999999];", "unsupported", "too large"),
    "shared": (".shared .b8 x[9999999999]; st.u8 [x], 1;", "unsupported", "shared memory"),
    "label": ("bra nowhere;", "unsupported", "no label"),
    "register": ("mov.u32 r, 1;", "unsupported", "not a register"),
    "modifier": (".reg .b32 r; add.twice.s32 r, r, r;", "unsupported", "add.twice.s32"),
    "operands": (".reg .b32 r; add.s32 r, r;", "unsupported", "malformed"),
    "recursion": ("call f;", "unsupported", "nested too deeply"),
    "loop": ("again: bra again;", "stuck", "still running"),
    "table": ("t: .branchtargets a; brx.idx 9, t; a: ret;", "trap", "outside its table"),
    "null call": (".reg .b64 r; mov.b64 r, 0; call r, (), p;", "trap", "function pointer"),
    "host address": ("st.u8 [0x555555554000], 1;", "out-of-bounds", "0x555555554000"),
    "top of memory": ("st.v2.u64 [-8], {1, 2};", "out-of-bounds", "global"),
    "no local memory": ("st.local.u8 [0], 1;", "out-of-bounds", "local"),
}


@pytest.mark.parametrize("case", BAD_MODULES)
def test_bad_module(device, case):
    text, complaint = BAD_MODULES[case]
    assert complaint in device.load(text)


@pytest.mark.parametrize("case", BAD_BODIES)
def test_bad_body(device, case):
    body, outcome, complaint = BAD_BODIES[case]
    assert device.load(f"{HEADER}.func f() {{ call f; }} .entry k() {{ {body} }}") == ""
    result = device.launch("k", 1, 32, steps=100000)
    assert (result.outcome, complaint in result.detail) == (outcome, True), result


def test_unused_registers_cost_nothing(device):
    device.load(HEADER + ".entry k() { .reg .b32 r<2000000000>; mov.b32 r1999999999, 1; }")
    device.finish("k", 1, 1024)


@pytest.mark.parametrize(
    ("grid", "block", "shared"),
    [
        (0, 1, 0),
        ((2**31 - 1, 65535, 65535), 1, 0),
        ((1, 65536, 1), 1, 0),
        (1, (2**22, 2**21, 2**21), 0),
        (1, 1025, 0),
        (1, 1, 2**32 - 1),
    ],
)
def test_impossible_launch(device, grid, block, shared):
    device.load(HEADER + ".entry k() {}")
    assert device.launch("k", grid, block, shared=shared).outcome == "unsupported"


def test_missing_parameter_bytes(device):
    device.load(HEADER + ".entry k(.param .u64 p) {}")
    assert "parameter bytes" in device.ask("run", "k", *[1] * 6, 0, 0, "00").detail


def test_printf_does_not_trust_its_format(device):
    text = "%n %s %999999999d %lf %"
    device.load(
        f""".version 9.0 .extern .func vprintf(.param .b64 f, .param .b64 a);
        .global .b8 f[] = {{{str(list(text.encode()))[1:-1]}}}; .global .b64 a[2] = {{8, 5}};
        .entry k() {{ .reg .b64 r; mov.b64 r, a; call vprintf, (f, r); }}"""
    )
    assert device.finish("k", 1, 1).printed == f"%n  {5:4096} ? %"


def damaged(text, generator):
    """Swaps, repeats and drops words, so that most of the text still parses."""
    words = re.split(r"(\.?[\w$%]+|\S)", text)
    filled = [i for i, word in enumerate(words) if word.strip()]
    for at in generator.choices(filled, k=12):
        alike = [words[i] for i in generator.choices(filled, k=40) if words[i][:1] == words[at][:1]]
        words[at] = generator.choice([*alike[:6], "", "4294967295", "-1"])
    return "".join(words)


def test_damaged_programs(device, rounds=60):
    text = ptx_of("programs.cu", "-O3")
    kernels = re.findall(r"\.entry (\w+)", text)
    generator, outcomes = random.Random(rounds), set()
    memory = device.buffer("i", [3] * 2048)
    for _ in range(rounds):
        if device.load(damaged(text, generator)):
            outcomes.add("refused")
            continue
        for kernel in kernels:
            facts = device.ask("facts", kernel)
            if facts.found:
                arguments = [memory] * len(facts.offsets)
                outcomes.add(
                    device.launch(kernel, 1, 40, *arguments, shared=160, steps=2000).outcome
                )
    assert {"refused", "finished", "unsupported", "out-of-bounds"} <= outcomes
