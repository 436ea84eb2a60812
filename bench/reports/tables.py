"""How figures are written, and which design they are measured against, in every kind of report."""

from collections.abc import Sequence

from spawnfs.bench.results import stats
from spawnfs.bench.results.record import Comparison, Estimate, Outcome, Series, State

OURS = "fuse-cached"


def number(value: float) -> str:
    size = abs(value)
    return f"{value:,.0f}" if size >= 100 else f"{value:.1f}" if size >= 10 else f"{value:.2f}"


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1000:,.0f}" if seconds >= 0.01 else f"{seconds * 1000:.1f}"


def with_interval(estimate: Estimate, unit: str = "x") -> str:
    ends = estimate.interval
    return f"{number(estimate.value)}{unit}" + (
        f" ({number(ends[0])}-{number(ends[1])})" if ends else ""
    )


def time_of(series: Series) -> str:
    estimate = stats.duration(series.seconds)
    ends = estimate.interval
    return milliseconds(estimate.value) + (
        f" ({milliseconds(ends[0])}-{milliseconds(ends[1])})" if ends else ""
    )


def reference(series: Sequence[Series]) -> Series:
    """What the others are divided by."""
    return next((each for each in series if each.design == OURS), series[0])


COLUMNS = ("design", "ms per spawn", "ratio", "CPU ms", "samples x spawns")
DAEMON_COLUMNS = ("daemon CPU ms", "daemon MB", "requests")


def cells(series: Series, against: Series) -> list[str]:
    ratio = (
        "1" if series is against else with_interval(stats.ratio(series.seconds, against.seconds))
    )
    count = f"{len(series.seconds)} x {series.spawns}"
    return [series.design, time_of(series), ratio, milliseconds(series.cpu_seconds), count]


def daemon_cells(series: Series) -> list[str]:
    memory, requests = series.daemon_memory_bytes, series.requests
    return [
        milliseconds(series.daemon_cpu_seconds),
        "" if memory is None else f"{memory / 1e6:.0f}",
        "" if requests is None else f"{requests:,.0f}",
    ]


def states(comparison: Comparison) -> list[tuple[State, list[Series]]]:
    both: tuple[State, ...] = ("warm", "cold")
    return [(state, series) for state in both if (series := comparison.in_state(state))]


TARGET_COLUMNS = ("workload", "claim", "measured", "target", "result")


def target_cells(outcome: Outcome) -> list[str]:
    measured, status = outcome.measured, outcome.status
    if measured and len({outcome.holds_at(end) for end in measured.interval or ()}) == 2:
        status += ", within noise"
    return [
        outcome.workload,
        outcome.claim,
        with_interval(measured, outcome.unit) if measured else "",
        f"{outcome.bound} {outcome.target:g}{outcome.unit}",
        status,
    ]
