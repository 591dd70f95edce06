"""Records each job of the manifest on the emulator, then explains and replays it."""

import pytest

from harness import EMULATOR_DIR, culprit
from tests.jobs.manifest import JOBS
from tests.jobs.trial import Trial

MODES = {
    "default": ["--device", "cpu"],
    "exact": ["--device", "cpu", "--exact"],
    "cupti_only": ["--device", "cpu:rtx5090,taps=cupti"],
    "interpose_only": ["--device", "cpu", "--taps", "interpose"],
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.name)
def test_job(job, mode, tmp_path):
    problems = Trial(job, tmp_path / "job.culprit", culprit, MODES[mode], EMULATOR_DIR).problems()
    assert not problems, "\n".join(problems)
