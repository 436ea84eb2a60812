"""`--cpu_profile`: where the threads started from here on spend their CPU time."""

import contextlib
import cProfile
import pstats
import sys
import threading
import time
from collections.abc import Iterator

from spawnfs.base.errors import InputError, describe


@contextlib.contextmanager
def cpu_profile(path: str) -> Iterator[None]:
    try:
        open(path, "wb").close()
    except OSError as error:
        raise InputError(
            f"Failed to start CPU profile: cannot open --cpu_profile {describe(error)}"
        ) from None
    # From Python 3.12 one profiler sees every thread, and there can be no second.
    per_thread = sys.version_info < (3, 12)
    profiles = []

    def start(*_: object) -> None:
        profile = cProfile.Profile(time.thread_time if per_thread else time.process_time)
        profiles.append(profile)
        profile.enable()

    if per_thread:
        threading.setprofile(start)
    start()
    try:
        yield
    finally:
        pstats.Stats(*profiles).dump_stats(path)
