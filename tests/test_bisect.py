"""`culprit bisect`, on real releases of cuDNN and on stand-ins whose every answer is known."""

import json
import os
import random
import shutil
import signal
from pathlib import Path

import pytest

from harness import CUDNN_DIR, EMULATOR_DIR, compile_c, culprit, record, report, run
from tests.bisecting import (
    HERE,
    SHARED,
    bisect,
    calls_made,
    cudnn,
    cudnn_library,
    driver,
    verdicts,
    wheel,
)
from tests.importing import SWITCHES, imported
from tests.recorder import record_real, rows
from tests.versions import HERE as VERSIONS
from tests.versions import T4, built_on, library_folder

NO_GPU = ("--on", "cpu")


def recorded_on(major, folder, which=""):
    return record_real(folder, built_on(major, HERE / "differences.c"), which)[1]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return recorded_on(9, tmp_path_factory.mktemp("bisect"))


@pytest.fixture
def trace(original, tmp_path):
    return Path(shutil.copy(original, tmp_path / "job.culprit"))


def releases(folder, *ways):
    return [cudnn(folder, minor, way) for minor, way in enumerate(ways)]


def among(trace, folders, *flags, **options):
    shuffled = random.Random(len(folders)).sample(folders, len(folders))
    return bisect(trace, "--cudnn", shuffled, *NO_GPU, *flags, **options)


def sides(found, *names):
    return [found[name] and Path(found[name]) for name in names or ("last_good", "first_bad")]


def real_folders(*majors):
    return [library_folder(major) for major in majors]


@pytest.mark.parametrize(
    ("major", "which", "names", "pair", "function", "older", "newer"),
    [
        (7, "huge-tensor", ("last_good", "first_bad"), (7, 8), "4d", "SUCCESS", "NOT_SUPPORTED"),
        (9, "huge-tensor", ("last_good", "first_bad"), (7, 8), "4d", "SUCCESS", "NOT_SUPPORTED"),
        (9, "matrix", ("last_bad", "first_good"), (8, 9), "TensorNd", "BAD_PARAM", "SUCCESS"),
        (8, "matrix", ("last_bad", "first_good"), (8, 9), "TensorNd", "BAD_PARAM", "SUCCESS"),
        (8, "huge-filter", ("last_bad", "first_good"), (7, 8), "Size", "size = 0", "job's result"),
    ],
)
def test_real_releases_part_where_they_were_measured_to(
    major, which, names, pair, function, older, newer, tmp_path
):
    code, found = among(recorded_on(major, tmp_path, which), real_folders(7, 8, 9))
    assert (code, sides(found, *names)) == (0, real_folders(*pair)), found
    assert function in found["function"]
    assert found["older"].endswith(older) and found["newer"].endswith(newer)
    for each in found["runs"]:
        paths = [Path(file["path"]) for file in each["loaded"]]
        assert {path.parent for path in paths} == {Path(each["folder"]).resolve()}
        assert any("libcudnn_ops" in path.name for path in paths) == (each["version"][0] != "7")
        assert all(file["build_id"] for file in each["loaded"] if each["version"][0] != "7")


def test_a_real_release_without_its_own_parts_is_skipped(trace, tmp_path):
    alone = []
    for major in (8, 9):
        alone.append(tmp_path / str(major))
        alone[-1].mkdir()
        shutil.copy(library_folder(major) / f"libcudnn.so.{major}", alone[-1])
    _, found = among(trace, [*alone, *real_folders(7, 9)], env={"LD_LIBRARY_PATH": CUDNN_DIR})
    reasons = {Path(each["folder"]): each["reason"] for each in found["runs"]}
    assert sides(found, "last_bad", "first_good") == real_folders(7, 9)
    assert "libcudnn_ops_infer.so.8" in reasons[alone[0]]
    assert f"a part from elsewhere, {CUDNN_DIR}" in reasons[alone[1]]


def test_an_imported_log_is_bisected(tmp_path):
    log = run(built_on(9, HERE / "differences.c"), env=SWITCHES).stdout
    code, found = among(imported(tmp_path, log)[0], real_folders(7, 8, 9))
    assert (code, sides(found, "last_bad", "first_good")) == (0, real_folders(8, 9)), found
    assert "imported" in found["notes"][-1]


@pytest.mark.parametrize("first_bad", [1, 6, 11])
def test_the_order_is_the_versions_own_and_few_are_tried(first_bad, trace, tmp_path):
    folders = releases(tmp_path, *["works"] * first_bad, *["refuses"] * (12 - first_bad))
    before = trace.read_bytes()
    code, found = among(trace, folders)
    assert (code, found["call"], sides(found)) == (0, 2, folders[first_bad - 1 : first_bad + 1])
    assert sum(map(calls_made, folders)) == len(found["runs"]) <= 2 + 4
    assert (trace.read_bytes(), list(tmp_path.glob("job.*"))) == (before, [trace])


@pytest.mark.parametrize("seed", range(6))
def test_what_cannot_load_or_lacks_a_call_is_never_blamed(seed, trace, tmp_path):
    generator = random.Random(seed)
    first, second = generator.sample(["works", "refuses"], 2)
    ways = [first] * generator.randint(1, 3) + [second] * generator.randint(1, 3)
    for unfit in ("junk", "lacks", "lacks", "lacks-a-part", "says-no-part"):
        ways.insert(generator.randint(0, len(ways)), unfit)
    folders = releases(tmp_path, *ways)
    older, newer = len(ways) - 1 - ways[::-1].index(first), ways.index(second)
    code, found = among(trace, folders)
    names = ("last_good", "first_bad") if first == "works" else ("last_bad", "first_good")
    assert (code, sides(found, *names)) == (0, [folders[older], folders[newer]]), ways
    between = [str(each) for each in folders[older + 1 : newer] if "junk" not in each.name]
    assert found["skipped_between"] == between
    for folder, verdict in verdicts(found).items():
        assert (verdict == "skipped") != folder.endswith(("works", "refuses"))


@pytest.mark.parametrize(
    ("way", "kind"),
    [("crashes", "crash"), ("aborts", "crash"), ("exits", "crash"), ("hangs", "hang")],
)
def test_a_crash_or_a_hang_is_bad(way, kind, trace, tmp_path, sanitized):
    if sanitized and way == "crashes":
        pytest.skip("AddressSanitizer reports the library's own crash")
    folders = releases(tmp_path, "works", way)
    code, found = among(trace, folders, *["--timeout", 5] * (way == "hangs"))
    assert (code, found["call"], sides(found)) == (0, 2, folders)
    assert found["runs"][1]["kind"] == kind
    assert found["runs"][1]["loaded"][0]["path"] == str(folders[1] / "lib/libcudnn.so.9")


def test_repeats_catch_a_flaky_fault(trace, tmp_path):
    folders = releases(tmp_path, "works", "works", "flaky", "flaky")
    assert among(trace, folders)[1]["result"] == "ends-agree"
    code, found = among(trace, folders, "--repeat", 3)
    assert (code, sides(found)) == (0, folders[1:3])
    assert [(each["tries"], each["faults"]) for each in found["runs"]] == [(3, 0)] * 2 + [
        (3, 1)
    ] * 2
    assert "30% of the time" in found["notes"][0]


@pytest.mark.parametrize(("way", "verdict"), [("works", "good"), ("refuses", "bad")])
def test_it_says_when_the_ends_agree(way, verdict, trace, tmp_path):
    folders = releases(tmp_path, *[way] * 4)
    code, found = among(trace, folders)
    assert (code, sides(found), found["call"], len(found["runs"])) == (125, [None] * 2, None, 2)
    text = culprit("bisect", trace, "--cudnn", folders[3], "--cudnn", folders[0], *NO_GPU).stdout
    assert f"ends agree: cuDNN 9.0.0 and cuDNN 9.3.0 are both {verdict}." in text


def test_between_two_bad_ends_it_finds_where_the_failure_changed(trace, tmp_path):
    folders = releases(tmp_path, "refuses", "refuses", "declines", "declines", "declines")
    code, found = among(trace, folders)
    assert (code, sides(found, "last_unchanged", "first_changed")) == (0, folders[1:3])
    assert (sides(found), found["newer"]) == ([None, None], "CUDNN_STATUS_NOT_SUPPORTED")


def test_a_good_version_between_two_bad_ends_is_reported(trace, tmp_path):
    folders = releases(tmp_path, "refuses", "works", "declines")
    assert sides(among(trace, folders)[1], "last_bad", "first_good") == folders[:2]


def test_one_version_decides_nothing(trace, tmp_path):
    code, found = among(trace, releases(tmp_path, "lacks", "works", "junk"))
    assert (code, found["result"]) == (125, "undecided")


def test_it_goes_on_after_an_interrupt(trace, tmp_path):
    folders = releases(tmp_path, "works", "works", "interrupts", "refuses")
    flags = [word for each in folders for word in ("--cudnn", each)]
    assert culprit("bisect", trace, *flags, *NO_GPU).returncode == -signal.SIGINT
    code, found = among(trace, folders)
    assert (code, sides(found), [*map(calls_made, folders)]) == (0, folders[2:], [1, 0, 2, 1])
    assert [each["resumed"] for each in found["runs"]] == [True, False, True]
    assert list(tmp_path.glob("job.*")) == [trace]


def test_a_state_serves_only_its_own_trace_and_overwrites_nothing(trace, tmp_path):
    folders = releases(tmp_path, "works", "refuses")
    state = ("--state", tmp_path / "state")
    among(trace, folders, *state)
    assert sides(among(trace, folders, *state, "--repeat", 2)[1]) == folders
    assert [*map(calls_made, folders)] == [2, 2]
    _, found = among(recorded_on(9, tmp_path), folders, *state)
    assert ([*map(calls_made, folders)], "another trace" in found["notes"][0]) == ([3, 3], True)
    for taken in (trace, folders[0] / "lib/plan"):
        before = taken.read_bytes()
        done = culprit("bisect", trace, "--cudnn", folders[0], "--state", taken)
        assert (done.returncode, taken.read_bytes()) == (2, before)
        assert "another kind of file" in done.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "at least two"),
        ("--cudnn . --cudnn .", "holds no libcudnn.so"),
        ("--driver gone --driver .", "cannot open gone"),
        ("--cudnn a --cudnn b --driver c --driver d", "not both"),
        ("--cudnn a --cudnn b --repeat 0", "--repeat takes"),
        ("--cudnn-range 9.1", "like 8.9..9.19"),
        ("--cudnn-range 9.1..9.x", "like 8.9..9.19"),
        ("--cudnn-range 9.10..9.9", "older release must come first"),
    ],
)
def test_wrong_usage_is_named(flags, words, trace, tmp_path):
    done = culprit("bisect", trace, *flags.split(), cwd=tmp_path)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    """A job that runs a plan on an emulated H100, with a handle and no description of its own."""
    trace = tmp_path_factory.mktemp("planned") / "plans.culprit"
    record(compile_c(VERSIONS / "plans.c", "-w", "-lcudnn", "-lcudart"), trace, "cpu:h100")
    return trace


def test_the_traces_card_shows_where_the_engine_changed(planned, tmp_path):
    later = compile_c(HERE / "other_heuristics.c", *SHARED, "-Wl,--no-as-needed", "-lcudnn")
    shutil.copy(later, tmp_path / "libcudnn.so.99")
    (tmp_path / "t4.json").write_text(T4)
    [(card,)] = rows(planned, "SELECT value FROM environment WHERE name = 'card.description'")
    assert (json.loads(card)["deviceVer"], json.loads(card)["multiProcessorCount"]) == (900, 132)
    program = compile_c(VERSIONS / "plans.c", "-w", "-lcudnn", "-lcudart")
    for description, flags in ((card, ()), (T4, ("--card", tmp_path / "t4.json"))):
        code, found = among(planned, [library_folder(8), CUDNN_DIR, tmp_path], *flags)
        assert (code, found["differs_in"]) == (0, "engine"), found
        assert sides(found, "last_unchanged", "first_changed") == [CUDNN_DIR, tmp_path]
        engine, workspace = run(program, description).stdout.split()[:2]
        assert found["older"].startswith(f"{workspace} bytes of workspace for engine {engine}")


def test_a_failure_that_needs_a_gpu_is_not_called_good_without_one(tmp_path):
    program = compile_c(VERSIONS / "plans.c", "-w", "-lcudnn", "-lcudart")
    record(program, tmp_path / "job", "cpu:defect=cudnnBackendExecute")
    code, found = among(tmp_path / "job", real_folders(8, 9))
    assert (code, set(verdicts(found).values())) == (125, {"inconclusive"})
    assert "cudnnBackendExecute), was not tried" in found["summary"]


def test_on_a_gpu_the_work_itself_is_compared(tmp_path):
    """The emulator's cuDNN 7, like the real one, has no kernels for Ampere."""
    folders = [tmp_path / major for major in "789"]
    for folder, name in zip(
        folders, ("libcudnn-7.so.7", "libcudnn-8.so.8", "libcudnn.so.9"), strict=True
    ):
        folder.mkdir()
        (folder / f"libcudnn.so.{folder.name}").symlink_to(EMULATOR_DIR / name)
    trace = tmp_path / "job"
    program = compile_c(HERE.parent / "installation/scale.c", "-lcudart")
    record([program, "libcudnn.so.9"], trace)
    env = {"CULPRIT_EMULATOR": "a100", "LD_LIBRARY_PATH": EMULATOR_DIR}
    code, found = bisect(trace, "--cudnn", folders, env=env)
    assert (code, found["device"], found["function"]) == (0, "gpu", "cudnnScaleTensor"), found
    assert sides(found, "last_bad", "first_good") == folders[:2]


def test_drivers_that_need_their_own_module_go_on_across_reboots_and_machines(planned, tmp_path):
    names = ["470.82", "535.54", "570.86", "580.65", "590.44", "595.45"]
    installed = [names[-1]]
    machine = tmp_path / "start"
    machine.mkdir()
    shutil.copy(planned, machine / "job")
    for _ in names:
        folders = [driver(machine / "drivers" / name, name) for name in names]
        env = {"KERNEL_MODULE": installed[-1]}
        code, found = bisect(machine / "job", "--driver", folders, "--cudnn", EMULATOR_DIR, env=env)
        if not found["waits_for"]:
            break
        assert (code, found["state"]) == (125, str(machine / "job.bisect"))
        shutil.rmtree(machine / "drivers")
        machine = machine.rename(tmp_path / f"after-{installed[-1]}")
        installed.append(Path(found["waits_for"]).name)
    assert (code, sides(found, "last_bad", "first_good")) == (0, folders[2:4]), found
    assert installed == ["595.45", "470.82", "580.65", "570.86"]


def test_a_state_gathers_the_drivers_that_one_folder_held_in_turn(planned, tmp_path):
    results = []
    for name in ("580.65", "535.54"):
        shutil.rmtree(tmp_path / "lib", ignore_errors=True)
        flags = ("--cudnn", EMULATOR_DIR, "--state", tmp_path / "state")
        _, found = bisect(planned, "--driver", [driver(tmp_path / "lib", name)], *flags)
        results.append(found["result"])
    assert results == ["undecided", "fixed"]
    assert [each["version"] for each in found["runs"]] == ["535.54", "580.65"]


def test_a_long_version_stands_apart_from_its_verdict(planned, tmp_path):
    folder = driver(tmp_path / "lib", "580.105.08")
    flags = ("--cudnn", EMULATOR_DIR, "--state", tmp_path / "state")
    assert "  580.105.08 good, in " in culprit("bisect", planned, "--driver", folder, *flags).stdout


@pytest.mark.slow
def test_a_range_fetches_only_what_it_tries_and_then_needs_no_pip(trace, tmp_path):
    index, cache = tmp_path / "index", tmp_path / "cache"
    index.mkdir()
    wheel(index, "nvidia-cublas-cu12", "12.0", {"nvidia/cublas/lib/libcublas.so.12": ""})
    for minor, patch in ((1, 0), (2, 0), (9, 0), (10, 1), (11, 0)):
        way = "works" if minor < 10 else "refuses"
        files = {
            "nvidia/cudnn/lib/libcudnn.so.9": cudnn_library(way).read_bytes(),
            "nvidia/cudnn/lib/plan": f"{90000 + 100 * minor + patch} {way}",
        }
        needs = "Requires-Dist: nvidia-cublas-cu12\n" * (minor == 10)
        wheel(index, "nvidia-cudnn-cu12", f"9.{minor}.{patch}.5", files, needs)
    flags = ("--cudnn-range", "9.9..9.10", "--cache", cache, *NO_GPU)
    local = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": index, "PIP_CONFIG_FILE": os.devnull}
    code, found = report("bisect", trace, *flags, env=local)
    assert (code, [each["version"] for each in found["runs"]]) == (0, ["9.9.0.5", "9.10.1.5"]), (
        found
    )
    assert sorted(each.name.removeprefix("nvidia-") for each in cache.iterdir()) == [
        "cublas-cu12",
        "cudnn-cu12-9.10.1.5",
        "cudnn-cu12-9.9.0.5",
        "cudnn-cu12.versions",
    ]
    os.utime(cache / "nvidia-cudnn-cu12.versions", (0, 0))
    no_pip = {"PATH": index}
    assert report("bisect", trace, *flags, env=no_pip) == (code, found)
    code, wider = report("bisect", trace, "--cudnn-range", "9..9", *flags[2:], env=no_pip)
    assert (code, sides(wider)) == (0, sides(found))
    assert "could not be fetched" in wider["runs"][0]["reason"]
    done = culprit("bisect", trace, *flags[:2], "--cache", tmp_path / "empty", env=no_pip)
    assert (done.returncode, "cannot list the versions" in done.stderr) == (2, True)
