"""The host's process: `python -m spawnfs.execution.workers HOME`. Runs start it."""

import sys

from spawnfs.daemon.home import Home
from spawnfs.execution.workers.job import host_service


def main() -> None:
    service = host_service(Home(sys.argv[1]))
    listener = service.listen()

    # Imported late, so that the run which waits for `listen` goes on meanwhile.
    from spawnfs.execution.workers.host import serve

    serve(service, listener)


if __name__ == "__main__":
    main()
