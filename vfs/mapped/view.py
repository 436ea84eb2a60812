"""What all the nodes of one view have in common."""

import contextlib
import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.inodes import Inode, Leaves
from spawnfs.vfs.mapped.numbers import Claims, InodeNumbers
from spawnfs.vfs.report import ViewReport

FOREVER = 1e8


class Attributes(NamedTuple):
    """The fields of `os.stat_result` that a filesystem reports."""

    st_mode: int
    st_nlink: int
    st_uid: int
    st_gid: int
    st_rdev: int
    st_size: int
    st_blocks: int
    st_atime_ns: int
    st_mtime_ns: int
    st_ctime_ns: int

    @classmethod
    def of(cls, status: "os.stat_result | Attributes") -> "Attributes":
        return cls(*(getattr(status, name) for name in cls._fields))


_OWNER = (os.getuid(), os.getgid())


def synthetic(mode: int, size: int, mtime_ns: int) -> Attributes:
    return Attributes(mode, 1, *_OWNER, 0, size, (size + 511) >> 9, mtime_ns, mtime_ns, mtime_ns)


class KernelCache:
    """How nodes reach the kernel's caches. This base does nothing, which suits mfusepy."""

    def drop_attributes(self, inode: Inode) -> None:
        """The next `stat` asks us again."""

    def drop_pages_soon(self, inode: Inode) -> None:
        """Not at once: a page may be locked by a read that waits behind this request."""

    def drop_entry_soon(self, parent: Inode, name: str) -> None:
        """Safe inside a request, whose caller may hold the lock that this needs."""

    def drop_entry(self, parent: Inode, name: str) -> None:
        """Finishes before it returns, so it would deadlock inside a request."""


class Aliases(weakref.WeakSet[Inode]):
    """The inodes that show one thing on disk, such as a file mapped twice. Each keeps the set."""

    def members(self) -> list[Inode]:
        while True:
            # A view that is being added, on another thread, may join during the walk.
            with contextlib.suppress(RuntimeError):
                return list(self)


@dataclass
class MountState:
    """What all the views of one mount have in common."""

    off_limits: frozenset[str]
    kernel: KernelCache = field(default_factory=KernelCache)
    leaves: Leaves = field(default_factory=Leaves)
    on_disk: weakref.WeakValueDictionary[tuple[int, int, int], Aliases] = field(
        default_factory=weakref.WeakValueDictionary
    )
    claims: Claims = field(default_factory=weakref.WeakValueDictionary)
    moved: weakref.WeakSet[Inode] = field(default_factory=weakref.WeakSet)
    """Inputs that were renamed, and so stand in the kernel for a copy that may be written."""


@dataclass(eq=False)
class MappedView:
    shared: MountState
    ttl: float
    """How long the kernel may trust a name, or the attributes of something that can change."""
    private: bool = False
    """A spawn's view: nothing else writes to its scratch, and its inputs can be deleted."""
    verbatim: bool = False
    """Read-only mappings show the disk as it is: its modes, its links and its later changes."""
    report: ViewReport = field(default_factory=ViewReport)
    alive: bool = True
    held: set[Inode] = field(default_factory=set)
    """In a private view, each input that it served and each directory, with its deletions."""
    to_copy: set[Inode] = field(default_factory=set)
    """Inputs that become the command's own files when they are next looked up."""
    top_names: set[str] = field(default_factory=set)
    """In a private view, the names in its root that the kernel may have cached."""
    resolver: Callable[[], Resolver] = field(init=False)
    numbers: InodeNumbers = field(init=False)

    def __post_init__(self) -> None:
        self.numbers = InodeNumbers(self.shared.claims)
        off_limits = self.shared.off_limits
        one = Resolver(off_limits)
        self.resolver = (lambda: one) if self.private else (lambda: Resolver(off_limits))
