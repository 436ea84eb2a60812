"""Input trees from the Remote Execution API's Merkle trees, read straight from a store of blobs."""

import hashlib
import os
import stat
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from cachetools import LRUCache

from spawnfs.base import limits
from spawnfs.base.errors import InputError, describe, quote, within
from spawnfs.base.paths import all_tidy, check_name
from spawnfs.base.protobufs import parse
from spawnfs.base.reapi import pb
from spawnfs.base.reapi.digests import EMPTY_HASH, HASH, Digest, blob_path, checked_digests
from spawnfs.vfs.tree import Content, Dir, Hashed, Node, Shared, Symlink

_KEPT_ENTRIES = 1_000_000
NODE_PROPERTIES = ("bazel_tool_input", "unix_mode")
"""Those that we honour. Bazel marks a worker's tools with the first, which asks for nothing."""


def check_directory(directory: pb.Directory) -> None:
    """Refuses a Directory message unless each entry has a name of its own, inside it."""
    seen: set[str] = set()
    named = (directory.files, directory.directories, directory.symlinks)
    names = [node.name for nodes in named for node in nodes]
    if not all_tidy(names) or "/" in "".join(names) or len(set(names)) < len(names):
        for name in names:
            check_name(name)
            if name in seen:
                raise InputError(f"a directory has two entries named {quote(name)}")
            seen.add(name)
    for link in directory.symlinks:
        check_link(link.name, link.target)


def check_link(name: str, target: str) -> None:
    if not 0 < len(target.encode()) <= limits.PATH_BYTES or "\0" in target:
        raise InputError(f"the link {quote(name)} cannot have the target {quote(target)}")


def check_properties(names: Iterable[str]) -> None:
    for name in names:
        if name not in NODE_PROPERTIES:
            raise InputError(f"the node property {quote(name)} is not supported; only unix_mode is")


def mode_of(node: pb.FileNode | pb.SymlinkNode | pb.Directory) -> int | None:
    """An input's `unix_mode`. Any property that a view would not show is refused."""
    if not node.HasField("node_properties"):
        return None
    given = node.node_properties
    # The mode is a field of its own, and not a property with that name.
    names = [each.name.replace("unix_mode", "unix_mode as text") for each in given.properties]
    check_properties([*names, *["mtime"] * given.HasField("mtime")])
    if not given.HasField("unix_mode"):
        return None
    mode = stat.S_IMODE(given.unix_mode.value & 0xFFFF)
    if mode > 0o777 or (isinstance(node, pb.SymlinkNode) and mode != 0o777):
        raise InputError(f"an input of this kind cannot have the unix_mode {mode:04o}")
    return mode


def input_at(tree: Dir, path: str) -> "Node | None":
    """What a tree that `MerkleTrees` gave has at a tidy path. The root is '' or '.'."""
    node: Node | None = tree
    for name in path.split("/") if path not in ("", ".") else ():
        node = node.get(name) if isinstance(node, dict) else None
    return node


class _Read(NamedTuple):
    """A Directory message that has been checked, and the digests of its entries, in order."""

    message: pb.Directory
    files: list[Digest]
    directories: list[Digest]


class _Parsed(NamedTuple):
    tree: Dir
    entries: int
    """At any depth, counting a directory once for each place where it appears."""
    depth: int


class MerkleTrees:
    """Parses each Directory once. A subtree that two trees share is one object in both.

    `elsewhere` has, by hash, the paths of the blobs that are not in `blob_dir`. It may only grow.
    """

    def __init__(
        self, blob_dir: str, elsewhere: Mapping[str, str], capacity: int = _KEPT_ENTRIES
    ) -> None:
        self._blob_dir = blob_dir
        self._elsewhere = elsewhere
        self._known = LRUCache[str, _Parsed](capacity, lambda parsed: len(parsed.tree) + 1)
        self._lock = threading.Lock()

    def _path(self, blob_hash: str) -> str:
        return self._elsewhere.get(blob_hash) or blob_path(self._blob_dir, blob_hash)

    def tree(
        self, root_hash: str, provide: Callable[[Collection[Digest]], None] | None = None
    ) -> Dir:
        """`provide` is given the blobs that new directories refer to, before any is read."""
        if not self._blob_dir.startswith("/") or not HASH.fullmatch(root_hash):
            raise InputError("a Merkle tree needs an absolute directory and a SHA-256 hash")
        with self._lock:
            ready: dict[str, _Parsed] = {}
            messages: dict[str, _Read] = {}
            level = {root_hash}
            while level:
                new = []
                for name in level - ready.keys() - messages.keys():
                    if known := self._known.get(name):
                        ready[name] = known
                    else:
                        messages[name] = _read(self._path(name), name)
                        new.append(messages[name])
                below = {digest for each in new for digest in each.directories}
                if provide is not None:
                    provide(below.union(*(each.files for each in new)))
                level = {digest.hash for digest in below}
            return self._build(root_hash, messages, ready, 0).tree

    def _build(
        self, name: str, messages: dict[str, _Read], ready: dict[str, _Parsed], at: int
    ) -> _Parsed:
        parsed = ready.get(name)
        if at + (parsed.depth if parsed else 0) > limits.PATH_DEPTH:
            raise InputError(f"the input tree is deeper than {limits.PATH_DEPTH} levels")
        if parsed is not None:
            return parsed
        (message, files, _), tree, entries, depth = messages[name], Shared(), 0, 0
        if (mode := mode_of(message)) is not None:
            tree.mode = mode
        for node, (blob_hash, size) in zip(message.files, files, strict=True):
            mode = mode_of(node)
            if not size:  # A store need not hold the empty blob.
                tree[node.name] = Content(b"", node.is_executable, mode)
            else:
                path = self._path(blob_hash)
                tree[node.name] = Hashed(path, blob_hash, node.is_executable, False, size, mode)
        for link in message.symlinks:
            mode_of(link)
            tree[link.name] = Symlink(link.target)
        for below in message.directories:
            child = self._build(below.digest.hash, messages, ready, at + 1)
            tree[below.name] = child.tree
            entries, depth = entries + child.entries, max(depth, child.depth + 1)
        if entries + len(tree) > limits.INPUTS:
            raise InputError(f"the input tree has more than {limits.INPUTS:,} entries, the limit")
        parsed = ready[name] = _Parsed(tree, entries + len(tree), depth)
        if len(tree) < self._known.maxsize:
            self._known[name] = parsed
        return parsed


def _read(path: str, blob_hash: str) -> _Read:
    if blob_hash == EMPTY_HASH:
        return _Read(pb.Directory(), [], [])
    try:
        with open(path, "rb") as file:
            data = file.read(min(os.fstat(file.fileno()).st_size, limits.MESSAGE_BYTES))
    except OSError as error:
        raise InputError(f"cannot read the directory blob {describe(error)}") from None
    if hashlib.sha256(data).hexdigest() != blob_hash:
        raise InputError(f"the directory blob {path} is corrupt")
    with within(f"the blob {blob_hash}"):
        directory = parse(pb.Directory, data)
    check_directory(directory)
    nodes = (directory.files, directory.directories)
    return _Read(directory, *(checked_digests([n.digest for n in each]) for each in nodes))
