"""The input sets that a service has been sent, so that a client sends each only once."""

import functools
import math
import threading

from cachetools import LRUCache

from spawnfs.base import limits
from spawnfs.base.errors import SpawnfsError
from spawnfs.daemon import wire
from spawnfs.vfs.tree import Dir, merge

_SETS_IN_USE = 1 << 16
_SETS_AT_REST = 64
_FEW_INPUTS = 100_000
"""Up to this many in all, more sets may stay at rest: a monorepo has one for each package."""
_MERGES = 16


class UnknownSetsError(SpawnfsError):
    def __init__(self, ids: list[str]) -> None:
        super().__init__("define these sets, then ask again")
        self.ids = ids


class Sets:
    """Forgets the sets used longest ago; a client that needs one of those sends it again."""

    def __init__(self) -> None:
        self._known: LRUCache[str, tuple[Dir, int]] = LRUCache(math.inf)
        self._merged: LRUCache[tuple[str, ...], Dir] = LRUCache(_MERGES)
        self.inputs = 0
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self._known)

    def define(self, request: wire.DefineSet) -> None:
        decoder = wire.TreeDecoder(shared=request.watched)
        if request.merkle is None:
            tree = decoder.decode(request.tree)
        else:
            from spawnfs.daemon.blob_stores import stored_tree

            tree = stored_tree(request.merkle)
        with self._lock:
            if request.id not in self._known:
                self._known[request.id] = (tree, decoder.count)
                self.inputs += decoder.count
            self._trim(_SETS_AT_REST if request.merkle else _SETS_IN_USE, 2 * limits.INPUTS)

    def rest(self) -> None:
        """A client has left, and with it most likely the need for its sets."""
        with self._lock:
            self._trim(_SETS_AT_REST, limits.INPUTS // 2, _FEW_INPUTS)

    def _trim(self, sets: int, inputs: int, few: int = 0) -> None:
        known = self._known
        while len(known) > (1 if self.inputs > inputs else sets) and self.inputs + len(known) > few:
            self.inputs -= known.popitem()[1][1]
            self._merged.clear()

    def trees(self, ids: tuple[str, ...]) -> list[Dir]:
        with self._lock:
            if unknown := self.lacking(ids):
                raise UnknownSetsError(unknown)
            return [self._known[name][0] for name in ids]

    def lacking(self, ids: tuple[str, ...]) -> list[str]:
        return [name for name in ids if name not in self._known]

    def merged(self, ids: tuple[str, ...]) -> Dir:
        with self._lock:
            trees = self.trees(ids)
            if ids not in self._merged:
                self._merged[ids] = functools.reduce(merge, trees, Dir())
            return self._merged[ids]
