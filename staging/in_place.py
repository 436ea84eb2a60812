"""The view of a spawn that is not sandboxed: the execroot itself, where that will do.

An input that is renamed or inline is not in the execroot, and putting it there could harm a source.
Nor may an edit in place touch its source before it has succeeded. Such a spawn runs in a mirror
instead: its inputs, plus links to all else that the execroot holds.
"""

import contextlib
import dataclasses
import os
from collections.abc import Iterator

from spawnfs.staging.collect import Collected
from spawnfs.staging.landing import InPlaceLanding, Landing
from spawnfs.staging.layout import InputSet, Layout
from spawnfs.staging.listing import Entries
from spawnfs.staging.physical import Forest
from spawnfs.staging.stager import Stager, View
from spawnfs.vfs.errors import InputError
from spawnfs.vfs.folder import BackingError
from spawnfs.vfs.tree import Absent, Dir, File, Node, Symlink, Tree, backing_path, leaves


class InPlace:
    """`forests` builds the mirrors."""

    def __init__(self, forests: Stager) -> None:
        self._forests = forests
        self._sets: dict[tuple[InputSet, str | None], bool] = {}

    def suffices(self, layout: Layout, execroot: str) -> bool:
        """Whether the execroot itself will do. Raises if an input is missing."""
        at_home = _at_home(layout.own, execroot) and not (layout.seeds or layout.edited)
        for each in layout.sets:
            key = (each, layout.batch)
            if key not in self._sets:
                self._sets[key] = _at_home(each.tree, execroot)
            at_home &= self._sets[key]
        return at_home

    @contextlib.contextmanager
    def view(self, layout: Layout, execroot: str) -> Iterator[tuple[View, Landing]]:
        area = self._forests.area
        if self.suffices(layout, execroot):
            view = View(layout, area.new_sandbox(), execroot, execroot)
            try:
                with InPlaceLanding(area, execroot, layout) as cleared:
                    yield view, cleared
            finally:
                area.discard(view.sandbox)
        else:
            landing, view = Landing(area, execroot, layout), self._mirror(layout, execroot)
            try:
                yield view, landing
            finally:
                self._forests.destroy(view)

    def _mirror(self, layout: Layout, execroot: str) -> View:
        view = self._forests.create(dataclasses.replace(layout, guard=False))
        assert isinstance(view, Forest)
        outputs = tuple(f"{path}/" for path in layout.all_outputs)
        made: dict[str, Entries] = {f"{path}/": {} for path in layout.directories}
        made.update(view.listing.directories)
        pending = [""]
        try:
            while pending:
                prefix = pending.pop()
                for name in _names_in(f"{execroot}/{prefix}"):
                    path = prefix + name
                    if f"{path}/".startswith(outputs):
                        continue
                    if f"{path}/" in made:
                        pending.append(f"{path}/")
                    elif name not in made[prefix]:
                        os.symlink(f"{execroot}/{path}", f"{view.root}/{path}")
        except BaseException:
            self._forests.destroy(view)
            raise
        return view

    def collect(self, view: View, landing: Landing) -> Collected:
        if isinstance(landing, InPlaceLanding):
            return landing.collect()
        return self._forests.collect(view)


def _names_in(directory: str) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError:
        return []


def _at_home(tree: Dir, execroot: str) -> bool:
    """Whether the execroot has each input at its view path. Raises if one is missing."""
    root = execroot.rstrip("/")
    return all([_is_at(node, path, f"{root}/{path}") for path, node in leaves(tree)])  # noqa: C419


def _is_at(node: Node, view_path: str, place: str) -> bool:
    if isinstance(node, Symlink):
        return os.path.islink(place) and os.readlink(place) == node.target
    source = backing_path(node)
    if source is None:
        return isinstance(node, Absent)
    try:
        status = os.stat(f"{source}/" if isinstance(node, Tree) else source)
    except OSError as error:
        raise InputError(BackingError(source, error).at(view_path)) from None
    if isinstance(node, File) and node.executable not in (None, bool(status.st_mode & 0o111)):
        return False
    return source == place or (os.path.exists(place) and os.path.samestat(status, os.stat(place)))
