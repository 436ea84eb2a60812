"""The machine that a run's figures belong to."""

import contextlib
import importlib.metadata
import os
import platform
import sys
from pathlib import Path

import psutil

import spawnfs
from spawnfs.base.errors import printable
from spawnfs.base.paths import AnyPath
from spawnfs.vfs.mapped.mount import binding

LOAD = "load at start"


def describe_host(scratch: Path, sandbox_base: AnyPath | None) -> dict[str, str]:
    host = {
        "spawnfs": spawnfs.__version__,
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "processor": f"{os.cpu_count()} x {_processor()}",
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "filesystem": _filesystem(scratch),
        "python": platform.python_version(),
        LOAD: f"{os.getloadavg()[0]:.2f}",
    }
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        host["binding of fuse"] = f"{binding()} {importlib.metadata.version(binding())}"
    if sandbox_base:
        host["filesystem of sandboxes"] = _filesystem(Path(os.path.realpath(sandbox_base)))
    if sys.platform == "linux" and len(allowed := os.sched_getaffinity(0)) != os.cpu_count():
        host["processors allowed"] = str(len(allowed))
    return host


def our_variables() -> dict[str, str]:
    """But for SPAWNFS_HOME, as each design has a home of its own."""
    return {
        printable(name): printable(value)
        for name, value in sorted(os.environ.items())
        if name.startswith("SPAWNFS_") and name != "SPAWNFS_HOME" and value
    }


def _filesystem(path: Path) -> str:
    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    holder = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return holder.fstype if holder else "unknown"


def _processor() -> str:
    with contextlib.suppress(OSError), open("/proc/cpuinfo", encoding="utf-8") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
