"""Freeing a service from the limits of whichever client happened to start it.

It resets what a process may, such as a soft `ulimit`. It reports the rest, such as a hard limit,
and a client that is less limited replaces it when it is idle.
"""

import contextlib
import os
import resource
import signal
import sys
from collections.abc import Mapping

from spawnfs.base import limits

_BOUNDLESS = (1 << 63) - 1
_DESCRIPTORS = 1 << 20
_WANTED = {
    "NOFILE": _DESCRIPTORS,
    "STACK": 8 * limits.MIB,
    **dict.fromkeys(["FSIZE", "AS", "DATA", "CPU", "NPROC"], _BOUNDLESS),
}
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")


def service_environment() -> dict[str, str]:
    """This process's, less what belongs to one shell or one wrapper, such as fakeroot."""
    passing = ("TMPDIR", "LD_PRELOAD", "DYLD_INSERT_LIBRARIES", "PYTHONWARNINGS", "PYTHONINSPECT")
    env = {name: value for name, value in os.environ.items() if name not in passing}
    search = dict.fromkeys([*filter(os.path.isabs, os.get_exec_path()), *_SYSTEM_PATH])
    return {**env, "PATH": os.pathsep.join(search)}


def reset_process() -> None:
    for name in _WANTED:
        raise_limit(name)
    os.umask(0o022)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, 0, min(0, os.getpriority(os.PRIO_PROCESS, 0)))
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, range(os.cpu_count() or 1))


def raise_limit(name: str) -> None:
    """Raises one of this process's limits, such as NOFILE, as far as it needs and is allowed to."""
    soft, hard = _limit(name)
    for ceiling in (max(hard, _WANTED[name]), hard):
        pair = (max(soft, min(ceiling, _WANTED[name])), ceiling)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), _for_the_system(*pair))
            return


def _limit(name: str) -> list[int]:
    pair = resource.getrlimit(getattr(resource, f"RLIMIT_{name}"))
    return [_BOUNDLESS if each == resource.RLIM_INFINITY else each for each in pair]


def _for_the_system(soft: int, hard: int) -> tuple[int, int]:
    infinite = {_BOUNDLESS: resource.RLIM_INFINITY}
    return infinite.get(soft, soft), infinite.get(hard, hard)


def fixed_limits() -> dict[str, int]:
    """For each thing that this process cannot lift, a number that is larger if it is freer."""
    found = {name.lower(): min(_limit(name)[1], wanted) for name, wanted in _WANTED.items()}
    found["priority"] = -max(0, os.getpriority(os.PRIO_PROCESS, 0))
    with contextlib.suppress(OSError), open("/proc/self/status", "rb") as status:
        found["setuid"] = int(b"\nNoNewPrivs:\t1" not in status.read())  # fusermount3 needs it.
    return found


def is_less_limited_than(theirs: Mapping[str, int]) -> bool:
    return any(ours > theirs.get(name, ours) for name, ours in fixed_limits().items())
