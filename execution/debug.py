"""The shell that `--sandbox_debug` offers in a kept sandbox.

A FUSE view goes with its run, so the shell stages the inputs again over what the command wrote.

It shows the inputs as they are now, which under `fuse-direct` and `fuse` includes any that the
command deleted.
"""

import os
import pickle
import shlex
import signal
import sys

from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.base.python import python_command
from spawnfs.execution.backends.backend import Backend, Invocation
from spawnfs.execution.launcher.command import Exit
from spawnfs.execution.runtime import Runtime
from spawnfs.execution.spawns.options import Options
from spawnfs.staging.stager import Stager

_FORMAT = b"spawnfs-debug 1\n"


def write_shell(runtime: Runtime, backend: Backend, stager: Stager, invocation: Invocation) -> str:
    """The command that opens the shell. Arguments after it go to that shell."""
    view = invocation.view
    base = runtime.options.sandbox_base and os.path.dirname(runtime.area.base)
    options = Options(home=runtime.home.root, sandbox_base=base or None)
    details = (invocation.env, invocation.policy, invocation.execroot, invocation.directory)
    with open(f"{view.sandbox}/spawn.pickle", "wb") as file:
        file.write(_FORMAT)
        pickle.dump((options, backend.name, stager.name, view.layout, details), file)
    command, env = python_command(__name__)
    words = ["env", *(f"{name}={value}" for name, value in env.items()), *command, view.sandbox]
    path = f"{view.sandbox}/shell"
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o700), "wb") as file:
        file.write(os.fsencode(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n'))
    return shlex.join(["/bin/sh", path])


def open_shell(sandbox: str, arguments: list[str]) -> int:
    with open(f"{sandbox}/spawn.pickle", "rb") as file:
        if file.readline() != _FORMAT:
            raise SpawnfsError("another version of spawnfs kept this sandbox; run the spawn again")
        options, backend_name, stager_name, layout, details = pickle.load(file)
    with Runtime(options) as runtime:
        backend = runtime.prober.backend(backend_name)
        stager = runtime.prober.stager(stager_name, backend)
        layout.inputs.batch = layout.tracing = None
        with stager.view(layout, sandbox) as view:
            shell = ["/bin/sh", *arguments]
            command = backend.command(Invocation(shell, details[0], view, *details[1:]))
            command.new_session = False  # So that it keeps the terminal.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            started = runtime.launchers.start(command, [0, 1, 2])
            return (started if isinstance(started, Exit) else started.wait()).code


if __name__ == "__main__":
    try:
        sys.exit(open_shell(sys.argv[1], sys.argv[2:]))
    except (SpawnfsError, OSError) as error:
        print(f"spawnfs: {describe(error)}", file=sys.stderr)
        sys.exit(125)
