"""Running the action that a runner hands over, in the host process or in `spawnfs serve`."""

import contextlib
import os
import threading

from spawnfs.base import stalls
from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import InputError, SpawnfsError
from spawnfs.base.home import Home
from spawnfs.base.protobufs import parse
from spawnfs.base.reapi import pb
from spawnfs.base.reapi.messages import seconds_of
from spawnfs.execution.host_process.server import HostConnection
from spawnfs.execution.remote.blobs import Transfer
from spawnfs.execution.remote.channel import Caller, Channel, Endpoint
from spawnfs.execution.spawns.result import Result
from spawnfs.frontends.reapi.action import ActionSettings, run_action, status_of, timed_out
from spawnfs.frontends.reapi.runner.arguments import Arguments
from spawnfs.frontends.reapi.runner.messages import Done, RunAction
from spawnfs.frontends.reapi.runner.store import RunnerBlobs, RunnerStore
from spawnfs.frontends.reapi.sandboxes import ActionSandboxes

_ACTION_BYTES = 1 << 20


class RunnerHandler:
    """Threads share one. `proxy_socket` is where clients reach the engine, if through a proxy."""

    def __init__(self, sandboxes: ActionSandboxes, proxy_socket: str | None = None) -> None:
        self._sandboxes = sandboxes
        self._proxy_socket = proxy_socket
        self._channels: dict[Endpoint, Channel] = {}
        self._stores: dict[object, RunnerStore] = {}
        self._resources = contextlib.ExitStack()
        self._lock = threading.Lock()
        self.close = self._resources.close

    def _transfer(self, given: Arguments, cancel: Cancel) -> tuple[RunnerStore, Transfer]:
        endpoint, local_cas = given.endpoint(), not given.has("disable-localcas")
        with self._lock:
            if endpoint not in self._channels:
                self._channels[endpoint] = Channel(endpoint)
                self._resources.callback(self._channels[endpoint].close)
        caller = Caller(self._channels[endpoint], cancel, self._sandboxes.warn)
        key = (endpoint.url, endpoint.instance, local_cas)
        store = self._stores.get(key)
        # Another engine, with another cache, may have taken the address.
        if store is None or not store.is_current(caller):
            made = RunnerStore(caller, Home(self._sandboxes.options.home), local_cas=local_cas)
            with self._lock:
                self._resources.callback(made.close)
                if self._stores.get(key) is store:
                    self._stores[key] = made
                store = self._stores[key]
        return store, Transfer(caller, store.capabilities)

    def do(self, request: RunAction, connection: HostConnection) -> None:
        given = Arguments(os.fsdecode(request.directory), [*map(os.fsdecode, request.arguments)])
        try:
            self._run(given, connection.cancel)
        except (SpawnfsError, OSError) as error:
            connection.cancel.check()
            # The engine passes this file on as the action's status, if the runner fails.
            if result := given.path("action-result"):
                with contextlib.suppress(OSError):
                    _write(f"{result}.error-status", status_of(error).status().SerializeToString())
            raise
        connection.say(Done())

    def _run(self, given: Arguments, cancel: Cancel) -> None:
        given.endpoint().target()
        sandbox = self._sandboxes.get(given.sandbox_settings())
        if given.has("validate-parameters"):
            return
        path = given.path("action")
        if path is None:
            raise InputError("--action is missing")
        with open(path, "rb") as file:
            action = parse(pb.Action, file.read(_ACTION_BYTES))
        store, transfer = self._transfer(given, cancel)
        settings = ActionSettings(
            cancel, captures_streams=not given.has("no-logs-capture"), stores_directories=True
        )

        def work() -> tuple[pb.ActionResult, Result]:
            with store.in_use():
                return run_action(
                    sandbox, RunnerBlobs(store, transfer, self._proxy_socket), action, settings
                )

        limit = stalls.StallTimer(seconds_of(action.timeout))
        message, result = stalls.BackgroundCall(work, limit).result(cancel.is_set)
        cancel.check()
        _write(given.path("stdout-file"), result.stdout)
        _write(given.path("stderr-file"), result.stderr)
        _write(given.path("action-result"), message.SerializeToString())
        if result.status == "timeout":
            raise timed_out(action)


def _write(path: str | None, data: bytes) -> None:
    if path is not None:
        with open(path, "wb") as file:
            file.write(data)
