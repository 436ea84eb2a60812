"""The shell that `--sandbox_debug` offers in a kept sandbox.

A FUSE view goes with its run, so the shell stages the inputs again over what the command wrote.
"""

import dataclasses
import os
import pickle
import shlex
import signal
import sys

from spawnfs.daemon.service import python_command
from spawnfs.execution.backends.backend import Backend, Invocation
from spawnfs.execution.options import Options
from spawnfs.execution.process import Exit
from spawnfs.execution.session import Session
from spawnfs.staging.stager import Stager
from spawnfs.vfs.errors import SpawnfsError, describe


def write_shell(session: Session, backend: Backend, stager: Stager, invocation: Invocation) -> str:
    """The command that opens the shell. Arguments after it go to that shell."""
    view = invocation.view
    options = Options(home=session.home.root, sandbox_base=os.path.dirname(session.area.base))
    if not session.options.sandbox_base:
        options = dataclasses.replace(options, sandbox_base=None)
    details = (invocation.env, invocation.policy, invocation.execroot)
    with open(f"{view.sandbox}/spawn.pickle", "wb") as file:
        pickle.dump((options, backend.name, stager.name, view.layout, details), file)
    command, env = python_command(__name__)
    words = ["env", *(f"{name}={value}" for name, value in env.items()), *command, view.sandbox]
    path = f"{view.sandbox}/shell"
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o700), "wb") as file:
        file.write(os.fsencode(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n'))
    return shlex.join(["/bin/sh", path])


def open_shell(sandbox: str, arguments: list[str]) -> int:
    with open(f"{sandbox}/spawn.pickle", "rb") as file:
        options, backend_name, stager_name, layout, (env, policy, execroot) = pickle.load(file)
    with Session(options) as session, open(os.devnull, "wb") as nowhere:
        backend = session.chooser.backend(backend_name)
        stager = session.chooser.stager(stager_name, backend)
        view = stager.open(dataclasses.replace(layout, batch=None, audit=False), sandbox)
        shell = ["/bin/sh", *arguments]
        command = backend.command(Invocation(shell, env, view, policy, execroot, interactive=True))
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        started = session.launchers.start(command, [0, 1, 2, nowhere.fileno()])
        return (started if isinstance(started, Exit) else started.wait()).code


if __name__ == "__main__":
    try:
        sys.exit(open_shell(sys.argv[1], sys.argv[2:]))
    except (SpawnfsError, OSError) as error:
        print(f"spawnfs: {describe(error)}", file=sys.stderr)
        sys.exit(125)
