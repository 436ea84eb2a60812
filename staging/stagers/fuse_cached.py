"""`fuse-cached`: a warm read-only slot of the daemon's, under an overlay that takes the writes."""

import errno
import os
import sys

from spawnfs.base.errors import UnavailableError
from spawnfs.staging.layout import Layout
from spawnfs.staging.stagers.virtual import VirtualStager, VirtualView


class _OverlayView(VirtualView):
    def _stage(self) -> None:
        self._take_sandbox()
        self.lower = self._serve(None)
        self._prepare_places()


def _lacks_user_attributes(directory: str) -> bool:
    """Without `user.*` attributes an overlay mounts, and a trial command passes. Only a command
    that renames a directory fails, with EXDEV."""
    if sys.platform == "linux":
        try:
            # There is none to replace, so this writes nothing, and needs no room.
            os.setxattr(directory, "user.spawnfs", b"", os.XATTR_REPLACE)
        except OSError as error:
            return error.errno == errno.ENOTSUP
    return False


class FuseCachedStager(VirtualStager):
    name = "fuse-cached"
    needs_linux = needs_overlay = has_slots = True

    def probe(self) -> None:
        if sys.platform != "linux":
            raise UnavailableError("it needs Linux's overlay filesystem", "use --stager fuse")
        if _lacks_user_attributes(self.area.path):
            raise UnavailableError(
                f"the filesystem of {self.area.base} has no `user.*` extended attributes, which an "
                "overlay needs to rename and replace directories",
                "put --sandbox_base, or else SPAWNFS_HOME, on one that has them, such as ext4, or "
                "tmpfs from Linux 6.6",
            )
        super().probe()

    def view(self, layout: Layout, kept: str | None = None) -> VirtualView:
        return _OverlayView(self, layout, kept)
