"""A spawn's view: staged on entering a `with` block, and gone at its end."""

import abc
import contextlib
import functools
import os
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Self

from spawnfs.staging.area import Area
from spawnfs.staging.layout import Layout
from spawnfs.staging.outputs.collect import Collected, Collector
from spawnfs.staging.outputs.dropped import Dropped
from spawnfs.staging.removal import remove
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.report import ViewReport

if TYPE_CHECKING:
    from spawnfs.staging.read_only import WriteWatch


class View(abc.ABC):
    """Within the block: run the command, `check`, `collect`, and land what was collected.

    `kept` is a sandbox that `--sandbox_debug` left. The inputs are then shown again over what its
    command wrote, and the sandbox stays.
    """

    sandbox: str
    """A private directory that goes with the view. It holds `written`, or is that."""
    root: str
    """Where the command starts."""
    written: str
    """Where the command's writes land."""
    lower: str | None = None
    """If set, whoever runs the command must first mount an overlay of it, at and onto `root`."""
    link_targets: Collection[str] = ()
    """Host directories that the command must be able to read, since inputs link there."""
    seen_at: Sequence[str] = ()
    """Any other path under which the command was shown the view."""
    removed: Collection[str] = ()
    """After `check`: the inputs that the command removed, where `written` keeps no mark of it."""

    def __init__(self, area: Area, layout: Layout, kept: str | None = None) -> None:
        self.area = area
        self.layout = layout
        self._kept = kept
        self._held = contextlib.ExitStack()
        self._watch: WriteWatch | None = None

    def __enter__(self) -> Self:
        try:
            self._stage()
        except BaseException:
            self._held.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    @abc.abstractmethod
    def _stage(self) -> None:
        """Leaves in `_held` all that is to be undone."""

    def check(self) -> ViewReport:
        """What went wrong with the inputs while the command ran."""
        report = self._check_inputs()
        for fault in self._watch.faults() if self._watch else ():
            report.fault(fault)
        return report

    def _check_inputs(self) -> ViewReport:
        return ViewReport()

    def collect(self) -> Collected:
        return self.collector().collect(self.layout.outputs.files, self.layout.outputs.trees)

    def dropped(self) -> Dropped:
        """Call after `check`."""
        return Dropped()

    def links_into(self, directories: Collection[str]) -> list[str]:
        """The files that inputs link to directly inside any of `directories`."""
        return []

    @functools.cached_property
    def tmpdir(self) -> str:
        """A directory for temporary files, which goes with the view."""
        return self.area.shortened(self.new_directory())

    def collector(self) -> Collector:
        roots, doomed = [self.root, *self.seen_at], self.area.doomed(self.sandbox)
        prefix, is_upper = self.layout.exposure.link_prefix, self.lower is not None
        return Collector(self.written, roots, doomed, link_prefix=prefix, is_upper=is_upper)

    def new_directory(self, mode: int = 0o700) -> str:
        """An empty one, which goes with the view."""
        path = self.area.new_sandbox(mode)
        if not self.area.keep:
            self._held.callback(self.area.discard, path)
        return path

    def _take_sandbox(self) -> None:
        mode = self.layout.mode_of("")
        if self._kept or self.layout.exposure.host_is_writable or self.area.keep:
            self.sandbox = self._kept or self.new_directory()
            self.written = f"{self.sandbox}/execroot"
            if not self._kept:
                os.mkdir(self.written, mode)
                self.area.entry_delay()
        else:
            # No command can write to `..`, and a directory is a tenth of what a small spawn costs.
            self.sandbox = self.written = self.new_directory(mode)
        if not self._kept:
            self._undo_umask(self.written, mode)
        self.root = self.written

    def _undo_umask(self, directory: str, mode: int) -> None:
        """`mkdir` applied our umask: the area's, or the layout's if a session changed it since."""
        if mode & (self.area.umask | self.layout.umask):
            os.chmod(directory, mode)

    def _prepare_places(self) -> None:
        """Makes the outputs' parents, copies the seeds in, and watches `read_only_dirs`."""
        self._watch = None
        if self.layout.read_only_dirs:
            from spawnfs.staging.read_only import require_directories

            require_directories(self.layout, Resolver(self.area.off_limits))
        if self._kept:
            return
        self._make_directories(self.layout.outputs.directories)
        if self.layout.inputs.seeds:
            from spawnfs.staging.seeds import copy_seeds

            resolver = Resolver(self.area.off_limits)
            copy_seeds(self.layout.inputs.seeds, self.written, resolver, self.area.entry_delay)
        if self.layout.read_only_dirs:
            self._watch = self._watch_writes()

    def _watch_writes(self) -> "WriteWatch | None":
        """Over the `read_only_dirs`, unless no command could change them."""
        return None

    def _make_directories(self, paths: Sequence[str]) -> None:
        for path in paths:
            try:
                os.mkdir(f"{self.written}/{path}", mode := self.layout.mode_of(path))
                self._undo_umask(f"{self.written}/{path}", mode)
                self.area.entry_delay()
            except FileExistsError:
                if os.path.islink(f"{self.written}/{path}"):
                    raise


class ChangingView(View):
    """A view whose inputs can change under a worker that stays in it. An overlay's cannot."""

    @abc.abstractmethod
    def show(self, layout: Layout) -> None:
        """Makes the view as new for `layout`, under an idle process that stays in its root."""

    def _give_root_its_mode(self) -> None:
        os.chmod(self.written, self.layout.mode_of(""))

    def _empty(self) -> None:
        os.chmod(self.written, 0o700)
        for name in os.listdir(self.written):
            remove(f"{self.written}/{name}", self.area.entry_delay)
