"""A tree that stands in for the execroot: a spawn's inputs, plus links to all else there."""

import os

from spawnfs.staging.forests.forest import Forest
from spawnfs.staging.forests.listing import Entries


def link_the_rest(forest: Forest, execroot: str) -> None:
    """Makes a mirror of `forest`."""
    outputs = tuple(f"{path}/" for path in forest.layout.outputs.all)
    made: dict[str, Entries] = {f"{path}/": {} for path in forest.layout.outputs.directories}
    made.update(forest.listing.directories)
    pending = [""]
    while pending:
        prefix = pending.pop()
        for name in _names_in(f"{execroot}/{prefix}"):
            path = prefix + name
            if f"{path}/".startswith(outputs):
                continue
            if f"{path}/" in made:
                pending.append(f"{path}/")
            elif name not in made[prefix]:
                os.symlink(f"{execroot}/{path}", f"{forest.root}/{path}")
                forest.area.entry_delay()


def _names_in(directory: str) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError:
        return []
