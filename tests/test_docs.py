"""Runs the commands that the manual shows, and follows its links."""

import os
import re
import shutil
import sys

import pytest

from harness import CUDNN_DIR, CULPRIT, EMULATOR_DIR, REPO, compile_job, culprit, record, run
from scripts import conda
from tests.importing import real_log

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]
SYNOPSIS = re.compile(r"\[-|\b(TRACE|PID|WORKING)\b")
OPTION = re.compile(r"--[a-z-]+")
# These need a network, a cluster, a card's description or a driver. Only their options are checked.
NOT_HERE = re.compile(r"--cudnn-range|--card |--state |\b(srun|mpirun|torchrun|docker|sbatch) ")
# Clean, a fault, inconclusive: neither a refusal nor a crash.
VERDICT_CODES = {"0", "1", "125"}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text().replace("\\\n", ""), re.M | re.S)


def commands(block):
    return [line for line in block.splitlines() if re.match(r"(\w+ [^#]*)?culprit [a-z]", line)]


def runnable(page):
    for language, block in blocks(page):
        lines = [each for each in commands(block) if not SYNOPSIS.search(each)]
        if lines := [each for each in lines if language != "c" and not NOT_HERE.search(each)]:
            yield "\n".join(lines)


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """A folder with each file that the examples name."""
    folder = tmp_path_factory.mktemp("desk")
    job = compile_job(REPO / "examples/bad_index.cu", "-lcudnn")
    record([job], folder / "job.culprit")
    for name in ("good.culprit", "node1.culprit", "node2.culprit"):
        record([job], folder / name)
    (folder / "run/node").mkdir(parents=True)
    shutil.copy(folder / "job.culprit", folder / "run/node/0.culprit")
    (folder / "cudnn.log").write_text(real_log(9))
    (folder / "job").symlink_to(job)
    places = {"DIR": EMULATOR_DIR, "newest": CUDNN_DIR}
    places |= {"old": conda.find("cudnn-7"), "newer": conda.find("cudnn-8")}
    places |= {f"compat-{number}": EMULATOR_DIR for number in (575, 590, 595)}
    for name, place in places.items():
        (folder / name).symlink_to(place or EMULATOR_DIR)
    (folder / "bin").mkdir()
    scripts = {
        "python": f'sleep "${{STARTUP_SECONDS:-0}}"; exec {job}',
        "culprit": f'{CULPRIT} "$@"; code=$?; echo "$code $*" >> codes; exit $code',
    }
    for name, script in scripts.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bin" / name).chmod(0o755)
    return folder


@pytest.mark.parametrize(
    "page", [each for each in PAGES if any(runnable(each))], ids=lambda p: p.name
)
def test_the_examples_run(page, desk, tmp_path):
    for number, script in enumerate(runnable(page)):
        folder = shutil.copytree(desk, tmp_path / str(number), symlinks=True)
        env = {"PATH": f"{folder}/bin:{os.environ['PATH']}", "DIR": EMULATOR_DIR, "other": "job"}
        if "&" in script:
            # `$!` must be culprit's own pid, and the job must outlast the attaching.
            script = script.replace("culprit record", f"{CULPRIT} record")
            env["STARTUP_SECONDS"] = 3
        done = run("bash", "-c", f"{script}\nwait", cwd=folder, env=env)
        codes = (folder / "codes").read_text().splitlines()
        failed = [each for each in codes if each.split()[0] not in VERDICT_CODES]
        assert codes and not failed, done.stderr


def test_every_option_that_is_shown_exists():
    options = {}
    for page in PAGES:
        for line in (line for _, block in blocks(page) for line in commands(block)):
            name, rest = re.search(r"culprit ([a-z]+)(.*)", line).groups()
            if name not in options:
                options[name] = set(OPTION.findall(culprit(name, "--help").stdout))
            own = re.split(r" -- | #|[;)]", rest)[0]
            assert options[name] and set(OPTION.findall(own)) <= options[name], (
                f"{page.name}: {line}"
            )


def test_the_python_example_runs(desk):
    ((_, script),) = blocks(REPO / "docs/python.md")
    env = {"PYTHONPATH": REPO / "python", "CULPRIT_PROGRAM": CULPRIT}
    done = run(sys.executable, "-c", script, cwd=desk, env=env)
    assert "out-of-bounds-write scatter(" in done.stdout, done.stderr
    assert "EXECUTION_FAILED fp32 [1,1,3,3] NCHW 0." in done.stdout, done.stderr


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
    assert [
        each.name for each in PAGES[1:] if f"docs/{each.name}" not in PAGES[0].read_text()
    ] == []
