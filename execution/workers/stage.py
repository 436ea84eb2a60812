"""Views that change between a worker's requests.

A process cannot be moved to another directory, so its view keeps its root and changes inside.
That rules out `fuse-cached`, whose overlay needs a lower layer that stays as it was mounted.
"""

import os

from spawnfs.staging.layout import Layout
from spawnfs.staging.removal import remove
from spawnfs.staging.stager import Stager, View

AUTO = ("fuse", "symlink-reuse", "copy")


class Stage:
    def __init__(self, stager: Stager, layout: Layout, sandbox_dir: str = "") -> None:
        self.stager = stager
        self.sandbox_dir = sandbox_dir
        """Where a multiplex worker finds it, from its own directory."""
        self.view: View = stager.create(layout)

    def show(self, layout: Layout) -> None:
        """Makes the view as new: nothing stays of the last layout, or of what was written."""
        stager, view = self.stager, self.view
        if type(stager).restage is not Stager.restage:
            stager.restage(view, layout)
            return
        os.chmod(view.root, 0o755)
        for name in os.listdir(view.root):
            remove(f"{view.root}/{name}")
        self.view = stager.open(layout, view.sandbox)
        stager.fill(self.view)
        stager.prepare_outputs(self.view)

    def close(self) -> None:
        self.stager.destroy(self.view)
