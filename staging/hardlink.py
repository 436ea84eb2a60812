"""`hardlink`: a fresh tree of hard links, or copies where a link cannot be made."""

import os

from spawnfs.staging.collect import Collector
from spawnfs.staging.files import copy_input
from spawnfs.staging.layout import Layout
from spawnfs.staging.physical import PhysicalStager
from spawnfs.staging.stager import View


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
        collector = super().collector(view)
        collector.shares_inodes = True
        return collector
