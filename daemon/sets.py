"""The input sets that the daemon or the host knows, so that a client sends each only once."""

import collections
import functools
import threading
from typing import TYPE_CHECKING

from spawnfs.base import limits
from spawnfs.base.errors import SpawnfsError
from spawnfs.daemon import wire
from spawnfs.vfs.tree import Dir, merge

if TYPE_CHECKING:
    from spawnfs.daemon.blob_stores import BlobStores

_SETS_IN_USE = 1 << 16
_SETS_AT_REST = 64
_MERGES = 16


class UnknownSetsError(SpawnfsError):
    def __init__(self, ids: list[str]) -> None:
        super().__init__("define these sets, then ask again")
        self.ids = ids


class Sets:
    """Forgets the sets used longest ago; a client that needs one of those sends it again."""

    def __init__(self) -> None:
        self._known: collections.OrderedDict[str, tuple[Dir, int]] = collections.OrderedDict()
        self._merged: collections.OrderedDict[tuple[str, ...], Dir] = collections.OrderedDict()
        self._stores: BlobStores | None = None
        self.inputs = 0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._known)

    def define(self, request: wire.DefineSet) -> None:
        decoder = wire.TreeDecoder(shared=True)
        if request.merkle is None:
            tree = decoder.decode(request.tree)
        else:
            from spawnfs.daemon.blob_stores import BlobStores

            self._stores = self._stores or BlobStores()
            tree = self._stores.tree(request.merkle)
        with self._lock:
            if request.id not in self._known:
                self._known[request.id] = (tree, decoder.count)
                self.inputs += decoder.count
            self._trim(_SETS_AT_REST if request.merkle else _SETS_IN_USE, 2 * limits.INPUTS)

    def rest(self) -> None:
        """A client has left, and with it most likely the need for its sets."""
        with self._lock:
            self._trim(_SETS_AT_REST, limits.INPUTS // 2)

    def _trim(self, sets: int, inputs: int) -> None:
        while len(self._known) > sets or (self.inputs > inputs and len(self._known) > 1):
            self.inputs -= self._known.popitem(last=False)[1][1]
            self._merged.clear()

    def trees(self, ids: tuple[str, ...]) -> list[Dir]:
        with self._lock:
            return self._trees(ids)

    def lacking(self, ids: tuple[str, ...]) -> list[str]:
        return [name for name in ids if name not in self._known]

    def _trees(self, ids: tuple[str, ...]) -> list[Dir]:
        if unknown := self.lacking(ids):
            raise UnknownSetsError(unknown)
        for name in ids:
            self._known.move_to_end(name)
        return [self._known[name][0] for name in ids]

    def merged(self, ids: tuple[str, ...]) -> Dir:
        with self._lock:
            trees, tree = self._trees(ids), self._merged.pop(ids, None)
            if tree is None:
                tree = functools.reduce(merge, trees, Dir())
            self._merged[ids] = tree
            if len(self._merged) > _MERGES:
                self._merged.popitem(last=False)
            return tree
