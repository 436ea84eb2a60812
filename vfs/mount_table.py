"""What is mounted where."""

import os
import re
import select
import sys
import threading


def mount_table() -> list[tuple[str, str]]:
    """Each mount point, and the type of its filesystem."""
    if sys.platform == "linux":
        # Not psutil: it takes longer to import than a spawn to run, and trusts a stale /etc/mtab.
        with open("/proc/self/mounts", "rb") as table:
            rows = [line.split(b" ") for line in table]
        return [(os.fsdecode(_unescaped(row[1])), os.fsdecode(row[2])) for row in rows]
    else:
        import psutil

        return [(each.mountpoint, each.fstype) for each in psutil.disk_partitions(all=True)]


class MountsBelow:
    """What is mounted inside one directory, on Linux. Asking costs little while nothing changes."""

    def __init__(self, directory: str) -> None:
        self._prefix = f"{directory}/"
        self._table = open("/proc/self/mounts", "rb", buffering=0)  # noqa: SIM115 (goes with this)
        self._changes = select.poll()
        self._changes.register(self._table, select.POLLPRI)
        self._points: list[str] = []
        self._lock = threading.Lock()

    def any_in(self, name: str) -> bool:
        """Whether anything is mounted on that entry of the directory, or below it."""
        with self._lock:
            if self._changes.poll(0):
                self._points = [at for at, _ in mount_table() if at.startswith(self._prefix)]
            return any(f"{at}/".startswith(f"{self._prefix}{name}/") for at in self._points)


def _unescaped(field: bytes) -> bytes:
    if b"\\" not in field:
        return field
    return re.sub(rb"\\([0-7]{3})", lambda found: bytes([int(found[1], 8)]), field)
