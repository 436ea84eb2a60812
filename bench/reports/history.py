"""The designs in the order in which they came, and what each gained or lost."""

import itertools
import statistics
from collections.abc import Sequence

from spawnfs.bench.reports import tables
from spawnfs.bench.reports.formatting import count, milliseconds, with_interval
from spawnfs.bench.results import stats
from spawnfs.bench.results.record import Comparison, Series

_PARTS = {
    "staging": ("stage",),
    "running the command": ("run",),
    "collecting outputs": ("collect",),
    "clearing up": ("cleanup", "drain"),
}
_WORTH_NAMING = 0.1
"""Of the slower design's time."""


def steps(comparison: Comparison) -> list[tuple[str, Series]]:
    found = ((step, comparison.find(design)) for design, step in comparison.steps.items())
    return [(step, series) for step, series in found if series]


def section(comparison: Comparison) -> tables.Section:
    ordered = steps(comparison)
    rows = [
        {
            "step": step,
            "design": series.design,
            "ms per spawn": with_interval(stats.typical(series.seconds), "", milliseconds),
            "requests": "" if series.requests is None else count(series.requests),
        }
        for step, series in ordered
    ]
    lines = [
        f"{step}: {_change(before, series, comparison.jobs)}{_requests(series)}"
        for (_, before), (step, series) in itertools.pairwise(ordered)
    ]
    return tables.Section(tables.heading(comparison), tables.Table(rows, labels=2), lines)


def _change(before: Series, after: Series, jobs: int) -> str:
    ratio = stats.ratio(after.seconds, before.seconds)
    slower = max(statistics.median(each.seconds) for each in (before, after))
    gap = statistics.median(b - a for a, b in zip(before.seconds, after.seconds, strict=False))
    against = f"{with_interval(ratio)} the time of the step before"
    if stats.is_tie(ratio):
        text = f"too close to call, at {against}."
    else:
        unsure = ", with too few samples to be sure" * (ratio.interval is None)
        outcome = "loses" if ratio.value > 1 else "gains"
        text = f"{outcome} {milliseconds(abs(gap))} ms a spawn, at {against}{unsure}."
    moved = []
    for part, phases in _PARTS.items():
        more = _seconds_in(phases, after, jobs) - _seconds_in(phases, before, jobs)
        if abs(more) >= _WORTH_NAMING * slower:
            moved.append(
                f"{part} takes {milliseconds(abs(more))} ms {'more' if more > 0 else 'less'}"
            )
    return f"{text} {'; '.join(moved).capitalize()}." if moved else text


def _seconds_in(phases: Sequence[str], series: Series, jobs: int) -> float:
    """Of the time per spawn. Jobs overlap, but a batch drains only once they have all ended."""
    return sum(series.phases.get(each, 0) / (1 if each == "drain" else jobs) for each in phases)


def _requests(series: Series) -> str:
    counts = tables.by_operation(series)
    return f" FUSE requests: {counts}." if counts else ""
