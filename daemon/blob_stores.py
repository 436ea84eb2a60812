"""The stores of blobs that the daemon reads Merkle trees from.

A store may leave some blobs where they lie, such as in a workspace. It then names a *places* file,
to which it appends a record for each: the hash in hexadecimal, the absolute path, and a zero byte.
When one of those blobs moves, the store starts another file.
"""

import functools
import os
import threading
from collections.abc import Mapping

from spawnfs.base.errors import InputError, describe
from spawnfs.daemon.merkle import MerkleTrees
from spawnfs.vfs.tree import Dir

_HASH_LENGTH = 64
_KEPT_STORES = 4


def place_records(places: Mapping[str, str]) -> bytes:
    return os.fsencode("".join([f"{blob_hash}{path}\0" for blob_hash, path in places.items()]))


class _BlobStore:
    def __init__(self, blob_dir: str, places_file: str | None = None) -> None:
        self._places_file = places_file
        self._places: dict[str, str] = {}
        self._read_to = 0
        self._trees = MerkleTrees(blob_dir, self._places)
        self._lock = threading.Lock()

    def tree(self, root_hash: str) -> Dir:
        if self._places_file is not None:
            with self._lock:
                self._catch_up(self._places_file)
        return self._trees.tree(root_hash)

    def _catch_up(self, path: str) -> None:
        try:
            if os.path.getsize(path) == self._read_to:
                return
            with open(path, "rb") as file:
                file.seek(self._read_to)
                whole, end, _ = file.read().rpartition(b"\0")
        except OSError as error:
            raise InputError(f"cannot read the places of blobs: {describe(error)}") from None
        records = os.fsdecode(whole).split("\0") if end else []
        if not all(record.startswith("/", _HASH_LENGTH) for record in records):
            raise InputError(f"a record in {path} is not a hash and an absolute path")
        self._places.update({each[:_HASH_LENGTH]: each[_HASH_LENGTH:] for each in records})
        self._read_to += len(whole) + len(end)


_store = functools.lru_cache(_KEPT_STORES)(_BlobStore)


def stored_tree(merkle: tuple[str, ...]) -> Dir:
    """`merkle` is as in `DefineSet`."""
    if len(merkle) not in (2, 3):
        raise InputError("`merkle` is a directory, a hash, and perhaps a file of places")
    return _store(merkle[0], *merkle[2:]).tree(merkle[1])
