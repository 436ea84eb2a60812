"""What `spawnfs ninja` and `spawnfs make` share: their options, and the way to a verdict."""

import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from spawnfs.base.click_options import flag, many
from spawnfs.base.errors import InputError, UnavailableError
from spawnfs.base.python import original_environment
from spawnfs.cli import flags, gate
from spawnfs.cli.messages import say
from spawnfs.execution.spawns.options import Options
from spawnfs.frontends.watched.build import WatchedBuild
from spawnfs.frontends.watched.request import BuildRequest

_Request = TypeVar("_Request", bound=BuildRequest)

OPTIONS = [
    *gate.OPTIONS,
    flag("--prove", "After the build, replay every command in a view."),
    flag("--confine", "Refuse writes outside the build directory."),
    many("--ignore", "GLOB", "Report nothing about files or steps whose path ends so."),
    many("--unwatched", "GLOB", "Neither watch nor check the steps whose first output ends so."),
    many("--source_dir", "DIR", "Where the sources are, if no build file tells.", flags.DIRECTORY),
    *flags.HOST_ACCESS,
    click.option("--as_the_tool", is_flag=True, hidden=True),
]
# While it configures, CMake builds in these: to try the compiler, and for FetchContent.
_CMAKES_TRIALS = r"/CMakeFiles/|-subbuild$"


class Watching:
    """It takes its own options out of `given`."""

    def __init__(self, tool: str, given: dict[str, Any]) -> None:
        if os.uname().sysname != "Linux":
            raise UnavailableError(f"`spawnfs {tool}` needs Linux", f"use plain {tool}")
        self._given, self._gate = given, gate.Gate(tool, given)
        self._is_the_tool: bool = given.pop("as_the_tool")
        """Whether it runs as `spawnfs-ninja` or `spawnfs-make`. Its options are then meant for the
        user's build, and not for each time that a generator or a step calls the tool."""
        self.request: dict[str, Any] = {
            "env": original_environment(),
            "source_dirs": [os.path.realpath(each) for each in given.pop("source_dir")],
            "ignored": given.pop("ignore"),
            "unwatched": given.pop("unwatched"),
            "confines": given.pop("confine"),
            "proves": given.pop("prove"),
            "finds_unused": self._gate.finds_unused,
        }
        """The fields of a BuildRequest, but for its directory."""
        asks = self._gate.wants_a_verdict or self.request["proves"]
        self._wants_a_verdict = asks and not self._is_the_tool

    def is_plain(self, request: BuildRequest, idle_options: str) -> bool:
        """Whether the plain tool must run. `idle_options` names any by which it builds nothing."""
        if request.is_reentered:
            return True
        if idle_options and self._wants_a_verdict:
            raise InputError(
                f"{idle_options} run no command, so there is nothing to check or report"
            )
        is_a_trial = self._is_the_tool and re.search(_CMAKES_TRIALS, request.directory)
        return bool(idle_options or is_a_trial)

    def run(
        self, kind: Callable[[_Request, Options, Callable[[str], None]], WatchedBuild[_Request]],
        request: _Request, jobs: str,
    ) -> int:  # fmt: skip
        self._gate.prepare()
        count = int(jobs) or None if jobs.isdecimal() else None
        build = kind(request, flags.to_options({**self._given, "jobs": count}), say)
        code, verdict = build.run(may_step_aside=not self._wants_a_verdict)
        return code if verdict is None else self._gate.conclude(verdict, code)
