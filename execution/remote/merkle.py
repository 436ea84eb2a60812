"""Building Merkle trees: of a spawn's inputs for the client, and of outputs for the runner."""

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from spawnfs.daemon.merkle import Digest
from spawnfs.execution.cancel import Cancel
from spawnfs.execution.remote.blobs import Blobs
from spawnfs.execution.remote.messages import digest_field, digest_of, pb, utf8
from spawnfs.staging.layout import Layout
from spawnfs.vfs import limits
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.digests import FileDigests, sha256_of
from spawnfs.vfs.errors import InputError, quote
from spawnfs.vfs.folder import BackingError, Folder, OnDisk, find, input_mode, names, open_root
from spawnfs.vfs.freshness import stamp
from spawnfs.vfs.tree import Symlink


@dataclass(eq=False)
class Node:
    """One directory."""

    digest: Digest
    data: bytes
    files: Blobs
    children: Sequence["Node"]

    def walk(self, skip: Set[Digest] = frozenset()) -> Iterator["Node"]:
        """Each distinct directory, this one first, but for the subtrees in `skip`."""
        pending, seen = [self], set()
        while pending:
            node = pending.pop()
            if node.digest not in seen and node.digest not in skip:
                seen.add(node.digest)
                yield node
                pending += node.children


class DirectoryBuilder:
    """Entries must come in order of name."""

    def __init__(self) -> None:
        self._message: Any = pb.Directory()
        self._files: Blobs = {}
        self._children: list[Node] = []

    def file(self, name: str, digest: Digest, source: bytes | str, *, executable: bool) -> None:
        self._files[digest] = source
        self._message.files.add(
            name=utf8(name, "the name"), digest=digest_field(digest), is_executable=executable
        )

    def link(self, name: str, target: str) -> None:
        self._message.symlinks.add(name=utf8(name, "the name"), target=utf8(target, "the link"))

    def directory(self, name: str, node: Node) -> None:
        self._children.append(node)
        self._message.directories.add(name=utf8(name, "the name"), digest=digest_field(node.digest))

    def finish(self) -> Node:
        data = self._message.SerializeToString()
        return Node(digest_of(data), data, self._files, self._children)


def hash_file(path: str, cancel: Cancel) -> Digest:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as file:
        return Digest(*sha256_of(file.fileno(), cancel.check))


@dataclass
class _SetPart:
    """A directory that input sets alone fill."""

    folder: Folder
    """Keeps the id of its entries from being reused."""
    node: Node | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    @contextlib.contextmanager
    def turn(self, cancel: Cancel) -> Iterator[None]:
        """Or jobs that start together would each hash the sets that they share."""
        while not self.lock.acquire(timeout=0.05):
            cancel.check()
        try:
            yield
        finally:
            self.lock.release()


_Parts: TypeAlias = dict[tuple[int, str | None], _SetPart]


class InputTrees:
    """Hashes a file once for each version, and reads an input set once for each batch."""

    def __init__(self, off_limits: frozenset[str]) -> None:
        self._off_limits = off_limits
        self._digests = FileDigests()
        self._batch: str | None = None
        self._parts: _Parts = {}
        self._lock = threading.Lock()

    def build(self, layout: Layout, cancel: Cancel) -> Node:
        """The view as the command finds it at its start, with the directories for its outputs."""
        with self._lock:
            if layout.batch is None or layout.batch != self._batch:
                self._batch, self._parts = layout.batch, {}
            walk = _Walk(self._parts, self._digests, Resolver(self._off_limits), cancel)
        made: dict[str, Any] = {}
        for path in layout.directories:
            at = made
            for name in path.split("/"):
                at = at.setdefault(name, {})
        trees = (layout.tree, layout.seeds, made)
        return walk.directory("", [open_root(tree, walk.resolver) for tree in trees])


@dataclass
class _Walk:
    parts: _Parts
    digests: FileDigests
    resolver: Resolver
    cancel: Cancel

    def directory(self, prefix: str, layers: list[Folder]) -> Node:
        """`layers` are merged, and the first that has a name says what it is."""
        first = layers[0]
        if len(layers) > 1 or not first.is_shared:
            return self._read(prefix, layers)
        part = self.parts.setdefault((id(first.entries), first.disk), _SetPart(first))
        with part.turn(self.cancel):
            part.node = part.node or self._read(prefix, layers)
            return part.node

    def _read(self, prefix: str, layers: list[Folder]) -> Node:
        resolver = self.resolver
        self.cancel.check()
        if prefix.count("/") > limits.PATH_DEPTH:
            raise InputError(
                f"input {quote(prefix)}: it is more than {limits.PATH_DEPTH} levels deep, the "
                "limit for remote execution"
            )
        builder, name = DirectoryBuilder(), ""
        try:
            for name in sorted({name for layer in layers for name in names(layer)}):
                found = [f for layer in layers if (f := find(layer, name, resolver)) is not None]
                if not found:
                    continue
                top = found[0]
                if isinstance(top, Folder):
                    below = [each for each in found if isinstance(each, Folder)]
                    builder.directory(name, self.directory(f"{prefix}{name}/", below))
                elif isinstance(top, Symlink):
                    builder.link(name, top.target)
                elif isinstance(top, OnDisk):
                    hashed = self.digests.get(top.path, stamp(top.status), self.cancel.check)
                    digest = Digest(hashed, top.status.st_size)
                    builder.file(name, digest, top.path, executable=input_mode(top) == 0o555)
                else:
                    builder.file(name, digest_of(top.data), top.data, executable=top.executable)
        except BackingError as error:
            raise InputError(error.at((prefix + name).rstrip("/"))) from None
        return builder.finish()
