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
class Cost:
    """In seconds."""

    wall: float = 0
    ours: float = 0
    """Of this process, the commands, and the processes that serve the design."""
    machine: float = 0
    """Of all processes and the kernel, and what a hypervisor withheld."""


@contextlib.contextmanager
def metered(home: AnyPath | None) -> Iterator[Cost]:
    """The figures are there once the block has ended."""
    cost = Cost()
    # Looking for the servers is slow, so it is done outside the time that is measured.
    servers, machine, own = _servers(home), _machine(), _own()
    started = time.perf_counter()
    yield cost
    cost.wall = time.perf_counter() - started
    cost.ours, cost.machine = _own() - own, _machine() - machine
    cost.ours += max(0, _servers(home) - servers)


def _own() -> float:
    """Of this process and those it has waited for: its launchers, and so their commands."""
    both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in both)


def _servers(home: AnyPath | None) -> float:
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
