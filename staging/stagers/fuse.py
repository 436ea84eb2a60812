"""`fuse`: a directory of the daemon's mapped filesystem, whose writes land in a scratch."""

from spawnfs.daemon import wire
from spawnfs.staging.layout import Layout
from spawnfs.staging.stagers.virtual import ScratchView, VirtualStager, VirtualView
from spawnfs.staging.view import ChangingView


class _FuseView(ScratchView, ChangingView):
    def _stage(self) -> None:
        self._take_sandbox()
        self.root = self._serve(self.written)
        self._prepare_places()

    def show(self, layout: Layout) -> None:
        self._empty()
        self.layout = layout
        self._give_root_its_mode()
        self._prepare_places()
        # The daemon is told last, so that the kernel caches nothing of a scratch half made.
        self._ask(wire.ChangeView(self._name, layout.inputs.own, layout.inputs.set_ids))


class FuseStager(VirtualStager):
    name = "fuse"
    weakness = "inputs are read, and outputs written, more slowly"

    def changes_views(self) -> bool:
        """Whether `show` works, which depends on the daemon's binding."""
        with self.daemon.borrowed() as client:
            return bool(client.call(wire.EnsureMount(self.filesystem))["changes_views"])

    def view(self, layout: Layout, kept: str | None = None) -> VirtualView:
        return _FuseView(self, layout, kept)
