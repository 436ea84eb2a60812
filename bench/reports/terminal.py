"""A record as tables for the terminal."""

import statistics
from collections.abc import Iterable

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from spawnfs.base.errors import printable
from spawnfs.bench.reports import caveats, delay_sweeps, history, tables
from spawnfs.bench.reports.break_even import maps
from spawnfs.bench.reports.two_runs import TwoRuns
from spawnfs.bench.reports.verdict import verdict
from spawnfs.bench.results.record import PHASES, Comparison, RunRecord

_WIDE, _LONGEST_BAR = 180, 40


def stdout() -> Console:
    """A pipe has no width to fit."""
    console = Console(highlight=False)
    return console if console.is_terminal else Console(highlight=False, width=_WIDE)


def say(console: Console, text: str = "", style: str = "", end: str = "\n") -> None:
    """Names are never markup, or control characters."""
    console.print(Text(printable(text), style), end=end, soft_wrap=True)


def draw(console: Console, table: tables.Table) -> None:
    drawn = rich.table.Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1)
    )
    for index, heading in enumerate(columns := table.columns):
        is_label = index < table.labels
        drawn.add_column(
            Text(printable(heading)), justify="left" if is_label else "right", overflow="fold"
        )
    for row in table.rows:
        cells = [Text(printable(row.get(heading, ""))) for heading in columns]
        cells[-1].highlight_words(["met"], "green")
        cells[-1].highlight_words(["missed"], "red")
        drawn.add_row(*cells, style="dim" if row.get("state") == "cold" else "")
    if table.rows:
        console.print(drawn)


def show(record: RunRecord, console: Console) -> None:
    _warn(console, caveats.warnings(record))
    for comparison in record.workloads:
        if comparison.steps:
            _section(console, history.section(comparison), _bars(comparison))
        elif delay_sweeps.stands_alone(comparison, record):
            _comparison(console, comparison)
    for sweep in delay_sweeps.sweeps(record):
        _section(console, sweep.section(), tables.requests(sweep.points[min(sweep.points)]))
    for each in maps(record.sweep):
        _section(console, tables.Section(f"sweep: {each.title}", tables.break_even(each), []))
    if record.targets:
        _section(console, tables.Section("Targets", tables.targets(record), []))
    host = "; ".join(f"{key}: {value}" for key, value in record.host.items())
    footer = f"Medians, with 95% confidence intervals. The run took {record.seconds:.0f} s. {host}"
    for line in (*caveats.notes(record), footer):
        say(console, line)


def show_change(runs: TwoRuns, console: Console) -> None:
    _warn(console, runs.warnings())
    for pair in runs.pairs():
        _section(console, pair.section())
    for note in runs.notes():
        say(console, note)


def _warn(console: Console, warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(console, f"Warning: {warning}", "yellow", end="\n\n")


def _section(console: Console, section: tables.Section, *more: tables.Table) -> None:
    say(console, section.title, "bold")
    for table in section.table, *more:
        draw(console, table)
        if table.rows:
            say(console)
    for line in section.lines:
        say(console, line)
    if section.lines:
        say(console)


def _comparison(console: Console, comparison: Comparison) -> None:
    say(console, tables.heading(comparison), "bold")
    whole = tables.timings(comparison)
    narrow = map(whole.only, (tables.TOTALS, PHASES, tables.DAEMON))
    for table in [whole] if console.width >= _WIDE else narrow:
        draw(console, table)
    draw(console, tables.requests(comparison))
    draw(console, tables.metrics(comparison))
    if (shares := tables.shares(comparison)).rows:
        say(console, caveats.SHARES, "dim")
        draw(console, shares)
    if comparison.baseline is None:
        say(console, verdict(comparison))
    say(console)


def _bars(comparison: Comparison) -> tables.Table:
    """A history's chart, for a terminal."""
    times = {step: statistics.median(series.seconds) for step, series in history.steps(comparison)}
    rows = [
        {"step": step, "time": "#" * max(1, round(_LONGEST_BAR * seconds / max(times.values())))}
        for step, seconds in times.items()
    ]
    return tables.Table(rows, labels=2)
