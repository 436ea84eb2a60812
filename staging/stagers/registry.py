"""Every stager. The conformance suite, `doctor` and the benchmark all read this list."""

from typing import TYPE_CHECKING

from spawnfs.base.registry import Registry

if TYPE_CHECKING:
    from spawnfs.staging.stager import Stager

STAGERS: "Registry[type[Stager]]" = Registry(
    __package__,
    {
        "fuse-cached": "fuse_cached.FuseCachedStager",
        "fuse-direct": "fuse_direct.FuseDirectStager",
        "fuse": "fuse.FuseStager",
        "symlink": "symlink.SymlinkStager",
        "symlink-reuse": "symlink_reuse.SymlinkReuseStager",
        "hardlink": "hardlink.HardlinkStager",
        "copy": "copy.CopyStager",
        "copy-reuse": "copy_reuse.CopyReuseStager",
    },
)

AUTO = ("fuse-cached", "fuse-direct", "fuse", "copy-reuse")
"""What `auto` tries, in order, passing over those that cannot do what is asked of them.

None is a forest: tools follow its links to undeclared files, and `find -type f` skips them.
"""
