"""A trace from a stranger: damaged, too large, or with a schema of its own."""

import random
import shutil

import pytest

from harness import culprit, report, run
from tests.recorder import record_scene, rows
from tests.trace_records import blocks, joined, records, store_block

FAULT, UNUSABLE, INCONCLUSIVE = 1, 2, 125
PARTS = 8


def split_into_blocks(trace):
    """Spreads the records over blocks 1 to PARTS."""
    listed = [record for data in blocks(trace).values() for record in records(data)]
    rows(trace, "DELETE FROM blocks")
    rows(trace, "UPDATE processes SET blocks = ?", PARTS)
    for part in range(PARTS):
        columns = "id, process, size, checksum, data"
        rows(trace, f"INSERT INTO blocks ({columns}) VALUES (?, 1, 0, 0, x'')", part + 1)
        share = listed[len(listed) * part // PARTS : len(listed) * (part + 1) // PARTS]
        store_block(trace, part + 1, joined(share))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    trace = record_scene(tmp_path_factory.mktemp("whole"), "copied_index")[1]
    split_into_blocks(trace)
    return trace


@pytest.fixture
def trace(original, tmp_path):
    return shutil.copy(original, tmp_path / "job.culprit")


def numbers_shown(trace):
    return {call["call"] for call in report("show", trace)[1]["calls"]}


def causes(verdict):
    return {(f["kind"], f["call"]) for f in verdict["findings"] if f["certainty"] == "proven"}


@pytest.mark.parametrize("block", range(1, PARTS + 1))
def test_a_damaged_block_is_named_and_the_rest_opens(original, trace, block):
    rows(trace, "UPDATE blocks SET data = randomblob(40) WHERE id = ?", block)
    done = culprit("show", trace)
    assert (done.returncode, f"block {block} fails its checksum" in done.stderr) == (0, True)
    whole = numbers_shown(original)
    assert numbers_shown(trace) <= whole
    assert len(numbers_shown(trace)) > len(whole) / 2
    for command in (["explain"], ["replay", "--on", "cpu"]):
        code, verdict = report(*command, trace)
        assert code in (FAULT, INCONCLUSIVE)
        assert f"block {block} fails" in str(verdict["unchecked"])
        assert causes(verdict) <= causes(report(*command, original)[1])
        assert "likely" not in {finding["certainty"] for finding in verdict["findings"]}


def test_a_fault_before_the_damage_is_still_proven(original, trace):
    rows(trace, "UPDATE processes SET blocks = blocks + 1")
    rows(trace, "INSERT INTO blocks (process, size, checksum, data) VALUES (1, 9, 0, x'00')")
    assert causes(report("explain", trace)[1]) == causes(report("explain", original)[1]) != set()


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("UPDATE blocks SET size = 1 << 40 WHERE id = 2", "block 2 has a wrong size"),
        ("DELETE FROM blocks WHERE id = 2", "has 7 of its 8 blocks"),
        ("UPDATE chunks SET hash = randomblob(16)", "fails its checksum"),
        ("UPDATE payloads SET checksum = 1", "fails its checksum"),
    ],
)
def test_what_is_lost_is_unknown_and_no_file_is_made_of_it(trace, statement, cause, tmp_path):
    rows(trace, statement)
    verdict = report("explain", trace)[1]
    assert (causes(verdict), cause in str(verdict["unchecked"])) == (set(), True)
    assert culprit("export", trace, "--to", "html", "-o", tmp_path / "page.html").returncode == 0
    for command in (["minimize"], ["redact"], ["export", "--to", "c"]):
        done = culprit(*command, trace, "-o", tmp_path / "out")
        assert (done.returncode, cause in done.stderr) == (UNUSABLE, True), command
        assert not (tmp_path / "out").exists()


def test_flipped_bytes_never_crash_or_accuse_another_call(original, trace):
    generator = random.Random(1)
    data, truth = original.read_bytes(), causes(report("explain", original)[1])
    for _ in range(25):
        spoilt = bytearray(data)
        for _ in range(12):
            spoilt[generator.randrange(len(data))] ^= 1 << generator.randrange(8)
        trace.write_bytes(spoilt)
        done = culprit("explain", "--json", trace)
        assert done.returncode in (FAULT, UNUSABLE, INCONCLUSIVE), done.stderr
        if done.returncode != UNUSABLE:
            assert causes(report("explain", trace)[1]) <= truth


@pytest.mark.parametrize(
    ("statements", "cause"),
    [
        (["ALTER TABLE meta ADD COLUMN bomb AS (zeroblob(1000000000))"], "not laid out"),
        (
            ["ALTER TABLE chunks RENAME TO old", "CREATE TABLE chunks AS SELECT * FROM old"],
            "not laid out",
        ),
        (["DROP TABLE devices", "CREATE VIRTUAL TABLE devices USING fts4(id)"], "is damaged"),
        (
            [
                "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200) "
                "INSERT INTO blocks (process, size, checksum, data) "
                "SELECT 1, 32 << 20, 0, x'' FROM n"
            ],
            "limit of 4 GiB",
        ),
    ],
)
def test_a_hostile_file_is_refused(trace, statements, cause):
    for statement in statements:
        rows(trace, statement)
    done = culprit("explain", trace)
    assert (done.returncode, cause in done.stderr) == (UNUSABLE, True), done.stderr


def test_a_journal_cannot_have_another_file_deleted(trace, tmp_path):
    victim = tmp_path / "precious"
    victim.write_bytes(b"\0" * 64)
    mark, name = bytes.fromhex("d9d505f920a163d7"), bytes(victim)
    header = mark + b"".join(n.to_bytes(4, "big") for n in (0, 0, 1 << 20, 512, 4096))
    naming = name + len(name).to_bytes(4, "big") + sum(name).to_bytes(4, "big") + mark
    trace.with_name(trace.name + "-journal").write_bytes(header.ljust(1024, b"\0") + naming)
    done = culprit("show", trace)
    assert (done.returncode, "did not write" in done.stderr) == (UNUSABLE, True)
    assert victim.exists()


def test_memory_is_capped(trace):
    unknown_record = joined([(0xFF, b"\1" * (1 << 20))])
    store_block(trace, PARTS, unknown_record * 16)
    for _ in range(30):
        columns = "process, size, checksum, data"
        rows(trace, f"INSERT INTO blocks ({columns}) SELECT {columns} FROM blocks WHERE id = 8")
    rows(trace, "UPDATE processes SET blocks = blocks + 30")
    done = culprit("explain", trace, env={"CULPRIT_MAX_MEMORY": "32M"})
    assert (done.returncode, "needs more than 32" in done.stderr) == (UNUSABLE, True), done.stderr
    done = culprit("explain", trace, env={"CULPRIT_MAX_MEMORY": "much"})
    assert (done.returncode, "takes a size" in done.stderr) == (UNUSABLE, True)


def test_a_trace_chooses_no_library_and_no_path(trace, tmp_path):
    mark = tmp_path / "loaded"
    source = (
        f'#include <stdio.h>\n__attribute__((constructor)) void f() {{ fopen("{mark}", "w"); }}'
    )
    (tmp_path / "trap.c").write_text(source)
    traps = [tmp_path / name for name in ("libcuda.so.1", "libcudnn.so.9")]
    for trap in traps:
        assert run("gcc", "-shared", "-fPIC", tmp_path / "trap.c", "-o", trap).returncode == 0
    rows(
        trace,
        "UPDATE OR REPLACE libraries SET path = iif(path LIKE '%cudnn%', ?, ?)",
        *map(str, traps[::-1]),
    )
    rows(trace, "UPDATE processes SET program = ?", str(traps[0]))
    rows(trace, "UPDATE meta SET value = ? WHERE name = 'command'", f"touch {mark}")
    before = set(tmp_path.iterdir())
    for command in (["show"], ["explain"], ["replay"], ["replay", "--on", "gpu"]):
        assert culprit(*command, trace, cwd=tmp_path).returncode != UNUSABLE
    assert set(tmp_path.iterdir()) == before
    run("true", env={"LD_PRELOAD": traps[0]})
    assert mark.exists()
