"""Bazel as a child of this process. It gets each signal once, as it would in this one's place."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import os
import sys

from spawnfs.base.python import become, shell_code

if sys.platform == "linux":
    from spawnfs.execution.launcher.program import kernel

_PASSED_ON = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
HEARD = {*_PASSED_ON, signal.SIGCHLD}
"""Any other thread must have these blocked."""
_CANNOT_START = 126


class Child:
    """From its start until `wait` returns, signals raise nothing here."""

    def __init__(self, argv: list[str], env: dict[str, str], streams: dict[int, int]) -> None:
        """`streams` maps each of its descriptors that is to differ from ours."""
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, HEARD)
        self.interrupted_by = 0
        # A signal to our whole group would reach it twice, and that can crash Bazel 9's server.
        self._is_apart = sys.platform == "linux" and not _has_a_terminal()
        self._pid = os.fork()
        if not self._pid:
            try:
                self._become(argv, env, streams)
            except OSError as error:
                os.write(2, os.fsencode(f"spawnfs: cannot run {argv[0]}: {error.strerror}\n"))
            finally:
                os._exit(_CANNOT_START)

    def _become(self, argv: list[str], env: dict[str, str], streams: dict[int, int]) -> None:
        if sys.platform == "linux":
            # Its server would go on with the build if it were killed outright.
            kernel.control(kernel.DIE_WITH_PARENT, int(signal.SIGTERM))
        if self._is_apart:
            os.setpgid(0, 0)
        for theirs, ours in streams.items():
            os.dup2(ours, theirs)
        for number in _PASSED_ON:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)
        become(argv[0], argv, env)

    def interrupt(self) -> None:
        """Any thread may call this."""
        self._pass_on(signal.SIGINT)

    def _pass_on(self, number: int) -> None:
        for pid in filter(None, (-self._pid * self._is_apart, self._pid)):
            try:
                return os.kill(pid, number)
            except ProcessLookupError:
                pass  # It has yet to make its group, or has just ended.

    def wait(self) -> int:
        """Its exit code, as a shell gives it."""
        while not (ended := os.waitpid(self._pid, os.WNOHANG))[0]:
            number, is_from_the_terminal = _next_signal()
            if number in _PASSED_ON and signal.getsignal(number) != signal.SIG_IGN:
                self.interrupted_by = number
                if not is_from_the_terminal:
                    self._pass_on(number)
        self._pid = 0
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)
        return shell_code(os.waitstatus_to_exitcode(ended[1]))


def _has_a_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def _next_signal() -> tuple[int, bool]:
    """Also whether the terminal sent it, to the whole process group."""
    if sys.platform == "linux":
        heard = signal.sigwaitinfo(HEARD)
        is_ours_alone = heard.si_signo == signal.SIGHUP and os.getsid(0) == os.getpid()
        return heard.si_signo, heard.si_code > 0 and not is_ours_alone
    number = signal.sigwait(HEARD)
    return number, number in (signal.SIGINT, signal.SIGQUIT) and os.isatty(0)
