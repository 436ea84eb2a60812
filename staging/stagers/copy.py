"""`copy`: a fresh tree of copies, which are clones where the filesystem can make them."""

from spawnfs.staging.files import copy_input
from spawnfs.staging.forests.forest import PhysicalStager


class CopyStager(PhysicalStager):
    name = "copy"

    @staticmethod
    def place_file(source: str, name: str, directory: int) -> None:
        copy_input(source, name, directory)
