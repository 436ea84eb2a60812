"""Where an action's blobs come from, and which of them are missing there."""

from collections.abc import Collection
from typing import Protocol

from spawnfs.base.protobufs import parse
from spawnfs.base.reapi import pb
from spawnfs.base.reapi.digests import Digest, checked_digest, checked_digests
from spawnfs.execution.remote.blobs import Blobs
from spawnfs.staging.layout import InputSet


class BlobSource(Protocol):
    directory: str
    """Holds every action's inputs, so the action must not see it."""
    socket_path: str | None
    """The server's. It writes files for whoever asks, so the action must not reach it."""

    def read(self, digest: Digest) -> bytes: ...
    def missing(self, digests: Collection[Digest]) -> Collection[Digest]: ...
    def inputs(self, root: Digest) -> InputSet: ...
    def keep(self, blobs: Blobs) -> None: ...
    def distrust(self) -> None:
        """A blob was not where it had been."""


def all_missing(action: pb.Action, source: BlobSource) -> set[Digest]:
    """So that a client can send all at once. What lies below a missing directory is not known."""
    level = {checked_digest(action.input_root_digest)}
    files = {checked_digest(action.command_digest)}
    lacking, seen = set[Digest](), set[Digest]()
    while level:
        seen |= level
        lacking.update(source.missing(level))
        found = [parse(pb.Directory, source.read(digest)) for digest in level - lacking]
        files.update(checked_digests(node.digest for each in found for node in each.files))
        level = {*checked_digests(n.digest for each in found for n in each.directories)} - seen
    return lacking.union(source.missing(files))
