"""Healthy kernels give the right results, however they are compiled and in either memory."""

import functools
import operator
import random
import struct

import pytest

from unit.ptx.cpu_device import HEADER, OLD_BUILDS, Device, ptx_of

BUILDS = ["-O3", "-G", "-arch=sm_80 --use_fast_math", "-arch=sm_120 -lineinfo"]
RECORD = struct.pack("<b7xd5i4x", 3, 0.5, 1, 2, 3, 4, 5)


@pytest.fixture(params=[*BUILDS, *OLD_BUILDS])
def build(request):
    return request.param


@pytest.fixture(params=[True, False], ids=["checked", "unchecked"])
def device(request, build):
    with Device(ptx_of("programs.cu", build), checked=request.param) as device:
        yield device


def numbers(count, limit=100):
    return random.Random(count).choices(range(limit), k=count)


def signed(value):
    return (value + 2**31) % 2**32 - 2**31


def test_saxpy_stores_only_what_it_should(device):
    x, y = device.buffer("f", numbers(1000)), device.buffer("f", [1] * 1024)
    device.finish("saxpy", 8, 128, 997, 2.0, x, y.at(3))
    assert y.values() == [1] * 3 + [2 * v + 1 for v in numbers(1000)[:997]] + [1] * 24
    assert (x.inspect().stored, y.inspect().stored) == ([0, 0], [12, 4000])


def test_three_dimensions(device):
    out = device.buffer("I", 12 * 70)
    device.finish("coordinates", (2, 3, 2), (5, 7, 2), out)
    assert out.values() == [b << 16 | t << 8 | t % 32 for b in range(12) for t in range(70)]


def test_tiled_matmul(device):
    a, b, c = numbers(1024), numbers(1024, 7), device.buffer("f", 1024)
    device.finish("matmul", (2, 2, 1), (16, 16, 1), *(device.buffer("f", m) for m in (a, b)), c, 32)
    assert c.values() == [
        sum(a[i * 32 + k] * b[k * 32 + j] for k in range(32)) for i in range(32) for j in range(32)
    ]


def test_lanes_meet_again_after_a_loop(device):
    values, out = numbers(32, 30), device.buffer("i", 64)
    device.finish("lockstep_sum", 1, 32, device.buffer("i", values), out, shared=128)
    total = 0
    for t in range(32):
        taken = values[: values[t] % 7]
        total += sum(taken[: taken.index(t)] if t in taken else taken)
    assert out.values() == [total] * 32 + [-1] * 32


def test_warp_operations(device):
    values, out = numbers(64), device.buffer("i", 64 * 11)
    device.finish("warp_operations", 1, 64, device.buffer("i", values), out)
    expected = []
    for t in range(64):
        warp, lane = values[t // 32 * 32 :][:32], t % 32
        expected += [
            warp[lane // 8 * 8 + 5],
            warp[lane - 3 if lane % 16 >= 3 else lane],
            warp[lane + 3 if lane % 16 < 13 else lane],
            warp[lane ^ 9],
            signed(sum((v & 1) << i for i, v in enumerate(warp))),
            1,
            signed(sum((v % 4 == warp[lane] % 4) << i for i, v in enumerate(warp))),
            0,
            sum(warp[lane // 8 * 8 :][:8]),
            warp[lane - 1] if lane % 2 else warp[1] + 1000,
            sum(v & 2 != 0 for v in warp[:lane]) if warp[lane] & 2 else -1,
        ]
    assert out.values() == expected


def test_barrier_votes_leave_out_exited_threads(device):
    out = device.buffer("i", 70)
    device.finish("block_votes", 1, 128, out)
    assert out.values() == [2401] * 70


def test_named_barrier(device):
    out = device.buffer("i", 32)
    device.finish("producer_consumer", 1, 96, out)
    assert out.values() == [(31 - lane) ** 2 for lane in range(32)]


def test_every_thread_gets_the_lock(device):
    count = device.buffer("i", [0])
    device.finish("locked_count", 2, 200, device.buffer("i", [0]), count)
    assert count.values() == [400]


def test_threads_that_spin_on_later_ones_make_progress(device):
    order = device.buffer("i", 70)
    device.finish("relay", 1, 70, order)
    assert order.values() == list(range(69, -1, -1))


def test_atomics(device):
    ints = device.buffer("i", [0] * 7 + [-1, 0])
    others = [device.buffer(kind, [1]) for kind in "Qfd"]
    device.finish("atomics", 1, 100, ints, *others)
    squares = functools.reduce(operator.xor, (t * t for t in range(100)))
    assert ints.values() == [-4950, -94, -1, 100 % 7, -100 % 7, 2**20 - 1, squares, -512, 4950]
    assert [other.values() for other in others] == [[1 + (100 << 33)], [51], [26]]


def test_recursive_indirect_and_virtual_calls(device):
    out = device.buffer("i", 120)
    device.finish("calls", 1, 40, RECORD, out)
    expected = []
    for t in range(40):
        item = t % 5 + 1 + sum(range(t, 0, -5))
        expected += [item + 3 * t, t * t if t % 2 else 2 * t, 3 if t % 3 else 4]
    assert out.values() == expected


def test_generic_pointers_reach_every_space(device):
    out = device.buffer("i", 20)
    device.finish("spaces", 1, 4, RECORD, out)
    expected = []
    for t in range(4):
        in_table = [12, 13, 0, 0][t]
        expected += [(23 - t) * 100 + 1, 200 * t + 2, in_table * 100 + 4, t + 1, [-1, 2, 3][t % 3]]
    assert out.values() == expected
    assert device.variable("table", "i").values() == [0, -1, -2, -3, 0, 0]


def test_vector_accesses(device):
    fours, smalls = device.buffer("f", list(range(8))), device.buffer("b", list(range(-4, 4)))
    out = device.buffer("d", 4)
    device.finish("vectors", 1, 2, fours, smalls, out)
    assert out.values() == [0 * -1 + 1, 2 * -4 + 3, 4 * 3 + 5, 6 * 0 + 7]


def test_printf(device):
    tail = "|-1099511627776|0xff|007|1.000000e-03|-1|   2|%\n"
    printed = device.finish("greet", 1, 2, -(2**40)).printed
    assert printed == f"0| 3.14|ab  |a{tail}-1| 3.14|ab  |b{tail}"


def test_kernel_facts(device):
    nothing, matmul = device.ask("facts", "nothing"), device.ask("facts", "matmul")
    assert (nothing.empty, nothing.max_threads, nothing.offsets) == (True, 128, [0, 8, 16])
    assert (matmul.empty, matmul.max_threads, matmul.static_shared_bytes) == (False, 1024, 2048)
    assert not device.ask("facts", "table").found


def test_a_short_warp_leaves_the_parameters_whole_for_the_next():
    """The atomic takes the general path and the load a quick one, on the same register."""
    text = f"""{HEADER}.entry test(.param .u64 out) {{ .reg .b64 %out; .reg .b32 %x;
        ld.param.u64 %out, [out]; red.global.add.u32 [%out], 1; ld.global.u32 %x, [%out+4]; }}"""
    with Device(text) as device:
        out = device.buffer("I", [0, 0])
        device.finish("test", 2, 45, out)
        assert out.values() == [90, 0]


def test_a_branch_may_land_between_a_product_and_its_sum():
    text = f"""{HEADER}.entry test(.param .u64 out) {{
        .reg .b64 %out, %offset, %at; .reg .b32 %x; .reg .pred %skips;
        ld.param.u64 %out, [out]; mov.u32 %x, %tid.x; mov.u64 %offset, 12;
        setp.eq.u32 %skips, %x, 1; @%skips bra sum; mul.wide.u32 %offset, %x, 4;
        sum: add.s64 %at, %out, %offset; st.global.u32 [%at], %x; }}"""
    with Device(text) as device:
        out = device.buffer("I", [9] * 4)
        device.finish("test", 1, 3, out)
        assert out.values() == [0, 9, 2, 1]
