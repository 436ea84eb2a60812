"""The commands of docs/execlog.md, as they are written there."""

import re

import pytest

from tests.frontends.bazel import example_workspace
from tests.support.manual import commands

(REPLAY,) = commands("docs/execlog.md")


@pytest.mark.slow
def test_the_replay(typed):
    with example_workspace(9) as bazel:
        done = typed(REPLAY, enter=bazel.command(), SPAWNFS_HOME=f"{bazel.scratch}/home")
    assert re.search(r"\b([1-9]\d*) of \1 outputs match", done.stderr)
