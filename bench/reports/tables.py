"""What each table holds. The terminal and the page draw these, each in its own way."""

import statistics
from collections.abc import Collection, Sequence
from typing import NamedTuple

from spawnfs.bench.lab.designs import OURS
from spawnfs.bench.reports.break_even import BreakEvenMap
from spawnfs.bench.reports.formatting import (
    count,
    imitating,
    milliseconds,
    number,
    percent,
    with_interval,
)
from spawnfs.bench.results import stats
from spawnfs.bench.results.record import PHASES, Comparison, RunRecord, Series, TargetResult

TOTALS = ("ms per spawn", "ms", "ratio", "CPU ms", "samples x spawns", "samples")
DAEMON = ("daemon CPU ms", "daemon MB", "requests")
_MOST_OF_A_ROLE = 4


class Table(NamedTuple):
    rows: list[dict[str, str]]
    """Each row's cells, by the headings of their columns."""
    labels: int = 1
    """How many of the first columns name the row. The others hold figures."""

    @property
    def columns(self) -> list[str]:
        """Those that have something in them."""
        headings = dict.fromkeys(heading for row in self.rows for heading in row)
        return [each for each in headings if any(row.get(each) for row in self.rows)]

    def only(self, headings: Collection[str]) -> "Table":
        """The labels and these columns, in the rows that have something there."""
        kept = {*self.columns[: self.labels], *headings}
        rows = [row for row in self.rows if any(map(row.get, headings))]
        return Table([{h: row[h] for h in row if h in kept} for row in rows], self.labels)


class Section(NamedTuple):
    title: str
    table: Table
    lines: Sequence[str]
    """What the table shows, in sentences."""


def subtitle(comparison: Comparison) -> str:
    jobs = f", {comparison.jobs} jobs" * (comparison.jobs > 1)
    return comparison.title + jobs + imitating(comparison.delays)


def heading(comparison: Comparison) -> str:
    return f"{comparison.workload}: {subtitle(comparison)}"


def reference(comparison: Comparison, series: Series) -> Series:
    """What `series` is divided by."""
    chosen = comparison.find(comparison.baseline or OURS, series.state)
    return chosen or comparison.in_state(series.state)[0]


def timings(comparison: Comparison) -> Table:
    """A row for each series, with the columns of TOTALS, PHASES and DAEMON."""
    return Table([_timing(comparison, series) for series in comparison.series], labels=2)


def _timing(comparison: Comparison, series: Series) -> dict[str, str]:
    times, against = series.seconds, reference(comparison, series)
    time = with_interval(stats.typical(times), "", milliseconds)
    memory, requests = series.daemon_memory_bytes, series.requests
    is_suite = comparison.baseline is not None  # Its samples are not divided into spawns.
    return {
        "design": series.design,
        "state": series.state,
        "ms" if is_suite else "ms per spawn": time,
        "ratio": "1" if series is against else with_interval(stats.ratio(times, against.seconds)),
        "CPU ms": milliseconds(series.cpu_seconds),
        "samples": str(len(times)) if is_suite else "",
        "samples x spawns": "" if is_suite else f"{len(times)} x {series.spawns}",
        **{phase: milliseconds(series.phases.get(phase)) for phase in PHASES},
        "daemon CPU ms": milliseconds(series.daemon_cpu_seconds),
        "daemon MB": "" if memory is None else f"{memory / 1e6:.0f}",
        "requests": "" if requests is None else f"{requests:,.0f}",
    }


def requests(comparison: Comparison) -> Table:
    """A design that writes may use twenty operations, so they share one cell, which can wrap."""
    return Table(
        [
            {"design": s.design, "state": s.state, "FUSE requests per spawn": by_operation(s)}
            for s in comparison.series
            if s.requests_by_operation
        ],
        labels=3,
    )


def by_operation(series: Series) -> str:
    return ", ".join(f"{count(n)} {op}" for op, n in series.requests_by_operation.items())


def shares(comparison: Comparison) -> Table:
    """Our processes' shares of the processor time, with a column for each role."""
    known = [series for series in comparison.series if series.busiest_shares]
    roles = dict.fromkeys(role for series in known for role in series.process_shares)
    return Table([_shares(series, roles) for series in known], labels=2)


def _shares(series: Series, roles: Collection[str]) -> dict[str, str]:
    row = {"design": series.design, "state": series.state}
    for role in roles:
        each = series.process_shares.get(role, [])
        more = len(each) - _MOST_OF_A_ROLE
        listed = ", ".join(f"{percent(share)}%" for share in each[:_MOST_OF_A_ROLE])
        row[role] = listed + f" and {more} more" * (more > 0)
    row["busiest"] = with_interval(stats.typical(series.busiest_shares), "%", percent)
    row["saturates at"] = f"-j{series.saturating_jobs:.0f}" if series.saturating_jobs else ""
    return row


def metrics(comparison: Comparison) -> Table:
    """What a suite measured besides time: a row for each metric, and a column for each design."""
    rows: dict[str, dict[str, str]] = {}
    for series in comparison.series:
        for name, values in series.metrics.items():
            row = rows.setdefault(name, {"median of": name})
            row[series.design] = number(statistics.median(values))
    return Table(list(rows.values()))


def break_even(found: BreakEvenMap) -> Table:
    rows = []
    for fraction, row in found.rows.items():
        cells = {f"{n:,} inputs": with_interval(row[n]) if n in row else "" for n in found.counts}
        rows.append({"read": f"{fraction:.0%}", **cells, "break-even": found.break_even(fraction)})
    return Table(rows)


def targets(record: RunRecord) -> Table:
    return Table([_target(result) for result in record.targets], labels=2)


def _target(result: TargetResult) -> dict[str, str]:
    measured = result.measured
    is_noise = measured and len({result.holds_at(end) for end in measured.interval or ()}) == 2
    return {
        "workload": result.workload,
        "claim": result.claim,
        "measured": with_interval(measured, result.unit) if measured else "",
        "target": f"{result.bound} {result.target:g}{result.unit}",
        "result": result.status + ", within noise" * bool(is_noise),
    }
