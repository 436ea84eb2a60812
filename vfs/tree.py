"""Input trees: what a view shows, as plain nested dictionaries.

A tree can hold millions of inputs, so the common input costs no object of its own: a `str` is an
absolute backing path, to a file or a directory, whichever it turns out to be. Trees are never
changed once built, so merging shares subtrees and `is` tells that two of them are equal.
"""

import os
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from msgspec import Struct

from spawnfs.base.errors import InputError


class Source(Struct, frozen=True, gc=False, array_like=True, forbid_unknown_fields=True):
    """An input that needs more than a path to describe it."""


class File(Source, frozen=True, tag="file"):
    """A regular file. A digest names its contents; `executable` overrides its mode."""

    path: str
    digest: str | None = None
    executable: bool | None = None
    writable: bool = False


class Hashed(File, frozen=True, tag="hashed"):
    """A file of a Merkle tree. It is served only if it has this size, and `digest` as SHA-256."""

    size: int = 0
    mode: int | None = None
    """The permission bits that the tree states. Those of the store's file mean nothing."""


class Tree(Source, frozen=True, tag="tree"):
    """The directory on disk that shows through a directory's own entries. Lives under `BASE`."""

    path: str
    writable: bool = False
    shared: bool = False
    """Part of an input set, so checked once per batch."""


class Symlink(Source, frozen=True, tag="symlink"):
    target: str


class Content(Source, frozen=True, tag="content"):
    data: bytes
    executable: bool = False
    mode: int | None = None
    """Only for a Merkle tree's empty file, as in `Hashed`."""


class Absent(Source, frozen=True, tag="absent"):
    """Hides whatever else maps this path. An output's path is absent, so that it starts fresh."""


class Shown(Source, frozen=True, tag="shown"):
    """Undoes an Absent, so that whatever a tree input has at this path shows after all."""


Node: TypeAlias = "str | File | Tree | Symlink | Content | Absent | Shown | Dir"
Dir: TypeAlias = dict[str, Node]

BASE = "."
ABSENT = Absent()
SHOWN = Shown()


class Shared(dict[str, Node]):
    """A directory of an input set: the same object in every spawn that uses the set."""

    __slots__ = ("__weakref__", "mode")
    mode: int
    """Set only where a Merkle tree states the directory's permission bits."""


class Mixed(dict[str, Node]):
    """A directory that input sets and a spawn's own inputs both add to."""

    __slots__ = ("mode", "own")
    mode: int
    own: set[str]


EMPTY = Shared()


def is_from_set(entries: Dir, name: str) -> bool:
    return type(entries) is Shared or (type(entries) is Mixed and name not in entries.own)


def _own_names(entries: Dir) -> Iterable[str]:
    return entries.own if type(entries) is Mixed else () if type(entries) is Shared else entries


def backing_path(node: Node) -> str | None:
    if isinstance(node, str):
        return node
    return node.path if isinstance(node, File | Tree) else None


def merge(first: Dir, second: Dir, *, probe: bool = False, prefix: str = "") -> Dir:
    """Both trees in one, copying only the directories that they have in common.

    With `probe`, a path that has to be a directory is checked on disk; without it, the mistake
    shows when the view is used.
    """
    if not first or not second or first is second:
        return first or second
    large, small = (first, second) if len(first) >= len(second) else (second, first)
    merged = dict(large) if type(first) is type(second) is dict else Mixed(large)
    merged.update(small)
    if isinstance(merged, Mixed):
        merged.own = {*_own_names(first), *_own_names(second)}
        if mode := getattr(first, "mode", None) or getattr(second, "mode", None):
            merged.mode = mode
    for name in small.keys() & large.keys():
        nodes = [first[name], second[name]]
        for index, entries in enumerate((first, second)):
            node = nodes[index]
            # A set's path that proves to be a directory is still checked once per batch.
            if (
                type(node) is str
                and isinstance(nodes[1 - index], dict)
                and is_from_set(entries, name)
            ):
                as_directory(node, prefix + name, probe=probe)
                nodes[index] = Shared({BASE: Tree(node, shared=True)})
        merged[name] = combine(nodes[0], nodes[1], prefix + name, probe=probe)
    return merged


def combine(first: Node, second: Node, where: str, *, probe: bool) -> Node:
    """What one view path shows when two inputs map it."""
    if isinstance(first, Absent) or isinstance(second, Absent):
        return SHOWN if SHOWN in (first, second) else ABSENT
    if isinstance(first, dict) or isinstance(second, dict):
        first, second = (as_directory(node, where, probe=probe) for node in (first, second))
        return merge(first, second, probe=probe, prefix=f"{where}/")
    if first == second:
        return first
    path = backing_path(first)
    if path is not None and path == backing_path(second):
        if isinstance(first, str) or isinstance(second, str):
            return second if isinstance(first, str) else first
        if isinstance(first, Tree) and isinstance(second, Tree):
            return Tree(path, first.writable and second.writable)
    raise InputError(
        f"two sources for {where.removesuffix('/' + BASE)!r}: {label(first)} and {label(second)}"
    )


def as_directory(node: Node, where: str, *, probe: bool) -> Dir:
    """`node`, now that another path lies inside it."""
    if isinstance(node, dict):
        return node
    if isinstance(node, str) and not (probe and os.path.isfile(node)):
        return {BASE: Tree(node)}
    raise InputError(f"two sources for {where!r}: {label(node)}, and a directory for what is in it")


def label(node: Node) -> str:
    if isinstance(node, Symlink):
        return f"a link to {node.target!r}"
    if isinstance(node, Content):
        return "inline content" if node.data else "an empty file"
    return repr(backing_path(node))


def directories(tree: Dir) -> Iterator[tuple[str, Dir]]:
    """Each directory with its prefix ('' or 'a/b/'), parents first."""
    pending = [("", tree)]
    while pending:
        prefix, entries = pending.pop()
        yield prefix, entries
        pending += [(f"{prefix}{n}/", v) for n, v in entries.items() if isinstance(v, dict)]


def backing_paths(tree: Dir) -> list[str]:
    paths: list[str] = []
    level = [tree]
    while level:
        nodes = [node for entries in level for node in entries.values()]
        plain = [node for node in nodes if type(node) is str]
        paths += plain
        if len(plain) == len(nodes):
            break
        level = [node for node in nodes if isinstance(node, dict)]
        if len(plain) + len(level) < len(nodes):
            paths += [node.path for node in nodes if isinstance(node, File | Tree)]
    return paths


def leaves(tree: Dir) -> Iterator[tuple[str, Node]]:
    """Each input with its view path. A tree input has the path of its directory ('' for root)."""
    for at, entries in directories(tree):
        for name, node in entries.items():
            if not isinstance(node, dict):
                yield (at[:-1] if name == BASE else at + name), node


def nest(path: str, node: Node) -> Dir:
    """A tree that holds `node` at `path` and nothing else."""
    first, *rest = path.split("/")
    for name in reversed(rest):
        node = {name: node}
    return {first: node}


def without(tree: Dir, path: str) -> Dir:
    """`tree` with nothing declared at `path`."""
    name, _, rest = path.partition("/")
    below = tree.get(name)
    if rest:
        return {**tree, name: without(below, rest)} if isinstance(below, dict) else tree
    return {key: node for key, node in tree.items() if key != name}


def check_merge(large: Dir, small: Dir, prefix: str = "") -> None:
    """Raises what `merge` would with `probe`, at a cost that follows only the size of `small`."""
    for name in small.keys() & large.keys():
        first, second, where = large[name], small[name], prefix + name
        if isinstance(first, Absent) or isinstance(second, Absent):
            continue
        if isinstance(first, dict) or isinstance(second, dict):
            first, second = (as_directory(node, where, probe=True) for node in (first, second))
            check_merge(first, second, f"{where}/")
        else:
            combine(first, second, where, probe=True)


class TreeBuilder:
    """Collects tidy view paths and their nodes into `tree`."""

    def __init__(self) -> None:
        self.tree: Dir = {}
        self._directories = {"": self.tree}

    def add(self, inputs: Iterable[tuple[str, Node]]) -> None:
        known = self._directories
        for path, node in inputs:
            parent, _, name = path.rpartition("/")
            if not name or type(node) is Tree or path in known:
                entries, name = self.directory(path), BASE
                if not isinstance(node, Tree):
                    node = as_directory(node, path or BASE, probe=True)[BASE]
            else:
                entries = known.get(parent) or self.directory(parent)
            if entries.setdefault(name, node) is not node:
                entries[name] = combine(entries[name], node, path or BASE, probe=True)

    def directory(self, path: str) -> Dir:
        entries = self._directories.get(path)
        if entries is None:
            above, _, name = path.rpartition("/")
            parent = self.directory(above)
            entries = as_directory(parent.get(name, {}), path, probe=True)
            parent[name] = self._directories[path] = entries
        return entries
