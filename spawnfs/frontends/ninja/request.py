"""What the user asked of a build, and which Ninja that takes."""

import contextlib
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from spawnfs.base.errors import UnavailableError
from spawnfs.frontends.ninja import syntax
from spawnfs.frontends.watched.request import BuildRequest


@dataclass(frozen=True, kw_only=True)
class NinjaRequest(BuildRequest):
    manifest: str = "build.ninja"
    flags: Sequence[str] = ()
    """Ninja's own options, as the user gave them."""
    targets: Sequence[str] = ()

    @functools.cached_property
    def ninja(self) -> str:
        """The Ninja that the directory was configured with, if it is still there: two versions may
        not read each other's logs, and then each rebuilds everything."""
        if program := self.find_tool((self._configured_ninja(), "ninja", "ninja-build")):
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
        return self.env_for(self.ninja)
