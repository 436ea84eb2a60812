"""`hardlink`: a fresh tree of hard links, or copies where a link cannot be made."""

import functools
import os

from spawnfs.staging.collect import Collector
from spawnfs.staging.files import copy_input
from spawnfs.staging.layout import Layout
from spawnfs.staging.physical import Forest, PhysicalStager
from spawnfs.staging.stager import View
from spawnfs.vfs.freshness import stamp, which_file


class HardlinkStager(PhysicalStager):
    name = "hardlink"
    relinks = True

    @staticmethod
    def place_file(source: str, name: str, directory: int) -> None:
        try:
            os.link(source, name, dst_dir_fd=directory)
        except OSError:
            copy_input(source, name, directory)

    def exposes_sources(self, layout: Layout) -> bool:
        return True

    def collector(self, view: View) -> Collector:
        assert isinstance(view, Forest)

        @functools.cache
        def sources() -> set[tuple[int, int]]:
            return {which_file(seen) for each in view.listing.states for _, seen in each.values()}

        collector = super().collector(view)
        collector.is_source = lambda status: which_file(stamp(status)) in sources()
        return collector
