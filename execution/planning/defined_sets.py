"""The input sets that a session keeps, and which of its spawns may count as one batch.

All that reads a set keeps what it has learnt for the length of a batch: the daemon, a forest, a
worker's digests, a Merkle tree. So a session's spawns are one batch until a set may have changed.
"""

import os
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from spawnfs.base.errors import InputError, quote
from spawnfs.execution.spawns.spawn import Inputs
from spawnfs.staging.arrange import build_set
from spawnfs.staging.layout import InputSet
from spawnfs.vfs.manifest import text
from spawnfs.vfs.tree import Dir

if TYPE_CHECKING:
    from spawnfs.vfs.strict_watch import StrictWatch

_SPAWNS_TO_PAY = 8
"""Watching a set costs about as much as checking it for this many spawns."""
_LONGEST_PAUSE = 255


class DefinedSets:
    """Threads share one."""

    def __init__(self, off_limits: frozenset[str]) -> None:
        self.by_name: dict[str, InputSet] = {}
        self.merged: dict[tuple[str, ...], Dir] = {}
        """By their names, the sets that spawns have used together."""
        self._off_limits = off_limits
        self._roots: dict[InputSet, str] = {}
        self._watch: StrictWatch | None = None
        self._covered: set[InputSet] = set()
        self._batch: str | None = None
        self._spawns = 0
        """How many have relied on the present watch."""
        self._pause = self._pause_left = 0
        """In spawns that go unwatched. It doubles for as long as watches end before they pay."""
        self._lock = threading.Lock()

    def define(self, name: str, inputs: Inputs, root: str) -> None:
        name = text(name, "an input set's name")
        built = build_set(name, inputs, root)
        # The daemon must not take another client's check of an equal set for one under our watch.
        built.id = os.urandom(16).hex()
        self._roots[built] = root
        if self.by_name.setdefault(name, built) is not built:
            del self._roots[built]
            raise InputError(f"input set {quote(name)} is defined twice")

    def batch_for(self, sets: Sequence[InputSet], root: str, outputs: Sequence[str]) -> str | None:
        """The batch of a spawn that begins now, or None if it must check its sets against the disk.

        `outputs` are its own, as link-free paths. With a batch, no path of the sets meets any.
        """
        if not sets:  # Under another batch, this spawn would make the daemon forget the sets.
            return self._batch
        for each in sets:
            if self._roots[each] != root:
                raise InputError(
                    f"'input_sets': the execroot now leads to {root}, but it led to "
                    f"{self._roots[each]} when the set was defined; use a new session"
                )
        with self._lock:
            if self._watch and not self._watch.holds():
                self._give_up()
            if self._pause_left:
                self._pause_left -= 1
                return None
            try:
                watch = self._watching(sets, root)
            except (OSError, InputError):  # A stager reports a missing input, if that matters.
                self._give_up()
                return None
            self._spawns += 1
            return None if any(map(watch.relies_on, outputs)) else self._batch

    def _watching(self, sets: Sequence[InputSet], root: str) -> "StrictWatch":
        if self._watch is None:
            from spawnfs.vfs.strict_watch import StrictWatch

            self._watch, self._batch = StrictWatch(self._off_limits), os.urandom(8).hex()
        for each in sets:
            if each not in self._covered:
                self._watch.cover(each.tree, root)
                self._covered.add(each)
        return self._watch

    def _give_up(self) -> None:
        has_paid = self._spawns >= _SPAWNS_TO_PAY
        self._pause = 0 if has_paid else min(2 * self._pause + 1, _LONGEST_PAUSE)
        self._pause_left = self._pause
        self._drop_watch()

    def _drop_watch(self) -> None:
        if self._watch:
            self._watch.close()
        self._watch, self._batch, self._covered, self._spawns = None, None, set(), 0

    def close(self) -> None:
        """Gives the watches back, unless a thread that was left behind on a disk is using them."""
        if self._lock.acquire(blocking=False):
            self._drop_watch()
            self._lock.release()
