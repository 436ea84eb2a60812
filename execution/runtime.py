"""All that the spawns of a run share: sandboxes, launchers, the daemon and the stagers."""

import contextlib
import threading
from collections.abc import Callable, Mapping, Set

from spawnfs.base import stalls
from spawnfs.base.errors import InputError
from spawnfs.base.home import Home
from spawnfs.daemon.client import ClientPool
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.backends.backend import Backend
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.launcher.command import Command, Exit
from spawnfs.execution.launcher.pool import LauncherPool
from spawnfs.execution.notices import Notices
from spawnfs.execution.probing.prober import Prober
from spawnfs.execution.spawns.options import Options, job_count
from spawnfs.execution.spawns.spawn import CheckedSpawn
from spawnfs.staging.area import Area
from spawnfs.staging.in_place import InPlace
from spawnfs.staging.stagers.registry import STAGERS


def log_warning(message: str) -> None:
    import logging

    logging.getLogger("spawnfs").warning("%s", message)


class Runtime(contextlib.AbstractContextManager["Runtime"]):
    """Closing it finishes all clean-up. `companion` is as in the daemon's hello."""

    def __init__(
        self,
        options: Options,
        warn: Callable[[str], None] = log_warning,
        *,
        companion: bool = False,
    ) -> None:
        if options.stager != "auto" and options.stager not in STAGERS:
            raise InputError(
                f"unknown stager {options.stager!r} (known: auto, {', '.join(STAGERS)})"
            )
        if options.jobs is not None and options.jobs < 1:
            raise InputError("jobs must be at least 1")
        self.options = options
        self.audits = options.audit or options.discover
        self.jobs = job_count(options)
        self.home = Home(options.home)
        self.in_place = InPlace()
        self.notices = Notices(self.warn)
        self._warn = warn
        self._warned: dict[str, None] = {}
        self._lock = threading.Lock()
        with contextlib.ExitStack() as stack:
            self.launchers = LauncherPool(options.local_termination_grace_seconds)
            stack.callback(self.launchers.close)
            self.area = Area(self.home, options.sandbox_base, keep=options.sandbox_debug)
            stack.callback(self._report_leftovers)
            stack.callback(self.area.close)
            stack.callback(self.launchers.dismiss)
            hidden = [self.home.state, *([self.area.base] if options.sandbox_base else [])]
            self.policy = Policy.from_options(options, hidden)
            self.daemon = ClientPool(self.home, companion=companion)
            stack.callback(self.daemon.close)
            self.prober = Prober(
                self.area, self.daemon, self.launchers, self.policy, options.execroot, self.warn
            )
            stack.callback(self.prober.close)
            self.close = stack.pop_all().close

    def warn(self, message: str) -> None:
        """Tells the user, once."""
        with self._lock:
            if message not in self._warned:
                self._warned[message] = None
                self._warn(message)

    def warnings(self) -> list[str]:
        """All so far. The host process passes them on to each later `spawnfs bazel`."""
        with self._lock:
            return list(self._warned)

    def warn_of_shortfalls(self, backend: Backend, requirements: Mapping[str, str]) -> None:
        for shortfall in backend.shortfalls(self.policy.for_spawn(requirements)):
            self.warn(shortfall)

    def admit(self, backend: Backend, requirements: Mapping[str, str]) -> None:
        """Warns too, but raises if a fallback would leave open what the spawn wants closed."""
        if backend.is_a_fallback:
            backend.require_enforcing(self.policy.for_spawn(requirements))
        self.warn_of_shortfalls(backend, requirements)

    def unenforced(
        self, who: str, spawn: CheckedSpawn, enforced: Set[str] = frozenset()
    ) -> list[str]:
        """All that is asked of the spawn's sandbox, but for what is `enforced`."""
        lines = self.policy.for_spawn(spawn.requirements).unenforced(who, enforced)
        if self.audits:
            lines.append(
                f"{who} does not enforce --{'audit' if self.options.audit else 'discover'}"
            )
        return lines

    def warn_unsandboxed(self, who: str, spawn: CheckedSpawn) -> None:
        for shortfall in self.unenforced(who, spawn):
            self.warn(shortfall)
        self.warn_of_read_only_dirs(who, spawn)

    def warn_of_read_only_dirs(self, who: str, spawn: CheckedSpawn) -> None:
        """Only a warning: `read_only_dirs` is there for speed, so a spawn may run without it."""
        if spawn.read_only_dirs:
            self.warn(f"{who} does not enforce 'read_only_dirs'")

    def run_command(self, attempt: Attempt, command: Command) -> Exit:
        with stalls.excused():
            timeout = attempt.task.spawn.timeout
            return self.launchers.run(command, attempt.cancel, timeout, attempt.echo)

    def _report_leftovers(self) -> None:
        for problem in self.area.problems:
            self.warn(problem)

    def __exit__(self, *_: object) -> None:
        self.close()
