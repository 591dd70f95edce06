"""The reference cuDNN's descriptors, against the real library."""

from harness import compile_c, run
from tests.emulator import PROGRAMS, emulate

BAD_PARAM, NOT_SUPPORTED = 2000, 3000


def test_descriptors_answer_as_the_real_cudnn_does():
    program = compile_c(PROGRAMS / "descriptor_answers.c", "-lcudnn")
    real, stand_in = run(program), emulate(program)
    assert real.returncode == stand_in.returncode == 0
    assert all(real.stdout.count(f"-> {code}") > 500 for code in (0, BAD_PARAM, NOT_SUPPORTED))
    pairs = zip(real.stdout.splitlines(), stand_in.stdout.splitlines(), strict=True)
    assert [pair for pair in pairs if pair[0] != pair[1]][:5] == []
