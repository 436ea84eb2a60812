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
from spawnfs.execution.tracing.listening import LISTENER, CannotListenError, Listening, Tool
from spawnfs.frontends.ninja.request import NinjaRequest
from spawnfs.frontends.ninja.roots import widest_project_dir

if TYPE_CHECKING:
    from spawnfs.checking.verdict import Verdict
    from spawnfs.frontends.ninja.during_build import DuringBuild


class WatchedBuild:
    def __init__(self, request: NinjaRequest, options: Options, say: Callable[[str], None]) -> None:
        self._request, self._options, self._say = request, options, say
        self._wrapper: Sequence[str] = ()
        self._writable: Sequence[str] = ()
        known = filter(None, (request.directory, request.generator.source, *request.source_dirs))
        self._kept = [widest_project_dir(each) or each for each in known]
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
    def _during(self) -> "DuringBuild":
        import spawnfs.frontends.ninja.after_build  # noqa: F401
        from spawnfs.frontends.ninja.during_build import DuringBuild

        return DuringBuild(self._request, self._options)

    def run(self, *, may_step_aside: bool) -> "tuple[int, Verdict | None]":
        """Ninja's exit code, as a shell gives it. If another spawnfs listens, no verdict."""
        request, tool, has_no_listener, steps_aside = self._request, Tool(), False, False
        with Listening(
            Home(), request.ninjas_env,
            lambda command: self._during.treatment(command, self._wrapper), kept=self._kept,
            writable=[request.directory, *self._writable] if request.confines else None,
            asks_all=bool(request.confines or request.unwatched or self._wrapper),
        ) as listening:  # fmt: skip
            try:
                code = listening.run(tool, request.argv, lambda: self._during.prepare(listening))
            except CannotListenError as error:
                has_no_listener, steps_aside = True, may_step_aside and error.is_nested
                code = self._run_plainly(tool, error, quietly=steps_aside)
            from spawnfs.execution.launcher.command import shell_code

            if steps_aside:
                return shell_code(code), None
            from spawnfs.frontends.ninja.after_build import verdict_on

            code = shell_code(code) or (tool.interrupted_by and 128 + tool.interrupted_by)
            return code, verdict_on(
                self._during, listening.spool, self._options, self._say, has_failed=bool(code),
                was_interrupted=bool(tool.interrupted_by), has_no_listener=has_no_listener,
            )  # fmt: skip

    def _run_plainly(self, tool: Tool, error: CannotListenError, *, quietly: bool) -> int:
        why = "another spawnfs already listens" if error.is_nested else error.reason
        if self._request.confines:
            raise UnavailableError(f"--confine needs the listener, and {why}")
        if not quietly:
            self._say(f"{why}, so Ninja runs unwatched, and its commands are then replayed")
        argv = [*self._wrapper, *self._request.argv]
        return tool.run(argv, self._request.ninjas_env, lambda: None)
