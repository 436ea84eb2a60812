"""What the two stagers that ask the daemon for a view have in common."""

import contextlib
import os
import sys
from dataclasses import dataclass
from typing import cast

from spawnfs.daemon import patience, wire
from spawnfs.daemon.client import Client
from spawnfs.staging.layout import Layout
from spawnfs.staging.stager import Stager, View
from spawnfs.vfs.errors import SpawnfsError, UnavailableError
from spawnfs.vfs.mounting import require_fuse
from spawnfs.vfs.report import Report
from spawnfs.vfs.tree import Dir, merge, nest


@dataclass(eq=False)
class Served(View):
    client: Client | None = None
    name: str = ""
    released: bool = False


class VirtualStager(Stager):
    audits = True

    @property
    def filesystem(self) -> wire.Filesystem:
        return cast("wire.Filesystem", self.name)

    def probe(self) -> None:
        if sys.platform == "linux":
            require_fuse()
        # A daemon that was started in another mount namespace is replaced, if it is idle.
        for may_replace in (True, False):
            with self.daemon.borrowed() as client:
                path = client.call(wire.Mount(self.filesystem))["path"]
                with patience.awaiting("the daemon"):
                    if os.path.ismount(path):
                        return
                if not (may_replace and client.stop(if_idle=True)):
                    break
        raise UnavailableError(
            f"the daemon's mount at {path} is not visible from this mount namespace",
            "run `spawnfs daemon stop`, or give this namespace a SPAWNFS_HOME of its own",
        )

    def serve(self, layout: Layout, scratch: str | None) -> tuple[Client, str, str]:
        """The connection that owns a new view, its name and its path."""
        ids = tuple(each.id for each in layout.sets)
        request = wire.CreateView(
            self.filesystem, _own_inputs(layout), ids, layout.batch, scratch, layout.audit
        )
        client = self.daemon.take()
        try:
            reply = self.ask(client, request, layout)
        except BaseException:
            self.daemon.give_back(client)
            raise
        return client, reply["view"], reply["path"]

    @staticmethod
    def ask(client: Client, request: wire.Request, layout: Layout) -> wire.Message:
        """Sends the request, and whichever input sets the daemon turns out to lack."""
        for _ in range(5):
            reply = client.call(request)
            missing = reply.get("missing_sets")
            if not missing:
                return reply
            for each in layout.sets:
                if each.id in missing:
                    client.call(
                        wire.DefineSet(each.id, None if each.merkle else each.tree, each.merkle)
                    )
        raise SpawnfsError("the daemon cannot hold all of this spawn's input sets at once")

    def check(self, view: View) -> Report:
        assert isinstance(view, Served) and view.client
        # An overlay's view is never used again, so one request can also give up its slot.
        view.released = self.needs_overlay
        reply = view.client.call((wire.DestroyView if view.released else wire.CheckView)(view.name))
        if not view.layout.audit:
            return Report(list(reply["faults"]))
        return Report(list(reply["faults"]), set(reply["found"]), set(reply["missed"]))

    def release(self, view: View) -> None:
        assert isinstance(view, Served) and view.client
        if not view.released:
            with contextlib.suppress(SpawnfsError):  # A lost connection takes its views with it.
                view.client.call(wire.DestroyView(view.name))
        self.daemon.give_back(view.client)


def _own_inputs(layout: Layout) -> Dir:
    own = layout.own
    if layout.audit:
        # An overlay would answer for a directory that only upper has, and hide the lookups in it.
        outputs = tuple(f"{path}/" for path in layout.all_outputs)
        for path in layout.directories:
            if not f"{path}/".startswith(outputs):
                own = merge(own, nest(path, {}))
    return own
