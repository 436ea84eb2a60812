"""Directories that several spawns of a batch declare alike, file by file.

Each is planned and sent to the daemon once, as an input set is. Unlike a set, it is still checked
against the disk for every spawn.
"""

import collections
from collections.abc import Sequence
from typing import cast

from spawnfs.staging.layout import InputSet, Repeat, Repeats
from spawnfs.vfs.tree import Dir, nest

_LOOKED_AT = 16
"""At most one entry in this many, so that trees with nothing in common cost little."""


def find_repeats(trees: Sequence[Dir], entries: int) -> Repeats:
    """Also makes the trees share each directory that it finds. `entries` is their total size."""
    found: Repeats = {}
    room, pending = entries // _LOOKED_AT, collections.deque([("", trees)])
    while pending and room > 0:
        prefix, directories = pending.popleft()
        holders = collections.defaultdict[str, list[Dir]](list)
        for directory in directories:
            room -= len(directory)
            for name in [name for name, node in directory.items() if type(node) is dict]:
                holders[name].append(directory)
        for name, parents in holders.items():
            alike = cast("list[Dir]", [parent[name] for parent in parents])
            if len(alike) == 1:
                continue
            if alike.count(first := alike[0]) < len(alike):
                pending.append((f"{prefix}{name}/", alike))
                continue
            here = found
            for above in prefix.split("/")[:-1]:
                here = cast("Repeats", here.setdefault(above, {}))
            here[name] = Repeat(first, InputSet(nest(prefix + name, first), is_watched=False))
            for parent in parents:
                parent[name] = first
    return found
