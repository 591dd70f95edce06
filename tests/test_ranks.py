"""Jobs of several processes: their traces' names, their launchers, and who failed first."""

import platform
import shutil
import subprocess

import pytest

from harness import CULPRIT, compile_c, culprit, record, report, run
from scripts import conda
from tests.ranks import HERE, collectives, finish, record_ranks, start_rank
from tests.recorder import calls, descriptors, rows, shown
from tests.waiting import await_that

LAUNCHERS = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
NO_LAUNCHER = dict.fromkeys((*LAUNCHERS, "WORLD_SIZE", "SLURM_STEP_NUM_TASKS"))


def files_in(folder):
    return sorted(str(each.relative_to(folder)) for each in folder.rglob("*") if each.is_file())


@pytest.mark.parametrize(
    ("flags", "env", "name"),
    [
        *((["-o", "t%r"], {launcher: 13}, "t13") for launcher in LAUNCHERS),
        (["-o", "t%r"], {"RANK": 5, "SLURM_PROCID": 1}, "t5"),
        (["-o", "t%r"], {"RANK": "../x"}, "t0"),
        (["-o", "%h/%q{JOB}.%%r.100%"], {"JOB": "a b"}, f"{platform.node()}/a b.%r.100%"),
        (["-o", "run/%r/t"], {"RANK": 3}, "run/3/t"),
        ([], {"RANK": 2, "WORLD_SIZE": 4}, "job.rank2.culprit"),
        ([], {"RANK": 0, "WORLD_SIZE": 1}, "job.culprit"),
    ],
)
def test_a_traces_name_takes_the_rank_and_the_host(flags, env, name, tmp_path):
    done = culprit("record", *flags, "--", "true", env=NO_LAUNCHER | env, cwd=tmp_path)
    assert (done.returncode, files_in(tmp_path)) == (0, [name])


def test_a_variable_that_is_not_set_is_named(tmp_path):
    done = culprit("record", "-o", "%q{NO_SUCH}", "--", "true", cwd=tmp_path)
    assert (done.returncode, "%q{NO_SUCH}" in done.stderr, files_in(tmp_path)) == (2, True, [])


def test_recordings_that_share_a_name_are_all_kept(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    argv = [CULPRIT, "record", "-o", tmp_path / "t", "--", "sh", "-c", "echo; cat"]
    started = [subprocess.Popen([*argv, str(n)], text=True, **pipes) for n in range(4)]
    assert [each.stdout.readline() for each in started] == ["\n"] * 4
    codes, errors = finish(started[::-1])
    assert (codes, errors.count("put %r or %h in the name")) == ([0] * 4, 3)
    listings = [shown(each) for each in tmp_path.iterdir()]
    assert sorted(each["meta"]["command"][-1] for each in listings if each["complete"]) == list(
        "0123"
    )


@pytest.mark.slow
def test_a_process_that_executes_again_and_again_does_not_use_up_the_slots(tmp_path):
    job = compile_c(HERE / "again.c", "-lcuda")
    done = record([job, "300"], tmp_path / "t")
    assert done.returncode == 0, done.stderr
    assert rows(tmp_path / "t", "SELECT count(*), count(DISTINCT pid) FROM processes") == [(301, 1)]


def judge(*traces):
    """The verdict, the rank that failed first and why, and each rank's state."""
    verdict = report("explain", *traces)[1]
    first = verdict["first_failure"]
    states = [each["state"] for each in verdict["ranks"]]
    return verdict, first and (first["rank"], first["basis"]), states


def kinds(verdict):
    return [(finding["kind"], finding["rank"]) for finding in verdict["findings"]]


def test_healthy_ranks_are_clean_together(tmp_path):
    verdict, first, states = judge(*record_ranks(tmp_path, "every_kind", 3)[2])
    assert (verdict["verdict"], first, states) == ("clean", None, ["healthy"] * 3)


def test_the_rank_with_the_fault_is_named_and_the_others_are_echoes(tmp_path):
    traces = record_ranks(tmp_path, "bad_delivered_index", 3, guilty=1)[2]
    rows(traces[1], "UPDATE meta SET value = 'node7' WHERE name = 'host'")
    for order in (traces, traces[::-1]):
        verdict, first, states = judge(*order)
        assert (first, states) == ((1, "only-failure"), ["echo", "failed", "echo"])
        assert (kinds(verdict), verdict["first_failure"]["host"]) == (
            [("out-of-bounds-read", 1)],
            "node7",
        )
    assert "rank 1, on node7" in culprit("explain", *traces).stdout
    # Without its trace, nobody is accused and nothing is called clean.
    for given in ([traces[0]], [traces[0], traces[2]]):
        code, verdict = report("explain", *given)
        assert (code, "no trace was given of rank 1" in " ".join(verdict["unchecked"])) == (
            125,
            True,
        )


@pytest.mark.parametrize("guilty", [0, 1])
@pytest.mark.slow
def test_the_order_of_collectives_outweighs_the_clocks(guilty, tmp_path):
    started = [start_rank(tmp_path, "two_faults", rank, 2, guilty) for rank in range(2)]
    await_that(lambda: started[1 - guilty].poll() is not None)
    assert finish(started)[0] == [1, 1]
    _, first, states = judge(tmp_path / "rank0", tmp_path / "rank1")
    assert (first, states) == ((guilty, "collective-order"), ["failed", "failed"])


@pytest.mark.slow
def test_clocks_decide_only_when_nothing_else_can(tmp_path):
    traces = record_ranks(tmp_path, "both_at_once", 2, guilty=1)[2]
    rows(traces[1], "UPDATE meta SET value = value * 2 WHERE name LIKE 'started%'")
    assert judge(*traces)[1] == (1, "shared-moment")
    strangers = [tmp_path / "a", tmp_path / "b"]
    for rank, trace in enumerate(strangers):
        record([collectives(), "no_communicator"], trace, env={"RANK": 1 - rank})
    rows(strangers[1], "UPDATE meta SET value = value * 2 WHERE name LIKE 'started%'")
    assert judge(*strangers)[1] == (1, "wall-clock")


@pytest.mark.parametrize(
    ("scene", "words"), [("killed", "signal 9"), ("raises", "exited with code 1: KeyError: 'x'")]
)
@pytest.mark.slow
def test_a_rank_that_dies_on_the_host_is_named(scene, words, tmp_path):
    verdict, first, states = judge(*record_ranks(tmp_path, scene, 3, guilty=2)[2])
    assert (first, states) == ((2, "only-failure"), ["echo", "echo", "failed"])
    assert (kinds(verdict), words in verdict["findings"][0]["summary"]) == (
        [("rank-lost", 2)],
        True,
    )


@pytest.mark.slow
def test_a_chain_of_waits_leads_to_the_rank_that_left_early(tmp_path):
    verdict, first, states = judge(*record_ranks(tmp_path, "chain", 4)[2])
    assert (first, states) == ((3, "awaited"), ["echo", "echo", "echo", "failed"])
    assert "Rank 2 waited for rank 3 in call" in " ".join(verdict["findings"][0]["evidence"])


@pytest.mark.parametrize(("ranks", "first"), [(3, (0, "only-failure")), (2, None)])
@pytest.mark.slow
def test_a_rank_that_differs_on_a_collective_is_blamed_only_by_a_majority(ranks, first, tmp_path):
    verdict, *judged = judge(*record_ranks(tmp_path, "other_count", ranks, guilty=0)[2])
    (finding,) = verdict["findings"]
    assert (judged[0], finding["kind"], finding["certainty"]) == (
        first,
        "collective-mismatch",
        "proven",
    )
    assert all(f"{count} elements of ncclInt32" in str(finding["evidence"]) for count in (3, 4))


@pytest.mark.slow
def test_a_circle_of_waits_is_no_one_ranks_fault(tmp_path):
    verdict, first, _ = judge(*record_ranks(tmp_path, "deadlock", 2)[2])
    assert (first, [kind for kind, _ in kinds(verdict)]) == (None, ["collective-mismatch"])


def test_a_hang_is_laid_on_the_rank_that_never_came(tmp_path):
    flags = ["--watchdog", "0.2"]
    started = [start_rank(tmp_path, "stalls", rank, 2, 1, flags) for rank in range(2)]
    await_that(lambda: '"hang"' in culprit("explain", "--json", tmp_path / "rank0").stdout)
    for each in started:
        each.terminate()
    finish(started)
    verdict, first, states = judge(tmp_path / "rank0", tmp_path / "rank1")
    assert (first, states) == ((1, "awaited"), ["echo", "failed"])
    assert kinds(verdict) == [("rank-stalled", 1)]


@pytest.mark.slow
def test_a_late_fault_is_proven_from_windows_that_have_lost_their_start(tmp_path):
    traces = record_ranks(tmp_path, "late_fault", 2, guilty=1, flags=["--budget", "4M"])[2]
    assert all(len(calls(trace, "ncclBcast")) < 400 for trace in traces)
    verdict, first, states = judge(*traces)
    assert (first, states) == ((1, "only-failure"), ["echo", "failed"])
    assert (kinds(verdict), verdict["findings"][0]["certainty"]) == (
        [("out-of-bounds-read", 1)],
        "proven",
    )


def test_a_helper_that_inherits_a_rank_is_no_rank(tmp_path):
    traces = record_ranks(tmp_path, "with_helper", 2)[2]
    assert judge(*traces)[1:] == (None, ["healthy"] * 2)


@pytest.mark.parametrize("number", [9, 15])
@pytest.mark.slow
def test_a_job_that_is_stopped_from_outside_blames_nobody(number, tmp_path):
    codes, _, traces = record_ranks(tmp_path, "stopped", 2, guilty=number)
    verdict, first, states = judge(*traces)
    assert (codes, verdict["findings"], first, states) == (
        [128 + number] * 2,
        [],
        None,
        ["stopped"] * 2,
    )


def test_a_trace_that_is_given_twice_is_refused(tmp_path):
    record([descriptors(), "describe"], tmp_path / "t", device=None)
    (tmp_path / "link").symlink_to("t")
    done = culprit("explain", tmp_path / "t", tmp_path / "link")
    assert (done.returncode, "twice" in done.stderr) == (2, True)


def test_ranks_in_one_trace_are_told_apart(tmp_path):
    each = f"RANK=$r WORLD_SIZE=3 {collectives()} bad_delivered_index {tmp_path}/id 2"
    record(["sh", "-c", f"for r in 0 1 2; do {each} & done; wait"], tmp_path / "t")
    verdict, first, states = judge(tmp_path / "t")
    assert (first, states, len(kinds(verdict))) == (
        (2, "only-failure"),
        ["echo", "echo", "failed"],
        1,
    )
    assert len(calls(tmp_path / "t", "ncclBroadcast")) == 3


@pytest.mark.slow
@pytest.mark.parametrize("scene", ["bad_delivered_index", "killed"])
@pytest.mark.parametrize("is_outside", [True, False], ids=["outside", "inside"])
def test_mpirun(is_outside, scene, tmp_path):
    folder = conda.find("openmpi")
    mpirun = folder / "bin/mpirun" if folder else shutil.which("mpirun") or pytest.skip("no mpirun")
    launcher = [mpirun, "--allow-run-as-root", "--oversubscribe", "-n", "3"]
    recorder = [CULPRIT, "record", "--device", "cpu", "--"]
    both = [*recorder, *launcher] if is_outside else [*launcher, *recorder]
    done = run(*both, collectives(), scene, tmp_path / "id", "1", cwd=tmp_path)
    await_that(lambda: all(shown(each)["complete"] for each in tmp_path.glob("*.culprit")))
    traces = sorted(tmp_path.glob("*.culprit"))
    assert (bool(done.returncode), len(traces)) == (True, 1 if is_outside else 3), done.stderr
    verdict, first, _ = judge(*traces)
    assert first and first[0] == verdict["findings"][0]["rank"] == 1, verdict
