"""Whether the daemon levels off under many clients, and whether costs are linear in the inputs."""

import contextlib
import multiprocessing
import os
import signal
import statistics
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import spawnfs
from spawnfs import Options, Spawn
from spawnfs.base import imitation
from spawnfs.base.errors import InputError
from spawnfs.base.home import Home
from spawnfs.bench import interrupts, progress
from spawnfs.bench.lab import cpu, designs
from spawnfs.bench.lab.sampler import Sample
from spawnfs.bench.lab.suite import SuiteRun, peak_megabytes
from spawnfs.bench.results.record import Delays
from spawnfs.bench.results.stats import ratio
from spawnfs.bench.scratch import temporary_directory, temporary_home
from spawnfs.bench.suites import load_clients

_BATCH = 10
_GAUGES = {
    "memory, MB": ("memory_bytes", 1e6),
    "descriptors": ("descriptors", 1),
    "inodes": ("inodes", 1),
    "disk use, MB": ("disk_bytes", 1e6),
}
"""Each one's field in the daemon's status, and what to divide that by."""
_EARLY, _LATE = "second tenth", "last tenth"


def measure(run: SuiteRun) -> None:
    for name in run.experiment.designs or [designs.OURS]:
        if not (design := designs.parse(name)).uses_daemon:
            raise InputError(f"load measures the daemon, which {name} does not use")
        _soak(run, design)
        _growth(run, design)


@contextlib.contextmanager
def _clients(
    run: SuiteRun, design: designs.Design, count: int
) -> Iterator[tuple[ProcessPoolExecutor, Options]]:
    """New processes, and their options for a new daemon that has run one spawn."""
    with temporary_directory(run.scratch) as execroot, temporary_home(run.scratch) as home:
        options = Options(
            execroot=execroot, home=home, jobs=1, stager=design.stager,
            spawn_strategy=[design.strategy],
        )  # fmt: skip
        imitation.impose(Home(home), design.imitation(Delays()))
        spawnfs.run(Spawn(["true"]), options)
        ignore_ctrl_c = signal.signal, (signal.SIGINT, signal.SIG_IGN)
        pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), *ignore_ctrl_c)
        try:
            yield pool, options
        finally:
            pool.shutdown(cancel_futures=True)


def _soak(run: SuiteRun, design: designs.Design) -> None:
    """Each gauge is read as each batch ends, and a tenth's figure is the median of its readings."""
    batches = run.scaled(10_000 // _BATCH, least=2)
    clients, tenth = run.experiment.options.jobs or run.scaled(32, least=3), max(1, batches // 10)

    def take(_: str) -> Sample:
        with _clients(run, design, clients) as (pool, options):
            statuses, count = [], progress.counter(batches, "batches")
            with cpu.metered(options.home) as cost:
                # Further batches keep every client busy, so the last tenth is under the same load.
                futures = [
                    pool.submit(load_clients.edit_and_build, options, seed, _BATCH)
                    for seed in range(batches + clients)
                ]
                for future in futures[:batches]:
                    interrupts.current().check()
                    count(future.result())
                    statuses.append(spawnfs.daemon_status(home=options.home) or {})
            for future in futures[batches:]:
                future.result()
        metrics = {
            f"{gauge}: {when}": statistics.median(status[field] for status in part) / unit
            for gauge, (field, unit) in _GAUGES.items()
            for when, part in ((_EARLY, statuses[tenth : 2 * tenth]), (_LATE, statuses[-tenth:]))
        }
        return Sample(cost, cost.wall, metrics=metrics)

    title = f"the daemon under {batches * _BATCH:,} spawns from {clients} clients"
    (series,) = run.compare("load/soak", title, [design.name], take, rounds=1).series
    for gauge in _GAUGES:
        early, late = (series.metrics[f"{gauge}: {when}"] for when in (_EARLY, _LATE))
        if all(early + late):  # `fuse` keeps nothing on disk, for one.
            claim = f"{design.name}: {gauge.removesuffix(', MB')}, {_LATE} against {_EARLY}"
            run.expect("load/soak", claim, ratio(late, early), 1.1)


def _growth(run: SuiteRun, design: designs.Design) -> None:
    fewest = run.scaled(100_000, least=10)
    sizes = {f"{fewest * times:,} inputs": fewest * times for times in (1, 10, 20)}

    def take(size: str) -> Sample:
        with _clients(run, design, 1) as (pool, options):
            pid = pool.submit(os.getpid).result()
            with cpu.metered(options.home) as cost:
                seconds = pool.submit(load_clients.one_large_spawn, options, sizes[size]).result()
            daemon = (spawnfs.daemon_status(home=options.home) or {})["memory_bytes"] / 1e6
            metrics = {"client's peak memory, MB": peak_megabytes(pid), "daemon memory, MB": daemon}
        return Sample(cost, seconds, metrics=metrics)

    title = f"one spawn under {design.name}, from a new client"
    few, many, _ = run.compare("load/growth", title, sizes, take, rounds=5).series
    grown = {"time": ratio(many.seconds, few.seconds)}
    grown |= {n.removesuffix(", MB"): ratio(many.metrics[n], few.metrics[n]) for n in few.metrics}
    for name, growth in grown.items():
        run.expect("load/growth", f"{design.name}: {name}, with ten times the inputs", growth, 12)
