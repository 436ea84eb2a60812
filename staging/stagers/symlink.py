"""`symlink`: a fresh forest of links for each spawn."""

import functools
import os

from spawnfs.staging.forests.forest import PhysicalStager
from spawnfs.staging.forests.listing import Listing
from spawnfs.staging.layout import Layout
from spawnfs.staging.outputs.collect import Collector


class SymlinkStager(PhysicalStager):
    name = "symlink"
    real_files = False

    @staticmethod
    def place_file(source: str, name: str, directory: int) -> None:
        os.symlink(source, name, dir_fd=directory)

    def exposes_sources(self, layout: Layout) -> bool:
        return layout.exposure.host_is_writable

    def identify_inputs(self, collector: Collector, listing: Listing) -> None:
        @functools.cache
        def targets() -> set[object]:
            return {entry for _, entry in listing.entries()}

        # `cp -a` or `mv` of an input gives a file under other stagers, so it must here.
        collector.is_staged_link = lambda target: target in targets()
