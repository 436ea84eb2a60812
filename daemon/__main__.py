"""The daemon's process: `python -m spawnfs.daemon HOME [IDLE_SECONDS [PART]]`. Clients start it."""

from spawnfs.base.interrupts import die_at_interrupt

if __name__ == "__main__":
    die_at_interrupt()  # Before the other imports, and until the server takes the signals over.

import gc
import os
import sys

from spawnfs.base.home import Home
from spawnfs.base.processes import most_processes
from spawnfs.base.services.memory import use_one_arena
from spawnfs.daemon.client import daemon_service

IDLE_SECONDS = 30 * 60


def main() -> None:
    service = daemon_service(Home(sys.argv[1], *sys.argv[3:4]))
    idle = float(sys.argv[2]) if sys.argv[2:] else IDLE_SECONDS
    listener = service.listen()
    # The kernel has applied the caller's umask to the modes that it sends.
    os.umask(0)
    use_one_arena()
    # A filesystem request should not wait the default 5 ms for a thread that decodes a tree.
    sys.setswitchinterval(0.0005)

    from spawnfs.daemon.server import Daemon
    from spawnfs.vfs.inotify import Inotify

    if service.home.part:
        Inotify.sharers = 2 * most_processes()

    gc.freeze()
    gc.set_threshold(20_000)  # Trees and inodes come by the thousand, and hold few cycles.
    Daemon(service, listener, idle).serve()
    # Threads may still be blocked on the kernel, and freeing millions of inputs is slow.
    os._exit(0)


if __name__ == "__main__":
    main()
