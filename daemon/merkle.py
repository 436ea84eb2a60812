"""Input trees from the Remote Execution API's Merkle trees, read straight from a store of blobs."""

import collections
import hashlib
import os
import re
import stat
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import NamedTuple, cast

from spawnfs.base import limits
from spawnfs.base.errors import InputError, describe, quote, within
from spawnfs.base.paths import all_tidy, check_name
from spawnfs.base.protobufs import parse
from spawnfs.base.reapi import tree_pb
from spawnfs.vfs.tree import Content, Dir, Hashed, Node, Shared, Symlink

EMPTY_HASH = hashlib.sha256().hexdigest()
_HASH = re.compile("[0-9a-f]{64}")
_HEX = re.compile("[0-9a-f]*")
_KEPT_ENTRIES = 1_000_000
NODE_PROPERTIES = ("bazel_tool_input", "unix_mode")
"""Those that we honour. Bazel marks a worker's tools with the first, which asks for nothing."""


class Digest(NamedTuple):
    hash: str
    size: int

    def __str__(self) -> str:
        return f"{self.hash}/{self.size}"


_digest_from_pair = cast("Callable[[tuple[str, int]], Digest]", partial(tuple.__new__, Digest))


def checked_digest(message: tree_pb.Digest) -> Digest:
    """A hash becomes part of a path, so nothing else may pass for one."""
    digest = Digest(message.hash, message.size_bytes)
    possible = digest.size >= 0 and (digest.size == 0) == (digest.hash == EMPTY_HASH)
    if not (possible and _HASH.fullmatch(digest.hash)):
        raise InputError(f"{quote(str(digest))} is not a SHA-256 digest")
    return digest


def checked_digests(messages: Iterable[tree_pb.Digest]) -> list[Digest]:
    """As `checked_digest`, in half the time."""
    pairs = [(each.hash, each.size_bytes) for each in messages]
    hashes = [h for h, n in pairs if len(h) == 64 and n >= 0 and (n == 0) == (h == EMPTY_HASH)]
    if len(hashes) < len(pairs) or not _HEX.fullmatch("".join(hashes)):
        for name, size in pairs:
            checked_digest(tree_pb.Digest(hash=name, size_bytes=size))
    return list(map(_digest_from_pair, pairs))


def blob_path(blob_dir: str, blob_hash: str) -> str:
    return f"{blob_dir}/{blob_hash[:2]}/{blob_hash[2:]}"


def check_directory(directory: tree_pb.Directory) -> None:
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


def mode_of(node: tree_pb.FileNode | tree_pb.SymlinkNode | tree_pb.Directory) -> int | None:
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
    if mode > 0o777 or (isinstance(node, tree_pb.SymlinkNode) and mode != 0o777):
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

    message: tree_pb.Directory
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
        self._capacity = capacity
        self._known: collections.OrderedDict[str, _Parsed] = collections.OrderedDict()
        self._held = 0
        self._lock = threading.Lock()

    def _path(self, blob_hash: str) -> str:
        return self._elsewhere.get(blob_hash) or blob_path(self._blob_dir, blob_hash)

    def tree(
        self, root_hash: str, provide: Callable[[Collection[Digest]], None] | None = None
    ) -> Dir:
        """`provide` is given the blobs that new directories refer to, before any is read."""
        if not self._blob_dir.startswith("/") or not _HASH.fullmatch(root_hash):
            raise InputError("a Merkle tree needs an absolute directory and a SHA-256 hash")
        with self._lock:
            ready: dict[str, _Parsed] = {}
            messages: dict[str, _Read] = {}
            level = {root_hash}
            while level:
                new = []
                for name in level - ready.keys() - messages.keys():
                    if known := self._known.get(name):
                        self._known.move_to_end(name)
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
        self._known[name] = parsed
        self._held += len(tree) + 1
        while self._held > self._capacity:
            self._held -= len(self._known.popitem(last=False)[1].tree) + 1
        return parsed


def _read(path: str, blob_hash: str) -> _Read:
    if blob_hash == EMPTY_HASH:
        return _Read(tree_pb.Directory(), [], [])
    try:
        with open(path, "rb") as file:
            data = file.read(min(os.fstat(file.fileno()).st_size, limits.MESSAGE_BYTES))
    except OSError as error:
        raise InputError(f"cannot read the directory blob {describe(error)}") from None
    if hashlib.sha256(data).hexdigest() != blob_hash:
        raise InputError(f"the directory blob {path} is corrupt")
    with within(f"the blob {blob_hash}"):
        directory = parse(tree_pb.Directory, data)
    check_directory(directory)
    nodes = (directory.files, directory.directories)
    return _Read(directory, *(checked_digests([n.digest for n in each]) for each in nodes))
