"""`fuse-cached`: a warm read-only slot of the daemon's, under an overlay that takes the writes."""

import sys

from spawnfs.staging.layout import Layout
from spawnfs.staging.stager import View
from spawnfs.staging.virtual import Served, VirtualStager
from spawnfs.vfs.errors import UnavailableError


class FuseCachedStager(VirtualStager):
    name = "fuse-cached"
    needs_overlay = True

    def probe(self) -> None:
        if sys.platform != "linux":
            raise UnavailableError("it needs Linux's overlay filesystem", "use --stager fuse")
        super().probe()

    def open(self, layout: Layout, sandbox: str) -> View:
        upper = f"{sandbox}/execroot"
        client, name, slot = self.serve(layout, None)
        return Served(layout, sandbox, upper, upper, lower=slot, client=client, name=name)
