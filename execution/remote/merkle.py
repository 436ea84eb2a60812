"""Building Merkle trees: of a spawn's inputs for the client, and of outputs for the runner."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from spawnfs.base import limits
from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import InputError, quote
from spawnfs.base.paths import is_within_any
from spawnfs.base.reapi import pb
from spawnfs.base.reapi.digests import Digest, digest_field, digest_of
from spawnfs.base.reapi.messages import utf8
from spawnfs.execution.remote.blobs import Blobs
from spawnfs.staging.layout import Layout
from spawnfs.staging.seeds import seed_mode
from spawnfs.vfs.digests import FileDigests, sha256_at
from spawnfs.vfs.folder import PLAIN_DIRECTORY, Folder, Found, OnDisk, input_mode
from spawnfs.vfs.tree import Symlink, TreeBuilder
from spawnfs.vfs.walk import Summaries

_Moded = TypeVar("_Moded", pb.Directory, pb.FileNode, pb.OutputFile)


@dataclass(eq=False)
class Node:
    """One directory."""

    digest: Digest
    data: bytes
    files: Blobs
    children: Sequence["Node"]
    closed: int = 0
    """As in `Modes`, for the inputs below it."""

    def with_mode(self, mode: int) -> "Node":
        """For one that has none. It is the last field, so the message stays canonical."""
        if mode == PLAIN_DIRECTORY:
            return self
        data = self.data + with_mode(pb.Directory(), mode).SerializeToString()
        return replace(self, digest=digest_of(data), data=data)

    def walk(self, skip: Set[Digest] = frozenset()) -> Iterator["Node"]:
        """Each distinct directory, this one first, but for the subtrees in `skip`."""
        pending, seen = [self], set()
        while pending:
            node = pending.pop()
            if node.digest not in seen and node.digest not in skip:
                seen.add(node.digest)
                yield node
                pending += node.children


def with_mode(node: _Moded, mode: int | None) -> _Moded:
    if mode is not None:
        node.node_properties.CopyFrom(pb.NodeProperties(unix_mode=pb.Mode(value=mode)))
    return node


class DirectoryBuilder:
    """Entries must come in order of name. A `mode` is given only where modes are to travel."""

    def __init__(self, mode: int | None = None) -> None:
        self._message = with_mode(pb.Directory(), mode)
        self._files: Blobs = {}
        self._children: list[Node] = []

    def file(
        self, name: str, digest: Digest, source: bytes | str, mode: int | None, *, executable: bool
    ) -> None:
        self._files[digest] = source
        node = pb.FileNode(
            name=utf8(name, "the name"), digest=digest_field(digest), is_executable=executable
        )
        self._message.files.append(with_mode(node, mode))

    def link(self, name: str, target: str) -> None:
        self._message.symlinks.append(
            pb.SymlinkNode(name=utf8(name, "the name"), target=utf8(target, "the link"))
        )

    def directory(self, name: str, node: Node) -> None:
        self._children.append(node)
        self._message.directories.append(
            pb.DirectoryNode(name=utf8(name, "the name"), digest=digest_field(node.digest))
        )

    def finish(self) -> Node:
        data = self._message.SerializeToString()
        return Node(digest_of(data), data, self._files, self._children)


def hash_file(path: str, cancel: Cancel) -> Digest:
    return Digest(*sha256_at(path, check=cancel.check))


class InputTrees:
    """Hashes a file once for each version, and reads an input set once for each batch."""

    def __init__(self, off_limits: frozenset[str]) -> None:
        self._digests = FileDigests()
        self._nodes: Summaries[Node] = Summaries(off_limits)
        self.forget = self._nodes.forget

    def build(self, layout: Layout, cancel: Cancel, *, with_modes: bool) -> Node:
        """The view as the command finds it at its start, with the directories for its outputs."""
        made = TreeBuilder()
        for path in layout.outputs.directories:
            made.directory(path)
        node_of = partial(
            self._node_of, layout, cancel, with_modes, set(layout.outputs.directories)
        )
        layers = (layout.inputs.tree, layout.inputs.seeds, made.tree)
        root = self._nodes.of(layers, layout.inputs.batch, node_of, cancel.check)
        return root.with_mode(layout.mode_of("")) if with_modes else root

    def _node_of(
        self, layout: Layout, cancel: Cancel, with_modes: bool, made: Set[str], prefix: str,
        entries: dict[str, Found], below: dict[str, Node],
    ) -> Node:  # fmt: skip
        if prefix.count("/") > limits.PATH_DEPTH:
            raise InputError(
                f"input {quote(prefix)}: it is more than {limits.PATH_DEPTH} levels deep, the "
                "limit for remote execution"
            )
        builder, closed = DirectoryBuilder(), 0
        seeded = set(layout.outputs.all if layout.inputs.seeds else ())
        for name, found in entries.items():
            path = prefix + name
            if isinstance(found, Symlink):
                builder.link(name, found.target)
                continue
            is_seed = bool(seeded) and is_within_any(path, seeded)
            if isinstance(found, Folder):
                is_new = path in made and not (is_seed and layout.inputs.seed_at(path) is not None)
                mode, child = layout.mode_of(path) if is_new else found.mode, below[name]
                builder.directory(name, child.with_mode(mode) if with_modes else child)
                closed |= child.closed | closed_by(found.mode)
                continue
            if isinstance(found, OnDisk):
                hashed = self._digests.of_input(path, found, cancel.check)
                digest = Digest(hashed, found.status.st_size)
            else:
                digest = digest_of(found.data)
            source = found.path if isinstance(found, OnDisk) else found.data
            mode = seed_mode(found) if is_seed else input_mode(found)
            told = mode if with_modes else None
            builder.file(name, digest, source, told, executable=bool(mode & 0o111))
            closed |= closed_by(mode)
        return replace(builder.finish(), closed=closed)


def closed_by(mode: int) -> int:
    """The bits of the group and of others, where those may not read a file of this mode."""
    return (0 if mode & 0o040 else 0o070) | (0 if mode & 0o004 else 0o007)
