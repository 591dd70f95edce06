"""Values out of range are named from the operators' tensors, with or without PTX."""

import shutil
from typing import NamedTuple

import pytest

from harness import report
from tests.pytorch import FOLDER, record_script, wheel_options
from tests.recorder import rows

pytestmark = pytest.mark.pytorch


class Case(NamedTuple):
    good: int
    bad: int
    summary: str
    element: str


def index(operator, good, bad, dimension, size, element):
    words = f"{operator} was given the index {bad}, but dimension {dimension} has size {size}."
    return Case(good, bad, words, element)


CASES = {
    "embedding": Case(
        99, 100, "embedding was given the index 100, but the table has 100", "[1, 1]"
    ),
    "embedding_of_many": Case(0, -1, "embedding was given the index -1, but the table", "[2, 7]"),
    "index": index("index", -9, -10, 2, 9, "[2]"),
    "index_after_a_mask": index("index", 8, 9, 2, 9, "[0]"),
    "index_computed_on_a_stream": index("index", 5, 6, 0, 6, "[0]"),
    "index_select": index("index_select", 5, 6, 1, 6, "[1]"),
    "index_put": index("index_put", -6, 6, 0, 6, "[1]"),
    "index_add": index("index_add", 5, 6, 0, 6, "[0]"),
    "index_copy": index("index_copy", 5, 6, 0, 6, "[1]"),
    "index_fill": index("index_fill", 5, 6, 0, 6, "[1]"),
    "gather": index("gather", 4, 5, 1, 5, "[0, 1]"),
    "scatter": index("scatter", 0, -1, 1, 5, "[1, 0]"),
    "scatter_add": index("scatter_add", 4, 5, 0, 5, "[1]"),
    "take": Case(11, 12, "take was given the index 12, but the tensor has 12 elements", "[1]"),
    "embedding_bag": Case(9, 10, "embedding_bag was given the index 10, but the table", "[2]"),
    "label": Case(9, 10, "nll_loss was given the class label 10, but there are 10 classes", "[2]"),
    "pixel_label": Case(255, -100, "class label -100, but there are 3 classes", "[0, 1, 1]"),
    "probability": Case(1, 3, "entropy was given the input 1.5, which is outside [0, 1]", "[2]"),
    "target": Case(2, -1, "entropy was given the target -0.5, which is outside [0, 1]", "[1]"),
    "after_a_refusal": index("index_select", 5, 66, 0, 6, "[0]"),
    "unnoticed": index("index_select", 5, 6, 0, 6, "[0]"),
}


def record_cases(folder, values, **options):
    """Returns the trace, and each case's pid and exit code."""
    arguments = [f"{name}={value}" for name, value in values.items()]
    done, trace = record_script(folder, "ranges.py", *arguments, **options)
    assert done.returncode == 0, done.stderr
    lines = (line.split() for line in done.stdout.splitlines())
    return trace, {name: (int(pid), int(code)) for name, pid, code in lines}


def without_code(trace):
    copy = shutil.copy(trace, trace.with_stem("withheld"))
    rows(copy, "DELETE FROM modules")
    return copy


def line_of(name):
    lines = (FOLDER / "ranges.py").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"# {name}"))


def python_line(finding):
    return finding["stacks"]["call"]["line"]


def check_findings(trace, processes):
    code, verdict = report("explain", trace)
    assert code == 1
    for name, (pid, exit_code) in processes.items():
        case = CASES[name]
        assert (name, exit_code) == (name, 0 if name == "unnoticed" else 1)
        findings = [finding for finding in verdict["findings"] if finding["pid"] == pid]
        assert len(findings) == 1, (name, findings)
        [finding] = findings
        assert finding["kind"] == "assertion"
        assert finding["certainty"] == "proven" or name == "unnoticed", finding
        assert case.summary in finding["summary"], finding
        assert f"element {case.element} of the" in " ".join(finding["evidence"]), name
        assert python_line(finding) == line_of(name)


in_groups = pytest.mark.parametrize("names", [list(CASES)[i::3] for i in range(3)], ids="+".join)


@in_groups
def test_each_value_is_named_once_with_and_without_code(tmp_path, names):
    trace, processes = record_cases(tmp_path, {name: CASES[name].bad for name in names})
    check_findings(without_code(trace), processes)
    check_findings(trace, processes)


@in_groups
def test_values_at_the_limit_are_no_finding(tmp_path, names):
    trace, processes = record_cases(tmp_path, {name: CASES[name].good for name in names})
    assert {code for _, code in processes.values()} == {0}
    code, verdict = report("explain", without_code(trace))
    assert (code, verdict["findings"]) == (125, [])


@pytest.mark.quick
@pytest.mark.parametrize(
    "options", [{"env": {"CUDA_LAUNCH_BLOCKING": 1}}, {"flags": ["--exact"]}], ids=str
)
def test_a_launch_that_is_waited_for(tmp_path, options):
    names = ("embedding_of_many", "index_computed_on_a_stream", "label")
    trace, processes = record_cases(tmp_path, {name: CASES[name].bad for name in names}, **options)
    check_findings(without_code(trace), processes)


def test_the_wheel_from_pypi(tmp_path):
    options = wheel_options()
    names = ("embedding", "embedding_of_many", "index", "label", "probability")
    values = {name: CASES[name].bad for name in names}
    check_findings(*record_cases(tmp_path, values, **options))

    trace, _ = record_cases(tmp_path, {name: CASES[name].good for name in values}, **options)
    code, verdict = report("explain", trace)
    assert (code, verdict["findings"]) == (125, [])
    assert all("it has no PTX" in text for text in verdict["unchecked"])
    assert report("replay", trace, "--on", "cpu", *options["flags"])[0] == 0


def test_another_kernel_is_named_from_its_assertion(tmp_path):
    trace, _ = record_cases(tmp_path, {"margin_label": 7})
    [finding] = report("explain", without_code(trace))[1]["findings"]
    assert (finding["kind"], finding["certainty"]) == ("assertion", "likely")
    assert "MultiMarginLoss_forward_kernel" in finding["kernel"]
    assert "target index is out of bounds" in " ".join(finding["evidence"])
    assert python_line(finding) == line_of("margin_label")
