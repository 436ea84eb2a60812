"""`spawnfs bench`."""

import os
import shlex
import sys
from collections.abc import Sequence
from typing import Any

import click

from spawnfs.base.click_options import flag, value
from spawnfs.base.errors import InputError, SpawnfsError
from spawnfs.cli import flags

_DESIGNS = "What to compare: local, STAGER, STAGER@BACKEND or a peer. [default: all that work]"
_REPEATS = "Samples of each design. [default: until the verdict is firm; 5 with --targets]"
_BUDGET = "When to stop sampling a workload. [default: 300 for a file, 30 for a built-in one]"
_WARM_UPS = "Untimed rounds before a suite's first. [default: the suite's own number]"


@click.command("bench", cls=flags.SwitchCommand)
@click.argument("workloads", nargs=-1, metavar="[WORKLOAD | SPAWNS.json | DIR/build.ninja]...")
@flag("--list list_them", "List the built-in workloads and suites.")
@flag("--all everything", "Run every workload but the suites.")
@flag("--targets", "Run just what the performance targets need.")
@flag("--whole_commands", "Time `spawnfs run FILE` from its start to its exit.")
@value("-d --design --stager designs", "LIST", _DESIGNS, multiple=True)
@value("--repeats", "N", _REPEATS, click.IntRange(1, 1000))
@value("--budget", "SECONDS", _BUDGET, float)
@value("--warm_ups", "N", _WARM_UPS, click.IntRange(0, 1000))
@value("--scale", "X", "Multiply built-in sizes.", float, default=1.0)
@value("--scratch", "DIR", "Where to work. [default: $TMPDIR]")
@value("--json json_file", "FILE", "Write the results as JSON.")
@value("--html html_file", "FILE", "Write a self-contained report.")
@value("--svg svg_file", "FILE", "Write a chart of every design.")
@value("--load stored", "FILE", "Report on stored JSON, and run nothing.")
@value("--execroot", "DIR", "Where a spawn file's relative paths start.")
@value("-j --jobs", "N", "Spawns to run at once. [default: 1, or the workload's]", flags.COUNT)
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
