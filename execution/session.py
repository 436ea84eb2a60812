"""All that the spawns of a run share: sandboxes, launchers, the daemon and the strategies."""

import contextlib
import logging
import os
import threading
from collections.abc import Callable
from typing import Self

from spawnfs.daemon.client import SharedClient
from spawnfs.daemon.home import Home
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.chooser import Chooser
from spawnfs.execution.options import Options
from spawnfs.execution.process import Launchers
from spawnfs.execution.strategies.selection import Selector
from spawnfs.staging.area import Area
from spawnfs.staging.registry import STAGERS
from spawnfs.vfs.errors import InputError

_log = logging.getLogger("spawnfs")


class Session:
    """Closing it finishes all clean-up. `companion` is as in the daemon's hello."""

    def __init__(
        self,
        options: Options,
        warn: Callable[[str], None] = _log.warning,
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
        self.jobs = options.jobs or os.cpu_count() or 1
        self.home = Home(options.home)
        self._warn = warn
        self._warned: set[str] = set()
        self._lock = threading.Lock()
        self.strategies = Selector(self)
        with contextlib.ExitStack() as stack:
            self.area = Area(self.home, options.sandbox_base, keep=options.sandbox_debug)
            stack.callback(self._report_leftovers)
            stack.callback(self.area.close)
            hidden = [self.home.state, *([self.area.base] if options.sandbox_base else [])]
            self.policy = Policy.from_options(options, hidden)
            self.daemon = SharedClient(self.home, companion=companion)
            stack.callback(self.daemon.close)
            self.launchers = Launchers(options.local_termination_grace_seconds)
            stack.callback(self.launchers.close)
            self.chooser = Chooser(self.area, self.daemon, self.launchers, self.policy, self.warn)
            stack.callback(self.chooser.close)
            stack.callback(self.strategies.close)
            self._resources = stack.pop_all()

    def warn(self, message: str) -> None:
        """Tells the user, once."""
        with self._lock:
            if message not in self._warned:
                self._warned.add(message)
                self._warn(message)

    def _report_leftovers(self) -> None:
        for problem in self.area.problems:
            self.warn(problem)

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
