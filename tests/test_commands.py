"""The command line: usage, exit codes, bad files, and text that must stay text."""

import json
import os
import pty
import shutil
import struct
import subprocess

import pytest

from harness import CULPRIT, culprit, record, report, run
from tests.recorder import record_scene, rows, shown

READERS = ["show", "explain", "replay"]


@pytest.fixture
def trace(tmp_path):
    return record_scene(tmp_path, "copied_index")[1]


@pytest.mark.parametrize("command", ["record", *READERS])
def test_help(command):
    for flag in ("--help", "-h"):
        done = culprit(command, flag)
        assert (done.returncode, done.stderr) == (0, "")
        assert done.stdout.startswith(f"Usage: culprit {command} ")
    assert command in culprit("--help").stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "name a command"),
        (["frobnicate"], "no command frobnicate"),
        (["show"], "one trace"),
        (["replay", "a", "b"], "one trace"),
        (["explain", "--fast", "a"], "no option --fast"),
        (["record", "--exact", "-device", "cpu"], "no option -d"),
        (["replay", "a", "--on", "tpu"], "auto, gpu or cpu"),
        (["replay", "a", "--cudnn"], "--cudnn needs a value"),
        (["replay", "a", "--timeout", "soon"], "whole seconds"),
        (["replay", "a", "--until", str(2**64)], "one call's number"),
        (["replay", "a", "--until=1", "--dump=y", "-o", "y", "--mask", "y"], "the same file"),
        (["redact", "a", "-o", "b", "--seed=-1"], "whole number"),
        (["bisect", "a", "--repeat=0"], "from 1 to 10000"),
        (["record"], "needs a command"),
        (["record", "--device", "tpu", "--", "true"], "gpu, cpu or cpu:PROFILE"),
        (["record", "--device", "cpu:voodoo", "--", "true"], "rtx5090"),
        (["record", "-o", "no/such/folder", "--", "true"], "No such file"),
        (["record", "-o", ".", "--", "true"], "not a regular file"),
        (["record", "--", "./absent"], "cannot start ./absent"),
    ],
)
def test_wrong_usage_names_its_cause_and_leaves_nothing(words, cause, tmp_path):
    done = culprit(*words, cwd=tmp_path)
    assert (done.returncode, done.stdout, cause in done.stderr) == (2, "", True), done.stderr
    assert list(tmp_path.iterdir()) == []


def test_record_leaves_input_output_and_exit_code_alone(tmp_path):
    done = record(["sh", "-c", "cat; exit 42"], tmp_path / "t", device=None, input="a\nb")
    assert (done.returncode, done.stdout) == (42, "a\nb")
    assert report("explain", tmp_path / "t")[1]["unchecked"] == ["the trace holds no CUDA calls"]


def test_the_job_inherits_no_file_and_no_signal_setting(tmp_path):
    script = ["sh", "-c", "ls /proc/$$/fd; exec grep -E 'Sig(Blk|Ign)' /proc/self/status"]
    plain = subprocess.run(script, capture_output=True, text=True, check=True)
    assert record(script, tmp_path / "t", device=None).stdout == plain.stdout


@pytest.mark.parametrize(("blocks", "fits"), [(100, False), (200_000, True)])
def test_a_file_size_limit_is_met_or_named(blocks, fits, tmp_path):
    done = run("sh", "-c", f'ulimit -f {blocks}; exec "$0" record -- echo', CULPRIT, cwd=tmp_path)
    assert (done.returncode, done.stdout, "ulimit -f" in done.stderr) == (0, "\n", not fits)
    assert (tmp_path / "job.culprit").exists() == fits


def test_a_failed_run_never_destroys_a_trace(trace):
    before = trace.read_bytes()
    assert record(["./absent"], trace).returncode == 2
    assert (trace.read_bytes(), list(trace.parent.iterdir())) == (before, [trace])
    done = record(["false"], trace)
    kept = trace.with_name(trace.name + ".1")
    assert (kept.read_bytes(), str(kept) in done.stderr) == (before, True)
    record(["true"], trace)
    assert sorted(trace.parent.iterdir()) == [trace, kept]
    assert shown(trace)["meta"]["command"] == "true"


def test_a_file_that_is_no_trace_is_never_overwritten(tmp_path):
    (tmp_path / "train.py").write_text("precious")
    record(["true"], tmp_path / "train.py")
    assert (tmp_path / "train.py.1").read_text() == "precious"


def spoil(trace, how):
    data = trace.read_bytes()
    if how == "missing":
        trace.unlink()
    elif how == "folder":
        trace.unlink()
        trace.mkdir()
    elif how == "other database":
        trace.unlink()
        rows(trace, "CREATE TABLE blocks (x)")
    elif how.split()[0].isupper():
        for statement in how.split(";"):
            rows(trace, statement)
    else:
        cut = {
            "empty": b"",
            "text": b"hello\n" * 99,
            "header": data[:50],
            "half": data[: len(data) // 2],
        }
        trace.write_bytes({**cut, "last byte": data[:-1]}[how])


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("missing", "No such file"),
        ("folder", "not a regular file"),
        ("empty", "is empty"),
        ("text", "not a culprit trace"),
        ("other database", "another program's SQLite file"),
        ("header", "truncated"),
        ("half", "truncated"),
        ("last byte", "truncated"),
        ("UPDATE meta SET value = 7 WHERE name = 'oldest_reader'", "reads trace format 7"),
        ("DELETE FROM functions", "is damaged"),
        ("DROP TABLE constants", "is damaged"),
        ("DROP TABLE devices; CREATE VIEW devices AS SELECT * FROM meta", "is damaged"),
    ],
)
def test_a_bad_file_gets_a_clear_error(trace, how, cause):
    spoil(trace, how)
    for command in READERS:
        done = culprit(command, "--json", trace)
        assert (done.returncode, done.stdout, cause in done.stderr) == (2, "", True), done.stderr
        assert str(trace) in done.stderr


def test_a_trace_that_was_cut_in_a_commit_opens_through_a_link(trace):
    whole = trace.read_bytes()
    page_bytes = int.from_bytes(whole[16:18], "big")
    pages, first_page = len(whole) // page_bytes, whole[:page_bytes]
    # SQLite's journal of a commit that had written only the header, which counts one more page.
    header = bytes.fromhex("d9d505f920a163d7") + struct.pack(">5I", 1, 0, pages, 512, page_bytes)
    saved = struct.pack(f">I{page_bytes}sI", 1, first_page, sum(first_page[-200:0:-200]))
    trace.with_name(trace.name + "-journal").write_bytes(header.ljust(512, b"\0") + saved)
    trace.write_bytes(whole[:28] + struct.pack(">I", pages + 1) + whole[32:])
    link = trace.with_name("latest")
    link.symlink_to(trace)
    assert (culprit("explain", link).returncode, trace.read_bytes()) == (1, whole)


def test_reading_changes_nothing(trace):
    before = trace.read_bytes()
    codes = [culprit(command, trace).returncode for command in READERS]
    assert (codes, trace.read_bytes(), list(trace.parent.iterdir())) == ([0, 1, 1], before, [trace])


def test_a_name_that_sqlite_would_take_for_a_uri(trace):
    shutil.copy(trace, trace.with_name("file:x?mode=memory"))
    assert culprit("show", "file:x?mode=memory", cwd=trace.parent).returncode == 0


def test_text_from_a_trace_stays_text(trace):
    nasty = b'\x1b]0;x\x07"\\\n\xff\xc2\x9b \xc3\xa9'
    rows(trace, "UPDATE functions SET name = CAST(? AS TEXT) WHERE name = 'cudaMemcpy'", nasty)
    for command in READERS:
        text = culprit(command, trace).stdout
        assert '\\x1b]0;x\\x07"\\\\x0a\\xff\\xc2\\x9b é' in text
        assert not set(text) & set("\x1b\x07\x9b")
        assert "\x1b]0;x\x07" in str(json.dumps(report(command, trace)[1])).encode().decode(
            "unicode_escape"
        )


def on_terminal(*words, **env):
    reader, writer = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **env}
    with subprocess.Popen([CULPRIT, *words], stdout=writer, env=env):
        os.close(writer)
        text = os.read(reader, 4096)
    os.close(reader)
    return text


def test_colour_only_on_a_terminal(trace):
    assert b"\x1b[" in on_terminal("explain", trace)
    assert b"\x1b" not in on_terminal("explain", trace, NO_COLOR="1")
    assert "\x1b" not in culprit("explain", trace).stdout


def test_an_emulated_trace_says_so_wherever_it_is_shown(trace):
    for command in READERS:
        assert "emulator" in culprit(command, trace).stdout
        assert report(command, trace)[1]["emulated"] is True
