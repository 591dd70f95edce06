"""One process on several cards: peer copies, a thread for each, and replay on as many or fewer."""

import pytest

from harness import ON_EMULATED_GPU, compile_c, record, report
from tests.ranks import HERE


def record_scene(folder, scene, flags=(), profile="cpu:t4,count=3"):
    job = compile_c(HERE / "cards.c", "-pthread", "-lcuda")
    return record([job, scene], folder / "t", profile, flags), folder / "t"


def replay_on(trace, profile):
    return report("replay", trace, *ON_EMULATED_GPU, env={"CULPRIT_EMULATOR": profile})[1]


def shares_a_card(verdict):
    return any("cards were replayed on 1" in note for note in verdict["notes"])


@pytest.mark.parametrize("taps", ["", ",taps=cupti"])
def test_peer_copies_replay_to_the_jobs_own_bytes(taps, tmp_path):
    done, trace = record_scene(tmp_path, "peer_copies", ["--exact"], f"cpu:t4,count=2{taps}")
    assert done.stdout == "ok\n", done.stderr
    verdicts = [report("explain", trace)[1], *(replay_on(trace, f"t4,count={n}") for n in (2, 1))]
    for verdict in verdicts:
        assert (verdict["verdict"], verdict["snapshot_bytes_differing"]) == ("clean", 0), verdict
        assert verdict["snapshot_bytes_compared"] > 0
    assert [shares_a_card(verdict) for verdict in verdicts] == [False, False, True]


def test_a_bad_index_is_followed_back_to_the_other_card(tmp_path):
    _, trace = record_scene(tmp_path, "bad_index_from_a_peer")
    finding = report("explain", trace)[1]["findings"][0]
    assert (finding["kind"], finding["certainty"]) == ("out-of-bounds-read", "proven")
    assert "cuMemcpyPeerAsync" in " ".join(finding["evidence"])
    assert replay_on(trace, "t4,count=2")["reproduced"]


def test_a_peer_copy_is_held_to_its_source(tmp_path):
    _, trace = record_scene(tmp_path, "long_peer_copy")
    finding = report("explain", trace)[1]["findings"][0]
    assert (finding["kind"], finding["function"]) == ("out-of-bounds-read", "cuMemcpyPeerAsync")


def test_each_card_holds_its_own_memory_on_replay(tmp_path):
    done, trace = record_scene(tmp_path, "a_thread_for_each")
    assert (done.stdout, report("explain", trace)[0]) == ("ok\n", 0)
    assert replay_on(trace, "t4,count=3,memory=64M")["verdict"] == "clean"
    crowded = replay_on(trace, "t4,count=1,memory=64M")
    assert crowded["verdict"] == "inconclusive" and "OUT_OF_MEMORY" in crowded["unchecked"][0]


def test_a_job_on_the_third_card_replays_on_the_only_one(tmp_path):
    _, trace = record_scene(tmp_path, "only_the_last")
    verdict = replay_on(trace, "t4")
    assert (verdict["verdict"], verdict["kernels_run"], shares_a_card(verdict)) == ("clean", 20, 0)
