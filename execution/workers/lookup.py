"""Finding single inputs in a tree, as the command would, without staging a view."""

import os
from collections.abc import Iterable, Sequence

from spawnfs.base import limits
from spawnfs.base.errors import InputError, quote
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.folder import Folder, Found, OnDisk, descend
from spawnfs.vfs.tree import BASE, Dir, Node, Symlink, Tree, merge, nest


def trace(tree: Dir, path: str, resolver: Resolver) -> list[tuple[str, Found]]:
    """The links on the way to `path`, then what is there, by view path. Empty if nothing is."""
    steps: list[tuple[str, Found]] = []
    while len(steps) <= limits.LINKS:
        path = os.path.normpath(path)
        if path.partition("/")[0] in ("", ".", ".."):
            return steps
        found, reached = descend(tree, path, resolver)
        if found is None or (reached != path and not isinstance(found, Symlink)):
            return steps
        steps.append((reached, found))
        if not isinstance(found, Symlink):
            break
        path = os.path.join(os.path.dirname(reached), found.target) + path[len(reached) :]
    return steps


def find_tools(
    tree: Dir, declared: Iterable[str], argv: Sequence[str], resolver: Resolver
) -> dict[str, Found]:
    """The declared tools, and any input file that the worker's own command line names."""
    tools: dict[str, Found] = {}
    for path in declared:
        steps = trace(tree, path, resolver)
        if not steps:
            raise InputError(f"'tools': {quote(path)} is not among the inputs")
        tools.update(steps)
    for word in argv:
        steps = trace(tree, word, resolver)
        if steps and not isinstance(steps[-1][1], Folder):
            tools.update(steps)
    return tools


def tree_of(tools: dict[str, Found]) -> Dir:
    tree: Dir = {}
    for path, found in tools.items():
        node: Node
        if isinstance(found, Folder):
            node = {**found.entries, **({} if found.disk is None else {BASE: Tree(found.disk)})}
        else:
            node = found.source if isinstance(found, OnDisk) else found
        tree = merge(tree, nest(path, node))
    return tree
