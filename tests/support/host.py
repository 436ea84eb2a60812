"""What tests ask of the host."""

import contextlib
import errno
import os
import shutil
from pathlib import Path

import pytest

from spawnfs.base.errors import UnavailableError
from spawnfs.bench.programs import sandboxed_python

CHECKOUT = Path(__file__).parents[2]
PYTHON = sandboxed_python()
"""For a spawn's command. `sys.executable` is for spawnfs itself: a sandbox may hide it."""


class TooManyReadsError(Exception):
    pass


# The kernel may drop a clean page at any time, and with proactive reclaim does so with memory to
# spare. That only adds reads, so a test starts again for that, and for no other failure.
counts_reads = pytest.mark.flaky(reruns=4, reruns_delay=1, only_rerun="TooManyReadsError")


def expect_reads(counted, expected):
    """In a test that is marked `counts_reads`."""
    assert counted >= expected
    if counted > expected:
        raise TooManyReadsError(f"{counted} reads reached the daemon, not {expected}")


def unavailable(reason):
    """Skips on a developer's machine, and fails in CI, where everything must work."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@contextlib.contextmanager
def installable():
    """Around fetching a tool from conda-forge."""
    try:
        yield
    except UnavailableError as error:
        # With no installer there is no way to have it, in CI or anywhere else.
        (unavailable if shutil.which("micromamba") else pytest.skip)(str(error))


def require_engine():
    from spawnfs.frontends.reapi.runner.buildbox import find_engine

    try:
        find_engine()
    except UnavailableError as error:
        unavailable(str(error))


def require_overlay_on_tmpfs():
    """For a test that gives `fuse-cached` a small disk. /dev/shm stands for any tmpfs."""
    try:
        os.getxattr("/dev/shm", "user.absent")
    except OSError as error:
        if error.errno == errno.ENOTSUP:
            pytest.skip("before Linux 6.6, a tmpfs cannot hold an overlay's upper directory")


def mounts_under(directory):
    """The mount points at or below a directory."""
    if not os.path.exists("/proc/self/mountinfo"):
        return []
    with open("/proc/self/mountinfo", "rb") as table:
        fields = [line.split(b" ")[4] for line in table]
    points = [os.fsdecode(f.decode("unicode_escape").encode("latin-1")) for f in fields]
    return [point for point in points if f"{point}/".startswith(f"{directory}/")]
