"""`processwrapper-sandbox`: the view and process control, with no policy from the OS."""

from spawnfs.execution.backends.backend import Backend, Invocation
from spawnfs.execution.command import Command


class ProcessWrapper(Backend):
    name = "processwrapper-sandbox"
    protects_host = False

    def command(self, invocation: Invocation) -> Command:
        return invocation.on_the_host()
