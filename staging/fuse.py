"""`fuse`: a directory of the daemon's mapped filesystem, whose writes land in a scratch."""

import os

from spawnfs.daemon import wire
from spawnfs.staging.layout import Layout
from spawnfs.staging.removal import remove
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
        os.chmod(view.written, 0o755)
        for name in os.listdir(view.written):
            remove(f"{view.written}/{name}")
        view.layout = layout
        self.prepare_outputs(view)
        ids = tuple(each.id for each in layout.sets)
        self.ask(view.client, wire.ChangeView(view.name, layout.own, ids), layout)
