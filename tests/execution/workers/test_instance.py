"""A member of the pool, driven directly, so that a test can look at it between two steps."""

import contextlib
import tempfile
from pathlib import Path

from spawnfs.base.home import Home
from spawnfs.daemon.client import ClientPool
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.workers.instance import WorkerInstance
from spawnfs.execution.workers.messages import WorkerKey
from spawnfs.execution.workers.pipes import Pipes
from spawnfs.staging.arrange import arrange
from spawnfs.vfs.tree import File


def test_a_restart_for_a_wider_sandbox_never_looks_like_a_failure(project, monkeypatch):
    """The pool asks at any moment, and retires for good a member that is once unusable."""
    project.needs("symlink", "linux-sandbox")
    key = WorkerKey(
        mnemonic="Cat",
        argv=["/bin/cat"],
        env=None,
        umask=0o022,
        tools=[],
        execroot=str(project.root),
        protocol="json",
        multiplex=False,
        cancels=False,
        backend="linux-sandbox",
        policy=Policy(),
        stager="symlink",
        sandbox_base=None,
    )
    home, stop, answers, pids = Home(project.home), Pipes.stop, [], set()

    def stop_and_ask(pipes, why):
        stop(pipes, why)
        answers.append(instance.usable)

    monkeypatch.setattr(Pipes, "stop", stop_and_ask)
    with contextlib.ExitStack() as stack:
        far = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")), "far")
        far.write_text("far")
        daemon = stack.enter_context(contextlib.closing(ClientPool(home)))
        instance = WorkerInstance(key, home, daemon)
        stack.callback(instance.close, "the test ended")
        for inputs in ({}, {"far": File(str(far))}):
            with instance.seat(arrange(inputs), {}) as seat:
                pids.add(seat.pipes.pid)
        assert (len(pids), answers) == (2, [True])
