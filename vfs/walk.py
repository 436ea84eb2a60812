"""Walking a whole view. Within a batch, input sets are read again only if they change."""

import functools
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeAlias, TypeVar

from msgspec import Struct, field

from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.folder import Folder, Found, contents, open_root
from spawnfs.vfs.tree import Dir

_T = TypeVar("_T")
_BATCHES = 4
Summarise: TypeAlias = Callable[[str, dict[str, Found], dict[str, _T]], _T]
"""Takes a directory's prefix ('' or 'a/b/'), its entries, and its subdirectories' summaries."""


def walk(tree: Dir, resolver: Resolver) -> Iterator[tuple[str, Found]]:
    """All that a view of `tree` shows, by view path, parents first."""
    pending = [("", open_root(tree, resolver))]
    while pending:
        prefix, folder = pending.pop()
        for name, found in contents(folder, prefix, resolver).items():
            yield prefix + name, found
            if isinstance(found, Folder):
                pending.append((f"{prefix}{name}/", found))


class _SetDirectory(Struct, Generic[_T]):
    """A directory that input sets alone fill."""

    folder: Folder
    """Keeps the id of its entries from being reused."""
    summary: _T | None = None
    turn: threading.Lock = field(default_factory=threading.Lock)
    """Held to make the summary, or jobs that start together would each read the same set."""


_SetDirectories: TypeAlias = dict[tuple[str, int, str | None], _SetDirectory[_T]]


class _BatchCache(Generic[_T]):
    def __init__(self) -> None:
        from spawnfs.vfs.set_watch import SetWatch

        self.watch = SetWatch()
        weakref.finalize(self, self.watch.reset).atexit = False
        self._began = self._read_since = time.monotonic_ns()
        self._parts: _SetDirectories[_T] = {}

    def fresh(self) -> _SetDirectories[_T]:
        if (since := self.watch.fresh_since(self._began)) > self._read_since:
            self._parts, self._read_since = {}, since
        return self._parts


class Summaries(Generic[_T]):
    """Sums views up from their leaves: as a listing, as digests, or as a Merkle tree.

    Threads share one. Summaries are shared between spawns, so nobody may change them.
    """

    def __init__(self, off_limits: frozenset[str]) -> None:
        self._off_limits = off_limits
        self._cache_of = functools.lru_cache(_BATCHES)(lambda _batch: _BatchCache[_T]())
        self._lock = threading.Lock()

    def forget(self) -> None:
        """Drops all that is kept of input sets, and the inotify watches on them."""
        with self._lock:
            self._cache_of.cache_clear()

    def of(
        self, layers: Sequence[Dir], batch: str | None, summarise: Summarise[_T],
        check: Callable[[], None] = lambda: None,
    ) -> _T:  # fmt: skip
        """The first of `layers` to have a name says what it is. `check` may raise, to stop this."""
        parts: _SetDirectories[_T] = {}
        resolver = Resolver(self._off_limits)
        if batch is not None:
            with self._lock:
                known = self._cache_of(batch)
                parts, resolver = known.fresh(), Resolver(self._off_limits, known.watch)

        # One function, as a view is too deep for two frames at each level.
        def visit(prefix: str, folders: list[Folder]) -> _T:
            check()
            top = folders[0]
            part: _SetDirectory[_T] = _SetDirectory(top)
            if len(folders) == 1 and top.is_shared and batch is not None:
                part = parts.setdefault((prefix, id(top.entries), top.disk), part)
            while not part.turn.acquire(timeout=0.05):
                check()
            try:
                if part.summary is None:
                    entries, inner = _merged([contents(f, prefix, resolver) for f in folders])
                    below = {}
                    for name, each in inner.items():
                        below[name] = visit(f"{prefix}{name}/", each)
                    part.summary = summarise(prefix, entries, below)
                return part.summary
            finally:
                part.turn.release()

        trees = [layers[0], *filter(None, layers[1:])]
        return visit("", [open_root(tree, resolver) for tree in trees])


def _merged(layers: list[dict[str, Found]]) -> tuple[dict[str, Found], dict[str, list[Folder]]]:
    """The entries in order of name, and each subdirectory's layers."""
    entries = layers[0]
    for layer in layers[1:]:
        entries = dict(sorted({**layer, **entries}.items()))
    return entries, {
        name: [each for layer in layers if isinstance(each := layer.get(name), Folder)]
        for name, found in entries.items()
        if isinstance(found, Folder)
    }
