"""`spawnfs serve`, with the embedded endpoint."""

import contextlib
import logging.handlers
import os
from collections.abc import Callable, Iterator, Sequence

from spawnfs.base import limits
from spawnfs.base.surroundings import lift
from spawnfs.execution.options import Options
from spawnfs.execution.runtime import Runtime
from spawnfs.frontends.reapi.action import Sandbox
from spawnfs.frontends.reapi.address import Address
from spawnfs.frontends.reapi.cache import LOG
from spawnfs.frontends.reapi.endpoint.contents import Contents
from spawnfs.frontends.reapi.endpoint.instance import Instance
from spawnfs.frontends.reapi.endpoint.server import endpoint


@contextlib.contextmanager
def serving(
    address: Address, options: Options, warn: Callable[[str], None],
    *, cache: str, cache_size: int, workspaces: Sequence[str],
) -> Iterator[Sandbox]:  # fmt: skip
    """Listens at `address` within the block."""
    with contextlib.ExitStack() as stack:
        runtime = stack.enter_context(Runtime(options, warn))
        sandbox = Sandbox(runtime)
        file = logging.handlers.RotatingFileHandler(
            f"{cache}/{LOG}", "a", 16 * limits.MIB, 1, "utf-8", errors="backslashreplace"
        )
        stack.callback(file.close)
        file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))

        def log(line: str) -> None:
            file.handle(logging.makeLogRecord({"msg": line}))
            warn(line)

        lift("NOFILE")
        contents = Contents(cache, cache_size, log, runtime.area.off_limits)
        instance = Instance(sandbox, [contents.workspace(root) for root in workspaces])
        path = os.path.realpath(address.where) if isinstance(address.where, str) else None
        stack.callback(address.withdraw)
        # gRPC makes the socket, and takes connections from then on, so a `chmod` would be late.
        before = os.umask(0o177)
        try:
            stack.enter_context(
                endpoint(
                    str(address), contents, lambda _: instance, log,
                    jobs=runtime.jobs, socket_path=path, listening=lambda: os.umask(before),
                )
            )  # fmt: skip
        finally:
            os.umask(before)
        yield sandbox
