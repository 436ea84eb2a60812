"""Inode numbers that outlast their nodes.

A node goes when the kernel forgets it, which memory pressure can cause at any moment. A program
that compares inode numbers, as `tar` and `git` do, would take the next node for another file. The
disk's own numbers would not do: they clash between disks, and a deleted file's is soon reused.
"""

import weakref
from collections.abc import Hashable
from typing import TypeAlias

from spawnfs.base import limits
from spawnfs.vfs.inodes import Inode


class Claim:
    """A number, what it stands for, and the node that has it now, if any does."""

    __slots__ = ("__weakref__", "key", "node", "number")

    def __init__(self, key: Hashable, node: Inode) -> None:
        self.key = key
        self.number = node.number
        self.node = weakref.ref(node)


Claims: TypeAlias = weakref.WeakValueDictionary[Hashable, Claim]


class InodeNumbers:
    """The numbers that one view has shown. Each lasts until the last view that showed it ends."""

    def __init__(self, of_mount: Claims) -> None:
        self._of_mount = of_mount
        self._kept: dict[Claim, None] = {}

    def restore(self, key: Hashable, node: Inode) -> Claim:
        """Gives a new node the number that `key` had last."""
        claim = self._of_mount.get(key)
        # The kernel would take two nodes with one number for one.
        if claim is None or claim.node() is not None:
            return self.record(key, node)
        node.number, claim.node = claim.number, weakref.ref(node)
        self.keep(claim)
        return claim

    def record(self, key: Hashable, node: Inode) -> Claim:
        claim = self._of_mount[key] = Claim(key, node)
        self.keep(claim)
        return claim

    def keep(self, claim: Claim) -> None:
        self._kept.pop(claim, None)
        self._kept[claim] = None
        if len(self._kept) > limits.INODE_NUMBERS:
            self._kept = dict.fromkeys(list(self._kept)[limits.INODE_NUMBERS // 8 :])

    def retire(self, key: Hashable) -> None:
        """What `key` stood for is gone, so its number is never used again."""
        if (claim := self._of_mount.pop(key, None)) is not None:
            self._kept.pop(claim, None)

    def clear(self) -> None:
        self._kept = {}
