"""`fuse`: a directory of the daemon's mapped filesystem, whose writes land in a scratch."""

from spawnfs.daemon import wire
from spawnfs.staging.layout import Layout
from spawnfs.staging.stager import View
from spawnfs.staging.virtual import Served, VirtualStager


class FuseStager(VirtualStager):
    name = "fuse"

    def open(self, layout: Layout, sandbox: str) -> View:
        scratch = f"{sandbox}/execroot"
        client, name, path = self.serve(layout, scratch)
        return Served(layout, sandbox, path, scratch, client=client, name=name)

    def restage(self, view: View, layout: Layout) -> None:
        assert isinstance(view, Served) and view.client
        super().restage(view, layout)
        ids = tuple(each.id for each in layout.sets)
        self.ask(view.client, wire.ChangeView(view.name, layout.own, ids), layout)

    def retarget(self, view: View, layout: Layout) -> None:
        # The daemon is told last, so that the kernel caches nothing of a scratch half made.
        view.layout = layout
