"""Keeping finished trees, and reconciling the nearest one for the next spawn."""

import contextlib
import os
import threading
from collections.abc import Set
from typing import ClassVar

from spawnfs.base.errors import InputError
from spawnfs.daemon.client import ClientPool
from spawnfs.staging.area import Area
from spawnfs.staging.forests.changes import ForestChanges
from spawnfs.staging.forests.forest import Forest, PhysicalStager
from spawnfs.staging.forests.kept_tree import KeptTree, Sample, read_summary
from spawnfs.staging.forests.listing import Listing
from spawnfs.staging.layout import Layout
from spawnfs.staging.locked_directories import made_in, make_locked, try_lock
from spawnfs.staging.removal import remove

KEPT_TREES = 8
KEPT_ENTRIES = 1_000_000
KEPT_BYTES = 4 << 30
# Tearing down this many entries that another spawn may want is worse than starting a new tree.
_WORTH_KEEPING = 500


class _ReusedForest(Forest):
    _stager: "ReusingStager"
    _in_use = False

    def _stage(self) -> None:
        self._read(self.layout)
        self._tree = self._stager.take(self.listing)
        self.sandbox = self._tree.path
        self.root = self.written = self._tree.root
        try:
            self._fill()
        except BaseException:
            self._stager.scrap(self._tree)
            raise
        self._held.callback(self._give_back)

    def _give_back(self) -> None:
        # An idle worker may have gone on writing since `dropped` looked.
        is_known = self._touched is not None and not self._in_use
        self._stager.give_back(self._tree, self._touched if is_known else self._changed())

    def _changed(self) -> set[str]:
        sealed = self._watch and self.layout.exposure.seals and not self._watch.faults()
        return self._tree.changed(self.layout.read_only_prefixes if sealed else ())

    def _changed_directories(self, inspection: ForestChanges) -> set[str]:
        return self._changed()

    def _may_be_written(self) -> bool:
        return self._tree.may_be_written()

    def _empty(self) -> None:
        self._in_use = True
        self._tree.clean()

    def _place_inputs(self) -> None:
        self._tree.reconcile(self.listing, in_use=self._in_use)


def _gain(sample: Sample, size: int, listing: Listing) -> float:
    """Roughly how many entries reuse would save making, less those it would have to remove."""
    wanted = listing.directories
    same = sum(wanted.get(prefix, {}).get(name, False) == entry for prefix, name, entry in sample)
    share = same / len(sample) if sample else 0
    return size * share - (0 if share > 0.1 else size)


class ReusingStager(PhysicalStager):
    """A run locks the trees that it uses, and holds their records in memory until its end."""

    kind: ClassVar[type[KeptTree]]
    prefix: ClassVar[str]
    """Of the names of its trees."""

    def __init__(self, area: Area, daemon: ClientPool) -> None:
        super().__init__(area, daemon)
        self._idle: list[KeptTree] = []
        self._lock = threading.Lock()

    def view(self, layout: Layout, kept: str | None = None) -> Forest:
        return super().view(layout, kept) if kept or self.area.keep else _ReusedForest(self, layout)

    def give_back(self, tree: KeptTree, changed: Set[str] | None) -> None:
        try:
            tree.clean(changed)
            for name in set(os.listdir(tree.path)) - {"execroot"}:
                remove(f"{tree.path}/{name}", self.area.entry_delay)
        except OSError:
            self.scrap(tree)
            return
        with self._lock:
            self._idle.append(tree)

    def take(self, listing: Listing) -> KeptTree:
        """The tree that is nearest to `listing`."""
        with self._lock:
            scored = [(_gain(t.sample(), t.size(), listing), t) for t in reversed(self._idle)]
            if scored:
                gain, tree = max(scored, key=lambda pair: pair[0])
                if gain > -_WORTH_KEEPING or len(scored) >= KEPT_TREES:
                    self._idle.remove(tree)
                    return tree
        return self._from_disk(listing) or self._new()

    def _saved(self) -> list[str]:
        return made_in(self.area.base, self.prefix)

    def _from_disk(self, listing: Listing) -> KeptTree | None:
        scored = [
            (_gain(summary["sample"], summary["size"], listing), summary["used"], path)
            for path in self._saved()
            if (summary := read_summary(path))
        ]
        for gain, _, path in sorted(scored, reverse=True):
            if gain > -_WORTH_KEEPING and (lock := try_lock(path)) is not None:
                tree = self.kind(path, lock, self.area.entry_delay)
                try:
                    tree.load()
                except (OSError, InputError):
                    self.scrap(tree)
                else:
                    return tree
        return None

    def _new(self) -> KeptTree:
        tree = self.kind(*make_locked(self.area.base, self.prefix), self.area.entry_delay)
        os.mkdir(tree.root, 0o755)
        self.area.entry_delay()
        return tree

    def scrap(self, tree: KeptTree) -> None:
        with contextlib.suppress(OSError):
            doomed = f"{self.area.path}/{os.path.basename(tree.path)}"
            os.rename(tree.path, doomed)
            self.area.discard(doomed)
        tree.close()

    def close(self) -> None:
        super().close()
        if self.area.keep:
            return
        for tree in self._idle:
            with contextlib.suppress(OSError):  # Without its summary, it is removed below.
                tree.save()
            tree.close()
        self._idle = []
        summaries = [(read_summary(path), path) for path in self._saved()]
        summaries.sort(key=lambda pair: -pair[0]["used"] if pair[0] else 0)
        entries = weight = 0
        for rank, (summary, path) in enumerate(summaries):
            entries += summary["size"] if summary else 0
            weight += summary["weight"] if summary else 0
            fits = rank < KEPT_TREES and entries <= KEPT_ENTRIES and weight <= KEPT_BYTES
            wanted = summary and (rank == 0 or fits)
            if not wanted and (lock := try_lock(path)) is not None:
                self.scrap(KeptTree(path, lock, self.area.entry_delay))
