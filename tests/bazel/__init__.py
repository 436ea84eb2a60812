"""A small workspace that Bazel 6, 7 and 9 all build and test with no network."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest

from spawnfs.base.errors import UnavailableError
from spawnfs.bench.bazel.offline import offline_bazel
from tests.host import unavailable


@contextlib.contextmanager
def example_workspace(major):
    """An offline Bazel in a copy of `workspace/`."""
    with contextlib.ExitStack() as stack:
        try:
            bazel = stack.enter_context(offline_bazel(major))
        except UnavailableError as error:
            # With no installer there is no way to have Bazel, in CI or anywhere else.
            (unavailable if shutil.which("micromamba") else pytest.skip)(str(error))
        shutil.copytree(Path(__file__).with_name("workspace"), bazel.workspace, dirs_exist_ok=True)
        yield bazel


def outputs(bazel):
    """What the builds so far have made: bytes for a file, text for a link, None for a directory."""
    top, found = (bazel.workspace / "bazel-bin").resolve(), {}
    for path in top.rglob("*"):
        if path.is_symlink():
            found[str(path.relative_to(top))] = os.readlink(path)
        else:
            found[str(path.relative_to(top))] = None if path.is_dir() else path.read_bytes()
    return found
