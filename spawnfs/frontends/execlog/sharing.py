"""Finding the inputs that spawns have in common.

Bazel's sets nest and number in the thousands; a spawn file's are flat, and each costs a merge. So
groups of inputs that exactly the same spawns read are joined, and the large ones become input sets.
"""

import collections
import heapq
import itertools
from collections.abc import Iterable, Sequence
from typing import TypeVar

from spawnfs.frontends.execlog.model import Artifact, Log

_SMALLEST = 2
MOST_PER_SPAWN = 512
_T = TypeVar("_T")


def _classes(holders: Iterable[Iterable[_T]]) -> dict[_T, int]:
    """A number for each item, equal for the items that exactly the same holders have."""
    classes, fresh = dict[_T, int](), itertools.count(1)
    for items in holders:
        split: dict[int, int] = collections.defaultdict(lambda: next(fresh))
        for item in dict.fromkeys(items):
            classes[item] = split[classes.get(item, 0)]
    return classes


def separate_groups(log: Log) -> None:
    """Puts each input in just one group. A rule that flattens a set repeats its members."""
    classes, members = _classes(log.groups), dict[int, list[Artifact]]()
    for entry, each in classes.items():
        members.setdefault(each, []).append(entry)
    index = {each: number for number, each in enumerate(members)}
    parts = [{index[classes[entry]] for entry in group} for group in log.groups]
    log.groups = list(members.values())
    for spawn in log.spawns:
        spawn.inputs = sorted({part for group in spawn.inputs for part in parts[group]})


def shared_sets(
    readers: Sequence[Sequence[int]], sizes: Sequence[int]
) -> tuple[dict[int, int], list[set[int]]]:
    """The number of the input set for each group that is in one, and the sets of each spawn.

    `readers` has the groups of each spawn, and `sizes` the number of inputs in each group. A spawn
    that would have too many sets is not given its smallest, and must list their inputs itself.
    """
    classes = _classes(readers)
    size = collections.Counter[int]()
    for group, each in classes.items():
        size[each] += sizes[group]
    read = [{classes[group] for group in groups} for groups in readers]
    users = collections.Counter(itertools.chain.from_iterable(read))
    worthy = {each for each, count in users.items() if count > 1 and size[each] >= _SMALLEST}
    read = [set(heapq.nlargest(MOST_PER_SPAWN, mine & worthy, size.__getitem__)) for mine in read]
    numbers = {each: number for number, each in enumerate(sorted(set().union(*read)), 1)}
    sets = {group: numbers[each] for group, each in classes.items() if each in numbers}
    return sets, [{numbers[each] for each in mine} for mine in read]
