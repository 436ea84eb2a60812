"""A tool that is slow to start, as a worker, a sandboxed worker and a process per spawn.

`python -m spawnfs.bench.workers` times whole batches, the workers' own start included.
"""

import dataclasses
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from spawnfs.bench.designs import Design
from spawnfs.bench.outputs import Referee
from spawnfs.bench.rig import rig
from spawnfs.bench.scratch import temporary_directory
from spawnfs.bench.workloads.case import Case, Ground
from spawnfs.execution.options import Options
from spawnfs.execution.spawn import Batch, Spawn
from spawnfs.execution.workers import example
from spawnfs.vfs.errors import SpawnfsError

_SPAWNS = 50
_STARTUP_SECONDS = 0.5
_INCLUDES = 100
_TARGET = 10


@dataclasses.dataclass(frozen=True)
class WorkerDesign(Design):
    sandboxing: bool = False

    def options(self, base: Options) -> Options:
        return dataclasses.replace(super().options(base), worker_sandboxing=self.sandboxing)


_PROCESS = Design("process")
_SANDBOXED = WorkerDesign("sandboxed-worker", strategy="worker", sandboxing=True)
DESIGNS = {d.name: d for d in (_PROCESS, WorkerDesign("worker", strategy="worker"), _SANDBOXED)}


def bundling(execroot: Path, count: int, startup: float, *, multiplex: bool = False) -> Batch:
    """Writes the example worker and its sources. Each spawn reads a tenth of the shared files."""
    (execroot / "include").mkdir(parents=True)
    (execroot / "src").mkdir()
    (execroot / "bundle.py").write_bytes(Path(example.__file__).read_bytes())
    for number in range(_INCLUDES):
        (execroot / f"include/{number}.txt").write_text(f"shared text {number}\n" * 100)
    features = ["workers", "worker-cancellation"]
    features += ["multiplex-workers", "multiplex-sandboxing"] if multiplex else []
    requirements = {f"supports-{feature}": "1" for feature in features}
    spawns = []
    for number in range(count):
        source, flags, output = f"src/{number}.txt", f"src/{number}.flags", f"out/{number}.txt"
        lines = [f'#include "include/{n}.txt"\n' for n in range(number % 10, _INCLUDES, 10)]
        (execroot / source).write_text(f"source {number}\n{''.join(lines)}")
        (execroot / flags).write_text(f"{source}\n{output}\n")
        spawns.append(
            Spawn(
                [sys.executable, "-I", "-S", "bundle.py", f"--startup={startup}", f"@{flags}"],
                id=output,
                mnemonic="Bundle",
                input_sets=["include"],
                inputs=["bundle.py", source, flags],
                tools=["bundle.py"],
                outputs=[output],
                requirements={**requirements, "requires-worker-protocol": "json"},
            )
        )
    return Batch(spawns, {"include": ["include"]})


def _case(execroot: Path, count: int, startup: float) -> Case:
    batch = bundling(execroot, count, startup)
    return Case(
        "workers",
        f"a tool with {startup:g} s of start-up",
        execroot,
        lambda turn: dataclasses.replace(batch, spawns=batch.spawns[: turn.spawns]),
        count,
    )


def cases(ground: Ground) -> Iterator[Case]:
    """The same workload for `spawnfs bench`, to be run under `DESIGNS`."""
    startup = _STARTUP_SECONDS * min(1, ground.scale)
    yield _case(ground.execroot / "workers", ground.spawns(_SPAWNS), startup)


def measure(count: int, startup: float, jobs: int, repeats: int) -> dict[str, list[list[float]]]:
    """For each design, the seconds of each first batch in a new home, and of each second batch."""
    seconds: dict[str, list[list[float]]] = {name: [[], []] for name in DESIGNS}
    referee = Referee("workers")
    with temporary_directory(None, "spawnfs-bench-") as scratch:
        case = _case(scratch / "x", count, startup)
        for round in range(repeats):
            for design in DESIGNS.values():
                # A process per spawn is nearly all start-up, which is long and does not vary.
                batches = 2 if design is not _PROCESS else int(round == 0)
                with rig(design, case, Options(jobs=jobs), scratch) as fresh:
                    for samples in seconds[design.name][:batches]:
                        samples.append(fresh.sample(round, count, referee).seconds * count)
    return seconds


@click.command(context_settings={"show_default": True})
@click.option("--spawns", type=click.IntRange(1, 10_000), default=_SPAWNS)
@click.option("--startup", type=click.FloatRange(0, 60), default=_STARTUP_SECONDS, metavar="S")
@click.option("-j", "--jobs", type=click.IntRange(min=1), default=1)
@click.option("--repeats", type=click.IntRange(1, 100), default=3)
def main(spawns: int, startup: float, jobs: int, repeats: int) -> None:
    """Time the example tool as a worker, a sandboxed worker and a process per spawn."""
    click.echo(f"{spawns} spawns, {startup:g} s of start-up, -j {jobs}; medians for a whole batch")
    try:
        seconds = measure(spawns, startup, jobs, repeats)
    except SpawnfsError as error:
        raise click.ClickException(str(error)) from None
    baseline = seconds[_PROCESS.name][0][0]
    for name, states in seconds.items():
        for state, samples in zip(("cold", "warm"), states, strict=True):
            if samples:
                median = statistics.median(samples)
                click.echo(f"{name:<17} {state} {median:8.3f} s {baseline / median:7.1f}x")
    click.echo("Cold includes starting the daemon and the worker. All outputs were equal.")
    if (spawns, startup) == (_SPAWNS, _STARTUP_SECONDS):
        met = baseline >= _TARGET * statistics.median(seconds[_SANDBOXED.name][0])
        click.echo(f"Target, {_TARGET}x for a cold sandboxed worker: {'met' if met else 'missed'}")


if __name__ == "__main__":
    main()
