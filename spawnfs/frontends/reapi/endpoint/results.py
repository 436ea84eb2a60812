"""The action cache: for an action that has succeeded, its result."""

import hashlib

from spawnfs.base.errors import SpawnfsError
from spawnfs.base.protobufs import parse
from spawnfs.base.reapi import pb
from spawnfs.base.reapi.digests import Digest, blob_path, checked_digest
from spawnfs.frontends.reapi.endpoint.contents import Contents


class Results:
    """Each instance name has results of its own, so a new name starts afresh."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._store = contents.store

    def _path(self, instance: str, action: Digest) -> str:
        named = hashlib.sha256(f"{instance}/{action.hash}".encode()).hexdigest()
        return blob_path(self._store.results, named if instance else action.hash)

    def put(self, instance: str, action: Digest, result: bytes) -> None:
        self._store.put(self._path(instance, action), result)

    def get(self, instance: str, action: Digest) -> pb.ActionResult | None:
        """Only a result whose blobs are all here. They are then the last to go."""
        path = self._path(instance, action)
        if not self._store.use(path):
            return None
        try:
            with open(path, "rb") as file:
                data = file.read()
            result = parse(pb.ActionResult, data)
            # An empty file, which is what a crash leaves, would parse as a success.
            if data and not self._contents.missing(self._blobs_of(result)):
                return result
        except (OSError, SpawnfsError):
            pass
        self._store.drop(path)
        return None

    def _blobs_of(self, result: pb.ActionResult) -> list[Digest]:
        named = [result.stdout_digest, result.stderr_digest]
        named += [file.digest for file in result.output_files]
        for output in result.output_directories:
            named.append(output.root_directory_digest)
            if output.tree_digest.hash:
                tree = parse(pb.Tree, self._contents.read(checked_digest(output.tree_digest)))
                for data in (tree.root, *tree.children):
                    named += [file.digest for file in parse(pb.Directory, data).files]
        return [checked_digest(digest) for digest in named if digest.hash]
