"""Giving a command the umask, the streams and the session that Ninja would."""

from spawnfs.base import patience
from spawnfs.base.cancel import Cancel
from spawnfs.execution.command import Command, Exit
from spawnfs.execution.runtime import Runtime
from spawnfs.frontends.ninja import syntax


def own_umask() -> int:
    """`os.umask` would change it for a moment, under the other threads."""
    status = syntax.read("/proc/self/status")
    return int(status.partition("\nUmask:")[2].split()[0], 8)


def run_as_ninja_would(
    runtime: Runtime, command: Command, umask: int, console: bool, cancel: Cancel
) -> Exit:
    command.umask, command.one_stream, command.new_session = umask, True, not console
    if not console:
        with patience.excused():
            return runtime.launchers.run(command, cancel)
    started = runtime.launchers.start(command, [0, 1, 2], None, cancel)
    ended = started if isinstance(started, Exit) else started.wait()
    cancel.check()
    return ended
