"""The process that keeps workers between runs. It ends when the daemon does."""

import contextlib
import logging
import os
import select
import signal
import socket
import threading
import time

from spawnfs.daemon.client import Client, SharedClient
from spawnfs.daemon.service import Service
from spawnfs.execution.workers.conversation import Conversation
from spawnfs.execution.workers.digests import Digests
from spawnfs.execution.workers.instance import Instance
from spawnfs.execution.workers.pool import Pool
from spawnfs.execution.workers.sets import Sets

_log = logging.getLogger(__name__)
_TEND_SECONDS = 0.25
_RECOUNT_SECONDS = 2


def serve(service: Service, listener: socket.socket) -> None:
    """Never returns. The daemon takes this process's exit as the sign that no worker is left."""
    home = service.home
    lifeline = Client.open(home, companion=True)
    daemon = SharedClient(home, companion=True)
    daemon.keep()
    pool, sets, digests = Pool(lambda recipe: Instance(recipe, home, daemon)), Sets(), Digests()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: lifeline.connection.shutdown(socket.SHUT_RD))
    _log.info("listening; pid %d", os.getpid())
    talks: list[threading.Thread] = []
    tended = recounted = time.monotonic()
    try:
        watched = [listener, lifeline.connection]
        while lifeline.connection not in (
            ready := select.select(watched, [], [], _TEND_SECONDS)[0]
        ):
            if ready:
                talk = Conversation(listener.accept()[0], pool, sets, digests, home.state)
                talks = [each for each in talks if each.is_alive()]
                talks.append(threading.Thread(target=talk.hold, daemon=True))
                talks[-1].start()
            if (now := time.monotonic()) - tended >= _TEND_SECONDS:
                recount = now - recounted >= _RECOUNT_SECONDS
                tended, recounted = now, now if recount else recounted
                pool.tend(recount=recount)
    except Exception:
        _log.exception("the host failed")
    finally:
        with contextlib.suppress(OSError):
            os.unlink(service.socket_path)
        listener.close()
        pool.close()
        deadline = time.monotonic() + 1
        for each in talks:
            each.join(max(0, deadline - time.monotonic()))
        _log.info("stopped")
        os._exit(0)
