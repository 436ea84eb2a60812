"""`spawnfs bench`."""

import os
import shlex
import sys
from collections.abc import Sequence
from typing import Any

import click

from spawnfs.base.errors import InputError, SpawnfsError
from spawnfs.cli import flags


@click.command("bench", cls=flags.SwitchCommand)
@click.argument("workloads", nargs=-1, metavar="[WORKLOAD | SPAWNS.json | DIR/build.ninja]...")
@click.option("--list", "list_them", is_flag=True, help="List the built-in workloads and suites.")
@click.option("--all", "everything", is_flag=True, help="Run every workload but the suites.")
@click.option("--targets", is_flag=True, help="Run just what the performance targets need.")
@click.option(
    "--whole_commands", is_flag=True, help="Time `spawnfs run FILE` from its start to its exit."
)
@click.option(
    "-d", "--design", "--stager", "designs", multiple=True, metavar="LIST",
    help="What to compare: local, STAGER, STAGER@BACKEND or a peer. [default: all that work]",
)  # fmt: skip
@click.option(
    "--repeats", type=click.IntRange(1, 1000), metavar="N",
    help="Samples of each design. [default: until the verdict is firm; 5 with --targets]",
)  # fmt: skip
@click.option(
    "--budget", type=float, metavar="SECONDS",
    help="When to stop sampling a workload. [default: 300 for a file, 30 for a built-in one]",
)  # fmt: skip
@click.option(
    "--warm_ups", type=click.IntRange(0, 1000), metavar="N",
    help="Untimed rounds before a suite's first. [default: the suite's own number]",
)  # fmt: skip
@click.option("--scale", type=float, default=1.0, metavar="X", help="Multiply built-in sizes.")
@click.option("--scratch", metavar="DIR", help="Where to work. [default: $TMPDIR]")
@click.option("--json", "json_file", metavar="FILE", help="Write the results as JSON.")
@click.option("--html", "html_file", metavar="FILE", help="Write a self-contained report.")
@click.option("--svg", "svg_file", metavar="FILE", help="Write a chart of every design.")
@click.option("--load", "stored", metavar="FILE", help="Report on stored JSON, and run nothing.")
@click.option("--execroot", metavar="DIR", help="Where a spawn file's relative paths start.")
@click.option(
    "-j", "--jobs", type=click.IntRange(min=1), metavar="N",
    help="Spawns to run at once. [default: 1, unless the workload says]",
)  # fmt: skip
@flags.with_flags(flags.HOST_ACCESS, flags.HERMETIC, flags.AT_EXECROOT)
def command(
    workloads: Sequence[str], list_them: bool, everything: bool, targets: bool,
    designs: Sequence[str], repeats: int | None, scale: float, scratch: str | None,
    json_file: str | None, html_file: str | None, svg_file: str | None, stored: str | None,
    whole_commands: bool, budget: float | None, warm_ups: int | None, **given: Any,
) -> None:  # fmt: skip
    """Time the same spawns under each stager, and say which wins."""
    from spawnfs.bench import progress, run
    from spawnfs.bench.lab.experiment import Experiment
    from spawnfs.bench.registry import DEFAULT, SUITES, WORKLOADS
    from spawnfs.bench.reports import caveats, chart, page, terminal
    from spawnfs.bench.results import record

    if list_them:
        for name, workload in WORKLOADS.items():
            click.echo(f"{name:15} {workload.summary}{' (default)' * (name in DEFAULT)}")
        click.echo("\nSuites, which time whole tools, and run only when named:")
        for name, suite in SUITES.items():
            click.echo(f"{name:15} {suite.summary}")
        return
    if not 0 < scale <= 10:
        raise click.BadParameter("it must be above 0, and at most 10", param_hint="--scale")
    if budget is not None and not budget > 0:
        raise click.BadParameter("it must be above 0", param_hint="--budget")
    if budget and repeats:
        raise click.UsageError("--repeats fixes the number of samples, so it takes no --budget")
    if stored and (workloads or everything or targets or designs or whole_commands):
        raise click.UsageError("--load runs nothing, so it takes no workloads or designs")
    if scratch and not os.path.isdir(scratch):
        raise InputError(f"--scratch: {scratch} is not a directory")
    reports = [(json_file, record.dump), (html_file, page.page), (svg_file, chart.chart)]
    for path, _ in reports:
        _check_writable(path, workloads)

    if stored:
        results = record.load(stored)
    else:
        experiment = Experiment(
            workloads=[*(WORKLOADS if everything else ()), *workloads],
            designs=[name for listed in designs for name in listed.split(",")],
            targets_only=targets, repeats=repeats or (5 if targets and not budget else None),
            budget=budget, warm_ups=warm_ups, scale=scale,
            scratch=scratch, options=flags.to_options(given), whole_commands=whole_commands,
            command=shlex.join(["spawnfs", *sys.argv[1:]]),
        )  # fmt: skip
        with progress.shown():
            results = run.run(experiment)
    for path, render in reports:
        if path:
            with open(path, "w", encoding="utf-8") as file:
                file.write(render(results))
    terminal.show(results, terminal.stdout())
    for comparison in () if stored else results.comparisons:
        for difference in comparison.differences:
            raise SpawnfsError(f"{comparison.workload}: {caveats.difference(difference)}")


def _check_writable(path: str | None, workloads: Sequence[str]) -> None:
    if not path:
        return
    flags.check_writable(path)
    if any(os.path.isfile(w) and os.path.realpath(w) == os.path.realpath(path) for w in workloads):
        raise InputError(f"a report would overwrite the spawn file {path}")
