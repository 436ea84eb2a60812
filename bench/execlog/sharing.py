"""Finding the inputs that spawns have in common.

Bazel's sets nest and number in the thousands; a spawn file's are flat, and each costs a merge. So
groups of inputs that exactly the same spawns read are joined, and the large ones become input sets.
"""

import collections
import itertools
from collections.abc import Iterable, Sequence
from typing import TypeVar

from spawnfs.bench.execlog.model import Entry, Log

_SMALLEST = 2
_MOST_PER_SPAWN = 32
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
    classes, members = _classes(log.groups), dict[int, list[Entry]]()
    for entry, each in classes.items():
        members.setdefault(each, []).append(entry)
    index = {each: number for number, each in enumerate(members)}
    parts = [{index[classes[entry]] for entry in group} for group in log.groups]
    log.groups = list(members.values())
    for spawn in log.spawns:
        spawn.inputs = sorted({part for group in spawn.inputs for part in parts[group]})


def shared_sets(readers: Sequence[Sequence[int]], sizes: Sequence[int]) -> dict[int, int]:
    """The number of the input set for each group that belongs in one.

    `readers` has the groups of each spawn, and `sizes` the number of inputs in each group.
    """
    classes = _classes(readers)
    size = collections.Counter[int]()
    for group, each in classes.items():
        size[each] += sizes[group]
    read = [{classes[group] for group in groups} for groups in readers]
    users = collections.Counter(itertools.chain.from_iterable(read))
    kept = {each for each, count in users.items() if count > 1 and size[each] >= _SMALLEST}
    for mine in read:
        by_saving = sorted(mine & kept, key=lambda each: (-size[each] * users[each], each))
        kept.difference_update(by_saving[_MOST_PER_SPAWN:])
    numbers = {each: number for number, each in enumerate(sorted(kept), 1)}
    return {group: numbers[each] for group, each in classes.items() if each in kept}
