"""The processor time that a sample took, and how much all else on the machine took meanwhile."""

import contextlib
import os
import resource
import time
from collections.abc import Iterator
from dataclasses import dataclass

import psutil

from spawnfs.base.paths import AnyPath


@dataclass
class Spent:
    """In seconds."""

    wall: float = 0
    ours: float = 0
    """Of this process, the commands, and the processes that serve the design."""
    machine: float = 0
    """Of all processes and the kernel, and what a hypervisor withheld."""


@contextlib.contextmanager
def metered(home: AnyPath | None) -> Iterator[Spent]:
    """The figures are there once the block has ended."""
    spent = Spent()
    # Looking for processes is slow, so it stays outside the other readings.
    lasting, machine, own = _lasting(home), _machine(), _own()
    started = time.perf_counter()
    yield spent
    spent.wall = time.perf_counter() - started
    spent.ours, spent.machine = _own() - own, _machine() - machine
    spent.ours += max(0, _lasting(home) - lasting)


def _own() -> float:
    """A launcher waits for its commands, and this process for its launchers."""
    both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in both)


def _lasting(home: AnyPath | None) -> float:
    """Of a peer's server, the home's daemon and host, and all that they have started."""
    processes = set(psutil.Process().children(recursive=True))
    for each in psutil.process_iter(["cmdline"]):
        if home and os.fspath(home) in (each.info["cmdline"] or ()):
            with contextlib.suppress(psutil.Error):
                processes.update([each, *each.children(recursive=True)])
    total = 0.0
    for each in processes:
        with contextlib.suppress(psutil.Error):
            total += sum(each.cpu_times()[:4])
    return total


def _machine() -> float:
    times = psutil.cpu_times()._asdict()
    working = ("user", "nice", "system", "irq", "softirq", "steal")
    return float(sum(times.get(name, 0) for name in working))
