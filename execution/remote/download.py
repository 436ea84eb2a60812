"""Turning an ActionResult into files, trusting none of its paths."""

import os
import shutil
from collections.abc import Collection
from typing import NamedTuple

from spawnfs.base import limits
from spawnfs.base.errors import InputError, quote
from spawnfs.base.paths import ancestors
from spawnfs.base.protobufs import parse
from spawnfs.base.reapi import pb
from spawnfs.base.reapi.digests import Digest, checked_digest, digest_of
from spawnfs.daemon.merkle import check_directory, check_link
from spawnfs.execution.remote.blobs import Transfer


class Modes(NamedTuple):
    """The modes with which a server's outputs land."""

    umask: int
    is_exact: bool
    """Whether the command had its inputs' modes, and that umask."""
    closed: int
    """The bits of the group and of others, where those cannot read every input."""

    def of(self, node: pb.OutputFile | pb.FileNode | pb.Directory) -> int:
        if node.node_properties.HasField("unix_mode"):
            told = node.node_properties.unix_mode.value
            if self.is_exact:
                return told & 0o7777
        else:
            told = 0o755 if isinstance(node, pb.Directory) or node.is_executable else 0o644
        # Any output may be a copy of the most private input.
        return told & 0o777 & ~(self.umask | self.closed)


def links_of(result: pb.ActionResult) -> list[pb.OutputSymlink]:
    older = [*result.output_file_symlinks, *result.output_directory_symlinks]
    return [*result.output_symlinks] or older


def paths_of(result: pb.ActionResult) -> list[str]:
    kinds = (result.output_files, result.output_directories, links_of(result))
    return [output.path for outputs in kinds for output in outputs]


def download_streams(transfer: Transfer, result: pb.ActionResult) -> tuple[bytes, bytes]:
    def stream(raw: bytes, digest: pb.Digest) -> bytes:
        if raw or not digest.size_bytes:
            return raw
        return transfer.read(checked_digest(digest), limits.CAPTURED_BYTES)

    stdout = stream(result.stdout_raw, result.stdout_digest)
    return stdout, stream(result.stderr_raw, result.stderr_digest)


def download_outputs(
    transfer: Transfer, result: pb.ActionResult, declared: Collection[str], to: str, modes: Modes
) -> None:
    """Fills the empty directory `to`, which must be thrown away after an error."""
    paths = paths_of(result)
    distinct = set(paths)
    for path in paths:
        if path not in declared:
            raise InputError(f"{quote(path)} is not a declared output")
        if not distinct.isdisjoint(ancestors(path)):
            raise InputError(f"{quote(path)} lies inside another output")
    if len(distinct) != len(paths):
        raise InputError("an output is listed twice")
    download = _Download(transfer, modes)
    for path in paths:
        os.makedirs(os.path.dirname(f"{to}/{path}"), exist_ok=True)
    for file in result.output_files:
        download.file(f"{to}/{file.path}", file)
    for link in links_of(result):
        check_link(link.path, link.target)
        os.symlink(link.target, f"{to}/{link.path}")
    for directory in result.output_directories:
        download.tree(f"{to}/{directory.path}", checked_digest(directory.tree_digest))
    download.finish()


class _Download:
    """Nothing is made under a name twice, so nothing is written through a link."""

    def __init__(self, transfer: Transfer, modes: Modes) -> None:
        self._modes = modes
        self._transfer = transfer
        self._files: dict[Digest, list[tuple[str, int]]] = {}
        self._directories: list[tuple[str, int]] = []
        self._entries = 0

    def file(self, path: str, node: pb.OutputFile | pb.FileNode) -> None:
        self._files.setdefault(checked_digest(node.digest), []).append((path, self._modes.of(node)))

    def tree(self, path: str, digest: Digest) -> None:
        tree = parse(pb.Tree, self._transfer.read(digest))
        known = {digest_of(data): data for data in (b"", *tree.children)}
        pending = [(path, tree.root, 0)]
        while pending:
            self._transfer.caller.cancel.check()
            path, data, depth = pending.pop()
            directory = parse(pb.Directory, data)
            check_directory(directory)
            self._entries += 1 + len(directory.files) + len(directory.symlinks)
            if depth > limits.PATH_DEPTH or self._entries > limits.INPUTS:
                raise InputError(
                    f"an output has over {limits.PATH_DEPTH} levels or {limits.INPUTS:,} entries"
                )
            os.mkdir(path, 0o700)
            self._directories.append((path, self._modes.of(directory)))
            for node in directory.files:
                self.file(f"{path}/{node.name}", node)
            for link in directory.symlinks:
                os.symlink(link.target, f"{path}/{link.name}")
            for below in directory.directories:
                child = known.get(checked_digest(below.digest))
                if child is None:
                    raise InputError(f"the tree {digest} lacks its directory {quote(below.name)}")
                pending.append((f"{path}/{below.name}", child, depth + 1))

    def finish(self) -> None:
        self._transfer.download(self._files, lambda digest: self._files[digest][0][0])
        for places in self._files.values():
            for path, _ in places[1:]:
                with open(places[0][0], "rb") as source, open(path, "xb") as copy:
                    shutil.copyfileobj(source, copy)
            for path, mode in places:
                os.chmod(path, mode)
        for path, mode in reversed(self._directories):
            os.chmod(path, mode)
