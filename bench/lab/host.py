"""The machine that a run's figures belong to."""

import contextlib
import os
import platform
from pathlib import Path

import psutil

import spawnfs


def describe_host(scratch: Path) -> dict[str, str]:
    mounts = [m for m in psutil.disk_partitions(all=True) if scratch.is_relative_to(m.mountpoint)]
    holder = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return {
        "spawnfs": spawnfs.__version__,
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "processor": f"{os.cpu_count()} x {_processor()}",
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "filesystem": holder.fstype if holder else "unknown",
        "python": platform.python_version(),
        "load at start": f"{os.getloadavg()[0]:.2f}",
    }


def _processor() -> str:
    with contextlib.suppress(OSError), open("/proc/cpuinfo", encoding="utf-8") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
