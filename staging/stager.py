"""The interface that physical and virtual stagers share."""

import abc
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar

from spawnfs.daemon.client import SharedClient
from spawnfs.staging.area import Area
from spawnfs.staging.collect import Collected, Collector
from spawnfs.staging.layout import Layout
from spawnfs.staging.listing import Lister
from spawnfs.staging.removal import remove
from spawnfs.staging.seeds import copy_seeds
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.errors import SpawnfsError
from spawnfs.vfs.report import Report


@dataclass(eq=False)
class View:
    layout: Layout
    sandbox: str
    """A private directory that goes with the view."""
    root: str
    """Where the command starts."""
    written: str
    """Where the command's writes land."""
    lower: str | None = None
    """If set, whoever runs the command must first mount an overlay of it, at and onto `root`."""
    link_targets: Collection[str] = ()
    """Host directories that the command must be able to read, since inputs link there."""

    def links_into(self, directories: Collection[str]) -> list[str]:
        """The files that inputs link to directly inside any of `directories`."""
        return []


class Stager(abc.ABC):
    """For each spawn: `create`, run, `check`, `collect`, land, `destroy`. Threads share one."""

    name: ClassVar[str]
    real_files: ClassVar[bool] = True
    """False if inputs are links, which a tool can follow out of the view."""
    relinks: ClassVar[bool] = False
    """True if staging links to the sources, and so moves their ctime."""
    needs_overlay: ClassVar[bool] = False
    audits: ClassVar[bool] = False

    def __init__(self, area: Area, daemon: SharedClient) -> None:
        self.area = area
        self.daemon = daemon
        self.lister = Lister(area.off_limits)

    def probe(self) -> None:  # noqa: B027 (most stagers work anywhere)
        """Raises UnavailableError if this host rules the stager out."""

    def create(self, layout: Layout) -> View:
        sandbox = self.area.new_sandbox()
        try:
            os.mkdir(f"{sandbox}/execroot", 0o755)
            view = self.open(layout, sandbox)
            try:
                self.fill(view)
                self.prepare_outputs(view)
            except BaseException:
                self.release(view)
                raise
        except BaseException:
            self.area.discard(sandbox)
            raise
        return view

    @abc.abstractmethod
    def open(self, layout: Layout, sandbox: str) -> View:
        """The view over what `sandbox` holds: nothing yet, or a sandbox kept for debugging."""

    def fill(self, view: View) -> None:  # noqa: B027 (a virtual view has nothing to make)
        """Makes the inputs on disk."""

    def prepare_outputs(self, view: View) -> None:
        for path in view.layout.directories:
            try:
                os.mkdir(f"{view.written}/{path}", 0o755)
            except FileExistsError:
                if os.path.islink(f"{view.written}/{path}"):
                    raise
        if view.layout.seeds:
            copy_seeds(view.layout.seeds, view.written, Resolver(self.area.off_limits))

    def restage(self, view: View, layout: Layout) -> None:
        """Makes the view as new for `layout`, under an idle process that stays in its root."""
        os.chmod(view.written, 0o755)
        for name in os.listdir(view.written):
            remove(f"{view.written}/{name}")
        self.retarget(view, layout)
        self.fill(view)
        self.prepare_outputs(view)

    def retarget(self, view: View, layout: Layout) -> None:
        """The part of `restage` that `open` does for a new view."""
        raise SpawnfsError(f"the {self.name} stager cannot change a view that is in use")

    def check(self, view: View) -> Report:
        """What went wrong with the inputs while the command ran."""
        return Report()

    def collector(self, view: View) -> Collector:
        return Collector(view.written, [view.root], [view.sandbox])

    def collect(self, view: View, seen_at: Sequence[str] = ()) -> Collected:
        """`seen_at` has any other path under which the backend showed the view."""
        collector = self.collector(view)
        collector.roots = [*collector.roots, *seen_at]
        return collector.collect(view.layout.outputs, view.layout.output_dirs)

    def release(self, view: View) -> None:  # noqa: B027 (a forest holds nothing but its files)
        """Gives back all that the view holds, but for its sandbox."""

    def destroy(self, view: View) -> None:
        self.release(view)
        if not self.area.keep:
            self.area.discard(view.sandbox)

    def close(self) -> None:  # noqa: B027 (few stagers keep anything between spawns)
        """The run is over."""
