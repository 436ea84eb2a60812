"""What the stagers that make a real tree have in common."""

import abc
import os
from collections.abc import Collection
from dataclasses import dataclass, field

from spawnfs.staging.layout import Layout
from spawnfs.staging.listing import Listing, build
from spawnfs.staging.stager import Stager, View
from spawnfs.vfs.freshness import is_intact, stamp
from spawnfs.vfs.report import Report


@dataclass(eq=False)
class Forest(View):
    listing: Listing = field(default_factory=Listing)

    def links_into(self, directories: Collection[str]) -> list[str]:
        files = (entry for _, entry in self.listing.entries() if isinstance(entry, str))
        return [path for path in files if os.path.dirname(path) in directories]


class PhysicalStager(Stager):
    @staticmethod
    @abc.abstractmethod
    def place_file(source: str, name: str, directory: int) -> None: ...

    def exposes_sources(self, layout: Layout) -> bool:
        """Whether the command could write to a source through its view."""
        return False

    def open(self, layout: Layout, sandbox: str) -> Forest:
        return self.forest(layout, sandbox, self.read(layout))

    def read(self, layout: Layout) -> Listing:
        return self.lister.read(layout.tree, layout.batch, states=self.exposes_sources(layout))

    def forest(self, layout: Layout, sandbox: str, listing: Listing) -> Forest:
        root = f"{sandbox}/execroot"
        targets = () if self.real_files else listing.source_directories
        return Forest(layout, sandbox, root, root, None, targets, listing)

    def retarget(self, view: View, layout: Layout) -> None:
        vars(view).update(vars(self.open(layout, view.sandbox)))

    def fill(self, view: View) -> None:
        assert isinstance(view, Forest)
        build(view.listing, view.root, self.place_file)

    def check(self, view: View) -> Report:
        assert isinstance(view, Forest)
        report = Report()
        for states in view.listing.states:
            for path, (view_path, before) in states.items():
                try:
                    unchanged = is_intact(before, stamp(os.lstat(path)), relinked=self.relinks)
                except OSError:
                    unchanged = False
                if not unchanged:
                    report.fault(f"input {view_path!r}: {path} was changed while the spawn ran")
        if report.faults:
            self.lister.forget()
        return report
