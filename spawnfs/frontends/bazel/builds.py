"""`spawnfs bazel` in the host process: one endpoint, with an instance name for each build."""

import contextlib
import functools
import logging
import os
import threading
import uuid

import psutil
from cachetools import FIFOCache

from spawnfs.base.home import Home
from spawnfs.base.reapi.messages import Code, StatusError
from spawnfs.daemon.client import DaemonClient
from spawnfs.execution.host_process.server import HostConnection
from spawnfs.frontends.bazel.command_line import CommandLine
from spawnfs.frontends.bazel.flags import our_flags, sandbox_settings
from spawnfs.frontends.bazel.messages import Answer, Begin, BuildRequest, Query
from spawnfs.frontends.bazel.options import options_of, workspace_around
from spawnfs.frontends.bazel.tags import Tags
from spawnfs.frontends.reapi.address import BAZEL_SOCKET, shared_short_address
from spawnfs.frontends.reapi.cache import claimed
from spawnfs.frontends.reapi.endpoint.contents import Contents
from spawnfs.frontends.reapi.endpoint.instance import Instance
from spawnfs.frontends.reapi.endpoint.server import endpoint
from spawnfs.frontends.reapi.endpoint.workspace import Workspace
from spawnfs.frontends.reapi.sandboxes import ActionSandboxes

_log = logging.getLogger("spawnfs")
_STORE_BYTES = 10 << 30
_KEPT_INSTANCES, _KEPT_WORKSPACES = 256, 8


class Builds:
    """Threads share one. It listens from the start."""

    def __init__(self, home: Home, sandboxes: ActionSandboxes) -> None:
        self._home = home
        self._sandboxes = sandboxes
        self._instances = FIFOCache[str, Instance](_KEPT_INSTANCES)
        self._workspace = functools.lru_cache(_KEPT_WORKSPACES)(self._new_workspace)
        self._closed = threading.Event()
        self._lock = threading.Lock()
        cache, path = f"{home.root}/bazel-blobs", home.path(BAZEL_SOCKET)
        with contextlib.ExitStack() as stack:
            stack.enter_context(claimed(cache, "SPAWNFS_HOME"))
            self._contents = Contents(cache, _STORE_BYTES, _log.warning, [home.state])
            self._address = stack.enter_context(shared_short_address(path))
            binding = contextlib.ExitStack()  # Not a umask: this process has other threads.
            binding.callback(os.chmod, path, 0o600)
            stack.enter_context(
                endpoint(
                    f"unix:{self._address}", self._contents, self._instance, _log.warning,
                    jobs=os.cpu_count() or 1, socket_path=path, binding=binding,
                )
            )  # fmt: skip
            self._resources = stack.pop_all()

    def close(self) -> None:
        self._closed.set()
        self._resources.close()

    def _instance(self, name: str) -> Instance:
        """Without its build's options, an action could get a weaker sandbox than was asked for."""
        if (instance := self._instances.get(name)) is None:
            raise StatusError(
                Code.FAILED_PRECONDITION,
                "the endpoint of `spawnfs bazel` does not know this build; start the build again",
            )
        return instance

    def _new_workspace(self, root: str) -> tuple[Workspace, Tags]:
        workspace = self._contents.workspace(root)
        return workspace, Tags(workspace)

    def do(self, build: BuildRequest, connection: HostConnection) -> None:
        directory = os.fsdecode(build.directory)
        line = CommandLine([*map(os.fsdecode, build.words)])
        root = workspace_around(directory)
        if root is None:  # Bazel will say so.
            connection.say(Begin(build.words, []))
            return
        given = options_of(line, root, directory, *map(os.fsdecode, (build.home, build.rc_files)))
        sandbox = self._sandboxes.get(sandbox_settings(given, root))
        workspace, tags = self._workspace(root)

        def query(arguments: list[str]) -> Answer:
            words = [*line.startup, "query", *arguments]
            connection.say(Query(list(map(os.fsencode, words))))
            return connection.hear(Answer)

        found, name = tags.find(query), uuid.uuid4().hex
        for each in set(found.by_label.values()):
            sandbox.warn_unenforced(each)
        instance = Instance(sandbox, [workspace], stands_in=True, tags=found.by_label)
        with self._lock:
            self._instances[name] = instance
        flags, notes = our_flags(given, self._address, name)
        notes += filter(None, [found.caveat, *sandbox.runtime.warnings()])
        words = line.with_flags(flags)
        # The host ends when the daemon does, and that stays for as long as it has a client.
        with DaemonClient.running(self._home) or contextlib.nullcontext():
            connection.say(Begin([*map(os.fsencode, words)], [*map(os.fsencode, notes)]))
            with contextlib.suppress(psutil.Error):
                bazel = psutil.Process(build.pid)
                while bazel.is_running() and not self._closed.wait(1):
                    pass
