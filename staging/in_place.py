"""The view of a spawn that is not sandboxed: the execroot itself, where that will do.

An input that is renamed or inline is not in the execroot, and putting it there could harm a source.
Such a spawn runs in a mirror instead: its inputs, plus links to all else that the execroot holds.
"""

import contextlib
import os

from spawnfs.staging.area import Area
from spawnfs.staging.collect import Collected, Collector, destination_of
from spawnfs.staging.files import copy_input
from spawnfs.staging.layout import Layout
from spawnfs.staging.listing import Lister, build
from spawnfs.staging.removal import remove
from spawnfs.staging.stager import View
from spawnfs.staging.symlink import SymlinkStager
from spawnfs.vfs.errors import InputError
from spawnfs.vfs.folder import BackingError
from spawnfs.vfs.tree import Absent, Dir, File, Node, Symlink, Tree, backing_path, leaves


class InPlace:
    def __init__(self, area: Area) -> None:
        self._area = area
        self._lister = Lister(area.off_limits)
        self._sets: dict[tuple[str, str | None], bool] = {}

    def create(self, layout: Layout, execroot: str) -> View:
        at_home = _at_home(layout.own, execroot) and not layout.seeds
        for each in layout.sets:
            key = (each.id, layout.batch)
            if key not in self._sets:
                self._sets[key] = _at_home(each.tree, execroot)
            at_home &= self._sets[key]
        sandbox = self._area.new_sandbox()
        if not at_home:
            return self._mirror(layout, execroot, sandbox)
        for output in (*layout.outputs, *layout.output_dirs):
            remove(destination_of(execroot, output))
        for directory in layout.directories:
            os.makedirs(destination_of(execroot, directory), exist_ok=True)
        return View(layout, sandbox, execroot, execroot)

    def _mirror(self, layout: Layout, execroot: str, sandbox: str) -> View:
        root = f"{sandbox}/execroot"
        os.mkdir(root, 0o755)
        listing = self._lister.read(layout.tree, layout.batch)
        build(listing, root, SymlinkStager.place_file)
        for directory in layout.directories:
            os.makedirs(f"{root}/{directory}", exist_ok=True)
        build(Lister(self._area.off_limits).read(layout.seeds), root, copy_input)
        outputs = tuple(f"{path}/" for path in (*layout.outputs, *layout.output_dirs))
        for prefix in {*listing.directories, *(f"{path}/" for path in layout.directories)}:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                for name in os.listdir(f"{execroot}/{prefix}"):
                    if not f"{prefix}{name}/".startswith(outputs):
                        with contextlib.suppress(FileExistsError):
                            os.symlink(f"{execroot}/{prefix}{name}", f"{root}/{prefix}{name}")
        return View(layout, sandbox, root, root, link_targets=listing.source_directories)

    def collect(self, view: View, execroot: str) -> Collected:
        layout = view.layout
        if view.root != execroot:
            collector = Collector(self._area, view.root, [view.root], [view.sandbox])
            collector.is_staged_link = lambda target: (
                os.path.dirname(target) in view.link_targets and os.path.isfile(target)
            )
            return collector.collect(layout.outputs, layout.output_dirs, execroot)
        collected = Collected()
        for output in (*layout.outputs, *layout.output_dirs):
            present = os.path.isdir if output in layout.output_dirs else os.path.lexists
            if present(f"{execroot}/{output}"):
                collected.outputs.append(output)
            else:
                collected.problems.append(f"output {output!r} was not created")
        return collected

    def destroy(self, view: View) -> None:
        self._area.discard(view.sandbox)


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
