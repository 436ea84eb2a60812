"""The view of a spawn that is not sandboxed: the execroot itself, where that will do.

An input that is renamed or inline is not in the execroot, and putting it there could harm a source.
Nor may an edit in place touch its source before it has succeeded. Such a spawn runs in a mirror
instead: its inputs, plus links to all else that the execroot holds.
"""

import os
from collections.abc import Sequence

from spawnfs.base.errors import InputError
from spawnfs.staging.area import Area
from spawnfs.staging.layout import Exposure, InputSet, Layout, Place, without_repeats
from spawnfs.staging.view import View
from spawnfs.vfs.folder import BackingError
from spawnfs.vfs.tree import Absent, Dir, File, Node, Symlink, Tree, backing_path, leaves


class Execroot(View):
    """Stages nothing, and collects nothing: an InPlaceLanding finds the outputs where they are."""

    def __init__(self, area: Area, execroot: str, umask: int, places: Sequence[Place] = ()) -> None:
        super().__init__(area, Layout(umask=umask, exposure=Exposure(places=places)))
        self.sandbox, self.root, self.written = area.path, execroot, execroot

    def _stage(self) -> None:
        pass


class InPlace:
    def __init__(self) -> None:
        self._batch: str | None = None
        self._sets: dict[InputSet, bool] = {}

    def suffices(self, layout: Layout, execroot: str) -> bool:
        """Whether the execroot itself will do. Raises if an input is missing."""
        rest, repeated = without_repeats(layout.inputs.own, layout.inputs.repeats)
        at_home = _at_home(rest, execroot) and not (layout.inputs.seeds or layout.outputs.edited)
        known = self._sets if layout.inputs.batch and layout.inputs.batch == self._batch else {}
        self._batch, self._sets = layout.inputs.batch, known
        for each in (*layout.inputs.sets, *repeated):
            if each not in known:
                known[each] = _at_home(each.tree, execroot)
            at_home &= known[each]
        return at_home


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
