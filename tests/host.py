"""What tests ask of the host."""

import os

import pytest

# For exact counts of reads. The kernel may drop a clean page at any time, and with proactive
# reclaim does so with memory to spare. That only adds reads, so one exact run is proof enough.
counts_reads = pytest.mark.flaky(reruns=4, reruns_delay=1, only_rerun="AssertionError")


def unavailable(reason):
    """Skips on a developer's machine, and fails in CI, where everything must work."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def mounts_under(directory):
    """The mount points at or below a directory."""
    if not os.path.exists("/proc/self/mountinfo"):
        return []
    with open("/proc/self/mountinfo", "rb") as table:
        fields = [line.split(b" ")[4] for line in table]
    points = [os.fsdecode(f.decode("unicode_escape").encode("latin-1")) for f in fields]
    return [point for point in points if f"{point}/".startswith(f"{directory}/")]
