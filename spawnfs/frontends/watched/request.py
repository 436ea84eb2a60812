"""What the user asked of a build, and how the build tool is found."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from spawnfs.base.paths import find_program
from spawnfs.frontends.generators.generator import Generator

_TRIED = "SPAWNFS_TRIED"
"""The scripts that an outer spawnfs has run as its tool. The listener keeps it from commands."""


@dataclass(frozen=True, kw_only=True)
class BuildRequest:
    directory: str
    """Free of links."""
    env: Mapping[str, str]
    source_dirs: Sequence[str] = ()
    ignored: Sequence[str] = ()
    unwatched: Sequence[str] = ()
    private: Sequence[str] = ()
    """The --sandbox_tmpfs_path directories. A project that lies in one is still shared."""
    confines: bool = False
    proves: bool = False
    finds_unused: bool = False

    @functools.cached_property
    def generator(self) -> Generator:
        return Generator(self.directory)

    @property
    def is_reentered(self) -> bool:
        """Whether the tool of an outer spawnfs is a script that has called this one."""
        return _TRIED in self.env

    def find_tool(self, names: Iterable[str | None]) -> str | None:
        """The first on PATH, but for the scripts that have led back to spawnfs."""
        tried, search = self.env.get(_TRIED, "").split(os.pathsep), self.env.get("PATH")
        places = os.get_exec_path(self.env) if self.is_reentered else [search]
        for name in filter(None, names):
            for place in places:
                if (program := find_program(name, place)) and program not in tried:
                    return program
        return None

    def env_for(self, tool: str) -> Mapping[str, str]:
        if not is_a_script(tool):
            return {name: value for name, value in self.env.items() if name != _TRIED}
        return {**self.env, _TRIED: f"{self.env.get(_TRIED, '')}{os.pathsep}{tool}"}


def is_a_script(program: str) -> bool:
    """A shell runs any file that is no program, even with no `#!`."""
    with open(program, "rb") as file:
        return file.read(4) != b"\x7fELF"
