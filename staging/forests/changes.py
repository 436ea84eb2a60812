"""What a command changed in a real tree of inputs. Only what has a new ctime is looked into."""

import os
import stat
from collections.abc import Iterable

from spawnfs.staging.disk import status_of
from spawnfs.staging.forests.listing import CopyWithMode, Entry, Listing
from spawnfs.staging.layout import Layout
from spawnfs.staging.outputs.dropped import Dropped
from spawnfs.vfs.freshness import may_be_after
from spawnfs.vfs.tree import Content, Symlink


class ForestChanges:
    """Of the tree at `root`, which held just `listing` and the outputs' places at `began`."""

    def __init__(self, root: str, layout: Layout, listing: Listing, began: int) -> None:
        self._root = root
        self._layout = layout
        self._listing = listing
        self._began = began
        self._outputs = set(layout.outputs.all)
        self._sealed = layout.read_only_prefixes if layout.exposure.seals else ()
        self.dropped = Dropped()

    def places(self) -> set[str]:
        """The prefixes of the root, and of the directories that were made for outputs."""
        inside = tuple(f"{path}/" for path in self._outputs)
        made = {f"{path}/" for path in self._layout.outputs.directories}
        return {"", *(prefix for prefix in made if not prefix.startswith(inside))}

    def is_new(self, prefix: str) -> bool:
        status = status_of(f"{self._root}/{prefix}")
        return status is None or may_be_after(status, self._began)

    def look_at_entries(self, prefixes: Iterable[str], *, are_links: bool) -> None:
        expected_too = self._outputs.union(self._layout.outputs.directories)
        for prefix in sorted(prefixes):
            expected = self._listing.directories.get(prefix, {})
            try:
                with os.scandir(f"{self._root}/{prefix}") as listing:
                    present = {item.name: item for item in listing}
            except OSError:
                continue  # Its parent's entries tell of that.
            for name, entry in expected.items():
                if name not in present:
                    self.dropped.removed.append(prefix + name + "/" * (entry is None))
                elif not _is_of_its_kind(present[name], entry, are_links):
                    self.dropped.edited.append(prefix + name)
            for name in present.keys() - expected.keys():
                if prefix + name not in expected_too and not self._mirrors(prefix + name):
                    is_directory = present[name].is_dir(follow_symlinks=False)
                    self.dropped.add_new(self._root, prefix + name, is_directory=is_directory)

    def look_at_files(self, prefixes: Iterable[str]) -> None:
        """A write in place, or a rename over a file, leaves its kind as it was."""
        for prefix in prefixes:
            if not prefix.startswith(self._sealed):
                for name, entry in self._listing.directories.get(prefix, {}).items():
                    if isinstance(entry, str | CopyWithMode) and self._was_written(
                        prefix + name, entry
                    ):
                        self.dropped.edited.append(prefix + name)

    def _mirrors(self, view_path: str) -> bool:
        path = f"{self._root}/{view_path}"
        return os.path.islink(path) and os.readlink(path) == f"{self._layout.execroot}/{view_path}"

    def _was_written(self, view_path: str, entry: str | CopyWithMode) -> bool:
        now = status_of(f"{self._root}/{view_path}")
        if now is None or not stat.S_ISREG(now.st_mode) or not may_be_after(now, self._began):
            return False
        # `copy-reuse` follows a path with the mode, and with the version that it copied.
        path, *given = entry.split("\0") if isinstance(entry, str) else (entry.path, entry.mode)
        if (source := status_of(str(path))) is None:
            return False
        mode = int(given[0]) if given else source.st_mode & 0o777
        was = (source.st_size, source.st_mtime_ns, mode)
        return (now.st_size, now.st_mtime_ns, now.st_mode & 0o777) != was


def _is_of_its_kind(item: os.DirEntry[str], entry: Entry, are_links: bool) -> bool:
    if entry is None:
        return item.is_dir(follow_symlinks=False)
    if isinstance(entry, Content | CopyWithMode) or (isinstance(entry, str) and not are_links):
        return item.is_file(follow_symlinks=False)
    target = entry.target if isinstance(entry, Symlink) else entry
    return item.is_symlink() and os.readlink(item.path) == target
