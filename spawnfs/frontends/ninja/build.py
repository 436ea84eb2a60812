"""Runs Ninja under the listener.

Ninja starts first. What the check needs is imported while it runs.
"""

import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from spawnfs.base.errors import UnavailableError
from spawnfs.base.home import Home
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.tracing.listening import (
    LISTENER,
    CannotListenError,
    Listening,
    Tool,
    Treatment,
)
from spawnfs.frontends.ninja.request import NinjaRequest
from spawnfs.frontends.ninja.roots import territory

if TYPE_CHECKING:
    from spawnfs.checking.verdict import Verdict
    from spawnfs.frontends.ninja.after_build import AfterBuild


class NinjaBuild:
    def __init__(self, request: NinjaRequest, options: Options, say: Callable[[str], None]) -> None:
        self._request, self._options, self._say = request, options, say
        self._wrapper: Sequence[str] = ()
        self._writable: Sequence[str] = ()
        known = filter(None, (request.directory, request.generator.source, *request.source_dirs))
        self._kept = [territory(each) or each for each in known]
        given = (
            options.sandbox_writable_path, options.sandbox_block_path, options.sandbox_tmpfs_path,
            options.sandbox_add_mount_pair, not options.sandbox_default_allow_network,
        )  # fmt: skip
        if any(given):
            from spawnfs.checking.restrictions import wrapper
            from spawnfs.execution.backends.policy import Policy

            policy = Policy.from_options(options, ())
            needed = [request.directory, *self._kept, os.getcwd(), os.path.dirname(LISTENER)]
            self._wrapper = wrapper(policy, needed, say)
            self._writable = [*policy.writable, *policy.tmpfs]

    @functools.cached_property
    def _after_build(self) -> "AfterBuild":
        from spawnfs.frontends.ninja.after_build import AfterBuild

        return AfterBuild(self._request, self._options, self._say)

    def run(self, *, may_step_aside: bool) -> "tuple[int, Verdict | None]":
        """Ninja's exit code, as a shell gives it. If another spawnfs listens, no verdict."""
        request, tool = self._request, Tool()
        with Listening(
            Home(), request.ninjas_env, self._treat, kept=self._kept,
            writable=[request.directory, *self._writable] if request.confines else None,
            asks_all=bool(request.confines or request.unwatched or self._wrapper),
        ) as listening:  # fmt: skip
            spool, has_no_listener = listening.spool, False
            try:
                code = listening.run(
                    tool, request.argv, lambda: self._after_build.prepare(listening)
                )
            except CannotListenError as error:
                has_no_listener, steps_aside = True, may_step_aside and error.is_nested
                code = self._run_plainly(tool, error, quietly=steps_aside)
                if steps_aside:
                    return _shell_code(code), None
            code = _shell_code(code) or (tool.interrupted_by and 128 + tool.interrupted_by)
            was_interrupted = bool(tool.interrupted_by)
            return code, self._after_build.verdict(
                spool,
                has_failed=bool(code),
                was_interrupted=was_interrupted,
                has_no_listener=has_no_listener,
            )

    def _run_plainly(self, tool: Tool, error: CannotListenError, *, quietly: bool) -> int:
        why = "another spawnfs already listens" if error.is_nested else error.reason
        if self._request.confines:
            raise UnavailableError(f"--confine needs the listener, and {why}")
        if not quietly:
            self._say(f"{why}, so Ninja runs unwatched, and its commands are then replayed")
        argv = [*self._wrapper, *self._request.argv]
        return tool.run(argv, self._request.ninjas_env, lambda: None)

    def _treat(self, command: str) -> Treatment:
        role = self._after_build.role_of(command)
        if role == "configures":
            return Treatment(is_watched=False)
        if role == "apart":
            return Treatment(is_watched=self._request.confines)
        return Treatment(role != "unwatched" or self._request.confines, self._wrapper)


def _shell_code(code: int) -> int:
    from spawnfs.execution.launcher.command import shell_code

    return shell_code(code)
