"""The sandboxes in which a server runs actions: one for each set of options that it is given."""

import contextlib
import dataclasses
import gc
import os
import threading
from collections.abc import Callable
from typing import Any

from spawnfs.base.errors import InputError
from spawnfs.execution.runtime import Runtime
from spawnfs.execution.spawns.options import Options
from spawnfs.staging.stager import Stager
from spawnfs.staging.stagers.registry import STAGERS


def _keeps_files_apart(stager: type[Stager]) -> bool:
    """Links to blobs, hard or not, would make one file of two inputs with equal contents."""
    return stager.real_files and not stager.relinks


class ActionSandbox:
    """A runtime, and the backend and stager with which it runs actions. Threads share one."""

    def __init__(self, runtime: Runtime) -> None:
        # Input trees hold no cycles, and each full collection would walk all of them.
        gc.freeze()
        gc.set_threshold(20_000, 20, 20)
        options = runtime.options
        fit = [name for name, stager in STAGERS.items() if _keeps_files_apart(stager)]
        if options.stager not in ("auto", *fit):
            raise InputError(f"an action's stager must be one of auto, {', '.join(fit)}")
        self.runtime = runtime
        self.backend = runtime.prober.backend("sandboxed")
        self.stager = runtime.prober.stager(options.stager, self.backend, fits=_keeps_files_apart)
        runtime.warn_of_shortfalls(self.backend, {})
        self.batch = os.urandom(8).hex()
        """A digest never goes stale, so all actions are one batch until a blob is lost."""


class ActionSandboxes:
    """Threads share one. `companion` is as in the daemon's hello."""

    def __init__(
        self, options: Options, warn: Callable[[str], None], *, companion: bool = False
    ) -> None:
        self.options, self.warn, self._companion = options, warn, companion
        self._made: dict[object, ActionSandbox] = {}
        self._runtimes = contextlib.ExitStack()
        self._lock = threading.Lock()
        self.close = self._runtimes.close

    def get(self, settings: tuple[tuple[str, Any], ...] = ()) -> ActionSandbox:
        """`settings` replace fields of the options, as `(("sandbox_hermetic", True),)` does."""
        with self._lock:
            if settings not in self._made:
                options = dataclasses.replace(self.options, **dict(settings))
                with contextlib.ExitStack() as stack:
                    runtime = Runtime(options, self.warn, companion=self._companion)
                    self._made[settings] = ActionSandbox(stack.enter_context(runtime))
                    self._runtimes.push(stack.pop_all())
            return self._made[settings]
