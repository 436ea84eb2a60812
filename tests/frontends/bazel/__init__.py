"""A small workspace that Bazel 6, 7 and 9 all build and test with no network."""

import contextlib
import os
import shutil
from pathlib import Path

from spawnfs.bench.bazel.offline import offline_bazel
from tests.support.host import installable

# The optimising compiler would cost more than these few builds do.
_SHORT_LIVED_JVM = ["-XX:TieredStopAtLevel=1"]


@contextlib.contextmanager
def example_workspace(major):
    """An offline Bazel in a copy of `workspace/`."""
    with contextlib.ExitStack() as stack:
        with installable():
            bazel = stack.enter_context(offline_bazel(major))
        shutil.copytree(Path(__file__).with_name("workspace"), bazel.workspace, dirs_exist_ok=True)
        with open(bazel.workspace / ".bazelrc", "a") as rc:
            rc.writelines(f"startup --host_jvm_args={flag}\n" for flag in _SHORT_LIVED_JVM)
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


def said(done):
    """All that spawnfs printed once Bazel had ended."""
    return done.stderr[done.stderr.find("\nspawnfs:") + 1 :] * ("\nspawnfs:" in done.stderr)


def last_line(done):
    return done.stderr.splitlines()[-1].removeprefix("spawnfs: ")
