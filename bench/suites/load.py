"""Load and scale: `python -m spawnfs.bench.suites.load`. Does the daemon level off, and is it linear?"""

import contextlib
import json
import multiprocessing
import os
import random
import resource
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import click

from spawnfs.base.errors import SpawnfsError
from spawnfs.bench.scratch import temporary_directory
from spawnfs.daemon import control
from spawnfs.execution.executor import Executor
from spawnfs.execution.planning.plan import plan
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.spawns.result import Result
from spawnfs.execution.spawns.spawn import Batch, Spawn

_FILES = 60
_BATCH = 10
_GAUGES = ("memory_bytes", "descriptors", "inodes", "disk_bytes")
_FRESH = multiprocessing.get_context("spawn")


@contextlib.contextmanager
def _workspace() -> Iterator[Path]:
    with temporary_directory(prefix="spawnfs-load-") as root:
        try:
            yield root
        finally:
            control.stop_daemon(home=root / "home")


def _run(batch: Batch, root: Path, execroot: Path, stager: str) -> list[Result]:
    with Executor(Options(home=root / "home", stager=stager, jobs=1, keep_going=True)) as executor:
        return [attempt.result for attempt in executor.run(plan(batch, execroot))]


def _client(root: Path, seed: int, count: int, stager: str) -> int:
    """One run over sources that it has just edited. Returns how many outputs were wrong."""
    execroot, chance = root / f"client-{os.getpid()}", random.Random(seed)
    (execroot / "src").mkdir(parents=True, exist_ok=True)
    names = [f"src/{index}" for index in range(_FILES)]
    for name in names:
        path = execroot / name
        if not path.exists() or chance.random() < 0.2:
            path.write_text(f"{chance.getrandbits(64):016x}")
            os.utime(path, (1e9, 1e9))  # The same size and mtime, so only ctime tells.
    shared = {f"lib/{index}": name for index, name in enumerate(chance.sample(names, 10))}
    spawns, expected = [], []
    for index in range(count):
        own = {f"d{chance.randrange(5)}/{chance.randrange(9)}": n for n in chance.sample(names, 8)}
        read = own | dict(chance.sample(sorted(shared.items()), 3))
        argv = ["/bin/sh", "-c", f"cat {' '.join(read)} > out/{index}"]
        spawns.append(Spawn(argv, inputs=own, input_sets=["lib"], outputs=[f"out/{index}"]))
        expected.append("".join((execroot / source).read_text() for source in read.values()))
    results = _run(Batch(spawns, {"lib": shared}), root, execroot, stager)
    wrong = [
        result
        for result, text in zip(results, expected, strict=True)
        if result.status != "ok" or (execroot / result.outputs[0]).read_text() != text
    ]
    for result in wrong:
        print(f"wrong: {json.dumps(result.to_json())}", file=sys.stderr)
    return len(wrong)


def soak(spawns: int, clients: int, stager: str) -> dict[str, Any]:
    """Each gauge is read as each run ends, and a tenth's figure is the median of its readings."""
    with _workspace() as root, ProcessPoolExecutor(clients, _FRESH) as pool:
        control.start_daemon(home=root / "home")
        started = time.perf_counter()
        # Further runs keep every client busy, so the last tenth is read under the same load.
        counts = [min(_BATCH, spawns - first) for first in range(0, spawns, _BATCH)]
        runs = [
            pool.submit(_client, root, seed, count, stager)
            for seed, count in enumerate(counts + [_BATCH] * clients)
        ]
        wrong, readings = 0, []
        for run in runs[: len(counts)]:
            wrong += run.result()
            readings.append(control.daemon_status(home=root / "home") or {})
        seconds = time.perf_counter() - started
        wrong += sum(run.result() for run in runs[len(counts) :])
    tenth = max(1, len(readings) // 10)
    parts = {"second_tenth": readings[tenth : 2 * tenth], "last_tenth": readings[-tenth:]}
    gauges = {
        gauge: {name: statistics.median(r[gauge] for r in part) for name, part in parts.items()}
        for gauge in _GAUGES
    }
    return {"spawns": spawns, "clients": clients, "wrong": wrong, "seconds": seconds, **gauges}


def _one_large_spawn(root: Path, count: int, stager: str) -> dict[str, float]:
    # Only what is read needs to exist, which spares making millions of files.
    inputs = [f"src/{index // 10_000}/{index // 10 % 1000}/{index}.h" for index in range(count)]
    read = inputs[:: count // 10]
    for name in read:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    started = time.perf_counter()
    (result,) = _run(Batch([Spawn(["cat", *read], inputs=inputs)]), root, root, stager)
    seconds = time.perf_counter() - started
    if result.stdout.decode() != "".join(read):
        raise SpawnfsError(f"{count:,} inputs gave the wrong output: {result.error}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"seconds": seconds, "client_bytes": peak * (1 if sys.platform == "darwin" else 1024)}


def scale(count: int, stager: str) -> dict[str, float]:
    """One spawn with `count` inputs of its own, from a new client to a started daemon."""
    with _workspace() as root, ProcessPoolExecutor(1, _FRESH) as pool:
        _run(Batch([Spawn(["true"])]), root, root, stager)
        figures = pool.submit(_one_large_spawn, root, count, stager).result()
        status = control.daemon_status(home=root / "home") or {}
    return {"inputs": count, **figures, "daemon_bytes": status["memory_bytes"]}


def scales(counts: Sequence[int], stager: str, rounds: int) -> list[dict[str, float]]:
    """The median of each figure. The sizes take turns."""
    samples = [[scale(count, stager) for count in counts] for _ in range(rounds)]
    return [
        {name: statistics.median(sample[name] for sample in size) for name in size[0]}
        for size in zip(*samples, strict=True)
    ]


@click.command()
@click.option("--spawns", default=10_000, type=click.IntRange(min=20), show_default=True)
@click.option("--clients", default=32, type=click.IntRange(min=1), show_default=True)
@click.option("--inputs", default=100_000, type=click.IntRange(min=10), show_default=True)
@click.option("--rounds", default=5, type=click.IntRange(min=1), show_default=True)
@click.option("--stager", default="fuse-cached", type=click.Choice(["fuse-cached", "fuse"]))
def main(spawns: int, clients: int, inputs: int, rounds: int, stager: str) -> None:
    """Soak the daemon, then run single spawns of 1, 10 and 20 times INPUTS. Prints JSON."""
    try:
        soaked = soak(spawns, clients, stager)
        sizes = scales([inputs * times for times in (1, 10, 20)], stager, rounds)
    except SpawnfsError as error:
        raise click.ClickException(str(error)) from None
    growth = {name: sizes[1][name] / sizes[0][name] for name in sizes[0]}
    print(json.dumps({"soak": soaked, "scale": sizes, "growth": growth}, indent=1))
    sys.exit(1 if soaked["wrong"] else 0)


if __name__ == "__main__":
    main()
