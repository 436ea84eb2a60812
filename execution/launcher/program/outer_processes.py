"""The processes that a launcher leaves behind when it forks to enter a namespace.

A mount namespace starts as a copy of the host's mounts, and each copy keeps its filesystem alive:
a FUSE server does not end, and a loop device stays busy. Where the host's mounts are shared, as
under systemd, an unmount reaches the copies by itself. Elsewhere nobody in a user namespace may
remove one, since it could be hiding something. So root leaves one in a namespace in between.
It repeats the host's unmounts there, from where they do spread.
"""

import _signal as signal  # type: ignore[import-not-found]
import os

from spawnfs.execution.launcher.program import kernel
from spawnfs.execution.launcher.program.processes import Children, send_signal

MOUNT_TABLE = "/proc/self/mountinfo"
_DESCRIPTORS = 64


def follow_unmounts() -> bool:
    """Forks, leaving a parent that repeats unmounts. False if it may not: only root may."""
    table = os.open(MOUNT_TABLE, os.O_RDONLY)
    try:
        kernel.unshare(kernel.MOUNTS)
        for propagation in (kernel.SLAVE, kernel.SHARED):
            kernel.mount("none", "/", kernel.RECURSIVE | propagation)
    except OSError:
        os.close(table)
        return False
    go_on_as_child(table)
    os.close(table)
    return True


def go_on_as_child(host_table: int | None = None) -> None:
    """Returns only in a new process. The old one ends when that does, or takes it along."""
    child = os.fork()
    if not child:
        kernel.control(kernel.DIE_WITH_PARENT, signal.SIGKILL)
        return
    try:
        _outlive(child, [] if host_table is None else [host_table])
    finally:
        os._exit(0)


def _outlive(child: int, tables: list[int]) -> None:
    # The client must see the end of the socket, and of the pipes, when the child closes them.
    os.closerange(3, min(tables, default=_DESCRIPTORS))
    os.closerange(max(tables, default=_DESCRIPTORS) + 1, _DESCRIPTORS)
    children = Children()
    while True:
        pid, status = os.waitpid(child, os.WNOHANG | os.WUNTRACED)
        if pid and not os.WIFSTOPPED(status):
            return
        if pid:  # The client knows only the outermost process, and wakes that if it must.
            send_signal(child, signal.SIGCONT)
        elif children.wait([], tables):
            _repeat_unmounts(tables[0])


def _repeat_unmounts(host_table: int) -> None:
    # Ours is read first, or a mount that has just spread here would look like one that has gone.
    with open(MOUNT_TABLE, "rb") as file:
        gone = _mounts(file.read())
    for mount in _mounts(kernel.contents(host_table)):
        if mount in gone:
            gone.remove(mount)
    for _, _, point in reversed(gone):
        kernel.detach(point.decode("unicode_escape").encode("latin-1"))


def _mounts(table: bytes) -> list[list[bytes]]:
    """The device, the root and the mount point of each."""
    return [line.split(b" ")[2:5] for line in table.splitlines()]
