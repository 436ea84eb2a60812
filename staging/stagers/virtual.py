"""What the stagers that ask the daemon for a view have in common."""

import contextlib
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from spawnfs.base import stalls
from spawnfs.base.errors import SpawnfsError, UnavailableError
from spawnfs.base.paths import ancestors
from spawnfs.daemon import wire
from spawnfs.staging.layout import InputSet, Layout, without_repeats
from spawnfs.staging.outputs.dropped import Dropped, strays
from spawnfs.staging.stager import Stager
from spawnfs.staging.view import View
from spawnfs.vfs.mounting import is_mounted, require_fuse
from spawnfs.vfs.report import SEEN, ViewReport
from spawnfs.vfs.tree import Dir, merge, nest

if TYPE_CHECKING:
    from spawnfs.staging.read_only import WriteWatch


class VirtualStager(Stager):
    audits = checks_digests = True

    @property
    def filesystem(self) -> wire.Filesystem:
        return cast("wire.Filesystem", self.name)

    def probe(self) -> None:
        if sys.platform == "linux":
            require_fuse()
        # A daemon that was started in another mount namespace is replaced, if it is idle.
        for may_replace in (True, False):
            with self.daemon.borrowed() as client:
                path = client.call(wire.EnsureMount(self.filesystem))["path"]
                with stalls.awaiting("the daemon"):
                    if is_mounted(path):
                        return
                if not (may_replace and client.stop(if_idle=True)):
                    break
        raise UnavailableError(
            f"the daemon's mount at {path} is not visible from this mount namespace",
            "run `spawnfs daemon stop`, or give this namespace a SPAWNFS_HOME of its own",
        )


class VirtualView(View):
    """A view of the daemon's. It has a connection to itself, and goes if that is lost."""

    def __init__(self, stager: VirtualStager, layout: Layout, kept: str | None = None) -> None:
        super().__init__(stager.area, layout, kept)
        self._stager = stager
        self._is_destroyed = False

    def _serve(self, scratch: str | None) -> str:
        """Returns the path at which the daemon shows the inputs."""
        layout, stager = self.layout, self._stager
        self._client = stager.daemon.take()
        self._held.callback(stager.daemon.give_back, self._client)
        inputs = layout.inputs
        own, repeated = without_repeats(_own_inputs(layout), inputs.repeats)
        ids = (*inputs.set_ids, *(each.id for each in repeated))
        request = wire.CreateView(stager.filesystem, own, ids, inputs.batch, scratch)
        request.audit, request.record = layout.tracing is not None, layout.tracing == "reads"
        reply = self._ask(request, repeated)
        self._name = reply["view"]
        self._held.callback(self._destroy)
        return str(reply["path"])

    def _ask(self, request: wire.Request, repeated: Sequence[InputSet] = ()) -> wire.Message:
        """Sends the request, and whichever input sets the daemon turns out to lack."""
        for _ in range(5):
            reply = self._client.call(request)
            missing = set(reply.get("missing_sets", ()))
            if not missing:
                return reply
            for each in (*self.layout.inputs.sets, *repeated):
                if each.id in missing:
                    tree = None if each.merkle else each.tree
                    self._client.call(wire.DefineSet(each.id, tree, each.merkle, each.is_watched))
        raise SpawnfsError("the daemon cannot hold all of this spawn's input sets at once")

    def _check_inputs(self) -> ViewReport:
        # The overlay has gone, so nothing needs the slot. One request spares the daemon a second.
        self._is_destroyed = self.lower is not None
        request = wire.DestroyView if self._is_destroyed else wire.CheckView
        reply = self._client.call(request(self._name))
        seen = {key: set(reply[key]) for key in SEEN if key in reply}
        self.removed = seen.get("removed", ())
        return ViewReport(list(reply["faults"]), **seen)

    def dropped(self) -> Dropped:
        if not self.removed and next(strays(self.written, self.layout), None) is None:
            return Dropped()
        from spawnfs.staging.stagers.virtual_changes import dropped_from

        return dropped_from(self)

    def _destroy(self) -> None:
        if not self._is_destroyed:
            with contextlib.suppress(SpawnfsError):
                self._client.post(wire.DestroyView(self._name))


class ScratchView(VirtualView):
    """One with no overlay: the daemon itself passes the command's writes to `written`."""

    def _watch_writes(self) -> "WriteWatch":
        """Any change below one of these directories changes it in the scratch."""
        from spawnfs.staging.read_only import WriteWatch

        paths = self.layout.read_only_dirs
        for path in paths:
            self._make_directories([*ancestors(path), path] if path else [])
        return WriteWatch(self.written, self.layout, [(p, True) for p in paths], relinked=False)


def _own_inputs(layout: Layout) -> Dir:
    own = layout.inputs.own
    if layout.tracing:
        # An overlay would answer for a directory that only upper has, and hide the lookups in it.
        outputs = tuple(f"{path}/" for path in layout.outputs.all)
        for path in layout.outputs.directories:
            if not f"{path}/".startswith(outputs):
                own = merge(own, nest(path, {}))
    return own
