"""What the stagers that make a real tree have in common."""

import abc
import functools
import os
import time
from collections.abc import Collection, Iterator

from spawnfs.daemon.client import ClientPool
from spawnfs.staging.area import Area
from spawnfs.staging.forests.changes import ForestChanges
from spawnfs.staging.forests.listing import (
    CopyWithMode,
    Listing,
    build,
    listing_of,
    stamped_listing_of,
    with_links_rerouted,
)
from spawnfs.staging.layout import Layout
from spawnfs.staging.outputs.collect import Collector
from spawnfs.staging.outputs.dropped import Dropped
from spawnfs.staging.read_only import WriteWatch
from spawnfs.staging.stager import Stager
from spawnfs.staging.view import ChangingView
from spawnfs.vfs.freshness import is_intact, stamp
from spawnfs.vfs.report import ViewReport
from spawnfs.vfs.tree import Content
from spawnfs.vfs.walk import Summaries, Summarise


class PhysicalStager(Stager):
    def __init__(self, area: Area, daemon: ClientPool) -> None:
        super().__init__(area, daemon)
        self.listings: Summaries[Listing] = Summaries(area.off_limits)
        self.stamped_listings: Summaries[Listing] = Summaries(area.off_limits)

    @staticmethod
    @abc.abstractmethod
    def place_file(source: str, name: str, directory: int) -> None: ...

    def exposes_sources(self, layout: Layout) -> bool:
        """Whether the command could write to a source through its view."""
        return False

    def lister(self, layout: Layout) -> Summarise[Listing]:
        """What makes the entries that `place_file` is given."""
        summarise = stamped_listing_of if self.exposes_sources(layout) else listing_of
        if layout.exposure.places and not self.real_files:
            return functools.partial(with_links_rerouted, layout, summarise)
        return summarise

    def identify_inputs(self, collector: Collector, listing: Listing) -> None:
        """Tells `collector` how to know an input that became an output, as by `mv in out`."""

    def view(self, layout: Layout, kept: str | None = None) -> "Forest":
        return Forest(self, layout, kept)

    def close(self) -> None:
        for each in (self.listings, self.stamped_listings):
            each.forget()


class Forest(ChangingView):
    def __init__(self, stager: PhysicalStager, layout: Layout, kept: str | None = None) -> None:
        super().__init__(stager.area, layout, kept)
        self._stager = stager

    def _stage(self) -> None:
        self._read(self.layout)
        self._take_sandbox()
        if not self._kept:
            self._fill()

    def show(self, layout: Layout) -> None:
        self._empty()
        self._read(layout)
        self._fill()

    def _read(self, layout: Layout) -> None:
        stager, self.layout = self._stager, layout
        listings = stager.stamped_listings if stager.exposes_sources(layout) else stager.listings
        self.listing = listing = listings.of(
            [layout.inputs.tree], layout.inputs.batch, stager.lister(layout)
        )
        self.link_targets = () if stager.real_files else listing.source_directories

    def _fill(self) -> None:
        self._place_inputs()
        self._give_root_its_mode()
        self._prepare_places()
        self._filled_at = time.time_ns()
        self._touched: set[str] | None = None

    def _place_inputs(self) -> None:
        build(self.listing, self.root, self._stager.place_file, self.area.entry_delay)

    def _watch_writes(self) -> WriteWatch:
        contents, relinked = self._read_only_contents(), self._stager.relinks
        return WriteWatch(self.root, self.layout, contents, relinked=relinked)

    def _read_only_contents(self) -> Iterator[tuple[str, bool]]:
        prefixes = self.layout.read_only_prefixes
        files = (Content, CopyWithMode, str) if self._stager.real_files else (Content, CopyWithMode)
        for prefix, entries in self.listing.directories.items():
            if prefix.startswith(prefixes):
                yield prefix[:-1], True
                for name, entry in entries.items():
                    if isinstance(entry, files):
                        yield prefix + name, isinstance(entry, Content)

    def links_into(self, directories: Collection[str]) -> list[str]:
        files = (entry for _, entry in self.listing.entries() if isinstance(entry, str))
        return [path for path in files if os.path.dirname(path) in directories]

    def _check_inputs(self) -> ViewReport:
        report, relinked = ViewReport(), self._stager.relinks
        for states in self.listing.states:
            for path, (view_path, before) in states.items():
                try:
                    unchanged = is_intact(before, stamp(os.lstat(path)), relinked=relinked)
                except OSError:
                    unchanged = False
                if not unchanged:
                    report.fault(f"input {view_path!r}: {path} was changed while the spawn ran")
        if report.faults:
            self._stager.stamped_listings.forget()
        return report

    def dropped(self) -> Dropped:
        inspection = ForestChanges(self.root, self.layout, self.listing, self._filled_at)
        self._touched = inspection.places() | self._changed_directories(inspection)
        inspection.look_at_entries(self._touched, are_links=not self._stager.real_files)
        if self._stager.real_files:
            everywhere = self._may_be_written()
            inspection.look_at_files(self.listing.directories if everywhere else self._touched)
        return inspection.dropped

    def _changed_directories(self, inspection: ForestChanges) -> set[str]:
        return set(filter(inspection.is_new, self.listing.directories))

    def _may_be_written(self) -> bool:
        """Whether any file may have been written in place. With hard links, `check` has said."""
        return not self._stager.relinks

    def collector(self) -> Collector:
        collector = super().collector()
        self._stager.identify_inputs(collector, self.listing)
        return collector
