"""What the user asked of a build, and what came of it."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct, field

from spawnfs.base.errors import UnavailableError
from spawnfs.base.paths import find_program

Kind: TypeAlias = Literal["undeclared-input", "unordered-input", "undeclared-output"]


def find_ninja() -> str:
    if program := find_program("ninja") or find_program("ninja-build"):
        return program
    raise UnavailableError("ninja is not on PATH", "install it (apt install ninja-build)")


class CannotCheckError(UnavailableError):
    """This host allows neither views nor watching. No command has run."""

    def __init__(self, no_views: str, no_watching: str) -> None:
        super().__init__(f"nothing can be checked here ({no_views}; {no_watching})")


class Request(Struct, kw_only=True):
    ninja: str
    directory: str
    """Free of links."""
    env: Mapping[str, str]
    manifest: str = "build.ninja"
    flags: Sequence[str] = ()
    """All of Ninja's, as the user gave them."""
    targets: Sequence[str] = ()
    failures_allowed: int = 1
    """0 for any number."""
    source_dirs: Sequence[str] = ()
    ignored: Sequence[str] = ()

    def ask(self, tool: str, *targets: str) -> subprocess.CompletedProcess[bytes]:
        """Runs one of Ninja's tools."""
        named = [f"./{each}" if each.startswith("-") else each for each in targets]
        argv = [self.ninja, "-f", self.manifest, "-t", tool, *named]
        return subprocess.run(
            argv, cwd=self.directory, env=self.env, capture_output=True, check=False
        )

    def lines(self, tool: str, *targets: str) -> list[str]:
        return os.fsdecode(self.ask(tool, *targets).stdout).split("\n")


class Finding(NamedTuple):
    kind: Kind
    output: str
    path: str
    maker: str = ""
    """For an unordered input, the first output of the edge that makes it."""


class Summary(Struct):
    code: int = 0
    findings: set[Finding] = field(default_factory=set)
    generator: str = "ninja"
    checked: set[str] = field(default_factory=set)
    """The first output of each edge that ran in a sandbox."""
    outside: set[str] = field(default_factory=set)
    """And of each that ran outside one, by design."""
    unchecked: int = 0
    """How many commands should have been checked, and could not be."""
