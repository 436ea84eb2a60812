"""`spawnfs-runner`: what a BuildBox engine or worker starts for each action.

Importing gRPC and probing a sandbox take far longer than most actions, so this only hands its
arguments to the host process, and waits. `spawnfs serve` starts it with `python -I -S` and
`--host=SOCKET`. Whatever ends it closes the connection, which cancels the action.
"""

import _signal  # type: ignore[import-not-found]
import os
import sys

_USAGE = """\
usage: spawnfs-runner --remote=URL --action=FILE --action-result=FILE [OPTION...]

Runs one Remote Execution action in a spawnfs sandbox, for buildbox-casd (--buildbox-run) or
buildbox-worker. Takes buildbox-run's options, --home=DIR, and the --stager and --sandbox_* options
of `spawnfs run`, each as one word.

Of buildbox-run's options, these are honoured:
  --action, --action-result, --stdout-file, --stderr-file, --no-logs-capture, --remote, --instance,
  --server-cert, --client-cert, --client-key, --access-token, --retry-limit, --request-timeout,
  --disable-localcas, --capabilities, --validate-parameters
These are refused, and all others are ignored:
  --googleapi-auth, --credential-helper, --bind-mount, --ro-bind-mount, and any --digest-function
  other than SHA256

If --remote is a buildbox-casd or `spawnfs serve` on this host, inputs are read from its own files.
Otherwise, or with --disable-localcas, they are copied to `fetched` in the home, which is emptied
past 4 GiB. The log is state/worker-host.log there. `spawnfs serve --help` lists the properties that
an action can ask for.
"""


def _forward(arguments: list[str]) -> str | None:
    """Why the action failed, if it did."""
    # Only now, as Python can lose a KeyboardInterrupt that comes during an import.
    from spawnfs.base import framing
    from spawnfs.execution.host_process import codec
    from spawnfs.execution.host_process.connecting import connect, connect_or_start

    given = dict(argument.partition("=")[::2] for argument in arguments)
    words = list(map(os.fsencode, arguments))
    request = codec.encode({"type": "RunAction", "directory": os.getcwdb(), "arguments": words})
    host = given.get("--host")
    connection = connect(host) if host else connect_or_start(given.get("--home"))
    connection.sendall(request)
    while (reply := codec.decode(framing.receive(connection)))["type"] == "Heartbeat":
        pass
    return reply.get("cause")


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
        cause = _forward(arguments)
    except EOFError:
        cause = "the host process ended before the action did"
    except Exception as error:
        cause = f"cannot reach the host process: {error}"
    if cause is not None:
        os.write(2, f"spawnfs-runner: {cause}\n".encode(errors="backslashreplace"))
    return int(cause is not None)
