"""The start and the end of the `spawnfs` command."""

import contextlib
import gc
import os
import select
import signal
import sys
from typing import NoReturn

from spawnfs.base.descriptors import fill_closed_streams
from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.base.interrupts import Interrupted, raise_at
from spawnfs.cli.messages import REFUSED, say

_HURRIED = ("run", "ninja", "make", "bazel")


def _abandon_streams() -> None:
    """Python flushes them as it ends, which would fail again, or wait for a paused reader."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            if select.select([], [stream], [], 0)[1]:
                stream.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _dispatch(name: str) -> int:
    if name in _HURRIED:
        gc.disable()  # Until the work is planned. All that is made until then stays.
    if name == "bazel" and not "".join(sys.argv[2:3]).startswith("-"):
        from spawnfs.frontends.bazel.command import run_bazel

        return run_bazel(sys.argv[2:], say, {})
    if name == "run":
        from spawnfs.cli.plain import run_if_plain

        if (code := run_if_plain(sys.argv[2:])) is not None:
            return code
    from spawnfs.cli.group import dispatch

    return dispatch()


def main() -> NoReturn:
    if sys.getfilesystemencoding() != "utf-8":
        # A spawn file's names are UTF-8 whatever the locale, and the daemon takes them so.
        os.execv(
            sys.executable, [sys.executable, "-X", "utf8", "-P", "-m", "spawnfs", *sys.argv[1:]]
        )
    fill_closed_streams()
    for stream, errors in ((sys.stdout, "surrogateescape"), (sys.stderr, "backslashreplace")):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors=errors)
    numbers: list[int] = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    name = "".join(sys.argv[1:2])
    try:
        raise_at(numbers)
        code = _dispatch(name)
        sys.stdout.flush()
    except Interrupted as interrupted:
        if select.select([], [sys.stderr], [], 0)[1]:
            say("interrupted")
        code = 128 + interrupted.number
    except BrokenPipeError:
        code = 128 + signal.SIGPIPE
    except (SpawnfsError, OSError, MemoryError) as error:
        say(describe(error))
        code = REFUSED
    _abandon_streams()
    if name in _HURRIED:
        os._exit(code)  # All is cleaned up, and freeing each object would take longer than a spawn.
    sys.exit(code)
