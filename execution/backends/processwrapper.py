"""`processwrapper-sandbox`: the view and process control, with no policy from the OS."""

from spawnfs.execution.backends.backend import Backend, Invocation
from spawnfs.execution.process import Command


class ProcessWrapper(Backend):
    name = "processwrapper-sandbox"
    protects_host = False

    def wrap(self, invocation: Invocation) -> Command:
        return Command(
            invocation.argv, invocation.environment(), invocation.start(invocation.view.root)
        )
