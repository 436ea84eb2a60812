"""`spawnfs bench`."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from spawnfs.base.click_options import flag, value
from spawnfs.base.errors import InputError, SpawnfsError
from spawnfs.cli import flags

_DESIGNS = (
    "What to compare: local, a stager, STAGER@BACKEND, STAGER+delete-at-once, fuse+mount-each, "
    "sandboxfs:PROGRAM, a peer (bindfs, buildbox-fuse, cp-rs), or process, worker and "
    "sandboxed-worker. [default: all that work]"
)
_ENTRY = "Delay each link, directory or file that a stager makes or removes, as in 200us."
_REQUEST = "Delay each FUSE request. For both, a list such as 0,50us,1ms makes a sweep."
_REPEATS = "Samples of each design. [default: until the verdict is firm; 5 with --targets]"
_BUDGET = (
    "When to stop sampling a workload, after at least three rounds. [default: 300 for a file, "
    "90 for a history, and otherwise 30 for each delay]"
)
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
@value("--entry_latency", "DELAY", _ENTRY, multiple=True)
@value("--request_latency", "DELAY", _REQUEST, multiple=True)
@value("--scratch", "DIR", "Where to work. [default: $TMPDIR]")
@value("--json json_file", "FILE", "Write the results as JSON.")
@value("--html html_file", "FILE", "Write a self-contained report.")
@value("--svg svg_file", "FILE", "Write a chart of every design.")
@value("--load stored", "FILE", "Report on stored JSON. Twice: compare two runs.", multiple=True)
@value("--execroot", "DIR", "Where a spawn file's relative paths start.")
@value("-j --jobs", "N", "Spawns to run at once. [default: 1, or the workload's]", flags.COUNT)
@flags.with_flags(flags.HOST_ACCESS, flags.HERMETIC, flags.AT_EXECROOT)
def command(
    workloads: Sequence[str], list_them: bool, everything: bool, targets: bool,
    designs: Sequence[str], repeats: int | None, scale: float, scratch: str | None,
    json_file: str | None, html_file: str | None, svg_file: str | None, stored: Sequence[str],
    entry_latency: Sequence[str], request_latency: Sequence[str],
    whole_commands: bool, budget: float | None, warm_ups: int | None, **given: Any,
) -> None:  # fmt: skip
    """Time the same spawns under each stager, and say which wins.

    `history` runs the designs in the order in which they were invented. Write `./build` for a
    file that has a workload's name, and `-` for standard input.
    """
    from spawnfs.bench import progress, run
    from spawnfs.bench.lab.experiment import Experiment
    from spawnfs.bench.registry import DEFAULT, HISTORY, SMALL, SUITES, WORKLOADS, history_of
    from spawnfs.bench.reports import caveats, chart, page, terminal
    from spawnfs.bench.results import record

    if list_them:
        for name, workload in WORKLOADS.items():
            click.echo(f"{name:15} {workload.summary}{' (default)' * (name in DEFAULT)}")
        click.echo(f"\n{HISTORY:15} `{SMALL}` under each design in the order in which they came")
        click.echo(f"{HISTORY + ':NAME':15} the same, for another workload or a file")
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
    delays = entry_latency or request_latency
    if stored and (workloads or everything or targets or designs or whole_commands or delays):
        raise click.UsageError("--load runs nothing, so it takes no workloads, designs or delays")
    if targets and delays:
        raise click.UsageError("the targets are set for real costs, so --targets takes no delay")
    if scratch and not os.path.isdir(scratch):
        raise InputError(f"--scratch: {scratch} is not a directory")
    reports = [(json_file, record.dump), (html_file, page.page), (svg_file, chart.chart)]
    sources = [history_of(name) or name for name in workloads]
    for path, _ in reports:
        _check_writable(path, sources if path == json_file else [*sources, *stored])

    if len(stored) > 1:
        _compare(stored, json_file, html_file, svg_file)
        return
    if stored:
        results = record.load(stored[0])
    else:
        experiment = Experiment(
            workloads=[*(WORKLOADS if everything else ()), *workloads],
            designs=[name for listed in designs for name in listed.split(",")],
            targets_only=targets, repeats=repeats or (5 if targets and not budget else None),
            budget=budget, warm_ups=warm_ups, scale=scale,
            entry_latencies=_delays("--entry_latency", entry_latency),
            request_latencies=_delays("--request_latency", request_latency),
            scratch=scratch, options=flags.to_options(given), whole_commands=whole_commands,
            command=shlex.join(["spawnfs", *sys.argv[1:]]),
        )  # fmt: skip
        with progress.shown():
            results = run.run(experiment)
    for path, render in reports:
        if path:
            Path(path).write_text(render(results), "utf-8")
    terminal.show(results, terminal.stdout())
    for comparison in () if stored else results.comparisons:
        for difference in comparison.differences:
            raise SpawnfsError(f"{comparison.workload}: {caveats.difference(difference)}")


def _delays(option: str, given: Sequence[str]) -> list[float]:
    from spawnfs.bench.results import durations

    try:
        return [durations.parse(text) for listed in given for text in listed.split(",")]
    except InputError as error:
        raise InputError(f"{option}: {error}") from None


def _compare(
    files: Sequence[str], json_file: str | None, html_file: str | None, svg_file: str | None
) -> None:
    from spawnfs.bench.reports import chart, page, terminal
    from spawnfs.bench.reports.two_runs import TwoRuns
    from spawnfs.bench.results import record

    if len(files) > 2:
        raise click.UsageError("--load takes one run, or an old one and a new one")
    if json_file:
        raise click.UsageError("--json holds one run; write a comparison with --html or --svg")
    runs = TwoRuns(files, *map(record.load, files))
    for path, render in (html_file, page.page_of_change), (svg_file, chart.chart_of_change):
        if path:
            Path(path).write_text(render(runs), "utf-8")
    terminal.show_change(runs, terminal.stdout())


def _check_writable(path: str | None, sources: Sequence[str]) -> None:
    if not path:
        return
    flags.check_writable(path)
    if any(os.path.isfile(s) and os.path.realpath(s) == os.path.realpath(path) for s in sources):
        raise InputError(f"a report would overwrite {path}, which this command reads")
