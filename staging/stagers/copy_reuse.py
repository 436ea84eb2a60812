"""`copy-reuse`: a tree of copies that is kept for the next spawn.

Each entry names one version of its source, so a changed source is a changed entry. The copies can
change too, under the command that had them, so each is looked at again before it is shown again,
unless the kernel says that none was touched.
"""

import contextlib
import os
from collections.abc import Iterable
from typing import Any

from spawnfs.base.descriptors import open_directory, owning
from spawnfs.base.imitation import Delay
from spawnfs.staging.files import copy_from, open_input
from spawnfs.staging.forests.file_watch import FileWatch
from spawnfs.staging.forests.kept_tree import KeptTree
from spawnfs.staging.forests.listing import Entry, Listing, listing_of
from spawnfs.staging.forests.reuse import ReusingStager
from spawnfs.staging.layout import Layout
from spawnfs.vfs.digests import check_copy, sha256_at
from spawnfs.vfs.folder import Found, OnDisk, input_mode
from spawnfs.vfs.freshness import Stamp, is_racy, is_settled, size_in, stamp
from spawnfs.vfs.tree import Hashed
from spawnfs.vfs.walk import Summarise

_SPAWNS_BETWEEN_TRIES = 32


def _versioned_listing_of(
    prefix: str, found: dict[str, Found], below: dict[str, Listing]
) -> Listing:
    listing = listing_of(prefix, found, below)
    entries = listing.directories[prefix]
    for name, each in found.items():
        if isinstance(each, OnDisk):
            digest = each.source.digest if type(each.source) is Hashed else ""
            entries[name] = f"{each.path}\0{input_mode(each)}\0{digest}\0{stamp(each.status)}"
    return listing


def _copy(entry: str, name: str, directory: int) -> bool:
    """Whether the copy is good for as long as its source keeps the version in `entry`."""
    source, mode, digest, version = entry.split("\0")
    with owning(open_input(source)) as descriptor:
        before = os.fstat(descriptor)
        lasts = str(stamp(before)) == version and is_settled(descriptor, stamp(before))
        copy_from(descriptor, before, source, name, directory, int(mode))
    if digest:
        check_copy(source, digest, name, directory)
    return lasts


class _KeptCopies(KeptTree):
    def __init__(self, path: str, lock: int, delay: Delay) -> None:
        super().__init__(path, lock, delay)
        self._stamps: dict[str, dict[str, Stamp]] = {}
        """Of each copy that may be shown again, by prefix and name."""
        self._young: list[tuple[str, str]] = []
        """Copies made in the clock tick in which their command began. A write may not show."""
        self._with_spent: set[str] = set()
        self._watch = FileWatch()
        self._spawns = 0

    def weight(self) -> int:
        return sum(
            size_in(seen)
            for prefix, stamps in self._stamps.items()
            for name, seen in stamps.items()
            if name in self.held[prefix]
        )

    def may_be_written(self) -> bool:
        return not self._watch.is_quiet()

    def reconcile(self, listing: Listing, *, in_use: bool = False) -> None:
        self._compare_young()
        if in_use:  # A process that stays could write through a mapping, which trips nothing.
            self._watch.close()
        is_quiet = self._watch.was_quiet()
        with owning(open_directory(self.root)) as top:
            suspects = self._with_spent if is_quiet else self.held.keys()
            for prefix in suspects & self.held.keys() & listing.directories.keys():
                self._remove_changed(top, prefix)
        self._with_spent, known = set(), len(self._young)
        super().reconcile(listing)
        if not in_use:
            self._watch_copies(self._young[known:])
        self._young = [
            (prefix, name)
            for prefix, name in self._young
            if (seen := self._stamps.get(prefix, {}).get(name)) and is_racy(seen)
        ]

    def _watch_copies(self, new: Iterable[tuple[str, str]]) -> None:
        """Only from a run's second spawn: a watch costs more than one `stat` of each copy."""
        self._spawns += 1
        if self._spawns > 1 and not self._watch.is_set:
            new = (
                (prefix, name)
                for prefix, entries in self.held.items()
                for name, entry in entries.items()
                if type(entry) is str
            )
        if self._watch.is_set or self._spawns % _SPAWNS_BETWEEN_TRIES == 2:
            self._watch.add([f"{self.root}/{prefix}{name}" for prefix, name in new])
            self._watch.was_quiet()  # What it has heard so far was our own doing.

    def close(self) -> None:
        self._watch.close()
        super().close()

    def _spend(self, prefix: str, name: str) -> None:
        """The copy must not be shown again."""
        self._stamps.get(prefix, {}).pop(name, None)
        self._with_spent.add(prefix)

    def _compare_young(self) -> None:
        for prefix, name in self._young:
            entry, same = self.held.get(prefix, {}).get(name), False
            if isinstance(entry, str):
                with contextlib.suppress(OSError):
                    copy, source = f"{self.root}/{prefix}{name}", entry.split("\0")[0]
                    same = sha256_at(copy) == sha256_at(source)
            if not same:
                self._spend(prefix, name)

    def _remove_changed(self, top: int, prefix: str) -> None:
        entries, stamps = self.held[prefix], self._stamps.get(prefix, {})
        with owning(open_directory(prefix, top)) as directory:
            changed = {
                name
                for name, entry in entries.items()
                if type(entry) is str
                and stamp(os.lstat(name, dir_fd=directory)) != stamps.get(name)
            }
            for name in changed:
                os.unlink(name, dir_fd=directory)
                self._delay()
        if changed or len(stamps) > len(entries):
            self._stamps[prefix] = {name: stamps[name] for name in entries.keys() & stamps.keys()}
        if changed:
            self._ctimes.pop(prefix, None)
            self.held[prefix] = {name: e for name, e in entries.items() if name not in changed}

    def _place_file(self, prefix: str, entry: str, name: str, directory: int) -> None:
        if _copy(entry, name, directory):
            self._stamps.setdefault(prefix, {})[name] = stamp(os.lstat(name, dir_fd=directory))
            self._young.append((prefix, name))
        else:
            self._spend(prefix, name)

    def _drop(self, prefix: str) -> None:
        self._stamps.pop(prefix, None)
        super()._drop(prefix)

    def _is_intact(self, item: os.DirEntry[str], entry: Entry, directory: int) -> bool:
        if isinstance(entry, str):
            return item.is_file(follow_symlinks=False)
        return super()._is_intact(item, entry, directory)

    def _record(self) -> dict[str, Any]:
        return {**super()._record(), "stamps": self._stamps, "young": self._young}

    def _restore(self, record: dict[str, Any]) -> None:
        super()._restore(record)
        self._stamps, self._young = record["stamps"], list(record["young"])


class CopyReuseStager(ReusingStager):
    name = "copy-reuse"
    checks_digests = True
    weakness = "new and changed inputs must be copied, which takes time and disk"
    kind, prefix = _KeptCopies, "copies"

    @staticmethod
    def place_file(source: str, name: str, directory: int) -> None:
        _copy(source, name, directory)

    def lister(self, layout: Layout) -> Summarise[Listing]:
        return _versioned_listing_of
