"""`spawnfs serve`, with the embedded endpoint."""

import contextlib
import logging.handlers
import os
from collections.abc import Callable, Iterator, Sequence

from spawnfs.base import limits
from spawnfs.base.services.resources import raise_limit
from spawnfs.execution.runtime import Runtime
from spawnfs.execution.spawns.options import Options
from spawnfs.frontends.reapi.address import Address
from spawnfs.frontends.reapi.cache import LOG
from spawnfs.frontends.reapi.endpoint.contents import Contents
from spawnfs.frontends.reapi.endpoint.instance import Instance
from spawnfs.frontends.reapi.endpoint.server import endpoint
from spawnfs.frontends.reapi.grpc_server import private_sockets
from spawnfs.frontends.reapi.sandboxes import ActionSandbox


@contextlib.contextmanager
def serving(
    address: Address, options: Options, warn: Callable[[str], None],
    *, cache: str, cache_size: int, caches_results: bool, workspaces: Sequence[str],
) -> Iterator[ActionSandbox]:  # fmt: skip
    """Listens at the Unix socket `address` within the block."""
    with contextlib.ExitStack() as stack:
        runtime = stack.enter_context(Runtime(options, warn))
        sandbox = ActionSandbox(runtime)
        file = logging.handlers.RotatingFileHandler(
            f"{cache}/{LOG}", "a", 16 * limits.MIB, 1, "utf-8", errors="backslashreplace"
        )
        stack.callback(file.close)
        file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))

        def log(line: str) -> None:
            file.handle(logging.makeLogRecord({"msg": line}))
            warn(line)

        raise_limit("NOFILE")
        contents = Contents(cache, cache_size, log, runtime.area.off_limits)
        roots = [contents.workspace(root) for root in workspaces]
        instance = Instance(sandbox, roots, caches_results=caches_results)
        stack.callback(address.withdraw)
        stack.enter_context(
            endpoint(
                str(address), contents, lambda _: instance, log,
                socket_path=os.path.realpath(str(address.where)), binding=private_sockets(),
            )
        )  # fmt: skip
        yield sandbox
