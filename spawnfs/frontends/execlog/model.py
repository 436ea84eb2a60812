"""What an execution log says, whichever its format. Paths are relative to Bazel's execroot."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from spawnfs.base.errors import InputError, quote
from spawnfs.base.paths import view_path


class Artifact(NamedTuple):
    """An input or output. A directory that holds files is listed as those files."""

    path: str
    kind: Literal["file", "link", "empty-file", "empty-directory"]
    source: str = ""
    """Where the execroot has it, which differs from `path` for runfiles; or a link's target."""
    hash: str = ""
    """Bazel may leave it out for an empty file."""
    size: int = 0


@dataclass(kw_only=True)
class LoggedSpawn:
    argv: Sequence[str]
    env: dict[str, str]
    mnemonic: str
    label: str
    timeout_millis: int
    remotable: bool
    failed: bool
    inputs: list[int]
    """Indexes into `Log.groups`."""
    tools: Sequence[str]
    """Kept only for a spawn that ran in a worker."""
    outputs: list[str] = field(default_factory=list)
    output_dirs: list[str] = field(default_factory=list)
    unmade: list[str] = field(default_factory=list)
    """Outputs that it was allowed to make, and did not."""
    made: list[Artifact] = field(default_factory=list)


@dataclass
class Log:
    spawns: list[LoggedSpawn] = field(default_factory=list)
    groups: list[Sequence[Artifact]] = field(default_factory=list)
    """Inputs that always go together."""
    links: dict[str, str] = field(default_factory=dict)
    """The links that Bazel made without a spawn, and the path that each stands for."""
    hash_function: str = "SHA-256"


def logged_path(path: str) -> str:
    if path.startswith("../"):
        raise InputError(
            f"{quote(path)} lies outside the execroot; "
            "build without --experimental_sibling_repository_layout"
        )
    tidy = view_path(path)
    if not tidy:
        raise InputError("an input or output has the path of the execroot itself")
    return tidy
