"""The input sets that runs have sent to the host, so that each is sent once."""

import functools
import threading
from collections.abc import Sequence

from spawnfs.daemon import wire
from spawnfs.staging.layout import InputSet, merge_sets
from spawnfs.vfs.tree import Dir

_MOST_INPUTS = 1_000_000
_MOST_MERGED = 8


class Sets:
    """Forgets the least recently used; a run sends those again."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[InputSet, int]] = {}
        self._merged = functools.lru_cache(_MOST_MERGED)(merge_sets)
        self._lock = threading.Lock()

    def among(self, names: Sequence[str]) -> dict[str, InputSet]:
        with self._lock:
            used = {name: self._known.pop(name) for name in names if name in self._known}
            self._known.update(used)
        return {name: each for name, (each, _) in used.items()}

    def define(self, name: str, tree: object) -> InputSet:
        decoder = wire.TreeDecoder(shared=True)
        made = InputSet(decoder.decode(tree))
        made.id = name
        with self._lock:
            while self._known and sum(size for _, size in self._known.values()) > _MOST_INPUTS:
                del self._known[next(iter(self._known))]
            return self._known.setdefault(name, (made, decoder.count + 100))[0]

    def merged(self, sets: Sequence[InputSet]) -> Dir:
        return self._merged(tuple(sets))
