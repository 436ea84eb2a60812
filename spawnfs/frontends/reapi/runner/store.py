"""The blobs that a runner serves inputs from: the engine's own files, or else fetched copies."""

import contextlib
import os
import socket
import tempfile
import threading
from collections.abc import Collection, Iterator

from spawnfs.base.home import Home, make_private_directory
from spawnfs.base.reapi import messages, pb
from spawnfs.base.reapi.digests import Digest, blob_path
from spawnfs.base.reapi.messages import Code, StatusError, check_status, missing_blobs
from spawnfs.daemon.merkle import MerkleTrees
from spawnfs.execution.remote.blobs import Transfer, corrupt, get_capabilities
from spawnfs.execution.remote.channel import Caller
from spawnfs.execution.remote.merkle import hash_file
from spawnfs.staging.layout import InputSet
from spawnfs.staging.locked_directories import made_in, make_locked, try_lock
from spawnfs.staging.removal import remove
from spawnfs.vfs.tree import Dir

_FETCHED_BYTES = 4 << 30
_REMEMBERED = 1_000_000


class RunnerStore:
    """Hashes each blob once, when an input tree first refers to it."""

    def __init__(self, caller: Caller, home: Home, *, local_cas: bool) -> None:
        self.capabilities = get_capabilities(caller)
        self._checked: set[Digest] = set()
        self._fetched = 0
        self._users = 0
        self._lock = threading.Lock()
        self._holding: int | None = None
        directory = _engines_directory(caller) if local_cas else None
        if directory is None:
            directory, self._holding = _own_directory(home)
        self.directory = directory
        self._trees = MerkleTrees(directory, {})

    def is_current(self, caller: Caller) -> bool:
        """Whether the server still keeps its blobs where we read them."""
        return self._holding is not None or _engines_directory(caller) == self.directory

    def close(self) -> None:
        if self._holding is not None:
            remove(self.directory)
            os.close(self._holding)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Fetched copies are dropped when they are too many, and no action needs them."""
        with self._lock:
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users and self._fetched > _FETCHED_BYTES:
                    for name in os.listdir(self.directory):
                        remove(f"{self.directory}/{name}")
                    self._fetched = 0
                    self.distrust()

    def distrust(self) -> None:
        """The engine may have evicted anything."""
        self._trees, self._checked = MerkleTrees(self.directory, {}), set()

    def tree(self, transfer: Transfer, root: Digest) -> Dir:
        self._provide(transfer, [root])
        return self._trees.tree(root.hash, lambda digests: self._provide(transfer, digests))

    def _provide(self, transfer: Transfer, digests: Collection[Digest]) -> None:
        if len(self._checked) > _REMEMBERED:
            self._checked = set()
        new = [digest for digest in digests if digest.size and digest not in self._checked]
        if absent := [digest for digest in new if not self._check(transfer, digest)]:
            if self._holding is None:
                _have_engine_fetch(transfer, absent)
            else:
                self._fetch(transfer, absent)
            if absent := [digest for digest in absent if not self._check(transfer, digest)]:
                raise missing_blobs(absent)

    def _check(self, transfer: Transfer, digest: Digest) -> bool:
        """Whether the blob is here."""
        path = blob_path(self.directory, digest.hash)
        try:
            found = hash_file(path, transfer.caller.cancel)
        except FileNotFoundError:
            return False
        if found.hash != digest.hash:
            raise corrupt(digest, path)
        if found.size != digest.size:
            raise StatusError(Code.INVALID_ARGUMENT, f"the blob {digest} has {found.size} bytes")
        self._checked.add(digest)
        return True

    def _fetch(self, transfer: Transfer, digests: Collection[Digest]) -> None:
        with tempfile.TemporaryDirectory(dir=self.directory) as holder:
            transfer.download(digests, lambda digest: f"{holder}/{digest.hash}")
            for digest in digests:
                path = blob_path(self.directory, digest.hash)
                os.makedirs(os.path.dirname(path), exist_ok=True)
                os.chmod(f"{holder}/{digest.hash}", 0o444)
                os.replace(f"{holder}/{digest.hash}", path)
                self._fetched += digest.size


class RunnerBlobs:
    """A store, as one action reaches it. This is a `BlobSource`."""

    def __init__(self, store: RunnerStore, transfer: Transfer, proxy_socket: str | None) -> None:
        self._store = store
        self._transfer = transfer
        self.directory = store.directory
        engine = proxy_socket or transfer.caller.channel.endpoint.socket_path()
        self.socket_path = engine and os.path.realpath(engine)
        self.read, self.missing, self.keep = transfer.read, transfer.missing, transfer.upload
        self.distrust = store.distrust

    def inputs(self, root: Digest) -> InputSet:
        return InputSet(self._store.tree(self._transfer, root), (self.directory, root.hash))


def _have_engine_fetch(transfer: Transfer, digests: Collection[Digest]) -> None:
    try:
        replies = list(transfer.ask_about(messages.FETCH_MISSING_BLOBS, digests))
    except StatusError as error:
        if error.code != Code.UNIMPLEMENTED:  # The answer of an engine with no upstream.
            raise
        return
    for each in (each for reply in replies for each in reply.responses):
        if each.status.code != Code.NOT_FOUND:
            check_status(each.status, f"cannot fetch the blob {each.digest.hash}: ")


def _engines_directory(caller: Caller) -> str | None:
    """None unless the server is a buildbox-casd on this host, whose files we may read."""
    try:
        details = caller.call(messages.GET_LOCAL_SERVER_DETAILS, pb.Named(name=caller.instance))
    except StatusError as error:
        if error.code not in (Code.UNIMPLEMENTED, Code.PERMISSION_DENIED):
            raise
        return None
    directory = f"{details.storage_root}/objects"
    is_here = details.hostname == socket.gethostname() and os.path.isabs(details.storage_root)
    readable = is_here and os.access(directory, os.R_OK | os.X_OK)
    return os.path.realpath(directory) if readable else None


def _own_directory(home: Home) -> tuple[str, int]:
    # Not in the home's state, from which the daemon serves nothing.
    parent = f"{home.root}/fetched"
    make_private_directory(parent)
    for path in made_in(parent, "blobs"):
        if (lock := try_lock(path)) is not None:
            remove(path)
            os.close(lock)
    return make_locked(parent, "blobs")
