"""The daemon's socket: many clients at once, none of which can stall another."""

import contextlib
import logging
import math
import os
import signal
import socket
import time

import trio

from spawnfs.daemon import wire
from spawnfs.daemon.memory import return_freed_memory
from spawnfs.daemon.mounts import Mounts
from spawnfs.daemon.service import Service
from spawnfs.daemon.sets import Sets, UnknownSetsError
from spawnfs.daemon.surroundings import room
from spawnfs.daemon.views import Owner, Views
from spawnfs.vfs.errors import InputError, SpawnfsError, UnavailableError, describe

_log = logging.getLogger(__name__)
_COMPANION_PATIENCE = 10


class _Peer(Owner):
    greeted = False
    companion = False


class Server:
    def __init__(self, service: Service, idle_timeout: float) -> None:
        self._service = service
        self._idle_timeout = idle_timeout
        self._mounts = Mounts(service.home)
        self._sets = Sets()
        self._views = Views(self._mounts, self._sets)
        self._peers: dict[_Peer, trio.SocketStream] = {}
        self._started = self._last_used = time.monotonic()
        self._stopping = trio.Event()
        self._room = room()
        # Each client has one request at a time, and any number of them may wait for a slow disk.
        self._threads = trio.CapacityLimiter(math.inf)

    async def serve(self, listener: socket.socket) -> None:
        self._mounts.clear_leftovers()
        _log.info("listening; pid %d", os.getpid())
        listeners = [trio.SocketListener(trio.socket.from_stdlib_socket(listener))]
        try:
            async with trio.open_nursery() as connections:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._watch_signals)
                    nursery.start_soon(self._watch_idleness)
                    await nursery.start(
                        lambda task_status: trio.serve_listeners(
                            self._talk,
                            listeners,
                            handler_nursery=connections,
                            task_status=task_status,
                        )
                    )
                    await self._stopping.wait()
                    nursery.cancel_scope.cancel()
                await self._dismiss_companions()
                connections.cancel_scope.cancel()
        finally:
            with contextlib.suppress(OSError):
                os.unlink(self._service.socket_path)
            self._mounts.close()
            _log.info("stopped")

    async def _dismiss_companions(self) -> None:
        """End of input tells each to stop; it closes its own side once its processes are gone."""
        with trio.move_on_after(_COMPANION_PATIENCE):
            for peer, stream in list(self._peers.items()):
                if peer.companion:
                    with contextlib.suppress(OSError):
                        stream.socket.shutdown(socket.SHUT_WR)
            while any(peer.companion for peer in self._peers):
                await trio.sleep(0.005)

    async def _watch_signals(self) -> None:
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            async for _ in signals:
                self._stopping.set()

    async def _watch_idleness(self) -> None:
        while os.path.exists(self._service.socket_path):
            await trio.sleep(min(1, self._idle_timeout / 4))
            if not await trio.to_thread.run_sync(self._is_idle, None):
                self._last_used = time.monotonic()
            elif time.monotonic() - self._last_used > self._idle_timeout:
                break
        self._stopping.set()

    def _is_idle(self, but_for: _Peer | None) -> bool:
        in_use = any(peer is not but_for and not peer.companion for peer in list(self._peers))
        return not in_use and not self._views.lasting()

    async def _talk(self, stream: trio.SocketStream) -> None:
        peer = _Peer()
        self._peers[peer] = stream
        try:
            while True:
                try:
                    size = wire.body_size(await _exactly(stream, wire.HEADER.size))
                except InputError as error:
                    await stream.send_all(wire.frame(_refusal(error)))
                    return
                reply, stop = await self._answer(await _exactly(stream, size), peer)
                try:
                    await stream.send_all(reply)
                finally:
                    if stop:
                        self._stopping.set()
        except (EOFError, OSError, trio.BrokenResourceError, trio.ClosedResourceError):
            pass
        finally:
            if peer.views and not self._stopping.is_set():
                await trio.to_thread.run_sync(self._views.abandon, peer, abandon_on_cancel=True)
            del self._peers[peer]
            if not self._peers or peer.batch is not None:
                self._sets.rest()
                return_freed_memory()
            self._last_used = time.monotonic()

    async def _answer(self, body: bytearray, peer: _Peer) -> tuple[bytes, bool]:
        def work() -> tuple[bytes, bool]:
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

        return await trio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=self._threads)

    def _handle(self, request: wire.AnyRequest, peer: _Peer) -> wire.Message:
        match request:
            case wire.Hello():
                peer.greeted = request.version == wire.VERSION
                peer.companion = request.companion
                greeting = {"version": wire.VERSION, "pid": os.getpid(), "room": self._room}
                refusal = InputError(f"this daemon speaks protocol version {wire.VERSION}")
                return greeting if peer.greeted else {**greeting, **_refusal(refusal)}
            case wire.Stop():
                return {"stopping": not request.if_idle or self._is_idle(peer)}
            case wire.Status():
                return self._status()
            case _ if not peer.greeted:
                raise InputError("the first request must be a hello, in this daemon's version")
            case wire.Mount():
                cached = request.filesystem == "fuse-cached"
                return {"path": (self._mounts.cached() if cached else self._mounts.mapped()).path}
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
            "disk_bytes": _disk_use(self._service.home.state),
            "mounts": {name: mount.path for name, mount in mounts.items()},
            "requests": {name: mount.request_counts() for name, mount in mounts.items()},
        }


def _disk_use(state: str) -> int:
    """Of logs and sandboxes. The mounts take none, and must not be entered."""
    total, pending = 0, [state]
    while pending:
        directory = pending.pop()
        with contextlib.suppress(OSError), os.scandir(directory) as entries:
            for entry in entries:
                if directory != state or entry.name not in ("slots", "views"):
                    total += entry.stat(follow_symlinks=False).st_blocks * 512
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
    return total


def _refusal(error: Exception) -> wire.Message:
    if isinstance(error, UnavailableError):
        return {"error": error.reason, "kind": "unavailable", "remedy": error.remedy}
    return {"error": describe(error), "kind": "input" if isinstance(error, InputError) else "fault"}


async def _exactly(stream: trio.SocketStream, size: int) -> bytearray:
    """Grows as the bytes arrive, so a size that is only claimed costs nothing."""
    data = bytearray()
    while len(data) < size:
        chunk = await stream.receive_some(min(size - len(data), 1 << 20))
        if not chunk:
            raise EOFError
        data += chunk
    return data
