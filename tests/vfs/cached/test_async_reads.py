"""The daemon can evict a file that it is reading, as it may have to when memory is short.

The test of eviction passes on Debian's 6.17.13, which has the fault, and fails there if
asynchronous reads are forced on.
"""

import os
import queue
import signal
import subprocess
import sys
import threading

import pytest

from spawnfs.vfs.cached import async_reads, codec
from spawnfs.vfs.cached.mount import CachedMount
from spawnfs.vfs.inodes import Version
from tests.support.kernels import SLOWNESS
from tests.support.project import eventually

# Each leaves the kernel reading on past the bytes that it asked for.
READERS = {
    "advice": "f = os.open(sys.argv[1], 0); os.posix_fadvise(f, 0, 99999, os.POSIX_FADV_WILLNEED)"
    "; os.close(f)",
    "reads": "f = open(sys.argv[1], 'rb', 0); [f.read(4096) for _ in range(8)]; f.close()",
}


def is_waiting_or_gone(process):
    with open(f"/proc/{process.pid}/stat") as status:
        return status.read().rpartition(")")[2].split()[0] in "SDTZ"


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.parametrize("release", [None, "6.8.0"], ids=["real", "untrusted"])
@pytest.mark.parametrize(
    ("reader", "fate"),
    [("advice", 0), ("advice", signal.SIGKILL), ("advice", signal.SIGSTOP), ("reads", 0)],
)
def test_no_eviction_waits_for_a_read(project, tmp_path, monkeypatch, release, reader, fate):
    project.needs("fuse-cached").write({"f": bytes(1 << 20)})
    if release:
        name = os.uname_result(("Linux", "", release, "", os.uname().machine))
        monkeypatch.setattr(os, "uname", lambda: name)
    begun, may_answer, read = queue.Queue(), threading.Event(), Version.open_and_read

    def slowly(version, offset, size):
        if reader == "advice" or offset >= 8 * 4096:
            begun.put(offset)
            may_answer.wait()
        return read(version, offset, size)

    monkeypatch.setattr(Version, "open_and_read", slowly)
    (point := tmp_path / "mount").mkdir()
    mount = CachedMount(str(point), frozenset())
    slot = mount.slots.acquire({"f": str(project.root / "f")}, 0)
    # The kernel evicts an inode with its last name, unless something else holds it.
    notice = codec.invalidate_entry(slot.root.number, "f")
    evictor = threading.Thread(target=mount._notify, args=[[notice]])
    # A mount's first `close` waits for the daemon, and would hold the inode meanwhile.
    code = f"import os, sys; open(sys.argv[1]).close(); {READERS[reader]}"
    with subprocess.Popen([sys.executable, "-c", code, point / slot.name / "f"]) as process:
        try:
            begun.get(timeout=30 * SLOWNESS)
            os.kill(process.pid, fate)
            eventually(lambda: is_waiting_or_gone(process))
            if release:
                assert process.poll() is None
            evictor.start()
            evictor.join(10 * SLOWNESS)
            assert not evictor.is_alive()
        finally:
            may_answer.set()
            process.kill()
            mount.close()


@pytest.mark.parametrize(
    ("release", "is_safe"),
    [
        *((each, True) for each in ("6.6.120", "6.12.64+deb13-amd64", "6.18.3", "6.19", "7.0.0-1")),
        *((each, False) for each in ("6.6.119", "6.12.63", "6.17.13", "6.18.2-arch1", "odd")),
        # A distribution's number does not say what it has copied from the stable series.
        *((each, False) for each in ("5.14.0-503.el9", "6.1.0-50-amd64", "6.8.0-90-generic")),
    ],
)
def test_only_a_release_with_the_fix_is_trusted(release, is_safe):
    assert async_reads.are_safe(release, "#1 SMP") == is_safe


@pytest.mark.parametrize(("patch", "is_safe"), [(159, False), (160, True)])
def test_debian_is_judged_by_its_true_release(patch, is_safe):
    version = f"#1 SMP PREEMPT_DYNAMIC Debian 6.1.{patch}-1 (2026-01-01)"
    assert async_reads.are_safe("6.1.0-42-amd64", version) == is_safe
