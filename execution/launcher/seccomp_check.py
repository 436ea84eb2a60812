"""Whether a launcher that this process starts can hold up a command's system calls."""

import functools
import os
import sys
import threading

from spawnfs.execution.launcher.program import held_calls, seccomp
from spawnfs.execution.launcher.start_errors import why_no_listener


@functools.cache
def obstacle() -> str | None:
    """Why it cannot. A filter binds only the thread that makes it, so one is made to find out."""
    if sys.platform != "linux":
        return "it needs Linux"
    found = []

    def attempt() -> None:
        try:
            os.close(seccomp.hold_up(held_calls.LINKS))
        except OSError as error:
            found.append(why_no_listener(error.errno))

    (thread := threading.Thread(target=attempt)).start()
    thread.join()
    return found[0] if found else None
