"""An installed tree works after it has been moved, and needs nothing of NVIDIA's to start."""

import json
import re

import pytest

from harness import BUILD, REPO, compile_job, run


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage")
    done = run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", stage)
    assert done.returncode == 0, done.stdout + done.stderr
    (program,) = stage.glob("**/bin/culprit")
    return program.parents[1].rename(tmp_path_factory.mktemp("elsewhere") / "moved")


def test_moved_tree_records_and_explains(installed, tmp_path):
    job = compile_job(REPO / "examples/bad_index.cu", "-lcudnn")
    link = tmp_path / "culprit"
    link.symlink_to(installed / "bin/culprit")
    trace = tmp_path / "job.culprit"

    recorded = run(link, "record", "--device", "cpu", "-o", trace, "--", job, cwd=tmp_path)
    assert recorded.returncode == 1, recorded.stderr
    explained = run(link, "explain", "--json", trace, cwd=tmp_path)
    assert explained.returncode == 1, explained.stderr
    assert json.loads(explained.stdout)["findings"][0]["kernel"].startswith("scatter(")


def test_job_gets_the_installed_libraries(installed, tmp_path):
    record = [installed / "bin/culprit", "record", "--device", "cpu", "-o", tmp_path / "t.culprit"]
    mapped = run(*record, "--", "cat", "/proc/self/maps").stdout
    assert f"{installed}/lib/culprit/" in mapped
    assert str(BUILD) not in mapped


def test_nothing_installed_points_into_the_build(installed):
    binaries = [installed / "bin/culprit", *installed.glob("lib/**/*.so*")]
    assert len(binaries) > 1
    for binary in binaries:
        search_paths = re.findall(r"R(?:UN)?PATH.*\[(.*)\]", run("readelf", "-d", binary).stdout)
        assert str(BUILD) not in "".join(search_paths), binary


def test_program_links_no_nvidia_library(installed):
    dynamic = run("readelf", "-d", installed / "bin/culprit").stdout
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
    assert "libc.so.6" in needed
    assert [name for name in needed if name.startswith(("libcu", "libnv", "libnccl"))] == []


def test_the_man_page_has_every_command_and_option(installed):
    page = (installed / "share/man/man1/culprit.1").read_text().replace("\\-", "-")
    contract = "record attach env show explain replay bisect diff minimize redact export import"
    assert {*contract.split(), "doctor", "selftest"} <= set(re.findall(r"^\.SS (\w+)", page, re.M))
    assert "--markdown" in page and "--cudnn-range" in page


@pytest.mark.parametrize(
    ("words", "expected"),
    [("ex", ["explain", "export"]), ("explain --mar", ["--markdown"]), ("export --to h", ["html"])],
)
def test_bash_completes(installed, words, expected):
    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _culprit "$1"; echo "${COMPREPLY[@]}" """
    completion = installed / "share/bash-completion/completions/culprit"
    done = run("bash", "-c", script, "bash", completion, installed / "bin/culprit", *words.split())
    assert sorted(done.stdout.split()) == expected
