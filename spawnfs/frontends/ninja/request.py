"""What the user asked of a build, and which Ninja that takes."""

import contextlib
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from spawnfs.base.errors import UnavailableError
from spawnfs.base.paths import find_program
from spawnfs.frontends.generators.generator import Generator
from spawnfs.frontends.ninja import syntax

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
    finds_unused: bool = False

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
        for name in filter(None, (self._configured_ninja(), "ninja", "ninja-build")):
            for place in places:
                if (program := find_program(name, place)) and program not in tried:
                    return program
        raise UnavailableError("ninja is not on PATH", "install it (apt install ninja-build)")

    def _configured_ninja(self) -> str | None:
        generator = self.generator
        if generator.name == "cmake" and "Ninja" in generator.cached("CMAKE_GENERATOR"):
            return generator.cached("CMAKE_MAKE_PROGRAM")
        if generator.name == "meson":  # It says so only in the command of its `clean` target.
            import mmap
            import shlex

            with (
                contextlib.suppress(OSError, ValueError, IndexError),
                open(f"{self.directory}/build.ninja", "rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
            ):
                end = max(0, text.rfind(b" -t clean"))
                line = os.fsdecode(text[text.rfind(b"\n", 0, end) + 1 : end])
                return shlex.split(syntax.evaluate(syntax.binding(line)[1], lambda _: ""))[0]
        return None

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
