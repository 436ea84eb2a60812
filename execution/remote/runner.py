"""`spawnfs-runner`: what a BuildBox engine or worker starts for each action.

Importing gRPC and probing a sandbox take far longer than most actions, so this only hands its
arguments to a host that stays warm, and waits. It also runs as a script for `python -I -S`, given
`--host=SOCKET`. Whatever ends it closes the connection, which cancels the action.

    to the host: a length, then the directory and the arguments, with a NUL between each two
    back:        the exit code in one byte, then text for standard error
"""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import sys

_USAGE = """\
usage: spawnfs-runner --remote=URL --action=FILE --action-result=FILE [OPTION...]

Runs one Remote Execution action in a spawnfs sandbox, for buildbox-casd (--buildbox-run) or
buildbox-worker. Takes buildbox-run's options, --home=DIR, and the --stager and --sandbox_* options
of `spawnfs run`, each as one word.
"""


def _connect(path: str) -> _socket.socket:
    connection = _socket.socket(_socket.AF_UNIX)
    os.chdir(os.path.dirname(path))  # The whole path may not fit in a socket's address.
    connection.connect(os.path.basename(path))
    return connection


def _connect_or_start(home_root: str | None) -> _socket.socket:
    from spawnfs.daemon.home import Home

    home = Home(home_root)
    try:
        return _connect(home.path("runner.sock"))
    except OSError:
        from spawnfs.daemon.service import Service
        from spawnfs.execution.remote.extra import require_grpc

        require_grpc()
        return Service(home, "runner", "spawnfs.execution.remote.host").connect_or_start()


def _forward(arguments: list[str]) -> bytes:
    given = dict(argument.partition("=")[::2] for argument in arguments)
    request = b"\0".join(map(os.fsencode, [os.getcwd(), *arguments]))
    host = given.get("--host")
    connection = _connect(host) if host else _connect_or_start(given.get("--home"))
    connection.sendall(len(request).to_bytes(4) + request)
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def main() -> int:
    arguments = sys.argv[1:]
    if "--help" in arguments or "-h" in arguments or not arguments:
        print(_USAGE, end="")
        return 0 if arguments else 1
    if "--capabilities" in arguments:
        print("no-logs-capture\nplatform:network")
        return 0
    # buildbox-casd starts a runner with these blocked, yet cancels an action by sending one.
    for number in (_signal.SIGINT, _signal.SIGTERM):
        _signal.signal(number, _signal.SIG_DFL)
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [number])
    try:
        reply = _forward(arguments) or b"\1the host process ended before the action did"
    except Exception as error:
        reply = b"\1" + os.fsencode(f"cannot reach the host process: {error}")
    if reply[1:]:
        os.write(2, b"spawnfs-runner: %s\n" % reply[1:])
    return reply[0]


if __name__ == "__main__":
    sys.exit(main())
