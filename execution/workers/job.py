"""What a run and the host say to each other. Each spawn has a connection of its own.

    run:  a Job                          host: which input sets it lacks
    run:  those sets                     host: an Outcome, once the worker is done
    run:  "landed", if there is a view   host: an Outcome again, once the worker is free

The host may send an error in place of any of its messages. End of input cancels the job. While it
is at work, or waits for a worker, it sends a `BEAT` every so often.
"""

import dataclasses
from typing import Any

from msgspec import Struct, field

from spawnfs.daemon.home import Home
from spawnfs.daemon.service import Service

VERSION = 2
BEAT = {"beat": True}


def host_service(home: Home) -> Service:
    return Service(home, "worker-host", "spawnfs.execution.workers", VERSION)


class Recipe(Struct, kw_only=True):
    """How to start a worker. Spawns with equal recipes share workers: this is the worker key."""

    mnemonic: str
    argv: list[str]
    env: dict[str, str] | None
    tools: list[str]
    execroot: str
    protocol: str
    multiplex: bool
    cancels: bool
    backend: str
    policy: dict[str, Any]
    stager: str | None
    """None for a worker that runs in the execroot itself."""
    sandbox_base: str | None


class Limits(Struct):
    instances: int
    total: int
    memory_bytes: int
    idle_seconds: float


class Job(Struct, kw_only=True):
    recipe: Recipe
    limits: Limits
    arguments: list[str]
    timeout: float | None
    grace: float
    sets: list[str]
    layout: dict[str, Any]
    """The fields of a Layout but for `sets` and `shared`."""


class Outcome(Struct):
    exit_code: int = 0
    timed_out: bool = False
    output: bytes = b""
    error: str | None = None
    worker: dict[str, Any] = field(default_factory=dict)
    directory: str = ""
    """Where a view's outputs are, until the run has landed them."""
    outputs: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    """By phase."""


def fields_of(value: Any, *but: str) -> dict[str, Any]:
    """Those of a struct or dataclass, fit to send. Trees are not copied."""
    if isinstance(value, Struct):
        names = list(value.__struct_fields__)
    else:
        names = [each.name for each in dataclasses.fields(value)]
    found = {name: getattr(value, name) for name in names if name not in but}
    return {k: fields_of(v) if isinstance(v, Struct) else v for k, v in found.items()}
