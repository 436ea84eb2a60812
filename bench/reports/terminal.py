"""A record as tables for the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from spawnfs.bench.reports import caveats, tables
from spawnfs.bench.reports.verdict import caveats, maps, verdict
from spawnfs.bench.results.record import PHASES, Comparison, Record, printable

_WIDE = 180
_STYLES = {"met": "green", "missed": "red"}


def terminal() -> Console:
    """A pipe has no width to fit."""
    console = Console(highlight=False)
    return console if console.is_terminal else Console(highlight=False, width=_WIDE)


def _text(text: str, style: str = "") -> Text:
    """Names are never markup."""
    return Text(printable(text), style)


def _table(columns: Sequence[str], left: int = 1) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for index, column in enumerate(columns):
        table.add_column(column, justify="left" if index < left else "right", overflow="fold")
    return table


def show(record: Record, console: Console) -> None:
    for warning in caveats.warnings(record):
        console.print(_text(f"Warning: {warning}", "yellow"), end="\n\n", soft_wrap=True)
    for comparison in record.workloads:
        show_comparison(comparison, console)
    for each in maps(record.sweep):
        console.print(_text(f"sweep: times faster that {each.design} is than {each.other}", "bold"))
        table = _table(["read", *(f"{count:,} inputs" for count in each.counts), "break-even"])
        for fraction, row in each.rows.items():
            ratios = [tables.with_interval(row[n]) if n in row else "" for n in each.counts]
            table.add_row(f"{fraction:.0%}", *ratios, each.break_even(fraction))
        console.print(table, "")
    if record.targets:
        table = _table(tables.TARGET_COLUMNS, left=2)
        for outcome in record.targets:
            *cells, status = tables.target_cells(outcome)
            table.add_row(*map(_text, cells), _text(status, _STYLES.get(outcome.status, "")))
        console.print(_text("Targets", "bold"), table, "")
    host = "; ".join(f"{key}: {value}" for key, value in record.host.items())
    footer = f"Medians, with 95% confidence intervals. The run took {record.seconds:.0f} s. {host}"
    for line in (*caveats(record), footer):
        console.print(_text(line), soft_wrap=True)


def show_comparison(comparison: Comparison, console: Console) -> None:
    jobs = f", {comparison.jobs} jobs" if comparison.jobs > 1 else ""
    console.print(_text(f"{comparison.workload}: {comparison.title}{jobs}", "bold"))
    totals = [*tables.COLUMNS[:1], "state", *tables.COLUMNS[1:]]
    details = [*PHASES, *tables.DAEMON_COLUMNS]
    rows = [
        (
            [series.design, state, *tables.cells(series, tables.reference(group))[1:]],
            [tables.milliseconds(series.phases.get(phase)) for phase in PHASES]
            + tables.daemon_cells(series),
        )
        for state, group in tables.states(comparison)
        for series in group
    ]
    if console.width >= _WIDE:
        parts = [([*totals, *details], [[*total, *detail] for total, detail in rows])]
    else:
        parts = [
            (totals, [total for total, _ in rows]),
            (totals[:2] + details[:-3], [total[:2] + detail[:-3] for total, detail in rows]),
            (totals[:2] + details[-3:], [t[:2] + d[-3:] for t, d in rows if any(d[-3:])]),
        ]
    for columns, lines in filter(lambda part: part[1], parts):
        table = _table(columns, left=2)
        for line in lines:
            table.add_row(*map(_text, line), style="dim" if line[1] == "cold" else "")
        console.print(table)
    console.print(_text(verdict(comparison)), end="\n\n", soft_wrap=True)
