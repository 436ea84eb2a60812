"""The endpoint's own files, within a bound: blobs, and the results that refer to them.

Nothing is synced, and no file is trusted for its name. Each version of a blob's file is hashed
before its first use, so one that a crash or a user has damaged is dropped, and asked for again.
"""

import collections
import contextlib
import hashlib
import itertools
import os
import threading
from collections.abc import Callable, Iterator

from spawnfs.base.errors import InputError
from spawnfs.base.reapi.digests import Digest, blob_path
from spawnfs.base.reapi.messages import Code, StatusError
from spawnfs.frontends.reapi.cache import RESULTS
from spawnfs.staging.disk import is_out_of_room
from spawnfs.staging.removal import remove
from spawnfs.vfs.digests import FileDigests
from spawnfs.vfs.freshness import stamp

_BLOCK = 4096
_MOST_FILES = 1_000_000
_CHUNK = 1 << 20


class DiskStore:
    """Threads share one. Past `limit` bytes, the files that were used longest ago go."""

    def __init__(
        self, cache: str, limit: int, digests: FileDigests, log: Callable[[str], None]
    ) -> None:
        self.blobs, self.results = f"{cache}/cas/objects", f"{cache}/{RESULTS}"
        self._scratch = f"{cache}/cas/tmp"
        self._limit = limit
        self._digests = digests
        self._log = log
        self._names = itertools.count()
        self._sizes: collections.OrderedDict[str, int] = collections.OrderedDict()
        """By path, in order of use."""
        self._unused: set[str] = set()
        """The files of earlier servers, until this one uses them."""
        self._held = 0
        self._lock = threading.RLock()
        os.makedirs(self.blobs, 0o700, exist_ok=True)
        # What a killed server was writing, and buildbox-casd's count of what the store held.
        for leftover in (self._scratch, f"{cache}/cas/disk_usage"):
            remove(leftover)
        for directory in (self.results, self._scratch):
            os.makedirs(directory, 0o700, exist_ok=True)
        self._take_stock()

    def _take_stock(self) -> None:
        found = []
        for top in (self.blobs, self.results):
            for directory, _, names in os.walk(top):
                for path in (f"{directory}/{name}" for name in names):
                    status = os.lstat(path)
                    found.append((status.st_mtime_ns, path, status.st_size))
        self._unused = {path for _, path, _ in found}
        for _, path, size in sorted(found):
            self._count(path, size)

    def new_name(self) -> str:
        """For a file that is not to outlast this server."""
        return f"{self._scratch}/{next(self._names)}"

    def find(self, digest: Digest) -> str | None:
        """The path of a blob that is here and whole."""
        path = blob_path(self.blobs, digest.hash)
        if not self.use(path):
            return None
        found = self._digests.of_path(path)
        if found is None or found[0] != digest.hash:
            if os.path.lexists(path):
                self._log(f"dropped {path}, which does not match its digest")
            self.drop(path)
        return path if found == digest else None

    def has_file_for(self, digest: Digest) -> bool:
        return blob_path(self.blobs, digest.hash) in self._sizes

    def use(self, path: str) -> bool:
        """Whether the store has this file, which is now the last to go."""
        if path not in self._sizes:
            return False
        with self._lock:
            if path not in self._sizes:
                return False
            self._sizes.move_to_end(path)
            # For the next server's order. Only once, as each new time has the file hashed again.
            if path in self._unused:
                self._unused.remove(path)
                with contextlib.suppress(OSError):
                    os.utime(path)
        return True

    def drop(self, path: str) -> None:
        with self._lock:
            self._held -= self._sizes.pop(path, 0)
            self._unused.discard(path)
            remove(path)

    def _count(self, path: str, size: int) -> None:
        charged = -(-size // _BLOCK) * _BLOCK
        self._held += charged - self._sizes.pop(path, 0)
        self._sizes[path] = charged
        self._trim(self._limit)

    def _trim(self, limit: int) -> None:
        while self._sizes and (self._held > limit or len(self._sizes) > _MOST_FILES):
            self.drop(next(iter(self._sizes)))

    def require_room(self, size: int, what: str) -> None:
        if size > self._limit:
            raise StatusError(
                Code.RESOURCE_EXHAUSTED,
                f"{what} has {size:,} bytes, and the whole cache may hold {self._limit:,}",
            )

    @contextlib.contextmanager
    def _writing(self) -> Iterator[tuple[str, Callable[[bytes], object]]]:
        """A new file, which goes if the block fails."""
        path = self.new_name()
        try:
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o444), "wb") as file:

                def write(data: bytes) -> None:
                    file.write(data)
                    file.flush()

                yield path, write
        except BaseException as error:
            remove(path)
            if is_out_of_room(error):
                with self._lock:  # So that the client's next try can succeed.
                    self._trim(self._held // 2)
            raise

    def _install(self, source: str, path: str, size: int, blob_hash: str | None = None) -> None:
        with self._lock:
            try:
                os.rename(source, path)
            except FileNotFoundError:
                os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
                os.rename(source, path)
            if blob_hash is not None:
                self._digests.remember(stamp(os.stat(path)), blob_hash)
            self._unused.discard(path)
            self._count(path, size)

    @contextlib.contextmanager
    def receiving(self, digest: Digest) -> Iterator[Callable[[bytes], int]]:
        """Gives a `write`. At the block's end the blob is stored, if it matches its digest."""
        self.require_room(digest.size, f"the blob {digest.hash}")
        hasher, size = hashlib.sha256(), 0
        with self._writing() as (source, write):

            def checked_write(data: bytes) -> int:
                nonlocal size
                size += len(data)
                if size > digest.size:
                    raise InputError(f"the blob {digest} came with more bytes than that")
                hasher.update(data)
                write(data)
                return len(data)

            yield checked_write
            if (came := Digest(hasher.hexdigest(), size)) != digest:
                raise InputError(f"the blob {digest} does not match its digest: it is {came}")
            self._install(source, blob_path(self.blobs, digest.hash), size, digest.hash)

    def add(self, digest: Digest, data: bytes) -> None:
        with self.receiving(digest) as write:
            write(data)

    def take(self, digest: Digest, source: str) -> None:
        """Moves in a file that has just been hashed, or copies it if it cannot move."""
        self.require_room(digest.size, f"the output {os.path.basename(source)!r}")
        with contextlib.suppress(OSError):
            if os.lstat(source).st_nlink == 1:  # Another name may be a user's.
                os.chmod(source, 0o444)
                self._install(source, blob_path(self.blobs, digest.hash), digest.size, digest.hash)
                return
        self.copy(digest, source)

    def copy(self, digest: Digest, source: str) -> None:
        with open(source, "rb", 0) as file, self.receiving(digest) as write:
            while data := file.read(_CHUNK):
                write(data)

    def put(self, path: str, data: bytes) -> None:
        """A file below `results`."""
        with self._writing() as (source, write):
            write(data)
            self._install(source, path, len(data))
