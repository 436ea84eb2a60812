"""Views that change between a worker's requests.

A process cannot be moved to another directory, so its view keeps its root and changes inside.
That rules out `fuse-cached`, whose overlay needs a lower layer that stays as it was mounted.
"""

from spawnfs.staging.layout import Layout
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
        self.stager.restage(self.view, layout)

    def close(self) -> None:
        self.stager.destroy(self.view)
