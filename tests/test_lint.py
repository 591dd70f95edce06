"""The checks of `./dev lint` that are culprit's own can fail."""

import pytest

from scripts import layers, lint
from scripts.shell import DevError


@pytest.mark.parametrize(
    ("source", "header", "is_allowed"),
    [
        ("replayer/gpu/a.c", "schema/trace.h", True),
        ("schema/a.c", "replayer/device.h", False),
        ("schema/image/a.c", "schema/trace.h", False),
        ("recorder/probe/a.c", "schema/record.h", True),
        ("recorder/probe/a.c", "schema/trace.h", False),
        ("base/a.c", "../cli/a.h", False),
        ("unlisted/a.c", "base/alloc.h", False),
    ],
)
def test_includes_go_one_way(source, header, is_allowed, tmp_path, monkeypatch):
    monkeypatch.setattr(layers, "REPO", tmp_path)
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f'#include <stdio.h>\n\n#include "{header}"\n')
    assert layers.check([source]) == is_allowed


def test_a_mistyped_path_does_not_pass():
    with pytest.raises(DevError, match="git"):
        lint.source_files(["no/such/folder"])
