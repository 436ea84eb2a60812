"""Estimating, from a sample of its names, how well a slot suits a new view."""

import itertools

from spawnfs.vfs.cached.directory import SlotDirectory
from spawnfs.vfs.tree import BASE, EMPTY, Dir, Shared


def overlap(directory: SlotDirectory, entries: Dir, width: int) -> tuple[float, float]:
    """How many cached names would stay, and how many go. It looks at `width` of those here."""
    old, children = directory.folder.entries, directory.children
    if not children or (entries is old and type(entries) is Shared and directory.weight):
        return directory.weight, 0
    same_disk = entries.get(BASE) == old.get(BASE)
    sample = list(itertools.islice(children, 0, None, max(1, len(children) // width)))
    kept = lost = 0.0
    for name in sample:
        child, node = children[name], entries.get(name)
        stays = (node is old.get(name) or isinstance(node, dict) or node == old.get(name)) and (
            node is not None or same_disk
        )
        below = (0.0, 0.0)
        if isinstance(child, SlotDirectory):
            below = overlap(child, node if isinstance(node, dict) else EMPTY, max(1, width // 4))
        if stays:
            kept, lost = kept + 1 + below[0], lost + below[1]
        else:
            lost += 1 + sum(below)
    scale = len(children) / len(sample)
    return kept * scale, lost * scale
