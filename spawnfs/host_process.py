"""The host process: `python -m spawnfs.host_process HOME`. Its clients start it."""

from spawnfs.base.interrupts import die_at_interrupt

if __name__ == "__main__":
    die_at_interrupt()  # Before the other imports, and until the server takes the signals over.

import contextlib
import logging
import os
import socket
import sys
from collections.abc import Callable
from functools import cache, partial
from threading import Lock
from typing import TYPE_CHECKING, Any

from spawnfs.base.home import Home
from spawnfs.base.services.service import Service
from spawnfs.execution.host_process.messages import host_service

if TYPE_CHECKING:
    from spawnfs.frontends.bazel.builds import Builds
    from spawnfs.frontends.reapi.runner.handler import RunnerHandler
    from spawnfs.frontends.reapi.sandboxes import ActionSandboxes

_log = logging.getLogger("spawnfs")
_TEND_SECONDS = 0.25


def _serve(service: Service, listener: socket.socket, held: contextlib.ExitStack) -> None:
    # Imported late, so that the client which waits for `listen` goes on meanwhile.
    from spawnfs.daemon.client import DaemonClient
    from spawnfs.execution.host_process.server import Handlers, HostConnection, host_server
    from spawnfs.execution.spawns.options import Options
    from spawnfs.execution.workers.handler import WorkerHandler
    from spawnfs.execution.workers.messages import WorkerTask
    from spawnfs.frontends.bazel.messages import BuildRequest
    from spawnfs.frontends.reapi.runner.messages import RunAction

    # The daemon takes the end of this connection as the sign that nothing of the host's is left.
    lifeline = held.enter_context(DaemonClient.open(service.home, companion=True))
    workers = WorkerHandler(service.home)
    later, first = held.enter_context(contextlib.ExitStack()), Lock()

    # These load gRPC, which a process that only keeps workers has no use for.
    @cache
    def sandboxes() -> "ActionSandboxes":
        from spawnfs.frontends.reapi.sandboxes import ActionSandboxes

        made = ActionSandboxes(Options(home=service.home.root), _log.warning, companion=True)
        return later.enter_context(contextlib.closing(made))

    @cache
    def runners() -> "RunnerHandler":
        from spawnfs.frontends.reapi.runner.handler import RunnerHandler

        return later.enter_context(contextlib.closing(RunnerHandler(sandboxes())))

    @cache
    def builds() -> "Builds":
        from spawnfs.frontends.bazel.builds import Builds

        return later.enter_context(contextlib.closing(Builds(service.home, sandboxes())))

    def do(make: "Callable[[], Builds | RunnerHandler]", asked: Any, peer: HostConnection) -> None:
        with first:
            handler = make()
        handler.do(asked, peer)

    handlers: Handlers = {
        WorkerTask: workers.do,
        RunAction: partial(do, runners),
        BuildRequest: partial(do, builds),
    }
    with host_server(listener, handlers) as server, contextlib.closing(workers):
        server.stop_at_signals()
        _log.info("listening; pid %d", os.getpid())
        while not server.is_over(_TEND_SECONDS, lifeline.connection):
            workers.tend()
        service.withdraw()
        server.stop()
        if builds.cache_info().currsize:
            builds().close()


def main() -> None:
    service = host_service(Home(sys.argv[1]))
    listener = service.listen()
    try:
        with contextlib.ExitStack() as held:
            _serve(service, listener, held)
    except Exception:
        _log.exception("the host failed")
    _log.info("stopped")
    os._exit(0)


if __name__ == "__main__":
    main()
