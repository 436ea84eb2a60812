"""A whole build: running Ninja, and again where a command came before what it needed."""

import contextlib
import functools
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import UnavailableError
from spawnfs.execution.runtime import Runtime
from spawnfs.frontends.ninja.request import CannotCheckError, Request, Summary
from spawnfs.frontends.ninja.shell import Call, Shell

if TYPE_CHECKING:
    from spawnfs.frontends.ninja.commands import Commands

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_MOMENT_SECONDS = 0.1


class Build:
    def __init__(self, request: Request, runtime: Runtime, say: Callable[[str], None]) -> None:
        self._request = request
        self._runtime = runtime
        self._say = say
        self._cancel = Cancel()
        self._ready = threading.Event()
        self._no_namespace = ""
        """Why, once that is known."""

    @functools.cached_property
    def _commands(self) -> "Commands":
        """Imported while Ninja starts."""
        from spawnfs.frontends.ninja.commands import Commands

        return Commands(self._request, self._runtime, self._cancel)

    def run(self) -> Summary:
        self._runtime.launchers.warm_up(2)
        with contextlib.closing(Shell(self._runtime.area, self._serve)) as shell:
            try:
                code = self._build(shell, self._request.targets)
                if not self._cancel.is_set():
                    self._commands.clear_doubts()
            finally:
                self._cancel.set()
                self._ready.set()
        return self._commands.summary(code)

    def _serve(self, call: Call) -> int | None:
        self._ready.wait()
        return None if self._cancel.is_set() else self._commands.serve(call)

    def _build(self, shell: Shell, targets: Sequence[str]) -> int:
        allowed = self._request.failures_allowed
        while True:
            code = self._run_ninja(shell, targets)
            awaited, failures = sorted(self._commands.awaited), self._commands.failures
            has_work = self._commands.withdraw_stale()
            if self._cancel.is_set() or 0 < allowed <= failures or not (awaited or has_work):
                return code
            if not awaited:
                self._say("an unordered input has been rebuilt since it was read; going on")
                continue
            self._say(f"building {', '.join(map(repr, awaited))} first, and then going on")
            self._commands.settle(awaited)
            if (code := self._build(shell, awaited)) and (allowed or self._cancel.is_set()):
                return code

    def _run_ninja(self, shell: Shell, targets: Sequence[str]) -> int:
        request = self._request
        self._ready.clear()
        argv = [request.ninja, *request.flags, *(["--", *targets] if targets else [])]
        ninja = shell.start(argv, request.env, mounts=not self._no_namespace)
        try:
            with self._passing_signals(ninja.process):
                self._commands.begin(targets, self._no_namespace)
                self._ready.set()
                code = ninja.wait()
        except UnavailableError as error:
            if self._no_namespace:
                raise CannotCheckError(self._no_namespace, error.reason) from None
            self._no_namespace = error.reason
            return self._run_ninja(shell, targets)
        if not ninja.heard_all:
            self._commands.note_unchecked("Ninja ran commands that could not be intercepted")
        return code

    @contextlib.contextmanager
    def _passing_signals(self, ninja: subprocess.Popen[bytes]) -> Iterator[None]:
        def interrupt(number: int, _: object) -> None:
            self._cancel.set()
            # Ctrl-C has reached Ninja too, and a second signal would cut its clean-up short.
            later = threading.Timer(_MOMENT_SECONDS, ninja.send_signal, [number])
            later.daemon = True
            later.start()

        heeded = [each for each in _SIGNALS if signal.getsignal(each) != signal.SIG_IGN]
        handlers = {number: signal.signal(number, interrupt) for number in heeded}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
