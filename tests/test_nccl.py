"""NCCL's calls: their rows, the real library without a card, and one rank replayed alone."""

import re

import pytest

import api_table
from harness import EMULATOR_DIR, ON_EMULATED_GPU, record, report, run
from tests.ranks import collectives, real_nccl, record_ranks, with_nccl
from tests.recorder import calls, record_real, rows, shown

TABLES = api_table.load()
ROWS = {row.name: row for row in TABLES.functions if row.library == "nccl"}
NOT_RECORDED = re.compile(
    r"nccl(GetErrorString|GetLastError|ResetDebugInit|Param|SetEncryption|Win)"
)


def header_text():
    return re.sub(r"/\*.*?\*/|//[^\n]*", " ", real_nccl()[0].read_text(), flags=re.S)


def plain(declaration):
    return re.sub(r"\bconst\b|\s", "", declaration)


def test_rows_have_the_headers_types_and_names():
    declared = dict(re.findall(r"\s(nccl\w+)\s*\(([^()]*)\);", header_text()))
    assert len(declared) > 35
    for name, parameters in declared.items():
        if NOT_RECORDED.match(name) or "by_name" in ROWS[name].flags:
            continue
        expected = [plain(each) for each in parameters.split(",") if "CollConfig" not in each]
        listed = [plain(f"{each.c_type} {each.name}") for each in ROWS[name].parameters]
        assert listed == [each for each in expected if each], name


@pytest.mark.parametrize("kind", [name for name in TABLES.constants if name.startswith("nccl")])
def test_constants_have_the_headers_values(kind):
    body = re.search(rf"\{{([^{{}}]*)\}}\s*{kind};", header_text())[1]
    values = {name: int(value) for name, value in re.findall(r"(\w+)\s*=\s*(\d+)\b", body)}
    listed = {name: value for value, name in enumerate(TABLES.constants[kind]) if name in values}
    assert listed.items() <= values.items()
    assert {value for name, value in values.items() if "Num" not in name} == set(listed.values())


def test_the_real_library_answers_as_without_the_recorder(tmp_path):
    plain_run = run(with_nccl("answers.c"), env={"CUDA_VISIBLE_DEVICES": ""})
    done, trace = record_real(tmp_path, with_nccl("answers.c"))
    assert (done.returncode, done.stdout) == (0, plain_run.stdout)
    *statuses, version = map(int, done.stdout.split())
    listed = calls(trace)
    assert [call["status"] for call in listed] == [
        TABLES.constants["ncclResult_t"][n] for n in statuses
    ]
    assert int(shown(trace)["processes"][0]["environment"]["nccl_version"]) == version
    assert [listed[2]["args"][name] for name in ("count", "datatype", "op")] == [
        5,
        "ncclFloat16",
        "ncclMax",
    ]
    # The id is passed by value, between the other arguments.
    made = [call["args"] for call in listed[3:6]]
    assert [(each["nranks"], each["rank"]) for each in made] == [(8, 9)] * 3
    assert made[0]["commId"] == made[1]["commId"] != made[2]["commId"]
    assert b"the same in every run" not in trace.read_bytes()


def test_the_stand_in_exports_what_the_tables_have_arguments_for():
    listing = run("nm", "-D", "--defined-only", EMULATOR_DIR / "libnccl.so.2").stdout
    wanted = {name for name, row in ROWS.items() if "by_name" not in row.flags}
    lacking = wanted - set(listing.split())
    assert all(name.endswith("Config") for name in lacking), lacking


@pytest.mark.parametrize("flags", [(), ("--exact",), ("--taps", "cupti")], ids=" ".join)
def test_each_rank_replays_alone_on_what_it_was_delivered(flags, tmp_path):
    codes, errors, traces = record_ranks(tmp_path, "every_kind", 3, flags=flags)
    assert codes == [0, 0, 0], errors
    for trace in traces:
        for command in (("explain", trace), ("replay", trace, *ON_EMULATED_GPU)):
            verdict = report(*command)[1]
            assert (verdict["verdict"], verdict["snapshot_bytes_differing"]) == ("clean", 0), (
                verdict
            )
            assert bool(verdict["snapshot_bytes_compared"]) == ("--exact" in flags)
    # NCCL's own thread took memory too, which is no call of the job's.
    assert len({call["thread"] for call in shown(traces[0])["calls"]}) == 1


def test_a_delivered_index_proves_a_fault_on_its_rank_alone(tmp_path):
    codes, _, traces = record_ranks(tmp_path, "bad_delivered_index", 2, guilty=1)
    finding = report("explain", traces[1])[1]["findings"][0]
    assert (codes, finding["kind"], finding["certainty"]) == (
        [1, 1],
        "out-of-bounds-read",
        "proven",
    )
    assert re.search(r"delivered from other ranks by call \d+ \(ncclBroadcast\)", str(finding))
    assert report("replay", traces[1], *ON_EMULATED_GPU)[1]["reproduced"]


def test_a_receive_buffer_must_hold_every_ranks_share(tmp_path):
    codes, _, traces = record_ranks(tmp_path, "short_buffer", 3, guilty=2)
    verdicts = [report("explain", trace)[1] for trace in traces]
    assert (codes, [each["verdict"] for each in verdicts]) == ([0] * 3, ["clean", "clean", "fault"])
    finding = verdicts[2]["findings"][0]
    assert (finding["kind"], finding["function"]) == ("out-of-bounds-write", "ncclAllGather")
    assert "32 bytes past its end" in finding["summary"]


@pytest.mark.parametrize(
    ("mib", "flags", "is_saved"),
    [
        (8, (), True),
        (33, (), False),
        (8, ("--budget", "16M"), False),
        (1, ("--calls-only",), False),
    ],
)
@pytest.mark.slow
def test_a_delivery_is_saved_if_the_budget_allows_and_else_unknown(mib, flags, is_saved, tmp_path):
    codes, errors, traces = record_ranks(tmp_path, "large_delivery", 2, guilty=mib, flags=flags)
    assert codes == [0, 0], errors
    assert report("explain", traces[1])[1]["verdict"] == ("clean" if is_saved else "inconclusive")
    assert ("delivered" in calls(traces[1], "ncclBcast")[0]["args"]) == is_saved


def test_a_snapshot_behind_a_collective_has_a_deadline(tmp_path):
    options = {"flags": ["--exact"], "env": {"CULPRIT_PATIENCE_MS": "200"}}
    codes, errors, traces = record_ranks(tmp_path, "host_goes_first", 2, **options)
    assert codes == [0, 0], errors
    assert rows(traces[0], "SELECT value FROM environment WHERE name = 'snapshots_missed'")


def test_one_thread_drives_two_cards_in_a_group(tmp_path):
    trace = tmp_path / "t"
    done = record([collectives(), "one_thread_two_cards"], trace, "cpu:t4,count=2")
    assert done.stdout == "ok\n", done.stderr
    sums = [call["args"] for call in calls(trace, "ncclAllReduce")]
    assert [(each["rank"], each["device"], each["sequence"]) for each in sums] == [
        (0, 0, 1),
        (1, 1, 1),
    ]
    assert sums[0]["group"] == sums[1]["group"] != 0
    assert report("explain", trace)[0] == 0
    assert report("replay", trace, *ON_EMULATED_GPU, env={"CULPRIT_EMULATOR": "t4,count=2"})[0] == 0
