"""What the user asked of a build, and which Ninja that takes."""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from spawnfs.base.errors import UnavailableError
from spawnfs.base.paths import find_program
from spawnfs.frontends.ninja.generators import Generator

_TRIED = "SPAWNFS_TRIED"
"""The scripts that an outer spawnfs has run as its Ninja. The listener keeps it from commands."""


@dataclass(frozen=True, kw_only=True)
class NinjaRequest:
    directory: str
    """Free of links."""
    env: Mapping[str, str]
    manifest: str = "build.ninja"
    flags: Sequence[str] = ()
    """Ninja's own options, as the user gave them."""
    targets: Sequence[str] = ()
    source_dirs: Sequence[str] = ()
    ignored: Sequence[str] = ()
    unwatched: Sequence[str] = ()
    private: Sequence[str] = ()
    """The --sandbox_tmpfs_path directories. A project that lies in one is still shared."""
    confines: bool = False
    proves: bool = False

    @functools.cached_property
    def generator(self) -> Generator:
        return Generator(self.directory)

    @property
    def is_reentered(self) -> bool:
        """Whether the Ninja of an outer spawnfs is a script that has called this one."""
        return _TRIED in self.env

    @functools.cached_property
    def ninja(self) -> str:
        """The Ninja that the directory was configured with, if it is still there: two versions may
        not read each other's logs, and then each rebuilds everything."""
        tried, search = self.env.get(_TRIED, "").split(os.pathsep), self.env.get("PATH")
        places = os.get_exec_path(self.env) if self.is_reentered else [search]
        for name in filter(None, (self.generator.ninja(), "ninja", "ninja-build")):
            for place in places:
                if (program := find_program(name, place)) and program not in tried:
                    return program
        raise UnavailableError("ninja is not on PATH", "install it (apt install ninja-build)")

    @property
    def argv(self) -> list[str]:
        marked = ["--"] * any(each.startswith("-") for each in self.targets)
        return [self.ninja, *self.flags, *marked, *self.targets]

    @property
    def ninjas_env(self) -> Mapping[str, str]:
        with open(self.ninja, "rb") as file:
            if file.read(2) != b"#!":
                return {name: value for name, value in self.env.items() if name != _TRIED}
        return {**self.env, _TRIED: f"{self.env.get(_TRIED, '')}{os.pathsep}{self.ninja}"}
