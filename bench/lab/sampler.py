"""Timing a tool as it is, and with spawnfs before it, by turns."""

import statistics
from collections.abc import Callable, Sequence
from typing import TypeAlias

from spawnfs.bench.results import stats

Pair: TypeAlias = tuple[float, float]
"""The plain tool's seconds, and ours."""


def by_turns(
    sample: Callable[[bool], float], repeats: int, prepare: Callable[[int], None] = lambda _: None
) -> list[Pair]:
    """`sample` is told whether to use spawnfs. Each goes first in every other pair."""
    pairs = []
    for turn in range(repeats):
        prepare(turn)
        step = -1 if turn % 2 else 1
        plain, ours = [sample(is_ours) for is_ours in (False, True)[::step]][::step]
        pairs.append((plain, ours))
    return pairs


def summary(
    tool: str, pairs: Sequence[Pair], figures: Sequence[float], unit: str, most: float
) -> str:
    """`figures` has one for each pair, and `most` is the target for their median."""
    plain, ours = map(statistics.median, zip(*pairs, strict=True))
    found = stats.median(figures)
    interval = " ({:.2f}-{:.2f})".format(*found.interval) if found.interval else ""
    verdict = f"target {most:.2f}{unit}: {'met' if found.value <= most else 'missed'}"
    times = f"{tool} {plain:.2f} s, spawnfs {ours:.2f} s"
    return f"{times}; {found.value:.2f}{unit}{interval}; {verdict}"
