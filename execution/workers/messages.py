"""What a run and the host process say to each other about one spawn.

run:  WorkerTask  host: Lacking
run:  Supplied    host: Answered, once the worker is done, and while its view holds the outputs
run:  Landed      host: Freed
"""

from msgspec import Struct

from spawnfs.execution.attempt import Span
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.host_process.messages import HostMessage
from spawnfs.execution.launcher.command import Exit
from spawnfs.staging.layout import ViewOutputs
from spawnfs.staging.outputs.collect import Collected


class WorkerKey(Struct, kw_only=True):
    """How to start a worker. Spawns with equal keys share workers."""

    mnemonic: str
    argv: list[str]
    env: dict[str, str] | None
    umask: int
    tools: list[str]
    execroot: str
    protocol: str
    multiplex: bool
    cancels: bool
    backend: str
    policy: Policy
    stager: str | None
    """None for a worker that runs in the execroot itself."""
    sandbox_base: str | None


class Limits(Struct):
    instances: int
    total: int
    memory_bytes: int
    idle_seconds: float


class WorkerTask(HostMessage, kw_only=True):
    key: WorkerKey
    limits: Limits
    arguments: list[str]
    timeout: float | None
    grace: float
    # The rest are the fields of a Layout, with each tree packed as for the daemon.
    sets: tuple[str, ...]
    own: bytes
    seeds: bytes
    outputs: ViewOutputs
    batch: str | None
    read_only_dirs: list[str]


class Lacking(HostMessage):
    sets: list[str]


class Supplied(HostMessage):
    trees: dict[str, bytes]


class Answered(HostMessage):
    ended: Exit
    worker: dict[str, int | str]
    collected: Collected


class Landed(HostMessage):
    pass


class Freed(HostMessage):
    spans: list[Span]
    """All processes have the one monotonic clock."""
