"""Noticing the one way in which an overlay misleads a command about its own files.

`ln f o` copies the input `f` up and links to the copy. In a user namespace the overlay cannot trace
`o` back to `f`, so the two names of that one file show two inode numbers. `cp f o` then takes them
for two files, and empties both. No mount option prevents this, so the result is checked instead.
"""

import os
import sys

from spawnfs.staging.layout import Layout
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.folder import Found, OnDisk, descend
from spawnfs.vfs.tree import Content


def linked_and_written(layout: Layout, upper: str, resolver: Resolver) -> list[str]:
    """The view paths of the inputs that the command both hard-linked and changed."""
    found, pending, outputs = [], [""], set(layout.all_outputs)
    while pending:
        prefix = pending.pop()
        try:
            with os.scandir(f"{upper}/{prefix}") as listing:
                entries = [entry for entry in listing if prefix + entry.name not in outputs]
            for entry in entries:
                path = prefix + entry.name
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{path}/")
                elif _is_linked_copy(entry) and _differs(entry.path, _at(layout, path, resolver)):
                    found.append(path)
        except OSError:
            continue  # The command locked this directory, or made it too deep to hold an input.
    return found


def _is_linked_copy(entry: os.DirEntry[str]) -> bool:
    if sys.platform == "linux":
        linked = entry.is_file(follow_symlinks=False) and entry.stat().st_nlink > 1
        return linked and "user.overlay.origin" in os.listxattr(entry.path)
    else:
        return False


def _at(layout: Layout, view_path: str, resolver: Resolver) -> Found | None:
    found, reached = descend(layout.tree, view_path, resolver)
    return found if reached == view_path else None


def _differs(path: str, original: Found | None) -> bool:
    if isinstance(original, Content):
        with open(path, "rb") as file:
            return file.read(len(original.data) + 1) != original.data
    import filecmp

    return isinstance(original, OnDisk) and not filecmp.cmp(path, original.path)
