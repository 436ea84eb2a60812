"""The options of a run."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from spawnfs.base.errors import InputError
from spawnfs.base.paths import AnyPath


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to run spawns. Each field is the `spawnfs run` option of the same name."""

    execroot: AnyPath = "."
    home: AnyPath | None = None
    """Defaults to $SPAWNFS_HOME, or else the user's cache directory."""
    jobs: int | None = None
    """Defaults to the number of processors."""
    keep_going: bool = False
    stager: str = "auto"
    audit: bool = False
    discover: bool = False

    spawn_strategy: Sequence[str] = ()
    strategy: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By mnemonic."""
    strategy_regexp: Sequence[tuple[str, Sequence[str]]] = ()
    local_termination_grace_seconds: float = 5

    sandbox_base: AnyPath | None = None
    sandbox_debug: bool = False
    sandbox_hermetic: bool = False
    sandbox_at_execroot: bool = False
    sandbox_default_allow_network: bool = True
    sandbox_writable_path: Sequence[AnyPath] = ()
    sandbox_block_path: Sequence[AnyPath] = ()
    sandbox_tmpfs_path: Sequence[AnyPath] = ()
    sandbox_add_mount_pair: Sequence[AnyPath] = ()
    """Each is `SOURCE` or `SOURCE:TARGET`."""

    worker_sandboxing: bool = False
    worker_max_instances: int = 4
    """For each worker key."""
    worker_max_total: int = 16
    worker_memory_limit_mb: int = 4096
    """For all workers together."""
    worker_idle_timeout: float = 900

    remote_executor: str | None = None
    remote_instance_name: str = ""
    remote_header: Sequence[str] = ()
    """Each is `NAME=VALUE`."""
    remote_default_exec_properties: Sequence[str] = ()
    remote_accept_cached: bool = True
    remote_retries: int = 5
    remote_timeout: float = 60
    tls_certificate: AnyPath | None = None
    tls_client_certificate: AnyPath | None = None
    tls_client_key: AnyPath | None = None

    def __post_init__(self) -> None:
        """A lone string or path stands for a list of one, not for a list of its characters."""
        for name, value in vars(self).items():
            if isinstance(value, str | os.PathLike) and getattr(Options, name, None) == ():
                listed = str(value).split(",") if name == "spawn_strategy" else [value]
                object.__setattr__(self, name, listed if value else [])
        if any(isinstance(pair, str) or len(pair) != 2 for pair in self.strategy_regexp):
            raise InputError("strategy_regexp must be a list of pairs: a pattern, and strategies")


def job_count(options: Options) -> int:
    return options.jobs or os.cpu_count() or 1
