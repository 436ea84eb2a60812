"""How to run a batch. Each field is the `spawnfs run` option of the same name."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Options:
    execroot: str | os.PathLike[str] = "."
    home: str | os.PathLike[str] | None = None
    """Defaults to $SPAWNFS_HOME, or else the user's cache directory."""
    jobs: int | None = None
    """Defaults to the number of processors."""
    keep_going: bool = False
    stager: str = "auto"
    audit: bool = False

    spawn_strategy: Sequence[str] = ()
    strategy: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By mnemonic."""
    strategy_regexp: Sequence[tuple[str, Sequence[str]]] = ()
    local_termination_grace_seconds: float = 5

    sandbox_base: str | None = None
    sandbox_debug: bool = False
    sandbox_hermetic: bool = False
    sandbox_default_allow_network: bool = True
    sandbox_writable_path: Sequence[str] = ()
    sandbox_block_path: Sequence[str] = ()
    sandbox_tmpfs_path: Sequence[str] = ()
    sandbox_add_mount_pair: Sequence[str] = ()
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
    tls_certificate: str | None = None
    tls_client_certificate: str | None = None
    tls_client_key: str | None = None
