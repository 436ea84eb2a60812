"""Spawns and batches, as users state them. docs/spawn-file.md explains each field."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TypeAlias

Inputs: TypeAlias = Mapping[str, str | Mapping[str, object]] | Sequence[str]


@dataclass(frozen=True)
class Spawn:
    """One command, with all that it may read and all that it must write."""

    argv: Sequence[str]
    _: KW_ONLY
    id: str | None = None
    mnemonic: str = "Spawn"
    description: str = ""
    env: Mapping[str, str] | None = None
    input_sets: Sequence[str] = ()
    inputs: Inputs = ()
    tools: Sequence[str] = ()
    outputs: Sequence[str] = ()
    output_dirs: Sequence[str] = ()
    writable_dirs: Sequence[str] = ()
    timeout: float | None = None
    requirements: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Batch:
    """Spawns that run together, and the named input sets that they share."""

    spawns: Sequence[Spawn]
    input_sets: Mapping[str, Inputs] = field(default_factory=dict)
    source: str = ""
    """Where the batch came from, for error messages."""
