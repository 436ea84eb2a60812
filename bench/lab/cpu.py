"""The processor time that a sample took, and how much all else on the machine took meanwhile."""

import contextlib
import resource
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import psutil

from spawnfs.base.paths import AnyPath
from spawnfs.bench.lab import processes


@dataclass
class Cost:
    """In seconds."""

    wall: float = 0
    ours: float = 0
    """Of this process, the commands, and the processes that serve the design."""
    machine: float = 0
    """Of all processes and the kernel, and what a hypervisor withheld."""
    by_role: dict[str, list[float]] = field(default_factory=dict)
    """The part of `ours` that each of spawnfs's own processes took. Empty if it is not known."""


@dataclass
class _Servers:
    """The seconds so far of a peer's server, the home's services, and all that they started."""

    total: float = 0
    own: dict[tuple[str, int], float] = field(default_factory=lambda: defaultdict(float))
    """Of each that is spawnfs's, by its role and id, and without its children."""


@contextlib.contextmanager
def metered(home: AnyPath | None, *, by_role: bool = False) -> Iterator[Cost]:
    """The figures are there once the block has ended. With `by_role`, we are the client."""
    cost = Cost()
    with contextlib.ExitStack() as stack:
        short_lived = stack.enter_context(processes.time_reports()) if by_role else []
        # Looking for the servers is slow, so it is done outside the time that is measured.
        before, machine, own, client = _servers(home), _machine(), _own(), time.process_time()
        started = time.perf_counter()
        yield cost
        cost.wall, client = time.perf_counter() - started, time.process_time() - client
        cost.ours, cost.machine = _own() - own, _machine() - machine
        after = _servers(home)
    cost.ours += max(0, after.total - before.total)
    if by_role:
        lasting = [(key[0], max(0, now - before.own[key])) for key, now in after.own.items()]
        for role, seconds in (processes.CLIENT, client), *short_lived, *sorted(lasting):
            cost.by_role.setdefault(role, []).append(seconds)


def _own() -> float:
    """Of this process and those it has waited for: its launchers, and so their commands."""
    both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in both)


def _servers(home: AnyPath | None) -> _Servers:
    found, of_home = _Servers(), processes.serving(home) if home else set()
    for each in {*psutil.Process().children(recursive=True), *of_home}:
        with contextlib.suppress(psutil.Error, OSError):
            seconds = processes.processor_seconds(each.pid)
            found.total += seconds + sum(each.cpu_times()[2:4])
            if each in of_home and (key := processes.identify(each)):
                found.own[key] += seconds
    return found


def _machine() -> float:
    times = psutil.cpu_times()._asdict()
    working = ("user", "nice", "system", "irq", "softirq", "steal")
    return float(sum(times.get(name, 0) for name in working))
