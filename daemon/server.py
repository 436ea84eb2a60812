"""The daemon's socket: many clients at once, none of which can stall another."""

import contextlib
import logging
import os
import socket
import time

from spawnfs.base import framing
from spawnfs.base.errors import InputError, SpawnfsError, UnavailableError, describe
from spawnfs.base.home import Home
from spawnfs.base.services.memory import return_freed_memory
from spawnfs.base.services.resources import fixed_limits
from spawnfs.base.services.server import Server
from spawnfs.base.services.service import Service
from spawnfs.daemon import wire
from spawnfs.daemon.extras import ExtraDaemons, extra_homes
from spawnfs.daemon.mounts import POINTS, DaemonMounts
from spawnfs.daemon.sets import Sets, UnknownSetsError
from spawnfs.daemon.views import Owner, Views

_log = logging.getLogger(__name__)
_COMPANION_SECONDS = 10
_ORPHAN_SECONDS = 0.5
_WATCHING_SECONDS = 60
"""After the last client, in case another batch has the same input sets."""


class _Peer(Owner):
    greeted = False
    companion = False

    def __init__(self) -> None:
        super().__init__()
        self.held = contextlib.ExitStack()


class Daemon:
    def __init__(self, service: Service, listener: socket.socket, idle_timeout: float) -> None:
        self._service = service
        self._idle_timeout = idle_timeout
        self._mounts = DaemonMounts(service.home)
        self._is_extra = bool(service.home.part)
        self._extras = ExtraDaemons(service.home, idle_timeout, self._mounts.imitation)
        self._sets = Sets()
        self._views = Views(self._mounts, self._sets)
        self._peers: dict[_Peer, socket.socket] = {}
        self._started = self._last_used = time.monotonic()
        self._limits = fixed_limits()
        self._server = Server(listener, self._talk, parting_seconds=0)

    def serve(self) -> None:
        self._server.stop_at_signals()
        self._mounts.clear_leftovers()
        if not self._is_extra:
            self._extras.stop()
        _log.info("listening; pid %d", os.getpid())
        try:
            with self._server:
                self._wait_until_unwanted()
                self._server.stop()
                if not self._is_extra:
                    self._dismiss_companions()
                    self._extras.stop()
        finally:
            self._service.withdraw()
            self._mounts.close()
            _log.info("stopped")

    def _wait_until_unwanted(self) -> None:
        while not self._server.is_over(min(1, self._idle_timeout / 4)):
            if not self._is_idle(None):
                self._last_used = time.monotonic()
            unused = time.monotonic() - self._last_used
            if unused > _WATCHING_SECONDS:
                self._views.rest()
            is_orphan = self._is_extra and not self._peers and unused > _ORPHAN_SECONDS
            if (
                is_orphan
                or unused > self._idle_timeout
                or not os.path.exists(self._service.socket_path)
            ):
                return

    def _dismiss_companions(self) -> None:
        """End of input tells each to stop; it closes its own side once its processes are gone."""
        for peer, connection in self._peers.copy().items():
            if peer.companion:
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_WR)
        deadline = time.monotonic() + _COMPANION_SECONDS
        while any(peer.companion for peer in list(self._peers)) and time.monotonic() < deadline:
            time.sleep(0.005)

    def _is_idle(self, but_for: _Peer | None) -> bool:
        in_use = any(peer is not but_for and not peer.companion for peer in list(self._peers))
        return not in_use and not self._views.lasting()

    def _talk(self, connection: socket.socket) -> None:
        peer = _Peer()
        self._peers[peer] = connection
        try:
            while True:
                reply, stop = self._answer(framing.receive(connection), peer)
                try:
                    connection.sendall(reply)
                finally:
                    if stop:
                        self._server.stop()
        except InputError as error:  # A message that is too long to read past.
            connection.sendall(wire.frame(_refusal(error)))
        finally:
            peer.held.close()
            self._views.abandon(peer)
            del self._peers[peer]
            if not self._peers or peer.batch is not None:
                self._sets.rest()
                return_freed_memory()
            self._last_used = time.monotonic()

    def _answer(self, body: bytearray, peer: _Peer) -> tuple[bytes, bool]:
        """The reply, and whether to stop once it is sent."""
        try:
            reply = self._handle(wire.decode_request(body), peer)
            return wire.frame(reply), bool(reply.get("stopping"))
        except UnknownSetsError as error:
            return wire.frame({"missing_sets": error.ids}), False
        except (SpawnfsError, OSError) as error:
            return wire.frame(_refusal(error)), False
        except Exception as error:
            _log.exception("a request failed")
            return wire.frame(_refusal(SpawnfsError(f"the daemon failed: {error!a}"))), False

    def _handle(self, request: wire.AnyRequest, peer: _Peer) -> wire.Message:
        match request:
            case wire.Hello():
                peer.greeted = request.version == wire.VERSION
                peer.companion = request.companion
                versions = {"version": wire.VERSION, "revision": wire.REVISION}
                greeting = {**versions, "pid": os.getpid(), "room": self._limits}
                if request.spread and peer.greeted and not self._is_extra:
                    seat = self._extras.seat(is_companion=peer.companion)
                    if part := peer.held.enter_context(seat):
                        greeting["extra"] = part
                refusal = InputError(f"this daemon speaks protocol version {wire.VERSION}")
                return greeting if peer.greeted else {**greeting, **_refusal(refusal)}
            case wire.Stop():
                return {"stopping": not request.if_idle or self._is_idle(peer)}
            case wire.GetStatus():
                self._extras.add_to(status := self._status())
                return status
            case _ if not peer.greeted:
                raise InputError("the first request must be a hello, in this daemon's version")
            case wire.EnsureMount():
                if request.filesystem == "fuse-cached":
                    return {"path": self._mounts.cached().path}
                if request.filesystem == "fuse-direct":
                    return {"path": self._mounts.direct().path}
                mapped = self._mounts.mapped()
                return {"path": mapped.path, "changes_views": mapped.invalidates}
            case wire.DefineSet():
                self._sets.define(request)
                return {}
            case wire.CreateView():
                return self._views.create(request, peer)
            case wire.ChangeView():
                return self._views.change(request, peer)
            case wire.CheckView():
                return self._views.check(request.view, peer)
            case wire.DestroyView():
                return self._views.destroy(request.view, peer)
            case _:
                return {"views": self._views.lasting()}

    def _status(self) -> wire.Message:
        import psutil

        process, mounts = psutil.Process(), self._mounts.current()
        self._views.lasting()
        return {
            "pid": os.getpid(),
            "version": wire.VERSION,
            "socket": self._service.socket_path,
            "log": self._service.log_path,
            "uptime_seconds": round(time.monotonic() - self._started, 3),
            "views": len(self._views),
            "clients": len(self._peers) - 1,
            "sets": len(self._sets),
            "set_inputs": self._sets.inputs,
            "memory_bytes": process.memory_info().rss,
            "cpu_seconds": time.process_time(),
            "descriptors": process.num_fds(),
            "inodes": sum(mount.inode_count() for mount in mounts.values()),
            "disk_bytes": 0 if self._is_extra else _disk_use(self._service.home),
            "mounts": {name: mount.path for name, mount in mounts.items()},
            "requests": self._mounts.request_counts(),
        }


def _disk_use(home: Home) -> int:
    """Of logs and sandboxes. The mounts take none, and must not be entered."""
    total, pending = 0, [home.state]
    mounts = {each.path(point) for each in (home, *extra_homes(home)) for point in POINTS.values()}
    while pending:
        directory = pending.pop()
        with contextlib.suppress(OSError), os.scandir(directory) as entries:
            for entry in entries:
                if entry.path not in mounts:
                    total += entry.stat(follow_symlinks=False).st_blocks * 512
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
    return total


def _refusal(error: Exception) -> wire.Message:
    if isinstance(error, UnavailableError):
        return {"error": error.reason, "kind": "unavailable", "remedy": error.remedy}
    return {"error": describe(error), "kind": "input" if isinstance(error, InputError) else "fault"}
