"""Finding spawnfs's own processes, and reading the processor time of each.

Each process counts by itself, with all its threads and none of its children. One that outlasts a
sample has its CPU clock read before and after. A short-lived one reports its own time as it ends:
a new kind gets a column by calling `TimeReport("its role").write()`. macOS keeps no clock for a
process that has ended, so there `--whole_commands` gives no shares.
"""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator

import psutil

from spawnfs.base.paths import AnyPath, is_within
from spawnfs.execution.launcher import time_report

CLIENT, _LAUNCHER = "client", "launcher"
_SERVICES = {"spawnfs.daemon": "daemon", "spawnfs.host_process": "host process"}
_LAUNCHER_MODULE = "spawnfs.execution.launcher.program.main"


def processor_seconds(pid: int) -> float:
    """Of all its threads, ended ones too, and of no child. Raises OSError if it has been reaped."""
    if sys.platform == "linux":
        # This is the clock that `clock_getcpuclockid` gives. /proc/PID/stat has only 10 ms ticks.
        return time.clock_gettime(~pid << 3 | 2)
    try:
        return float(sum(psutil.Process(pid).cpu_times()[:2]))
    except psutil.Error as error:
        raise ProcessLookupError(str(error)) from None


def seconds_at_exit(child: int) -> float | None:
    """Waits for a child to end, and does not reap it. Only Linux keeps a zombie's clock."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # Ctrl-C may reap it.
            os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
            return processor_seconds(child)
    return None


def serving(home: AnyPath) -> set[psutil.Process]:
    """Those with the home or a path in it among their arguments, and all that they have started."""
    found, root = set(), os.fspath(home)
    for each in psutil.process_iter(["cmdline"]):
        if any(is_within(word, root) for word in each.info["cmdline"] or ()):
            with contextlib.suppress(psutil.Error):
                found.update([each, *each.children(recursive=True)])
    return found


def identify(process: psutil.Process) -> tuple[str, int] | None:
    """The role of a long-lived process, and the id that it counts under. None if it is not ours.

    A launcher forks to enter its sandbox, and all of that chain counts as its first process.
    """
    if _is_launcher(process):
        while (parent := process.parent()) and _is_launcher(parent):
            process = parent
        return _LAUNCHER, process.pid
    words = process.cmdline()
    module = "".join(words[words.index("-m") + 1 :][:1]) if "-m" in words else ""
    role = _SERVICES.get(".".join(module.split(".")[:2]))
    return (role, process.pid) if role else None


def _is_launcher(process: psutil.Process) -> bool:
    return any(_LAUNCHER_MODULE in word for word in process.cmdline())


@contextlib.contextmanager
def time_reports() -> Iterator[list[tuple[str, float]]]:
    """The role and the seconds of each short-lived process that starts and ends in the block.

    They are there once the block has ended.
    """
    reports: list[tuple[str, float]] = []
    with tempfile.NamedTemporaryFile("r", prefix="spawnfs-times-") as file:
        os.environ[time_report.VARIABLE] = file.name
        try:
            yield reports
        finally:
            del os.environ[time_report.VARIABLE]
        for seconds, role in (line.split(maxsplit=1) for line in file.read().splitlines()):
            reports.append((role, float(seconds)))
