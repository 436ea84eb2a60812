"""Every stager. The conformance suite, `doctor` and the benchmark all read this list."""

from spawnfs.staging.copy import CopyStager
from spawnfs.staging.fuse import FuseStager
from spawnfs.staging.fuse_cached import FuseCachedStager
from spawnfs.staging.hardlink import HardlinkStager
from spawnfs.staging.stager import Stager
from spawnfs.staging.symlink import SymlinkStager
from spawnfs.staging.symlink_reuse import SymlinkReuseStager

_ALL: tuple[type[Stager], ...] = (
    FuseCachedStager,
    FuseStager,
    SymlinkStager,
    SymlinkReuseStager,
    HardlinkStager,
    CopyStager,
)
STAGERS = {stager.name: stager for stager in _ALL}

AUTO = ("fuse-cached", "fuse", "symlink-reuse", "copy")
"""What `auto` tries, in order, passing over those that cannot do what is asked of them."""
