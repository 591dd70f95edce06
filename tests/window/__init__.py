"""Jobs for a budget, and dropping calls from a finished `--exact` trace as a budget would have."""

import random
import shutil
from pathlib import Path

from harness import BUILD, EMULATOR_DIR, ON_EMULATED_GPU, compile_c, report, run
from tests.recorder import rows
from tests.trace_records import blocks, build, joined, parse, records, store_block

MEMORY = 3


def buffers_job():
    return compile_c(Path(__file__).parent / "buffers.c", f"-L{EMULATOR_DIR}", "-l:libcuda.so.1")


def folded(folder, listed, has_past):
    (folder / "in").write_bytes(joined(listed))
    driver = BUILD / "tests/unit/fold_driver"
    assert run(driver, folder / "in", folder / "out", int(has_past)).returncode == 0
    return list(records((folder / "out").read_bytes()))


def is_result(record):
    return record[0] == MEMORY and parse(record[1], 5)[0][1] == 0


def with_cut(trace, listed, start, middle, end):
    """Drops from `start` to `end` in two steps. The snapshot at `end` becomes the checkpoint."""
    kept = folded(trace.parent, listed[start:middle], start > 0)
    kept = folded(trace.parent, kept + listed[middle:end], start > 0)
    rest = end
    while rest < len(listed) and is_result(listed[rest]):
        call, _, *place = parse(listed[rest][1], 5)[0]
        kept += records(build(MEMORY, [call, 1, *place], {}))
        rest += 1
    copy = shutil.copy(trace, trace.with_stem("cut"))
    first = min(blocks(copy))
    rows(copy, "DELETE FROM blocks WHERE id > ?", first)
    rows(copy, "UPDATE processes SET blocks = 1")
    store_block(copy, first, joined(listed[:start] + kept + listed[rest:]))
    return copy


def check_cuts(trace, count, on_gpu=ON_EMULATED_GPU):
    """Whatever is dropped, the calls after it replay as they did in the whole trace."""
    listed = [record for _, data in sorted(blocks(trace).items()) for record in records(data)]
    places = [i for i in range(1, len(listed)) if is_result(listed[i]) > is_result(listed[i - 1])]
    assert places, "the trace has no snapshot to cut at"
    whole = report("replay", trace, "--on", "cpu")[1]
    unchecked = len(whole["unchecked"])
    chance = random.Random(1)
    for turn, end in enumerate(chance.sample(places, min(count, len(places)))):
        start, middle = sorted(chance.randrange(end) for _ in range(2))
        cut = with_cut(trace, listed, start * (turn % 2), middle, end)
        _, on_cpu = report("replay", cut, "--on", "cpu")
        assert on_cpu["findings"] == [], (turn, on_cpu)
        assert len(on_cpu["unchecked"]) <= unchecked, (turn, on_cpu)
        code, again = report("replay", cut, *on_gpu)
        assert (code, again["snapshot_bytes_differing"]) == (0, 0), (turn, again)
