"""`fuse-cached`: a warm read-only slot of the daemon's, under an overlay that takes the writes."""

import sys

from spawnfs.staging.layout import Layout
from spawnfs.staging.overlay_links import linked_and_written
from spawnfs.staging.stager import View
from spawnfs.staging.virtual import Served, VirtualStager
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.errors import UnavailableError
from spawnfs.vfs.report import Report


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

    def check(self, view: View) -> Report:
        report = super().check(view)
        for path in linked_and_written(view.layout, view.written, Resolver(self.area.off_limits)):
            report.fault(
                f"input {path!r} was hard-linked and then written; under {self.name} its two names "
                "look like two files, so `cp` from one to the other empties both. Copy it in "
                "place of linking it, or use another --stager"
            )
        return report
