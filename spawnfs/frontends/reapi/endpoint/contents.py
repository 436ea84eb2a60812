"""Every blob that the endpoint can serve, from its store or from where it lies in a workspace."""

import contextlib
import os
import threading
from collections.abc import Callable, Collection, Sequence
from typing import BinaryIO

from spawnfs.base import limits
from spawnfs.base.errors import InputError
from spawnfs.base.reapi.digests import Digest, blob_path, digest_of
from spawnfs.base.reapi.messages import Code, StatusError, missing_blobs
from spawnfs.daemon.blob_stores import place_records
from spawnfs.daemon.merkle import MerkleTrees
from spawnfs.execution.remote.blobs import Blobs, corrupt
from spawnfs.frontends.reapi.endpoint.store import DiskStore
from spawnfs.frontends.reapi.endpoint.workspace import Workspace
from spawnfs.staging.layout import InputSet
from spawnfs.staging.removal import remove
from spawnfs.vfs.digests import FileDigests

_MOST_PLACES = 1_000_000
_LONG_LIST = 1000


class _Generation:
    """Where each workspace's blob lies, and the trees parsed with that. An edit ends it."""

    def __init__(self, store: DiskStore, places: dict[str, str]) -> None:
        self.places: dict[str, str] = {}
        self.seen: tuple[str, set[Digest]] = ("", set())
        """A client's build, and the blobs that were found in their places for it."""
        self.places_file = store.new_name()
        self.trees = MerkleTrees(store.blobs, self.places)
        self.add(places)

    def add(self, places: dict[str, str]) -> None:
        with open(self.places_file, "ab") as file:
            file.write(place_records(places))
        self.places.update(places)


class Contents:
    """Threads share one. The empty blob is always here."""

    def __init__(
        self, cache: str, limit: int, log: Callable[[str], None], off_limits: Collection[str]
    ) -> None:
        self._digests = FileDigests()
        self._off_limits = frozenset([cache, *off_limits])
        self.store = DiskStore(cache, limit, self._digests, log)
        self._generations = [_Generation(self.store, {})]
        """The current one, last, and the one before: an action may still name its places file."""
        self._lock = threading.Lock()
        # Two threads that both make many short system calls spend longer in handing the GIL to and
        # fro than in their work. Taken before any other lock but a tree's.
        self._long_list = threading.Lock()

    def workspace(self, root: str, output_base: str = "") -> Workspace:
        return Workspace(root, self._digests, self._off_limits, output_base)

    def missing(
        self,
        digests: Collection[Digest],
        workspaces: Sequence[Workspace] = (),
        invocation: str = "",
    ) -> list[Digest]:
        """Looks at each file again, so one that has changed since it was hashed is missing.

        For long lists it looks only once in an `invocation`. A view checks what it serves.
        """
        is_long = len(digests) > _LONG_LIST
        with self._long_list if is_long else contextlib.nullcontext():
            lacking = self._not_where_known(digests, invocation * is_long)
            for workspace in workspaces:
                if lacking and (found := workspace.find(lacking, invocation)):
                    with self._lock:
                        now = self._generations[-1]
                        now.add({d.hash: p for d, p in found.items() if d.hash not in now.places})
                    lacking = [digest for digest in lacking if digest not in found]
        return lacking

    def _not_where_known(self, digests: Collection[Digest], invocation: str) -> list[Digest]:
        now, of_path, find = self._generations[-1], self._digests.of_path, self.store.find
        if invocation and now.seen[0] != invocation:
            now.seen = (invocation, set())
        places, seen = now.places, now.seen[1] if invocation else set()
        lacking, moved = [], set()
        for digest in [each for each in digests if each not in seen]:
            if (path := places.get(digest.hash)) is not None:
                if of_path(path) == digest:
                    seen.add(digest)
                    continue
                moved.add(digest.hash)
            if digest.size and find(digest) is None:
                lacking.append(digest)
        if moved or len(places) > _MOST_PLACES:
            self._begin_generation(moved if len(places) <= _MOST_PLACES else None)
        return lacking

    def _begin_generation(self, moved: Collection[str] | None) -> None:
        """With None, any blob may have moved."""
        with self._lock:
            *past, last = self._generations
            places = last.places.items()
            kept = {} if moved is None else {name: p for name, p in places if name not in moved}
            self._generations = [last, _Generation(self.store, kept)]
        for generation in past:
            remove(generation.places_file)

    def distrust(self) -> None:
        """The next tree is built anew, with a look at each of its blobs."""
        self._begin_generation(None)

    def forget_digests(self) -> None:
        """Has each file hashed again. A disk can damage one and leave its stamp as it was."""
        self._digests.forget()

    def inputs(self, root: Digest, workspaces: Sequence[Workspace], invocation: str) -> InputSet:
        def provide(digests: Collection[Digest]) -> None:
            # The client has just asked about those in a workspace, and the daemon checks them too.
            places = self._generations[-1].places
            unplaced = [digest for digest in digests if digest.hash not in places]
            if lacking := self.missing(unplaced, workspaces, invocation):
                raise missing_blobs(lacking)

        while True:
            provide([root])
            generation = self._generations[-1]
            try:
                tree = generation.trees.tree(root.hash, provide)
            except InputError:
                if generation is self._generations[-1]:
                    raise
            if generation is self._generations[-1]:
                return InputSet(tree, (self.store.blobs, root.hash, generation.places_file))

    def open(self, digest: Digest) -> BinaryIO:
        """The caller must still check what it reads: a workspace's file can change at any time."""
        was_stored = self.store.has_file_for(digest)
        if not self.missing([digest]):
            path = self._generations[-1].places.get(
                digest.hash, blob_path(self.store.blobs, digest.hash)
            )
            with contextlib.suppress(FileNotFoundError):
                return open(path if digest.size else os.devnull, "rb", 0)
        lost = ", as its file was damaged" if was_stored else ""
        raise StatusError(Code.NOT_FOUND, f"the blob {digest} is not in the store{lost}")

    def spoilt(self, digest: Digest, file: BinaryIO) -> StatusError:
        """The error for a file that `open` gave, whose bytes were not the blob's."""
        self.forget_digests()
        self.missing([digest])
        return corrupt(digest, file.name)

    def read(self, digest: Digest) -> bytes:
        if digest.size > limits.MESSAGE_BYTES:
            raise InputError(f"the blob {digest} is too large to be a message")
        with self.open(digest) as file:
            data = file.read(digest.size)
        if digest_of(data) != digest:
            raise self.spoilt(digest, file)
        return data

    def require(self, digest: Digest) -> bytes:
        """Like `read`, for a blob that the client can send again."""
        try:
            return self.read(digest)
        except StatusError:
            raise missing_blobs([digest]) from None

    def keep(self, blobs: Blobs, *, move: bool) -> None:
        """In the store even if a workspace has them too, since a result outlasts an edit."""
        self.store.require_room(sum(digest.size for digest in blobs), "what the action made")
        for digest, source in blobs.items():
            if not digest.size or self.store.find(digest):
                continue
            if isinstance(source, bytes):
                self.store.add(digest, source)
            else:
                (self.store.take if move else self.store.copy)(digest, source)
