"""Spawns and batches, as users state them. docs/spawn-file.md explains each field."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

from spawnfs.base.paths import AnyPath

Inputs: TypeAlias = Mapping[Any, AnyPath | Mapping[str, object]] | Sequence[AnyPath]


@dataclass(frozen=True)
class Spawn:
    """One command, with all that it may read and all that it must write.

    A path object will do for a path, an argument or a variable's value. In a list of inputs or
    outputs, an absolute path inside the execroot stands for the relative one. A lone string or path
    will not do for a list, as it does in `Options`.
    """

    argv: Sequence[AnyPath]
    _: KW_ONLY
    id: str | None = None
    mnemonic: str = "Spawn"
    description: str = ""
    env: Mapping[str, AnyPath] | None = None
    input_sets: Sequence[str] = ()
    inputs: Inputs = ()
    tools: Sequence[AnyPath] = ()
    outputs: Sequence[AnyPath] = ()
    output_dirs: Sequence[AnyPath] = ()
    writable_dirs: Sequence[AnyPath] = ()
    timeout: float | None = None
    requirements: Mapping[str, str] = field(default_factory=dict)
    read_only_dirs: Sequence[AnyPath] = ()
    cwd: AnyPath = "."
    after: Sequence[str] = ()
    optional_outputs: Sequence[AnyPath] = ()


class CheckedSpawn(Spawn):
    """A Spawn that `spawn_file.checked` has passed. Its paths are tidy text, such as `a/b`."""

    argv: Sequence[str]
    env: Mapping[str, str] | None
    tools: Sequence[str]
    outputs: Sequence[str]
    output_dirs: Sequence[str]
    writable_dirs: Sequence[str]
    read_only_dirs: Sequence[str]
    optional_outputs: Sequence[str]
    cwd: str

    @property
    def directory(self) -> str:
        """`cwd` as a view path, in which the root is ''."""
        return "" if self.cwd == "." else self.cwd

    @property
    def files(self) -> tuple[str, ...]:
        """The outputs that do not exist at the start, optional or not."""
        return (*self.outputs, *self.optional_outputs)


@dataclass(frozen=True)
class Batch:
    """Spawns that run together, and the named input sets that they share."""

    spawns: Sequence[Spawn]
    input_sets: Mapping[str, Inputs] = field(default_factory=dict)
    source: str = ""
    """Where the batch came from, for error messages."""
