"""`attach`, `record --standby` and `env`."""

import json
import os
import shlex
import shutil
import signal
import socket
import tempfile
from pathlib import Path

import pytest

from harness import CULPRIT, EMULATOR_DIR, REPO, compile_c, culprit, report
from tests.control import Attached, Running, Service, meta, recorded, service, standby_variables
from tests.recorder import calls, rows, shown
from tests.waiting import await_end, await_that

NOBODY = 65534
REQUEST_BYTES = 32 + 4096
WILD_INDEX = 2_000_000_000
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can play another user")


def on_standby(how, folder):
    if how == "record":
        return recorded("--standby", cwd=folder)
    return Service(env=standby_variables("--device", "cpu"), cwd=folder)


def kernels(trace):
    return [call["args"]["kernel"] for call in calls(trace, "cuLaunchKernel")]


def collector_of(pid):
    """Its pid and its socket's name."""
    name = (
        "culprit-job-" + Path(f"/proc/{pid}/maps").read_text().split("culprit-job-")[1].split()[0]
    )
    address = f"\0{name}-{os.geteuid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.connect(address)
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return int.from_bytes(credentials[:4], "little"), address


@pytest.mark.parametrize("how", ["record", "env"])
def test_a_fault_after_attaching_is_proven_on_objects_from_before(tmp_path, how):
    trace = tmp_path / "t.culprit"
    with on_standby(how, tmp_path) as job:
        collector, _ = collector_of(job.pid)
        job.do("launch touch", "sync", "free", "allocate 512", "childless")
        assert list(tmp_path.iterdir()) == []
        with Attached(job.pid, "-o", trace) as attached:
            job.do(f"upload {WILD_INDEX}", "launch scatter")
            assert job.ask("sync") == "700"
            assert job.finish("exit 7\n") == 7
            assert attached.finish() == 0
    assert "culprit explain" in attached.stderr
    assert kernels(trace) == ["scatter"]
    assert shown(trace)["complete"]
    code, verdict = report("explain", trace)
    cause = verdict["findings"][0]
    assert (code, cause["kind"], cause["certainty"]) == (1, "out-of-bounds-write", "proven")
    assert "512-byte buffer" in cause["summary"]
    assert list(tmp_path.iterdir()) == [trace]
    assert trace.stat().st_mode & 0o777 == 0o600
    await_end(collector)


@pytest.mark.parametrize("how", ["record", "env"])
def test_a_detached_job_goes_on_and_can_be_attached_again(tmp_path, how):
    first, second, third = (tmp_path / f"{name}.culprit" for name in "abc")
    with on_standby(how, tmp_path) as job:
        with Attached(job.process.pid, "-o", first) as attached:
            job.do("launch scatter", "sync", "mark one")
            refused = culprit("attach", job.pid, "-o", second)
            assert refused.returncode == 2 and "already being recorded" in refused.stderr
            attached.detach()
        bytes_at_detach = first.read_bytes()
        job.do("launch scatter", "sync", "mark between")
        with Attached(job.pid, "-o", second) as attached:
            job.do("launch touch", "sync")
            attached.process.kill()
            await_that(lambda: meta(second, "complete"))
        job.do("free")
        with Attached(job.pid, "-o", third, "--json") as attached:
            job.do("launch scatter")
            job.ask("sync")
            attached.detach(signal.SIGTERM)
        assert json.loads(attached.stdout)["ended"] is False
        assert job.finish() == 0
    assert first.read_bytes() == bytes_at_detach
    assert [kernels(each) for each in (first, second, third)] == [
        ["scatter"],
        ["touch"],
        ["scatter"],
    ]
    assert [len(shown(each)["marks"]) for each in (first, second, third)] == [1, 0, 0]
    for healthy in first, second:
        code, verdict = report("explain", healthy)
        assert (code, verdict["findings"]) == (125, [])
        assert verdict["kernels_run"] == 1
    assert (
        report("explain", third)[1]["findings"][0]["call"]
        == calls(third, "cuLaunchKernel")[0]["call"]
    )


def test_work_from_before_attaching_keeps_a_later_launch_from_being_accused(tmp_path):
    trace = tmp_path / "t.culprit"
    with on_standby("record", tmp_path) as job:
        job.do(f"upload {WILD_INDEX}", "launch scatter")
        with Attached(job.pid, "-o", trace) as attached:
            job.ask("launch touch")
            assert job.ask("sync") == "700"
            attached.detach()
    cause = report("explain", trace)[1]["findings"][0]
    assert (cause["certainty"], cause["call"]) == ("possible", None)


def test_standby_does_not_grow_with_the_work(tmp_path):
    trace = tmp_path / "t.culprit"
    with recorded("--standby", "-o", trace) as job:
        job.do(*["launch touch", "upload", "free", "allocate 64"] * 300)
        assert job.finish() == 0
    assert 0 < len(calls(trace)) < 20
    assert rows(trace, "SELECT count(*) FROM payloads") == [(0,)]
    code, verdict = report("explain", trace)
    assert code == 125 and any("on standby" in each for each in verdict["unchecked"])


def test_attaching_before_the_first_cuda_call_records_children_that_start_later(tmp_path):
    trace = tmp_path / "t.culprit"
    variables = culprit("env", "--device", "cpu").stdout
    child = f"echo 'launch touch' | {service()}"
    script = f"{variables}\nexec sh -c {shlex.quote(f'echo; read go; {child}; {child}')}"
    with Running("sh", "-c", script) as launcher:
        launcher.process.stdout.readline()
        with Attached(launcher.process.pid, "-o", trace) as attached:
            assert launcher.finish("go\n") == 0
            assert attached.finish() == 0
    assert kernels(trace) == ["touch", "touch"]
    listing = shown(trace)
    assert len(listing["processes"]) == 2 and listing["emulated"]
    assert any("libcuda.so" in each["path"] for each in listing["libraries"])


@pytest.mark.parametrize("how", ["record", "env"])
def test_attaching_needs_no_pause_after_starting(tmp_path, how):
    launcher = [CULPRIT, "record", "--standby", "--device", "cpu", "--"] if how == "record" else []
    variables = standby_variables("--device", "cpu") if how == "env" else None
    with (
        Running(*launcher, service(), env=variables) as job,
        Attached(job.process.pid, cwd=tmp_path) as attached,
    ):
        assert job.finish("launch touch\n") == 0
        assert attached.finish() == 0
    assert kernels(tmp_path / "job.culprit") == ["touch"]


@pytest.mark.slow
def test_a_busy_job_on_the_real_cudnn_is_attached_to(tmp_path):
    trace = tmp_path / "job.culprit"
    loop = compile_c(REPO / "bench/descriptor_loop.c", "-pthread", "-lcudnn")
    with Running(loop, 10**12, 2, env=standby_variables()) as job:
        await_that(lambda: len(os.listdir(f"/proc/{job.process.pid}/task")) >= 3)
        with Attached(job.process.pid, "--budget", "4M", cwd=tmp_path) as attached:
            await_that(lambda: rows(trace, "SELECT sum(calls) > 100 FROM processes") == [(1,)])
            attached.detach()
        assert job.process.poll() is None
    assert trace.stat().st_size <= 4 << 20
    made = report("show", trace, "--function", "cudnnCreate*")[1]["calls"]
    assert len(made) == 2
    assert report("explain", trace)[1]["findings"] == []


def test_env_keeps_what_is_preloaded_and_can_be_applied_twice():
    once = json.loads(culprit("env", "--json", env={"LD_PRELOAD": "libm.so.6"}).stdout)
    assert "libm.so.6:" in once["LD_PRELOAD"] and "CULPRIT_EMULATOR" not in once
    assert json.loads(culprit("env", "--json", env=once).stdout) == once
    plain = culprit("env", "--plain", env={"LD_PRELOAD": "libm.so.6"}).stdout
    assert dict(line.split("=", 1) for line in plain.splitlines()) == once


def test_a_job_without_the_recorder_is_seen_from_outside(tmp_path):
    trace = tmp_path / "t.culprit"
    variables = {
        "LD_LIBRARY_PATH": str(EMULATOR_DIR),
        "CULPRIT_EMULATOR": f"t4,count=2,machine={tmp_path}/machine",
        "API_TOKEN": "hunter2",
    }
    with Service(env=variables) as job:
        job.do(f"allocate {1 << 30}")
        code, printed = report("attach", job.pid, "-o", trace)
        job.do("launch touch", "sync")
    assert (code, printed["verdict"]) == (0, "inconclusive")
    assert report("explain", trace) == (125, printed)
    assert any("culprit record --standby -- /" in each for each in printed["unchecked"])
    (process,) = shown(trace)["processes"]
    assert [(card["sm"], card["memory"]) for card in process["devices"]] == [(75, 16 << 30)]
    assert int(process["environment"]["device_bytes"]) >= 1 << 30
    assert int(process["environment"]["resident_bytes"]) > 0
    assert any(each["path"].endswith("libcuda.so.1") for each in shown(trace)["libraries"])
    assert b"hunter2" not in trace.read_bytes()


@pytest.mark.parametrize("word", ["0", "abc", "12x", "", "4194305", "99999999999999999999"])
def test_what_is_no_process_is_refused(tmp_path, word):
    for command in "attach", "seal":
        done = culprit(command, word, cwd=tmp_path)
        assert done.returncode == 2 and "process" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_trace_that_cannot_be_written_leaves_the_job_on_standby(tmp_path):
    with on_standby("record", tmp_path) as job:
        done = culprit("attach", job.pid, "-o", tmp_path / "missing/t.culprit")
        assert done.returncode == 2 and "cannot write the trace" in done.stderr
        assert "on standby" in culprit("seal", job.pid).stderr
        assert culprit("attach", job.pid, "--for", "0.01", cwd=tmp_path).returncode == 0
        assert job.finish() == 0
    assert meta(tmp_path / "job.culprit", "detached")


def as_nobody(deed):
    """Gives whether `deed` returned true, in a child that is another user."""
    child = os.fork()
    if not child:
        try:
            os.setgroups([])
            os.setgid(NOBODY)
            os.setuid(NOBODY)
            os._exit(0 if deed() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


@needs_root
def test_another_user_can_neither_attach_nor_read(tmp_path):
    with tempfile.TemporaryDirectory() as name, on_standby("record", tmp_path) as job:
        folder = Path(name)
        folder.chmod(0o777)
        program = shutil.copy(CULPRIT, folder)
        collector, address = collector_of(job.pid)
        rings = [
            each for each in Path(f"/proc/{collector}/fd").iterdir() if "memfd" in os.readlink(each)
        ]
        for command in ["attach", "-o", folder / "theirs"], ["seal"]:
            with Running(program, *command, job.pid, user=NOBODY, cwd=folder) as other:
                assert other.finish() == 2 and "only a job's owner" in other.stderr
        assert not (folder / "theirs").exists()

        def is_hung_up_on():
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
                connection.connect(address)
                try:
                    connection.send((1).to_bytes(4, "little").ljust(REQUEST_BYTES, b"\0"))
                    return connection.recv(1) == b""
                except ConnectionError:
                    return True

        assert as_nobody(is_hung_up_on) and not is_hung_up_on()
        with Attached(job.pid, "-o", folder / "ours") as attached:
            assert len(rings) == 2
            for path in [*rings, folder / "ours"]:
                assert os.access(path, os.R_OK)
                assert as_nobody(lambda path=path: not os.access(path, os.R_OK))
            attached.detach()
