"""The warm side of the runner: it takes each runner's arguments, and runs the action.

`spawnfs serve` is its own host. For any other engine, the first runner starts this module as a
service, which lasts as long as the daemon.
"""

import contextlib
import dataclasses
import functools
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any, Self

from spawnfs.daemon import patience
from spawnfs.daemon.client import Client
from spawnfs.daemon.home import Home
from spawnfs.daemon.service import Service
from spawnfs.execution.cancel import Cancel, CancelledError
from spawnfs.execution.options import Options
from spawnfs.execution.remote.action import ActionRun, Sandbox
from spawnfs.execution.remote.blobs import Transfer
from spawnfs.execution.remote.channel import Caller, Channel, Endpoint
from spawnfs.execution.remote.messages import Code, StatusError, parse, seconds_of
from spawnfs.execution.remote.request import Request
from spawnfs.execution.remote.store import Store
from spawnfs.execution.session import Session
from spawnfs.vfs.errors import InputError, SpawnfsError, describe
from spawnfs.vfs.polling import wait_for

_REQUEST_BYTES = 1 << 20
_REQUEST_SECONDS = 30


class Host:
    """Serves `listener` from threads of its own. Closing it cancels the actions that still run."""

    def __init__(
        self, listener: socket.socket, options: Options, warn: Callable[[str], None],
        *, companion: bool = False,
    ) -> None:  # fmt: skip
        self._listener = listener
        self._options = options
        self._warn = warn
        self._companion = companion
        self._sandboxes: dict[object, Sandbox] = {}
        self._channels: dict[Endpoint, Channel] = {}
        self._stores: dict[object, Store] = {}
        self._resources = contextlib.ExitStack()
        self._lock = threading.Lock()
        self._running: dict[socket.socket, threading.Thread] = {}
        self._woken, self._wake = socket.socketpair()
        self._acceptor = threading.Thread(target=self._accept, name="acceptor")

    def __enter__(self) -> Self:
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._wake.close()
        self._acceptor.join()
        for each in (self._listener, self._woken):
            each.close()
        running = self._running.copy()
        for connection in running:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RD)
        for thread in running.values():
            thread.join()
        self._resources.close()

    def sandbox(self, settings: tuple[tuple[str, Any], ...] = ()) -> Sandbox:
        with self._lock:
            if settings not in self._sandboxes:
                options = dataclasses.replace(self._options, **dict(settings))
                with contextlib.ExitStack() as stack:
                    session = Session(options, self._warn, companion=self._companion)
                    self._sandboxes[settings] = Sandbox(stack.enter_context(session))
                    self._resources.push(stack.pop_all())
            return self._sandboxes[settings]

    def _transfer(self, request: Request, cancel: Cancel) -> tuple[Store, Transfer]:
        endpoint, local_cas = request.endpoint(), not request.has("disable-localcas")
        with self._lock:
            if endpoint not in self._channels:
                self._channels[endpoint] = Channel(endpoint)
                self._resources.callback(self._channels[endpoint].close)
        caller = Caller(self._channels[endpoint], cancel, self._warn)
        key = (endpoint.url, endpoint.instance, local_cas)
        store = self._stores.get(key)
        # Another engine, with another cache, may have taken the address.
        if store is None or not store.is_current(caller):
            made = Store(caller, Home(self._options.home), local_cas=local_cas)
            with self._lock:
                self._resources.callback(made.close)
                if self._stores.get(key) is store:
                    self._stores[key] = made
                store = self._stores[key]
        return store, Transfer(caller, store.capabilities)

    def _accept(self) -> None:
        while self._woken not in wait_for(self._listener, self._woken):
            try:
                connection, _ = self._listener.accept()
            except OSError as error:
                self._warn(f"cannot take a runner's connection: {describe(error)}")
                wait_for(self._woken, seconds=0.5)
                continue
            thread = threading.Thread(target=self._serve, args=[connection], name="action")
            self._running[connection] = thread
            thread.start()

    def _serve(self, connection: socket.socket) -> None:
        try:
            with connection, contextlib.suppress(OSError, CancelledError):
                request, cancel = _receive(connection), Cancel()

                def watch() -> None:
                    wait_for(connection)
                    cancel.set()

                watcher = threading.Thread(target=watch, name="watcher")
                watcher.start()
                try:
                    connection.sendall(self._answer(request, cancel))
                finally:
                    with contextlib.suppress(OSError):
                        connection.shutdown(socket.SHUT_RDWR)
                    watcher.join()
        finally:
            del self._running[connection]

    def _answer(self, request: Request, cancel: Cancel) -> bytes:
        try:
            self._run(request, cancel)
        except StatusError as error:
            failure = error
        except (SpawnfsError, OSError) as error:
            code = Code.INVALID_ARGUMENT if isinstance(error, InputError) else Code.INTERNAL
            failure = StatusError(code, describe(error))
        else:
            return b"\0"
        cancel.check()
        status = failure.status()
        # The engine passes this file on as the action's status, if the runner's exit code is not 0.
        if result := request.path("action-result"):
            with contextlib.suppress(OSError):
                _write(f"{result}.error-status", status.SerializeToString())
        return b"\1" + str(status.message).encode()

    def _run(self, request: Request, cancel: Cancel) -> None:
        request.endpoint().target()
        sandbox = self.sandbox(request.sandbox_settings())
        if request.has("validate-parameters"):
            return
        path = request.path("action")
        if path is None:
            raise InputError("--action is missing")
        with open(path, "rb") as file:
            action = parse("Action", file.read(_REQUEST_BYTES))
        run = ActionRun(sandbox, *self._transfer(request, cancel), action)
        work = functools.partial(run.run, capture_streams=not request.has("no-logs-capture"))
        limit = patience.Patience(seconds_of(action.timeout))
        outcome = patience.wait(patience.begin(work, limit), limit, cancel.is_set)
        cancel.check()
        _write(request.path("stdout-file"), outcome.ended.stdout)
        _write(request.path("stderr-file"), outcome.ended.stderr)
        _write(request.path("action-result"), outcome.result.SerializeToString())
        if outcome.ended.timed_out:
            seconds = seconds_of(action.timeout)
            raise StatusError(Code.DEADLINE_EXCEEDED, f"the action timed out after {seconds:g} s")


def _receive(connection: socket.socket) -> Request:
    connection.settimeout(_REQUEST_SECONDS)
    with connection.makefile("rb") as stream:
        size = int.from_bytes(stream.read(4))
        body = stream.read(min(size, _REQUEST_BYTES))
    if not size or len(body) != size:
        raise CancelledError
    directory, *arguments = map(os.fsdecode, body.split(b"\0"))
    return Request(directory, arguments)


def _write(path: str | None, data: bytes) -> None:
    if path is not None:
        with open(path, "wb") as file:
            file.write(data)


def main() -> None:
    home = Home(sys.argv[1])
    listener = Service(home, "runner", "spawnfs.execution.remote.host").listen()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    warn = logging.getLogger("spawnfs").warning
    # The daemon waits for its companions to hang up, so that connection must close last.
    with (
        Client.open(home, companion=True) as daemon,
        Host(listener, Options(home=home.root), warn, companion=True),
    ):
        wait_for(daemon.connection)


if __name__ == "__main__":
    main()
