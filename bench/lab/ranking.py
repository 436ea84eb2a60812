"""Which stagers are still in the running, from each design's times round by round."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

from spawnfs.bench.lab.designs import LOCAL, OURS
from spawnfs.bench.lab.peers import PEERS
from spawnfs.bench.results import stats

Times: TypeAlias = Mapping[str, Sequence[float]]


def contenders(times: Times) -> list[str]:
    """The stagers that no other has beaten beyond doubt, fastest first."""
    stagers = _by_time(times)
    unbeaten = [a for a in stagers if not any(stats.is_slower(times[a], times[b]) for b in stagers)]
    return unbeaten or stagers


def ranked(times: Times) -> list[str]:
    return list(dict.fromkeys([*contenders(times), *_by_time(times)]))


def are_level(times: Times, designs: Sequence[str]) -> bool:
    return all(stats.are_level(times[a], times[b]) for a, b in itertools.combinations(designs, 2))


def worth_sampling(times: Times) -> Collection[str]:
    """The contenders and the baselines that they are set against; none once the verdict is firm."""
    running = contenders(times)
    baselines = [name for name in times if name == LOCAL or name in PEERS]
    settled = are_level(times, running) and all(
        _is_settled(times[best], times[other]) for best in running[:1] for other in baselines
    )
    return () if settled else {*running, *baselines, OURS}


def _is_settled(first: Sequence[float], second: Sequence[float]) -> bool:
    differ = stats.is_slower(first, second) or stats.is_slower(second, first)
    return differ or stats.are_level(first, second)


def _by_time(times: Times) -> list[str]:
    """The stagers, fastest first. Some stop early while the machine drifts, so each is compared,
    round by round, with a design that ran in every round."""
    longest = max(times.values(), key=len, default=())
    stagers = [name for name in times if name != LOCAL and name not in PEERS]
    return sorted(stagers, key=lambda name: stats.ratio(times[name], longest).value)
