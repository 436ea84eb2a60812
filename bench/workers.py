"""A tool that is slow to start, as a worker, a sandboxed worker and a process per spawn.

`python -m spawnfs.bench.workers` times whole batches, the workers' own start included.
"""

import statistics

import click

from spawnfs.base.errors import SpawnfsError
from spawnfs.bench.lab.outputs import Referee
from spawnfs.bench.lab.runner import rig
from spawnfs.bench.reports import caveats
from spawnfs.bench.scratch import temporary_directory
from spawnfs.bench.workloads.bundling import (
    DESIGNS,
    PROCESS,
    SANDBOXED,
    SPAWNS,
    STARTUP_SECONDS,
    case_of,
)
from spawnfs.execution.spawns.options import Options

_TARGET = 10


def measure(count: int, startup: float, jobs: int, repeats: int) -> dict[str, list[list[float]]]:
    """For each design, the seconds of each first batch in a new home, and of each second batch."""
    seconds: dict[str, list[list[float]]] = {name: [[], []] for name in DESIGNS}
    referee = Referee()
    with temporary_directory(None, "spawnfs-bench-") as scratch:
        case = case_of(scratch / "x", count, startup)
        for round in range(repeats):
            for design in DESIGNS.values():
                # A process per spawn is nearly all start-up, which is long and does not vary.
                batches = 2 if design is not PROCESS else int(round == 0)
                with rig(design, case, Options(jobs=jobs), scratch) as fresh:
                    for samples in seconds[design.name][:batches]:
                        samples.append(fresh.sample(round, count, referee).seconds * count)
    for difference in referee.differences():
        raise SpawnfsError(caveats.difference(difference))
    return seconds


@click.command(context_settings={"show_default": True})
@click.option("--spawns", type=click.IntRange(1, 10_000), default=SPAWNS)
@click.option("--startup", type=click.FloatRange(0, 60), default=STARTUP_SECONDS, metavar="S")
@click.option("-j", "--jobs", type=click.IntRange(min=1), default=1)
@click.option("--repeats", type=click.IntRange(1, 100), default=3)
def main(spawns: int, startup: float, jobs: int, repeats: int) -> None:
    """Time the example tool as a worker, a sandboxed worker and a process per spawn."""
    click.echo(f"{spawns} spawns, {startup:g} s of start-up, -j {jobs}; medians for a whole batch")
    try:
        seconds = measure(spawns, startup, jobs, repeats)
    except SpawnfsError as error:
        raise click.ClickException(str(error)) from None
    baseline = seconds[PROCESS.name][0][0]
    for name, states in seconds.items():
        for state, samples in zip(("cold", "warm"), states, strict=True):
            if samples:
                median = statistics.median(samples)
                click.echo(f"{name:<17} {state} {median:8.3f} s {baseline / median:7.1f}x")
    click.echo("Cold includes starting the daemon and the worker. All outputs were equal.")
    if (spawns, startup) == (SPAWNS, STARTUP_SECONDS):
        met = baseline >= _TARGET * statistics.median(seconds[SANDBOXED.name][0])
        click.echo(f"Target, {_TARGET}x for a cold sandboxed worker: {'met' if met else 'missed'}")


if __name__ == "__main__":
    main()
