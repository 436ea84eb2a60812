"""Runs Make under the listener.

Make starts first. What the check needs is imported while it runs.
"""

import os
from typing import TYPE_CHECKING

from spawnfs.execution.tracing.listening import CannotListenError, ForMake, Treatment
from spawnfs.frontends.make.request import INSTALLS, MakeRequest, installs
from spawnfs.frontends.watched.build import WatchedBuild

if TYPE_CHECKING:
    from spawnfs.checking.verdict import Verdict


class MakeBuild(WatchedBuild[MakeRequest]):
    def run(self, *, may_step_aside: bool) -> "tuple[int, Verdict | None]":
        request = self._request
        try:
            return self._follow(is_deaf=False)
        except CannotListenError as error:
            steps_aside = may_step_aside and error.is_nested
            self._do_without_listener("Make", error, quietly=steps_aside)
        if not steps_aside:
            return self._follow(is_deaf=True)
        # The outer listener takes this Make up, if it is one of `spawnfs make`.
        argv, program = [*self._wrapper, *request.argv], "" if self._wrapper else request.make
        return self._shell_code(self._tool.run(argv, request.makes_env, program=program)), None

    def _follow(self, *, is_deaf: bool) -> "tuple[int, Verdict]":
        request, make = self._request, ForMake(self._request.make, INSTALLS, is_deaf)
        with self._listening(request.makes_env, self._treatment, make) as listening:
            code = self._shell_code(listening.run(self._tool, request.argv, _load_the_check))
            from spawnfs.frontends.make.after_build import verdict_on

            return code, verdict_on(
                request, listening.spool, self._options, self._say,
                has_failed=bool(code), was_interrupted=bool(self._tool.interrupted_by),
            )  # fmt: skip

    def _treatment(self, target: str) -> Treatment:
        from spawnfs.checking.project import Globs

        is_named = os.path.normpath(target) in Globs(self._request.unwatched)
        is_watched = self._request.confines or not (is_named or installs(target))
        return Treatment(is_watched, () if installs(target) else self._wrapper)


def _load_the_check() -> None:
    import spawnfs.frontends.make.after_build  # noqa: F401
