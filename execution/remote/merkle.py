"""Building Merkle trees: of a spawn's inputs for the client, and of outputs for the runner."""

import hashlib
import os
import threading
import time
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any

from spawnfs.daemon.merkle import Digest
from spawnfs.execution.cancel import Cancel
from spawnfs.execution.remote.blobs import Blobs
from spawnfs.execution.remote.messages import digest_field, digest_of, pb, utf8
from spawnfs.staging.layout import Layout
from spawnfs.vfs import limits
from spawnfs.vfs.backing import Resolver, Signature, is_racy, signature
from spawnfs.vfs.errors import InputError
from spawnfs.vfs.folder import BackingError, Folder, OnDisk, find, input_mode, names, open_folder
from spawnfs.vfs.tree import Symlink

_REMEMBERED_FILES = 1_000_000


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
    hasher, size = hashlib.sha256(), 0
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        while chunk := os.read(descriptor, 1 << 16):
            cancel.check()
            hasher.update(chunk)
            size += len(chunk)
    finally:
        os.close(descriptor)
    return Digest(hasher.hexdigest(), size)


class InputTrees:
    """Hashes a file once for each version, and reads an input set once for each batch."""

    def __init__(self, off_limits: frozenset[str]) -> None:
        self._off_limits = off_limits
        self._digests: dict[Signature, Digest] = {}
        self._batch: str | None = None
        self._shared: dict[tuple[int, str | None], tuple[Folder, Node]] = {}
        self._lock = threading.Lock()

    def build(self, layout: Layout, cancel: Cancel) -> Node:
        """The view as the command finds it at its start, with the directories for its outputs."""
        # One at a time, or jobs that start together would each hash the sets that they share.
        while not self._lock.acquire(timeout=0.05):
            cancel.check()
        try:
            if layout.batch is None or layout.batch != self._batch:
                self._batch, self._shared = layout.batch, {}
            if len(self._digests) > _REMEMBERED_FILES:
                self._digests = {}
            resolver = Resolver(self._off_limits)
            made: dict[str, Any] = {}
            for path in layout.directories:
                at = made
                for name in path.split("/"):
                    at = at.setdefault(name, {})
            try:
                layers = [open_folder(tree, resolver) for tree in (layout.tree, layout.seeds, made)]
            except BackingError as error:
                raise InputError(error.at("")) from None
            return self._directory("", layers, resolver, cancel)
        finally:
            self._lock.release()

    def _directory(
        self, prefix: str, layers: list[Folder], resolver: Resolver, cancel: Cancel
    ) -> Node:
        """`layers` are merged, and the first that has a name says what it is."""
        cancel.check()
        first = layers[0]
        key = (id(first.entries), first.disk) if len(layers) == 1 and first.is_shared else None
        if key is not None and key in self._shared:
            return self._shared[key][1]
        if prefix.count("/") > limits.PATH_DEPTH:
            raise InputError(f"input {prefix[:200]!r}… is too deep")
        builder, name = DirectoryBuilder(), ""
        try:
            for name in sorted({name for layer in layers for name in names(layer)}):
                found = [f for layer in layers if (f := find(layer, name, resolver)) is not None]
                if not found:
                    continue
                top = found[0]
                if isinstance(top, Folder):
                    below = [each for each in found if isinstance(each, Folder)]
                    node = self._directory(f"{prefix}{name}/", below, resolver, cancel)
                    builder.directory(name, node)
                elif isinstance(top, Symlink):
                    builder.link(name, top.target)
                elif isinstance(top, OnDisk):
                    digest = self._digest(top, cancel)
                    builder.file(name, digest, top.path, executable=input_mode(top) == 0o555)
                else:
                    builder.file(name, digest_of(top.data), top.data, executable=top.executable)
        except BackingError as error:
            raise InputError(error.at((prefix + name).rstrip("/"))) from None
        node = builder.finish()
        if key is not None:
            self._shared[key] = (first, node)  # The folder keeps its id from being reused.
        return node

    def _digest(self, file: OnDisk, cancel: Cancel) -> Digest:
        version = signature(file.status)
        digest = self._digests.get(version)
        if digest is None:
            started = time.time_ns()
            try:
                digest = hash_file(file.path, cancel)
                after = os.stat(file.path)
            except OSError as error:
                raise BackingError(file.path, error) from None
            # Not ctime, which another spawn's hard link to the file moves.
            if signature(after)[:4] != version[:4]:
                raise BackingError(file.path, "it changed while it was being read")
            if not is_racy(after.st_ctime_ns, started):
                self._digests[signature(after)] = digest
        return digest
