"""Which stager wins a comparison, in plain sentences."""

from collections.abc import Sequence

from spawnfs.bench.lab import ranking
from spawnfs.bench.lab.designs import LOCAL, OURS
from spawnfs.bench.reports.formatting import number, with_interval
from spawnfs.bench.results import stats
from spawnfs.bench.results.record import Comparison

_FAR_AHEAD = 1.5


def verdict(comparison: Comparison) -> str:
    times = {series.design: series.seconds for series in comparison.in_state("warm")}
    ranked = ranking.ranked(times)
    if not ranked:
        return "No stager ran."
    best = ranked[0]

    def against(design: str, other: str) -> str:
        return with_interval(stats.ratio(times[design], times[other]))

    text = f"{best} is the only stager that ran." if len(ranked) == 1 else _lead(times, ranked)
    contenders = ranking.contenders(times)
    if len(contenders) > 1 and (beaten := ranked[len(contenders) :]):
        text += f" Beaten: {', '.join(beaten)}."
    if OURS in ranked[2:]:
        text += f" {OURS} takes {against(OURS, best)} the time of {best}."
    if LOCAL in times:
        for design in dict.fromkeys([best, OURS if OURS in ranked else best]):
            text += f" {design} takes {against(design, LOCAL)} the time of no sandbox."
    return text


def _lead(times: ranking.Times, ranked: Sequence[str]) -> str:
    best, second = ranked[:2]
    contenders, lead = ranking.contenders(times), stats.ratio(times[second], times[best])
    faster = f"{number(lead.value)}x faster than {second}"
    if len(contenders) == 1:
        return f"{best} wins, {faster}."
    if lead.interval is None or lead.value >= _FAR_AHEAD:
        return f"{best} is ahead, {faster}, with too few samples to be sure."
    names = f"{', '.join(contenders[:-1])} and {contenders[-1]}"
    if ranking.are_level(times, contenders):
        return f"{names} are level, within {stats.LEVEL:.0%}."
    return f"{names} are too close to call."
