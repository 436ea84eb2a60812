"""`fuse-direct`: a warm slot of the daemon's, which passes writes to a scratch with no overlay."""

import sys

from spawnfs.base.errors import UnavailableError
from spawnfs.staging.layout import Layout
from spawnfs.staging.stagers.virtual import ScratchView, VirtualStager, VirtualView


class _DirectView(ScratchView):
    def _stage(self) -> None:
        self._take_sandbox()
        self._prepare_places()
        # The daemon is told last: it reads the scratch once, and must then be its only writer.
        self.root = self._serve(self.written)


class FuseDirectStager(VirtualStager):
    name = "fuse-direct"
    needs_linux = has_slots = True
    weakness = "outputs are written more slowly"

    def probe(self) -> None:
        if sys.platform != "linux":
            raise UnavailableError("it needs Linux", "use --stager fuse")
        super().probe()

    def view(self, layout: Layout, kept: str | None = None) -> VirtualView:
        return _DirectView(self, layout, kept)
