"""`spawnfs bazel` in the host process: one endpoint, with an instance name for each build."""

import contextlib
import functools
import logging
import os
import tempfile
import threading
import uuid
from collections.abc import Iterator

from cachetools import LRUCache

from spawnfs.base.home import Home
from spawnfs.base.reapi.messages import Code, StatusError
from spawnfs.execution.host_process.server import HostConnection
from spawnfs.frontends.bazel.asking.survey import LastBuild
from spawnfs.frontends.bazel.build import BazelBuild
from spawnfs.frontends.bazel.messages import BuildRequest
from spawnfs.frontends.reapi.address import BAZEL_SOCKET, shared_short_address
from spawnfs.frontends.reapi.cache import claimed
from spawnfs.frontends.reapi.endpoint.contents import Contents
from spawnfs.frontends.reapi.endpoint.instance import Instance
from spawnfs.frontends.reapi.endpoint.server import endpoint
from spawnfs.frontends.reapi.sandboxes import ActionSandboxes
from spawnfs.staging.removal import remove

_log = logging.getLogger("spawnfs")
_STORE_BYTES = 10 << 30
_KEPT_WORKSPACES = 8


class Builds:
    """Threads share one. It listens from the start."""

    def __init__(self, home: Home, sandboxes: ActionSandboxes) -> None:
        self.home, self.sandboxes = home, sandboxes
        self._instances: dict[str, Instance] = {}
        self._last = LRUCache[str, LastBuild | None](_KEPT_WORKSPACES)
        self._lock = threading.Lock()
        self._scratch = home.path("bazel")
        cache, path = f"{home.root}/bazel-blobs", home.path(BAZEL_SOCKET)
        with contextlib.ExitStack() as stack:
            stack.enter_context(claimed(cache, "SPAWNFS_HOME"))
            remove(self._scratch)  # What a killed host has left.
            os.mkdir(self._scratch, 0o700)
            stack.callback(remove, self._scratch)
            contents = Contents(cache, _STORE_BYTES, _log.warning, [home.state])
            self.workspace = functools.lru_cache(_KEPT_WORKSPACES)(contents.workspace)
            self.address = stack.enter_context(shared_short_address(path))
            binding = contextlib.ExitStack()  # Not a umask: this process has other threads.
            binding.callback(os.chmod, path, 0o600)
            stack.enter_context(
                endpoint(
                    f"unix:{self.address}", contents, self._instance, _log.warning,
                    socket_path=path, binding=binding,
                )
            )  # fmt: skip
            self.close = stack.pop_all().close

    def _instance(self, name: str) -> Instance:
        """Without its build's options, an action could get a weaker sandbox than was asked for."""
        if (instance := self._instances.get(name)) is None:
            raise StatusError(
                Code.FAILED_PRECONDITION,
                "the endpoint of `spawnfs bazel` does not know this build; start the build again",
            )
        return instance

    @contextlib.contextmanager
    def serving(self, instance: Instance) -> Iterator[str]:
        """Gives its name."""
        self._instances[name := uuid.uuid4().hex] = instance
        try:
            yield name
        finally:
            del self._instances[name]

    def do(self, request: BuildRequest, connection: HostConnection) -> None:
        with (
            tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as made,
            shared_short_address(made) as scratch,  # Bazel 7 can write only to a plain name.
        ):
            build = BazelBuild(self, request, connection, scratch)
            with self._lock:
                last = self._last.pop(request.directory, None)
            conclusion = build.lead(last)
        with self._lock:
            self._last[request.directory] = build.to_keep
        connection.say(conclusion)
