"""A command's own files and directories, each of which is a real one in its scratch."""

import os
import stat

from spawnfs.vfs.cached.directory import SlotDirectory
from spawnfs.vfs.direct import codec
from spawnfs.vfs.direct.listing import Listing
from spawnfs.vfs.inodes import Inode

_NEEDED = {stat.S_IFDIR: 0o700, stat.S_IFREG: 0o600}


def needed_bits(mode: int) -> int:
    """The owner's rights that a file of this kind keeps on disk while its command runs.

    The kernel checks modes, and with no OPEN we hold no descriptor for each of the command's. So
    we must be able to open a file at any time, such as one that git creates read-only and fills.
    """
    return _NEEDED.get(stat.S_IFMT(mode), 0)


class OwnFile:
    """Anything that the command made, or an input that it changed. Its hard links are one."""

    __slots__ = ("inode", "kind", "pin", "places", "withheld")

    def __init__(self, inode: Inode, mode: int) -> None:
        self.inode = inode
        """What the kernel knows it by. A changed input keeps its inode, which may be open."""
        self.kind = stat.S_IFMT(mode)
        self.withheld = needed_bits(mode) & ~mode
        """The permission bits that it has on disk, and not in the command's eyes."""
        self.places: list[tuple[OwnDirectory, str]] = []
        self.pin = -1
        """Once it has no name: a descriptor that keeps it until the kernel forgets it."""

    def path(self) -> str:
        if not self.places:
            return f"/proc/self/fd/{self.pin}"
        directory, name = self.places[0]
        return f"{directory.path()}/{name}"

    def status(self) -> os.stat_result:
        return os.lstat(self.path()) if self.places else os.fstat(self.pin)

    def entry(self, status: os.stat_result | None = None) -> bytes:
        status = status or self.status()
        mode = status.st_mode & ~self.withheld
        return codec.entry(self.inode.number, status, mode, self._links(status))

    def _links(self, status: os.stat_result) -> int:
        return status.st_nlink

    def set_mode(self, mode: int) -> None:
        needed = needed_bits(self.kind)
        os.chmod(self.path(), stat.S_IMODE(mode) | needed)
        self.withheld = needed & ~mode

    def adopt_mode(self, mode_on_disk: int) -> None:
        """After something other than `set_mode` has given it a mode."""
        self.withheld = 0
        if needed_bits(self.kind) & ~mode_on_disk:
            self.set_mode(mode_on_disk)

    def show_true_mode(self) -> None:
        os.chmod(self.path(), stat.S_IMODE(self.status().st_mode) & ~self.withheld)
        self.withheld = 0


class OwnDirectory(OwnFile):
    """Its own names lie over those of `inputs`."""

    __slots__ = ("children", "inputs", "listing", "removed", "top")

    def __init__(self, inode: Inode, mode: int = stat.S_IFDIR | 0o700, top: str = "") -> None:
        super().__init__(inode, mode)
        self.top = top
        """Only for a view's root: the path of the scratch."""
        self.inputs = inode if isinstance(inode, SlotDirectory) else None
        """The slot's directory that shows through it. Only one that has never moved has that."""
        self.children: dict[str, OwnFile] = {}
        self.removed: set[str] = set()
        """The inputs that no longer show through."""
        self.listing: Listing | None = None

    def path(self) -> str:
        directory, below = self, ""
        while directory.places:
            directory, name = directory.places[0]
            below = f"/{name}{below}"
        return (directory.top or f"/proc/self/fd/{directory.pin}") + below

    def status(self) -> os.stat_result:
        return os.lstat(self.top) if self.top else super().status()

    def _links(self, status: os.stat_result) -> int:
        # `find` would trust a count that leaves out the subdirectories which only the slot has.
        return min(1, status.st_nlink)

    def put(self, name: str, node: OwnFile) -> None:
        self.children[name] = node
        node.places.append((self, name))

    def inputs_at(self, name: str) -> SlotDirectory | None:
        """`inputs`, if it is they that say what this name is."""
        return None if name in self.children or name in self.removed else self.inputs
