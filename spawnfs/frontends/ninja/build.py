"""Runs Ninja under the listener.

Ninja starts first. What the check needs is imported while it runs.
"""

import functools
from typing import TYPE_CHECKING

from spawnfs.execution.tracing.listening import CannotListenError
from spawnfs.frontends.ninja.request import NinjaRequest
from spawnfs.frontends.watched.build import WatchedBuild

if TYPE_CHECKING:
    from spawnfs.checking.verdict import Verdict
    from spawnfs.frontends.ninja.during_build import DuringBuild


class NinjaBuild(WatchedBuild[NinjaRequest]):
    @functools.cached_property
    def _during(self) -> "DuringBuild":
        import spawnfs.frontends.ninja.after_build  # noqa: F401
        from spawnfs.frontends.ninja.during_build import DuringBuild

        return DuringBuild(self._request)

    def run(self, *, may_step_aside: bool) -> "tuple[int, Verdict | None]":
        request, tool, has_no_listener = self._request, self._tool, False
        env = request.ninjas_env
        with self._listening(env, lambda c: self._during.treatment(c, self._wrapper)) as listening:
            try:
                code = listening.run(tool, request.argv, lambda: self._during.prepare(listening))
            except CannotListenError as error:
                has_no_listener, steps_aside = True, may_step_aside and error.is_nested
                self._do_without_listener("Ninja", error, quietly=steps_aside)
                code = tool.run([*self._wrapper, *request.argv], env)
                if steps_aside:
                    return self._shell_code(code), None
            from spawnfs.frontends.ninja.after_build import verdict_on

            code = self._shell_code(code)
            return code, verdict_on(
                self._during, listening.spool, self._options, self._say, has_failed=bool(code),
                was_interrupted=bool(tool.interrupted_by), has_no_listener=has_no_listener,
            )  # fmt: skip
