"""`remote`: a Remote Execution server runs the spawn."""

from typing import TYPE_CHECKING

from spawnfs.execution.attempt import Attempt
from spawnfs.execution.planning.plan import Task
from spawnfs.execution.strategies.strategy import Strategy

if TYPE_CHECKING:
    from spawnfs.execution.remote.client import RemoteClient


class Remote(Strategy):
    _client: "RemoteClient | None" = None

    def declines(self, task: Task) -> str | None:
        for requirement in ("no-remote", "no-remote-exec", "local"):
            if requirement in task.spawn.requirements:
                return f"the spawn requires {requirement!r}"
        if not self.runtime.options.remote_executor:
            return "--remote_executor is not set"
        # The server is asked to block the network, and the spawn is refused if it cannot.
        lost = self.runtime.unenforced("a server", task.spawn, {"a blocked network"})
        return lost[0] if lost else None

    def prepare(self, task: Task) -> None:
        if self._client is None:
            from spawnfs.execution.remote.client import RemoteClient

            self._client = RemoteClient(self.runtime)
        self.runtime.warn_of_read_only_dirs("the remote strategy", task.spawn)

    def run(self, attempt: Attempt) -> None:
        assert self._client is not None
        attempt.result.strategy = "remote"
        self._client.run(attempt)

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
