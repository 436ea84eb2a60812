"""`fuse-cached`: a warm read-only slot of the daemon's, under an overlay that takes the writes."""

import sys

from spawnfs.base.errors import UnavailableError
from spawnfs.staging.layout import Layout
from spawnfs.staging.overlay_links import linked_and_written
from spawnfs.staging.virtual import Served, VirtualStager
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.report import Report


class _Overlaid(Served):
    def _stage(self) -> None:
        self._take_sandbox()
        self.lower = self._serve(None)
        self._prepare_places()

    def _check_inputs(self) -> Report:
        report = super()._check_inputs()
        for path in linked_and_written(self.layout, self.written, Resolver(self.area.off_limits)):
            report.fault(
                f"input {path!r} was hard-linked and then written; under fuse-cached its two names "
                "look like two files, so `cp` from one to the other empties both. Copy it in "
                "place of linking it, or use another --stager"
            )
        return report


class FuseCachedStager(VirtualStager):
    name = "fuse-cached"
    needs_overlay = True

    def probe(self) -> None:
        if sys.platform != "linux":
            raise UnavailableError("it needs Linux's overlay filesystem", "use --stager fuse")
        super().probe()

    def view(self, layout: Layout, kept: str | None = None) -> Served:
        return _Overlaid(self, layout, kept)
