"""Running a build tool under the listener, with the restrictions that the user asked for."""

import abc
import dataclasses
import glob
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Generic, TypeVar

from spawnfs.base.errors import UnavailableError
from spawnfs.base.home import Home
from spawnfs.base.python import shell_code
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.tracing.listening import (
    LISTENER,
    CannotListenError,
    ForMake,
    Listening,
    Tool,
    Treatment,
)
from spawnfs.frontends.watched.request import BuildRequest
from spawnfs.frontends.watched.roots import widest_project_dir

if TYPE_CHECKING:
    from spawnfs.checking.verdict import Verdict

_Request = TypeVar("_Request", bound=BuildRequest)


class WatchedBuild(abc.ABC, Generic[_Request]):
    def __init__(self, request: _Request, options: Options, say: Callable[[str], None]) -> None:
        self._request = dataclasses.replace(
            request,
            ignored=[*request.ignored, f"{glob.escape(Home().state)}/*"],
            private=[os.path.realpath(each) for each in options.sandbox_tmpfs_path],
        )
        self._options, self._say, self._tool = options, say, Tool()
        self._wrapper: Sequence[str] = ()
        self._writable: Sequence[str] = ()
        source = self._request.generator.source
        known = filter(None, (request.directory, source, *request.source_dirs))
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

    @abc.abstractmethod
    def run(self, *, may_step_aside: bool) -> "tuple[int, Verdict | None]":
        """The tool's exit code, as a shell gives it. If another spawnfs listens, no verdict."""

    def _listening(
        self, env: Mapping[str, str], treat: Callable[[str], Treatment], make: ForMake | None = None
    ) -> Listening:
        request = self._request
        return Listening(
            Home(), env, treat, kept=self._kept, make=make,
            writable=[request.directory, *self._writable] if request.confines else None,
            asks_all=bool(request.confines or request.unwatched or self._wrapper),
        )  # fmt: skip

    def _do_without_listener(self, name: str, error: CannotListenError, *, quietly: bool) -> None:
        why = "another spawnfs already listens" if error.is_nested else error.reason
        if self._request.confines:
            raise UnavailableError(f"--confine needs the listener, and {why}")
        if not quietly:
            self._say(f"{why}, so {name} runs unwatched, and its commands are then replayed")

    def _shell_code(self, code: int) -> int:
        signal = self._tool.interrupted_by
        return shell_code(code) or (signal and 128 + signal)
