"""`hardlink`: a fresh tree of hard links, or copies where a link cannot be made."""

import functools
import os

from spawnfs.staging.files import copy_input
from spawnfs.staging.forests.forest import PhysicalStager
from spawnfs.staging.forests.listing import Listing
from spawnfs.staging.layout import Layout
from spawnfs.staging.outputs.collect import Collector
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

    def identify_inputs(self, collector: Collector, listing: Listing) -> None:
        @functools.cache
        def sources() -> set[tuple[int, int]]:
            return {which_file(seen) for each in listing.states for _, seen in each.values()}

        collector.is_source = lambda status: which_file(stamp(status)) in sources()
