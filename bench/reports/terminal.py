"""A record as tables for the terminal."""

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from spawnfs.base.errors import printable
from spawnfs.bench.reports import caveats, tables
from spawnfs.bench.reports.break_even import maps
from spawnfs.bench.reports.verdict import verdict
from spawnfs.bench.results.record import PHASES, RunRecord

_WIDE = 180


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
    for warning in caveats.warnings(record):
        say(console, f"Warning: {warning}", "yellow", end="\n\n")
    for comparison in record.workloads:
        say(console, f"{comparison.workload}: {tables.subtitle(comparison)}", "bold")
        whole = tables.timings(comparison)
        narrow = map(whole.only, (tables.TOTALS, PHASES, tables.DAEMON))
        for table in *([whole] if console.width >= _WIDE else narrow), tables.metrics(comparison):
            draw(console, table)
        if (shares := tables.shares(comparison)).rows:
            say(console, caveats.SHARES, "dim")
            draw(console, shares)
        if comparison.baseline is None:
            say(console, verdict(comparison))
        say(console)
    for each in maps(record.sweep):
        say(console, f"sweep: times faster that {each.design} is than {each.other}", "bold")
        draw(console, tables.break_even(each))
        say(console)
    if record.targets:
        say(console, "Targets", "bold")
        draw(console, tables.targets(record))
        say(console)
    host = "; ".join(f"{key}: {value}" for key, value in record.host.items())
    footer = f"Medians, with 95% confidence intervals. The run took {record.seconds:.0f} s. {host}"
    for line in (*caveats.notes(record), footer):
        say(console, line)
