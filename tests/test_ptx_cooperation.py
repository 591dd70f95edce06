"""Groups, clusters, grids and the heap; and that more cores change no result and no finding."""

import itertools
import random

import pytest

from unit.ptx.cpu_device import HEADER, Device, ptx_of

STIRRED_BLOCKS, STIRRED_THREADS = 256, 128


@pytest.fixture(params=["-O3", pytest.param("-G", marks=pytest.mark.slow)])
def ptx(request):
    return ptx_of("cooperation.cu", f"-arch=sm_90 {request.param}")


@pytest.fixture
def device(ptx):
    with Device(ptx, all_checks=True) as device:
        yield device


def test_tiles_and_partitions(device):
    values = random.Random(1).choices(range(1000), k=128)
    out = device.buffer("i", 5 * 128)
    device.finish("groups", 1, 128, device.buffer("i", values[::-1]), out)

    def results(thread):
        own = values[thread]
        tile, warp, pair = (values[thread - thread % size :][:size] for size in (8, 32, 64))
        alike = sum(each for each in warp if each % 3 == own % 3)
        rank = sum(each % 2 for each in warp[: thread % 32]) if own % 2 else -1
        return [sum(tile), sum(tile[: thread % 8 + 1]), max(pair), alike, rank]

    assert out.values() == [each for thread in range(128) for each in results(thread)]


def test_a_pipeline(device):
    values, out = random.Random(2).choices(range(1000), k=5 * 96), device.buffer("i", [0] * 96)
    device.finish("piped_sums", 1, 96, device.buffer("i", values), out)
    assert out.values() == [sum(values[95 - thread :: 96]) for thread in range(96)]


def test_a_barrier_in_shared_memory(device):
    out = device.buffer("i", 64)
    device.finish("split_barrier", 1, 96, out, True)
    assert out.values() == list(range(95, 31, -1))
    assert device.launch("split_barrier", 1, 96, out, False).concerned_blocks == [0]


def test_a_grid_synchronises_only_in_a_cooperative_launch(device):
    values = device.buffer("i", list(range(12 * 64)))
    device.finish("rotate_grid", 12, 64, values, 3, cooperative=True)
    assert values.values() == [(i + 3 * 64) % (12 * 64) + 3 for i in range(12 * 64)]
    assert device.launch("rotate_grid", 12, 64, values, 3).outcome == "trap"


def test_a_cluster_shares_its_memory_within_bounds(device):
    out = device.buffer("i", 8 * 32)
    device.finish("read_next_block", 8, 32, out, 0)
    neighbours = [1, 2, 3, 0, 5, 6, 7, 4]
    assert out.values() == [100 * block + i for block in neighbours for i in range(32)]
    result = device.launch("read_next_block", 8, 32, out, 1)
    assert (result.outcome, result.space, result.thread) == ("out-of-bounds", "shared", [31, 0, 0])


def test_blocks_that_wait_for_later_ones_make_progress(device):
    flags = device.buffer("i", [0] * 40)
    device.finish("await_later_block", 40, 1, flags)
    assert flags.values() == list(range(40, 0, -1))


def test_the_heap(device):
    out = device.buffer("i", 64)
    device.finish("use_heap", 1, 64, out, 5, 0)
    assert out.values() == list(range(4, 68))
    outcomes = [device.launch("use_heap", 1, 64, out, 5, misuse).outcome for misuse in (1, 2, 3)]
    assert outcomes == ["out-of-bounds", "use-after-free", "use-after-free"]


def stir(ptx, sources, targets, threads, all_checks):
    with Device(ptx, all_checks=all_checks, env={"OMP_NUM_THREADS": str(threads)}) as device:
        values = device.buffer("I", list(range(STIRRED_BLOCKS * STIRRED_THREADS)))
        places = [[block * STIRRED_THREADS for block in each] for each in (sources, targets)]
        indices = [device.buffer("i", each) for each in places]
        result = device.launch("stir", STIRRED_BLOCKS, STIRRED_THREADS, values, *indices)
        return result, values.values()


def stirred_in_order(sources, targets):
    factor, term = pow(5, 100, 2**32), (5**100 - 1) // 4
    rows = [range(b * STIRRED_THREADS, (b + 1) * STIRRED_THREADS) for b in range(STIRRED_BLOCKS)]
    for source, target in zip(sources, targets, strict=True):
        rows[target] = [(each * factor + term) % 2**32 for each in rows[source]]
    return list(itertools.chain(*rows))


@pytest.mark.parametrize("all_checks", [False, True])
@pytest.mark.parametrize("meeting", ["none", "read", "write", "overrun"])
def test_threads_change_nothing(ptx, meeting, all_checks):
    sources, targets = list(range(STIRRED_BLOCKS)), list(range(STIRRED_BLOCKS))
    for block in (77, 160, 250):
        if meeting != "none":
            changed = sources if meeting == "read" else targets
            changed[block] = 1000 if meeting == "overrun" else block - 70
    result, values = stir(ptx, sources, targets, 1, all_checks)
    for threads in (2, 7):
        assert stir(ptx, sources, targets, threads, all_checks) == (result, values)
    if meeting == "overrun":
        assert (result.outcome, result.block) == ("out-of-bounds", [77, 0, 0])
    else:
        assert values == stirred_in_order(sources, targets)
        assert result.concerned_blocks == ([77] if all_checks and meeting != "none" else [])


PAGE_WORDS, PAGED_BLOCKS, PAGED_THREADS = 1024, 400, 512
ADD_TO_PAGE = f"""{HEADER}.entry test(.param .u64 pages, .param .u64 sources, .param .u64 terms) {{
    .reg .b32 %block, %thread, %source, %term, %sum; .reg .b64 %at, %row; .reg .pred %again;
    mov.u32 %block, %ctaid.x; mov.u32 %thread, %tid.x;
    ld.param.u64 %at, [sources]; mad.wide.u32 %at, %block, 4, %at; ld.global.u32 %source, [%at];
    ld.param.u64 %at, [terms]; mad.wide.u32 %at, %block, 4, %at; ld.global.u32 %term, [%at];
    ld.param.u64 %row, [pages]; mad.wide.u32 %row, %thread, 4, %row;
    mad.wide.u32 %at, %source, {4 * PAGE_WORDS}, %row; ld.global.u32 %sum, [%at];
more:
    add.u32 %sum, %sum, %term; setp.eq.u32 %again, %block, -1; @%again bra more;
    mad.wide.u32 %at, %block, {4 * PAGE_WORDS}, %row; st.global.u32 [%at], %sum; }}"""


@pytest.mark.parametrize("meeting", ["none", "late"])
def test_a_wave_sees_what_earlier_waves_stored(meeting):
    """A page to a block makes several waves. Blocks that meet make one of the last be undone."""
    sources = [block - 200 if block >= 200 else block for block in range(PAGED_BLOCKS)]
    sources[300:] = [99 if block % 2 else block - 200 for block in range(300, PAGED_BLOCKS)]
    if meeting == "late":
        sources[330:370] = range(310, 350)
    sums = [7] * PAGED_BLOCKS
    for block, source in enumerate(sources):
        is_known = sums[source] is not None and block != 99
        sums[block] = sums[source] + block if is_known else None
    with Device(ADD_TO_PAGE, env={"OMP_NUM_THREADS": "2"}) as device:
        pages = device.buffer("I", [7] * PAGE_WORDS * PAGED_BLOCKS)
        terms = device.buffer("I", list(range(PAGED_BLOCKS)))
        terms.forget(99)
        device.finish(
            "test", PAGED_BLOCKS, PAGED_THREADS, pages, device.buffer("I", sources), terms
        )
        assert pages.values()[PAGED_THREADS - 1 :: PAGE_WORDS] == sums


TABLE_WORDS, STRIDE = 1 << 18, 40503
SCATTERED_READS = f"""{HEADER}.entry test(.param .u64 table, .param .u32 target) {{
    .reg .b32 %block, %thread, %index, %value; .reg .b64 %table, %at; .reg .pred %reads;
    mov.u32 %block, %ctaid.x; mov.u32 %thread, %tid.x; ld.param.u64 %table, [table];
    setp.lt.u32 %reads, %block, 64; @%reads bra read;
    ld.param.u32 %index, [target]; mad.wide.u32 %at, %index, 4, %table;
    st.global.u32 [%at], 1; ret;
read:
    mad.lo.u32 %index, %block, 256, %thread; mul.lo.u32 %index, %index, {STRIDE};
    and.b32 %index, %index, {TABLE_WORDS - 1}; mad.wide.u32 %at, %index, 4, %table;
    ld.global.u32 %value, [%at]; }}"""


@pytest.mark.parametrize(("reader", "concerned"), [(64 * 256 - 1, [64]), (64 * 256, [])])
def test_a_store_races_with_the_last_of_many_scattered_reads(reader, concerned):
    with Device(SCATTERED_READS, all_checks=True) as device:
        table = device.buffer("I", [0] * TABLE_WORDS)
        result = device.launch("test", 65, 256, table, reader * STRIDE % TABLE_WORDS)
        assert (result.outcome, result.concerned_blocks) == ("finished", concerned)
