"""Healthy PyTorch jobs give the CPU's results on the emulator, and their traces are clean."""

import pytest

from bench.pytorch_cost import TARGET_BYTES
from harness import report
from scripts.pytorch import RESNET18_WEIGHTS
from tests.jobs.manifest import PYTORCH_MODELS
from tests.pytorch import check_healthy, record_script

pytestmark = pytest.mark.pytorch

MODES = pytest.mark.parametrize("flags", [(), ("--exact",)], ids=["default", "exact"])
OPERATORS = [
    "activations arithmetic half bfloat16",
    "reductions scans sorting",
    "normalisation softmax losses images",
    "shapes indexing",
    "optimizers random_numbers",
    "matrices flash_attention efficient_attention",
]


@MODES
@pytest.mark.parametrize("model", PYTORCH_MODELS)
def test_model(tmp_path, model, flags):
    if model == "resnet18" and not RESNET18_WEIGHTS.exists():
        pytest.skip("ResNet-18's weights could not be fetched")
    check_healthy(tmp_path, "models.py", model, flags=flags)


@pytest.mark.quick
def test_small_models_in_one_job(tmp_path):
    models = [model for model in PYTORCH_MODELS if model != "resnet18"]
    check_healthy(tmp_path, "models.py", *models)


@pytest.mark.quick
def test_a_small_job_has_a_small_trace(tmp_path):
    assert check_healthy(tmp_path, "models.py", "conv1d").stat().st_size < TARGET_BYTES


def test_the_legacy_convolution_interface(tmp_path):
    env = {"TORCH_CUDNN_V8_API_DISABLED": 1}
    check_healthy(tmp_path, "models.py", "conv1d", "cnn_training", flags=["--exact"], env=env)


def test_layers(tmp_path):
    check_healthy(tmp_path, "layers.py")


def test_layers_under_exact(tmp_path):
    cases = ["convolutions", "channels_last_under_autocast", "norms", "recurrent", "lstm_gradients"]
    done, trace = record_script(tmp_path, "layers.py", *cases, flags=["--exact"])
    assert done.returncode == 0, done.stderr
    _, verdict = report("explain", trace)
    assert verdict["findings"] == [] and verdict["results_compared"] > 30
    assert verdict["unchecked"] == []


def test_the_runtime(tmp_path):
    check_healthy(tmp_path, "runtime.py", device="cpu:count=2")


def test_graphs(tmp_path):
    check_healthy(tmp_path, "graphs.py")


def test_graphed_callables_without_stacks(tmp_path):
    check_healthy(tmp_path, "graphs.py", "callables", env={"CULPRIT_WITHOUT": "stacks"})


def test_a_graph_under_exact(tmp_path):
    check_healthy(tmp_path, "graphs.py", "inference", flags=["--exact"])


@pytest.mark.parametrize("cases", OPERATORS)
def test_operators(tmp_path, cases):
    check_healthy(tmp_path, "operators.py", *cases.split())
